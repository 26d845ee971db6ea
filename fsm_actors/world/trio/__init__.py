"""The Trio driver: a task for each actor, and a clock that sends them ticks."""
