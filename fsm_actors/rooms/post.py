"""Delivers mail between rooms, and opens the rooms that have mail or that `keep_open` holds.

In a store, the sender's commit inserts a letter and the receiver's commit deletes it, so it is
handled exactly once. Each room has at most one delivery task, which waits for the receiver's commit
before it reads more letters. Any server may open a room that has no owner.
"""

from __future__ import annotations

import contextlib
import functools
import json
import logging
import math
from collections import defaultdict
from typing import TYPE_CHECKING

import trio

from ..engine import moving
from ..engine.engine import Phase
from ..errors import WorldBusy, WorldClosed
from ..kernel.inbox import Input
from ..values.errors import SaveError, reading
from .homes import Home, Letter
from .store import Pulse
from .stored import StoredHome

if TYPE_CHECKING:
    from .keeper import Keepers

_MOST_AT_ONCE = 1000  # letters in one round
_LONGEST_PAUSE = 60.0  # seconds before a room that keeps failing is tried again

logger = logging.getLogger("fsm_actors")


class Post:
    def __init__(self, keepers: Keepers) -> None:
        self._keepers, self._settings = keepers, keepers.settings
        # The waiting mail, if there is no store.
        self._boxes: defaultdict[str, list[Letter]] = defaultdict(list)
        self._being_served: set[str] = set()
        self._poisoned: set[str] = set()  # rooms that their own mail has ended
        # By room: the time of its last failure, and the pause after it.
        self._failures: dict[str, tuple[float, float]] = {}
        self._pulse, self._scope = Pulse(), trio.CancelScope()
        if self._settings.store is not None:
            self._settings.store.on_letters.append(self._pulse.wake)

    def collect_from(self, home: Home) -> None:
        engine = home.driver.engine
        engine.mail.take_abroad()
        # Run before the feeds' callbacks, so that a commit which a feed requests has this step's
        # mail.
        for callbacks in (engine.after_tick, engine.after_round):
            callbacks.insert(0, functools.partial(self.collect, home))

    def collect(self, home: Home) -> None:
        engine = home.driver.engine
        if engine.mail.abroad and not engine.errors:
            sent = engine.mail.take_abroad()
            letters = (
                Letter(room, to, moving.for_abroad(event, home.mark)) for _, room, to, event in sent
            )
            home.send(letters, self._carry)

    def note_failure(self, name: str) -> None:
        pause = self._failures.get(name, (0, 0.25))[1]
        self._failures[name] = trio.current_time(), min(2 * pause, _LONGEST_PAUSE)

    def try_again(self) -> None:
        """Forget all failures, because a reload may have mended their cause."""
        self._failures.clear()
        self._poisoned.clear()

    def stop(self) -> None:
        self._scope.cancel()

    async def run(self) -> None:
        with self._scope:
            async with trio.open_nursery() as nursery:
                while True:
                    wanted, now = await self._wanted(), trio.current_time()
                    recent = now - 2 * _LONGEST_PAUSE
                    self._failures = {n: f for n, f in self._failures.items() if f[0] > recent}
                    for name in wanted:
                        is_due = sum(self._failures.get(name, (-math.inf,))) <= now
                        if is_due and name not in self._being_served and name not in self._poisoned:
                            self._being_served.add(name)
                            nursery.start_soon(self._serve, name, name=f"mail for {name!r}")
                    await self._pulse.wait(has_work=bool(self._settings.store or self._boxes))

    def _carry(self, letter: Letter) -> None:
        self._boxes[letter.room].append(letter)
        self._pulse.wake()

    async def _wanted(self) -> list[str]:
        if (store := self._settings.store) is None:
            return list(self._boxes)
        with contextlib.suppress(OSError, SaveError):  # The store logs its own failures.
            kept_open = self._settings.keep_open is not None
            return await store.call(lambda: store.database.wanted(kept_open))
        return []

    async def _serve(self, name: str) -> None:
        # A process with no `setup`, such as a tool, must not create the room: it would be empty,
        # and the mail would be lost.
        create = self._settings.setup is not None or self._settings.store is None
        try:
            async with self._keepers.use(name, trio.WouldBlock, create):
                while await self._deliver_some(self._keepers[name].home):
                    self._pulse.wake()  # More may come just as this task ends.
        except (WorldBusy, WorldClosed, trio.WouldBlock):
            pass
        except Exception:  # The keeper has logged it, or another server must create the room.
            self.note_failure(name)
        finally:
            self._being_served.remove(name)

    async def _deliver_some(self, home: Home) -> bool:
        """Deliver one batch of letters. False if there was none to deliver."""
        if not isinstance(home, StoredHome):
            await trio.lowlevel.checkpoint()
            if has_any := home.name in self._boxes and _is_ready(home):
                _deliver(home, self._boxes.pop(home.name))
            return has_any
        log, letters = home.log, []
        assert log is not None
        found = await log.store.call(lambda: log.store.database.mail_for(log.lease, _MOST_AT_ONCE))
        if not found or not _is_ready(home):
            return False
        catalog = log.catalog
        for number, body in found:
            try:
                with reading(f"letter {number}"):
                    tree = json.loads(body)
                    actor = home.driver.engine.find(catalog.revive(tree["to"]))
                    chart = None if actor is None else actor.plan.name
                    letters.append(Letter(home.name, **catalog.revive(tree, chart)))
            except SaveError as error:
                if letters:
                    break
                logger.error("The mail for %s waits, as it cannot be read: %s", home.title, error)
                raise
        log.delivered.extend(number for number, _ in found[: len(letters)])
        _deliver(home, letters)
        if home.driver.engine.errors:
            logger.error("The mail for %s has ended it, and waits for new code.", home.title)
            self._poisoned.add(home.name)
        await log.flush()
        return True


def _is_ready(home: Home) -> bool:
    """Whether the room is open. Settles it first, so that no commit precedes the delivery."""
    driver = home.driver
    if driver.engine.phase is Phase.OPEN:
        driver.settle_now()
        driver.current_tick()
    return driver.engine.phase is Phase.OPEN


def _deliver(home: Home, letters: list[Letter]) -> None:
    driver, engine = home.driver, home.driver.engine
    engine.journal.begin()
    for _, to, foreign in letters:
        event = moving.from_abroad(foreign, home.mark)
        if (actor := engine.find(to)) is None:
            engine.dead_letter(event, to)
        else:
            engine.inbox.accept(Input(actor, event=event))
    driver.finish_now(driver.handle_input())
