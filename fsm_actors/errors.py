"""The library's exceptions, and the wording that its messages share."""

import difflib
import inspect
import math
from collections.abc import Callable, Collection, Iterable
from enum import Enum
from numbers import Integral, Real


class ChartError(ValueError):
    """A chart is wrong, or a hook asked it for something that it cannot do."""


class ReloadError(ChartError):
    """New charts do not fit the running actors, so nothing was reloaded. Lists every reason."""


class ActorStopped(Exception):
    """The actor had stopped, or stopped before it could do what was asked."""


class NoReply(Exception):
    """An `ask` was handled, but no hook called `me.reply`."""


class WorldClosed(RuntimeError):
    """A world was used after its `open_world` block ended."""


class WorldBusy(RuntimeError):
    """Another process has that world open. `owner` is that process's `address`, if it gave one."""

    def __init__(self, message: str, owner: str | None = None) -> None:
        super().__init__(message)
        self.owner = owner


class Runaway(RuntimeError):
    """A hook in a room ran for too long, or its mail or its spawns passed the room's limit."""

    is_repeat = False
    """@private Another actor's crash for this reason has already been logged in this tick."""
    is_final = False
    """@private The actor is not to restart."""


class Refused(Exception):
    """Turns a player away from a `Game`, with a reason that the player is shown."""


class ScenarioError(ValueError):
    """A scenario, or a parameter given to it, is wrong."""


class NeedsWorld(RuntimeError):
    """A hook of a lone machine used a part of `me` that only a world provides."""


class Misspelt(UserWarning):
    """A tag, name, state or event was used that looks like a misspelling of another."""

    def __init__(self, message: str, has_turned_up: Callable[[], bool] = lambda: False) -> None:
        super().__init__(message)
        self.has_turned_up = has_turned_up  # whether the name has since come into use after all

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Misspelt, self.args


def label(key: object) -> str:
    """A key as its author wrote it: `'idle'` or `Mode.IDLE`."""
    if isinstance(key, Enum):
        return f"{type(key).__name__}.{key.name}"
    return repr(key)


def no_layer(name: object, layers: Collection[str]) -> Exception:
    hint = suggest(name, layers) if layers else "Give the map layers={...}."
    return KeyError(f"The map has no layer {name!r}. {hint}")


def suggest(wanted: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest of `known`, or else lists them."""

    def spelling(key: object) -> str:
        return (key.name if isinstance(key, Enum) else str(key)).casefold()

    options = list(known)
    by_spelling = {spelling(key): key for key in options}
    if nearest := difflib.get_close_matches(spelling(wanted), by_spelling, n=1):
        return f"Did you mean {label(by_spelling[nearest[0]])}?"
    if not options:
        return "There are none yet."
    more = ", ..." if len(options) > 12 else ""
    return f"Choose from {', '.join(map(label, options[:12]))}{more}."


def check_number(
    value: object,
    what: str,
    *,
    positive: bool = False,
    infinite: bool = False,
    error: type[Exception] = ValueError,
) -> float:
    """`value` as a float, if it is 0 or more; `positive` and `infinite` move the bounds."""
    if type(value) is float or (isinstance(value, Real) and not isinstance(value, bool)):
        number = float(value)
        if (number > 0 if positive else number >= 0) and (infinite or number < math.inf):
            return number
    kind = "a number" if infinite else "a finite number"
    raise error(f"{what} is {value!r}. Use {kind} {'above 0' if positive else 'of 0 or more'}.")


def check_count(value: object, what: str, *, least: int) -> int:
    """`value` as an int, if it is a whole number of at least `least`."""
    if type(value) is int and value >= least:
        return value
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least:
        return int(value)
    raise ValueError(f"{what} is {value!r}. Use a whole number of {least} or more.")


def refuse_coroutine(result: object, what: str, fix: str) -> None:
    """Raise if a user's function returned a coroutine, which unawaited would count as true."""
    if inspect.iscoroutine(result):
        result.close()
        raise ChartError(f"{what} returned a coroutine, which nothing awaits. {fix}")


def check_room_name(name: object) -> None:
    if not isinstance(name, str) or not name:
        raise ValueError(f"The room's name is {name!r}. Use a string that is not empty.")
    if len(name) > 200:
        raise ValueError(f"The name {name[:20]!r}... is too long. Use 200 characters or fewer.")
