"""`watch_charts` and `run --watch`, on real files."""

import asyncio
import contextlib
import importlib
import json
import logging
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import trio
from click.testing import CliRunner

import fsm_actors.asyncio
from fsm_actors import ReloadError, ReloadReport, load_chart, open_world, open_worlds, watch_charts
from fsm_actors.cli import main
from fsm_actors.maps import Grid, Layer, load_map
from fsm_actors.simulation import Simulation, run

pytestmark = pytest.mark.slow

FILES = {
    "balance.py": "DAMAGE = 1\n",
    "steady.py": "RUNS = []\n",
    "moves.py": """
import attrs
import steady
from balance import DAMAGE

steady.RUNS.append("moves")

@attrs.frozen
class Blow:
    damage: int

def strike(me):
    me.reply(Blow(DAMAGE))
""",
    "combat.yaml": """
states: {swing: }
transitions:
  - {from: swing, on: Taunt, do: reply("grr")}
""",
    "orc.yaml": """
states:
  fight: {include: combat}
transitions:
  - {from: "*", on: Strike, do: strike}
""",
    "bestiary.py": """
from pathlib import Path
import moves, steady
from fsm_actors import load_chart

steady.RUNS.append("bestiary")
HERE = Path(__file__).parent
combat = load_chart(HERE / "combat.yaml")
orc = load_chart(HERE / "orc.yaml", bind={"combat": combat, "strike": moves.strike})
""",
    "front.py": "import bestiary\nfrom moves import Blow\n",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    write(FILES)
    yield
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(vars(module).get("__file__") or vars(module).get("__path__")):
            del sys.modules[name]


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


@contextlib.asynccontextmanager
async def watched(chart, *sources, **options):
    """Gives an actor of that chart, and a function that waits for the next edit's outcome."""
    send, receive = trio.open_memory_channel(100)

    async def outcome():
        with trio.fail_after(20):
            return await receive.receive()

    async with open_world() as world, trio.open_nursery() as nursery:
        ref = world.spawn(chart)
        nursery.start_soon(
            lambda: watch_charts(world, *sources, report=send.send_nowait, **options)
        )
        await trio.testing.wait_all_tasks_blocked()
        yield ref, outcome
        nursery.cancel_scope.cancel()


def watched_orc():
    bestiary = importlib.import_module("bestiary")
    return watched(bestiary.orc, bestiary)


async def test_an_edit_runs_only_the_modules_that_it_reaches():
    async with watched_orc() as (orc, outcome):
        runs = sys.modules["steady"].RUNS
        edit("combat.yaml", "grr", "roar")
        assert (await outcome()).actors == {"orc": 1, "combat": 0}
        assert await orc.ask("Taunt") == "roar"
        edit("balance.py", "1", "25")
        await outcome()
        assert (await orc.ask("Strike")).damage == 25
        assert runs == ["moves", "bestiary", "bestiary", "moves", "bestiary"]


async def test_an_edit_that_keeps_the_size_and_the_time_is_seen():
    async with watched_orc() as (orc, outcome):
        assert list(Path("__pycache__").glob("balance.*"))
        before = os.stat("balance.py")
        edit("balance.py", "1", "2")
        os.utime("balance.py", ns=(before.st_atime_ns, before.st_mtime_ns))
        await outcome()
        assert (await orc.ask("Strike")).damage == 2


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
async def test_a_file_whose_name_is_not_utf_8_does_not_end_the_watching():
    async with watched_orc() as (orc, outcome):
        for old, new in ("grr", "roar"), ("roar", "hiss"):
            await trio.sleep(0.2)
            Path(os.fsdecode(b"caf\xe9 " + new.encode())).touch()
            edit("combat.yaml", old, new)
            await outcome()
            assert await orc.ask("Taunt") == new


@pytest.mark.parametrize("name", ["lair.tmx", "tiles.tsx"])
async def test_an_edited_map_is_reported_once(name):
    shutil.copytree(Path(__file__).parents[2] / "examples" / "game_server" / "maps", "maps")
    level = load_map("maps/lair.tmx")
    async with watched_orc() as (_, outcome):
        edit(f"maps/{name}", "<tile", "<!-- edited --><tile")
        refusal = await outcome()
        assert isinstance(refusal, ReloadError)
        assert f"{name} has changed, but a running world keeps its map" in str(refusal)
        edit("combat.yaml", "grr", "roar")
        assert isinstance(await outcome(), ReloadReport)
    assert level.objects  # which keeps the map in use until here


async def test_values_that_another_module_imported_by_name_follow_an_edit():
    write({"hud.py": "from balance import DAMAGE as HIT\nfrom balance import *\nLIVES = 1\n"})
    hud = importlib.import_module("hud")
    async with watched_orc() as (_, outcome):
        for old, new in (1, 25), (25, 7):
            edit("balance.py", str(old), str(new))
            await outcome()
            assert [vars(hud)[name] for name in ("HIT", "DAMAGE", "LIVES")] == [new, new, 1]


async def test_saving_by_rename_or_in_parts_is_one_edit():
    async with watched_orc() as (orc, outcome):
        for damage in 3, 4:
            write({".balance.swp": f"DAMAGE = {damage}"})
            os.rename("balance.py", "balance.py~")
            os.rename(".balance.swp", "balance.py")
            assert isinstance(await outcome(), ReloadReport)
            assert (await orc.ask("Strike")).damage == damage
        with open("balance.py", "w") as file:
            for part in "DAMAGE ", "= 5", "6":
                await trio.sleep(0.02)
                print(part, end="", file=file, flush=True)
        assert isinstance(await outcome(), ReloadReport)
        assert (await orc.ask("Strike")).damage == 56


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("moves.py", "def strike(me:\n", 'moves.py", line 1'),
        ("balance.py", "DAMAGE = 9\nraise SystemExit('no')", 'balance.py", line 2'),
        ("bestiary.py", "", "No chart is left"),
        ("orc.yaml", "states: {other: }", "'fight'"),
        ("combat.yaml", "states: {swing: }\ntransitions: [{fr", "combat.yaml:3"),
        ("combat.yaml", None, "FileNotFoundError"),
        ("balance.py", None, "balance.py"),
    ],
)
async def test_a_broken_edit_changes_nothing_and_the_next_good_one_works(name, text, said):
    async with watched_orc() as (orc, outcome):
        modules = [sys.modules[name] for name in ("balance", "moves", "bestiary")]
        os.remove(name) if text is None else write({name: text})
        error = await outcome()
        assert isinstance(error, ReloadError)
        assert said in str(error)
        assert "fsm_actors" + os.sep not in str(error)
        assert [sys.modules[module.__name__] for module in modules] == modules
        assert await orc.ask("Strike") == modules[1].Blow(1)

        write(FILES | {"balance.py": "DAMAGE = 2"})
        assert isinstance(await outcome(), ReloadReport)
        assert (await orc.ask("Strike")).damage == 2


