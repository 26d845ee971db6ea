import contextlib
import json
import signal
import socket

import httpx
import pytest
import trio
from processes import EXAMPLES, PATIENCE, eventually, game_server
from trio_websocket import ConnectionClosed, wrap_client_stream
from wsproto import ConnectionType, WSConnection
from wsproto.events import BytesMessage, Ping, Request, TextMessage

from fsm_actors import Damage

STRIKE = json.dumps({"type": "strike"})


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with game_server(tmp_path_factory.mktemp("rooms")) as server:
        yield server


def path(room, nick, key=None):
    return f"/play/{room}?nick={nick}&key={key or f'{nick:_<16}'}"


class Player:
    def __init__(self, connection):
        self.connection, self.you, self.actors = connection, None, {}

    @property
    def hero(self):
        return self.actors.get(self.you)

    async def move(self, dx, dy):
        await self.connection.send_message(json.dumps({"type": "move", "dx": dx, "dy": dy}))

    async def until(self, condition):
        with trio.fail_after(PATIENCE):
            while not condition():
                message = json.loads(await self.connection.get_message())
                self.you = message.get("you", self.you)
                self.actors |= message.get("added", {})
                for who, fields in message.get("changed", {}).items():
                    self.actors[who] |= fields
                for who in message.get("removed", ()):
                    del self.actors[who]

    async def refusal(self):
        with pytest.raises(ConnectionClosed) as closed:
            await self.until(lambda: False)
        return closed.value.reason.reason


@contextlib.asynccontextmanager
async def connect(server, *who):
    stream = await trio.open_tcp_stream("127.0.0.1", server.port)
    async with stream, trio.open_nursery() as nursery:
        place = (nursery, stream, "127.0.0.1", path(*who))
        yield Player(await wrap_client_stream(*place, message_queue_size=10_000))
        nursery.cancel_scope.cancel()


@contextlib.asynccontextmanager
async def join(server, *who):
    async with connect(server, *who) as player:
        await player.until(lambda: player.hero)
        yield player


@contextlib.contextmanager
def deaf_client(server, room):
    """Joins, and then never reads. Gives a function that sends WebSocket events."""
    with socket.socket() as raw:
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
        raw.connect(("127.0.0.1", server.port))
        protocol = WSConnection(ConnectionType.CLIENT)
        raw.sendall(protocol.send(Request("127.0.0.1", path(room, "deaf"))))
        while protocol.connection is None:
            protocol.receive_data(raw.recv(4096))
        yield lambda *events: raw.sendall(b"".join(map(protocol.send, events)))


def statistics(server):
    return httpx.get(f"{server.address}/statistics", trust_env=False).json()


async def test_a_late_player_sees_the_room_and_no_other(server):
    async with join(server, "late", "ann") as ann, join(server, "apart", "cat") as cat:
        await ann.move(1, 0)
        await ann.until(lambda: ann.hero["x"] > 13)
        await ann.move(0, 0)
        await ann.until(lambda: ann.hero["inputs"] == 2)
        async with join(server, "late", "bob") as bob:
            seen = bob.actors[ann.you]
            assert (seen["x"], seen["animation"]) == (ann.hero["x"], "Passive")
            assert sum(view.get("team") == "red" for view in bob.actors.values()) == 6
        assert [view["nick"] for view in cat.actors.values() if "nick" in view] == ["cat"]


@pytest.mark.parametrize(
    "message",
    [
        "",
        "[]",
        "[" * 1000,
        b"\0",
        '{"type": "move", "dx": NaN, "dy": 0}',
        '{"type": "move", "dx": 2, "dy": 0}',
        '{"type": "move", "dx": "1", "dy": 0}',
        '{"type": "Death"}',
    ],
    ids=range(8),
)
async def test_bad_input_is_refused_with_a_reason(server, message):
    async with join(server, "strict", "ann") as ann:
        await ann.connection.send_message(message)
        assert (await ann.refusal()).startswith("Send ")
        assert ann.hero["inputs"] == 0


@pytest.mark.parametrize(
    ("who", "word"),
    [(("Big", "ann"), "room"), (("a", "x" * 17), "nickname"), (("a", "ann", "short"), "key")],
)
async def test_bad_names_are_refused(server, who, word):
    async with connect(server, *who) as player:
        assert word in await player.refusal()


