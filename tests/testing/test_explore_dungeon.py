"""`explore_world` on the example game, with bugs planted in it."""

import dungeon
import heroes
import pytest
import trade
from monsters import Hit
from trade import Drop, Hand, Loot, Take

from fsm_actors import Down
from fsm_actors.simulation import Scenario, Simulation
from fsm_actors.testing import explore_world
from fsm_actors.testing.moments import ClockReaders, Moment
from fsm_actors.testing.stories import WorldPlay

pytestmark = pytest.mark.slow


def two_heroes(world, level="cellar"):
    for name, item in ("ann", "sword"), ("bob", "gem"):
        data = dungeon.new_hero(name)
        data.bag.append(item)
        world.spawn(heroes.hero, data, name=name, tags=["hero"])


market = Scenario(two_heroes, world_options=dungeon.world_options, name="market")


def takes(world):
    return [Take(str(ref.id)) for ref in world.actors("loot")]


EITHER = [takes, Hit(99, by="ogre"), "drink", "give_up"]
EVENTS = {"ann": [Drop("sword", price="gem"), *EITHER], "bob": [Drop("gem"), *EITHER]}


def nothing_is_copied(world):
    return max((dungeon.items(world) or {}).values(), default=0) <= 1


@pytest.fixture
def plant(monkeypatch):
    def add_row(module, name, *arguments, **options):
        chart = getattr(module, name).copy(name)
        chart.add_transition(*arguments, **options)
        monkeypatch.setattr(module, name, chart)

    return add_row


def found():
    """The story, which must fail when it is pasted into this file."""
    with pytest.raises(AssertionError, match="The invariant fails") as failure:
        explore_world(market, EVENTS, invariant=nothing_is_copied)
    test, names = str(failure.value).split("\n\n")[1], dict(globals())
    exec(test, names)
    with pytest.raises(AssertionError):
        names["test_market_invariant"]()
    return test


def test_a_buyer_who_falls_in_mid_trade_and_keeps_the_item(plant):
    def keep(me, hand):
        me.data.bag.append(hand.item)

    plant(heroes, "hero", "fallen", on=Hand, when=lambda me, hand: hand.price, do=keep)
    test = found()
    assert test.count(".send(") == 3
    assert "send('bob', Hit(" in test


def test_an_offer_that_is_dropped_when_the_seller_leaves_in_mid_trade(plant):
    def drop(me, _):
        me.spawn(trade.loot, Loot(me.data.x, me.data.y, me.data.item), tags=["loot"])

    plant(trade, "loot", "waiting", on=Down, when=lambda me, _: me.previous == "lying", do=drop)
    test = found()
    assert test.count(".send(") == 3
    assert "send('ann', 'give_up')" in test


def test_a_drink_within_three_tenths_of_a_second(plant):
    def is_in_window(me, _):
        return 2.5 < me.time_in_state < 2.8

    def conjure(me, _):
        me.data.bag.append("gem")

    plant(heroes, "hero", "fallen", on="drink", when=is_in_window, do=conjure)
    test = found()
    assert test.count(".send(") == 2
    assert "step(76)" in test


def test_the_real_trade_passes():
    # A short search, but longer than either bug of the trade takes.
    explore_world(market, EVENTS, invariant=nothing_is_copied, effort=0.06)


def test_an_actor_is_described_anew_whenever_it_has_changed():
    game = Simulation(dungeon, {"heroes": 3}, seed=1, every=0)
    play, earlier, reused = WorldPlay(None, None, game), None, 0
    for turn in range(80):
        game.step(turn % 4)
        if turn % 9 == 0:
            game.send("hero1", Hit(7, by="ogre"))
        earlier = Moment(play, ClockReaders(), earlier)
        assert earlier.key() == Moment(play, ClockReaders(), None).key()
        reused += len(earlier.actors) - earlier.described
    assert reused > 200
