import asyncio
import enum
import json
import math
import subprocess
import sys
import types

import attrs
import pytest
from inspecting import data_of, page_of, served
from walkers import Walker, listeners, walker

import fsm_actors.asyncio
from fsm_actors import ANY, ActorId, Chart, Damage, load_chart, open_world
from fsm_actors.chart.chart import freeze
from fsm_actors.inspector import Inspector, map_feed, probe
from fsm_actors.inspector.events import make_event, make_value
from fsm_actors.maps import Grid, Layer

pytestmark = pytest.mark.world(idle_seconds=30)  # Some wait for real sockets.


async def test_every_request_needs_the_token_and_the_right_host_and_origin(paused_world):
    async with served(paused_world) as page:
        assert page.base_url.host == "127.0.0.1"
        for method, path in [("GET", "/"), ("GET", "/frame"), ("POST", "/command")]:
            for headers, word in [
                ({"x-inspector-token": ""}, "token"),
                ({"x-inspector-token": "é".encode()}, "token"),
                ({"host": "other.example"}, "Host"),
                ({"host": "localhost.other.example"}, "Host"),
                ({"host": "["}, "Host"),
                ({"origin": "http://other.example"}, "Origin"),
                ({"origin": "http://127.0.0.1:1"}, "Origin"),
                ({"origin": "null"}, "Origin"),
            ]:
                body = {"command": "resume"}
                response = await page.request(method, path, headers=headers, json=body)
                assert (response.status_code, word in response.text) == (403, True)
        assert paused_world.paused
        response = await page.get("/", headers={"origin": str(page.base_url)})
        assert "default-src 'none'" in response.headers["content-security-policy"]


async def test_mounted_it_is_read_only_and_may_answer_to_more_hosts(paused_world):
    async with page_of(Inspector(paused_world, hosts=["Game.example"])) as page:
        page.headers["host"] = "game.example:8000"
        assert (await page.frame())["commands"] == []
        assert "read-only" in (await page.command("resume")).text
        assert paused_world.paused
    with pytest.raises(ValueError, match="16 characters"):
        Inspector(paused_world, token="")


@pytest.mark.parametrize(
    ("listed", "host", "origin", "status"),
    [
        ("game.example", "127.0.0.1:8000", "https://game.example", 200),
        ("game.example", "game.example", "https://game.example:8443", 200),
        ("game.example backend:8000", "backend:8000", "https://game.example", 200),
        ("game.example:443", "game.example", "https://game.example", 200),
        ("https://Game.example/", "localhost", "https://game.example", 200),
        ("localhost:3000", "localhost:8000", "http://localhost:3000", 200),
        ("fd00::1", "[fd00::1]:8000", "http://[fd00::1]:8000", 200),
        ("[fd00::1]:8000", "[fd00::1]:8000", "http://[fd00::1]:8000", 200),
        ("game.example:8000", "game.example:8001", "http://game.example:8001", 403),
        ("game.example:443", "localhost", "http://game.example", 403),
        ("game.example", "localhost", "https://game.example.other.example", 403),
        ("game.example", "game.example", "http://localhost:3000", 403),
        ("game.example", "backend", "https://game.example", 403),
        ("game.example :80 name:port", "localhost", "null", 403),
    ],
)
async def test_behind_a_proxy(paused_world, listed, host, origin, status):
    async with page_of(Inspector(paused_world, hosts=listed.split())) as page:
        page.headers.update({"host": host, "origin": origin})
        assert (await page.get("/frame")).status_code == status
        assert (await page.get("/frame", headers={"x-inspector-token": ""})).status_code == 403


async def test_it_listens_only_while_a_page_asks(paused_world, monkeypatch):
    before = listeners(paused_world)
    await paused_world.spawn(walker).send("go")
    async with page_of(Inspector(paused_world)) as page:
        assert listeners(paused_world) == before
        monkeypatch.setattr(probe, "PATIENCE", -1)
        await page.frame()
        assert listeners(paused_world) != before
        await paused_world.step(2)
        assert listeners(paused_world) == before


async def test_history_gives_causes_and_outlives_the_actor(paused_world):
    ref = paused_world.spawn(walker)
    await paused_world.settle()
    async with page_of(Inspector(paused_world, read_only=False)) as page:
        await page.command("send", actor="1", event="go")
        await paused_world.step(30)
        await page.command("send", actor="1", event="dance")
        await page.command("send", actor="1", event="Damage", fields={"amount": 9})
        await ref.wait_stopped()
        actor = (await page.frame(actor="1"))["actor"]
    assert [(entry["tick"], entry["what"]) for entry in actor["history"]] == [
        (30, "stopped"),
        (30, "idle → dead"),
        (30, "Damage / take_hit"),
        (30, "unhandled"),
        (30, "walk → idle"),
        (0, "idle → walk"),
    ]
    assert (actor["ended"], data_of(actor)["hp"]) == ("finished", "-4")


