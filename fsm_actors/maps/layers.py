"""Layers: a number in each cell, and how those numbers change by themselves."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..chart.annotations import signature_of
from ..errors import check_number, no_layer

if TYPE_CHECKING:
    from .space import Space

Values: TypeAlias = NDArray[np.float64]
PerCell: TypeAlias = ArrayLike | Mapping[Any, float]
Update: TypeAlias = (
    Callable[[Values, float], ArrayLike] | Callable[[Values, float, "Surroundings"], ArrayLike]
)

# The most that may leave a cell in one step. With more, values would oscillate.
_LARGEST_SHARE = 0.5


@attrs.frozen(eq=False)
class Layer:
    """A number in each cell, such as its sugar.

    `values` is an array indexed `[x, y]`, one number for all cells, or a dict by cell, where those
    left out are 0. `update(values, dt)` runs once a tick, after the actors, and returns new values.
    If it requires a third argument, it is given the `Surroundings`.

    `diffuse` is the rate, per second, at which a cell's value flows to its neighbors, and `decay`
    the rate at which it fades. They act after `update`. A negative rate raises `ValueError`.
    """

    values: PerCell
    update: Update | None = attrs.field(
        default=None, validator=attrs.validators.optional(attrs.validators.is_callable())
    )
    diffuse: float = 0
    decay: float = 0

    def __attrs_post_init__(self) -> None:
        check_number(self.diffuse, "diffuse")
        check_number(self.decay, "decay")


class Surroundings:
    """What a layer's `update` can read besides its own values."""

    def __init__(self, params: Mapping[str, Any], layers: Mapping[str, Values]) -> None:
        """@private"""
        self._params = params
        self._layers = {name: values.copy() for name, values in layers.items()}
        for values in self._layers.values():
            values.flags.writeable = False

    @property
    def params(self) -> Mapping[str, Any]:
        """The world's parameters."""
        return self._params

    def layer(self, name: str) -> Values:
        """A read-only layer, as the actors left it in this tick. `KeyError` if there is none."""
        if name not in self._layers:
            raise no_layer(name, self._layers)
        return self._layers[name]


class Updater:
    """Moves one world's layers on by a tick."""

    def __init__(self) -> None:
        # By layer: its update, and whether that takes `Surroundings`.
        self._known: dict[str, tuple[Update | None, bool]] = {}

    def steps(
        self,
        space: Space,
        layers: Mapping[str, Values],
        updates: Mapping[str, Update],
        params: Mapping[str, Any],
        dt: float,
    ) -> Iterator[tuple[str, Callable[[], Values]]]:
        """For each layer that changes, a function that gives its next values."""
        for name, update in updates.items():
            if self._known.get(name, (None,))[0] is not update:
                self._known[name] = update, _needs_three(update)
        wanting = {name for name in updates if self._known[name][1]}
        around = (Surroundings(params, layers),) if wanting else ()
        for name, layer in space.layers.items():
            if name in updates or layer.diffuse or layer.decay:
                arguments = (layers[name], dt, *(around if name in wanting else ()))
                yield name, functools.partial(_advance, space, layer, updates.get(name), arguments)


def _needs_three(update: Update) -> bool:
    """Whether `update` requires a third argument. One with a default, as in `top=top`, is not."""
    try:
        signature_of(update).bind(None, None)
    except TypeError:
        return True
    except ValueError:  # Some built-ins publish no signature.
        pass
    return False


def _advance(space: Space, layer: Layer, update: Any, arguments: tuple[Any, ...]) -> Values:
    values, dt = arguments[:2]
    if update is not None:
        values = space.as_layer(update(*arguments), "What `update` returned")
    if (share := layer.diffuse * dt) and not np.isfinite(values).all():
        raise ValueError("The layer holds an infinity, which cannot diffuse. Use finite numbers.")
    for _ in range(steps := math.ceil(share / _LARGEST_SHARE)):
        values = values + share / steps * space.inflow(values)
    return values * math.exp(-layer.decay * dt) if layer.decay else values  # type: ignore[no-any-return]
