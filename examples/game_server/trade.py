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

import attrs

from fsm_actors import ANY, ActorId, Chart, Context, Down, State

BAG_SIZE = 6
REACH = 1.5
PATIENCE = 0.2  # seconds; an answer takes two ticks, so this must be longer


@attrs.frozen
class Take:
    loot: str  # its id, as a client knows it


@attrs.frozen
class Drop:
    item: str
    price: str | None = None  # the item that another hero must give for it


@attrs.frozen
class Hand:
    item: str
    price: str | None


@attrs.frozen
class Took:
    price: str | None  # what the hero gave for it


@attrs.define
class Loot:
    x: int
    y: int
    item: str  # It never changes, so a restart cannot bring back an earlier one.
    owner: ActorId | None = None
    price: str | None = None  # With an owner but no price, it is the owner's alone.


class There(State[Loot]):
    def enter(self, me: Context[Loot]) -> None:
        if me.data.owner is not None:
            me.watch(me.data.owner)


def is_for_sender(me: Context[Loot], _: object) -> bool:
    return me.sender is not None and (me.sender == me.data.owner or not is_owed(me))


def is_owed(me: Context[Loot]) -> bool:
    return me.data.owner is not None and me.data.price is None


def hand_over(me: Context[Loot], _: object = None) -> None:
    to = me.sender or me.data.owner
    assert to is not None
    me.send(to, Hand(me.data.item, None if to == me.data.owner else me.data.price))


def leave_payment(me: Context[Loot], paid: Took) -> None:
    if paid.price is not None:
        me.spawn(loot, Loot(me.data.x, me.data.y, paid.price, me.data.owner), tags=["loot"])


def disown(me: Context[Loot], _: Down) -> None:
    me.data.owner = me.data.price = None


loot = Chart("loot", Loot, public=("x", "y", "item", "owner", "price"))
loot.add_state("there", There)
loot.add_state("waiting", parent="there", postpone="want")  # first, in case it has restarted
loot.add_state("lying", parent="there")
loot.add_state("taken", final=True)
loot.add_transition("lying", on="want", when=is_for_sender, do=hand_over, to="waiting")
loot.add_transition("lying", every=0.5, when=is_owed, do=hand_over, to="waiting")
loot.add_transition("waiting", after=PATIENCE, to="lying")
loot.add_transition("there", on=Took, do=leave_payment, to="taken")
loot.add_transition(ANY, on=Down, do=disown)


@attrs.define(kw_only=True)
class Trader:
    x: int
    y: int
    bag: list[str] = attrs.Factory(list)


class Carrying(State[Trader]):
    def exit(self, me: Context[Trader]) -> None:
        """Also runs on a crash. `Restart` would forget the bag, so this puts it on the floor."""
        for item, (x, y) in zip(me.data.bag, itertools.cycle([me.cell, *me.cells()])):
            me.spawn(loot, Loot(x, y, item), tags=["loot"])
        me.data.bag.clear()


def reach_for(me: Context[Trader], take: Take) -> None:
    for near in me.nearby(REACH, tag="loot"):
        if str(near.id) == take.loot:
            me.send(near.id, "want")


def drop(me: Context[Trader], order: Drop) -> None:
    if order.item in me.data.bag:
        owner = None if order.price is None else me.id
        me.spawn(loot, Loot(me.data.x, me.data.y, order.item, owner, order.price), tags=["loot"])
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
