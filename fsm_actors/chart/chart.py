"""`Chart`: where states and transitions are declared."""

from __future__ import annotations

import contextlib
import inspect
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeAlias, overload

import attrs

from ..errors import ChartError, label
from .compiler import compile_plan
from .declarations import (
    MAX_POSTPONED,
    Definition,
    Marker,
    RowDeclaration,
    StateDeclaration,
    as_initial,
    as_max_postponed,
    as_public,
    check_key,
)
from .including import include, missing_fields
from .keys import KeyMap
from .state import State, check_behavior

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    from ..kernel.context import Context
    from .events import Key, Pattern
    from .plan import Plan

    Data = TypeVar("Data", default=Any)
    Event = TypeVar("Event")

    Source: TypeAlias = Key | Sequence[Key] | Marker
    Keys: TypeAlias = Key | tuple[Key, ...]
    Seconds: TypeAlias = float | Callable[[Context[Data]], float]
    To: TypeAlias = Keys | Marker | Mapping[Any, Seconds[Data]] | None
    After: TypeAlias = Seconds[Data] | tuple[float, float] | None
    Animation: TypeAlias = str | Callable[[Context[Data]], str | None] | None
else:
    from typing import TypeVar

    Data = TypeVar("Data")

# Functions that draw a chart, by MIME type. Drawing is in a higher layer, which registers here.
notebook_renderers: list[Callable[[Chart[Any]], dict[str, str]]] = []


