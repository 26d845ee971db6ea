"""One picture of a world, and of its chosen actor, as the page draws it."""

from __future__ import annotations

import base64
import itertools
import math
import sys
import weakref
from array import array
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from ..chart.ids import ActorId
from ..diagrams.captions import key_text
from ..kernel.links import Kinds, outside_links
from ..simulation.scenes import MOST_LINES, has_links, link_rows, needs_layout
from ..values.readable import readable
from .diagram import chart_part
from .history import KEPT
from .portrait import describe_mail, describe_state, name_of, state_text
from .reasons import describe_entry, link_to

if TYPE_CHECKING:
    from ..chart.configuration import Configuration
    from ..chart.events import Key
    from ..chart.plan import Node
    from ..kernel.actor import Actor
    from ..maps.layout import LinkLayout
    from .history import Diary, History
    from .map_feed import MapFeed

Part = dict[str, Any]

_MOST_LISTED = 40
_MOST_GROUPS = 8  # how many distinct sets of tags get a color


class _Web(NamedTuple):
    """A world's links, cached until the links or the actors change."""

    version: object
    links: dict[tuple[ActorId, ActorId], Kinds]
    lines: str  # packed pairs of indexes into the roster
    places: list[tuple[float, float]]  # a layout, if the actors have no positions


class Painter:
    """Makes frames. It outlasts rewinds and restarts, so that colors and layouts stay the same."""

    def __init__(self) -> None:
        # A state's number is its color. It is kept here so that it survives a reload of the page.
        self._states: dict[tuple[str, str, str], int] = {}
        self._groups: dict[tuple[Key, ...], int] = {}
        self._feed: MapFeed | None = None
        self._layout: LinkLayout | None = None
        self._webs: weakref.WeakKeyDictionary[History, _Web] = weakref.WeakKeyDictionary()

    def forget_map(self) -> None:
        self._feed = self._layout = None

    def prepare(self, history: History) -> None:
        """Does the slow, one-time work, so that it is not counted in a frame's cost."""
        if history.engine.map is not None and self._feed is None:
            from .map_feed import MapFeed  # which needs NumPy

            self._feed = MapFeed(history.engine.map)
        if self._layout is None and needs_layout(history.engine, actors := history.running()):
            self._web(history, actors)  # lays out the linked actors

    def paint(self, history: History, latest: History, asked: Mapping[str, str]) -> Part:
        """A frame of `history`'s world. `latest` is the history of the present.

        `asked` is the page's query: its choices, and the keys of the parts that it already has.
        """
        actors, places = history.running(), history.engine.map
        kinds, legend = self._sort(actors)
        web = self._web(history, actors)
        if places is None or self._feed is None:
            frame = _crowd(web.places or map(_position, actors), kinds)
        else:
            frame = self._feed.crowd(places, actors, kinds)
            frame["map"] = self._feed.news(places, asked)
        key = f"{hash(tuple(actor.id for actor in actors)):x}"
        frame |= legend | {"roster_key": key, "links": web.lines}
        totals = history.engine.endings.totals.items()
        frame["ended"] = sorted((chart, state, n) for (chart, state, tag), n in totals if not tag)
        if asked.get("roster") != key:
            frame["roster"] = [[str(actor.id), actor.name] for actor in actors]
        if "find" in asked:
            frame["found"] = _found(history, asked["find"])
        if (diary := look_up(history, asked.get("actor", ""))) is not None:
            frame["actor"] = _portrait(diary, history, latest) | self._whereabouts(diary, history)
            frame["actor"] |= _links_of(diary.actor, web, history)
            chart = chart_part(diary.actor.plan).content
            frame["actor"]["chart_key"] = chart["key"]
            if asked.get("chart") != chart["key"]:
                frame["chart"] = chart
        return frame

    def _web(self, history: History, actors: list[Actor]) -> _Web:
        if not has_links(engine := history.engine):
            return _Web(None, {}, "", [])
        revisions = [(actor.id, actor.ties and actor.ties.revision) for actor in actors]
        version = revisions, engine.inbox.done, len(engine.links.requests)
        if (web := self._webs.get(history)) is None or web.version != version:
            links, places = outside_links(engine), []
            rows = link_rows(links, actors)
            if needs_layout(engine, actors):
                import numpy as np

                from ..maps.layout import LinkLayout

                self._layout = self._layout or LinkLayout()
                pairs = np.array(rows, np.intp).reshape(-1, 2)
                places = self._layout.place([actor.id for actor in actors], pairs).tolist()
            lines = _pack(array("I", rows[: 2 * MOST_LINES]))
            web = self._webs[history] = _Web(version, links, lines, places)
        return web

    def _sort(self, actors: list[Actor]) -> tuple[list[int], Part]:
        """Groups the actors into kinds by state and tags. Returns each one's kind, and a legend."""
        known: dict[tuple[Configuration, int | None], int] = {}
        states, groups = self._states, self._groups
        for tags in dict.fromkeys(actor.tags for actor in actors):
            if tags and len(groups) < _MOST_GROUPS:
                groups.setdefault(tags, len(groups))
        kinds = [known.setdefault((a.config, groups.get(a.tags)), len(known)) for a in actors]
        return kinds, {
            "kinds": [
                [states.setdefault(_state(leaf), len(states)) for leaf in config.leaves]
                for config, _ in known
            ],
            "states": list(states),
            "group_of_kind": [group for _, group in known],
            "groups": ["/".join(map(key_text, tags)) for tags in groups],
        }

    def _whereabouts(self, diary: Diary, history: History) -> Part:
        actor, radius = diary.actor, diary.radius if math.isfinite(diary.radius) else 0
        if history.engine.map is not None and self._feed is not None:
            found = self._feed.whereabouts(history.engine.map, actor, diary.goal, radius)
        else:
            x, y = _position(actor)
            found = {"spot": [x, y], "radius": float(radius)} if math.isfinite(x + y) else {}
        return {"spot": found.get("spot")} if actor.id in history.stopped else found


