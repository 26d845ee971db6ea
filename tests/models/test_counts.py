"""`me.count` and `world.count`, and what actors see as they start."""

import enum
import random

import pytest
from support import Body, chart_of, hooks

from fsm_actors import ANY, Chart, Restart
from fsm_actors.errors import Misspelt
from fsm_actors.maps import Grid
from fsm_actors.simulation import Simulation


def askable(outline, **options):
    """Its actors go to the state that they are sent, and reply what the function `probe` gives."""
    chart = chart_of(outline, None, **options)
    chart.add_transition(ANY, on="?", do=lambda me, _: me.reply(askable.probe(me)))
    for word in outline.split():
        key = word.rstrip(".|").rpartition("/")[2]
        chart.add_transition(ANY, on=key, to=key)
    return chart


def seen(simulation, ref, probe):
    askable.probe = probe
    return simulation.ask(ref, "?")


def empty(**options):
    simulation = Simulation(lambda world: None, **{"seed": 1, **options})
    return simulation, simulation.world


def test_both_counts_agree_with_the_actors_through_random_changes():
    rng, chart = random.Random(1), askable("a a/x a/y b z.", public=("x", "y"))
    simulation, world = empty(space=Grid(5, 5))
    judge, refs = world.spawn(chart, Body(2, 2), name="judge"), {}
    queries = [(s, t) for s in (None, "a", "y", "b", "z") for t in (None, "red")]

    def truth(state, tag):
        everyone = [(judge, ()), *refs.items()]
        return sum(
            (ref.alive if state is None else state in ref.active and (ref.alive or state == "z"))
            and (tag is None or tag in tags)
            for ref, tags in everyone
        )

    simulation.step()
    published = [truth(*query) for query in queries]
    for _ in range(300):
        living = [ref for ref in refs if ref.alive]
        if rng.random() < 0.3 or not living:
            tags = ["red"] if rng.random() < 0.6 or not refs else []
            refs[world.spawn(chart, Body(rng.randrange(5), rng.randrange(5)), tags=tags)] = tags
        elif rng.random() < 0.1:
            rng.choice(living).stop()
        else:
            simulation.send(rng.choice(living), rng.choice("xybbz"))
        if rng.random() < 0.3:
            simulation.step()
            published = [truth(*query) for query in queries]
        assert seen(simulation, judge, lambda me: [me.count(*q) for q in queries]) == published
        assert [world.count(*query) for query in queries] == [truth(*query) for query in queries]
        for state, tag in queries:
            count, views = seen(
                simulation,
                judge,
                lambda me, s=state, t=tag: (me.count(s, t, 1), me.neighbors(1, t)),
            )
            assert count == sum(state is None or state in view.active for view in views)


def test_members_of_two_enums_with_one_value_are_counted_apart():
    Mood, Team = enum.IntEnum("Mood", "CALM"), enum.IntEnum("Team", "RED")
    moody, other = Chart("moody"), Chart("other")
    moody.add_state(Mood.CALM)
    other.add_state(Team.RED)
    simulation, world = empty()
    world.spawn(moody, tags=[Team.RED])
    world.spawn(other, tags=[Mood.CALM])
    simulation.step()
    assert [world.count(Mood.CALM), world.count(tag=Team.RED)] == [1, 1]
    assert [world.count(Mood.CALM, Team.RED), world.count(Mood.CALM, Mood.CALM)] == [1, 0]


def test_those_who_ended_in_a_final_state_are_counted_also_after_a_save_and_a_fork(tmp_path):
    chart = chart_of("ill well.", None)
    chart.add_transition("ill", rate=1, to="well")
    simulation, world = empty(tick_rate=1, every=30)
    for number in range(100):
        world.spawn(chart, tags=["old"] if number < 40 else [])
    world.spawn(chart).stop()
    simulation.step(30)
    simulation.save(path := tmp_path / "world.json")
    restored = Simulation(lambda world: None, resume=path, charts=[chart])
    for each in simulation, simulation.fork(), restored:
        assert (each.world.count("well"), each.world.count("well", "old")) == (100, 40)
        assert (each.world.count(), each.rows[-1]["test.well"]) == (0, 100)


@pytest.mark.parametrize(("births", "titles"), [(0, ["by state"]), (5, ["by state", "ended"])])
def test_a_plot_sets_the_ended_apart_once_they_outnumber_the_living(births, titles):
    chart = chart_of("ill well.", None)
    chart.add_transition("ill", after=2, to="well")
    simulation, world = empty(tick_rate=1)
    for _ in range(births + 1):
        world.spawn(chart)
        simulation.step(2)
    assert [axes.get_title("left") for axes in simulation.plot().axes] == [
        f"test, {title}" for title in titles
    ]


