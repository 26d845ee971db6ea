"""What one actor can see of another."""

import collections
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .events import Key
from .ids import ActorId

VIEW_FIELDS = ("id", "name", "tags", "state", "active", "animation")


class View:
    """A read-only picture of an actor.

    It has `id`, `name`, `tags`, `state`, `active` and `animation`, and its chart's public fields.
    """

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def id(self) -> ActorId: ...
        @property
        def name(self) -> str | None: ...
        @property
        def tags(self) -> tuple[Key, ...]: ...
        @property
        def state(self) -> Key: ...
        @property
        def active(self) -> tuple[Key, ...]: ...
        @property
        def animation(self) -> str | None: ...
        def __getattr__(self, field: str) -> Any: ...

    else:

        def __setattr__(self, field, value):
            raise AttributeError(
                f"A view is read-only, so its {field} cannot be assigned. "
                "Send that actor an event: me.send(view.id, event)."
            )


@functools.cache
def view_class(public: tuple[str, ...]) -> type[Any]:
    # Named tuples are the immutable objects that are quickest to make.
    fields = collections.namedtuple("View", VIEW_FIELDS + public)  # type: ignore[misc]
    return type("View", (fields, View), {"__slots__": (), "__module__": __name__})


def reader_of(public: tuple[str, ...]) -> Callable[[object], tuple[Any, ...]]:
    """A function that reads those fields from an actor's data, quicker than `attrgetter`."""
    view_class(public)  # refuses any name that is not an identifier, so `eval` is safe
    # Python normalizes non-ASCII names such as "µ" in source, so those go through getattr.
    reads = [
        f"data.{name}, " if name.isascii() else f"getattr(data, {name!r}), " for name in public
    ]
    reader: Callable[[object], tuple[Any, ...]] = eval(f"lambda data: ({''.join(reads)})", {})
    return reader
