"""Finds what would spoil a world's save long before the save is due, by making one in memory."""

from __future__ import annotations

import itertools
import logging
import re
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import trio

from ...engine.description import describe_world
from ...values.errors import SaveError, reading
from ...values.likeness import check_all_alike
from ...values.plain import encode_owned

if TYPE_CHECKING:
    from ...kernel.inbox import Input
    from ...values.files import Document
    from ..driver import Driver
    from ..saving import Catalog

LEAST_SECONDS_BETWEEN_CHECKS = 2.0
_SHARE = 0.02  # of the time, at most
_ACTORS_AT_A_TIME = 50

logger = logging.getLogger("fsm_actors")


class SaveCheck:
    def __init__(self, driver: Driver, title: str, catalog: Catalog | None = None) -> None:
        """`title` names the world in warnings. With `catalog`, the save must also load from it."""
        self._driver, self._title, self._catalog = driver, title, catalog
        self.pause = LEAST_SECONDS_BETWEEN_CHECKS
        self._last_at = time.perf_counter()
        self._checked: object = None
        self._reported: set[str] = set()
        self._vetted: set[object] = set()

    def require(self) -> None:
        """For a world that has just been set up, where stopping loses nothing."""
        for problem in filter(None, self._problems()):
            if not isinstance(problem, SaveError):
                problem.add_note(f"{self._title} is to be saved, so this was checked after setup.")
                raise problem
            self.report(problem)  # The save can be made, and will load once the code is mended.

    @property
    def is_due(self) -> bool:
        return time.perf_counter() >= self._last_at + self.pause

    async def warn(self) -> None:
        """Only warns, since the value may be gone by the save. The world runs on meanwhile."""
        engine = self._driver.engine
        if self._checked == (progress := (engine.time.tick, engine.inbox.accepted)):
            return
        self._checked = None if engine.busy or engine.inbox.pending else progress
        problems = self._problems()
        while some := list(itertools.islice(problems, _ACTORS_AT_A_TIME)):
            for problem in filter(None, some):
                self.report(problem)
            await trio.lowlevel.checkpoint()

    def warn_of_missing_charts(self) -> None:
        """The part of the check that is quick enough to come just before a save."""
        if self._catalog is not None:
            for name in sorted({plan.name for plan in self._driver.plans_in_use()}):
                try:
                    self._catalog.chart(name)
                except SaveError as error:
                    self.report(error)

    def vet(self, item: Input, tree: Document) -> None:
        """Warns of logged input that a recovery could not read. One of each kind is tried."""
        kind = item.actor.plan.name, item.command, type(item.event)
        if self._catalog is not None and kind not in self._vetted:
            self._vetted.add(kind)
            try:
                with reading(f"input for {item.actor}"):
                    self._catalog.revive(tree, self._catalog.chart(kind[0]).name)
            except SaveError as error:
                self.report(error)

    def report(self, problem: Exception) -> None:
        # A crowd with one problem, each under its own id, is worth one warning.
        if (kind := re.sub(r"\b\d\w*", "", str(problem))) not in self._reported:
            self._reported.add(kind)
            what = "resumed from a save" if isinstance(problem, SaveError) else "saved"
            logger.warning("%s cannot be %s as it is now: %s", self._title, what, problem)

    def _problems(self) -> Iterator[Exception | None]:
        """One answer for each part of the world."""
        driver, spent, began = self._driver, 0.0, time.perf_counter()
        if driver.engine.closing:
            return
        try:
            check_all_alike(driver.plans_in_use())
        except ValueError as error:
            yield error
        for owner, fields in describe_world(driver.engine, driver.actors_elsewhere()):
            fields.pop("map", None)  # It is large, and holds only numbers.
            problem = self._problem_of(owner, fields)
            spent += time.perf_counter() - began
            yield problem
            began = time.perf_counter()
        self.pause = max(LEAST_SECONDS_BETWEEN_CHECKS, spent / _SHARE)
        self._last_at = began

    def _problem_of(self, owner: str, fields: dict[str, object]) -> Exception | None:
        try:
            tree = encode_owned(owner, fields)
            if self._catalog is not None:
                chart = self._catalog.chart(tree["chart"]).name if "chart" in tree else None
                with reading(owner):
                    self._catalog.revive(tree, chart)
        except Exception as error:  # A property of the data may raise anything.
            return error
        return None
