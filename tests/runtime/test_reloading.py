"""Giving living actors new charts. `tests/servers/test_watching.py` has the files."""

import asyncio
import functools
import sys
import types

import pytest
import trio
from support import Body, chart_of, drain, hooks, log

import fsm_actors.asyncio
from fsm_actors import (
    ANY,
    RESUME,
    Chart,
    ChartError,
    ReloadError,
    open_world,
    open_worlds,
    rename_state,
)
from fsm_actors.maps import Grid, Network
from fsm_actors.simulation import Simulation, replay


def simulate(*charts, **options):
    """One actor for each chart, named after it, with the log of its start cleared."""

    def setup(world):
        for chart in charts:
            world.spawn(chart, name=chart.name)

    simulation = Simulation(setup, seed=1, tick_rate=10, **options)
    for ref in simulation.world.actors():
        getattr(ref.data, "log", []).clear()
    return simulation, simulation.world[charts[0].name]


def fuse(seconds):
    chart = chart_of("lit blown")
    chart.add_transition("lit", after=seconds, to="blown")
    return chart


@pytest.mark.parametrize(("seconds", "blown_at"), [(3, 30), (1.5, 15), (0.5, 11)])
def test_a_changed_after_counts_from_the_entry(seconds, blown_at):
    simulation, ref = simulate(fuse(2))
    simulation.step(10)
    report = simulation.reload([fuse(seconds)])
    assert str(report) == "Reloaded test (1).\ntest: a row from 'lit' to 'blown' has changed"
    simulation.step(blown_at - 11)
    assert ref.state == "lit"
    simulation.step()
    assert drain(ref) == "-lit +blown"


def test_an_equal_chart_runs_no_hook_and_changes_nothing():
    simulation, ref = simulate(fuse((1, 5)))
    simulation.step(5)
    digest, data = simulation.digest(), ref.data
    assert simulation.reload([fuse((1, 5))]).changes == ()
    assert (simulation.digest(), drain(ref)) == (digest, "")
    assert ref.data is data


@pytest.mark.parametrize(
    ("old", "new", "entered"),
    [
        ("p| p/a", "p| p/a p/b b/c b/d", "+b +c"),
        ("a", "a a/b a/c", "+b"),
        ("a", "p p/a", "+p"),
        ("a", "z a", ""),
    ],
    ids=["region", "first child", "parent", "initial state"],
)
def test_only_states_that_are_new_and_must_be_active_are_entered(old, new, entered):
    simulation, ref = simulate(chart_of(old))
    simulation.reload([chart_of(new)])
    assert drain(ref) == entered


def test_a_new_immediate_row_is_taken_at_once():
    simulation, ref = simulate(chart_of("a b"))
    new = chart_of("a b")
    new.add_transition("a", when=lambda me: me.data.hp < 9, to="b", immediate=True)
    simulation.reload([new])
    assert drain(ref) == "-a +b"


def test_a_suspended_state_resumes_under_its_new_timer():
    def caster(seconds):
        chart = chart_of("cast stunned done")
        chart.add_transition("cast", after=seconds, to="done")
        chart.add_transition("cast", on="stun", to="stunned", suspend=True)
        chart.add_transition("stunned", after=1, to=RESUME)
        return chart

    simulation, ref = simulate(caster(2))
    simulation.step(10)
    simulation.send(ref, "stun")
    simulation.step(5)
    simulation.reload([caster(1.5)])
    simulation.step(9)
    assert drain(ref) == "+stunned -stunned"
    simulation.step()
    assert drain(ref) == "-cast +done"


def test_a_chart_that_has_had_no_actor_adds_nothing_to_the_metrics():
    simulation, _ = simulate(fuse(2))
    columns = list(simulation.rows[-1])
    assert str(simulation.reload([fuse(2), fuse(2).copy("unused")])) == "Reloaded test (1)."
    assert list(simulation.rows[-1]) == columns


def test_actors_spawned_later_from_the_old_chart_get_the_new_one():
    old = fuse(9)
    parent = chart_of("a").copy("parent")
    parent.add_transition(ANY, on="spawn", do=lambda me, _: me.spawn(old))
    simulation, _ = simulate(parent)
    simulation.reload([fuse(0.1)])
    simulation.world.spawn(old)
    simulation.send("parent", "spawn")
    simulation.step(2)
    assert simulation.world.count("blown") == 2