class Chart(Generic[Data]):
    """States and transitions, checked and frozen on first use and shared by all their machines.

    `name` identifies the chart in errors and saves. `data_class` makes the data of a machine that
    is given none. `initial` defaults to the first state added. `public` names the fields of the
    data that other actors see in views. `max_postponed` is how many events a machine may hold back
    at once. A bad argument raises `ChartError`.
    """

    def __init__(
        self,
        name: str,
        data_class: type[Data] | None = None,
        *,
        initial: Keys | None = None,
        public: Iterable[str] = (),
        max_postponed: float = MAX_POSTPONED,
    ) -> None:
        if not isinstance(name, str) or not name:
            raise ChartError(f"A chart's name is {name!r}. Pass a string first: Chart('guard').")
        with _declaring(name, "Chart(...)") as place:
            if data_class is not None and not callable(data_class):
                raise ChartError(f"data_class is {data_class!r}. Pass the class, not an instance.")
            self._definition = Definition(
                place=place,
                name=name,
                data_class=data_class,
                initial=as_initial(initial),
                public=as_public(public),
                max_postponed=as_max_postponed(max_postponed),
            )
        self._plan: Plan | None = None

    @property
    def name(self) -> str:
        """The name that errors, records and digests use."""
        return self._definition.name

    @property
    def data_class(self) -> Callable[..., Data] | None:
        """The factory of a machine's data. With a chart from a file: `chart.data_class(hp=3)`."""
        return self._definition.data_class

    def __repr__(self) -> str:
        states, rows = self._definition.states, self._definition.rows
        return f"<Chart {self.name!r}: {len(states)} states, {len(rows)} rows>"

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        """How a notebook shows the chart."""
        return {kind: text for draw in notebook_renderers for kind, text in draw(self).items()}

    def add_state(
        self,
        key: Key,
        behavior: Callable[[], State[Data]] | None = None,
        *,
        animation: Animation[Data] = None,
        final: bool = False,
        parent: Key | None = None,
        initial: Keys | None = None,
        parallel: bool = False,
        history: Literal["shallow", "deep"] | None = None,
        postpone: Pattern | Sequence[Pattern] | None = None,
    ) -> None:
        """Add the state `key`, inside `parent` if given.

        `behavior` is a `State` subclass, or any factory of no arguments. `animation`, a name or a
        function of `me`, is played on entry. Entering a `final` state finishes its parent, or at
        the top level ends the machine. `initial` is the default child, else the first added. The
        children of a `parallel` state are its regions. A `history` state leads to where its parent
        last was, or else to `initial`. Events that match `postpone` wait until the state is left.

        Raises `ChartError` for a bad argument, a duplicate key or a frozen chart.
        """
        states = self._definition.states
        with _declaring(self.name, f"state {label(key)}") as place:
            self._check_not_frozen()
            state = StateDeclaration(
                place=place,
                key=key,
                behavior=behavior,
                animation=animation,
                final=final,
                parent=parent,
                initial=initial,
                parallel=parallel,
                history=history,
                postpone=postpone,
            )
            if behavior is not None:
                check_behavior(behavior)
            if key in states:
                raise ChartError(
                    f"duplicate key; there is already a {states[key].place}. "
                    "Keys are unique in a chart, so rename one."
                )
        states[key] = state

    def include(
        self,
        other: Chart[Any],
        at: Key,
        *,
        parent: Key | None = None,
        exits: Mapping[Any, To[Data]] | None = None,
    ) -> None:
        """Add a state `at`, inside `parent`, that holds all of `other`, and freeze `other`.

        The included states get keys such as `"fight.chase"`. They behave as they do alone: their
        `ANY` means `at`, and their hooks use the keys without the prefix. Those hooks get this
        chart's data, and the public fields of `other` become public here. `exits` maps the final
        states of `other` to targets in this chart.

        Raises `ChartError` for a duplicate key, a bad exit or a frozen chart. Warns if this chart's
        data lacks a field that the data of `other` has.
        """
        with _declaring(self.name, f"state {label(at)}") as place:
            self._check_not_frozen()
            if other is self or not isinstance(other, Chart):
                raise ChartError(f"it is to include {other!r}. Pass another chart, then the key.")
            freeze(other)
            own, theirs = self._definition, definition_of(other)
            self._definition = include(own, theirs, place, check_key(at, "at"), parent, exits or {})
        if missing := missing_fields(own, theirs):
            problem = f"Chart {other.name!r} has the fields {missing} in its data"
            warnings.warn(f"{problem}, and that of {self.name!r} lacks them.", stacklevel=2)

    @overload
    def add_transition(
        self,
        source: Source,
        *,
        to: To[Data] = None,
        on: None = None,
        when: Callable[[Context[Data]], object] | None = None,
        after: After[Data] = None,
        do: Callable[[Context[Data]], object] | None = None,
        animation: Animation[Data] = None,
        cooldown: float | None = None,
        immediate: bool = False,
        reenter: bool | None = None,
        rate: Seconds[Data] | None = None,
        every: After[Data] = None,
        phase: str | None = None,
        suspend: bool = False,
        id: str | None = None,
    ) -> None: ...

    @overload
    def add_transition(
        self,
        source: Source,
        *,
        to: To[Data] = None,
        on: type[Event],
        when: Callable[[Context[Data], Event], object] | None = None,
        after: After[Data] = None,
        do: Callable[[Context[Data], Event], object] | None = None,
        animation: Animation[Data] = None,
        cooldown: float | None = None,
        reenter: bool | None = None,
        suspend: bool = False,
        id: str | None = None,
    ) -> None: ...

    @overload
    def add_transition(
        self,
        source: Source,
        *,
        to: To[Data] = None,
        on: str | Enum | tuple[Pattern, ...],
        when: Callable[[Context[Data], Any], object] | None = None,
        after: After[Data] = None,
        do: Callable[[Context[Data], Any], object] | None = None,
        animation: Animation[Data] = None,
        cooldown: float | None = None,
        reenter: bool | None = None,
        suspend: bool = False,
        id: str | None = None,
    ) -> None: ...

    def add_transition(
        self,
        source: Source,
        *,
        to: To[Data] = None,
        on: Pattern | tuple[Pattern, ...] | None = None,
        when: Callable[..., object] | None = None,
        after: After[Data] = None,
        do: Callable[..., object] | None = None,
        animation: Animation[Data] = None,
        cooldown: float | None = None,
        immediate: bool = False,
        reenter: bool | None = None,
        rate: Seconds[Data] | None = None,
        every: After[Data] = None,
        phase: str | None = None,
        suspend: bool = False,
        id: str | None = None,
    ) -> None:
        """Add a transition: in `source`, once `on`, `when` and `after` hold, run `do` and go `to`.

        `source` is a key, a list of keys or `ANY`. `on` is an event class, an enum member, a name
        or a tuple of those. `when` and `do` take `(me)`, or `(me, event)` if `on` is given. `after`
        is seconds in the state, a `(low, high)` range or a function of `me`. `to` may be `{key:
        weight}`; without it the machine stays. `animation` replaces the target's.

        A transition without `on` is tried every tick or, if `immediate`, whenever the machine has
        acted. One with `phase` is tried only in that phase of a tick. One with `every` falls due
        with that period, and one with `rate` at random, that many times a second, whatever the tick
        rate.

        `cooldown` disables the transition for that many seconds after it fires. `reenter` says
        whether a state that is active both before and after is exited and entered again. `suspend`
        suspends states instead of exiting them, until a transition `to=RESUME`. `id` identifies the
        transition in saves and reloads.

        Raises `ChartError` for a bad argument or a frozen chart. Unknown states are reported by
        `check`, or on first use.
        """
        with _declaring(self.name, f"row from {label(source)}") as place:
            self._check_not_frozen()
            row = RowDeclaration(
                place=place,
                source=source,
                to=to,
                on=on,
                when=when,
                after=after,
                do=do,
                animation=animation,
                cooldown=cooldown,
                immediate=immediate,
                reenter=reenter,
                rate=rate,
                every=every,
                phase=phase,
                suspend=suspend,
                id=id,
            )
        self._definition.rows.append(row)

    def check(self) -> None:
        """Raise a `ChartError` that lists every mistake. First use does this too."""
        compile_plan(self._definition, self)

    def copy(self, name: str) -> Chart[Data]:
        """An unfrozen chart called `name`, with the same states and transitions."""
        return chart_from(self._definition, name=name)

    def __getstate__(self) -> dict[str, Any]:
        # The plan is a deep web of caches, and is quickly compiled again.
        return vars(self) | {"_plan": None}

    def _check_not_frozen(self) -> None:
        if self._plan is not None:
            raise ChartError(
                "the chart is in use, so it is frozen. Extend chart.copy(name). To change running "
                "actors, build the chart anew and pass it to reload."
            )

    def _freeze(self) -> Plan:
        if self._plan is None:
            self._plan = compile_plan(self._definition, self)
        return self._plan


