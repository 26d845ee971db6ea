"""Describes how two versions of a chart differ, for a reload's report. `gist` compares code."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from ..errors import label
from .gist import gist

if TYPE_CHECKING:
    from .plan import Node, Plan, Row


def differences(old: Plan, new: Plan) -> Iterator[str]:
    before, after = ({label(n.key): _state(n) for n in plan.nodes[1:]} for plan in (old, new))
    for key in before | after:
        if before.get(key) != after.get(key):
            what = "is new" if key not in before else "has changed" if key in after else "is gone"
            yield f"state {key} {what}"
    was, now = _rows(old), _rows(new)
    gone, added = _only_in(was, now), _only_in(now, was)
    for row in added:
        twin = next((other for other in gone if _outline(other) == _outline(row)), None)
        if twin is not None:
            gone.remove(twin)
        yield f"{_caption(row)} {'is new' if twin is None else 'has changed'}"
    for row in gone:
        yield f"{_caption(row)} is gone"
    old_settings = _settings(old)
    for name, values in _settings(new).items():
        if values != old_settings[name]:
            yield f"{name}: {', '.join(values) or 'none'}"


def _rows(plan: Plan) -> dict[Row, object]:
    return {row: (_outline(row), _details(row)) for node in plan.nodes for row in node.rows}


def _only_in(rows: dict[Row, object], others: dict[Row, object]) -> list[Row]:
    spare, found = Counter(others.values()), []
    for row, content in rows.items():
        spare[content] -= 1
        if spare[content] < 0:
            found.append(row)
    return found


def _caption(row: Row) -> str:
    return f"the row {row.id!r}" if row.id else f"a row {_outline(row)}"


def _outline(row: Row) -> str:
    targets = [
        _keys(c.targets) if c.targets else "RESUME" if c.resumes else "PREVIOUS"
        for c in row.choices
    ]
    words = [f"from {label(row.source.key) if row.source.parent else 'ANY'}"]
    words += [f"on {_events(row.on)}"] if row.on else []
    return " ".join(words + ([f"to {' or '.join(targets)}"] if targets else []))


def _details(row: Row) -> str:
    parts = [row.when, row.do, row.after, row.rate, row.every, row.cooldown, row.animation]
    parts += [part for choice in row.choices for part in (choice.weight, choice.animation)]
    return gist([*parts, row.phase, row.immediate, row.reenter, row.suspend, row.id], "globals")


def _state(node: Node) -> object:
    shape = _keys(node.ancestors[:1]), node.final, node.parallel, node.history, _keys(node.initial)
    return shape, _events(node.postpone), gist([node.behavior, node.animation], "globals")


def _keys(nodes: Iterable[Node]) -> str:
    return " + ".join(label(node.key) for node in nodes)


def _events(patterns: Iterable[object]) -> str:
    return ", ".join(p.__name__ if isinstance(p, type) else label(p) for p in patterns)


def _settings(plan: Plan) -> dict[str, tuple[str, ...]]:
    return {
        "public": plan.public,
        "the data's fields": tuple(getattr(plan.data_class, "__match_args__", ())),
        "initial": (_keys(plan.nodes[0].initial),),
    }
