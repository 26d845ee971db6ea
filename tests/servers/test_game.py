"""`Game` on Hypercorn and Trio, over real sockets, with the Python client."""

import contextlib
import json
import math
import random
import socket
import sqlite3
import threading
import time
from pathlib import Path

import attrs
import counting
import httpx
import hypercorn.trio
import pytest
import trio
from counting import Add, Go, Shout, counter, make_game
from databases import execute
from websockets.trio.client import connect as raw_connect

from fsm_actors import Chart
from fsm_actors.rooms.database import Database
from fsm_actors.server import Game, Limits, Refused, connect
from fsm_actors.server.protocol import Goodbye, read_hello, read_input

FIXTURES = Path(__file__).parent.parent / "fixtures"


@contextlib.asynccontextmanager
async def served(game, port=0):
    """Gives its address."""
    config, stop = hypercorn.Config(), trio.Event()
    config.bind, config.graceful_timeout = [f"127.0.0.1:{port}"], 0.1
    async with trio.open_nursery() as nursery:
        serve = lambda **named: hypercorn.trio.serve(  # noqa: E731
            game, config, shutdown_trigger=stop.wait, **named
        )
        [address] = await nursery.start(serve)
        try:
            with trio.fail_after(60):
                yield address + "/"
        finally:
            stop.set()


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "rooms.db")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


async def refusal(url, **settings):
    with pytest.raises(Refused) as caught:
        async with connect(url, patience=0, **settings):
            pass
    return str(caught.value)


@contextlib.asynccontextmanager
async def raw(url, hello=True, origin=None, **fields):
    async with raw_connect(url.replace("http", "ws"), origin=origin, proxy=None) as link:
        if hello:
            await link.send(json.dumps({"hello": 1, "client": "c" * 16} | fields))
        yield link


async def next_with(link, key):
    while key not in (message := json.loads(await link.recv())):
        assert "bye" not in message, message
    return message


@pytest.mark.parametrize("is_stored", [False, True])
async def test_two_players_see_each_other(db, is_stored):
    game = make_game(store=db if is_stored else None, feed={"emitted": [Shout]})
    async with served(game) as url, connect(url) as ann, connect(url) as bob:
        heard = []
        bob.on("played", lambda animation, actor: heard.append((animation, actor["id"])))
        bob.on("emitted", lambda *parts: heard.append(parts))
        ann.send("Go", {"x": 3})
        assert await ann.ask(Add(1)) == 1
        ann.send("shout")
        await bob.until(lambda: len(heard) == 2)
        assert heard == [("Shout", ann.id), ("Shout", {"count": 1}, ann.id)]
        assert (bob.actors[ann.id]["x"], bob.me["x"], ann.name, bob.name) == (3, 0, *["lobby"] * 2)
        await ann.confirmed()
        await ann.leave()
        await bob.until(lambda: ann.id not in bob.actors)


@pytest.mark.parametrize(
    ("event", "fields", "words"),
    [
        ("cheat", {}, "does not accept 'cheat'"),
        ("go", {"x": 1}, "Did you mean 'Go'?"),
        ("shout", {"x": 1}, "without fields"),
        ("Go", {}, "needs a value for x"),
        ("Go", {"x": "3"}, 'Go.x is "3". It takes float.'),
        ("Go", {"x": True}, "It takes float"),
        ("Go", {"x": None}, "It takes float"),
        ("Go", {"x": 10**400}, "It takes float"),
        ("Go", {"x": 101}, "must be <= 100"),
        ("Go", {"x": 1, "y": 2}, "has no field 'y'"),
        ("Add", {"expected": 1.0}, "It takes int"),
        ("Add", {"expected": 2**60}, "It takes int"),
        ("Order", {"mood": "calm and still"}, "one of CALM"),
        ("Order", {"path": [{"x": 1, "z": 1}]}, "Go has no field 'z'"),
        ("Order", {"path": {"x": 1}}, "Order.path"),
        ("Order", {"words": "abc"}, "Order.words"),
        ("Order", {"words": [1]}, "Order.words"),
        ("Order", {"target": "ann"}, "Order.target"),
        ("Order", {"side": True}, "Order.side"),
    ],
)
def test_a_bad_event_is_refused_with_its_reason(event, fields, words):
    with pytest.raises(ValueError, match=words.replace("?", r"\?")):
        make_game()._rules.make_event(event, fields)


