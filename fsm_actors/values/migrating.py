"""Help for the `migrate` functions that users write."""

import ast
import re
from collections.abc import Callable
from typing import Any

from ..chart.events import Key
from ..chart.names import key_name
from .files import Document

# In the name of a row: "from ['a', 'b'] on Damage to ['c']".
_LIST_OF_STATES = re.compile(
    r"""\b(from|to) (\[(?:(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?:, )?)*\])"""
)


def rename_state(save: Document, chart: str, old: Key, new: Key) -> None:
    """For a `migrate` function: rename a state wherever the actors of that chart mention it."""
    before, after = key_name(old), key_name(new)

    def name(key: Any) -> Any:
        return after if key == before else key

    def in_list(found: re.Match[str]) -> str:
        keys = list(map(name, ast.literal_eval(found[2])))
        return f"{found[1]} {sorted(keys) if found[1] == 'from' else keys}"

    def row(text: str) -> str:
        return _LIST_OF_STATES.sub(in_list, text) if text.startswith("from ") else text

    def in_rows(owner: Document) -> None:
        for part in owner.keys() & {"timers", "clocks", "cooldowns"}:
            _rename_keys(owner, part, row)

    for entry in save.get("charts", {}).get(chart, ()):
        entry[:2] = map(row, entry[:2])
    for actor in save["actors"]:
        if actor["chart"] != chart:
            continue
        in_rows(actor)
        for owner in (actor, *actor.get("suspended", ())):
            for visit in _rename_keys(owner, "states", name) if "states" in owner else ():
                visit["previous"] = name(visit["previous"])
                visit["way_back"] = list(map(name, visit["way_back"]))
                in_rows(visit)
        for entry in (*actor.get("postponed", ()), *actor.get("suspended", ())):
            entry.update({part: name(entry[part]) for part in entry.keys() & {"by", "under"}})
        shown = actor["shown"]["states"] if isinstance(actor.get("shown"), dict) else []
        lists = actor.get("tasks", []), actor.get("spawn_state", []), shown
        for names in (*actor.get("history", ()), *lists):
            names[:] = map(name, names)


def _rename_keys(owner: Document, part: str, rename: Callable[[str], str]) -> list[Any]:
    """Returns the values. A dict with a key that starts with $ is stored as a list of pairs."""
    pairs = [[rename(key), value] for key, value in owner[part].get("$dict") or owner[part].items()]
    is_awkward = any(key.startswith("$") for key, _ in pairs)
    owner[part] = {"$dict": pairs} if is_awkward else dict(pairs)
    return [value for _, value in pairs]
