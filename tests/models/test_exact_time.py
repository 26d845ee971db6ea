"""With `exact=True`, things happen at their own moments, and mail takes no time."""

import pytest
from support import Body, chart_of, hooks

from fsm_actors import ANY, RESUME, Changed, Chart, ChartError, open_world, open_worlds
from fsm_actors.simulation import Simulation


def exact(*charts, **options):
    """Each chart has one actor, named a, b and so on."""
    simulation = Simulation(lambda world: None, **{"seed": 1, "exact": True, **options})
    for name, chart in zip("abcdefgh", charts, strict=False):
        simulation.world.spawn(chart, name=name)
    return simulation


def stamp(what):
    return lambda me, *_: me.data.log.append((what, me.now))


@pytest.mark.parametrize("rate", [0.5, 1, 7, 60])
def test_timers_periods_and_scheduled_events_have_their_own_moments(rate):
    chart = chart_of("a b", None)
    chart.add_transition("a", after=0.25, to="b", do=lambda me: me.schedule("ring", 0.5))
    chart.add_transition("b", after=0.125, do=stamp("after"))
    chart.add_transition("b", every=0.625, do=stamp("every"))
    chart.add_transition("b", on="ring", do=stamp("ring"))
    chart.add_transition(
        "b", after=1, when=lambda me: len(me.data.log) < 4, do=stamp("open"), immediate=True
    )
    (simulation := exact(chart, tick_rate=rate)).step(int(2 * rate))
    assert simulation.world["a"].data.log == [
        ("after", 0.375),
        ("ring", 0.75),
        ("every", 0.875),
        ("open", 1.25),
        ("every", 1.5),
    ]


def test_a_sum_of_timers_that_rounds_up_still_lies_in_its_tick():
    chart = chart_of("a", None)
    chart.add_transition("a", after=0.1, to="a", do=stamp("beat"))
    (simulation := exact(chart, tick_rate=10)).step(3)
    assert [now for _, now in simulation.world["a"].data.log] == [0.1, 0.2, 0.1 + 0.2]


@pytest.mark.parametrize("rate", [1, 10, 60])
def test_a_request_and_its_answer_take_no_time(rate):
    doctor, desk = chart_of("busy idle", None), Chart("desk")
    doctor.add_transition("idle", on="treat", to="busy")
    doctor.add_transition("busy", rate=1, to="idle", do=lambda me: me.send("b", "free"))
    desk.add_state("open")
    desk.add_transition("open", on="free", do=lambda me, _: me.reply("treat"))
    (simulation := exact(doctor, desk, tick_rate=rate, every=10**9)).step(4000 * rate)
    assert simulation.rows[-1]["test.busy>idle"] == pytest.approx(4000, abs=3 * 4000**0.5)


def test_updates_and_polled_rows_wait_for_the_tick_and_see_its_moments():
    chart = chart_of("a b c", None, b={"behavior": hooks(update=stamp("update"))})
    chart.add_transition("a", after=0.25, to="b")
    chart.add_transition("b", every=0.3125, do=stamp("every"))
    chart.add_transition("b", when=lambda me: me.data.log, do=stamp("polled"), to="c")
    (simulation := exact(chart, tick_rate=1)).step(2)
    expected = [("every", 0.5625), ("every", 0.875), ("update", 1), ("polled", 1)]
    assert simulation.world["a"].data.log == expected


def test_records_follow_the_moments_and_not_the_ids():
    charts, seen = [Chart(name) for name in ("slow", "quick")], []
    for chart, delay in zip(charts, (0.7, 0.2), strict=True):
        chart.add_state("a")
        chart.add_state("b")
        chart.add_transition("a", after=delay, to="b")
    exact(*charts, tick_rate=1, observer=seen.append).step()
    assert [r.actor for r in seen if isinstance(r, Changed) and r.source] == [2, 1]


