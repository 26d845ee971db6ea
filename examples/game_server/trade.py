"""Loot and trade, in which no item is ever copied or lost.

A hero can fall, crash or take the stairs in any tick, and mail that comes too late is a dead
letter. So an item never depends on mail reaching a hero. Outside a bag it is a `loot` actor, which
stays where it is, and which ends only when a hero says that she has it:

    hero                                       loot
    "want"  ---------------------------------> waits, and so serves one hero at a time
    swaps the price for the item <------------ Hand(item, price)
    Took(price) -----------------------------> ends, leaving the price as loot for the seller

If no answer comes, the hero never had the item, and the loot lies there as before.
"""

import itertools
from typing import Any, Literal

import attrs
from levels import EVERYWHERE

from fsm_actors import ANY, ActorId, Chart, Context, Down, State

BAG_SIZE = 6
REACH = 1.5
PATIENCE = 0.2  # seconds; an answer takes two ticks, so this must be longer
ABSENCE = 300.0  # seconds for which an offer, or its payment, waits for a seller on another level

Item = Literal["sword", "shield", "potion", "gem", "crown"]


@attrs.frozen
class Take:
    loot: str  # its id, as a client knows it


@attrs.frozen
class Drop:
    item: Item
    price: Item | None = None  # the item that another hero must give for it


@attrs.frozen
class Hand:
    item: str
    price: str | None


@attrs.frozen
class Took:
    price: str | None  # what the hero gave for it


@attrs.frozen
class News:
    text: str


@attrs.frozen
class Won:
    by: str  # the nick of the hero who took the prize


@attrs.define
class Loot:
    x: int
    y: int
    item: str
    owner: ActorId | None = None
    price: str | None = None  # With an owner but no price, it is the owner's alone.
    seller: str | None = None  # the owner's name, which unlike her id outlasts the stairs
    pays_for: str | None = None  # the item that was sold, until the seller has been told
    is_prize: bool = False  # Taking it wins the game.


class There(State[Loot]):
    def enter(self, me: Context[Loot]) -> None:
        if me.data.owner is not None:
            me.watch(me.data.owner)


def is_for_sender(me: Context[Loot], _: object) -> bool:
    return me.sender is not None and (me.sender == me.data.owner or not is_owed(me))


def is_owed(me: Context[Loot]) -> bool:
    return me.data.owner is not None and me.data.price is None


def can_be_paid(me: Context[Loot]) -> bool:
    return me.data.owner is not None and is_owed(me) and me.view(me.data.owner) is not None


def ogre_lives(me: Context[Any]) -> bool:
    monsters = me.nearby(EVERYWHERE, tag="monster", at=(0, 0))
    return any(monster.kind == "ogre" for monster in monsters)


def is_guarded(me: Context[Loot], _: object) -> bool:
    return me.data.is_prize and ogre_lives(me)


def refuse(me: Context[Loot], _: object) -> None:
    me.reply(News(f"The {me.data.item} will not move while the ogre lives."))


def become_prize(me: Context[Loot], _: object) -> None:
    me.data.is_prize = True


def hand_over(me: Context[Loot], _: object = None) -> None:
    to = me.sender or me.data.owner
    assert to is not None
    me.send(to, Hand(me.data.item, None if to == me.data.owner else me.data.price))


def close_deal(me: Context[Loot], paid: Took) -> None:
    sold = me.data
    if paid.price is not None:
        payment = Loot(sold.x, sold.y, paid.price, sold.owner, None, sold.seller, sold.item)
        me.spawn(loot, payment, tags=["loot"])
    if sold.is_prize:
        winner = me.view(me.sender) if me.sender else None
        for hero in me.nearby(EVERYWHERE, tag="hero"):
            me.send(hero.id, Won(winner.nick if winner else "A hero"))


def find_seller(me: Context[Loot]) -> None:
    data, who = me.data, me.data.seller or me.data.owner
    if who is None or (seller := me.view(who)) is None:
        return
    if seller.id != data.owner:  # She has come back by the stairs.
        data.owner = seller.id
        me.watch(seller.id)
        me.cancel("absence")
    if data.price is not None:
        data.seller = seller.name
    if data.pays_for is not None:
        me.send(seller.id, News(f"Your {data.pays_for} has been sold for a {data.item}."))
        data.pays_for = None


def lose_owner(me: Context[Loot], down: Down) -> None:
    if me.data.seller is not None and down.reason in ("moved", "missing"):
        me.schedule("disown", ABSENCE, key="absence")
    else:
        disown(me)


def disown(me: Context[Loot], _: object = None) -> None:
    me.data.owner = me.data.price = me.data.seller = me.data.pays_for = None


loot = Chart("loot", Loot, public=("x", "y", "item", "owner", "price", "is_prize"))
loot.add_state("there", There)
loot.add_state("waiting", parent="there", postpone="want")  # first, in case it has restarted
loot.add_state("lying", parent="there")
loot.add_state("taken", final=True)
loot.add_transition("lying", on="want", when=is_guarded, do=refuse)
loot.add_transition("lying", on="want", when=is_for_sender, do=hand_over, to="waiting")
loot.add_transition("lying", every=0.5, when=can_be_paid, do=hand_over, to="waiting")
loot.add_transition("waiting", after=PATIENCE, to="lying")
loot.add_transition("there", on=Took, do=close_deal, to="taken")
loot.add_transition("there", every=0.4, do=find_seller)
loot.add_transition(ANY, on=Down, do=lose_owner)
loot.add_transition(ANY, on="disown", do=disown)
loot.add_transition(ANY, on="prize", do=become_prize)


@attrs.define(kw_only=True)
class Trader:
    x: int
    y: int
    hp: int
    bag: list[str] = attrs.Factory(list)


class Carrying(State[Trader]):
    def exit(self, me: Context[Trader]) -> None:
        """Also runs on a crash, which may be her last. If she restarts, the loot returns to her."""
        owner = me.id if me.data.hp > 0 else None
        for item, (x, y) in zip(me.data.bag, itertools.cycle([me.cell, *me.cells()])):
            me.spawn(loot, Loot(x, y, item, owner), tags=["loot"])
        me.data.bag.clear()


def reach_for(me: Context[Trader], take: Take) -> None:
    for near in me.nearby(REACH, tag="loot"):
        if str(near.id) == take.loot:
            me.send(near.id, "want")


def drop(me: Context[Trader], order: Drop) -> None:
    if order.item in me.data.bag:
        dropped = Loot(me.data.x, me.data.y, order.item)
        if order.price is not None:
            dropped.owner, dropped.price = me.id, order.price
            dropped.seller = seller.name if (seller := me.view(me.id)) else None
        me.spawn(loot, dropped, tags=["loot"])
        me.data.bag.remove(order.item)


def can_take(me: Context[Trader], hand: Hand) -> bool:
    # Waiting mail follows a hero down the stairs, but her answer would not find the way back.
    if me.sender is None or me.view(me.sender) is None:
        return False
    return len(me.data.bag) < BAG_SIZE if hand.price is None else hand.price in me.data.bag


def swap(me: Context[Trader], hand: Hand) -> None:
    if hand.price is not None:
        me.data.bag.remove(hand.price)
    me.data.bag.append(hand.item)
    me.reply(Took(hand.price))


trader = Chart("trader", Trader, public=("x", "y"))
trader.add_state("carrying", Carrying)
trader.add_transition("carrying", on=Take, do=reach_for)
trader.add_transition("carrying", on=Drop, do=drop)
trader.add_transition("carrying", on=Hand, when=can_take, do=swap)
