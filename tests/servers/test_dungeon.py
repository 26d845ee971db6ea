"""The example game's rules, with no server."""

import itertools
import logging
import random
from collections import Counter

import attrs
import dungeon
import heroes
import monsters
import pytest
import trade
from heroes import Move
from levels import LEVELS, landing, places
from monsters import Hit, Monster
from trade import BAG_SIZE, Drop, Loot, Take, loot

from fsm_actors import open_worlds
from fsm_actors.simulation import Simulation
from fsm_actors.testing import check_determinism

SECOND = dungeon.TICK_RATE
BUG = Hit("a bug", by="nobody")


@pytest.fixture(autouse=True)
def no_crash_reports(caplog):
    caplog.set_level(logging.CRITICAL, "fsm_actors")


def empty_cellar(**bags):
    """With heroes at the entrance, who have picked up those items."""

    def setup(world, level="cellar"):
        for name in bags:
            world.spawn(heroes.hero, dungeon.new_hero(name), name=name, tags=["hero"])

    game = Simulation(setup, seed=1, every=0, **dungeon.world_options("cellar"))
    for name, bag in bags.items():
        for item in bag:
            ref = game.world.spawn(loot, Loot(3, 3, item), tags=["loot"])
            game.step(1)
            game.send(name, Take(str(ref.id)))
            game.step(12)
    return game


def offer(game):
    game.send("ann", Drop("sword", price="gem"))
    game.step(10)
    return Take(str(game.world.actors("loot")[0].id))


def bags(game):
    return {ref.name: ref.data.bag for ref in game.world.actors("hero")}


def spawn_monster(game, kind, x, y):
    data = Monster(kind, x, y, home=(x, y), hp=monsters.BREEDS[kind].hp)
    return game.world.spawn(monsters.guardian, data, tags=["monster"])


def test_all_that_is_on_the_maps_can_be_reached_and_the_stairs_lead_somewhere():
    for name, level in LEVELS.items():
        [entrance] = places(level, "entrance")
        assert all(level.grid.path(entrance, thing.cell) for thing in level.objects)
        [other] = places(level, "stairs").values()
        assert landing(other, coming_from=name) not in places(LEVELS[other], "stairs")


def test_a_trade_swaps_two_items_and_only_one_buyer_gets_it():
    game = empty_cellar(ann=["sword"], bob=["gem"], cat=["gem"], dan=["potion"])
    take = offer(game)
    for name in ("dan", "bob", "cat"):
        game.send(name, take)
    game.step(2 * SECOND)
    after = bags(game)
    assert (after["ann"], after["dan"]) == (["gem"], ["potion"])
    assert sorted(after["bob"] + after["cat"]) == ["gem", "sword"]
    assert game.world.count(tag="loot") == 0


def test_a_seller_takes_her_offer_back_for_nothing_and_a_full_bag_takes_nothing():
    game = empty_cellar(ann=["sword", "gem"], bob=["potion"] * (BAG_SIZE + 1))
    assert (len(bags(game)["bob"]), game.world.count(tag="loot")) == (BAG_SIZE, 1)
    game.world.actors("loot")[0].stop()
    game.send("ann", offer(game))
    game.step(SECOND)
    assert bags(game)["ann"] == ["gem", "sword"]


MISHAPS = {
    "dies": lambda game, who: game.send(who, Hit(99, by="ogre")),
    "restarts": lambda game, who: game.send(who, BUG),
    "runs out of restarts": lambda game, who: [game.send(who, BUG) for _ in range(4)],
    "is given up": lambda game, who: game.send(who, "give_up"),
}


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_trade_keeps_both_items_whatever_befalls_either_hero_in_whatever_tick(mishap):
    start = empty_cellar(ann=["sword"], bob=["gem"])
    start.send("bob", offer(start))
    outcomes = set()
    for tick, who in itertools.product(range(30), ["ann", "bob"]):
        game = start.fork()
        game.step(tick)
        MISHAPS[mishap](game, who)
        game.step(SECOND)
        while dungeon.items(game.world) is None:  # A fallen seller is offered her pay in vain.
            game.step()
        assert dungeon.items(game.world) == {"sword": 1, "gem": 1}, (tick, who)
        outcomes.add(str(bags(game)))
    # So it came both before and after the swap. A restart by itself costs nothing.
    assert len(outcomes) >= (2 if mishap == "restarts" else 3)