async def test_a_refusal_or_a_crash_costs_only_that_input(db, caplog):
    async with served(make_game(store=db)) as url, connect(url) as ann:
        ann.on("refused", (reasons := []).append)
        ann.send("cheat")
        ann.send(Add(1))
        for event, words in [("Go", "needs a value"), ("shout", "no reply"), ("crash", "crashed")]:
            with pytest.raises(Refused, match=words) as caught:
                await ann.ask(event)
            assert "secret" not in str(caught.value)
        fields = {"mood": "CALM", "path": [{"x": 1}], "target": ann.id, "extra": {"a": [1]}}
        assert "path=(Go(x=1),), words=(), target=ActorId(1)" in await ann.ask("Order", fields)
        assert (await ann.ask(Add(2)), len(reasons)) == (2, 1)
    assert "a secret of the server's" in caplog.text


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (b"\0", "not binary"),
        ("[" * 3000, "a JSON object"),
        (" " * 5000, "at most 4096 characters"),
        ('{"n": 1, "send": "Go", "fields": {"x": NaN}}', "NaN is not JSON"),
        ('{"n": 1, "send": "Go", "fields": {"x": 1e999}}', "too large"),
        ('{"n": 1, "send": "Order", "fields": {"extra": ' + "[" * 99 + "]" * 99 + "}}", "deep"),
        ('{"n": 2, "send": "shout"}', "Input 1 is missing"),
        ('{"n": 1, "ask": "shout", "open": ' + str([0] * 32) + "}", "At most 32 asks"),
        ('{"n": "1", "send": "shout"}', "A message is"),
    ],
    ids=range(9),
)
async def test_a_malformed_message_ends_its_connection_with_a_reason(message, words):
    async with served(make_game(store=None)) as url, raw(url) as link:
        await next_with(link, "welcome")
        await link.send(message)
        bye = await next_with(link, "bye")
        assert (words in bye["bye"], bye["retry"]) == (True, False), bye


def test_no_message_gets_past_the_parser_as_anything_but_a_reason():
    rng, rules = random.Random(1), make_game()._rules
    atoms = [None, True, -1, 1, 2**70, 0.5, "", "CALM", "0x10", "\ud800", "c" * 20, "Order", "Go"]
    keys = ["n", "send", "ask", "open", "fields", "hello", "client", "room", "options", "token"]
    keys += ["x", "mood", "path", "words", "target", "side", "extra", "leave", "$", ""]

    def value(depth):
        if not depth or rng.random() < 0.5:
            return rng.choice(atoms)
        parts = [value(depth - 1) for _ in range(rng.randrange(3))]
        return parts if rng.random() < 0.5 else {rng.choice(keys): part for part in parts}

    made = 0
    for _ in range(20_000):
        order = {key: value(3) for key in rng.sample(keys[11:17], 2)}
        message = rng.choice(
            [{"n": 1, "send": "Order", "fields": order}, {"hello": 1, "client": "c" * 20}]
        )
        text = json.dumps(message | {rng.choice(keys): value(3) for _ in range(rng.randrange(2))})
        if rng.random() < 0.3:
            at = rng.randrange(len(text))
            text = (
                text[:at] + rng.choice(['"', "{", "]", "\\", "-", "e9", "NaN", ""]) + text[at + 1 :]
            )
        with contextlib.suppress(Goodbye):
            json.dumps(read_hello(text).options, allow_nan=False)
        with contextlib.suppress(Goodbye):
            if sent := read_input(text):
                with contextlib.suppress(ValueError):
                    made += hash(rules.make_event(sent.event, sent.fields)) is not None
    assert made > 100


