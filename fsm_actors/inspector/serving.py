"""Serves the inspector on loopback, beside a world that has no server of its own."""

from __future__ import annotations

import contextlib
import logging
import socket
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

import trio
from hypercorn.config import Config
from hypercorn.trio import serve

from ..world.world import World
from .app import Inspector, subjects_of
from .subject import Subject

_STALL_MILLISECONDS = 5000
_SECONDS_PER_LOOK = 0.05

logger = logging.getLogger("fsm_actors")


@contextlib.asynccontextmanager
async def serve_inspector(
    worlds: World | Mapping[str, World], *, port: int = 0, read_only: bool = False
) -> AsyncIterator[str]:
    """Serve the inspector on 127.0.0.1 for the length of a Trio block, and yield its address.

    The address includes the token. `worlds` and `read_only` are as for `Inspector`, and port 0 is
    any free port. If a world crashes while a page shows it, the block does not exit until that page
    is closed.

    Raises `TypeError` if `worlds` is neither a world nor a mapping, and `OSError` if the port
    cannot be opened.
    """
    inspector = Inspector(worlds, read_only=read_only)
    async with _serving(inspector, port) as address:
        try:
            yield address
        except (Exception, trio.Cancelled):
            for subject in list(subjects_of(inspector).values()):
                await show_crash(subject)
            raise


async def show_crash(subject: Subject, should_end: Callable[[], bool] = lambda: False) -> None:
    """If the subject's world has crashed, waits until no page shows it, or until `should_end`."""
    if (crash := subject.crash) is not None and subject.is_watched:
        logger.warning(
            "The world crashed in tick %d. The inspector shows it until you close the page, or "
            "press Ctrl-C.",
            crash["tick"],
        )
        with trio.CancelScope(shield=True):  # A crash cancels the world's block.
            await wait_until(lambda: should_end() or not subject.is_watched)


async def wait_until(condition: Callable[[], bool]) -> None:
    while not condition():
        await trio.sleep(_SECONDS_PER_LOOK)


def serve_subject(subject: Subject) -> contextlib.AbstractAsyncContextManager[str]:
    inspector = Inspector(subject.world, read_only=False)
    subjects_of(inspector)[subject.world] = subject
    return _serving(inspector, 0)


@contextlib.asynccontextmanager
async def _serving(inspector: Inspector, port: int) -> AsyncIterator[str]:
    listener = socket.create_server(("127.0.0.1", port))
    # Hypercorn shields its writes, so a page that has stopped reading would hold up the shutdown.
    if (option := getattr(socket, "TCP_USER_TIMEOUT", None)) is not None:
        with contextlib.suppress(OSError):
            listener.setsockopt(socket.IPPROTO_TCP, option, _STALL_MILLISECONDS)
    address = f"http://127.0.0.1:{listener.getsockname()[1]}/?token={inspector.token}"
    config = Config()
    config.bind = [f"fd://{listener.detach()}"]
    config.errorlog = logging.getLogger("fsm_actors.inspector")
    config.graceful_timeout = 0.5
    app: Any = inspector
    done = trio.Event()
    from_block: BaseException | None = None

    async def run(task_status: trio.TaskStatus[Any]) -> None:
        # Shielded, because Hypercorn closes all its sockets only in an orderly shutdown.
        with trio.CancelScope(shield=True):
            await serve(app, config, shutdown_trigger=done.wait, task_status=task_status)

    async with trio.open_nursery() as nursery:
        try:
            with trio.CancelScope(shield=True):
                await nursery.start(run, name="fsm_actors inspector")
            yield address
        except BaseException as error:  # raised below, so that the nursery does not wrap it
            from_block = error
        done.set()
    for subject in subjects_of(inspector).values():
        subject.detach()
    if from_block is not None:
        raise from_block