async def test_refs_waiters_tasks_and_mail_live_on():
    release = trio.Event()

    async def fetch():
        await release.wait()
        return "fetched"

    def version(mark):
        chart = chart_of("a b", a={"behavior": hooks(enter=lambda me: me.start_task(fetch))})
        chart.add_transition("a", on="post", do=lambda me, _: me.send(me.id, "letter"))
        chart.add_transition("a", on="letter", do=log(f"letter-{mark}"))
        chart.add_transition("a", on="fetched", to="b", do=log(f"fetched-{mark}"))
        return chart

    async with open_world(paused=True) as world, trio.open_nursery() as nursery:
        ref = world.spawn(version("old"))
        nursery.start_soon(ref.wait_for, "b")
        await ref.send("post")
        await trio.testing.wait_all_tasks_blocked()
        await world.reload([version("new")])
        await world.step()
        release.set()
        await ref.wait_for("b")
        assert drain(ref) == "letter-new fetched-new +b"


async def test_waiting_for_a_state_that_a_reload_removes_fails():
    async def wait():
        with pytest.raises(ChartError, match="A reload took the state 'b' away"):
            await ref.wait_for("b")

    async with open_world() as world, trio.open_nursery() as nursery:
        ref = world.spawn(chart_of("a b"))
        nursery.start_soon(wait)
        await trio.testing.wait_all_tasks_blocked()
        await world.reload([chart_of("a")])


def test_a_running_world_on_asyncio_reloads():
    async def main():
        async with fsm_actors.asyncio.open_world() as world:
            ref = await world.spawn(fuse(1000))
            await world.wait_ticks(2)
            assert (await world.reload([fuse(0.05)])).actors == {"test": 1}
            await ref.wait_for("blown")
            return drain(ref)

    assert asyncio.run(main()) == "+lit -lit +blown"


# All or nothing.


def test_a_refusal_lists_all_problems_and_changes_nothing():
    names = "fine", "lost", "slow"
    simulation, _ = simulate(*(fuse(2).copy(name) for name in names))
    simulation.step(5)
    digest = simulation.digest()
    new = fuse(1), chart_of("other"), fuse(lambda me: 1 / 0)
    with pytest.raises(ReloadError) as refusal:
        simulation.reload([chart.copy(name) for chart, name in zip(new, names, strict=True)])
    first, lost, slow = str(refusal.value).splitlines()
    assert first == "Nothing was reloaded."
    assert all(word in lost for word in ("'lost'", "'lit'", "migrate="))
    assert all(word in slow for word in ("'slow'", "ZeroDivisionError"))
    assert simulation.digest() == digest
    simulation.step(14)
    assert simulation.world.count("lit") == 3


def test_all_charts_that_are_wrong_in_themselves_are_listed():
    simulation, _ = simulate(fuse(2))
    wrong = [chart_of("lit").copy(name) for name in ("test", "other")]
    for chart in wrong:
        chart.add_transition("lit", after=1, to=f"{chart.name}-typo")
    with pytest.raises(ReloadError, match=r"(?s)test-typo.*other-typo"):
        simulation.reload(wrong)


def test_a_dry_run_reports_or_refuses_and_changes_nothing():
    old = fuse(2)
    simulation, ref = simulate(old)
    digest = simulation.digest()
    report = simulation.reload([chart_of("lit lit/hot blown")], dry_run=True)
    assert "test: state 'hot' is new" in report.changes
    with pytest.raises(ReloadError):
        simulation.reload([chart_of("other")], dry_run=True)
    assert (simulation.digest(), drain(ref)) == (digest, "")
    simulation.world.spawn(old)
    simulation.step(20)
    assert simulation.world.count("blown") == 2


def rename_lit(save):
    rename_state(save, "test", "lit", "burning")
    for actor in save["actors"]:
        actor["data"]["hp"] = 1


def burning(seconds=2):
    chart = chart_of("burning blown")
    chart.add_transition("burning", after=seconds, to="blown")
    return chart


