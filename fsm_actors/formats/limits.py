"""How much a chart file may ask for, and the counter that maps use too."""

from ..chart.compiler import MAX_DEPTH

FILE_BYTES = 4 * 2**20
UNPACKED_BYTES = 16 * 2**20  # of a workbook
VALUES = 250_000  # cells, XML elements, or values once YAML's aliases are expanded
NESTING = 2 * MAX_DEPTH + 20  # a level of states takes two levels of a document
DATA_NESTING = 50
STATES = 10_000
ROWS = 25_000  # counted once for each source, event and target
INCLUDES = 10  # one inside another
FIELDS = 1_000
NAME_LENGTH = 500
EXPRESSION_LENGTH = 2_000
ALL_EXPRESSIONS = 500_000  # characters, counting each different text once
EXPRESSION_NESTING = 50
PROBLEMS = 100

# What an expression may compute while a machine runs.
INTEGER_BITS = 1_024
SEQUENCE_LENGTH = 100_000


class TooMuch(Exception):
    """A limit was passed, so reading stops at once."""


def check(amount: int, limit: int, what: str, whole: str = "chart") -> None:
    if amount > limit:
        raise TooMuch(f"over the limit of {limit:,} {what}. Split or simplify the {whole}.")


class Tally:
    """A running total, which raises `TooMuch` once it passes its limit. Add before the work."""

    def __init__(self, limit: int, what: str, whole: str = "chart") -> None:
        self.total, self.limit, self.what, self.whole = 0, limit, what, whole

    def add(self, amount: int) -> None:
        self.total += amount
        check(self.total, self.limit, self.what, self.whole)


def check_nesting(depth: int) -> None:
    check(depth, NESTING, "levels of nesting")


def check_rows(amount: int) -> None:
    check(amount, ROWS, "rows, counting each source, event and target")
