"""Stepping a world from plain code."""

import asyncio
import copy
import json
import pickle
import threading
from pathlib import Path

import pandas
import polars
import pytest
import trio
from support import Body, Call, Note, Traced, chart_of, fail, hooks, scripted, started

from fsm_actors import (
    ANY,
    ActorStopped,
    Damage,
    NoReply,
    Played,
    StateMachine,
    WorldClosed,
    load_machine,
    open_world,
    save_machine,
)
from fsm_actors.demo import arena
from fsm_actors.engine.state_machine import solo_of
from fsm_actors.kernel.machine import Machine
from fsm_actors.kernel.mail import check_mail
from fsm_actors.simulation import Scenario, Simulation, replay, run
from fsm_actors.world.ref import actor_of

EXAMPLES = Path(__file__).parents[2] / "examples"


def holding(chart, **options):
    return Simulation(lambda world: world.spawn(chart, name="it"), seed=1, **options)


@pytest.mark.parametrize("name", ["demo", "sir", "flocking", "schelling", "wolf_sheep", "virus"])
def test_it_has_the_digest_and_rows_of_a_run(name):
    scenario = arena if name == "demo" else EXAMPLES / f"{name}.py"
    result = run(scenario, seed=3, ticks=13)
    with Simulation(scenario, seed=3) as simulation:
        for ticks in (1, 0, 5, result.ticks - 6):
            simulation.step(ticks)
            assert simulation.rows[-1]["tick"] == simulation.world.tick
        assert (simulation.digest(), simulation.rows) == (result.digest, result.rows)
    assert simulation.rows == result.rows


def test_it_needs_no_loop_or_thread_and_works_inside_either_loop():
    def digest():
        threads = threading.active_count()
        simulation = Simulation(arena, seed=1)
        simulation.step(30)
        assert threading.active_count() == threads
        return simulation.digest()

    async def inside():
        return digest()

    assert digest() == trio.run(inside) == asyncio.run(inside())


def test_an_actor_and_a_state_machine_are_one_kind_of_machine():
    actor, alone = actor_of(holding(scripted()).world["it"]), started(scripted())
    for machine in (actor, solo_of(alone)):
        assert isinstance(machine, Machine)
        assert (machine.config.state, machine.alive, machine.data) == ("a", True, Body())


def test_send_and_ask_are_handled_at_once_and_take_no_time():
    simulation = holding(scripted())
    ref = simulation.world["it"]
    for who in ("it", ref.id, ref):
        simulation.send(who, Note(1))
    assert (ref.data.log, simulation.world.tick) == ([1, 1, 1], 0)
    assert simulation.ask("it", Call(lambda me: me.reply(me.data.hp))) == 5
    with pytest.raises(NoReply):
        simulation.ask("it", Note())
    with pytest.raises(TypeError, match="immutable"):
        simulation.send("it", Note([]))
    with pytest.raises(KeyError, match="Did you mean 'it'"):
        simulation.send("itt", Note())
    ref.stop()
    with pytest.raises(ActorStopped):
        simulation.send(ref, Note())


def test_a_postponed_ask_says_so_and_is_handled_later():
    chart = chart_of("a b", None, a={"postpone": Note})
    chart.add_transition("a", after=1, to="b")
    chart.add_transition("b", on=Note, do=lambda me, _: (me.reply(1), me.data.log.append(1)))
    simulation = holding(chart)
    with pytest.raises(NoReply, match="has postponed"):
        simulation.ask("it", Note())
    simulation.step(60)
    assert simulation.world["it"].data.log == [1]


def test_a_hooks_error_comes_out_of_the_call_and_closes_the_world():
    simulation = holding(chart_of("a a/b", Traced, b={"behavior": hooks(update=fail)}))
    refs = [simulation.world["it"], simulation.world.spawn(chart_of("a", hooks(update=fail)))]
    with pytest.raises(ZeroDivisionError) as caught:
        simulation.step(5)
    first, second = caught.value.__notes__
    assert "by actor 1 'it' (chart 'test'), at tick 1" in first
    assert "Also: ZeroDivisionError" in second
    assert (refs[0].data.log, [row["tick"] for row in simulation.rows]) == (["+a", "-a"], [0])
    with pytest.raises(WorldClosed, match="ended by ZeroDivisionError"):
        simulation.step()
    simulation.close()


def test_a_confined_error_reaches_only_the_ask_that_caused_it():
    simulation = holding(scripted(), on_error="stop")
    with pytest.raises(ZeroDivisionError):
        simulation.ask("it", Call(fail))
    simulation.step()
    assert simulation.world.statistics().crashes == 1


