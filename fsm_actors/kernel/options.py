"""The settings of a world and of its actors, checked once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypeAlias

import attrs

from ..chart.configuration import remember
from ..chart.events import Key
from ..chart.ids import ActorId
from ..chart.keys import distinct
from ..errors import check_count, check_number, suggest
from ..values.immutable import find_mutable, frozen
from .randomness import choose_seed
from .records import Record, check_observer

if TYPE_CHECKING:
    from ..maps.space import Space


@attrs.frozen
class Restart:
    """An `on_error` policy: start a crashed actor again, with its id and its waiting mail.

    The actor gets the data that it was spawned with or, with `keep_data`, its data as the crash
    left it, so that a player keeps their progress. An actor that needs more than `max_restarts`
    restarts in `within` seconds of game time is stopped.
    """

    max_restarts: int = 3
    within: float = 60.0
    keep_data: bool = attrs.field(default=False, kw_only=True, converter=bool)

    def __attrs_post_init__(self) -> None:
        check_count(self.max_restarts, "max_restarts", least=0)
        check_number(self.within, "within", positive=True, infinite=True)


OnError: TypeAlias = Literal["raise", "stop"] | Restart


def needs_spawn_data(policy: OnError) -> bool:
    return isinstance(policy, Restart) and not policy.keep_data


@attrs.frozen(kw_only=True)
class Options:
    tick_rate: float
    seed: int
    max_lag: float | None
    actors_per_task: int
    mailbox: int
    wrap: tuple[float, ...] | None
    space: Space | None
    turns: bool
    exact: bool
    phases: tuple[str, ...]
    on_error: OnError
    observer: Callable[[Record], object] | None
    params: dict[str, Any]
    # A sort key for turns, with which tests show that their order does not matter.
    order: Callable[[ActorId], int] | None


def make_options(
    *,
    tick_rate: float = 60,
    seed: int | None = None,
    max_lag: float | None = None,
    actors_per_task: int = 1,
    mailbox: int = 256,
    wrap: Sequence[float] | None = None,
    space: Space | None = None,
    turns: bool = False,
    exact: bool = False,
    phases: Sequence[str] | None = None,
    on_error: OnError = "raise",
    observer: Callable[[Record], object] | None = None,
    params: Mapping[str, Any] | None = None,
    order: Callable[[ActorId], int] | None = None,
) -> Options:
    return Options(
        tick_rate=check_number(tick_rate, "tick_rate", positive=True),
        seed=choose_seed(seed),
        max_lag=None if max_lag is None else check_number(max_lag, "max_lag"),
        actors_per_task=check_count(actors_per_task, "actors_per_task", least=1),
        mailbox=check_count(mailbox, "mailbox", least=1),
        wrap=check_wrap(wrap) if space is None else _wrap_of(space, check_wrap(wrap)),
        space=space,
        turns=bool(turns),
        exact=bool(exact),
        phases=check_phases(phases),
        on_error=check_on_error(on_error),
        observer=check_observer(observer),
        params=check_params(params),
        order=order,
    )


def check_params(params: Mapping[str, Any] | None) -> dict[str, Any]:
    """A frozen copy of `params`, sorted by name, so that the order given changes no digest."""
    if params is None:
        return {}
    if not isinstance(params, Mapping) or not all(isinstance(name, str) for name in params):
        raise TypeError(f"params is {params!r}. Pass a dict from names to values.")
    constants = {name: frozen(params[name]) for name in sorted(params)}
    for name, value in constants.items():
        if found := find_mutable(value):
            raise TypeError(f"Parameters must be immutable, but {name}{found}")
    return constants


def check_phases(phases: Sequence[str] | None) -> tuple[str, ...]:
    names = () if phases is None else phases
    is_list = isinstance(names, list | tuple) and all(isinstance(n, str) and n for n in names)
    if not is_list or len(set(names)) < len(names):
        raise ValueError(f"phases is {phases!r}. Use distinct names, in order: ('look', 'move').")
    return tuple(map(str.__str__, names))


def check_on_error(on_error: OnError) -> OnError:
    if isinstance(on_error, Restart) or on_error in ("raise", "stop"):
        return on_error
    raise ValueError(f"on_error is {on_error!r}. Use 'raise', 'stop' or Restart(...).")


def check_wrap(wrap: Sequence[float] | None) -> tuple[float, ...] | None:
    if wrap is None:
        return None
    if not isinstance(wrap, Sequence) or len(wrap) not in (2, 3):
        raise ValueError(f"wrap is {wrap!r}. Use (width, height), or (width, height, depth).")
    return tuple(check_number(size, "A size in wrap", positive=True) for size in wrap)


def check_space(space: object) -> None:
    from ..maps.space import Space  # which needs NumPy

    if not isinstance(space, Space):
        hint = "its grid" if hasattr(space, "grid") else "a Grid or a Network, of fsm_actors.maps"
        raise TypeError(f"space is {space!r:.80}. Pass {hint}.")


def _wrap_of(space: Any, wrap: tuple[float, ...] | None) -> tuple[float, ...] | None:
    check_space(space)
    own = (float(space.width), float(space.height)) if getattr(space, "wrap", False) else None
    if wrap not in (None, own):
        raise ValueError(f"wrap is {wrap}, but the map is {space}. Use Grid(wrap=True) alone.")
    return own


_shared_tags: dict[tuple[Key, ...], tuple[Key, ...]] = {}


def check_tags(tags: Iterable[Key]) -> tuple[Key, ...]:
    """Actors with the same strings get one tuple, which saves memory and searches' time."""
    if isinstance(tags, str | Enum):
        tags = (tags,)
    # A set's order would differ from one process to the next.
    listed = sorted(tags, key=str) if isinstance(tags, set | frozenset) else list(tags)
    is_plain = True
    for tag in listed:
        if type(tag) is not str:
            check_tag(tag)
            is_plain = False
    if not is_plain:
        return distinct(listed)
    return _shared_tags.get(key := tuple(listed)) or remember(_shared_tags, key, distinct(listed))


def check_tag(tag: object) -> None:
    if not isinstance(tag, str | Enum):
        raise TypeError(f"A tag is {tag!r}. Use a string or an enum member.")


class Params(dict[str, Any]):
    def __missing__(self, name: str) -> NoReturn:
        hint = f" {suggest(name, self)}" if self else ""
        raise KeyError(
            f"There is no parameter {name!r}.{hint} Parameters come from params= of open_world or "
            "StateMachine, or are those of a scenario's setup that can be frozen and saved."
        )


def read_only(params: Mapping[str, Any]) -> Mapping[str, Any]:
    return MappingProxyType(Params(params))