@pytest.mark.parametrize("who", ["ann", "bob"])
@pytest.mark.parametrize("route", [["lair"], ["lair", "cellar"]], ids=["down", "down and up"])
async def test_a_trade_keeps_both_items_whoever_takes_the_stairs_in_whatever_tick(who, route):
    def options(name):
        return dungeon.world_options(name) | {"params": {"level": name}}

    outcomes = set()
    for tick in [*range(5), *range(20, 28)]:  # around the swap, and around the payment
        async with (
            open_worlds(world_options=options, paused=True) as worlds,
            worlds.use("cellar") as cellar,
            worlds.use("lair") as lair,
        ):
            for name, item in ("ann", "sword"), ("bob", "gem"):
                data = attrs.evolve(dungeon.new_hero(name), bag=[item])
                cellar.spawn(heroes.hero, data, name=name, tags=["hero"])
            await cellar["ann"].send(Drop("sword", price="gem"))
            await cellar.step(10)
            await cellar["bob"].send(Take(str(cellar.actors("loot")[0].id)))
            await cellar.step(tick)
            ref = cellar[who]
            for level in route:
                ref = await worlds.move(ref, to=level, fields={"x": 3, "y": 2})
            for world in (lair, cellar):
                await world.step(SECOND)
            while dungeon.items(cellar, lair) is None:
                await cellar.step()
            assert dungeon.items(cellar, lair) == {"sword": 1, "gem": 1}, tick
            outcomes.add(tuple(ref.data.bag))
    if (who, level) == ("ann", "cellar"):
        assert outcomes == {("gem",)}, "a seller who comes back is paid"
    else:
        assert len(outcomes) == 2


@pytest.mark.parametrize("level", LEVELS)
def test_bots_that_fight_trade_and_crash_keep_every_treasure(level):
    game = Simulation(dungeon, {"level": level, "heroes": 4}, seed=2, every=0)
    chance, counted = random.Random(2), 0
    treasures = Counter(places(LEVELS[level], "loot").values())
    del treasures["potion"]
    for _ in range(200):
        game.step(chance.randrange(1, 15))
        if chance.random() < 0.05:
            game.send(chance.choice(game.world.actors("hero")), chance.choice([BUG, Hit(99, "x")]))
        if (items := dungeon.items(game.world)) is not None:
            del items["potion"]
            assert items == treasures + Counter(game.world["keeper"].data.made)
            counted += 1
    assert counted > 100
    assert game.world.statistics().crashes == game.world.statistics().restarts > 0


def test_a_monster_sees_no_hero_through_a_wall_but_chases_one_round_it():
    game = empty_cellar(ann=[])
    hidden, hunter = spawn_monster(game, "rat", 2, 10), spawn_monster(game, "rat", 4, 8)
    game.send("ann", Move(1, 1))
    game.step(1)
    game.send("ann", Move())
    game.step(12)
    assert (hidden.state, hunter.state) == ("sleep", "fight.alert")
    game.step(12)
    game.send("ann", Move(-1, 1))  # into a corner, out of its sight
    game.step(3 * SECOND)
    assert not game.world.space.can_see((4, 8), (1, 6))
    assert (hidden.state, game.world["ann"].data.x, game.world["ann"].data.y) == ("sleep", 1, 6)
    assert game.world["ann"].data.hp < heroes.FULL_HP


def test_a_stun_holds_a_blow_back_and_then_it_lands_when_it_would_have():
    game = empty_cellar(ann=[])
    ogre, ann = spawn_monster(game, "ogre", 4, 3), game.world["ann"]
    while ogre.state != "fight.wind_up":
        game.step()
    stunned = game.fork()
    stunned.send("ann", "bash")

    def ticks_until_hit(game):
        start = game.world.tick
        while game.world["ann"].data.hp == heroes.FULL_HP:
            game.step()
        return game.world.tick - start

    assert ticks_until_hit(stunned) - ticks_until_hit(game) == pytest.approx(60, abs=1)
    game.step(5 * SECOND)
    assert (ann.state, ann.data.slain_by) == ("fallen", "ogre")


def test_a_hero_on_the_stairs_asks_to_be_moved():
    game = Simulation(dungeon, {"level": "lair", "heroes": 1, "bots": False}, every=0)
    hero = game.world["hero1"]
    game.send(hero, Move(-1, 0))
    game.step(SECOND)
    assert (hero.state, hero.data.bound_for) == ("on_stairs", "cellar")
    assert heroes.journey(hero.data, "lair") == ("cellar", {"x": 25, "y": 16, "bound_for": None})


def news(ref):
    return [text for _, text in ref.data.news]


