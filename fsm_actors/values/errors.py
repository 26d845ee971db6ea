"""What goes wrong with a stored file, or with a value on its way to one."""

import contextlib
import re
from collections.abc import Iterator

MIGRATE = "or change the file's contents with migrate="

_FROM_A_WRONG_SHAPE = (
    *(LookupError, TypeError, ValueError, AttributeError, ArithmeticError),
    *(RecursionError, re.error),
)


class NotPlain(TypeError):
    """A value that cannot be encoded. The path to it grows as the error travels outward."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.path: list[str] = []


class SaveError(ValueError):
    """A save or a recording is damaged, or does not fit the charts that it was opened with."""


@contextlib.contextmanager
def reading(place: str) -> Iterator[None]:
    """Prefix a `SaveError` with `place`, and turn the errors of malformed data into one."""
    try:
        yield
    except SaveError as error:
        raise SaveError(f"{place}: {error}") from error.__cause__
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        problem = f"line {line} is not {error.encoding} text. If you edited it, save it as UTF-8."
        raise SaveError(f"{place}: {problem}") from None
    except KeyError as error:
        raise SaveError(f"{place}: it is damaged; {error} is missing.") from error
    except _FROM_A_WRONG_SHAPE as error:
        raise SaveError(f"{place}: it is damaged, or does not fit. {error}") from error