async def test_a_player_comes_back_to_the_same_actor_also_after_a_kill(store):
    async with served(game := make_game(store=store)) as url:
        async with connect(url, room="a") as first:
            await first.ask(Add(1))
            async with connect(url, room="a", token=first.token) as second:
                await first.until(lambda: first.status == "closed")
                assert ("somewhere else" in first.reason, second.id) == (True, first.id)
                assert await second.ask(Add(2)) == 2
        async with connect(url, room="a", token="another's token, or a guess") as other:
            assert other.id != first.id
            assert first.token not in str(await game.worlds.stored()) + str(other.actors)
        await game.worlds["a"].flush()
        execute(store, "DELETE FROM fsm_actors_leases")
    async with served(game := make_game(store=store)) as url:
        async with connect(url, room="a", token=first.token) as third:
            assert (third.id, await third.ask(Add(3))) == (first.id, 3)
            heard = game.worlds["a"].actors()[0].data.heard
            assert heard == ["player_away", "player_back"]


async def test_a_seat_in_a_store_of_schema_2_opens(db):
    """Ann joined "a" and moved to "b", and then the server was killed."""
    with contextlib.closing(sqlite3.connect(db)) as database:
        database.executescript((FIXTURES / "seats-store-v2.sql").read_text())
    async with served(make_game(store=db, auth=str)) as url:
        async with connect(url, room="a", token="ann") as ann:
            assert (ann.name, await ann.ask(Add(5)), ann.me["mistakes"]) == ("b", 5, 0)


async def test_an_answer_is_given_again_and_its_input_is_not_handled_again(db):
    ask = json.dumps({"n": 1, "ask": "Add", "fields": {"expected": 1}, "open": []})
    for _ in range(2):
        async with served(make_game(store=db)) as url, raw(url) as link:
            await next_with(link, "welcome")
            await link.send(ask)
            assert await next_with(link, "answer") == {"answer": 1, "value": 1}


async def test_a_postponed_ask_outlasts_a_cut_and_says_so_if_it_is_lost(db):
    messages = [{"n": 1, "send": "work"}, {"n": 2, "ask": "Add", "fields": {"expected": 1}}]
    for is_restarted in (False, True):
        async with contextlib.AsyncExitStack() as stack:
            url = await stack.enter_async_context(served(make_game(store=db)))
            async with raw(url, room=str(is_restarted)) as link:
                for message in messages:
                    await link.send(json.dumps(message | {"open": []}))
                while (await next_with(link, "handled"))["handled"] < 2:
                    pass
            if is_restarted:
                await stack.aclose()
                url = await stack.enter_async_context(served(make_game(store=db)))
            async with raw(url, room=str(is_restarted), resume=True) as link:
                await link.send('{"n": 3, "send": "rest"}')
                answer = await next_with(link, "answer")
                assert (
                    "lost in a restart" in answer["error"] if is_restarted else answer["value"] == 1
                )


async def test_nothing_is_told_before_it_is_stored(db, monkeypatch):
    gate, commit = threading.Event(), Database.commit
    monkeypatch.setattr(Database, "commit", lambda *given: gate.wait() and commit(*given))
    gate.set()
    async with served(make_game(store=db)) as url, connect(url) as ann:
        gate.clear()
        ann.send(Go(5))
        with trio.move_on_after(2) as waiting:
            await ann.confirmed()
        async with httpx.AsyncClient(trust_env=False) as http:
            health = await http.get(f"{url}health")
        gate.set()
        assert (waiting.cancelled_caught, ann.me["x"], ann.status) == (True, 0, "connected")
        assert (health.status_code, health.json()) == (503, {"status": "stalled"})
        await ann.until(lambda: ann.me["x"] == 5)