def test_a_hero_who_crashes_stays_where_she_was_and_gets_her_bag_back():
    game = empty_cellar(ann=["sword", "gem"])
    ann = game.world["ann"]
    game.send(ann, Move(0, -1))
    game.step(SECOND)
    game.send(ann, BUG)
    game.step(2 * SECOND)
    assert (ann.data.y, sorted(ann.data.bag)) == (1, ["gem", "sword"])


def test_news_waits_until_it_has_been_read():
    game = empty_cellar(ann=[])
    game.send("ann", Hit(99, by="rat"))
    game.step(20 * SECOND)
    [(number, text)] = game.world["ann"].data.news
    assert "The rat has slain you" in text
    game.send("ann", heroes.Read(number))
    game.step()
    assert news(game.world["ann"]) == []


@pytest.mark.parametrize("returns", [True, False])
async def test_an_offer_keeps_its_price_while_its_seller_is_on_another_level(returns):
    def options(name):
        return dungeon.world_options(name) | {"params": {"level": name}}

    async with (
        open_worlds(world_options=options, paused=True) as worlds,
        worlds.use("cellar") as cellar,
        worlds.use("lair"),
    ):
        for name, item in ("ann", "sword"), ("bob", "gem"):
            data = attrs.evolve(dungeon.new_hero(name), bag=[item])
            cellar.spawn(heroes.hero, data, name=name, tags=["hero"])
        await cellar.step()
        await cellar["ann"].send(Drop("sword", price="gem"))
        await cellar.step()
        ann = await worlds.move(cellar["ann"], to="lair", fields={"x": 3, "y": 2})
        await cellar.step(SECOND)
        await cellar["bob"].send(Take(str(cellar.actors("loot")[0].id)))
        await cellar.step(SECOND)
        [payment] = cellar.actors("loot")
        await cellar["bob"].send(Take(str(payment.id)))
        await cellar.step(SECOND)
        assert cellar["bob"].data.bag == ["sword"]
        if returns:
            ann = await worlds.move(ann, to="cellar")
            await cellar.step(2 * SECOND)
            assert (ann.data.bag, news(ann)) == (["gem"], ["Your sword has been sold for a gem."])
        else:
            await cellar.step(round(trade.ABSENCE * SECOND))
            assert payment.data.owner is None


def test_a_seller_is_told_of_a_sale_once():
    game = empty_cellar(ann=["sword"], bob=["gem"])
    game.send("bob", offer(game))
    game.step(3 * SECOND)
    assert news(game.world["ann"]) == ["Your sword has been sold for a gem."]


def take_all(game, hero, item):
    for ref in game.world.actors("loot"):
        if ref.data.item == item:
            game.send(hero, Take(str(ref.id)))
    game.step(15)


def arrive(game, name, x, y):
    data = heroes.Hero(nick=name, x=x, y=y)
    return game.world.spawn(heroes.hero, data, name=name, tags=["hero"])


def test_every_newcomer_finds_a_sword():
    game = Simulation(dungeon, {"heroes": 0}, every=0)
    for name in "abc":
        hero = arrive(game, name, 2, 4)
        game.step(4 * SECOND)
        take_all(game, hero, "sword")
        assert hero.data.bag == ["sword"]


def test_the_crown_is_won_only_from_a_slain_ogre_and_then_the_lair_is_set_again():
    game = Simulation(dungeon, {"level": "lair", "heroes": 1, "bots": False}, every=0)
    friend = game.world["hero1"]
    for number in range(2):
        ann = arrive(game, f"ann{number}", 28, 12)
        game.step(2)
        take_all(game, ann, "crown")
        assert (ann.data.bag, ann.data.won_by) == ([], None)
        assert news(ann) == ["The crown will not move while the ogre lives."]
        [ogre] = [ref for ref in game.world.actors("monster") if ref.data.kind == "ogre"]
        game.send(ogre, Hit(99, by="ann"))
        game.step(3)
        take_all(game, ann, "crown")
        assert (ann.data.bag, ann.data.won_by, friend.data.won_by) == (["crown"], *[ann.name] * 2)
        game.send(ann, "again")
        game.step()
        level, fields = heroes.journey(ann.data, "lair")
        assert (level, fields["x"], fields["y"], fields["won_by"]) == ("cellar", 3, 3, None)
        game.send(ann, Hit(99, by="rat"))  # Her crown falls, and is a prize no more.
        game.send(ann, "give_up")
        game.step(8 * SECOND)
        crowns = [ref.data for ref in game.world.actors("loot") if ref.data.item == "crown"]
        assert sum(crown.is_prize for crown in crowns) == 1
        for ref in game.world.actors("loot"):
            if not ref.data.is_prize:
                ref.stop()


def test_the_rules_are_deterministic():
    check_determinism(dungeon, ticks=100)
