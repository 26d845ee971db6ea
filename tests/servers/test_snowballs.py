"""The snowball fight: its rules on a Simulation, its server, and its page."""

import contextlib
import itertools
import signal
import subprocess
import sys

import pytest
import snowballs
from playwright.sync_api import expect
from processes import EXAMPLES, eventually, python, serving
from snowballs import FORT_XS, FORT_Y, Report, Steer, Throw, Walk
from test_pages import CHROMIUM, browser, pixels  # noqa: F401

from fsm_actors import DeadLetter
from fsm_actors.server import Player, Refused, connect
from fsm_actors.simulation import Simulation

FOLDER = EXAMPLES / "snowballs"

SECOND, FLAG = 60, "f5a800"


def room(name="match", seed=1, **params):
    """Gives a Simulation, and a list that collects its mail to other rooms."""

    def observe(record):
        if isinstance(record, DeadLetter):
            letters.append(record.event)

    def setup(world, **_):
        snowballs.setup(world, name)

    letters = []
    params = snowballs.PARAMS | params
    simulation = Simulation(setup, params, seed=seed, every=0, observer=observe)
    simulation.step()
    return simulation, letters


def seat(match, nick="Ann"):
    return snowballs.join(match.world, Player(id="id", options={"nick": nick}, room="match"))


def fight(**params):
    match, letters = room(**params)
    kids = [seat(match, nick) for nick in ("Ann", "Bob", "Cy", "Di")]
    match.step(4 * SECOND)
    return match, letters, kids


def test_a_full_match_begins_with_even_teams_and_takes_no_newcomers():
    match, _, kids = fight()
    assert [kid.data.team for kid in kids] == ["red", "blue", "red", "blue"]
    assert (match.world["referee"].state, match.world.actors("bot")) == ("fighting", [])
    with pytest.raises(Refused, match="begun"):
        seat(match)


def test_bots_join_a_lone_player_and_finish_the_match():
    match, _ = room(fort_hp=2)
    ann = seat(match)
    match.step(14 * SECOND)
    assert match.world["referee"].state == "waiting"
    match.step(5 * SECOND)
    assert sorted(bot.data.team for bot in match.world.actors("bot")) == ["blue", "blue", "red"]
    ann.stop()
    match.step(60 * SECOND)
    assert match.world["referee"].data.winner in ("red", "blue")


def test_a_match_that_all_have_left_does_not_begin():
    match, _ = room()
    ann = seat(match)
    match.step(SECOND)
    ann.stop()
    match.step(20 * SECOND)
    assert match.world["referee"].state == "empty"


def test_a_player_stays_in_their_half():
    match, _, (ann, *_) = fight()
    match.send(ann, Steer(-1, -1))
    match.step(3 * SECOND)
    assert (ann.data.x, ann.data.y) == (4, 54)


