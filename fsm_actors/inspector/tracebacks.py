"""An error as the page shows it: with the frames of the user's own code."""

import traceback
from pathlib import Path

import trio

from ..compiled import OWN_FILES, PACKAGE

_DEMO = str(PACKAGE / "demo")
_NOT_THE_USERS = ("<string>", "<attrs", *OWN_FILES, str(Path(trio.__file__).parent))
_LONGEST = 20_000


def is_users(filename: str) -> bool:
    return filename.startswith(_DEMO) or not filename.startswith(_NOT_THE_USERS)


def traceback_text(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    trace = traceback.TracebackException.from_exception(error)
    trace.stack[:] = [frame for frame in trace.stack if is_users(frame.filename)]
    return "".join(trace.format()).rstrip()[-_LONGEST:]
