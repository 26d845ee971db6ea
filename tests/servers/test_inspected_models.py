"""The inspector with exact time, live rates, phases, links, endings and resources."""

import base64
import contextlib
import re
from array import array

import pytest
import trio
from inspecting import data_of, page_at, page_of
from processes import EXAMPLES, inspected

from fsm_actors import Chart, open_world
from fsm_actors.inspector import Inspector
from fsm_actors.queues import Request, Resource, resource

person = Chart("person")
person.add_state("well")
person.add_state("ill")
person.add_state("gone", final=True)
person.add_transition("well", rate=lambda me: 0.5 * me.count("ill", linked=True), to="ill")
person.add_transition("well", on="cough", to="ill")
person.add_transition("well", on="queue", do=lambda me, _: me.send("desk", Request()))
person.add_transition("ill", after=30.25, to="gone")


@contextlib.asynccontextmanager
async def family(chart=person, **options):
    async with open_world(paused=True, seed=1, **{"tick_rate": 1} | options) as world:
        async with page_of(Inspector(world, read_only=False)) as page:
            await page.frame()
            ann, bob, _ = (world.spawn(chart, name=name) for name in ("ann", "bob", "cy"))
            world.link(ann, bob, "home")
            world.link(ann, bob, "work")
            await world.settle()
            yield world, page


def unpack(text, kind):
    return array(kind, base64.b64decode(text)).tolist()


async def test_a_live_rate_tells_why_it_waits_and_at_what_value_and_moment_it_fired():
    async with family(exact=True) as (world, page):
        assert [line["left"] for line in (await page.actor("bob"))["waiting"]] == ["its rate is 0"]
        await world["ann"].send("cough")
        await world.step()
        (line,) = (await page.actor("bob"))["waiting"]
        left = float(re.fullmatch(r"(.*) s at 0.5/s", line["left"])[1])
        await world.step(20)
        entry = (await page.actor("bob"))["history"][0]
    assert (entry["what"], entry["causes"][0]["note"]) == ("well → ill", "with rate = 0.5")
    assert float(entry["time"].split()[1]) == pytest.approx(1 + left, abs=0.01)


@pytest.mark.parametrize("options", [{"exact": True}, {"phases": ("look", "move")}])
async def test_links_and_endings_are_shown_now_and_in_the_past(options):
    async with family(**options) as (world, page):
        start = await page.frame(actor="bob")
        assert unpack(start["links"], "I") == [0, 1]
        assert start["actor"]["links"] == [
            {"id": "1", "name": "ann", "state": "well", "kind": "home, work"}
        ]
        await world.step(2)
        world.unlink(world["ann"], world["bob"])
        world.link(world["cy"], world["bob"])
        await world.step(2)
        await world["cy"].send("cough")
        later = await page.frame(actor="bob")
        assert unpack(later["links"], "I") == [1, 2]
        assert unpack(later["crowd"], "f")[::3] == unpack(start["crowd"], "f")[::3]
        await world.step(80)
        end = await page.frame()
        assert (end["ended"], end["links"]) == ([["person", "gone", 2]], "")
        for tick, frame in (1, start), (3, later):
            past = await page.frame_at(tick)
            assert (past["gap"], past["ended"], past["links"]) == (None, [], frame["links"])


async def test_a_row_with_a_phase_is_named_by_it():
    chart = Chart("household")
    chart.add_state("a")
    chart.add_state("b")
    chart.add_transition("a", phase="move", to="b")
    async with family(chart, phases=("look", "move")) as (world, page):
        await world.step()
        entry = (await page.actor("ann"))["history"][0]
    assert (entry["causes"][0]["text"], entry["time"]) == ("phase move → b", "")


async def test_a_resource_shows_none_of_its_bookkeeping():
    async with family(exact=True) as (world, page):
        world.spawn(resource, Resource(2), name="desk")
        await world["ann"].send("queue")
        await world.step()
        desk = await page.actor("desk")
    assert data_of(desk) == {"capacity": "2", "busy": "1", "waiting": "0"}
    assert desk["history"][0]["changes"] == ["busy 0 → 1"]


async def test_a_world_with_long_ticks_can_be_rewound_by_many(monkeypatch):
    monkeypatch.setattr("fsm_actors.inspector.past._SHARE_OF_TIME", 1e9)  # a fork each tick
    async with family(exact=True, tick_rate=1 / 24) as (world, page):
        for _ in range(30):
            await world["cy"].send("nothing")
            await world.step()
        assert (await page.frame())["span"] == [0, 30]


async def test_a_run_with_long_ticks_starts_at_a_tick_a_second_and_graphs_its_resource():
    with inspected("run", EXAMPLES / "emergency.py") as command:
        async with page_at(command.address) as page:
            assert (await page.frame())["speed"] == 24
            while (frame := await page.frame())["statistics"]["tick"] < 2:
                await trio.sleep(0.1)
    assert "doctors.utilization" in frame["play"]["runs"][0]["curves"]


async def test_a_linked_world_is_still_shown_after_a_crash(tmp_path):
    model = (EXAMPLES / "seir.py").read_text() + "person.add_transition('ill', after=1, do=len)"
    (file := tmp_path / "broken.py").write_text(model)
    with inspected("run", file, "--seed", 1, "--set", "people=20") as command:
        async with page_at(command.address) as page:
            while not (frame := await page.frame(actor="person 0"))["crash"]:
                await trio.sleep(0.1)
            past = await page.frame_at(0, actor="person 0")
    survivors, everyone = ({*unpack(each["crowd"], "f")[::3]} for each in (frame, past))
    assert (len(survivors), len(everyone), len(survivors & everyone)) == (10, 20, 10)
    assert past["actor"]["link_count"] >= 9
