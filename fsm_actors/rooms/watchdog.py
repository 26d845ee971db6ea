"""Interrupts a hook that does not return, since all of a process's rooms share one thread.

The watchdog samples the thread's stack, so a turn pays nothing for being watched. If sample after
sample shows the same frame of a hook, one call is still running. On the main thread of a Unix the
samples come from a timer's signal, which can also interrupt a regular expression. Elsewhere they
come from a thread.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import functools
import inspect
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import TYPE_CHECKING

import trio

from ..errors import Runaway
from ..kernel.limits import BrokenOff
from ..world.trio.actor_tasks import run_task

if TYPE_CHECKING:
    from ..world.trio.driver import TrioDriver

Calls = tuple[CodeType, ...]  # a stack, from the outside in

_MOST_CALLS = 6
_SAMPLE_SECONDS = 0.01
_LEAST_SAMPLES = 5  # A pause of the garbage collector, however long, gives only one.
_MOST_OVERRUNS = 5  # This many within `_FEW_SECONDS` end the room.
_FEW_SECONDS = 5

_ROOT = __name__.partition(".")[0]
_CALLERS = tuple(f"{_ROOT}.{name}" for name in ("kernel.", "engine.", "world.", "maps.layers"))
_NO_HOOKS = (*_CALLERS, *(f"{_ROOT}.{name}." for name in ("chart", "maps", "rooms", "values")))


class Watchdog:
    def __init__(self, seconds: float, rooms: Callable[[], list[tuple[str, TrioDriver]]]) -> None:
        self._seconds, self._rooms = seconds, rooms
        self._hook: FrameType | None = None
        self._since, self._samples = 0.0, 0
        self._calls: set[Calls] = set()  # the stacks sampled in the current hook
        # Stacks that have overrun before, and are now interrupted early. A whole stack is the key,
        # because many hooks may share a decorator as their outermost function.
        self._offenders: set[Calls] = set()
        self._token = trio.lowlevel.current_trio_token()
        self._overruns: deque[tuple[TrioDriver, float]] = deque(maxlen=_MOST_OVERRUNS)

    def watching(self) -> contextlib.AbstractContextManager[None]:
        """Watch the calling thread for the length of a `with` block."""
        is_main = threading.current_thread() is threading.main_thread()
        if sys.platform != "win32" and is_main:
            # Any other handler is a profiler's.
            usual = (signal.SIG_DFL, signal.SIG_IGN, _on_signal)
            if signal.getsignal(signal.SIGVTALRM) in usual:
                return _by_signal(self)
        return _by_thread(self)

    def sample(self, frame: FrameType | None, now: float) -> type[BaseException] | None:
        """The exception to raise in `frame`, if any. `now` is the thread's processor time."""
        hook, calls = _hook_under(frame)
        is_task = hook is not None and bool(hook.f_code.co_flags & inspect.CO_COROUTINE)
        if hook is not self._hook:
            self._hook, self._since, self._samples, self._calls = hook, now, 0, set()
            # A task keeps its frame across awaits, so start again whenever the loop runs.
            if is_task:
                self._token.run_sync_soon(self._forget_hook)
        self._samples += 1
        self._calls.add(calls)
        if hook is None or frame is None or self._samples < _LEAST_SAMPLES:
            return None
        is_over = now - self._since >= self._seconds or calls in self._offenders
        # The kernel's own code, which the hook has called, must not be left half done.
        if not is_over or _module_of(frame).startswith((*_CALLERS, "trio.")):
            return None
        rooms = [driver for _, driver in self._rooms()]
        rooms = [each for each in rooms if is_task or each.engine.runs_users_code]
        return self._interrupt(rooms[0], calls, now) if rooms else None

    def _forget_hook(self) -> None:
        self._hook = None

    def _interrupt(self, driver: TrioDriver, calls: Calls, now: float) -> type[BaseException]:
        earlier = "again, as in an earlier call " if calls in self._offenders else ""
        problem = (
            f"{calls[0].co_qualname} ran on {earlier}for over {self._seconds:g} s, while no room "
            "could move. Do long work in a thread, from me.start_task, or raise max_hook_seconds "
            "of open_worlds."
        )
        self._offenders |= self._calls
        self._samples = 0
        if driver.engine.runs_users_code:  # A task fails alone.
            self._overruns.append((driver, now))
        recent = [who for who, at in self._overruns if who is driver and at > now - _FEW_SECONDS]
        if len(recent) == _MOST_OVERRUNS and driver.engine.in_turn and not driver.engine.closing:
            driver.engine.fail(Runaway(problem))
            driver.engine.abandon()
            return BrokenOff
        # Another thread can only be made to raise a class, so the class carries the message.
        return type("Runaway", (Runaway,), {"__str__": lambda _: problem})


def _hook_under(frame: FrameType | None) -> tuple[FrameType | None, Calls]:
    """The frame of the outermost hook, observer or task on the stack, and the calls inside it."""
    found, calls, chain = None, Calls(), list[CodeType]()
    while frame is not None and (caller := frame.f_back) is not None:
        chain.append(frame.f_code)
        if frame.f_code.co_flags & _RESUMABLE:
            is_hook = found is None and caller.f_code is run_task.__code__
        else:
            is_hook = _module_of(caller).startswith(_CALLERS)
        if is_hook and not _module_of(frame).startswith(_NO_HOOKS):
            found, calls = frame, tuple(reversed(chain[-_MOST_CALLS:]))
        frame = caller
    return found, calls


_RESUMABLE = inspect.CO_COROUTINE | inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


_on_main_thread: list[Watchdog] = []  # A process has only one such timer.


def _on_signal(_: int, frame: FrameType | None) -> None:
    for watchdog in _on_main_thread:
        if error := watchdog.sample(frame, time.thread_time()):
            raise error


@contextlib.contextmanager
def _by_signal(watchdog: Watchdog) -> Iterator[None]:
    if sys.platform == "win32":
        raise NotImplementedError
    _on_main_thread.append(watchdog)
    # Never removed, as a last signal may be on its way.
    signal.signal(signal.SIGVTALRM, _on_signal)
    signal.siginterrupt(signal.SIGVTALRM, False)
    signal.setitimer(signal.ITIMER_VIRTUAL, _SAMPLE_SECONDS, _SAMPLE_SECONDS)
    stop = functools.partial(signal.setitimer, signal.ITIMER_VIRTUAL, 0)
    atexit.register(stop)  # Python removes its handlers at exit, and the signal would then kill it.
    try:
        yield
    finally:
        atexit.unregister(stop)
        _on_main_thread.remove(watchdog)
        if not _on_main_thread:
            stop()


@contextlib.contextmanager
def _by_thread(watchdog: Watchdog) -> Iterator[None]:
    watched, has_ended, clock = threading.get_ident(), threading.Event(), time.process_time
    if sys.platform == "linux":
        own = time.pthread_getcpuclockid(watched)
        clock = lambda: time.clock_gettime(own)  # noqa: E731

    def watch() -> None:
        before = clock()
        while not has_ended.wait(2 * _SAMPLE_SECONDS):
            if (now := clock()) - before < _SAMPLE_SECONDS:
                continue  # The thread is asleep.
            before = now
            if error := watchdog.sample(sys._current_frames().get(watched), now):  # noqa: SLF001
                interrupt = ctypes.pythonapi.PyThreadState_SetAsyncExc
                interrupt(ctypes.c_ulong(watched), ctypes.py_object(error))

    (thread := threading.Thread(target=watch, name="fsm_actors watchdog", daemon=True)).start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()
