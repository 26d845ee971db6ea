"""Under the testing kit, a warning of a misspelling fails the test."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

from ..errors import Misspelt


@contextlib.contextmanager
def failing_on_typos() -> Iterator[None]:
    """It fails at the end, when a tag or a name that has come late is no longer in doubt.

    A warning that the test filters out, or expects with `pytest.warns`, is not shown to it.
    """
    __tracebackhide__ = True
    typos: list[Misspelt] = []
    with warnings.catch_warnings():
        show = warnings.showwarning

        def note(message: Warning | str, *place: Any, **more: Any) -> None:
            if isinstance(message, Misspelt):
                typos.append(message)
            show(message, *place, **more)

        warnings.showwarning = note
        yield
    if problems := {str(typo): None for typo in typos if not typo.has_turned_up()}:
        raise AssertionError("\n".join(problems))
