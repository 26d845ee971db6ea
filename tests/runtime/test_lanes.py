"""The short way through a tick behaves like the long way, and slow worlds say where time goes."""

import pytest
import trio
from support import Call, Note, chart_of, fail, hooks, log, scripted, started

from fsm_actors import ANY, open_world
from fsm_actors.demo import arena
from fsm_actors.simulation import run


@pytest.mark.parametrize("true_one", ["immediate", "own", "parent", None])
async def test_each_condition_is_asked_once_in_order_and_for_its_own_state(paused_world, true_one):
    def condition(name):
        def when(me):
            me.data.log.append((name, me.state, me.now))
            return name == true_one and me.now == 3 / 60

        return when

    chart = chart_of("p p/a out", None, a={"behavior": hooks(update=log("update"))})
    chart.add_transition("p", when=condition("parent"), to="out")
    chart.add_transition("a", when=condition("own"), to="out")
    chart.add_transition("p", when=condition("immediate"), to="out", immediate=True)
    ref, alone = paused_world.spawn(chart), started(chart)
    await paused_world.step(5)
    for _ in range(5):
        alone.update(1 / 60)
    assert (ref.state, ref.data.log[1:]) == (alone.state, alone.data.log)


async def test_me_stands_for_the_updating_state_again_after_an_event(paused_world):
    watching = hooks(update=lambda me: me.data.log.append(me.state))
    ref = paused_world.spawn(scripted("p p/a", p={"behavior": watching}))
    for event in (Note("note"), Call(lambda me: me.send(me.id, Note("mail"))), "unhandled"):
        await ref.send(event)
        await paused_world.step()
    assert ref.data.log == ["note", "p", "mail", "p", "p"]


@pytest.mark.world(on_error="stop", actors_per_task=10)
async def test_a_failure_in_a_lane_names_its_hook_and_spares_the_others(paused_world, caplog):
    chart = chart_of("a", None)
    chart.add_transition(ANY, when=fail, do=log("never"))
    paused_world.spawn(chart)
    other = paused_world.spawn(chart_of("a", hooks(update=log("tick"))))
    await paused_world.step(2)
    assert (paused_world.actors(), other.data.log) == ([other], ["tick"] * 2)
    assert "in `when` of state 'a'" in caplog.text


@pytest.mark.parametrize("max_lag", [None, 0.05])
async def test_a_world_that_falls_behind_warns_once_and_names_the_slowest_chart(
    autojump_clock, caplog, max_lag
):
    async with open_world(max_lag=max_lag) as world:
        for name, seconds in (("quick", 0.001), ("sluggish", 0.03), ("quick", 0.001)):
            behavior = hooks(update=lambda me, seconds=seconds: autojump_clock.jump(seconds))
            world.spawn(chart_of("a", behavior).copy(name))
        await world.wait_ticks(100)
    (warning,) = caplog.messages
    assert "slowest chart is 'sluggish', with 94%" in warning
    assert "actors_per_task" in warning


async def test_a_single_stall_is_no_cause_for_a_warning(autojump_clock, caplog):
    async with open_world() as world:
        world.spawn(chart_of("a", hooks(update=id)))
        await trio.sleep(1)
        autojump_clock.jump(5)
        await trio.sleep(1)
    assert caplog.messages == []


def test_a_profile_counts_turns_and_changes_nothing():
    plain, timed = (run(arena, {"actors": 12}, seed=1, ticks=400, profile=p) for p in (False, True))
    assert (timed.digest, plain.profile) == (plain.digest, [])
    assert {row["state"] for row in timed.profile} >= {"patrol", "run", "attack"}
    assert sum(row["turns"] for row in timed.profile) > 12 * 200
    assert timed.profile == sorted(timed.profile, key=lambda row: -row["seconds"])