def freeze(chart: Chart[Any]) -> Plan:
    """The chart's compiled form. From now on the chart cannot change."""
    if not isinstance(chart, Chart):
        raise TypeError(f"{chart!r} is not a Chart. Pass the chart first, then its data.")
    return chart._plan or chart._freeze()  # noqa: SLF001


def preview(chart: Chart[Any]) -> Plan:
    """The chart's compiled form as it stands, without freezing the chart."""
    return compile_plan(definition_of(chart), chart)


def definition_of(chart: Chart[Any]) -> Definition:
    return chart._definition  # noqa: SLF001


def chart_from(definition: Definition, **changes: Any) -> Chart[Any]:
    """A new chart from a copy of `definition`, with the fields in `changes` replaced."""
    own: dict[str, Any] = {
        "states": KeyMap(definition.states.items()),
        "rows": list(definition.rows),
    }
    definition = attrs.evolve(definition, **own | changes)
    chart: Chart[Any] = Chart(definition.name)
    chart._definition = definition  # noqa: SLF001
    return chart


@contextlib.contextmanager
def _declaring(chart: str, what: str) -> Iterator[str]:
    """Yields where in the user's code `what` is declared, and adds that to any `ChartError`."""
    place = f"{what} ({_callers_line()})"
    try:
        yield place
    except ChartError as error:
        raise ChartError(f"Chart {chart!r}, {place}: {error}") from None


def _callers_line() -> str:
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__") in (__name__, "contextlib", "typing"):
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else "?"
