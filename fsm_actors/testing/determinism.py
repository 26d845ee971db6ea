"""Runs a scenario twice, side by side, with different actor orders and wall clocks."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import operator
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import trio
import trio.testing

from ..engine.description import describe_world
from ..errors import check_count
from ..kernel.records import Crashed, Record
from ..simulation.scenarios import ScenarioLike, Values, options_of, parameters_of
from ..simulation.starting import world_params
from ..values.digest import Hasher
from ..world.opening import prepare
from ..world.trio.driver import TrioDriver
from ..world.trio.lifetime import open_world, running
from ..world.world import World, driver_of
from .worlds import failing_on_typos, with_hook_params

_WALL_CLOCKS = ("time", "monotonic", "perf_counter")
_SKEW = 100_003.7  # seconds; a whole number of no unit of time
_MISSING = "(nothing)"


def check_determinism(
    scenario: ScenarioLike,
    params: Values | None = None,
    *,
    ticks: int = 600,
    seed: int = 0,
    **options: Any,
) -> None:
    """Raise `AssertionError` at the first tick and actor at which two runs differ.

    `scenario` is a file, a module or just a `setup(world)`. Hooks read `params` as `me.params`,
    and `options` go to `open_world`. The second run takes the actors in reverse order and sees
    another wall-clock time, so a hook that reads `random`, the time or shared mutable data shows up
    once that changes a value or a record.
    """
    __tracebackhide__ = True
    check_count(ticks, "ticks", least=0)

    loaded, params, _ = with_hook_params(scenario, params)
    values = parameters_of(loaded).complete(params or {})
    for name in options:
        if name in values and name not in inspect.signature(open_world).parameters:
            raise TypeError(
                f"{name} is a parameter of the scenario. Pass params={{{name!r}: ...}}."
            )
    options = options_of(loaded, values, seed) | {"params": world_params(loaded, values)} | options
    setup = functools.partial(loaded.setup, **values)

    def run() -> str | None:
        clock = trio.testing.MockClock(autojump_threshold=0)
        return trio.run(_first_difference, setup, ticks, {**options, "seed": seed}, clock=clock)

    with failing_on_typos():
        if trio.lowlevel.in_trio_run():
            with ThreadPoolExecutor(1) as elsewhere:
                difference = elsewhere.submit(run).result()
        else:
            difference = run()
    if difference is not None:
        raise AssertionError(
            f"Two runs with seed {seed} first differ {difference}\nLook for a hook that reads the "
            "`random` module (use me.random), the wall clock (use me.now), or mutable data that "
            "actors share (use me.view and me.send)."
        )


async def _first_difference(
    setup: Callable[[World], object], ticks: int, options: dict[str, Any]
) -> str | None:
    options = options | {"actors_per_task": sys.maxsize}
    options.pop("paused", None)
    records: tuple[list[Record], list[Record]] = ([], [])
    async with (
        running(prepare(TrioDriver, **options, observer=records[0].append, order=int)) as first,
        running(
            prepare(TrioDriver, **options, observer=records[1].append, order=operator.neg)
        ) as second,
    ):
        worlds = first, second
        for tick in range(ticks + 1):
            for world in worlds:
                with _skewed_time(_SKEW + tick) if world is second else contextlib.nullcontext():
                    if tick == 0 and inspect.isawaitable(result := setup(world)):
                        await result
                    await world.step(min(tick, 1))
            if difference := _compare(worlds, records):
                return f"at tick {first.tick}, in {difference}"
    return None


@contextlib.contextmanager
def _skewed_time(seconds: float) -> Iterator[None]:
    shifts = dict.fromkeys(_WALL_CLOCKS, seconds)
    shifts |= {f"{name}_ns": int(seconds * 1e9) for name in _WALL_CLOCKS}
    real = {name: getattr(time, name) for name in shifts}
    for name, shift in shifts.items():
        setattr(time, name, lambda read=real[name], shift=shift: read() + shift)
    try:
        yield
    finally:
        for name, read in real.items():
            setattr(time, name, read)


def _compare(worlds: tuple[World, World], records: tuple[list[Record], ...]) -> str | None:
    one, other = (
        {
            owner: Hasher().comparable(owner, fields)
            for owner, fields in describe_world(driver_of(world).engine)
        }
        for world in worlds
    )
    # An actor that only one run has is blamed last, since another must have spawned it.
    for owner in sorted(one | other, key=lambda owner: owner not in one or owner not in other):
        if found := _difference(one.get(owner, _MISSING), other.get(owner, _MISSING), ""):
            return f"{owner}: {found}"
    for a, b in itertools.zip_longest(*records):
        if _comparable(a) != _comparable(b):
            return f"actor {(a or b).actor}: one run recorded {a!r} and the other {b!r}."
    for seen in records:
        seen.clear()
    return None


def _comparable(record: Record | None) -> object:
    if isinstance(record, Crashed):
        return record.actor, type(record.error)
    try:
        return Hasher().hash("", {"": record})
    except TypeError:  # an emitted value may be anything
        return record and (record.actor, type(record))


def _difference(one: object, other: object, path: str) -> str | None:
    """Where two encoded values first differ."""
    if repr(one) == repr(other):
        return None
    inner: list[tuple[object, object, str]] = []
    if isinstance(one, dict) and isinstance(other, dict):
        inner = [(one.get(k, _MISSING), other.get(k, _MISSING), f"{path}.{k}") for k in one | other]
    elif isinstance(one, list) and isinstance(other, list):
        inner = [(a, b, path) for a, b in itertools.zip_longest(one, other, fillvalue=_MISSING)]
    for parts in inner:
        if found := _difference(*parts):
            return found
    return f"{path[1:] or 'it'} has {one!s:.80} in one run and {other!s:.80} in the other."
