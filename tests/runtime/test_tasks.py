"""Async work started by actors."""

import pytest
import trio
import trio.testing
from support import Call, Note, fail, hooks, scripted

from fsm_actors import ANY, ChartError, TaskFailed, open_world


async def answer(seconds, value):
    await trio.sleep(seconds)
    return value() if callable(value) else value


def start(*args):
    return lambda me, *_: me.start_task(*args)


async def test_a_result_is_outside_input_that_step_does_not_wait_for(autojump_clock):
    chart = scripted(behavior=hooks(enter=start(answer, 5, Note("found"))))
    async with open_world(paused=True) as world:
        ref = world.spawn(chart)
        await ref.send(Call(start(answer, 1, None)))
        await world.step(10)
        assert (trio.current_time(), ref.data.log) == (0, [])
        await trio.sleep(6)
        assert ref.data.log == ["found"]


@pytest.mark.parametrize(
    ("result", "error"), [(fail, ZeroDivisionError), (42, TypeError), (Note([]), TypeError)]
)
async def test_a_failure_arrives_as_task_failed(autojump_clock, result, error):
    chart = scripted(behavior=hooks(enter=start(answer, 1, result)))
    chart.add_transition(ANY, on=TaskFailed, do=lambda me, e: me.data.log.append(type(e.error)))
    async with open_world() as world:
        ref = world.spawn(chart)
        await trio.sleep(2)
        assert ref.data.log == [error]


async def test_a_failure_that_no_row_takes_is_logged(autojump_clock, caplog):
    async with open_world() as world:
        world.spawn(scripted(behavior=hooks(enter=start(answer, 1, fail))))
        await trio.sleep(2)
    assert "no row took it" in caplog.text
    assert "ZeroDivisionError" in caplog.text


async def test_a_task_is_cancelled_with_the_state_that_owns_it():
    async def work(name):
        running.add(name)
        try:
            await trio.sleep_forever()
        finally:
            running.remove(name)

    async def running_after(event):
        await ref.send(event)
        await trio.testing.wait_all_tasks_blocked()
        return running

    running = set()
    chart = scripted("a b c", a={"behavior": hooks(enter=start(work, "enter"))})
    chart.add_transition("a", on="go", to="b", do=start(work, "do"))
    chart.add_transition("b", on="go", to="c")
    async with open_world(paused=True) as world:
        ref = world.spawn(chart)
        assert await running_after(Call(start(work, "any"))) == {"enter", "any"}
        assert await running_after("go") == {"do", "any"}
        assert await running_after("go") == {"any"}
    assert running == set()


async def test_a_result_for_a_visit_that_has_ended_is_dropped():
    async def finish_just_behind_the_exit():
        if not visits:
            visits.append(1)
            ref.send_nowait("again")
            return Note("stale")
        return Note("fresh")

    visits = []
    chart = scripted(behavior=hooks(enter=start(finish_just_behind_the_exit)))
    chart.add_transition("a", on="again", to="a")
    async with open_world(paused=True) as world:
        ref = world.spawn(chart)
        await trio.testing.wait_all_tasks_blocked()
        assert ref.data.log == ["fresh"]


async def test_a_failure_during_cancellation_is_logged(caplog):
    async def work():
        try:
            await trio.sleep_forever()
        finally:
            fail()

    async with open_world(paused=True) as world:
        world.spawn(scripted(behavior=hooks(enter=start(work))))
        await trio.testing.wait_all_tasks_blocked()
    assert "ZeroDivisionError" in caplog.text


async def test_misuse_of_start_task():
    chart = scripted("a b", a={"behavior": hooks(exit=start(answer, 1, None))})
    chart.add_transition("a", on="go", to="b")
    async with open_world(paused=True, on_error="stop") as world:
        with pytest.raises(ChartError, match="from `exit`"):
            await world.spawn(chart).ask("go")
        with pytest.raises(TypeError, match=r"me\.start_task\(fn, a, b\)"):
            await world.spawn(scripted()).ask(Call(lambda me: me.start_task(answer(1, None))))


async def test_a_failure_that_is_postponed_to_the_end_is_logged(autojump_world, caplog):
    chart = scripted(behavior=hooks(enter=start(answer, 1, fail)), a={"postpone": TaskFailed})
    ref = autojump_world.spawn(chart)
    await trio.sleep(2)
    ref.stop()
    await ref.wait_stopped()
    assert "ZeroDivisionError" in caplog.text
