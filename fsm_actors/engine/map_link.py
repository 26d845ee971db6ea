"""What `me` does on a map. It sees the map as the tick began, and only asks for changes."""

from __future__ import annotations

import math
from numbers import Real
from typing import TYPE_CHECKING, Any

from ..chart.ids import ActorId
from ..chart.keys import has_key
from ..errors import ChartError, check_number
from .map_state import Change, MapState, Resident
from .options import check_tag

if TYPE_CHECKING:
    from ..chart.events import Key
    from ..chart.view import View
    from .views import Views


class MapLink:
    def __init__(self, state: MapState, views: Views) -> None:
        self._state = state
        self._views = views

    # Looking.

    def cell(self, caller: Resident) -> Any:
        state = self._state
        if caller not in state.cells and not state.has_place(caller):
            fields = state.base.fields
            raise ChartError(
                f"Chart {caller.plan.name!r} gives its actors no place on the map. "
                f"Declare public={fields!r}, or say which cell you mean."
            )
        return state.space.cell_at(state.place_of(caller.instance.me.data))

    def cells(self, caller: Resident, radius: int) -> list[Any]:
        return self._state.space.open_around(self.cell(caller), radius)

    def neighbors(self, caller: Resident, radius: int, tag: Key | None) -> list[View]:
        centre = self.cell(caller)
        cells = self._state.space.around(centre, radius)
        return self._views_in(cells, centre, radius, caller, tag)

    def occupants(self, caller: Resident, cell: Any, tag: Key | None) -> list[View]:
        cell = self._state.space.cell_at(cell)
        return self._views_in((cell,), cell, 0, caller, tag)

    def _views_in(
        self, cells: tuple[Any, ...], centre: Any, radius: int, caller: Resident, tag: Key | None
    ) -> list[View]:
        if self._views.is_partial:
            on_grid = self._state.base.fields == ("x", "y")
            self._views.cover((centre[0], centre[1], 0.0) if on_grid else None, 1.5 * (radius + 1))
        if tag is not None and type(tag) is not str:
            check_tag(tag)
        views = []
        for residents in map(self._state.residents.get, cells):
            if residents is not None:
                for actor in residents:
                    if actor is caller or not (tag is None or has_key(actor.tags, tag)):
                        continue
                    if (view := actor.cached_view) is not None:
                        views.append(view)
                    elif actor.shown is not None:
                        views.append(actor.view())
        return views

    def layer(self, caller: Resident, name: str, at: Any) -> float:
        state = self._state
        cell = self.cell(caller) if at is None else state.space.cell_at(at)
        return state.layer(name).item(state.space.index_of(cell))

    # Paths and sight.

    def path(self, caller: Resident, to: Any) -> tuple[Any, ...] | None:
        start, goal = self.cell(caller), self._cell_of(to)
        if caller.instance.witness is not None:
            caller.instance.witness.head_for(goal)
        return None if goal is None else self._state.space_leaving(start).path(start, goal)

    def step_towards(self, caller: Resident, to: Any) -> Any:
        start, goal = self.cell(caller), self._cell_of(to)
        if caller.instance.witness is not None:
            caller.instance.witness.head_for(goal)
        step = None if goal is None else self._state.space_leaving(start).next_step(start, goal)
        if step is not None:
            self.move_to(caller, step)
        return step

    def can_see(self, caller: Resident, target: Any) -> bool:
        start, end = self.cell(caller), self._cell_of(target)
        return end is not None and self._state.space.can_see(start, end)

    def _cell_of(self, target: Any) -> Any:
        """None for an actor that is not running, as `me.view` and `me.nearest` give."""
        space = self._state.space
        is_node = type(target) is str and space.fields == ("node",) and target in space
        if isinstance(target, ActorId | str) and not is_node:
            view = self._views.view_of(target)
            if view is None and type(target) is str and space.fields == ("node",):
                space.index_of(target)  # more likely a misspelt node
            target = view
        return None if target is None else space.cell_at(target)

    # Asking for changes.

    def move_to(self, caller: Resident, cell: Any) -> None:
        state, data = self._state, caller.instance.me.data
        if caller not in state.cells:
            self.cell(caller)
        # Data that cannot be assigned should fail here, in the hook.
        setattr(data, field := state.base.fields[0], getattr(data, field))
        state.moves[caller] = state.space.cell_at(cell)

    def set_blocked(self, caller: Resident, cell: Any, blocked: bool) -> None:
        self._ask(caller, Change("block", self._on_map(caller, cell), None, bool(blocked)))

    def add(self, caller: Resident, name: str, amount: float, at: Any) -> None:
        self._state.layer(name)
        if not isinstance(amount, float | Real) or not math.isfinite(amount):
            raise ValueError(f"amount is {amount!r}. Use a finite number.")
        self._ask(caller, Change("add", self._on_map(caller, at), name, float(amount)))

    def take(self, caller: Resident, name: str, amount: float | None, at: Any) -> None:
        self._state.layer(name)
        most = None if amount is None else check_number(amount, "amount", infinite=True)
        self._ask(caller, Change("take", self._on_map(caller, at), name, most))

    def _on_map(self, caller: Resident, at: Any) -> Any:
        space = self._state.space
        cell = self.cell(caller) if at is None else space.cell_at(at)
        space.index_of(cell)
        return cell

    def _ask(self, caller: Resident, change: Change) -> None:
        self._state.changes.setdefault(caller, []).append(change)
