"""Birds on a torus that steer towards, apart from and along with their neighbours.

    fsm-actors run examples/flocking.py --seed 1 --animation flocking.gif

There is no contest here: every bird reads the same views, as they were when the tick began.
"""

import math

import attrs

from fsm_actors import Chart, Context, State, World

COHESION, SEPARATION, ALIGNMENT = 0.01, 0.1, 0.15
PERSONAL_SPACE = 2.0


@attrs.define
class Bird:
    x: float
    y: float
    vx: float
    vy: float
    vision: float


class Fly(State[Bird]):
    def update(self, me: Context[Bird], dt: float) -> None:
        bird = me.data
        if flock := me.nearby(bird.vision):
            ax = ay = 0.0
            for other in flock:
                dx, dy = me.offset(other)
                crowded = dx * dx + dy * dy < PERSONAL_SPACE**2
                pull = -SEPARATION * len(flock) if crowded else COHESION
                ax += pull * dx + ALIGNMENT * other.vx
                ay += pull * dy + ALIGNMENT * other.vy
            vx, vy = bird.vx + ax / len(flock), bird.vy + ay / len(flock)
            if speed := math.hypot(vx, vy):
                bird.vx, bird.vy = vx / speed, vy / speed
        bird.x += bird.vx * dt
        bird.y += bird.vy * dt


bird = Chart("bird", Bird, public=("x", "y", "vx", "vy"))
bird.add_state("fly", Fly)


def setup(world: World, birds: int = 200, size: float = 100, vision: float = 7) -> None:
    uniform = world.random.uniform
    for _ in range(birds):
        heading = uniform(0, math.tau)
        x, y = uniform(0, size), uniform(0, size)
        world.spawn(bird, Bird(x, y, math.cos(heading), math.sin(heading), vision))


def world_metrics(world: World) -> dict[str, float]:
    """1 when all fly the same way, and near 0 when they fly every way."""
    flock = [ref.data for ref in world.actors()]
    drift = math.hypot(sum(b.vx for b in flock), sum(b.vy for b in flock))
    return {"alignment": drift / max(len(flock), 1)}


def world_options(size: float) -> dict[str, object]:
    return {"tick_rate": 1, "wrap": (size, size)}


default_ticks = 400