async def test_one_who_stays_away_gets_leave_and_is_told_on_coming_back(db):
    def leave(world, player, ref):
        left.append((player.options["team"], player.room))
        ref.stop()

    left, game = [], make_game(store=db, leave=leave, limits=Limits(away_seconds=0.2), linger=0)
    async with served(game) as url:
        async with raw(url, room="a", options={"team": "blue"}) as link:
            await next_with(link, "welcome")
        while "a" in game.worlds:
            await trio.sleep(0.05)
        assert left == [("blue", "a")]
        async with raw(url, room="a", resume=True) as link:
            assert "stopped while you were away" in (await next_with(link, "bye"))["bye"]


async def test_a_leave_that_keeps_the_actor_frees_its_seat(db):
    async with served(make_game(store=db, seats=1, leave=lambda *_: None)) as url:
        async with connect(url, room="a") as ann:
            await ann.ask(Add(1))
            assert await refusal(url, room="a") == "The room is full."
            await ann.leave()
        async with connect(url, room="a") as bob:
            assert await refusal(url, room="a", token=ann.token) == "The room is full."
            await bob.leave()
        async with connect(url, room="a", token=ann.token) as again:
            assert again.me["count"] == 1


@pytest.mark.parametrize("feed", [{}, {"radius": 5}])
async def test_an_actor_that_stops_ends_its_room_for_its_player(db, feed):
    async with served(make_game(store=db, feed=feed)) as url, connect(url) as ann:
        assert await ann.ask("die") == "bye"
        await ann.until(lambda: ann.status == "closed")
        assert ("has stopped" in ann.reason, ann.id in ann.actors) == (True, False)
        async with connect(url, token=ann.token) as again:
            assert again.id != ann.id


async def test_leave_sees_the_last_input(db):
    seen = []
    game = make_game(store=db, leave=lambda world, player, ref: seen.append(ref.data.count))
    async with served(game) as url, connect(url) as ann:
        for count in range(1, 6):
            ann.send(Add(count))
        await ann.leave()
    assert seen == [5]


async def test_leaving_a_server_that_is_gone_ends(monkeypatch):
    async with trio.open_nursery() as nursery:

        async def serve(task_status):
            async with served(make_game(store=None)) as url:
                task_status.started(url)
                await has_joined.wait()

        has_joined = trio.Event()
        async with connect(await nursery.start(serve)) as ann:
            has_joined.set()
            await ann.until(lambda: ann.status == "reconnecting")
            monkeypatch.setattr("fsm_actors.server.client._SILENCE_SECONDS", 0.2)
            await ann.leave()
            assert (ann.status, "could not be told" in ann.reason) == ("closed", True)


async def test_an_error_in_visible_hides_an_actor_and_ends_no_room(db, caplog):
    feed = {"visible": lambda me, it: it.team.lower() == me.team.lower()}
    async with served(make_game(store=db, feed=feed)) as url, connect(url) as ann:
        async with connect(url, options={"team": 5}) as odd, connect(url) as bob:
            await ann.until(lambda: bob.id in ann.actors)
            assert (odd.id in ann.actors, list(odd.actors)) == (False, [odd.id])
    assert caplog.text.count("visible failed") == 3


async def test_a_slow_admission_is_waited_for_and_displaces_no_later_one(monkeypatch):
    async def auth(token):
        await trio.sleep(delays.pop())
        return token

    monkeypatch.setattr("fsm_actors.server.client._SILENCE_SECONDS", 1.5)
    delays = [0, 0.5, 2]
    async with served(make_game(store=None, auth=auth)) as url:
        async with connect(url, token="ann", patience=0):
            pass
        async with raw(url, token="ann") as stale:
            await trio.sleep(0.1)
            async with connect(url, token="ann") as ann:
                assert "somewhere else" in (await next_with(stale, "bye"))["bye"]
                assert await ann.ask(Add(1)) == 1


