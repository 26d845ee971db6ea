"""What the inspector says of why an actor did something, and of what it waits for."""

import contextlib
import json

import pytest
import tomb
import trio
from inspecting import data_of, page_at, page_of
from support import Body
from tomb import line_of
from walkers import Walker

from fsm_actors import ANY, Chart, Damage, Restart, load_chart, open_world, open_worlds
from fsm_actors.inspector import Inspector, diagram, probe, serve_inspector


@contextlib.asynccontextmanager
async def inspected_tomb(**options):
    async with open_world(paused=True, **tomb.world_options, **options) as world:
        async with page_of(Inspector(world, read_only=False)) as page:
            await page.frame()
            tomb.setup(world)
            await world.settle()
            yield world, page


def causes(entry):
    return [(c["text"], c.get("note", ""), c.get("place")) for c in entry["causes"]]


async def test_a_death_is_traced_to_the_blow_its_sender_and_the_row():
    async with inspected_tomb() as (world, page):
        await world.step(30)
        _, death, blow, bite, hunt, start = (await page.actor("ghoul"))["history"]
    assert causes(death) == [("at once [hp <= 0] → dead", "with hp = -4", line_of("hp <= 0"))]
    sender = {"id": "2", "name": "knight"}
    assert death["heard"] == {"event": "Damage(amount=9)", "via": "", "sender": sender}
    assert (blow["heard"], blow["changes"]) == (death["heard"], ["hp 5 → -4"])
    assert causes(bite) == [
        ("change_state in update of hunt", "(Hunt.update)", line_of('change_state("bite")'))
    ]
    assert (causes(hunt), hunt["heard"]) == ([("after 1s → hunt", "", line_of("after=1,"))], None)
    assert start["what"] == "→ lurk"


async def test_an_unhandled_event_says_what_refused_it_and_how_it_came():
    async with inspected_tomb() as (world, page):
        for event in ("bribe", "taunt", "taunt", "nap"):
            await world["ghoul"].send(event)
        await world.step(11)
        await world["ghoul"].send("bribe")
        await world["knight"].set(x=1, y=3)
        world["knight"].stop()
        await world.step(20)
        history = (await page.actor("ghoul"))["history"]
    refused = [entry for entry in reversed(history) if entry["kind"] == "unhandled"]
    assert [(e["heard"]["event"], e["heard"]["via"], causes(e)[0][1]) for e in refused] == [
        ("'bribe'", "from outside", "refused: its condition is false, with hp = 5"),
        ("'growl'", "raised by itself", "(nor in any other state)"),
        ("'taunt'", "from outside", "refused: 9.00 s too soon"),
        ("'bribe'", "from outside", "(only in lurk)"),
        ("'bribe'", "as scheduled", "(only in lurk)"),
    ]
    assert causes(refused[0])[0][::2] == ("bribe [hp < 2] → dead", line_of("hp < 2"))


async def test_all_that_an_actor_waits_for_is_listed_with_the_time_left():
    async with inspected_tomb() as (world, page):
        await world.step(4)
        for event in ("taunt", "nap", "stun", "taunt"):
            await world["ghoul"].send(event)
        await world.step(5)
        ghoul = await page.actor("ghoul")
    assert [(line["kind"], line["text"], line["left"]) for line in ghoul["waiting"]] == [
        ("timer", "after 2s → resume", "1.50 s"),
        ("scheduled", "'bribe'", "2.50 s"),
        ("postponed", "'taunt', until stunned is left", ""),
        ("suspended", "lurk, by stunned", ""),
        ("stopped timer", "after 1s → hunt", "0.60 s"),
        ("cooldown", "taunt (cooldown 9s) / me.raise_event('growl')", "8.50 s"),
    ]
    assert data_of(ghoul)["patience"] == "Infinity"


async def test_a_rare_event_outlasts_a_stream_of_others_and_a_timer_is_told_once(paused_world):
    chart = Chart("busy")
    chart.add_state("idle")
    chart.add_transition("idle", every=1 / 60, do=lambda me: None)
    chart.add_transition(ANY, on=Damage, animation="Ouch")
    chart.add_transition(ANY, on="move", animation="Walk")
    ref = paused_world.spawn(chart)
    async with page_of(Inspector(paused_world)) as page:
        await page.frame()
        for event in [Damage(), *["move"] * 100]:
            await ref.send(event)
            await paused_world.step()
        history = (await page.actor("1"))["history"]
    assert len(history) == 21
    assert (history[0]["count"], history[-2]["what"]) == (101, "Damage")


async def test_data_that_cannot_be_shown_or_compared_does_no_harm(paused_world):
    class Awkward:
        def __eq__(self, other=None):
            raise RuntimeError

        __repr__ = __str__ = __eq__

    chart = Chart("odd")
    chart.add_state("idle")
    chart.add_transition(ANY, on="go", do=lambda me, _: me.data.update(a=Awkward(), b=[10**5000]))
    ref = paused_world.spawn(chart, {"a": Awkward(), "b": []})
    async with page_of(Inspector(paused_world)) as page:
        await page.frame()
        await ref.send("go")
        await paused_world.settle()
        actor = await page.actor("1")
    assert (ref.alive, len(actor["history"][0]["changes"])) == (True, 2)
    assert "Awkward" in data_of(actor)["a"]


