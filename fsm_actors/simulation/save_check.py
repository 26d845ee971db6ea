"""Finds what would spoil a run's save long before the save is due, by making one in memory."""

from __future__ import annotations

import logging
import re
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..engine.description import describe_world
from ..values.likeness import check_all_alike
from ..values.plain import encode_owned

if TYPE_CHECKING:
    from ..world.driver import Driver

_LEAST_SECONDS_BETWEEN_CHECKS = 2.0
_SHARE = 0.02  # of the time, at most

logger = logging.getLogger("fsm_actors")


class SaveCheck:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._due = time.perf_counter() + _LEAST_SECONDS_BETWEEN_CHECKS
        self._reported: set[str] = set()

    def require(self) -> None:
        """For a world that has just been set up, where stopping loses nothing."""
        for problem in self._problems():
            problem.add_note("The world is to be saved, so this was checked after setup.")
            raise problem

    @property
    def is_due(self) -> bool:
        return time.perf_counter() >= self._due

    def warn(self) -> None:
        """Only warns, since the value may be gone by the save."""
        for problem in self._problems():
            # A crowd with one problem, each under its own id, is worth one warning.
            if (kind := re.sub(r"\b\d\w*", "", str(problem))) not in self._reported:
                self._reported.add(kind)
                logger.warning("The world cannot be saved as it is now: %s", problem)

    def _problems(self) -> Iterator[Exception]:
        driver, began = self._driver, time.perf_counter()
        if driver.engine.closing:
            return
        try:
            check_all_alike(driver.plans_in_use())
        except ValueError as error:
            yield error
        for owner, fields in describe_world(driver.engine, driver.actors_elsewhere()):
            fields.pop("map", None)  # It is large, and holds only numbers.
            try:
                encode_owned(owner, fields)
            except Exception as error:  # A property of the data may raise anything.
                yield error
        now = time.perf_counter()
        self._due = now + max(_LEAST_SECONDS_BETWEEN_CHECKS, (now - began) / _SHARE)
