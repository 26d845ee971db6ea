"""The hero that a player steers."""

import math
from typing import Any, Literal, get_args

import attrs
from levels import FIRST, LEVELS, entrance, landing, level_of, places
from monsters import BREEDS, Hit
from trade import BAG_SIZE, REACH, Drop, Item, News, Take, Trader, Won, trader

from fsm_actors import ANY, Chart, Context, State

FULL_HP = 20
SIGHT = 7.5
STEP = 0.13  # seconds
BASH_COOLDOWN = 4.0
RISE = 4.0  # seconds for which a hero lies fallen
MOST_NEWS = 4


@attrs.frozen
class Move:
    dx: Literal[-1, 0, 1] = 0
    dy: Literal[-1, 0, 1] = 0


@attrs.frozen
class Read:
    number: int  # of the latest news that the player has seen


INPUTS: list[type | str] = [Move, Take, Drop, Read, "strike", "bash", "drink", "again", "guide"]
PRIVATE = ("bag", "news", "can_bash", "won_by")  # for the player's own feed


@attrs.define(kw_only=True)
class Hero(Trader):
    nick: str
    hp: int = FULL_HP
    heading: tuple[int, int] = (0, 0)
    can_bash: bool = True
    slain_by: str | None = None
    won_by: str | None = None
    bound_for: str | None = None  # the level to which the server should move her
    is_starting_over: bool = False
    news: tuple[tuple[int, str], ...] = ()  # kept until read, so that a network cut hides none
    news_count: int = 0
    inputs: int = 0  # These two are unused, but the logs of schema 1 stores name them.
    pulse: int = 0

    def tell(self, text: str) -> None:
        self.news_count += 1
        self.news = (*self.news, (self.news_count, text))[-MOST_NEWS:]


Me = Context[Hero]


class Alive(State[Hero]):
    def enter(self, me: Me) -> None:
        me.data.can_bash = True
        if me.data.hp <= 0:  # After a crash she carries on where she was.
            me.data.x, me.data.y = entrance(level_of(me))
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


def journey(data: Hero, level: str) -> tuple[str, dict[str, Any]] | None:
    """The level to which she wants to be moved from this one, and her fields when she is there."""
    if data.is_starting_over:
        return FIRST, fresh_start(data)
    if data.bound_for is not None:
        x, y = landing(data.bound_for, coming_from=level)
        return data.bound_for, {"x": x, "y": y, "bound_for": None}
    return None


def fresh_start(data: Hero) -> dict[str, Any]:
    x, y = entrance(LEVELS[FIRST])
    healed = {"hp": FULL_HP} if data.hp else {}
    return healed | {"x": x, "y": y, "won_by": None, "bound_for": None, "is_starting_over": False}


def play_again(me: Me, _: object) -> None:
    if me.data.won_by is None:
        return
    if me.params["level"] != FIRST:
        me.data.is_starting_over = True
        return
    for field, value in fresh_start(me.data).items():
        setattr(me.data, field, value)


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
    me.data.can_bash = False
    me.schedule("rested", BASH_COOLDOWN, key="bash")
    for foe in me.nearby(2.5, tag="monster"):
        if me.can_see(foe):
            me.send(foe.id, "stun")


def rest(me: Me, _: object) -> None:
    me.data.can_bash = True


def drink(me: Me, _: object) -> None:
    if "potion" in me.data.bag and me.data.hp < FULL_HP:
        me.play("Drink")
        me.data.bag.remove("potion")
        me.data.hp = FULL_HP


def take_hit(me: Me, hit: Hit) -> None:
    me.data.hp = max(0, me.data.hp - (hit.amount // 2 if "shield" in me.data.bag else hit.amount))
    if not me.data.hp:
        me.data.slain_by = hit.by
        where = "What you carried lies where you fell, and you rise at the entrance."
        me.data.tell(f"The {hit.by} has slain you. {where}")


def win(me: Me, won: Won) -> None:
    me.data.won_by = won.by


def forget_news(me: Me, read: Read) -> None:
    me.data.news = tuple(each for each in me.data.news if each[0] > read.number)


def halt(me: Me, _: object) -> None:
    me.data.heading = (0, 0)


def guide(me: Me, _: object) -> None:
    """All that a page needs besides the views."""
    levels = {
        name: {
            "title": level.properties["title"],
            "walls": ["".join("#" if wall else "." for wall in row) for row in level.grid.walls.T],
            "stairs": list(places(level, "stairs")),
        }
        for name, level in LEVELS.items()
    }
    full_hp = {"hero": FULL_HP} | {kind: breed.hp for kind, breed in BREEDS.items()}
    numbers = {"full_hp": full_hp, "sight": SIGHT, "reach": REACH, "bag_size": BAG_SIZE}
    me.reply({"levels": levels, "rules": numbers | {"items": get_args(Item)}})


hero = Chart("hero", Hero, public=("x", "y", "hp", "nick"))
hero.add_state("playing")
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
hero.add_transition(ANY, on=Move, do=steer)
hero.add_transition(ANY, on="rested", do=rest)
hero.add_transition(ANY, on=News, do=lambda me, news: me.data.tell(news.text))
hero.add_transition(ANY, on=Read, do=forget_news)
hero.add_transition(ANY, on=Won, do=win)
hero.add_transition(ANY, on="again", do=play_again)
hero.add_transition(ANY, on="guide", do=guide)
hero.add_transition(ANY, on="player_away", do=halt)
hero.add_transition(ANY, on="give_up", to="gone")

# A hero in a schema 1 store has no seat, but a timer by which she gives up unless she is claimed.
# "here" and "left" come only from the log of such a store that was killed.
hero.add_transition(ANY, on="here", do=lambda me, _: me.schedule("give_up", 60, key="grace"))
hero.add_transition(ANY, on=("left", "claimed"), do=halt)
hero.add_transition(ANY, on="claimed", do=lambda me, _: me.cancel("grace"))
