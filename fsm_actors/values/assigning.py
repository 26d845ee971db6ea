"""`ref.set`: changes an actor's fields from outside, all of them or none."""

from __future__ import annotations

from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

from ..errors import suggest


def assign(
    data: Any, fields: Mapping[str, object], check: Callable[[], object]
) -> dict[str, object]:
    """Assign the fields, and return their old values. If that or `check` raises, all is undone."""
    if isinstance(data, MutableMapping):
        known, get, put = list(data), data.__getitem__, data.__setitem__
    else:
        known = [name for name in dir(data) if name[:2] != "__"]
        get, put = data.__getattribute__, data.__setattr__
    for name in fields:
        if name not in known:
            raise AttributeError(f"The data has no field {name!r}. {suggest(name, known)}")
    before = {}
    try:
        for name, value in fields.items():
            old = get(name)
            put(name, value)
            before[name] = old
        check()
    except Exception:
        for name, old in reversed(before.items()):
            put(name, old)
        raise
    return before
