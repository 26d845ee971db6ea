"""Pausing at an exact tick."""

from .world import World


def halt(world: World) -> None:
    """Pause before the next tick. `world.pause()` would let one that is already due go ahead."""
    if not world.paused:
        world.pause()
        clock = world._runtime.clock
        clock.last_before_pause = clock.started
