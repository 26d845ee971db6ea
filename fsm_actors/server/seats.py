"""The players of one open room (`Table`), and each connection's input and output (`Session`).

A *seat* is a dict that the engine keeps beside a player's actor, so it is committed, restored and
moved with that actor. It holds the number of the last input that was handled, and the answers that
the client may not have received. That is what makes each input count exactly once.
"""

from __future__ import annotations

import contextlib
import functools
import logging
import math
import time
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypedDict, cast

import trio

from ..errors import NoReply, WorldClosed
from ..formats.event_names import events_of
from ..kernel.inbox import Input
from ..kernel.outside import Ask, Command, Waiter
from ..values.files import to_json
from ..values.readable import readable
from ..world.changes import Feed
from ..world.ref import ActorRef
from ..world.reporting import report_now
from .protocol import VERSION, Goodbye, Hello, Sent
from .rules import Player

if TYPE_CHECKING:
    from ..kernel.actor import Actor
    from ..rooms.homes import Home
    from ..world.world import World
    from .limits import Limits
    from .rules import Rules

VACANT = "vacant"  # the label of a room that the matchmaker may fill
MATCH = "match-"  # begins the name of a room that the matchmaker has made

_ENDED = "Your actor has stopped. Connect again to join anew."
_CLOSED = "The room has closed."
_TAKEN_OVER = "You have joined from somewhere else."
_LOST = '"error":"The answer was lost in a restart or a move, but the event was taken."'

logger = logging.getLogger("fsm_actors")


class Seat(TypedDict):
    label: str  # the store's label by which this player's room is found
    player: str
    asked_for: str | None  # the room that the player named
    options: Any
    client: str  # the only client that may resume
    handled: int  # the number of that client's latest handled input
    answers: dict[str, str]  # by the ask's number: `"value":...` or `"error":...`, as JSON text
    is_away: bool
    has_left: bool


def label_of(player: str, asked_for: str | None) -> str:
    return f"player {to_json([player, asked_for])}"