def test_migrate_adapts_the_actors_first():
    simulation, ref = simulate(fuse(2))
    simulation.step(10)
    simulation.reload([burning()], migrate=rename_lit)
    assert (ref.state, ref.data.hp, drain(ref)) == ("burning", 1, "")
    simulation.step(10)
    assert ref.state == "blown"


def test_a_migrate_that_fails_halfway_changes_nothing():
    simulation, _ = simulate(fuse(2))
    digest = simulation.digest()
    with pytest.raises(ZeroDivisionError):
        simulation.reload([burning()], migrate=lambda save: rename_lit(save) or 1 / 0)
    assert simulation.digest() == digest


# Reloaded classes.

RULES = """
import enum, attrs
from fsm_actors import ANY, Chart, State

class Mood(enum.Enum):
    CALM = 1
    BUSY = 2

@attrs.frozen
class Item:
    mood: Mood = Mood.CALM

@attrs.frozen
class Give:
    item: Item

@attrs.define
class Orc:
    x: int = 0
    y: int = 0
    node: Mood = Mood.CALM
    bag: list = attrs.Factory(lambda: [Item()])
    got: list = attrs.Factory(list)

class Busy(State):
    def enter(self, me):
        self.held = {Mood.BUSY: Item()}

def post(me, _):
    me.send(me.id, Give(Item()))
    me.schedule(Give(Item()), 0.2)

orc = Chart("orc", Orc, public=("x", "y", "node"))
orc.add_state(Mood.BUSY, Busy, postpone=Give)
orc.add_state(Mood.CALM)
orc.add_transition(ANY, on="post", do=post)
orc.add_transition(ANY, on="left", do=lambda me, _: me.move_to((0, 0)))
orc.add_transition(Mood.BUSY, on="rest", to=Mood.CALM)
orc.add_transition(Mood.CALM, on=Give, do=lambda me, give: me.data.got.append(give.item))
"""


@pytest.fixture
def rules(monkeypatch):
    """Runs RULES as a new version of one module, with each old text replaced by the next."""

    def run(*edit):
        module = types.ModuleType("orc_rules")
        monkeypatch.setitem(sys.modules, "orc_rules", module)
        exec(RULES.replace(*edit) if edit else RULES, vars(module))
        return module

    return run


def test_data_states_and_waiting_mail_become_the_new_classes(rules):
    old = rules()
    simulation, ref = simulate(old.orc)
    simulation.send(ref, old.Give(old.Item()))  # postponed
    simulation.send(ref, "post")  # one in the mail, and one scheduled
    new = rules(
        "self.held = {Mood.BUSY: Item()}",
        "pass\n    def exit(self, me): me.data.bag += [self.held[Mood.BUSY]]",
    )
    simulation.reload([new.orc])
    assert (ref.state, type(ref.data)) == (new.Mood.BUSY, new.Orc)
    assert simulation.world.view(ref.id).node is new.Mood.CALM
    simulation.send(ref, "rest")
    simulation.send(ref, old.Give(old.Item()))  # from code that was not reloaded
    simulation.step(2)
    assert ref.data.bag == [new.Item()] * 2
    assert ref.data.got == [new.Item()] * 4
    assert new.Item() != old.Item()


async def test_old_members_are_renewed_at_any_depth_on_every_way_in(rules):
    old, new = rules(), rules()
    calm = old.Mood.CALM
    async with open_worlds(paused=True) as worlds, worlds.use("a") as world:
        await worlds.reload([new.orc])
        data = new.Orc(node=calm, bag=[{calm: new.Item(calm)}])
        ref = world.spawn(new.orc, data, tags=[calm], state=calm)
        await ref.wait_for(calm)
        assert (ref.data.node, ref.data.bag) == (new.Mood.CALM, [{new.Mood.CALM: new.Item()}])
        await ref.set(got=[calm])
        await world.broadcast(new.Give(new.Item(calm)), tag=calm)
        await world.settle()
        assert ref.data.got == [new.Mood.CALM, new.Item()]
        assert world.count(calm, calm) == len(world.nearby(1, calm, at=(0, 0))) == 1
        ref = await worlds.move(ref, "b", fields={"got": [calm]})
        assert ref.data.got == [new.Mood.CALM]


