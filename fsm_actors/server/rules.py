"""What a game's author has decided: who may join, and what clients may send and see."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import attrs

from ..chart.annotations import field_names
from ..errors import check_count, suggest
from ..formats.typed_values import check_class, make_instance
from ..kernel.mail import check_mail
from ..values.layout import is_frozen
from ..world.world import World

if TYPE_CHECKING:
    from ..chart.view import View
    from ..rooms.worlds import Worlds
    from ..world.ref import ActorRef

FeedOptions = Mapping[str, Any]

_UPDATES_PER_SECOND = 20  # unless `feed` has an `every`
_OF_A_VIEWER = {"radius", "sight", "private", "visible"}

logger = logging.getLogger("fsm_actors")


@attrs.frozen
class Player:
    """Someone who joins a `Game`.

    `id` is what `auth` returned, or is derived from a guest's token. `options` is the JSON object
    that the client gave to `connect`: read-only, with tuples for lists, and unchecked. `room` is
    the name of the room.
    """

    id: str
    options: Mapping[str, Any]
    room: str


class Rules:
    def __init__(
        self,
        setup: Callable[[World, str], object] | None,
        join: Callable[[World, Player], Any],
        leave: Callable[[World, Player, ActorRef[Any]], object] | None,
        auth: Callable[[str], Any] | None,
        accepts: Iterable[type | str],
        feed: FeedOptions | Callable[[World, ActorRef[Any]], FeedOptions] | None,
        seats: int | None,
        background: Callable[[Worlds, str], Awaitable[object]] | None,
    ) -> None:
        for name, function in {"setup": setup, "join": join, "leave": leave, "auth": auth}.items():
            if not callable(function) and (function is not None or name == "join"):
                raise TypeError(f"{name} is {function!r}. Pass a function.")
        if inspect.iscoroutinefunction(leave):
            raise TypeError("leave cannot be async. Send the actor an event that starts a task.")
        self.setup, self.join, self.leave, self.auth = setup, join, leave, auth
        self.background = background
        self.seats = None if seats is None else check_count(seats, "seats", least=1)
        self._feed = feed or {}
        if not callable(self._feed):
            inspect.signature(World.changes).bind(None, **_without_viewer(self._feed))
        if isinstance(accepts, str | type):
            raise TypeError(f"accepts is {accepts!r}. Pass a list.")
        self._accepts: dict[str, type | str] = {}
        for event in accepts:
            if not isinstance(event, str):
                _check_event_class(event)
            name = event if isinstance(event, str) else event.__name__
            if self._accepts.setdefault(name, event) != event:
                raise ValueError(f"accepts has two events named {name!r}. Rename one.")

    def make_event(self, name: str, fields: Mapping[str, object]) -> object:
        """The event that a client has sent. Raises `ValueError` with a reason for the client."""
        if (kind := self._accepts.get(name)) is None:
            hint = suggest(name[:80], self._accepts)
            raise ValueError(f"The server does not accept {name!r:.80}. {hint}")
        if isinstance(kind, str):
            if fields:
                raise ValueError(f"{name} is an event without fields.")
            return kind
        try:
            check_mail(event := make_instance(kind, fields))
        except TypeError as error:
            raise ValueError(str(error)) from None
        return event

    def feed_options(self, world: World, ref: ActorRef[Any]) -> dict[str, Any]:
        options = _without_viewer(self._feed(world, ref) if callable(self._feed) else self._feed)
        if callable(visible := options.get("visible")):
            options["visible"] = _hiding_on_error(visible)
        options.setdefault("every", max(1, round(world.tick_rate / _UPDATES_PER_SECOND)))
        return {"viewer": ref} | options if _OF_A_VIEWER & options.keys() else options


def _without_viewer(options: FeedOptions) -> dict[str, Any]:
    if "viewer" in options:
        raise TypeError("feed has a viewer. Leave it out: the viewer is the player's own actor.")
    return dict(options)


def _hiding_on_error(visible: Callable[[View, View], object]) -> Callable[[View, View], bool]:
    """Wrap `visible`, since an error in a feed would let one player's data end the room."""
    has_failed = False

    def guarded(viewer: View, other: View) -> bool:
        nonlocal has_failed
        try:
            return bool(visible(viewer, other))
        except Exception:
            if not has_failed:
                logger.exception("visible failed, so actor %s is hidden.", other.id)
            has_failed = True
            return False

    return guarded


def _check_event_class(cls: object) -> None:
    if not isinstance(cls, type) or field_names(cls) is None:
        raise TypeError(f"accepts holds {cls!r}. Pass attrs classes, dataclasses or strings.")
    check_class(cls)
    if field_names(cls) and not is_frozen(object.__new__(cls)):
        raise TypeError(f"accepts holds {cls.__name__}, which is mutable. Declare it frozen.")