async def test_files_that_an_edit_brings_in_are_watched_even_before_they_exist():
    async with watched_orc() as (orc, outcome):
        write({"balance.py": "from tables.hard import DAMAGE"})
        assert "No module named 'tables'" in str(await outcome())
        write({"tables/hard.py": "DAMAGE = 7"})
        await outcome()
        assert (await orc.ask("Strike")).damage == 7
        edit("bestiary.py", "combat.yaml", "rage.yaml")
        assert "rage.yaml" in str(await outcome())
        write({"rage.yaml": FILES["combat.yaml"].replace("grr", "aargh")})
        assert "Chart 'combat' is gone" in str(await outcome())
        assert await orc.ask("Taunt") == "aargh"


async def test_other_modules_get_the_new_versions_of_what_they_imported():
    front = importlib.import_module("front")
    async with watched_orc() as (orc, outcome):
        edit("balance.py", "1", "2")
        await outcome()
        assert await orc.ask("Strike") == front.Blow(2)
        assert front.bestiary is sys.modules["bestiary"]
        assert front is sys.modules["front"]


async def test_a_package_with_relative_imports_and_subclassed_events():
    write(
        {
            "game/__init__.py": "from . import names\nfrom .rules import imp\n",
            "game/names.py": "",
            "game/words.py": "WORD = 'one'",
            "game/rules.py": """
import attrs
from fsm_actors import ANY, Chart, Damage

@attrs.frozen
class Burn(Damage):
    def size(self): return self.amount

def speak(me, _):
    from .words import WORD
    me.reply(WORD)

imp = Chart("imp")
imp.add_state("idle")
imp.add_transition(ANY, on=Damage, do=speak)
""",
        }
    )
    game = importlib.import_module("game")
    async with watched(game.imp, game) as (imp, outcome):
        for old, new in ("one", "two"), ("two", "six"):
            edit("game/words.py", old, new)
            assert isinstance(await outcome(), ReloadReport)
            assert await imp.ask(game.rules.Burn(1)) == new
        assert sys.modules["game"].names is game.names