@pytest.mark.parametrize("on_error", ["raise", "stop"])
def test_a_task_is_an_error_that_points_to_open_world(on_error):
    simulation = holding(scripted(), on_error=on_error)
    with pytest.raises(RuntimeError, match=r"uses me.start_task.* open_world"):
        simulation.send("it", Call(lambda me: me.start_task(trio.sleep, 1)))


def test_closing_runs_each_exit_hook_once():
    with holding(chart_of("a")) as simulation:
        ref = simulation.world["it"]
    simulation.close()
    assert ref.data.log == ["+a", "-a"]
    with pytest.raises(WorldClosed, match=r"Simulation\.digest was used on a closed world"):
        simulation.digest()


def test_an_async_setup_may_await_the_world_and_its_refs():
    async def setup(world):
        ref = world.spawn(chart, name="it")
        await ref.wait_for("a")
        for number in range(5):
            await ref.send(Note(number))
        await world.broadcast(Note("all"))
        await world.step(3)
        assert await ref.ask(Call(lambda me: me.reply(len(me.data.log)))) == 6

    chart = scripted()
    scenario = Scenario(setup, world_options={"mailbox": 2})
    assert Simulation(scenario, seed=1).digest() == run(scenario, seed=1, ticks=0).digest


@pytest.mark.parametrize("wait", [trio.sleep, asyncio.sleep])
@pytest.mark.parametrize("seconds", [0, 1])
def test_a_setup_that_needs_a_loop_is_pointed_to_from_world(wait, seconds):
    async def setup(world):
        await wait(seconds)

    with pytest.raises(RuntimeError, match=r"Simulation\.from_world"):
        Simulation(setup)


def test_a_wait_that_could_never_end_is_an_error():
    async def setup(world):
        await world.spawn(chart_of("a b")).wait_for("b")

    with pytest.raises(RuntimeError, match="to reach 'b' would never end"):
        Simulation(setup)
    with pytest.raises(RuntimeError, match="has no clock"):
        holding(scripted()).world.resume()


def test_neither_a_hook_nor_an_observer_can_step_it():
    simulation = holding(scripted())
    with pytest.raises(RuntimeError, match="inside a hook"):
        simulation.send("it", Call(lambda me: simulation.step()))
    watched = holding(scripted(), observer=lambda r: isinstance(r, Played) and watched.step())
    with pytest.raises(RuntimeError, match="inside an observer"):
        watched.send("it", Call(lambda me: me.play("wave")))


def test_its_saves_and_recordings_are_those_of_a_run(herd):
    whole = run(herd, {"pace": 2}, seed=1, ticks=20)
    with Simulation(herd, {"pace": 2}, seed=1, record="r.jsonl") as simulation:
        simulation.step(7)
        simulation.save("s.json")
        simulation.step(13)
    assert run(herd, resume="s.json", ticks=13).digest == whole.digest
    assert replay(herd, "r.jsonl").digest == whole.digest
    resumed = Simulation(herd, resume="s.json")
    resumed.step(13)
    assert (resumed.digest(), resumed.rows[0]["tick"]) == (whole.digest, 7)


def test_idle_ticks_are_skipped_and_no_rows_need_be_kept():
    chart = chart_of("a b")
    chart.add_transition("a", after=10**9, to="b")
    simulation = holding(chart, every=0)
    simulation.step(61 * 10**9)
    assert [(row["tick"], row["test.b"]) for row in simulation.rows] == [(61 * 10**9, 1)]


def test_the_table_of_actors_goes_into_a_data_frame():
    def setup(world):
        world.spawn(scripted(), Body(x=2), name="ann", tags=["red"])
        world.spawn(chart_of("a").copy("other"), Body(x=3))

    simulation = Simulation(Scenario(setup, actor_metrics=lambda ref: {"twice": 2 * ref.data.x}))
    head = {"tick": 0, "actor": "#1", "chart": "test", "state": "a", "name": "ann", "tags": "red"}
    assert simulation.actor_table("red") == [
        head | {"x": 2, "y": 0, "hp": 5, "log": [], "twice": 4}
    ]
    for library in (pandas, polars):
        assert list(library.DataFrame(simulation.actor_table())["twice"]) == [4, 6]


def test_a_plot(tmp_path):
    simulation = Simulation(arena, seed=1)
    simulation.step(205)
    lines = [line for axes in simulation.plot(tmp_path / "p.png").axes for line in axes.lines]
    assert {line.get_xdata()[-1] for line in lines} == {205}
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