@pytest.mark.parametrize("anyone", [False, True])
async def test_a_breakpoint_stops_at_the_very_tick_though_more_are_due(mock_clock, anyone):
    async with open_world() as world, page_of(Inspector(world, read_only=False)) as page:
        first, second = world.spawn(walker), world.spawn(walker)
        await first.send("go")
        mock_clock.jump(10 / 60)
        await world.settle()
        await second.send("go")
        await world.settle()
        await page.command("break", actor="2", state=1, anyone=anyone)
        mock_clock.jump(2)
        await world.settle()
        frame = await page.frame()
        actor, tick = ("1", 30) if anyone else ("2", 40)
        assert frame["hit"] == {
            "actor": actor,
            "name": f"walker {actor}",
            "state": "idle",
            "tick": tick,
        }
        assert (frame["paused"], world.tick) == (True, tick)


async def test_bad_commands_are_explained_and_change_nothing(paused_world):
    paused_world.spawn(walker)
    await paused_world.settle()
    before = paused_world.digest()
    async with served(paused_world) as page:
        for command, details, words in [
            ("jump", {"tick": 1}, "The commands here"),
            ("speed", {"speed": "fast"}, "speed is 'fast'"),
            ("pause", {"world": "other"}, "No world named"),
            ("break", {"actor": "1", "state": 99}, "no state number"),
            ("send", {"actor": "7", "event": "go"}, "not running"),
            ("send", {"event": "go"}, "not an actor's id"),
            ("send", {"actor": "1", "event": "Damage", "fields": {"amount": "x"}}, "takes float"),
            ("send", {"actor": "1", "event": "Damage", "fields": {"size": 1}}, "no field 'size'"),
            ("set", {"actor": "1", "field": "hp", "text": "much"}, "takes float"),
            ("set", {"actor": "1", "field": "hq", "text": "1"}, "no field 'hq'"),
            ("set", {"actor": "1", "field": "x", "text": "Infinity"}, "x was not changed"),
            ("break", {"pause": 3, "on": False}, "has been removed"),
            ("send", {"actor": "1", "event": "Damge", "fields": {"amount": 1}}, "mean 'Damage'"),
        ]:
            response = await page.command(command, **details)
            assert response.is_client_error
            assert words in response.text
        for body in (b"", b"[1]", b"\xff", b" " * 70_000):
            assert (await page.post("/command", content=body)).is_client_error
    await paused_world.settle()
    assert paused_world.digest() == before


async def test_the_chart_shows_its_rows_in_words(paused_world):
    chart = Chart("guard", Walker)
    chart.add_state("calm", parallel=True)
    chart.add_state("legs", parent="calm")
    chart.add_state("alarm")
    chart.add_transition("calm", when=lambda me: me.data.hp < 2, after=lambda me: 3, to="alarm")
    chart.add_transition("calm", on=Damage, do=print, cooldown=2, to={"alarm": 3, "calm": 1})
    paused_world.spawn(chart)
    async with page_of(Inspector(paused_world)) as page:
        calm, _ = (await page.frame(actor="1"))["chart"]["outline"]["children"]
    assert (calm["kind"], calm["children"][0]["name"]) == ("parallel", "legs")
    assert [(row["trigger"], row["effect"]) for row in calm["rows"]] == [
        ("after 3 [hp < 2]", "→ alarm"),
        ("Damage (cooldown 2s)", "/ print → alarm 3 | calm 1"),
    ]


class Mode(enum.Enum):
    CALM = 1


@attrs.frozen
class Order:
    mode: Mode
    at: tuple[float, float]
    target: ActorId | None = None
    blows: tuple[Damage, ...] = ()


def test_typed_fields_become_the_events_own_types():
    chart = Chart("soldier")
    chart.add_state("ready")
    chart.add_transition(ANY, on=(Order, Mode), do=print)
    plan = freeze(chart)
    fields = {"mode": "CALM", "at": [1, 2], "target": "0x10", "blows": [{"amount": 2}]}
    assert make_event(plan, "Order", fields) == Order(Mode.CALM, (1, 2), ActorId(16), (Damage(2),))
    assert make_event(plan, "Mode.CALM", {}) is Mode.CALM
    with pytest.raises(ValueError, match=r"Order\.at"):
        make_event(plan, "Order", fields | {"at": [1]})
    with pytest.raises(ValueError, match=r"^Order needs a value for mode and at\.$"):
        make_event(plan, "Order", {})
    with pytest.raises(ValueError, match=r'is "WILD"\. It takes one of CALM\.$'):
        make_event(plan, "Order", fields | {"mode": "WILD"})


