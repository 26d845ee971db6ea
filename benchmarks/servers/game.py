"""The benchmark's game: each player steers a dot, whose view shows the number of its last input."""

import os
from typing import Literal

import attrs

from fsm_actors import ANY, Chart, State
from fsm_actors.server import Game


@attrs.define
class Dot:
    x: float
    y: float
    seen: int = 0
    heading: tuple[int, int] = (1, 1)


@attrs.frozen
class Steer:
    dx: Literal[-1, 0, 1]
    dy: Literal[-1, 0, 1]
    number: int


class Walking(State):
    def update(self, me, dt):
        dot = me.data
        dx, dy = dot.heading
        dot.x = (dot.x + 151 * dx * dt) % 1000
        dot.y = (dot.y + 151 * dy * dt) % 1000


def steer(me, order):
    me.data.heading, me.data.seen = (order.dx, order.dy), order.number


def join(world, player):
    return world.spawn(dot, Dot(player.options.get("x", 0.0), player.options.get("y", 0.0)))


dot = Chart("dot", Dot, public=("x", "y", "seen"))
dot.add_state("walking", Walking)
dot.add_transition(ANY, on=Steer, do=steer)

OWN_VIEW = {"radius": 500, "private": ["heading"]} if os.environ.get("OWN_VIEW") else {}
game = Game(charts=[dot], join=join, accepts=[Steer], tick_rate=30, feed={"every": 3, **OWN_VIEW})
