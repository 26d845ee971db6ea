"""What the coordinator and its shards say to each other. Each order gets one reply."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import attrs

if TYPE_CHECKING:
    from ..chart.events import Key
    from ..chart.ids import ActorId, Address
    from ..chart.plan import Plan
    from ..engine.description import Described
    from ..kernel.counts import Ending
    from ..kernel.options import Options
    from ..kernel.views import Shown
    from ..kernel.watches import Departure, Message, Request
    from .regions import Region

# All that a view is made of: id, chart, name, tags and what the actor shows. Hundreds cross a
# border in each tick, and a bare tuple is pickled much faster than one with names.
ViewParts: TypeAlias = "tuple[int, Plan, str | None, tuple[Key, ...], Shown | None]"


class Reading(NamedTuple):
    """All that outside code can read of an actor."""

    view: ViewParts
    mask: int  # its active states
    data: object


@attrs.frozen
class Interest:
    """Whose views a shard needs: all within `margin` of its region, and those in `addresses`."""

    margin: float = 0.0
    addresses: frozenset[Address] = frozenset()
    everyone: bool = False


# Orders.


@attrs.frozen
class Start:
    """Create a shard with these actors. The reply is a `Report`."""

    number: int
    regions: list[Region]
    options: Options
    tick: int
    counts_transitions: bool
    map: dict[str, Any] | None  # the map's doors and layers, which no longer change
    actors: list[Described]


@attrs.frozen
class Step:
    """Take in what the others reported, and tick. The reply is a `Report`."""

    until: int
    interests: list[Interest]
    parcels: list[bytes]
    mail: list[Message]
    children_known: bool  # whether outside code has seen children, and may hold refs to them


@attrs.frozen
class Show:
    """Asks for the views that another shard needs. The reply is a packed list of `ViewParts`."""

    asker: int
    need: Need


@attrs.frozen
class Answer:
    """The views for a `Need`. The shard then goes on with the order that it was carrying out."""

    views: list[bytes]


@attrs.frozen
class Describe:
    """The reply is each actor `Described`, packed."""

    watchers: dict[ActorId, set[ActorId]]


@attrs.frozen
class Count:
    """The reply is how many actors there are, by chart, mask and tags."""


@attrs.frozen
class Look:
    """The reply is a `Reading` of each actor."""


@attrs.frozen
class Close:
    """Run the exit hooks. The reply is `Closed`."""


# Replies.


@attrs.frozen
class Need:
    """A hook waits for views that its shard lacks, as they were when `tick` ended."""

    tick: int
    interest: Interest


@attrs.frozen(kw_only=True)
class Report:
    """What a shard's latest tick means for the other shards and for the coordinator."""

    parcels: dict[int, bytes]  # for each other shard: views, and the actors that move there
    mail: list[Message]  # for actors that are not here, or are about to leave
    watches: list[Request]
    departures: list[Departure]
    last_readings: list[Reading]  # of stopped actors to which outside code may hold a ref
    homes: dict[int, int]  # the shard of each actor that is new or moving, by id
    interest: Interest
    next_needed_tick: int | None
    transitions: Counter[str]
    endings: dict[Ending, int]
    plans: list[Plan]
    log: list[tuple[int, str]]


@attrs.frozen
class Closed:
    """The shard's world has ended: as ordered, or because of `errors`, each with its actor's id."""

    errors: list[tuple[int, Exception]]
    log: list[tuple[int, str]]


@attrs.frozen
class Broken:
    """The shard cannot go on, and no hook is to blame."""

    error: Exception