async def test_a_join_that_never_ends_holds_up_nobody_for_long(monkeypatch):
    async def join(world, player):
        await trio.sleep(player.options.get("wait", 0))
        return world.spawn(counter)

    monkeypatch.setattr("fsm_actors.server.lobby._JOIN_SECONDS", 0.2)
    async with served(make_game(store=None, join=join, seats=2)) as url:
        assert "Joining took over" in await refusal(url, options={"wait": 1000})
        async with connect(url) as ann:
            assert ann.name.startswith("match-")


async def test_postponed_asks_cannot_block_the_input_that_frees_them(db):
    async def ask(count):
        try:
            answers[count] = await ann.ask(Add(count))
        except Refused as error:
            answers[count] = str(error)

    answers = {}
    async with served(make_game(store=db)) as url, connect(url) as ann:
        ann.send("work")
        async with trio.open_nursery() as nursery:
            for count in range(1, 35):
                nursery.start_soon(ask, count)
                await trio.lowlevel.checkpoint()
                await trio.lowlevel.checkpoint()
            ann.send("rest")
    assert all("answer is dropped" in answers.pop(count) for count in (1, 2))
    assert answers == {count: count for count in range(3, 35)}


async def test_the_lobby_is_one_room_whether_it_is_named_or_not():
    async with served(make_game(store=None)) as url, connect(url, room="lobby") as ann:
        async with connect(url, token=ann.token) as again:
            assert again.id == ann.id


async def test_matching_tries_each_match_and_no_other_room_and_leaves_no_litter(db):
    def join(world, player):
        team = player.options["team"]
        if team == "green" or any(ref.data.team != team for ref in world.actors()):
            raise Refused("Not here.")
        return world.spawn(counter, counting.Counter(team=team))

    game = make_game(store=db, seats=2, join=join)
    async with served(game) as url, contextlib.AsyncExitStack() as stack:
        rooms = [
            await stack.enter_async_context(connect(url, options={"team": team}))
            for team in "abcdeff"
        ]
        assert rooms[-1].name == rooms[-2].name
        assert await refusal(url, options={"team": "green"}) == "Not here."
        assert len(game.worlds) == len(await game.worlds.stored()) == 6
        rooms[0].send("Travel", {"to": "vault"})
        await rooms[0].until(lambda: rooms[0].name == "vault")
        async with connect(url, options={"team": "a"}) as stranger:
            assert stranger.name.startswith("match-")


async def test_a_seat_that_an_async_join_is_taking_is_not_free():
    async def join(world, player):
        if player.options:
            has_begun.set()
            await trio.sleep(0.5)
        return world.spawn(counter)

    async def come_back():
        await has_begun.wait()
        with pytest.raises(Refused, match="full"):
            async with connect(url, room="a", token=ann.token):
                pass

    has_begun = trio.Event()
    async with served(make_game(store=None, seats=1, join=join, leave=lambda *_: None)) as url:
        async with connect(url, room="a") as ann:
            await ann.leave()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(come_back)
            async with connect(url, room="a", options={"slow": True}):
                pass


async def test_a_crowd_is_matched_and_never_over_the_seats(store):
    async def play():
        async with connect(url) as room:
            rooms.append(room)
            await trio.sleep_forever()

    rooms = []
    async with served(make_game(store=store, seats=4)) as url, trio.open_nursery() as nursery:
        assert await refusal(url, options={"team": "green"}) == "There is no green team."
        for _ in range(22):
            nursery.start_soon(play)
        while len(rooms) < 22:
            await trio.sleep(0.05)
        names = [room.name for room in rooms]
        assert sorted(map(names.count, set(names))) == [2, 4, 4, 4, 4, 4]
        async with connect(url, token=rooms[0].token) as again:
            assert (again.name, again.id) == (rooms[0].name, rooms[0].id)
        nursery.cancel_scope.cancel()