def test_a_new_field_gets_its_default_and_a_removed_one_is_refused(rules):
    simulation, ref = simulate(rules().orc)
    simulation.reload([rules("    y: int = 0", "    y: int = 0\n    rage: int = 7").orc])
    assert ref.data.rage == 7
    with pytest.raises(ReloadError, match="rage"):
        simulation.reload([rules().orc])
    simulation.reload([rules().orc], migrate=lambda s: s["actors"][0]["data"].__delitem__("rage"))
    assert not hasattr(ref.data, "rage")


def test_a_capacity_holds_for_the_new_versions_of_its_tags(rules):
    old = rules()

    def setup(world):
        for x in range(2):
            world.spawn(old.orc, old.Orc(x=x), name=f"orc{x}", tags=[old.Mood.CALM])

    simulation = Simulation(setup, space=Grid(2, 1, capacity={old.Mood.CALM: 1}))
    for _ in range(2):
        simulation.reload([(new := rules()).orc])
    for world in simulation.fork(), simulation:
        assert world.world.count(tag=new.Mood.CALM) == 2
        world.send("orc1", "left")
        world.step()
        assert world.world["orc1"].data.x == 1


def test_a_reloaded_enum_of_a_networks_nodes_is_refused(rules):
    old = rules()
    simulation, _ = simulate(old.orc, space=Network([(old.Mood.CALM, old.Mood.BUSY)]))
    with pytest.raises(ReloadError, match="a module that is not reloaded"):
        simulation.reload([rules().orc])


def test_a_save_after_a_reload_loads_under_the_new_classes(rules, tmp_path):
    simulation, ref = simulate(rules().orc)
    simulation.send(ref, "post")
    simulation.reload([(new := rules()).orc])
    simulation.save(tmp_path / "save")
    resumed = Simulation(lambda world: None, resume=tmp_path / "save", charts=[new.orc])
    assert resumed.digest() == simulation.digest()


def test_data_that_no_save_could_hold_is_kept():
    chart, lock = Chart("test", Body), object()
    chart.add_state("a")
    simulation, ref = simulate(chart)
    ref.data.log.append(lock)
    simulation.reload([chart_of("a")])
    assert ref.data.log == [lock]


# Recordings.


async def test_a_replay_takes_on_the_parameters_of_a_reload(tmp_path):
    chart = Chart("test", Body)
    chart.add_state("a")
    chart.add_transition("a", every=0.1, do=lambda me: me.data.log.append(me.params["n"]))
    options = {"paused": True, "tick_rate": 10, "params": {"n": 1}, "record": tmp_path / "log"}
    async with open_world(**options) as world:
        ref = world.spawn(chart)
        await world.step(2)
        await world.reload([chart], params={"n": 2})
        await world.step(2)
        assert ref.data.log == [1, 1, 2, 2]
        digest = world.digest()
    play = functools.partial(replay, [chart], tmp_path / "log", reloads=[[chart]])
    again = await trio.to_thread.run_sync(play)
    assert (again.digest, again.divergence) == (digest, None)


def test_a_replay_stops_at_a_reload_unless_it_is_given_the_charts(tmp_path):
    path = tmp_path / "log"
    simulation = Simulation(lambda world: world.spawn(fuse(9)), tick_rate=10, record=path)
    simulation.step(10)
    simulation.reload([fuse(8)], dry_run=True)
    simulation.reload([fuse(7)])
    simulation.step(2)
    simulation.reload([burning()], migrate=rename_lit)
    simulation.step(30)
    digest = simulation.digest()
    simulation.close()

    stopped = replay([fuse(9)], path)
    assert (stopped.ticks, stopped.divergence) == (10, None)
    assert stopped.stopped.startswith("At tick 10 the run reloaded 'test'.")
    assert replay([fuse(9)], path, reloads=[[fuse(7)]]).ticks == 12
    whole = replay([fuse(9)], path, reloads=[[fuse(7)], [burning()]])
    assert (whole.digest, whole.divergence, whole.stopped) == (digest, None, None)
    assert replay([fuse(9)], path, reloads=[[fuse(7)], [burning(9)]]).divergence
