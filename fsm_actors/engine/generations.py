"""Cuts off chains of actors that spawn as they start, which would never let a tick end."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from ..errors import ChartError

if TYPE_CHECKING:
    from .inbox import Input
    from .state import WorldState

MAX_GENERATIONS = 1000
MAX_DESCENDANTS = 10_000
# These are not counted, so that a spawner may make any number, each with helpers of its own.
_FREE_GENERATIONS = 2


def next_generation(world: WorldState, sizes: Counter[object]) -> list[Input]:
    """The children that may start now. A whole generation is judged at once, not in task order."""
    children = world.newborn.copy()
    world.newborn.clear()
    generation = children[0].origin.generation
    if generation <= _FREE_GENERATIONS:
        return children
    sizes.update((child.origin.input, child.actor.founder) for child in children)
    allowed, blamed = [], set()
    for child in sorted(children, key=lambda child: child.actor.id):
        actor = child.actor
        chain = (child.origin.input, actor.founder)
        if generation <= MAX_GENERATIONS and sizes[chain] <= MAX_DESCENDANTS:
            allowed.append(child)
        elif chain in blamed:
            actor.stop("crashed", world.time.now)
        else:
            blamed.add(chain)
            world.journal.attribute_to(child.origin)
            actor.crash(
                ChartError(
                    f"The descendants of actor {actor.founder} keep spawning as they start (the "
                    f"limits are {MAX_GENERATIONS:,} generations and {MAX_DESCENDANTS:,} actors). "
                    "End the chain with a condition, or spawn from a timer."
                ),
                for_good=True,
            )
    return allowed
