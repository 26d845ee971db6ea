"""A history's entries in words: what happened, and which transition, hook or event did it."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ..chart.chart import definition_of
from ..chart.events import matches
from ..diagrams.captions import key_text
from .diagram import file_and_line, row_id, row_text
from .portrait import name_of
from .values import brief, short_id

if TYPE_CHECKING:
    from ..chart.configuration import Configuration
    from ..chart.ids import ActorId
    from ..chart.plan import Plan, Row
    from .history import Entry, Heard, History, Refusal, Request

Words = dict[str, Any]

_ARROW = "\N{RIGHTWARDS ARROW}"
_VIA = {
    "mail": "",
    "watch": "",
    "outside": "from outside",
    "raised": "raised by itself",
    "scheduled": "as scheduled",
    "postponed": "postponed earlier",
    "map": "from the map",
}
_ENDS = {
    "finished": "in a final state",
    "stopped": "by me.stop or ref.stop",
    "crashed": "by a crash",
    "moved": "by a move to another world",
}


def link_to(who: ActorId | None, history: History) -> Words | None:
    if who is None:
        return None
    diary = history.find(who)
    return {"id": str(who), "name": name_of(diary.actor) if diary else f"actor {short_id(who)}"}


def headline(entry: Entry) -> str:
    if (route := entry.route) is not None:
        source = "" if route.source is None else key_text(route.source)
        return f"{source} {_ARROW} {key_text(route.target.key)}".lstrip()
    return row_text(entry.row) if entry.row is not None and entry.kind == "row" else entry.kind


def describe_entry(entry: Entry, plan: Plan, history: History) -> Words:
    """`plan` is the actor's present plan. Transitions from before a reload are not highlighted."""
    words: Words = {
        "key": entry.serial,
        "tick": entry.tick,
        "time": "" if entry.time is None else f"at {entry.time:.3f} s",
        "kind": "move" if entry.route else "stay" if entry.kind == "row" else entry.kind,
        "what": headline(entry),
        "count": entry.count,
        "heard": entry.heard and _describe_heard(entry.heard, history),
        "changes": [f"{n} {_text(old)} {_ARROW} {_text(new)}" for n, old, new in entry.changes],
        "causes": [],
    }
    causes = words["causes"]
    match entry.kind:
        case "start":
            causes.append({"text": "started" if entry.detail is None else "spawned by"})
            causes[0]["actor"] = link_to(entry.detail, history)
        case "request":
            causes.append(_describe_request(entry.detail, entry.row, plan))
        case "unhandled":
            assert entry.heard is not None
            config, refusals = entry.detail
            causes += _describe_refusals(entry.heard.event, config, refusals, plan)
        case "set":
            causes.append({"text": "by ref.set, from outside"})
        case "stopped":
            causes.append({"text": _ENDS.get(entry.detail, entry.detail)})
        case "crashed":
            crash = entry.detail
            data = ", ".join(f"{field['name']} = {field['text']}" for field in crash.state["data"])
            words |= {"what": f"crashed: {crash.summary}", "traceback": crash.traceback}
            words["changes"] = [f"in {crash.state['state']}" + (data and f", with {data}")]
    if entry.row is not None and entry.kind != "request":
        causes.append(_describe_row(entry.row, plan, _values(entry.seen)))
    return words


def _describe_heard(heard: Heard, history: History) -> Words:
    sender = link_to(heard.sender, history)
    return {"event": brief(heard.event), "via": _VIA[heard.via], "sender": sender}


def _describe_row(row: Row, plan: Plan, note: str) -> Words:
    return {
        "text": row_text(row),
        "note": note,
        "place": file_and_line(row.place),
        "row": row_id(row) if row.source.plan is plan else None,
    }


def _describe_request(request: Request | None, row: Row | None, plan: Plan) -> Words:
    if request is None:
        return {"text": "change_state"}
    hook, node, code, line = request
    if row is not None:
        cause = _describe_row(row, plan, "") | {"text": f"change_state in {row_text(row)}"}
    else:
        place = definition_of(node.plan.chart).states[node.key].place if node.parent else ""
        cause = {
            "text": f"change_state in {hook} of {key_text(node.key)}",
            "place": file_and_line(place),
            "state": node.index if node.plan is plan else None,
        }
    if code is not None:
        cause["place"] = f"{os.path.basename(code.co_filename)}:{line}"
        if row is None or code is not getattr(row.do, "__code__", None):
            cause["note"] = f"({code.co_qualname})"
    return cause


def _describe_refusals(
    event: object, config: Configuration, refusals: list[Refusal], plan: Plan
) -> list[Words]:
    if refusals:
        return [_describe_row(each.row, plan, _why_not(each)) for each in refusals]
    nodes = config.nodes[0].plan.nodes
    takers = [key_text(n.key) for n in nodes[1:] if any(matches(r.on, event) for r in n.rows)]
    where = " + ".join(key_text(leaf.key) for leaf in config.leaves)
    others = f"(only in {', '.join(takers)})" if takers else "(nor in any other state)"
    return [{"text": f"no row for it in {where}", "note": others}]


def _why_not(refusal: Refusal) -> str:
    row, opens_in, seen = refusal
    if opens_in > 0:
        return "refused: used up" if opens_in == math.inf else f"refused: {opens_in:.2f} s too soon"
    # With weights, PREVIOUS or RESUME, the condition may have held and no target been found.
    may_be_lost = any(choice.targets is None or choice.weight is not None for choice in row.choices)
    if row.when is None:
        return "refused: it has nowhere to go"
    reason = "its condition is false" + (", or it has nowhere to go" if may_be_lost else "")
    return f"refused: {reason}" + (f", {_values(seen)}" if seen else "")


def _values(seen: Iterable[tuple[str, object]]) -> str:
    text = ", ".join(f"{name} = {_text(value)}" for name, value in seen)
    return text and f"with {text}"


def _text(kept: object) -> str:
    return kept if isinstance(kept, str) else brief(kept)