def test_a_hit_freezes_and_throws_have_a_cooldown():
    match, _, (ann, bob, *_) = fight()
    for _ in range(3):
        match.send(ann, Throw(bob.data.x, bob.data.y))
    match.step(SECOND // 2)
    assert len(match.world.actors("ball")) == 1
    match.step(SECOND // 2)
    match.send(bob, Throw(50, 100))
    match.step()
    assert (bob.state, match.world.actors("ball")) == ("frozen", [])
    match.step(SECOND)
    assert bob.state == "running"


def test_only_the_fort_with_the_flag_decides():
    match, letters, (ann, *_) = fight(fort_hp=1)
    referee = match.world["referee"]
    states = []
    for x in sorted(FORT_XS, key=lambda x: x == referee.data.flags["blue"]):
        match.send(ann, Walk(x, 60))
        match.step(3 * SECOND)
        match.send(ann, Throw(x, 0))
        match.step(SECOND)
        states.append(referee.state)
    assert (states, referee.data.winner) == (["fighting", "fighting", "over"], "red")
    assert letters == [Report("match"), Report("match", ("Ann", "Cy"))]


def test_time_running_out_is_a_draw():
    match, letters, _ = fight(fighting_seconds=2)
    match.step(2 * SECOND)
    referee = match.world["referee"]
    assert (referee.state, referee.data.winner, letters) == ("over", None, [Report("match")])
    assert match.world.actors("flag") == []


def test_the_leaderboard_is_bounded_and_forgets_who_won_longest_ago():
    board, letters = room("board")
    for number in range(300):
        board.send("clerk", Report("match", ("Ann", f"Kid {number}")))
    board.step()
    wins = board.world["clerk"].data.wins
    assert (len(wins), "Kid 0" in wins, "Kid 299" in wins) == (200, False, True)
    assert (len(letters[-1].leaders), letters[-1].leaders[0]) == (5, ("Ann", 300))


def short_game(folder, **params):
    """Gives the arguments of `serving` for a game with those parameters."""
    params = {"ready_seconds": 0.1, "fort_hp": 1} | params
    (file := folder / "short.py").write_text(
        f"import sys; sys.path.append({str(FOLDER)!r})\n"
        f"from snowballs import make_game\ngame = make_game(**{params})\n"
    )
    return file, "--store", folder / "rooms.db"


def referee_of(client):
    return next((it for it in client.actors.values() if it["name"] == "referee"), {})


def flags_of(client):
    return [it for it in client.actors.values() if "flag" in it["tags"]]


async def players(stack, server, *nicks):
    clients = []
    for nick in nicks:
        joining = connect(server.address, options={"nick": nick})
        clients.append(await stack.enter_async_context(joining))
    for client in clients:
        await client.until(lambda client=client: referee_of(client).get("state") == "fighting")
    return clients


async def throw_at_the_flag(attacker, defender):
    (flag,) = flags_of(defender)
    attacker.send(Walk(flag["x"], 50))
    await attacker.until(lambda: abs(attacker.me["x"] - flag["x"]) < 1)
    attacker.send(Throw(flag["x"], flag["y"]))
    await attacker.confirmed()


async def test_a_flag_never_reaches_the_other_team(tmp_path):
    with serving(*short_game(tmp_path)) as server:
        async with contextlib.AsyncExitStack() as stack:
            ann = await stack.enter_async_context(connect(server.address))
            seen = []
            ann.on("update", lambda *_: seen.extend(dict(it) for it in ann.actors.values()))
            bob, *_ = await players(stack, server, "Bob", "Cy", "Di")
            (secret,) = flags_of(bob)
            await throw_at_the_flag(ann, bob)
            await ann.until(lambda: referee_of(ann)["winner"] and not flags_of(ann))
    assert {it["team"] for it in seen if "flag" in it["tags"]} == {"red"}
    assert secret["id"] not in {it["id"] for it in seen}
    assert not any("flags" in it or "goal" in it for it in seen)
    # Nor does any fort differ from the others until it is hit.
    forts = [it for it in seen if it["state"] == "standing"]
    assert {(it["hp"], *it["tags"]) for it in forts} == {(1, "fort")}


@pytest.mark.slow
async def test_a_result_counts_once_although_the_server_is_killed(tmp_path):
    game = short_game(tmp_path)
    async with contextlib.AsyncExitStack() as stack:
        server = stack.enter_context(serving(*game))
        ann, bob, *_ = await players(stack, server, "Ann", "Bob", "Cy", "Di")
        await throw_at_the_flag(ann, bob)
        server.end(signal.SIGKILL)  # The snowball is in the air.
        server = stack.enter_context(serving(*game, port=server.port))
        await bob.until(lambda: referee_of(bob).get("winner") == "red")
        server.end(signal.SIGKILL)  # The result is on its way to the board, or just there.
        server = stack.enter_context(serving(*game, port=server.port))
        await bob.until(lambda: referee_of(bob).get("leaders"))
        # A new match asks the board afresh, so it would show a result that had come twice.
        async with connect(server.address) as eve:
            assert eve.name != ann.name
            assert await eve.until(lambda: referee_of(eve).get("leaders")) == [
                ["Ann", 1],
                ["Cy", 1],
            ]


async def test_clients_cannot_write_to_the_leaderboard(tmp_path):
    with serving(FOLDER / "snowballs.py", "--store", tmp_path / "rooms.db") as server:
        with pytest.raises(Refused, match="takes no players"):
            async with connect(server.address, room="board"):
                pass
        async with connect(server.address) as ann:
            with pytest.raises(Refused, match="Report"):
                await ann.ask(Report(ann.name, ("Ann",)))


@pytest.mark.slow
async def test_a_match_ends_although_all_leave(tmp_path):
    game = short_game(tmp_path, fighting_seconds=2, fort_hp=99)
    with serving(*game) as server:
        async with connect(server.address) as ann:
            await ann.until(lambda: referee_of(ann).get("state") == "waiting")
            ann.send("start")
            await ann.until(lambda: referee_of(ann)["state"] == "fighting")
            await ann.leave()
    # After the kill, only `keep_open` has a reason to open the room again.
    show = [sys.executable, "-m", "fsm_actors", "rooms", game[-1], "show", ann.name]
    assert "over" not in subprocess.check_output(show, text=True)
    with serving(*game):
        eventually(lambda: "over" in subprocess.check_output(show, text=True))


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_a_match_in_the_browser(browser, tmp_path):  # noqa: F811
    # Python clients stand still in the other seats, so that no bot can win first.
    extras = """
import contextlib, sys, trio
from fsm_actors.server import connect
async def main():
    async with contextlib.AsyncExitStack() as stack:
        for _ in range(3):
            await stack.enter_async_context(connect(sys.argv[1]))
        await trio.sleep_forever()
trio.run(main)
"""
    with serving(*short_game(tmp_path)) as server, browser.new_context() as context:
        context.on("weberror", (errors := []).append)
        page = context.new_page()
        page.goto(server.address)
        page.get_by_label("Your name").fill("<b>Ann</b>")
        page.get_by_role("button", name="Play").click()
        expect(page.get_by_role("status")).to_contain_text("1 of 4 players")
        with python("-c", extras, server.address):
            expect(page.get_by_role("status")).to_contain_text("You are red")
            assert eventually(lambda: pixels(page, "canvas", FLAG))
            box = page.locator("canvas").bounding_box()
            page.mouse.move(box["x"] + 5, box["y"] + 5)
            page.mouse.down()
            xs = itertools.cycle([18, 50, 86])  # The last is off center, to pass a defender.

            def aim_at_the_next_fort():
                x, y = box["width"] * next(xs) / 100, box["height"] * FORT_Y["blue"] / 100
                page.mouse.move(box["x"] + x, box["y"] + y)
                page.wait_for_timeout(700)
                return page.locator("#result").is_visible()

            eventually(aim_at_the_next_fort)
            page.mouse.up()
            expect(page.locator("#result")).to_have_text("You win!")
        expect(page.locator("#leaders li").first).to_have_text("<b>Ann</b>1")
        page.get_by_role("button", name="Play again").click()
        expect(page.get_by_role("status")).to_contain_text("1 of 4 players")
        assert errors == []