async def test_two_servers_share_their_rooms_and_their_matches(store):
    ports = free_port(), free_port()
    games = [make_game(store=store, seats=2, address=f"http://127.0.0.1:{p}/") for p in ports]
    async with served(games[0], ports[0]) as one, served(games[1], ports[1]) as two:
        async with connect(one, room="a") as ann, connect(two, room="a") as bob:
            assert ann.id in bob.actors
        async with connect(one) as cat, connect(two) as dan, connect(two) as eve:
            assert cat.name == dan.name != eve.name
        assert [len(game.worlds) for game in games] == [2, 1]


async def test_a_client_follows_its_actor_and_finds_it_again(store):
    async with served(game := make_game(store=store)) as url, connect(url, room="a") as ann:
        for count in range(1, 60):
            ann.send(Add(count))
            if count % 7 == 0:
                ann.send("Travel", {"to": "bc"[count % 2]})
                await trio.sleep(0.01 * (count % 3))
        await ann.confirmed()
        ann.send("Travel", {"to": "far"})
        await ann.until(lambda: ann.name == "far")
        assert (await ann.ask(Add(60)), game.worlds["a"].count()) == (60, 0)
    async with served(make_game(store=store)) as url:
        async with connect(url, room="a", token=ann.token) as again:
            await again.until(lambda: again.me["count"] == 60)
            assert (again.name, again.me["mistakes"]) == ("far", 0)


async def test_auth(db, caplog):
    async def auth(token):
        await trio.lowlevel.checkpoint()
        if token == "expired":
            raise Refused("Log in again.")
        return {"sesame": 7}.get(token)

    async with served(make_game(store=db, auth=auth)) as url:
        assert await refusal(url) == "This server needs a token."
        assert await refusal(url, token="expired") == "Log in again."
        assert "Its log says why" in await refusal(url, token="hunter2")
        async with connect(url, token="sesame") as ann:
            assert (ann.player, ann.token) == ("7", "sesame")
    assert "auth returned a NoneType" in caplog.text
    assert "hunter2" not in caplog.text


async def test_each_player_can_have_a_feed_of_their_own():
    def feed(world, ref):
        return {"radius": 5, "private": ["heard"], "visible": lambda me, it: it.team == me.team}

    plan = Chart("plan", counting.Counter, public=["team"])
    plan.add_state("secret")

    def setup(world, name):
        for team in ("red", "blue"):
            world.spawn(plan, counting.Counter(team=team), name=f"{team} plan")

    async with served(make_game(setup=setup, charts=[counter, plan], store=None, feed=feed)) as url:
        async with connect(url) as ann, connect(url, options={"team": "blue"}), connect(url) as cat:
            seen = [(view["name"], "heard" in view) for view in cat.actors.values()]
            assert seen == [("red plan", False), (None, False), (None, True)]
            ann.send(Go(50))
            await cat.until(lambda: ann.id not in cat.actors)


async def test_positions_are_interpolated_also_round_a_torus():
    async with served(make_game(store=None, wrap=(10, 10))) as url, connect(url) as ann:
        ann.send(Go(8))
        await ann.until(lambda: ann.me["x"] == 8)
        now = time.monotonic()
        way = [ann.at(now + step / 1000)[ann.id]["x"] for step in range(-500, 500, 2)]
        between = [x for x in way if x not in (0, 8)]
        assert (way[0], way[-1], between) == (0, 8, sorted(between, reverse=True))
        assert len(between) > 20
        assert min(between) > 8


@pytest.mark.parametrize(
    ("origin", "is_let_in"),
    [("{own}", True), ("https://friend.test", True), ("https://evil.test", False), ("null", False)],
)
async def test_the_origin_is_checked(origin, is_let_in):
    async with served(make_game(store=None, origins=["https://Friend.test/"])) as url:
        async with raw(url, origin=origin.format(own=url.rstrip("/"))) as link:
            first = json.loads(await link.recv())
        assert ("welcome" in first) == is_let_in == ("origin" not in first.get("bye", ""))