@attrs.define
class Pack:
    nick: str = ""
    reach: float = 1.0
    bag: list[str] = attrs.Factory(list)
    prices: dict[int, float] = attrs.Factory(dict)
    home: tuple[int, int] | None = None
    mode: Mode = Mode.CALM
    foe: ActorId | None = None


@pytest.mark.parametrize(
    ("data", "field", "text", "value"),
    [
        (Pack(), "nick", "007", "007"),
        (Pack(), "nick", '"a b"', "a b"),
        (Pack(), "reach", " Infinity ", math.inf),
        (Pack(), "reach", "-inf", -math.inf),
        (Pack(), "bag", "['gem']", ["gem"]),
        (Pack(), "prices", '{"1": 2.5}', {1: 2.5}),
        (Pack(), "home", "(1, 2)", (1, 2)),
        (Pack(), "home", "None", None),
        (Pack(), "mode", "CALM", Mode.CALM),
        (Pack(), "foe", '"0x10"', ActorId(16)),
        ({"hp": 3}, "hp", "2.5", 2.5),
        ({"awake": False}, "awake", "True", True),
    ],
)
def test_a_typed_value_becomes_the_fields_own_type(data, field, text, value):
    made = make_value(data, field, text)
    assert (made, type(made)) == (value, type(value))


async def test_a_chart_file_gets_events_with_fields(paused_world, tmp_path):
    rows = [
        {"from": "*", "on": "Damage", "do": "hp -= event.amount"},
        {"from": "*", "on": "heal", "do": "hp += event.points"},
    ]
    document = {"chart": "slime", "data": {"hp": 5}, "states": {"idle": {}}, "transitions": rows}
    (tmp_path / "slime.json").write_text(json.dumps(document))
    ref = paused_world.spawn(load_chart(tmp_path / "slime.json"))
    async with page_of(Inspector(paused_world, read_only=False)) as page:
        events = (await page.frame(actor="1"))["chart"]["events"]
        await page.command("send", actor="1", event="Damage")
        await page.command("send", actor="1", event="heal", fields={"points": 10})
    await paused_world.settle()
    assert (events, ref.data.hp) == ({"Damage": {"amount": 1}, "heal": {}}, 14)


def test_it_steers_a_world_from_asyncio():
    async def main():
        async with fsm_actors.asyncio.open_world(paused=True) as world:
            ref = await world.spawn(walker)
            async with page_of(Inspector(world, read_only=False)) as page:
                await page.command("send", actor="1", event="go")
                await page.command("step")
                return ref.data.x, world.tick

    assert asyncio.run(main()) == (1, 1)


def test_without_the_extra_the_command_names_it(tmp_path):
    code = "import sys; sys.modules['starlette'] = None; from fsm_actors.cli import main; main()"
    command = [sys.executable, "-c", code, "demo", "--inspect"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 1
    assert done.stderr.startswith("Error: The inspector needs the")
    assert "'inspector' extra" in done.stderr


def keys_of(parts):
    return {name: part["key"] for name, part in parts.items()}


async def test_a_large_map_is_sent_once_and_its_layer_small_and_seldom(monkeypatch):
    clock = types.SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(map_feed, "time", clock)
    heat = Layer({(2047, 5): 1}, lambda values, dt: values + 1)
    space = Grid(2048, 2048, blocked=[(9, 9)], layers={"heat": heat})
    async with open_world(space=space, paused=True) as world, page_of(Inspector(world)) as page:
        first = (await page.frame())["map"]
        assert (first["shading"]["shape"], first["shading"]["side"]) == ([512, 512], 4)
        assert len(json.dumps(first)) < 1_100_000
        await world.step()
        news = (await page.frame(**keys_of(first), cell=2047 * 2048 + 5))["map"]
        assert list(news) == ["pointed"]
        assert news["pointed"]["name"] == "(2047, 5)"
        assert news["pointed"]["values"] == [["heat", "2"]]
        clock.monotonic = lambda: 0.6
        assert list((await page.frame(**keys_of(first)))["map"]) == ["shading"]


@pytest.mark.parametrize("number", ["-1", "4", "x", "²", "9" * 30])
async def test_a_cell_or_layer_that_the_map_lacks_is_left_out(number):
    space = Grid(2, 2, layers={"heat": 1})
    async with open_world(space=space, paused=True) as world, page_of(Inspector(world)) as page:
        assert list((await page.frame(cell=number, shown=number))["map"]) == ["ground", "doors"]
