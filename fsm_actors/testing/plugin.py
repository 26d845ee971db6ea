"""The pytest plugin: seeded worlds, a report on failure, and chart coverage."""

from __future__ import annotations

import contextlib
import inspect
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from typing import Any

import pytest
import trio
import trio.testing

from ..chart.ids import ActorId
from ..kernel.randomness import choose_seed
from ..kernel.records import Crashed, Record
from ..world.ref import ActorRef
from ..world.trio.lifetime import open_world
from ..world.world import World, driver_of
from .coverage import ChartCoverage
from .recorder import Recorder, settle_on_reading, started_in
from .watchdog import watching
from .worlds import failing_on_typos

try:
    from pytest_trio import trio_fixture
except ImportError:  # The plugin loads wherever the package is installed.

    def trio_fixture(function: Callable[..., Any]) -> Any:
        def unavailable() -> None:
            pytest.fail("This fixture needs pytest-trio, which the `testing` extra installs.")

        return pytest.fixture(unavailable, name=function.__name__)


_SEED = pytest.StashKey[int]()
_RECORDER = pytest.StashKey[Recorder]()
_COVERAGE = pytest.StashKey[ChartCoverage]()
_COVERAGE_OUTPUT = "fsm_actors_coverage"
_MOST_ACTORS = 5


def pytest_addoption(parser: pytest.Parser) -> None:
    def seed(text: str) -> int:
        return choose_seed(None if text == "random" else int(text))

    group = parser.getgroup("fsm_actors")
    group.addoption(
        "--world-seed",
        type=seed,
        default=0,
        metavar="N|random",
        help="Seed of the worlds whose tests name none. Default: 0.",
    )
    group.addoption(
        "--chart-coverage",
        action="store_true",
        help="List the states and rows that no test reached.",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "world(idle_seconds=2, idle_ticks=36000, **options): how long the test may wait in vain, "
        "and options of open_world, for paused_world and autojump_world",
    )
    if config.getoption("chart_coverage"):
        coverage = config.stash[_COVERAGE] = ChartCoverage().__enter__()
        config.add_cleanup(coverage.__exit__)


def pytest_sessionfinish(session: pytest.Session) -> None:
    output = getattr(session.config, "workeroutput", None)  # on a worker of pytest-xdist
    if output is not None and (coverage := session.config.stash.get(_COVERAGE, None)):
        output[_COVERAGE_OUTPUT] = coverage.reached()


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    if coverage := node.config.stash.get(_COVERAGE, None):
        # A worker that crashed has no output.
        coverage.merge(getattr(node, "workeroutput", {}).get(_COVERAGE_OUTPUT, {}))


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    if coverage := terminalreporter.config.stash.get(_COVERAGE, None):
        terminalreporter.section("chart coverage")
        terminalreporter.line(coverage.report())


@pytest.fixture
def world_seed(request: pytest.FixtureRequest) -> int:
    """The seed of the test's world: that of its `world` mark, or else `--world-seed`."""
    default = request.config.getoption("world_seed")
    seed = request.node.stash[_SEED] = choose_seed(_marked_options(request).get("seed", default))
    return seed


@pytest.fixture
def recorder(request: pytest.FixtureRequest) -> Recorder:
    """Has the records of the test's world. It can observe a `StateMachine` too."""
    recorder = request.node.stash[_RECORDER] = Recorder()
    return recorder


@trio_fixture  # type: ignore[untyped-decorator]
async def paused_world(
    request: pytest.FixtureRequest, world_seed: int, recorder: Recorder, _run_on_trio: None
) -> AsyncIterator[World]:
    """A seeded world that ticks only in `await world.step(n)`."""
    async with _test_world(request, world_seed, recorder, paused=True) as world:
        yield world


@trio_fixture  # type: ignore[untyped-decorator]
async def autojump_world(
    request: pytest.FixtureRequest, world_seed: int, recorder: Recorder, _run_on_autojump: None
) -> AsyncIterator[World]:
    """A seeded, running world on `autojump_clock`, which jumps whenever all tasks wait."""
    async with _test_world(request, world_seed, recorder, paused=False) as world:
        yield world


@pytest.fixture
def _run_on_trio(request: pytest.FixtureRequest) -> None:
    _refuse_other_runners(request)
    if request.node.get_closest_marker("trio"):
        return
    if not inspect.iscoroutinefunction(request.function):
        pytest.fail(
            "A world needs an async test. Write `async def`; "
            "under a decorator that hides it, add @pytest.mark.trio.",
            pytrace=False,
        )
    request.node.add_marker(pytest.mark.trio)