def test_a_name_that_is_pointed_at_this_machine_is_no_own_origin():
    headers = [(b"origin", b"http://evil.test:80"), (b"host", b"evil.test:80")]
    for server, is_let_in in [("127.0.0.1", False), ("203.0.113.5", True)]:
        assert make_game()._is_welcome({"headers": headers, "server": (server, 80)}) == is_let_in


async def test_the_limits_on_connections_and_rooms(db):
    limits = Limits(connections=2, rooms_per_minute=2, joins_per_minute=8)
    async with served(game := make_game(store=db, limits=limits)) as url:
        async with connect(url, room="a"):
            async with connect(url, room="b"):
                assert await refusal(url, room="a") == "The server is full."
            await trio.sleep(0.1)
            assert "Too many rooms" in await refusal(url, room="c")
            assert "at most 64" in await refusal(url, room="c" * 65)
            async with connect(url, room="b"):
                pass
            reasons = [await refusal(url, room="\n") for _ in range(5)]
            assert "Too many connections" in reasons[-1]
        assert [room.name for room in await game.worlds.stored()] == ["a", "b"]


async def test_a_flood_is_slowed_and_told_why_and_none_of_it_is_lost(monkeypatch):
    monkeypatch.setattr("fsm_actors.server.connection._PATIENCE_SECONDS", 0.6)
    async with served(make_game(store=None)) as url, connect(url) as ann:
        ann.on("status", lambda status, reason: reasons.append(reason))
        reasons, began = [], time.monotonic()
        for count in range(1, 301):
            ann.send(Add(count))
        await ann.until(lambda: ann.me["count"] == 300)
        assert time.monotonic() - began > 0.6
        assert (ann.me["mistakes"], reasons[0]) == (0, "The client sends over 100 inputs a second.")


async def test_a_client_that_says_nothing_is_let_go(monkeypatch):
    monkeypatch.setattr("fsm_actors.server.connection._PATIENCE_SECONDS", 0.2)
    async with served(make_game(store=None)) as url, raw(url, hello=False) as link:
        assert "sent no hello" in (await next_with(link, "bye"))["bye"]


async def test_its_routes_and_what_a_static_folder_keeps_to_itself(tmp_path):
    for name in ("index.html", "game.py", ".env"):
        (tmp_path / name).write_text(name)
    game = make_game(store=tmp_path / "state", static=tmp_path)
    async with served(game) as url, connect(url), httpx.AsyncClient(trust_env=False) as http:
        texts = {
            path: await http.get(url + path) for path in ("", "health", "metrics", "client.js")
        }
        assert (texts[""].text, texts["health"].json()) == ("index.html", {"status": "ok"})
        assert "fsm_actors_players 1.0" in texts["metrics"].text
        assert texts["client.js"].headers["content-type"].startswith("text/javascript")
        for path in ("game.py", "GAME.PY/", ".env", "state", "state-wal", "missing", "%00"):
            assert (path, (await http.get(url + path)).status_code) == (path, 404)


@attrs.define
class Mutable:
    x: int


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"accepts": [Mutable]}, "Declare it frozen"),
        ({"accepts": [attrs.make_class("E", {"f": attrs.field(type=Chart)}, frozen=True)]}, "JSON"),
        ({"accepts": Add}, "Pass a list"),
        ({"accepts": [int]}, "Pass attrs classes"),
        ({"feed": {"radios": 3}}, "radios"),
        ({"feed": {"viewer": "camera"}}, "player's own actor"),
        ({"join": None}, "Pass a function"),
        ({"paused": True}, "paused"),
        ({"origins": ["example.com"]}, "https://example.com"),
        ({"seats": 0}, "seats"),
    ],
)
def test_mistakes_show_at_once(options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        Game(**{"charts": [counter], "join": counting.join, "accepts": []} | options)


def test_limits_are_numbers():
    assert Limits(connections=math.inf).connections == math.inf
    with pytest.raises(ValueError, match="inputs_per_second"):
        Limits(inputs_per_second=0)
