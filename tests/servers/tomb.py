"""A scenario for the inspector's tests: a ghoul that hunts a knight, who strikes back."""

import math
from pathlib import Path

import attrs

from fsm_actors import ANY, RESUME, Chart, Damage, State
from fsm_actors.maps import Grid

ROOMS = """
    #########
    #...#...#
    #...#...#
    #.......#
    #########
"""


def line_of(text):
    """Where that is in this file, as the inspector words it."""
    lines = Path(__file__).read_text("utf-8").splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if text in line)
    return f"tomb.py:{number}"


@attrs.define
class Body:
    x: int
    y: int
    hp: float = 5
    patience: float = math.inf
    bag: list[str] = attrs.Factory(list)


class Hunt(State):
    def update(self, me, dt):
        me.step_towards("knight")
        if me.nearby(1.5):
            me.change_state("bite")


class Bite(State):
    def enter(self, me):
        me.send("knight", "bitten")

    def exit(self, me):
        me.data.bag.clear()


def take_hit(me, hit):
    me.data.hp -= hit.amount


def gloat(me, _):
    me.data.bag.append("tooth")
    me.data.hp /= 0


ghoul = Chart("ghoul", Body, public=("x", "y"))
ghoul.add_state("awake")
ghoul.add_state("lurk", parent="awake")
ghoul.add_state("hunt", Hunt, parent="awake")
ghoul.add_state("bite", Bite, parent="awake")
ghoul.add_state("stunned", postpone="taunt")
ghoul.add_state("dead", final=True)
ghoul.add_transition("lurk", after=1, to="hunt")
ghoul.add_transition("lurk", on="bribe", when=lambda me, _: me.data.hp < 2, to="dead")
ghoul.add_transition("awake", on="taunt", cooldown=9, do=lambda me, _: me.raise_event("growl"))
ghoul.add_transition("awake", on="stun", to="stunned", suspend=True)
ghoul.add_transition("stunned", after=2, to=RESUME)
ghoul.add_transition(ANY, on="nap", do=lambda me, _: me.schedule("bribe", 3))
ghoul.add_transition(ANY, on="gloat", do=gloat)
ghoul.add_transition(ANY, on=Damage, do=take_hit)
ghoul.add_transition(ANY, when=lambda me: me.data.hp <= 0, immediate=True, to="dead")

knight = Chart("knight", Body, public=("x", "y"))
knight.add_state("alive", parallel=True)
for region, states in {"legs": ["stand"], "arms": ["guard", "strike"]}.items():
    knight.add_state(region, parent="alive")
    for state in states:
        knight.add_state(state, parent=region)
knight.add_transition("guard", on="bitten", to="strike")
knight.add_transition("strike", after=0.5, do=lambda me: me.send("ghoul", Damage(9)), to="guard")

world_options = {"tick_rate": 10, "space": Grid.from_text(ROOMS)}
default_ticks = 100_000


def setup(world):
    world.spawn(ghoul, Body(1, 1), name="ghoul")
    world.spawn(knight, Body(7, 1), name="knight")