class Table:
    """The seats of one open room."""

    def __init__(
        self, home: Home, world: World, rules: Callable[[], Rules], limits: Limits
    ) -> None:
        self.name, self.world, self.driver, self.log = home.name, world, home.driver, home.log
        self.rules, self.limits = rules, limits
        self.seats = cast("dict[Actor, Seat]", home.driver.engine.seats)
        self.sessions: dict[Actor, Session] = {}
        self.admitting = trio.Lock()
        self.open_asks: set[tuple[Actor, str, int]] = set()  # actor, client and the ask's number
        self.with_input: dict[Session, None] = {}  # sessions with input for the next round
        self._home = home
        self._away_since: dict[Actor, float] = {}
        self.driver.engine.before_round.append(self._note_handled)
        self.driver.clock.align()
        for actor in list(self.seats):
            self.note_presence(actor)

    @property
    def taken(self) -> int:
        return sum(not seat["has_left"] for seat in self.seats.values())

    @property
    def has_room(self) -> bool:
        return self.taken < (self.rules().seats or math.inf)

    @property
    def is_vacant(self) -> bool:
        """Whether the matchmaker may add a player: the room has matched players and a seat."""
        if self.rules().seats is None or not self.name.startswith(MATCH) or not self.has_room:
            return False
        return any(s["asked_for"] is None and not s["has_left"] for s in self.seats.values())

    def actor_of(self, player: str, asked_for: str | None) -> Actor | None:
        """The player's actor here, if it joined by naming `asked_for`, or if that is this room."""
        own = [actor for actor, seat in self.seats.items() if seat["player"] == player]
        exact = [actor for actor in own if self.seats[actor]["asked_for"] == asked_for]
        return next(iter(exact or (own if asked_for == self.name else ())), None)

    def seat(self, actor: Actor, player: str, hello: Hello) -> None:
        self.seats[actor] = Seat(
            label=label_of(player, hello.room),
            player=player,
            asked_for=hello.room,
            options=hello.options,
            client=hello.client,
            handled=0,
            answers={},
            is_away=False,
            has_left=False,
        )

    def note_presence(self, actor: Actor) -> None:
        """Update the seat, and tell the actor, after its player has connected or disconnected."""
        if (seat := self.seats.get(actor)) is None or self.driver.engine.closing:
            return
        is_away = actor not in self.sessions
        if is_away and not seat["has_left"]:
            self._away_since.setdefault(actor, time.monotonic())
        else:
            self._away_since.pop(actor, None)
        event = "player_away" if is_away else "player_back"
        if is_away != seat["is_away"] and event in events_of(actor.plan):
            self.driver.accept(Input(actor, event=event))
        seat["is_away"], seat["has_left"] = is_away, seat["has_left"] and is_away
        actor.touch()
        self.review()

    def review(self) -> None:
        """Update the room's labels, after its seats may have changed."""
        labels = self._home.own_labels
        labels.add(VACANT) if self.is_vacant else labels.discard(VACANT)
        if self.log is not None:
            self.log.note_labels()

    def pulse(self) -> None:
        """Dismiss players who have been away for too long. Called twice a second."""
        if self.driver.engine.closing:
            return
        for actor in self.seats.keys() - self.sessions.keys() - self._away_since.keys():
            # The actor has moved here, or its player never connected.
            if not self.seats[actor]["has_left"]:
                self.note_presence(actor)
        long_ago = time.monotonic() - self.limits.away_seconds
        for actor in [actor for actor, since in self._away_since.items() if since <= long_ago]:
            self.dismiss(actor)
        if self.is_vacant != (VACANT in self._home.own_labels):
            self.review()

    def dismiss(self, actor: Actor) -> None:
        """Call `leave` and free the seat, for a player who has left or been away for too long."""
        self._away_since.pop(actor, None)
        with contextlib.suppress(WorldClosed):
            self.driver.settle_now()  # `leave` must see what the player's last input did.
        if (seat := self.seats.get(actor)) is None or not self.driver.takes_calls(actor):
            return
        ref, leave = ActorRef[Any](self.driver, actor), self.rules().leave
        with self.in_one_commit(), contextlib.suppress(WorldClosed):
            try:
                player = Player(seat["player"], seat["options"], self.name)
                ref.stop() if leave is None else leave(self.world, player, ref)
            except Exception:
                logger.exception("leave failed for the %s, which stays.", actor)
            seat["has_left"] = True
            if seat["asked_for"] is None and self.rules().seats is not None:
                self.seats.pop(actor, None)  # The player's next connection gets a new match.
            actor.touch()
            self.driver.settle_now()
            self.review()

    def note_answer(self, key: tuple[Actor, str, int], seat: Seat, ask: Waiter) -> None:
        """Keep an ask's answer in the seat, and send it if the player is connected.

        This runs in the turn that answers, so the answer is committed with that turn. For a
        postponed ask, the asking connection may have ended by then.
        """
        (actor, client, number), engine = key, self.driver.engine
        self.open_asks.remove(key)
        if engine.closing or seat["client"] != client or str(number) not in seat["answers"]:
            return
        try:
            text = f'"value":{to_json(readable(ask.result()))}'
        except NoReply:
            text = '"error":"The event was handled, and got no reply."'
        except Exception:  # The error is for the server's log, and not for a player.
            text = '"error":"The actor crashed or stopped."'
        seat["answers"][str(number)] = text
        if (session := self.sessions.get(actor)) is not None:
            session.answer(client, number)

    def in_one_commit(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext() if self.log is None else self.log.held()

    def row_seen(self) -> int:
        return 0 if self.log is None else self.log.row_seen()

    def _note_handled(self) -> None:
        """Runs as a round begins, so that inputs' numbers are committed with their effects."""
        sessions, self.with_input = self.with_input, {}
        for session in sessions:
            session.note_handled()


class Session:
    """One connection of a seated player. Its listener is woken when `messages` may have more."""

    def __init__(self, table: Table, actor: Actor, hello: Hello, token: str | None) -> None:
        seat, earlier = table.seats[actor], table.sessions.get(actor)
        if hello.is_resuming and seat["client"] != hello.client:
            raise Goodbye(_TAKEN_OVER)
        # A newer hello was admitted first.
        if earlier is not None and earlier.began > hello.heard_at:
            raise Goodbye(_TAKEN_OVER)
        self.began: float = hello.heard_at
        self._take_place(table, actor)
        # Once the actor has stopped, the log row that holds its end.
        self._last_row: int | None = None
        self._wake: Callable[[], object] = lambda: None
        self._goodbye: Goodbye | None = None
        self._client, table.sessions[actor] = hello.client, self
        if earlier is not None:
            # If both connections are one client's, this hello may be the stale one. So that client
            # is told to retry.
            earlier.end(Goodbye(_TAKEN_OVER, retry=seat["client"] == hello.client))
        if seat["client"] != hello.client:
            seat["client"], seat["handled"] = hello.client, 0
            seat["answers"].clear()
        table.note_presence(actor)
        self._accepted, self._confirmed, self._told = seat["handled"], 0, -1
        # Messages, each with the log row that it waits for.
        self._queue: deque[tuple[int, str]] = deque()
        self._refused: list[int] = []  # refused asks, to answer once their numbers count as handled
        self._greeting = {"token": token} if token else {}
        self._greet()

    def listen(self, wake: Callable[[], object]) -> None:
        self._wake = wake

    # Input.

    @property
    def has_room(self) -> bool:
        return self._table.driver.engine.inbox.has_room(self._actor) or self._goodbye is not None

    def take(self, sent: Sent) -> None:
        """Put one input into the inbox, unless it is a repeat. Raises `Goodbye` for a gap."""
        table, actor, number = self._table, self._actor, sent.number
        if number <= self._accepted or self._goodbye or actor.stopped or actor.stop_requested:
            return
        if not table.driver.takes_calls(actor):
            raise Goodbye(_CLOSED, retry=True)
        if number != self._accepted + 1:
            raise Goodbye(f"Input {self._accepted + 1} is missing. Number them 1, 2, 3 and so on.")
        ask, answers = None, self._seat["answers"]
        if sent.open_asks is not None:
            for received in answers.keys() - map(str, sent.open_asks):
                del answers[received]
            answers[str(number)] = _LOST
        try:
            event = table.rules().make_event(sent.event, sent.fields)
        except ValueError as error:
            item = Input(actor, Command.LOOK_AGAIN)  # A round must still run, to count this input.
            if sent.open_asks is None:
                self._say(to_json({"refused": number, "error": str(error)}), is_news=False)
            else:
                answers[str(number)] = f'"error":{to_json(str(error))}'
                self._refused.append(number)
        else:
            if sent.open_asks is not None:
                table.open_asks.add(key := (actor, self._client, number))
                ask = Ask(event, functools.partial(table.note_answer, key, self._seat))
            item = Input(actor, Command.EVENT, event, ask)
        self._accepted, table.with_input[self] = number, None
        is_urgent = sent.open_asks is not None
        (table.driver.accept if is_urgent else table.driver.accept_by_next_tick)(item)

    def note_handled(self) -> None:
        self._seat["handled"] = self._accepted
        self._actor.touch()
        self._mark()
        while self._refused:
            self.answer(self._client, self._refused.pop(0))

    def _mark(self) -> None:
        """Note which log row must be committed before the handled input can be confirmed."""
        try:
            row = self._table.row_seen()
        except WorldClosed:
            return
        if self._marks and self._marks[-1][0] == row:
            self._marks.pop()
        self._marks.append((row, self._seat["handled"]))

    def answer(self, client: str, number: int) -> None:
        if client == self._client and (text := self._seat["answers"].get(str(number))):
            self._say(f'{{"answer":{number},{text}}}')

    # Output.

    def messages(self) -> list[str]:
        """The messages to send now, which no kill can undo. Raises `Goodbye` after the last."""
        try:
            found = self._ready()
        except WorldClosed:
            found = []
            self.end(Goodbye(_CLOSED, retry=True))
        if not found and self._goodbye is not None:
            raise self._goodbye
        return found

    def pulse(self) -> str:
        """A message that shows the server is alive, and confirms input that changed no view."""
        self._told = self._confirm()
        return f'{{"handled":{self._told}}}'

    def _ready(self) -> list[str]:
        found, queue, actor = list[str](), self._queue, self._actor
        if self._goodbye is not None:
            return found
        while queue and self._has_committed(queue[0][0]):
            found.append(queue.popleft()[1])
            self._is_greeted = True
        if not self._is_greeted:
            return found
        if actor.stopped and actor.is_newcomer() and self._last_row is None:
            report_now(self._table.driver.engine)
            self._last_row = self._table.row_seen()
        try:
            while True:
                text = self._feed.receive_nowait().json
                if (handled := self._confirm()) != self._told:
                    self._told, text = handled, f'{{"handled":{handled},{text[1:]}'
                found.append(text)
        except trio.WouldBlock:
            self._feed.when_ready(self._wake)
        except trio.EndOfChannel:
            if self._table.driver.engine.closing:
                raise self._table.driver.engine.closed_error() from None
        is_over = self._last_row is not None and self._has_committed(self._last_row)
        if is_over and not queue and self._feed.is_empty:
            found.append(self.pulse())
            self.end(Goodbye(_ENDED))
        return found

    def _has_committed(self, row: int) -> bool:
        if (log := self._table.log) is None or log.has_committed(row):
            return True
        log.request(row, self._wake)
        return False

    def _confirm(self) -> int:
        log, marks = self._table.log, self._marks
        while marks and (log is None or marks[0][0] <= log.last_committed):
            self._confirmed = marks.popleft()[1]
        return self._confirmed

    def _say(self, text: str, is_news: bool = True) -> None:
        """Queue a message. If `is_news`, it waits until the room's present state is committed."""
        with contextlib.suppress(WorldClosed):
            self._queue.append((self._table.row_seen() if is_news else 0, text))
        self._wake()

    def _greet(self) -> None:
        table, seat = self._table, self._seat
        wrap = table.driver.engine.options.wrap
        welcome = {
            "welcome": VERSION,
            "room": table.name,
            "me": str(self._actor.id),
            "player": seat["player"],
            "handled": seat["handled"],
            "tick_rate": table.world.tick_rate,
            "every": self._every,
            "wrap": wrap and list(wrap),
            "message_size": readable(float(table.limits.message_size)),
        }
        self._is_greeted = False
        self._say(to_json(welcome | self._greeting))
        self._mark()
        for number in [int(key) for key in seat["answers"]]:
            # The ask was stored but never handled, so the client resends it.
            if number > seat["handled"]:
                del seat["answers"][str(number)]
            elif (self._actor, self._client, number) not in table.open_asks:
                self.answer(self._client, number)

    # Coming and going.

    def _take_place(self, table: Table, actor: Actor) -> None:
        ref = ActorRef[Any](table.driver, actor)
        options = table.rules().feed_options(table.world, ref)
        self._feed = cast("Feed", table.world.changes(**options))
        self._table, self._actor, self._seat = table, actor, table.seats[actor]
        self._every: int = options["every"]
        # Log rows, each with the last input that it covers.
        self._marks: deque[tuple[int, int]] = deque()

    def follow(self, table: Table, twin: Actor) -> None:
        """Switch to the room that the actor has moved to.

        Both rooms are committed together, so it is enough to wait for the new room's log.
        """
        self._feed.close()
        del self._table.sessions[self._actor]
        try:
            self._take_place(table, twin)
        except Exception:
            logger.exception("No feed could be opened for the %s.", twin)
            return self.end(Goodbye("The server failed. Its log says why."))
        table.sessions[twin], unsent = self, list(self._queue)
        self._queue.clear()
        self._greet()
        for _, text in unsent:
            if text.startswith('{"refused"'):  # `_greet` has resent the answers, from the seat.
                self._say(text, is_news=False)

    def end(self, goodbye: Goodbye | None = None) -> None:
        """End the session. If this is called again, the first goodbye stands."""
        self._goodbye = self._goodbye or goodbye or Goodbye("The connection has ended.", retry=True)
        self._feed.close()
        if self._table.sessions.get(self._actor) is self:
            del self._table.sessions[self._actor]
            self._table.note_presence(self._actor)
        self._wake()

    def leave(self) -> None:
        if self._goodbye is None:
            self.end(Goodbye("You have left."))
            self._table.dismiss(self._actor)