async def test_the_rows_of_a_chart_file_are_placed_in_that_file(paused_world, tmp_path):
    (tmp_path / "slime.yaml").write_text(
        "chart: slime\ndata: {hp: 0}\nstates: {idle: {}, dead: {}}\ntransitions:\n"
        "  - {from: idle, when: hp <= 0, to: dead}\n"
    )
    paused_world.spawn(load_chart(tmp_path / "slime.yaml"))
    async with page_of(Inspector(paused_world)) as page:
        await page.frame()
        await paused_world.step()
        ((_, note, place),) = causes((await page.actor("1"))["history"][0])
    assert (note, "slime.yaml:5" in place) == ("with hp = 0", True)


async def test_a_restart_leaves_the_traceback_and_the_data_of_its_crash(caplog):
    async with inspected_tomb(on_error=Restart()) as (world, page):
        answer = await page.command("send", actor="1", event="gloat")
        ghoul = await page.actor("ghoul")
        await world.step(2)
        caplog.clear()
        assert (await page.frame_at(1))["statistics"]["restarts"] == 1
        assert not caplog.records
    crash = ghoul["history"][1]
    assert answer.text.startswith("Sent 'gloat' to ghoul: crashed")
    assert "me.data.hp /= 0" in crash["traceback"]
    assert "steps.py" not in crash["traceback"]
    assert 'bag = ["tooth"]' in crash["changes"][0]
    assert data_of(ghoul)["bag"] == "[]"


async def test_a_page_keeps_a_room_that_has_crashed_though_it_opens_again():
    def setup(world, name):
        tomb.setup(world)

    async with open_worlds(setup, paused=True, **tomb.world_options) as rooms:
        async with page_of(Inspector(rooms)) as page:
            async with rooms.use("tomb") as world:
                key = (await page.frame())["key"]
                await world.step(16)
                with pytest.raises(ZeroDivisionError):
                    await world["ghoul"].ask("gloat")
            async with rooms.use("tomb"):
                assert (await page.frame())["crash"] is None
                frame = await page.frame(world="tomb", key=key, actor="1")
                before = await page.frame_at(12, world="tomb", key=key, actor="1")
    assert (frame["crash"]["tick"], frame["crash"]["actor"]) == (16, "1")
    # Its exit hook has emptied the bag since.
    assert (frame["actor"]["state"], data_of(frame["actor"])["bag"]) == ("bite", '["tooth"]')
    assert before["actor"]["state"] == "hunt"


@pytest.mark.world(idle_seconds=30)
async def test_serve_inspector_shows_a_crash_for_as_long_as_a_page_asks(nursery, monkeypatch):
    async def play(task_status):
        with pytest.raises(ExceptionGroup):
            async with open_world(paused=True, **tomb.world_options) as world:
                tomb.setup(world)
                async with serve_inspector(world) as address:
                    task_status.started(address)
                    await trio.sleep_forever()
        ended.set()

    ended = trio.Event()
    async with page_at(await nursery.start(play)) as page:
        await page.command("send", actor="1", event="gloat")
        await trio.sleep(0.2)
        assert "ZeroDivisionError" in (await page.frame())["crash"]["traceback"]
        assert not ended.is_set()
    monkeypatch.setattr(probe, "PATIENCE", 0)
    await ended.wait()


async def test_actors_are_found_by_what_people_know_them_by(paused_world):
    chart = Chart("hero", Walker, public=("motto",))
    chart.add_state("idle")
    async with page_of(Inspector(paused_world)) as page:
        await page.frame()
        refs = [paused_world.spawn(chart, Walker(motto=m), tags=["red"]) for m in ("Ann", "Bob")]
        refs[1].stop()
        await paused_world.settle()
        for text, ids in [("ann", ["1"]), ("red bob", ["2"]), ("idle", ["1", "2"]), ("cy", [])]:
            found = (await page.frame(find=text))["found"]
            assert [each["id"] for each in found["running"] + found["stopped"]] == ids


async def test_without_graphviz_the_chart_is_an_outline(paused_world, monkeypatch):
    monkeypatch.setattr(diagram, "find_spec", lambda name: None)
    chart = Chart("plain")
    chart.add_state("idle")
    paused_world.spawn(chart)
    async with page_of(Inspector(paused_world)) as page:
        part = (await page.frame(actor="1"))["chart"]
        assert "chart" not in await page.frame(actor="1", chart=part["key"])
    assert ("svg" in part, "'draw' extra" in part["note"]) == (False, True)
    assert "idle" in json.dumps(part["outline"])


async def test_an_actors_circle_is_the_furthest_that_it_has_looked_from_its_place():
    chart = Chart("scout", Body, public=("x", "y"))
    chart.add_state("looking")
    chart.add_transition("looking", on="near", do=lambda me, _: me.nearby(2))
    chart.add_transition("looking", on="far", do=lambda me, _: me.nearest(5))
    chart.add_transition("looking", on="away", do=lambda me, _: me.nearby(9, at=(50, 50)))
    async with open_world(paused=True) as world, page_of(Inspector(world)) as page:
        await page.frame()
        scout, radii = world.spawn(chart, Body(0, 0), name="scout"), []
        for event in ("near", "far", "near", "away"):
            await scout.send(event)
            await world.step(1)
            radii.append((await page.actor("scout"))["radius"])
    assert radii == [2, 5, 5, 5]