async def test_a_chart_file_or_a_function_is_a_source():
    write({"script.py": "import moves\nfrom fsm_actors import load_chart\n"})
    script = vars(importlib.import_module("script"))
    bind = "{'combat': load_chart('combat.yaml'), 'strike': moves.strike}"
    load = eval(f"lambda: load_chart('orc.yaml', bind={bind})", script)
    async with watched(load(), load, script["moves"]) as (orc, outcome):
        edit("balance.py", "1", "2")
        await outcome()
        edit("orc.yaml", "Strike", "Hit")
        await outcome()
        assert (await orc.ask("Hit")).damage == 2

    def migrate(save):
        fsm_actors.rename_state(save, "combat", "swing", "thrust")

    async with watched(load_chart("combat.yaml"), "combat.yaml", migrate=migrate) as (ref, outcome):
        edit("combat.yaml", "swing", "thrust")
        await outcome()
        assert ref.state == "thrust"


async def test_what_cannot_be_watched_is_refused_at_once():
    bestiary = importlib.import_module("bestiary")
    async with open_world() as world:
        for source, said in [
            (bestiary.orc, "Pass the module that it is in"),
            ("bestiary", "Import a module"),
            (sys.modules["__main__"], "cannot be run anew"),
            (sys.modules["balance"], "no file with charts"),
            (lambda: None, "Return a list of charts"),
        ]:
            with pytest.raises((TypeError, ValueError), match=said):
                await watch_charts(world, source)


def test_on_asyncio_and_by_default_to_the_log(caplog):
    caplog.set_level(logging.INFO, "fsm_actors")
    bestiary = importlib.import_module("bestiary")

    async def logged(text):
        while text not in caplog.text:
            await asyncio.sleep(0.02)

    async def serve():
        async with fsm_actors.asyncio.open_world() as world, asyncio.TaskGroup() as group:
            orc = await world.spawn(bestiary.orc)
            watching = group.create_task(watch_charts(world, bestiary))
            await asyncio.sleep(0.05)
            edit("balance.py", "1", "oops")
            await logged("NameError")
            edit("balance.py", "oops", "2")
            await logged("Reloaded")
            watching.cancel()
            return (await orc.ask("Strike")).damage

    assert asyncio.run(serve()) == 2


SCENARIO = """
import enum, attrs
from fsm_actors import Chart, Damage
from balance import DAMAGE

class Mood(enum.Enum):
    CALM = 1

@attrs.frozen
class Burn(Damage):
    def size(self): return self.amount

@attrs.define
class Imp:
    dealt: int = 0

def hit(me):
    me.data.dealt = DAMAGE
    print("hit", DAMAGE, flush=True)

imp = Chart("imp", Imp)
imp.add_state(Mood.CALM)
imp.add_transition(Mood.CALM, every=0.05, do=hit)

def setup(world):
    pit = Chart("pit")
    pit.add_state("open")
    pit.add_transition("open", on=Damage, do=lambda me, _: me.spawn(imp))
    world.spawn(pit).send_nowait(Burn(1))

default_ticks = 1

def world_metrics(world):
    return {"calm": world.count(Mood.CALM), "dealt": world.actors()[-1].data.dealt}
"""


MEADOW = """
from fsm_actors import Chart
from fsm_actors.maps import Grid, Layer

GROWTH = 1
cow = Chart("cow")
cow.add_state("idle")

def grow(values, dt):
    return values * 0 + GROWTH

GRID = Grid(1, 1, layers={"grass": Layer(0, lambda values, dt: grow(values, dt))})

def setup(world):
    world.spawn(cow)

def world_options():
    return {"space": Grid(1, 1, layers={"grass": Layer(0, lambda values, dt: grow(values, dt))})}

def should_stop(world):
    return world.layer("grass").sum() == 7
"""


