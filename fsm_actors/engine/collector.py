"""Keeps the garbage collector out of work that makes many objects and no garbage cycles."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Turn the collector off, or it would scan a large world repeatedly as objects are made."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
