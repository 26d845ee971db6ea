"""Nests one chart in another, by copying its declarations under new keys."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs

from ..errors import ChartError, label, suggest
from .annotations import field_names
from .declarations import Definition, Marker, RowDeclaration, StateDeclaration
from .events import Key
from .keys import KeyMap


def prefixed(at: Key, key: Key) -> str:
    return ".".join(str.__str__(k) if isinstance(k, str) else k.name for k in (at, key))


def include(
    host: Definition,
    other: Definition,
    place: str,
    at: Key,
    parent: Key | None,
    exits: Mapping[Any, Any],
) -> Definition:
    """`host` with `other` as its state `at`.

    The host's states and transitions are extended in place, but only if there is no error.
    """

    def inside(keys: Any) -> Any:
        return keys if isinstance(keys, Marker) else tuple(prefixed(at, key) for key in keys)

    def within(key: Key | None) -> Key:
        return at if key is None else prefixed(at, key)

    states = [
        StateDeclaration(
            place=place,
            key=at,
            parent=parent,
            initial=inside(other.initial) or None,
            includes=other.name,
        )
    ]
    states += [
        attrs.evolve(
            state,
            key=prefixed(at, state.key),
            parent=within(state.parent),
            initial=inside(state.initial) or None,
            aliases=(*((within(scope), key) for scope, key in state.aliases), (at, state.key)),
        )
        for state in other.states.values()
    ]
    rows = [
        attrs.evolve(
            row,
            source=inside(row.source),
            to=[attrs.evolve(outcome, target=inside(outcome.target)) for outcome in row.to] or None,
            on=row.on or None,
            id=row.id and prefixed(at, row.id),
            scope=within(row.scope),
        )
        for row in other.rows
    ]
    rows += [
        RowDeclaration(place=place, source=prefixed(at, final), to=to, immediate=True, is_exit=True)
        for final, to in _checked_exits(other, exits).items()
    ]
    added: KeyMap[StateDeclaration] = KeyMap()
    for state in states:
        if first := host.states.get(state.key) or added.get(state.key):
            raise ChartError(
                f"duplicate key {label(state.key)}; there is already a {first.place}. "
                "`include` adds the state itself, so give it a key that is free."
            )
        added[state.key] = state
    host.states.update(added)
    host.rows.extend(rows)
    return attrs.evolve(
        host,
        public=tuple(dict.fromkeys(host.public + other.public)),
        max_postponed=max(host.max_postponed, other.max_postponed),
    )


def missing_fields(host: Definition, other: Definition) -> list[str]:
    """The fields of `other`'s data, which its hooks may use, that the host's data lacks."""
    classes = host.data_class, other.data_class  # or functions that make data
    own, needed = ((isinstance(cls, type) and field_names(cls)) or () for cls in classes)
    return [n for n in needed if own and n not in own and not hasattr(host.data_class, n)]


def _checked_exits(other: Definition, exits: Mapping[Any, Any]) -> Mapping[Any, Any]:
    if not isinstance(exits, Mapping):
        raise ChartError(f"exits is {exits!r}. Pass a dict from final states to where they lead.")
    finals = KeyMap((key, s) for key, s in other.states.items() if s.final and s.parent is None)
    for key, to in exits.items():
        if key not in finals:
            hint = suggest(key, finals) if finals else "It has none."
            raise ChartError(
                f"exits has {label(key)}, which is not a final state at the top of chart "
                f"{other.name!r}. {hint}"
            )
        if to is None:
            raise ChartError(f"exits leads from {label(key)} to None. Name a state.")
    return exits
