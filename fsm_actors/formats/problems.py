"""Collects what is wrong with a file, so that all of it can be reported at once."""

import contextlib
import re
from collections.abc import Collection, Iterator

from ..errors import ChartError, suggest
from . import limits

_WORTH_SEARCHING = 500


class Unreadable(Exception):
    """A problem at `line` after which nothing more can be read."""

    def __init__(self, line: int | None, text: str) -> None:
        super().__init__(text)
        self.line = line


class Problems:
    def __init__(self, file: str) -> None:
        self.file = file
        self.errors: dict[str, None] = {}
        self.warnings: dict[str, None] = {}
        self.causes: list[str] = []  # warnings that may explain the errors

    def line(self, number: int | None) -> str:
        """The place of that line, as editors and terminals link it."""
        return f"{self.file}:{number}" if number else self.file

    def add(self, place: str, text: str) -> None:
        self.errors[f"{place}: {text}"] = None
        if len(self.errors) >= limits.PROBLEMS:
            raise limits.TooMuch(f"stopped after {limits.PROBLEMS} problems. Mend these first.")

    def warn(self, place: str, text: str, explains_errors: bool = False) -> None:
        """`explains_errors`: if the file is refused, this is the likely cause, and comes first."""
        if len(self.warnings) >= limits.PROBLEMS:
            place, text = self.file, f"only the first {limits.PROBLEMS} warnings are shown."
        elif explains_errors:
            self.causes.append(f"{place}: {text}")
        self.warnings[f"{place}: {text}"] = None

    @contextlib.contextmanager
    def at(self, place: str) -> Iterator[None]:
        """Note a `ChartError` from the block, and carry on after it."""
        try:
            yield
        except ChartError as error:
            self.add(place, str(error))

    def as_error(self, *last: str) -> ChartError:
        errors = sorted(self.errors, key=self._position)
        return ChartError("\n".join(dict.fromkeys([*self.causes, *errors, *last])))

    def _position(self, message: str) -> int:
        found = re.match(r":(\d+)|, sheet .*?, cell [A-Z]+(\d+)", message[len(self.file) :])
        return int(found[1] or found[2]) if found else 0


def quote(value: object) -> str:
    """`value` for a message: on one line, and short."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:76]}..."


def hint(wanted: str, known: Collection[str]) -> str:
    """Like `suggest`, but quick however many and however long the names are."""
    if len(known) > _WORTH_SEARCHING:
        known = [name for name in known if name[:2].casefold() == wanted[:2].casefold()]
    short = [name for name in known if len(name) <= 80][:_WORTH_SEARCHING]
    return suggest(wanted[:80], short) if short else "Check the spelling."