def _state(leaf: Node) -> tuple[str, str, str]:
    """The names of a leaf's chart, of the leaf, and of its region."""
    line = [leaf, *leaf.ancestors]
    region = next((node for node in line if node.parent and node.parent.parallel), None)
    return leaf.plan.name, key_text(leaf.key), "" if region is None else key_text(region.key)


def _position(actor: Actor) -> tuple[float, float]:
    if "x" in (public := actor.plan.public) and "y" in public:
        try:
            return float(actor.data.x), float(actor.data.y)
        except (TypeError, ValueError, AttributeError):  # The data of a crashed actor may be bad.
            pass
    return math.nan, math.nan


def _crowd(places: Iterable[tuple[float, float]], kinds: list[int]) -> Part:
    """The actors as packed float32 triples of x, y and kind, since there may be many."""
    packed = array("f")
    for place, kind in zip(places, kinds, strict=True):
        packed.extend((*place, kind))
    return {"crowd": _pack(packed)}


def _pack(numbers: array[Any]) -> str:
    if sys.byteorder == "big":
        numbers.byteswap()
    return base64.b64encode(numbers).decode()


def _links_of(actor: Actor, web: _Web, history: History) -> Part:
    who = actor.id
    links = [(b if a == who else a, kinds) for (a, b), kinds in web.links.items() if who in (a, b)]
    listed = [
        _listed(diary.actor) | {"kind": ", ".join(kind or "link" for kind in kinds)}
        for other, kinds in sorted(links)[:_MOST_LISTED]
        if (diary := history.find(other))
    ]
    return {"links": sorted(listed, key=lambda link: link["kind"]), "link_count": len(links)}


def _portrait(diary: Diary, history: History, latest: History) -> Part:
    actor, entries = diary.actor, diary.entries()
    crash = next((entry for entry in entries if entry.kind == "crashed"), None)
    has_crashed = crash is not None and actor.reason == "crashed"
    state = crash.detail.state if crash and has_crashed else describe_state(actor)
    # In the past, the actor's later entries are listed too, unless some have been dropped.
    tick, later = history.engine.time.tick, latest is not history and latest.find(actor.id)
    coming = [entry for entry in later.entries() if entry.tick > tick] if later else []
    if later and len(later.moves) == KEPT and later.moves[0].tick > tick + 1:
        coming = []
    return state | {
        "id": str(actor.id),
        "name": name_of(actor),
        "chart": actor.plan.name,
        "tags": readable(actor.tags),
        "ended": actor.reason if actor.stopped else None,
        "since": history.since,
        "history": [
            *(describe_entry(entry, actor.plan, latest) | {"coming": True} for entry in coming),
            *(describe_entry(entry, actor.plan, history) for entry in entries),
        ],
        "data": [
            field | {"actor": link_to(field.get("actor"), history)} for field in state["data"]
        ],
        "waiting": [
            line | {"sender": link_to(line.get("sender"), history)}
            for line in describe_mail(actor) + state["waiting"]
        ],
    }


def parse_id(text: object) -> ActorId | None:
    try:
        return ActorId(int(str(text), 0))
    except ValueError:
        return None


def look_up(history: History, text: str) -> Diary | None:
    """Finds an actor's diary by id or name. A name prefers the running actor, then the latest."""
    if not text:
        return None
    if (who := parse_id(text)) is not None and (diary := history.find(who)):
        return diary
    if (actor := history.engine.names.get(text)) is not None:
        return history.find(actor.id)
    gone = [*history.survivors.values(), *reversed(history.stopped.values())]
    return next((diary for diary in gone if diary.actor.name == text), None)


def _found(history: History, text: str) -> Part:
    stopped = [
        _listed(actor) | {"tick": history.stopped[actor.id].moves[-1].tick}
        for actor in _matching((d.actor for d in reversed(history.stopped.values())), text)
    ]
    running = list(map(_listed, _matching(history.running(), text)))
    exact = look_up(history, text)
    return {
        "running": running,
        "stopped": stopped,
        "exact": exact and str(exact.actor.id),
        "is_cut": _MOST_LISTED in (len(running), len(stopped)),
    }


def _matching(actors: Iterable[Actor], text: str) -> Iterator[Actor]:
    words = text.casefold().split()

    def fits(actor: Actor) -> bool:
        tags = " ".join([*map(key_text, actor.tags), *_public_texts(actor)])
        about = f"{name_of(actor)} {actor.id} {actor.plan.name} {state_text(actor)} {tags}"
        return all(word in about.casefold() for word in words)

    return itertools.islice(filter(fits, actors) if words else actors, _MOST_LISTED)


def _listed(actor: Actor) -> Part:
    about = ", ".join([*_public_texts(actor)[:1], state_text(actor)])
    return {"id": str(actor.id), "name": name_of(actor), "state": about}


def _public_texts(actor: Actor) -> list[str]:
    """The actor's public text fields, such as a nickname, by which a user may know it."""
    values = (getattr(actor.data, name, None) for name in actor.plan.public)
    return [value[:40] for value in values if isinstance(value, str) and value]