def _refuse_other_runners(request: pytest.FixtureRequest) -> None:
    """Another plugin's loop would open the world, and pytest-trio's would then run the test."""
    if "anyio_backend" in request.fixturenames:
        plugin, mark = "AnyIO's plugin", "anyio"
    elif _pytest_asyncio_takes(request):
        plugin, mark = "pytest-asyncio", "asyncio"
    else:
        return
    pytest.fail(
        f"The world fixtures run on pytest-trio, but {plugin} has taken this test. Set "
        f'{mark}_mode = "strict" in your pytest settings, in place of any "auto", and put '
        f"@pytest.mark.{mark} only on tests that take no world from a fixture. Those can open "
        "their own with `async with open_world()`, on asyncio from fsm_actors.asyncio.",
        pytrace=False,
    )


def _pytest_asyncio_takes(request: pytest.FixtureRequest) -> bool:
    is_installed = request.config.pluginmanager.has_plugin("asyncio")
    return is_installed and request.node.get_closest_marker("asyncio") is not None


@pytest.fixture
def _run_on_autojump(
    request: pytest.FixtureRequest, autojump_clock: trio.abc.Clock, _run_on_trio: None
) -> None:
    # pytest-trio uses only a clock that the test itself asks for.
    def run(
        main: Callable[[], Awaitable[object]], clock: trio.abc.Clock | None, **rest: Any
    ) -> Any:
        return trio.run(main, clock=clock or autojump_clock, **rest)

    if inspect.iscoroutinefunction(request.function):
        request.node.add_marker(pytest.mark.trio(run=run), append=False)


def _marked_options(request: pytest.FixtureRequest) -> dict[str, Any]:
    marks = reversed(list(request.node.iter_markers("world")))
    return {name: value for mark in marks for name, value in mark.kwargs.items()}


@contextlib.asynccontextmanager
async def _test_world(
    request: pytest.FixtureRequest, seed: int, recorder: Recorder, paused: bool
) -> AsyncIterator[World]:
    __tracebackhide__ = True
    options = _marked_options(request)
    patience = options.pop("idle_seconds", 2), options.pop("idle_ticks", 36_000)
    own_observer = options.pop("observer", None)

    def observe(record: Record) -> None:
        recorder(record)
        if own_observer is not None:
            own_observer(record)

    options = {"paused": paused, **options, "seed": seed}
    with failing_on_typos():
        async with open_world(**options, observer=observe) as world:
            settle_on_reading(recorder, driver_of(world))
            with watching(world, *patience) as deadlock:
                yield world
    if deadlock:
        pytest.fail("\n".join(deadlock), pytrace=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and call.excinfo is not None:
        lines = []
        if (seed := item.stash.get(_SEED, None)) is not None:
            lines.append(f"Seed {seed}. Run it again with --world-seed={seed}.")
        if (recorder := item.stash.get(_RECORDER, None)) is not None:
            lines += _last_records(recorder, call.excinfo.value)
        if lines:
            report.sections.append(("fsm_actors", "\n".join(lines)))
    return report


def _last_records(recorder: Recorder, error: BaseException) -> list[str]:
    """Of the actors that crashed or that the test held refs to, or else of the last to act."""
    records = recorder.records
    started = {record.actor for record in records} & started_in(recorder)
    if not started:
        return ["Last records:", recorder.timeline()] if records else []
    crashed = [record.actor for record in records if isinstance(record, Crashed)]
    involved = [who for who in [*crashed, *_refs_held(error)] if who in started]
    involved = involved or [r.actor for r in reversed(records) if r.actor in started]
    return [
        f"Last records of actor {who}:\n{recorder.of(who).timeline(12)}"
        for who in list(dict.fromkeys(involved))[:_MOST_ACTORS]
        if who is not None
    ]


def _refs_held(error: BaseException) -> list[ActorId]:
    held = [
        value.id
        for frame, _ in traceback.walk_tb(error.__traceback__)
        for value in frame.f_locals.values()
        if isinstance(value, ActorRef)
    ]
    for inner in error.exceptions if isinstance(error, BaseExceptionGroup) else ():
        held += _refs_held(inner)
    return held
