"""A command's run under inspection, which the page can restart with other parameters.

One `Playground` outlasts all the runs, so the page keeps its address. Each restart is built from
the scenario's file and the texts of `--set`, so that a command line can repeat it.
"""

from __future__ import annotations

import contextlib
import shlex
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path
from typing import Any

import trio

from ..engine.engine import Engine
from ..errors import check_number
from ..kernel.options import make_options
from ..kernel.randomness import choose_seed
from ..simulation.metrics import Meter
from ..simulation.runs import OUTPUTS, Outcome, Run
from ..simulation.scenarios import parameters_of
from ..simulation.tables import finite
from ..world.sync import SyncDriver
from ..world.world import World
from .frames import Part
from .serving import serve_subject, show_crash, wait_until
from .subject import Subject

_FLAT_OUT = "flat out"
_POINTS_IN_A_CURVE = 200


class Playground(Subject):
    lasting_commands = ("speed", "restart")

    def __init__(
        self,
        job: Run,
        say: Callable[[str], object],
        path: str,
        settings: dict[str, str],
        remake: Callable[..., Run] | None,
    ) -> None:
        """`remake(settings, **fields)` builds a restart's `Run`. Without it there is no restart."""
        super().__init__(_empty_world())
        self._first = self._job = job
        self._say, self._path, self._remake = say, path, remake
        self._settings, self._seed = settings, job.seed
        self._next: tuple[dict[str, str], int] | None = None  # a pending restart's settings, seed
        self._meter: Meter | None = None  # None if the run could not start
        self._controls: list[Part] = []
        self._previous: Part | None = None
        self._speed: Any = 1
        self._is_racing = False  # The world's clock is paused, and `_advance` steps the world.
        self._goal = 0  # the tick that `_advance` heads for, and 0 once the run is ending
        self._ready = trio.Event()  # unset while the next run is being set up
        self._stop, self._waiting = trio.CancelScope(), trio.CancelScope()

    # One run after another.

    async def play(self, interrupt: trio.CancelScope) -> Outcome:
        """Runs and restarts until the user is done, and returns the last run's outcome.

        If the first run had files to write, its failures are included.
        """
        trio.lowlevel.spawn_system_task(self._stop_on, interrupt)
        async with serve_subject(self) as self._address:
            last = first = await self._attempt()
            while self._next is not None and not interrupt.cancel_called:
                self._stop = trio.CancelScope()
                last = await self._attempt()
            self._ready.set()
        failures = first.failures if isinstance(first, Outcome) else [first]
        unwritten = failures if last is not first and self._first.outputs else []
        if isinstance(last, Outcome):
            return Outcome(last.result, last.failures + unwritten)
        for failure in unwritten:
            self._say(f"The first run failed too: {failure!r}")
        raise last

    async def _stop_on(self, interrupt: trio.CancelScope) -> None:
        with interrupt:
            await trio.sleep_forever()
        self._stop.cancel()

    async def _attempt(self) -> Outcome | Exception:
        self._meter = None
        try:
            if self._next is not None and self._remake is not None:
                (self._settings, self._seed), self._next = self._next, None
                self._say(f"Restarted as: {self._command_line()}")
                fields = {"seed": self._seed, "resume": self._first.origin()}
                fields |= {"most_rows": self._first.most_rows}
                self._job = self._remake(self._settings, **fields, **dict.fromkeys(OUTPUTS))
            job = self._job
            job.realtime, job.advance = False, self._advance
            job.measured |= self._remake is not None
            job.companions.append(self._accompany)
            return await job.attempt(self._stop)
        except (Exception, SystemExit) as error:  # A script may reject a value with sys.exit.
            if self.last_seen is None:
                raise
            failure = error if isinstance(error, Exception) else ValueError(error.code)
            if self._meter is None:
                self._turn_to(_empty_world())
                self.fail(error)
                self._ready.set()
                await wait_until(lambda: self._stop.cancel_called or not self.is_watched)
            return failure

    @contextlib.asynccontextmanager
    async def _accompany(self, world: World, meter: Meter) -> AsyncIterator[None]:
        self._meter, self._seed = meter, world.seed
        self._controls = parameters_of(meter.scenario).controls(meter.params)
        self._turn_to(world)
        self._ready.set()
        if self.last_seen is None:
            # A tick may stand for a day, and the page should not seem to hang.
            self._speed = max(1, round(1 / self._driver.engine.time.rate))
            self._say(f"Inspector: {self._address}\nThe run starts when you open it.")
            await wait_until(lambda: self._stop.cancel_called or self.last_seen is not None)
        self._go_on()
        try:
            yield
        except (Exception, trio.Cancelled) as error:
            self._is_racing = False
            if self.crash is None and isinstance(error, Exception):  # such as a metric's
                world.pause()
                self.fail(error)
            await show_crash(self, lambda: self._stop.cancel_called)
            raise
        self.commands, self._is_racing = self.lasting_commands, False
        self.notice = "The run has ended. Close this page, or press Ctrl-C, for its summary."
        await wait_until(lambda: self._stop.cancel_called or not self.is_watched)

    def _turn_to(self, world: World) -> None:
        super()._turn_to(world)
        self.commands += ("restart",)
        self._first_tick, self._has_input = world.tick, False
        if self.last_seen is not None:
            self.attend()  # at once, so that the run can be rewound to its start

    # Pacing. "Flat out" steps a paused world, because at a high speed the clock would build up a
    # backlog of ticks.

    async def _advance(self, ticks: int) -> None:
        self._goal = self.world.tick + ticks
        while (left := self._goal - self.world.tick) > 0:
            with trio.CancelScope() as self._waiting:
                if not self._is_racing:
                    await self.world.wait_ticks(left)
                elif self._driver.engine.busy:
                    await self.world.settle()
                else:
                    await self.world.step()  # one tick, since any tick may hit a breakpoint
        self._goal = 0

    def _go_on(self) -> None:
        self._hit, self._is_racing = None, self._speed == _FLAT_OUT
        if self._is_racing:
            self._driver.halt()
            self._waiting.cancel()
        else:
            self.world.speed = self._speed
            self.world.resume()

    def _halt(self) -> None:
        self._is_racing = False
        super()._halt()

    @property
    def is_paused(self) -> bool:
        return self.world.paused and not self._is_racing

    # The page.

    async def _wait_for_a_world(self) -> None:
        while not self._ready.is_set():
            await self._ready.wait()

    async def obey(self, order: dict[str, Any]) -> str:
        await self._wait_for_a_world()
        match order["command"]:
            case "restart":
                self._restart(order.get("settings", {}), order.get("seed"))
                await self._wait_for_a_world()
            case "speed":
                speed = order.get("speed")
                if speed != _FLAT_OUT:
                    check_number(speed, "speed", positive=True)
                self._speed = speed
                if self._goal and not (self.is_paused or self.crash):
                    self._go_on()
            case "resume":
                if self._goal:
                    self._go_on()
            case "step" if (
                self._is_racing or self._driver.engine.busy or self.world.tick >= self._goal
            ):
                self._halt()  # The tick under way is the step. Another might go past the run's end.
            case name:
                if name in ("pause", "step"):
                    self._halt()
                outcome = await super().obey(order)
                self._has_input |= name in ("send", "set")
                return outcome
        return ""

    def _restart(self, settings: object, seed: object) -> None:
        """Ends the present run, unless a setting does not parse: that raises `ValueError`."""
        if self._remake is None:
            raise ValueError("This command cannot restart. Use `fsm-actors run`.")
        if not isinstance(settings, dict) or not all(type(t) is str for t in settings.values()):
            raise ValueError("The settings are a JSON object of texts.")
        parameters_of(self._job.scenario).parse_all(settings)
        try:
            self._next = settings, choose_seed(None if seed is None else int(str(seed)))
        except ValueError:
            raise ValueError(f"The seed is {seed!r}. It must be a whole number.") from None
        if self._meter is not None and len(self._meter.rows) > 1:
            self._previous = self._describe_run()
        self._ready = trio.Event()
        self._stop.cancel()

    async def frame(self, asked: Mapping[str, str]) -> Part:
        await self._wait_for_a_world()
        frame: Part = await super().frame(asked) | {"speed": self._speed, "can_race": True}
        if self._remake is None or frame["progress"]:
            return frame
        ticks = frame["statistics"]["tick"] - self._first_tick
        latest = self._meter.rows[-1]["tick"] if self._meter and self._meter.rows else None
        frame["play"] = {
            "name": self._job.scenario.name,
            "settings": self._settings,
            "started": self._meter is not None,
            "command": f"{self._command_line()} --ticks {ticks}",
            "notes": self._notes(),
            "runs_key": f"{self.key} {latest}",  # The runs are sent only when this changes.
        }
        if asked.get("runs") != frame["play"]["runs_key"]:
            frame["play"]["runs"] = [self._describe_run(), self._previous]
        return frame

    def _describe_run(self) -> Part:
        rows, names = [], []
        if meter := self._meter:
            columns = [column for panel in meter.panels().values() for column in panel]
            rows, names = meter.rows, list(meter.values) or columns
        rows = rows[: -1 : len(rows) // _POINTS_IN_A_CURVE + 1] + rows[-1:]
        curves = {
            name: [
                [row["tick"], row[name]] for row in rows if isinstance(row.get(name), int | float)
            ]
            for name in names
        }
        controls = [c | {"text": self._settings.get(c["name"], c["text"])} for c in self._controls]
        return {"seed": str(self._seed), "controls": controls, "curves": finite(curves)}

    def _command_line(self) -> str:
        words = ["fsm-actors", "run", self._path, "--seed", str(self._seed)]
        if (origin := self._first.origin()) is not None:
            words += ["--resume", origin.place]
        for name, text in self._settings.items():
            words += ["--set", f"{name}={text}"]
        return shlex.join(words)

    def _notes(self) -> list[str]:
        notes, first = [], self._first
        if self._has_input or self._driver.engine.successors:
            notes.append("The command does not repeat this run's events, edits or reloads.")
        origin = first.origin()
        if origin and first.save and Path(first.save).resolve() == Path(origin.place).resolve():
            notes.append(f"The command needs {origin.place} as it was, which --save replaces.")
        if first.outputs:
            notes.append(f"Only the first run writes {', '.join(map(str, first.outputs))}.")
        return notes


def _empty_world() -> World:
    """What the page shows when there is no run."""
    return World(SyncDriver(Engine(make_options())))