@pytest.mark.parametrize(("place", "grass"), [("map", 3), ("function", 3), ("hidden", 1)])
async def test_an_edited_update_of_a_layer_is_taken_or_reported(place, grass):
    write({"meadow.py": MEADOW})
    meadow = importlib.import_module("meadow")
    space = {
        "map": meadow.GRID,
        "function": Grid(1, 1, layers={"grass": Layer(0, meadow.grow)}),
        "hidden": meadow.world_options()["space"],
    }[place]
    send, receive = trio.open_memory_channel(10)
    async with open_world(space=space, paused=True) as world, trio.open_nursery() as nursery:
        nursery.start_soon(lambda: watch_charts(world, meadow, report=send.send_nowait))
        await trio.testing.wait_all_tasks_blocked()
        for growth in 1, 2:
            edit("meadow.py", f"GROWTH = {growth}", f"GROWTH = {growth + 1}")
            assert ("keeps its earlier update" in str(await receive.receive())) == (grass == 1)
        nursery.cancel_scope.cancel()
        simulation = Simulation.from_world(world)
    branch = await trio.to_thread.run_sync(lambda: run(simulation, ticks=1))
    assert branch.rows[-1]["total(grass)"] == grass
    simulation.step()
    assert simulation.world.layer("grass").sum() == grass


def test_run_watch_takes_an_edited_update_and_so_does_its_replay():
    write({"live/meadow.py": MEADOW, "v1/meadow.py": MEADOW})
    line = f"{sys.executable} -m fsm_actors run live/meadow.py --watch --record log --ticks 1200"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([*line.split(), "--json"], **pipes) as process:
        assert any("Watching" in line for line in process.stdout)
        edit("live/meadow.py", "GROWTH = 1", "GROWTH = 7")
        summary = json.loads(process.stdout.read().splitlines()[-1])
    assert summary["ticks"] < 1200
    again = CliRunner().invoke(main, "replay v1/meadow.py log --reload live/meadow.py --json")
    assert json.loads(again.stdout.splitlines()[-1])["digest"] == summary["digest"]


def test_an_update_for_a_layer_that_the_world_lacks_is_refused():
    simulation = Simulation(lambda world: None, space=Grid(1, 1, layers={"grass": 0}))
    with pytest.raises(ReloadError, match="no layer 'moss'"):
        simulation.reload([], updates={"grass": lambda values, dt: 5, "moss": max})
    simulation.step()
    assert simulation.world.layer("grass").sum() == 0


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_run_watch_and_its_replay():
    write({"live/pit.py": SCENARIO, "live/balance.py": "DAMAGE = 1"})
    shutil.copytree("live", "v1")
    line = f"{sys.executable} -m fsm_actors run live/pit.py --watch --record log --json"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(line.split(), **pipes) as process:

        def read_until(text):
            assert any(text in line for line in process.stdout), text

        try:
            read_until("Watching the files of imp, pit.")
            for old, new, said in ("1", "1 +", "SyntaxError"), ("1 +", "2", "hit 2"):
                edit("live/balance.py", old, new)
                read_until(said)
            shutil.copytree("live", "v2")
            edit("live/pit.py", "= DAMAGE", "= DAMAGE * 10")
            read_until("Reloaded")
            read_until("hit 2")
        finally:
            process.send_signal(signal.SIGINT)
        summary = json.loads(process.stdout.read().splitlines()[-1])
    assert summary["values"] == {"calm": 1, "dealt": 20}

    stopped = CliRunner().invoke(main, "replay v1/pit.py log --reload v2/pit.py")
    assert stopped.exit_code == 1
    assert "the run reloaded" in stopped.stderr
    assert "--reload SCENARIO" in stopped.stderr
    line = "replay v1/pit.py log --reload v2/pit.py --reload live/pit.py --json"
    whole = CliRunner().invoke(main, line)
    assert whole.exit_code == 0
    assert json.loads(whole.stdout.splitlines()[-1])["digest"] == summary["digest"]


async def test_all_the_rooms_of_a_server_follow_also_those_opened_later(tmp_path):
    bestiary = importlib.import_module("bestiary")
    send, receive = trio.open_memory_channel(9)

    async def damage_in(room):
        async with worlds.use(room) as world:
            return (await world["orc"].ask("Strike")).damage

    async with (
        open_worlds(
            lambda world, _: world.spawn(bestiary.orc, name="orc"),
            store=tmp_path / "rooms.db",
            charts=[bestiary.orc],
        ) as worlds,
        trio.open_nursery() as nursery,
    ):
        nursery.start_soon(lambda: watch_charts(worlds, bestiary, report=send.send_nowait))
        assert [await damage_in(room) for room in ("open", "closed")] == [1, 1]
        await worlds.close("closed")
        edit("balance.py", "1", "2")
        assert (await receive.receive()).actors["orc"] == 1
        assert [await damage_in(room) for room in ("open", "closed", "new")] == [2, 2, 2]
        nursery.cancel_scope.cancel()
