"""Shows a user's mistake as a message, and keeps tracebacks for errors in their own code."""

import contextlib
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path

import attr
import click
import trio

from ..compiled import OWN_FILES

_LIBRARIES = tuple(str(Path(str(m.__file__)).parent) for m in (trio, click, attr))
_STANDARD_LIBRARY = str(Path(contextlib.__file__).parent)


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Turns any error in the block into a message for the command's user."""
    try:
        yield
    except (click.ClickException, click.exceptions.Exit, click.Abort):
        raise
    except Exception as error:
        raise click.ClickException(_explain(error)) from None


def report(failures: Sequence[Exception]) -> None:
    """Fails the command with the errors that a run collected, after its summary is printed."""
    if failures:
        raise click.ClickException("\n".join(map(_explain, failures)))


def _explain(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        others = len(error.exceptions) - 1
        return _explain(error.exceptions[0]) + (f"\n({others} more like it)" if others else "")
    trace = traceback.TracebackException.from_exception(error)
    own_frames = [frame for frame in trace.stack if _is_users(frame.filename)]
    notes = getattr(error, "__notes__", [])
    if not own_frames and isinstance(error, OSError) and error.filename:
        return "\n".join([f"{error.filename}: {error.strerror}.", *notes])
    if not own_frames and isinstance(error, ValueError | TypeError | ImportError | OSError):
        return "\n".join([str(error), *notes])
    if own_frames or isinstance(error, SyntaxError):
        trace.stack[:] = own_frames
    return "".join(trace.format()).rstrip()


def _is_users(filename: str) -> bool:
    is_standard = filename.startswith(_STANDARD_LIBRARY) and "site-packages" not in filename
    return not (is_standard or filename.startswith(("<", *OWN_FILES, *_LIBRARIES)))
