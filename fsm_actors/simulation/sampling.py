"""Takes a run's rows of metrics, and its frames, as the world moves on."""

from __future__ import annotations

import contextlib
import logging
import math
from collections.abc import Iterator
from pathlib import Path

from ..values.files import FilePath
from ..world.world import World
from .film import Film
from .metrics import Meter
from .tables import Row, TableWriter

logger = logging.getLogger("fsm_actors")


class Sampler:
    def __init__(
        self,
        meter: Meter,
        every: int | None,
        path: FilePath | None = None,
        film: Film | None = None,
        resumed: bool = False,
        of_actors: bool = True,
        most_rows: int | None = None,
    ) -> None:
        """With no `every` it takes only the last row. `path` is a file to stream the rows to.

        With `most_rows` it keeps no more than that, evenly spread, and the latest.
        """
        self.meter = meter
        self.every = every
        self._resumed = resumed
        self._of_actors = of_actors and every is not None
        self.film = film
        self.rows: list[Row] = []
        self.actor_rows: list[Row] = []
        self._path = None if path is None else Path(path)
        self._tables: dict[Path, TableWriter | None] = {}  # None once it has failed
        self.failures: list[Exception] = []
        self._most_rows = most_rows or math.inf
        self._taken, self._stride = 0, 1

    def gap(self, world: World) -> float:
        """Ticks until the next sample."""
        intervals = (self.every, self.film and self.film.every)
        return min((n - world.tick % n for n in intervals if n), default=math.inf)

    def sample(self, world: World, last: bool = False) -> None:
        tick = world.tick
        if self.film and not last and tick % self.film.every == 0:
            self.film.shoot(world)
        if self.rows and self.rows[-1]["tick"] == tick:
            return
        if not last and (self.every is None or (self.rows and tick % self.every)):
            return
        self._keep(self.meter.world_row(world))
        self.meter.transitions.reset()
        actor_rows = self.meter.actor_rows(world) if self._of_actors else []
        if self._path is None:
            self.actor_rows += actor_rows
            return
        self._write(self._path, self.rows[-1:])
        self._write(self._path.with_suffix(f".actors{self._path.suffix}"), actor_rows)

    def rows_until_now(self, world: World) -> list[Row]:
        """With a row for this tick, which is kept only if it is one of `every`."""
        if self.rows and self.rows[-1]["tick"] == world.tick:
            return self.rows
        return [*self.rows, self.meter.world_row(world)]

    def copy(self, meter: Meter) -> Sampler:
        """One that carries on from here, for a fork."""
        twin = Sampler(meter, self.every, of_actors=self._of_actors)
        twin.rows += self.rows  # A row that is taken never changes, and users get copies.
        return twin

    def _keep(self, row: Row) -> None:
        if (self._taken - 1) % self._stride:
            self.rows.pop()  # It was there only as the latest.
        if len(self.rows) >= self._most_rows:
            del self.rows[1::2]
            self._stride *= 2
        self.rows.append(row)
        self._taken += 1

    def _write(self, path: Path, rows: list[Row]) -> None:
        if not rows:
            return
        with self._writing(path):
            if path not in self._tables:
                self._tables[path] = TableWriter(
                    path, self.rows[0]["tick"] if self._resumed else None
                )
            if (table := self._tables[path]) and table.last_kept != rows[0]["tick"]:
                table.write(rows, self.meter.counts)

    def flush(self) -> None:
        """Write the rows that still wait for a new column."""
        for path, table in self._tables.items():
            if table is not None:
                with self._writing(path):
                    table.flush()

    @contextlib.contextmanager
    def _writing(self, path: Path) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            logger.error("%s ends before tick %d: %s", path, self.rows[-1]["tick"], error.strerror)
            self._tables[path] = None
            self.failures.append(OSError(error.errno, error.strerror, str(path)))
