from collections import Counter

import attrs
import pytest

from fsm_actors import ANY, Chart, ChartError, Down, Emitted, State, open_world
from fsm_actors.simulation import Simulation


@attrs.define
class Purse:
    coins: int = 0


def chart_of(update, name="taker"):
    chart = Chart(name, Purse, public=("coins",))
    chart.add_state("on", type("On", (State,), {"update": lambda self, me, dt: update(me)}))
    return chart


def turns(*charts, seed=1, **options):
    said = []
    sim = Simulation(
        lambda world: [world.spawn(chart) for chart in charts],
        seed=seed,
        turns=True,
        tick_rate=1,
        observer=lambda record: isinstance(record, Emitted) and said.append(record.value),
        **options,
    )
    return sim, said


def test_each_order_is_as_likely_as_another():
    sim, said = turns(*[chart_of(lambda me: me.emit(int(me.id)))] * 4)
    sim.step(2400)
    orders = Counter(zip(*[iter(said)] * 4, strict=True))
    assert len(orders) == 24
    assert sum((count - 100) ** 2 / 100 for count in orders.values()) < 50  # p = 0.001


def test_an_actor_sees_what_those_before_it_did():
    def outbid(me):
        me.data.coins = 1 + max(me.view(ref_id).coins for ref_id in everyone)

    sim, _ = turns(*[chart_of(outbid)] * 5)
    everyone = [ref.id for ref in sim.world.actors()]
    sim.step(2)
    assert sorted(ref.data.coins for ref in sim.world.actors()) == [6, 7, 8, 9, 10]


def test_no_coin_is_ever_in_the_mail():
    def give(me):
        me.emit(sum(me.view(who).coins for who in everyone))
        me.data.coins -= 1
        me.send(me.random.choice(everyone), "coin")

    chart = chart_of(give)
    chart.add_transition(
        ANY, on="coin", do=lambda me, _: setattr(me.data, "coins", me.data.coins + 1)
    )
    sim, said = turns(*[chart] * 6)
    everyone = [ref.id for ref in sim.world.actors()]
    sim.step(10)
    assert said == [0] * 60


def test_one_that_is_stopped_before_its_turn_misses_it_and_watchers_hear_at_once():
    def duel(me):
        for who in everyone - {me.id}:
            me.watch(who)
            me.send(who, "die")
        me.emit("shot")

    chart = chart_of(duel)
    chart.add_transition(ANY, on="die", do=lambda me, _: me.stop())
    chart.add_transition(ANY, on=Down, do=lambda me, _: me.emit("down"))
    sim, said = turns(chart, chart, chart)
    everyone = {ref.id for ref in sim.world.actors()}
    sim.step()
    assert (said, sim.world.count()) == (["shot", "down", "down"], 1)


def test_a_sleeper_that_is_woken_acts_if_its_turn_is_still_to_come():
    def order(asleep, seed):
        second = chart_of(lambda me: me.emit("second"), "second")
        if asleep:
            second = Chart("second", Purse)
            second.add_state("off")
            second.add_state(
                "on", type("On", (State,), {"update": lambda s, me, dt: me.emit("second")})
            )
            second.add_transition("off", on="wake", to="on")
        first = chart_of(lambda me: (me.emit("first"), me.send(other, "wake")))
        sim, said = turns(first, second, seed=seed)
        other = sim.world.actors()[1].id
        sim.step()
        return said

    pairs = {(tuple(order(False, seed)), tuple(order(True, seed))) for seed in range(12)}
    assert pairs == {(("first", "second"),) * 2, (("second", "first"), ("first",))}


def test_a_child_is_on_view_at_once_and_acts_from_the_next_tick():
    child = chart_of(lambda me: me.emit(("child", me.now)), "child")

    def breed(me):
        me.send(me.id, Down(me.spawn(child), "missing"))
        me.change_state("done")

    parent = chart_of(breed)
    parent.add_state("done")
    parent.add_transition(ANY, on=Down, do=lambda me, news: me.emit(me.view(news.actor).state))
    sim, said = turns(parent)
    sim.step(2)
    assert said == ["on", ("child", 2)]


@pytest.mark.parametrize("copies", [1, 2])
def test_mail_that_does_not_settle_is_an_error(copies, monkeypatch):
    monkeypatch.setattr("fsm_actors.kernel.turns.MAX_CHAIN", 500)
    chart = chart_of(lambda me: me.send(me.id, "echo"))
    chart.add_transition(
        ANY, on="echo", do=lambda me, _: [me.send(me.id, "echo") for _ in range(copies)]
    )
    with pytest.raises(ChartError, match=r"did not settle: actor 1 .* 'echo'"):
        turns(chart)[0].step()
    sim, _ = turns(chart, chart_of(lambda me: None, "bystander"), on_error="stop")
    sim.step(2)
    assert sim.world.count() == 1


async def test_on_trio_a_world_of_turns_outlives_its_last_actor():
    relay = chart_of(lambda me: (me.stop(), me.now < 3 and me.spawn(relay)))
    async with open_world(turns=True, tick_rate=1, paused=True) as world:
        for _ in range(2):
            world.spawn(relay)
            await world.step(4)
            assert world.count() == 0


async def test_a_save_remembers_turns(tmp_path):
    chart, path = chart_of(lambda me: None), tmp_path / "save.json"
    sim, _ = turns(chart)
    sim.save(path)
    async with open_world(restore=path, charts=[chart], paused=True) as world:
        assert world.digest() == sim.digest()
    with pytest.raises(ValueError, match="turns is False"):
        async with open_world(restore=path, charts=[chart], turns=False):
            pass
