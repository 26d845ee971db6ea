"""What an actor shows of itself: its states, its animation and its chart's public fields."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable
from math import hypot
from typing import Any, Final, TypeAlias

from ..chart.view import view_class
from ..errors import suggest
from ..values.immutable import ATOMS, find_mutable

Point: TypeAlias = tuple[float, float, float]

# The active states as a mask, animation, public values and position. It is a bare tuple because
# the garbage collector soon stops tracking those, so a moving crowd sets off no full collections.
Shown: TypeAlias = tuple[int, str | None, tuple[Any, ...], Point | None]
VALUES: Final = 2
POSITION: Final = 3

# Beyond this, the arithmetic of columns and distances could overflow.
LIMIT = 1e150


def check_point(point: Any, what: str) -> Point:
    try:
        if len(point) == 2:
            (x, y), z = point, 0.0
        else:
            x, y, z = point
        # Adding refuses text, and makes floats of ints.
        x, y, z = x + 0.0, y + 0.0, z + 0.0
        if hypot(x, y, z) < LIMIT:
            return x, y, z
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"{what} is {point!r}. A position is (x, y) or (x, y, z), all finite numbers.")


class PublicFields:
    """Reads and checks a chart's public fields."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names
        self.view_class = view_class(names)
        self.get: Callable[[object], tuple[Any, ...]] = (
            operator.attrgetter(*names)
            if len(names) > 1
            else lambda data: tuple([getattr(data, name) for name in names])
        )
        placed = "x" in names and "y" in names
        axes = [names.index(axis) for axis in "xyz" if axis in names]
        self._coordinates = operator.itemgetter(*axes) if placed else None
        self.locate = operator.attrgetter(*(names[axis] for axis in axes)) if placed else None
        self.look = (
            _compile_look(names, axes if placed else [], self.check) if names else _look_at_states
        )

    def read(self, data: object) -> tuple[tuple[Any, ...], Point | None]:
        try:
            values = self.get(data)
        except AttributeError as error:
            known = [name for name in dir(data) if not name.startswith("_")]
            error.add_note(f"The chart lists it in `public`. {suggest(error.name, known)}")
            raise
        return values, self.check(values)

    def check(self, values: tuple[Any, ...]) -> Point | None:
        """Returns the position among them."""
        if not ATOMS.issuperset(map(type, values)):
            self._check_immutable(values)
        return self._coordinates and check_point(self._coordinates(values), "The public position")

    def _check_immutable(self, values: tuple[Any, ...]) -> None:
        for name, value in zip(self.names, values, strict=True):
            if found := find_mutable(value):
                raise TypeError(f"Public fields must be immutable, but {name}{found}")


def _look_at_states(data: object, mask: int, animation: str | None, shown: Shown | None) -> Shown:
    """`PublicFields.look` where there are none."""
    if shown is not None and shown[0] == mask and shown[1] is animation:
        return shown
    return _shared(mask, animation)


@functools.lru_cache(maxsize=4096, typed=True)  # typed, as an enum member may equal a string
def _shared(mask: int, animation: str | None) -> Shown:
    """One for a whole crowd, which saves memory."""
    return mask, animation, (), None


# What `PublicFields.look` is made from. It gives what that data shows, or `shown` itself if nothing
# differs: by identity, which is quick, and tells 1 from 1.0. Values that are plainly sound skip
# `check`. It runs after every turn, and a loop over the fields would take three times as long.
_LOOK = """
def look(data, mask, animation, shown):
    {new} = {read}
    if shown is not None:
        old_mask, old_animation, ({old}), _ = shown
        if {same} mask == old_mask and animation is old_animation:
            return shown
        if {sound} True:
            return mask, animation, ({new}), {point}
    return mask, animation, ({new}), check(({new}))
"""


def _compile_look(
    names: tuple[str, ...], axes: list[int], check: Callable[[tuple[Any, ...]], Point | None]
) -> Callable[[object, int, str | None, Shown | None], Shown]:
    def each(text: str, numbers: Iterable[int] = range(len(names))) -> str:
        return "".join(text.format(n=number) for number in numbers)

    # They are identifiers, or their view could not have been made. Source would normalize a "µ".
    read = [f"data.{name}, " if name.isascii() else f"getattr(data, {name!r}), " for name in names]
    others = [number for number in range(len(names)) if number not in axes]
    source = _LOOK.format(
        new=each("new{n}, "),
        old=each("old{n}, "),
        read="".join(read),
        same=each("new{n} is old{n} and "),
        sound=each(
            f"type(new{{n}}) in NUMBERS and {-LIMIT / 2} < new{{n}} < {LIMIT / 2} and ", axes
        )
        + each("(new{n} is old{n} or type(new{n}) in ATOMS) and ", others),
        point=f"({each('new{n} + 0.0, ', axes)}{'0.0' * (len(axes) == 2)})" if axes else None,
    )
    scope: dict[str, Any] = {"ATOMS": ATOMS, "NUMBERS": {int, float}, "check": check}
    exec(source, scope)
    look: Callable[..., Shown] = scope["look"]
    return look


public_fields = functools.cache(PublicFields)
