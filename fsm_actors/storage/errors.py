"""What goes wrong with a stored file."""

import contextlib
from collections.abc import Iterator


class SaveError(ValueError):
    """A save or a recording is damaged, or does not fit the charts that it was opened with."""


@contextlib.contextmanager
def reading(place: str) -> Iterator[None]:
    """Says where a `SaveError` arose, and makes one of whatever a wrong shape causes."""
    try:
        yield
    except SaveError as error:
        raise SaveError(f"{place}: {error}") from error.__cause__
    except KeyError as error:
        raise SaveError(f"{place}: it is damaged; {error} is missing.") from error
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise SaveError(f"{place}: it is damaged, or does not fit. {error}") from error
