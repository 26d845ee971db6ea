"""The hero that a player steers."""

import math

import attrs
from levels import level_of, places
from monsters import Hit
from trade import REACH, Drop, Take, Trader, trader

from fsm_actors import ANY, Chart, Context, State

FULL_HP = 20
SIGHT = 7.5
STEP = 0.13  # seconds
BASH_COOLDOWN = 4.0
RISE = 4.0  # seconds for which a hero lies fallen
GRACE = 60.0  # seconds for which a hero waits for a player who has gone


@attrs.frozen
class Move:
    dx: int = 0
    dy: int = 0


INPUTS = (Move, Take, Drop, "strike", "bash", "drink")
PRIVATE = ("bag", "slain_by", "bound_for", "inputs", "pulse")  # for the player's own feed


@attrs.define(kw_only=True)
class Hero(Trader):
    nick: str
    hp: int = FULL_HP
    heading: tuple[int, int] = (0, 0)
    slain_by: str | None = None
    bound_for: str | None = None  # the level to which the server should move her
    inputs: int = 0  # how many she has handled, so that a client can tell what an update includes
    pulse: int = 0  # how often the server has said that her player is there


Me = Context[Hero]


class Playing(State[Hero]):
    def enter(self, me: Me) -> None:
        me.schedule("give_up", GRACE, key="grace")


class Alive(State[Hero]):
    def enter(self, me: Me) -> None:
        # After a restart, her data may hold a place in another level.
        me.data.x, me.data.y = next(iter(places(level_of(me), "entrance")))
        me.data.hp, me.data.slain_by = FULL_HP, None


class Stepping(State[Hero]):
    def enter(self, me: Me) -> None:
        (x, y), (dx, dy), free = me.cell, me.data.heading, me.cells()
        sides = [cell for cell in [(x + dx, y), (x, y + dy)] if cell in free]
        if len(sides) == 2 and (x + dx, y + dy) in free:
            me.move_to((x + dx, y + dy))
        elif sides:  # along a wall, and never across a corner
            me.move_to(sides[0])


class OnStairs(State[Hero]):
    def enter(self, me: Me) -> None:
        me.data.bound_for, me.data.heading = stairs_here(me), (0, 0)

    def exit(self, me: Me) -> None:
        me.data.bound_for = None


def stairs_here(me: Me) -> str | None:
    return places(level_of(me), "stairs").get(me.cell)


def step_time(me: Me) -> float:
    return STEP * math.hypot(*me.data.heading)


def steer(me: Me, move: Move) -> None:
    me.data.heading = (move.dx, move.dy)


def strike(me: Me, _: object) -> None:
    me.play("Attack")
    for foe in me.nearby(REACH, tag="monster"):
        me.send(foe.id, Hit(4 if "sword" in me.data.bag else 2, by=me.data.nick))


def bash(me: Me, _: object) -> None:
    me.play("Bash")
    for foe in me.nearby(2.5, tag="monster"):
        if me.can_see(foe):
            me.send(foe.id, "stun")


def drink(me: Me, _: object) -> None:
    if "potion" in me.data.bag and me.data.hp < FULL_HP:
        me.play("Drink")
        me.data.bag.remove("potion")
        me.data.hp = FULL_HP


def take_hit(me: Me, hit: Hit) -> None:
    me.data.hp = max(0, me.data.hp - (hit.amount // 2 if "shield" in me.data.bag else hit.amount))
    if not me.data.hp:
        me.data.slain_by = hit.by


def count_input(me: Me, _: object) -> None:
    me.data.inputs += 1


def keep_playing(me: Me, _: object) -> None:
    me.data.pulse += 1
    me.schedule("give_up", GRACE, key="grace")


hero = Chart("hero", Hero, public=("x", "y", "hp", "nick"))
hero.add_state("playing", Playing)
hero.add_state("alive", Alive, parent="playing", parallel=True)
hero.add_state("legs", parent="alive")
hero.add_state("standing", parent="legs")
hero.add_state("stepping", Stepping, parent="legs")
hero.add_state("on_stairs", OnStairs, parent="legs")
hero.include(trader, "hands", parent="alive")
hero.add_state("fallen", parent="playing", animation="Death")
hero.add_state("gone", final=True)

hero.add_transition("standing", when=lambda me: any(me.data.heading), immediate=True, to="stepping")
hero.add_transition("stepping", after=step_time, when=stairs_here, to="on_stairs")
hero.add_transition("stepping", after=step_time, to="standing")
hero.add_transition("on_stairs", when=lambda me: not stairs_here(me), to="standing")
hero.add_transition("on_stairs", after=2, to="standing")  # Nobody came to move her.
hero.add_transition("alive", on="strike", cooldown=0.35, do=strike)
hero.add_transition("alive", on="bash", cooldown=BASH_COOLDOWN, do=bash)
hero.add_transition("alive", on="drink", do=drink)
hero.add_transition("alive", on=Hit, do=take_hit)
hero.add_transition("alive", when=lambda me: me.data.hp <= 0, immediate=True, to="fallen")
hero.add_transition("fallen", after=RISE, to="alive")
hero.add_transition(ANY, on=INPUTS, do=count_input)
hero.add_transition(ANY, on=Move, do=steer)
hero.add_transition(ANY, on="left", do=lambda me, _: steer(me, Move()))
hero.add_transition(ANY, on="here", do=keep_playing)
hero.add_transition(ANY, on="give_up", to="gone")
