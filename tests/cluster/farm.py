"""A scenario in which maps, turns, suspension and rates can each be switched on."""

import attrs

from fsm_actors import ANY, RESUME, Chart, State
from fsm_actors.maps import Grid


@attrs.define
class Hen:
    x: float
    y: float
    eggs: int = 0
    steps: int = 0
    pecked: int = 0


class Roam(State):
    def enter(self, me):
        me.data.steps = 0

    def update(self, me, dt):
        if me.params["maps"]:
            me.move_to(me.random.choice(me.cells()))
        else:
            me.data.x += me.random.uniform(-1, 1)
        me.data.steps += 1
        if (other := me.nearest(2)) and me.random.random() < 0.3:
            me.send(other.id, "peck")


def lay(me):
    me.data.eggs += me.params["clutch"]


def flinch(me, _):
    me.data.pecked += 1


def make_chart(suspension, rates):
    hen = Chart("hen", Hen, public=("x", "y"))
    hen.add_state("roam", Roam)
    hen.add_state("dazed")
    hen.add_transition("roam", on="peck", to="dazed", suspend=suspension)
    hen.add_transition("dazed", after=(0.2, 0.8), to=RESUME if suspension else "roam")
    hen.add_transition(ANY, on="peck", do=flinch)
    if rates:
        hen.add_transition("roam", rate=lambda me: 3 + me.data.pecked, do=lay)
        hen.add_transition("roam", every=0.35, do=lay)
    else:
        hen.add_transition("roam", after=0.3, do=lay)
    return hen


def setup(world, maps=False, turns=False, suspension=False, rates=False, clutch=1):
    hen = make_chart(suspension, rates)
    for number in range(8):
        world.spawn(hen, Hen(number, number % 3))


def world_options(maps, turns):
    space = Grid(8, 5, blocked=[(3, 3), (4, 3)]) if maps else None
    return {"space": space, "turns": turns, "tick_rate": 10}