def test_those_who_share_a_moment_go_in_a_fair_order_and_see_each_other():
    chart = chart_of("a b", None)
    chart.add_transition("a", after=0.5, to="b", do=lambda me: me.data.log.append(me.count("b")))
    places = []
    for seed in range(200):
        (simulation := exact(chart, chart, tick_rate=1, seed=seed)).step()
        first, second = (ref.data.log[0] for ref in simulation.world.actors())
        assert {first, second} == {0, 1}
        places.append(first)
    assert 70 < sum(places) < 130


def test_a_timer_with_nowhere_to_go_is_tried_again_in_each_tick():
    chart = chart_of("a b", None)
    chart.add_transition("a", after=0.5, to={"b": lambda me: float(me.now >= 2)}, do=stamp("left"))
    chart.add_transition("a", every=0.75, do=stamp("every"))
    (simulation := exact(chart, tick_rate=1)).step(3)
    assert simulation.world["a"].data.log == [("every", 0.75), ("every", 1.5), ("left", 2)]


def test_idle_ticks_are_skipped():
    chart = chart_of("a b", None)
    chart.add_transition("a", after=1e9 + 0.5, to="b", do=stamp("left"))
    (simulation := exact(chart, tick_rate=60, every=0)).step(10**11)
    assert simulation.world["a"].data.log == [("left", 1e9 + 0.5)]


@pytest.mark.parametrize("timing", [{"after": 0}, {"rate": 1e13}, {"every": 1e-9}])
def test_time_that_stands_still_stops_only_the_chart_to_blame(monkeypatch, caplog, timing):
    monkeypatch.setattr("fsm_actors.kernel.turns.MAX_CHAIN", 500)
    runaway, bystander = chart_of("a", None), Chart("bystander", Body)
    runaway.add_transition("a", to="a", **timing)
    bystander.add_state("a")
    bystander.add_transition("a", every=0.25, do=stamp("beat"))
    (simulation := exact(runaway, runaway, bystander, tick_rate=1, on_error="stop")).step()
    assert [len(ref.data.log) for ref in simulation.world.actors()] == [4]
    assert "nearly stood still" in caplog.text


def test_a_chain_of_children_that_takes_no_time_is_an_error(monkeypatch):
    monkeypatch.setattr("fsm_actors.kernel.turns.MAX_CHAIN", 500)
    chart = chart_of("a z.", None)
    chart.add_transition("a", after=0, do=lambda me: me.spawn(chart), to="z")
    with pytest.raises(ChartError, match="nearly stood still"):
        exact(chart).step()


def test_mail_that_never_ends_is_an_error(monkeypatch):
    monkeypatch.setattr("fsm_actors.kernel.turns.MAX_CHAIN", 500)
    chart = chart_of("a", None)
    chart.add_transition("a", after=0.5, do=lambda me: me.send(me.id, "again"))
    chart.add_transition(ANY, on="again", do=lambda me, _: me.reply("again"))
    with pytest.raises(ChartError, match="exact=True, mail is handled at once"):
        exact(chart, tick_rate=1).step()


async def test_a_room_may_not_fill_a_tick_with_moments(monkeypatch, caplog):
    monkeypatch.setattr("fsm_actors.kernel.turns.MAX_CHAIN", 500)
    chart = chart_of("a", None)
    chart.add_transition("a", rate=10_000, to="a")
    options = {"exact": True, "tick_rate": 1, "paused": True, "on_error": "stop"}
    async with open_worlds(lambda world, _: world.spawn(chart), **options) as rooms:
        async with rooms.use("hall") as world:
            await world.step()
            assert (world.count(), "nearly stood still" in caplog.text) == (0, True)


async def test_on_the_clock_a_world_wakes_for_a_moment(autojump_clock):
    chart = chart_of("a b", None)
    chart.add_transition("a", after=100.01, to="b", do=stamp("left"))
    async with open_world(exact=True, tick_rate=2) as world:
        await (ref := world.spawn(chart)).wait_for("b")
        assert (ref.data.log, world.now) == ([("left", 100.01)], 100.5)