def test_unique_tags_of_the_ended_are_kept_only_up_to_a_limit():
    chart = chart_of("z.", None)
    simulation, world = empty()
    for number in range(1500):
        world.spawn(chart, tags=[f"owner {number}"])
    simulation.step()
    assert (world.count("z"), world.count("z", "owner 3")) == (1500, 1)
    with pytest.raises(ValueError, match="1,000 pairs of state and tag"):
        world.count("z", "owner 1400")


def test_mistakes():
    simulation, world = empty(on_error=Restart())
    ref = world.spawn(askable("infected"))
    with pytest.warns(Misspelt, match="Did you mean 'infected'"):
        seen(simulation, ref, lambda me: me.count("infectde"))
    with pytest.raises(TypeError, match="radius="):
        seen(simulation, ref, lambda me: me.count(1))
    with pytest.raises(Exception, match=r"me.count\(radius=...\) needs a map"):
        seen(simulation, ref, lambda me: me.count(radius=1))


@pytest.mark.parametrize("options", [{}, {"turns": True}, {"exact": True}], ids=str)
def test_a_fire_that_setup_lights_spreads(options):
    def ignite(me):
        for other in me.neighbors():
            me.send(other.id, "fire")

    tree = chart_of("green burning", None, ("x", "y"), burning={"behavior": hooks(enter=ignite)})
    tree.add_transition("green", on="fire", to="burning")
    simulation, world = empty(space=Grid(10, 1), **options)
    for x in range(10):
        world.spawn(tree, Body(x, 0), state="burning" if x == 4 else "green")
    simulation.step(10)
    assert world.count("burning") == 10


@pytest.mark.parametrize("same_round", [True, False])
def test_other_input_before_the_first_tick_sees_them_too_in_whatever_round(same_round):
    chart = chart_of("a", None)
    chart.add_transition("a", on="look", do=lambda me, _: me.data.log.append(me.count()))
    simulation, world = empty()
    ref = world.spawn(chart)
    if not same_round:
        simulation.step(0)
    ref.send_nowait("look")
    simulation.step(0)
    assert ref.data.log == [1]


def test_those_who_start_together_see_each_other_as_spawned_whatever_their_order():
    def enter(me):
        me.data.log.append([(other.state, other.hp) for other in me.nearby(5)])
        me.data.hp = 0
        me.change_state("b")

    chart = chart_of("a b", None, ("x", "y", "hp"), a={"behavior": hooks(enter=enter)})
    simulation, world = empty()
    refs = [world.spawn(chart) for _ in range(2)]
    simulation.step(0)
    assert [ref.data.log for ref in refs] == [[[("a", 5)]]] * 2
    assert [(view.state, view.hp) for view in world.nearby(5, at=(0, 0))] == [("b", 0)] * 2


def test_before_the_first_tick_a_rate_can_divide_by_the_count_and_outside_code_sees_the_latest():
    chart = chart_of("well ill", None, ("x", "y"))
    chart.add_transition("well", rate=lambda me: me.count("ill") / me.count(), to="ill")
    simulation, world = empty()
    ref = world.spawn(chart)
    for x in 7, 0, 9:
        simulation.set(ref, x=x)
        found = [[view.x for view in world.nearby(1, at=(at, 0))] for at in (0, 7, 9)]
        assert (world.view(ref.id).x, found) == (x, [[x] * (at == x) for at in (0, 7, 9)])


def test_bad_data_at_a_first_start_is_that_actors_crash(caplog):
    chart = chart_of("a", None, ("x", "y"))
    simulation, world = empty(on_error="stop")
    world.spawn(chart)
    world.spawn(chart).data.x = []
    simulation.step()
    assert (world.count(), "crashed and stops" in caplog.text) == (1, True)


def test_an_included_chart_counts_its_own_states():
    host = Chart("host")
    host.include(askable("well"), "health")
    simulation, world = empty()
    refs = [world.spawn(host) for _ in range(3)]
    simulation.step()
    assert seen(simulation, refs[0], lambda me: me.count("well")) == 3


def test_an_actor_that_takes_over_a_name_is_counted_once():
    chart = chart_of("a", None, ("hp",))
    simulation, world = empty()
    other, old = world.spawn(chart), world.spawn(chart, name="".join("ann"))
    simulation.step()
    simulation.set(other, hp=1)
    old.stop()
    simulation.step(0)
    world.spawn(chart, name="".join("ann"))
    simulation.step(0)
    simulation.set(other, hp=Body().hp)  # Its withdrawal puts the new ann before the old.
    simulation.step()
    assert world.count("a") == 2


def test_linked_is_not_none_since_that_could_mean_any_link_or_no_filter():
    simulation, world = empty()
    with pytest.raises(TypeError, match="linked is None"):
        seen(simulation, world.spawn(askable("a")), lambda me: me.count(linked=None))