async def test_an_oversized_message_ends_its_connection(server):
    async with join(server, "strict", "bob") as bob:
        await bob.connection.send_message(" " * 2000 + STRIKE)
        await bob.refusal()
        assert (bob.connection.closed.code, bob.hero["inputs"]) == (1009, 0)


async def test_a_second_connection_takes_the_hero_over(server):
    async with join(server, "twice", "ann") as old, join(server, "twice", "ann") as new:
        assert "somewhere else" in await old.refusal()
        await new.move(0, 1)
        await new.until(lambda: new.hero["inputs"] == 1)
        assert new.you == old.you


async def test_a_flood_is_slowed_and_none_of_it_is_lost(server):
    async with join(server, "flood", "ann") as ann:
        began = trio.current_time()
        for _ in range(75):
            await ann.connection.send_message(STRIKE)
        await ann.until(lambda: ann.hero["inputs"] == 75)
        assert trio.current_time() - began > 1.4  # 30 at once, then 30 a second


async def test_clients_that_stall_or_break_the_protocol_harm_nobody(tmp_path):
    with game_server(tmp_path) as server:
        async with join(server, "a", "ann") as ann:
            with deaf_client(server, "a") as send:
                send(*[Ping(b"x" * 125)] * 1000)  # The answers fill its buffers at once.
                await trio.to_thread.run_sync(server.printed, "(stopped reading)")
                eventually(lambda: statistics(server)["players"] == 1)
            with deaf_client(server, "a") as send:
                send(TextMessage("x" * 2000))
                await trio.sleep(0.1)
                send(BytesMessage(b"x"))
            await ann.move(1, 0)
            await ann.until(lambda: ann.hero["inputs"] == 1)


async def test_sigterm_saves_the_rooms_and_the_next_start_resumes_them(tmp_path):
    with game_server(tmp_path) as server, deaf_client(server, "b") as send:
        send(*[Ping(b"x" * 125)] * 1000)
        async with join(server, "a", "ann") as before:
            await before.move(1, 0)
            await before.until(lambda: before.hero["x"] > 13)
            tick = statistics(server)["rooms"]["a"]["tick"]
            assert server.end(signal.SIGHUP) == 0
            assert "Traceback" not in server.output
    assert sorted(path.name for path in tmp_path.iterdir()) == ["world-a.json", "world-b.json"]
    with game_server(tmp_path) as server:
        async with join(server, "a", "ann") as after:
            assert after.actors.keys() == before.actors.keys()
            assert (after.you, after.hero["inputs"]) == (before.you, 1)
            assert after.hero["x"] >= before.hero["x"]
            assert statistics(server)["rooms"]["a"]["tick"] >= tick


@pytest.fixture
def rules(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES / "game_server")
    return __import__("rules")


async def test_heroes_fight_fall_and_rise_and_the_lair_refills(rules, paused_world):
    world = paused_world
    rules.setup(world, "a")
    hero = world.spawn(rules.hero, rules.Hero("ann"), tags=[rules.HERO_TEAM])
    await world.step()
    first_brood, states = set(world.actors("red")), set()
    while first_brood == set(world.actors("red")) or "fallen" not in states:
        assert world.now < 300
        foe, me = world.actors("red")[0].data, hero.data
        await hero.send(rules.Move(foe.x - me.x, foe.y - me.y))
        if "fallen" in states:
            await hero.send(rules.Strike())
        await world.step(10)
        states.add(hero.state)
    await hero.send("left")
    await world.step(round(60 * (rules.GRACE + 1)))
    assert (hero.alive, world.count(tag="red")) == (False, rules.ENEMIES)


async def test_a_crashing_hero_restarts_and_the_room_plays_on(rules, tmp_path):
    server = __import__("server")
    async with server.open_rooms(tmp_path) as rooms, rooms.use("a") as world:
        hero = world.spawn(rules.hero, rules.Hero("ann"))
        await hero.send(Damage("a bug"))
        await world.wait_ticks(2)
        assert (world.statistics().restarts, hero.state, world.count()) == (1, "idle", 8)