def test_an_unknown_option_is_named():
    with pytest.raises(TypeError, match=r"no option 'tickrate'. Did you mean 'tick_rate'"):
        Simulation(arena, tickrate=3)


# Parameters.


def runner():
    def advance(me):
        me.data.x += me.params["speed"]

    chart = chart_of("a", hooks(update=advance))
    chart.add_transition(ANY, on=Call, do=lambda me, call: call.function(me))
    return chart


async def test_params_are_read_only_saved_once_and_in_the_digest(tmp_path):
    chart, digests = runner(), set()
    for speed in (1, 2):
        async with open_world(seed=1, paused=True, params={"speed": speed}) as world:
            refs = [world.spawn(chart) for _ in range(3)]
            await world.save(tmp_path / "s")
            digests.add(world.digest())
            await world.step(2)
            with pytest.raises(TypeError):
                world.params["speed"] = 5
    assert (len(digests), refs[0].data.x, (tmp_path / "s").read_text().count("speed")) == (2, 4, 1)
    for given, x in ((None, 2), ({"speed": 7}, 7)):
        options = {"restore": tmp_path / "s", "charts": [chart], "params": given}
        async with open_world(paused=True, **options) as world:
            await world.step()
            assert world.actors()[0].data.x == x


async def test_params_that_cannot_be_frozen_are_refused():
    loop = []
    loop.append(loop)
    for value, words in [
        ({"orc": [bytearray()]}, r"but it.orc\[0\] is a mutable bytearray. Use bytes"),
        (loop, r"but it\[0\] is a mutable list"),
    ]:
        with pytest.raises(TypeError, match=words):
            async with open_world(params={"it": value}):
                pass


async def test_params_from_a_json_file_are_frozen_and_outlive_a_save_and_a_fork(tmp_path):
    given = json.loads('{"waves": [{"orc": {"hp": [3, 5]}, "$bat": {}}]}')
    frozen = {"waves": ({"orc": {"hp": (3, 5)}, "$bat": {}},)}
    async with open_world(params=given, paused=True) as world:
        given["waves"][0]["orc"]["hp"].clear()
        fork, digest = Simulation.from_world(world), world.digest()
        await world.save(tmp_path / "save.json")
    async with open_world(restore=tmp_path / "save.json", paused=True) as world:
        assert world.digest() == fork.world.digest() == digest
    for params in (world.params, fork.world.params, pickle.loads(pickle.dumps({**world.params}))):
        assert params == frozen
        with pytest.raises(TypeError, match="This dict is a parameter"):
            params["waves"][0]["orc"]["hp"] = 1
        check_mail(Damage(params["waves"]))


def test_a_scenarios_plain_parameters_are_its_params():
    def setup(world, speed: float = 1, route=(), table=None, rule=len):
        world.spawn(runner(), name="it")

    simulation = Simulation(setup, {"speed": 2, "route": ([1], 2), "table": {}})
    assert repr(dict(simulation.world.params)) == "{'route': ((1,), 2), 'speed': 2.0, 'table': {}}"
    with pytest.raises(KeyError, match=r"no parameter 'sped'. Did you mean 'speed'"):
        simulation.send("it", Call(lambda me: me.params["sped"]))


def test_a_lone_machine_has_no_params():
    machine = StateMachine(scripted())
    machine.start()
    machine.send(Call(lambda me: me.data.log.append(me.params.get("speed", 3))))
    assert machine.data.log == [3]


def test_a_resume_keeps_a_parameter_that_has_no_form_as_text(tmp_path):
    def setup(world, hit=Damage(1)):  # noqa: B008
        pass

    first = Simulation(setup, {"hit": Damage(7)})
    first.save(tmp_path / "save.json")
    assert Simulation(setup, resume=tmp_path / "save.json").world.params["hit"] == Damage(7)


def test_a_lone_machines_params_outlive_a_copy_and_a_save(tmp_path):
    chart, route = scripted(), [1]
    machine = StateMachine(chart, params={"orc": {"route": route}, "again": route})
    machine.start()
    save_machine(machine, tmp_path / "machine.json")
    for twin in copy.deepcopy(machine), load_machine(tmp_path / "machine.json", chart), machine:
        twin.send(Call(lambda me: me.data.log.append(dict(me.params))))
        assert twin.data.log == [{"orc": {"route": (1,)}, "again": (1,)}]


def test_a_migration_that_would_not_run_is_refused():
    with pytest.raises(TypeError, match="Give the scenario a migrate_save"):
        Simulation(lambda world: None, migrate=lambda save: save)
