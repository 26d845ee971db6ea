"""A stand-in for a player. Like one, it only looks at the world and sends its hero events."""

from typing import get_args

import attrs
from heroes import Move
from levels import level_of
from trade import REACH, Drop, Item, Take

from fsm_actors import Chart, Context


@attrs.define
class Bot:
    hero: str
    goal: tuple[int, int] | None = None


def play(me: Context[Bot]) -> None:
    name, grid, chance = me.data.hero, level_of(me).grid, me.random
    if (hero := me.view(name)) is None:
        return me.stop()
    at = (hero.x, hero.y)
    if me.nearby(REACH, tag="monster", at=at):
        me.send(name, Move())
        return me.send(name, chance.choice(["strike", "strike", "bash", "drink"]))
    if near := me.nearby(REACH, tag="loot", at=at):
        me.send(name, Take(str(chance.choice(near).id)))
    if chance.random() < 0.02:
        me.send(name, Drop(*chance.sample(get_args(Item), 2)))
    if me.data.goal in (None, at):
        wanted = [(view.x, view.y) for view in me.nearby(12, tag="loot", at=at)]
        me.data.goal = chance.choice([*wanted, chance.choice(grid.open_cells())])
    x, y = (grid.path(at, me.data.goal) or (at,))[:2][-1]
    me.send(name, Move(x - hero.x, y - hero.y))


bot = Chart("bot", Bot)
bot.add_state("playing")
bot.add_transition("playing", every=0.1, do=play)