async def test_a_save_keeps_its_kind_of_time(tmp_path):
    exact(chart := chart_of("a", None)).save(path := tmp_path / "world.json")
    with pytest.raises(ValueError, match=r"exact is False, but .* has True"):
        async with open_world(restore=path, charts=[chart], exact=False):
            pass


@pytest.mark.parametrize("rate", [0.25, 1, 4])
def test_a_timer_with_a_condition_is_tried_at_its_moment_and_then_polled(rate):
    chart = chart_of("a b c", None)
    chart.add_transition("a", after=0.3, when=lambda me: True, to="b", do=stamp("at once"))
    chart.add_transition("b", after=0.3, when=lambda me: me.now > 3.9, to="c", do=stamp("polled"))
    (simulation := exact(chart, tick_rate=rate)).step(int(4 * rate))
    assert simulation.world["a"].data.log == [("at once", 0.3), ("polled", 4)]


@pytest.mark.parametrize("rate", [0.25, 1, 10])
def test_a_timer_that_is_overdue_as_it_is_resumed_fires_then(rate):
    chart = chart_of("a stunned", None)
    chart.add_transition("a", after=0.25, cooldown=0.5, do=stamp("beat"), to="a")
    chart.add_transition(ANY, after=0.625, to="stunned", suspend=True)
    chart.add_transition("stunned", after=1, to=RESUME)
    (simulation := exact(chart, tick_rate=rate)).step(int(4 * rate))
    assert simulation.world["a"].data.log[:2] == [("beat", 0.25), ("beat", 1.625)]


@pytest.mark.parametrize("rate", [0.1, 1, 10])
@pytest.mark.parametrize("more", [{}, {"when": lambda me: True}, {"immediate": True}])
def test_a_shared_moment_outlasts_the_reviews_that_it_sets_off(rate, more):
    chart = chart_of("ill well dead", None)
    chart.add_transition("ill", after=0.5, to="well", do=stamp("well"), **more)
    chart.add_transition("ill", rate=lambda me: 1e-9 * me.count("ill"), to="dead")
    (simulation := exact(*[chart] * 6, tick_rate=rate)).step(20)
    assert [ref.data.log for ref in simulation.world.actors()] == [[("well", 0.5)]] * 6


def test_of_two_timers_that_a_reload_makes_overdue_the_earlier_wins():
    old, new = chart_of("a b c", None), chart_of("a b c", None)
    new.add_transition("a", after=5, to="b")
    new.add_transition("a", after=3, to="c")
    (simulation := exact(old, tick_rate=1)).step(10)
    simulation.reload([new])
    simulation.step()
    assert simulation.world["a"].state == "c"


@pytest.mark.parametrize("rate", [0.1, 1, 10])
@pytest.mark.parametrize("rival", ["child", "breakdown", "none"])
def test_a_timer_with_a_condition_is_tried_even_if_another_wins_its_moment(rate, rival):
    chart = chart_of("work work/busy broken done", None)
    delay = {"child": 1.5, "breakdown": 1, "none": 0}[rival]
    chart.add_transition("work", after=delay, when=lambda me: True, to="done", do=stamp("done"))
    if rival == "child":
        chart.add_transition("busy", after=0.5, to="busy")
    elif rival == "breakdown":
        chart.add_transition("work", every=1, to="broken", suspend=True)
        chart.add_transition("broken", after=0.5, to=RESUME)
    (simulation := exact(chart, tick_rate=rate)).step(20)
    assert simulation.world["a"].data.log == [("done", pytest.approx(1.5 if delay else 0))]


@pytest.mark.parametrize(("dusk", "firings"), [(0.5, []), (2.5, [1, 2])])
def test_a_timer_with_a_condition_that_stays_in_its_state_is_only_polled(dusk, firings):
    chart = chart_of("day day/work work/busy night", None)
    chart.add_transition("day", after=dusk, to="night")
    chart.add_transition("work", after=0.5, when=lambda me: True, to="busy", do=stamp("again"))
    (simulation := exact(chart, tick_rate=1)).step(3)
    ref = simulation.world["a"]
    assert ([time for _, time in ref.data.log], ref.state) == (firings, "night")
