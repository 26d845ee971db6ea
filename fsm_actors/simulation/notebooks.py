"""A progress bar for notebooks, over IPython's display protocol, so it needs no widgets."""

from __future__ import annotations

import contextlib
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

_SECONDS_PER_UPDATE = 0.25


def in_notebook() -> bool:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return hasattr(shell, "kernel") and threading.current_thread() is threading.main_thread()


@contextlib.contextmanager
def notebook_progress(unit: str, delay: float = 0.5) -> Iterator[Callable[[int, float], None]]:
    """Gives a function of the amount done and the total. The bar appears late, and goes again."""
    if not in_notebook():
        yield lambda done, total: None
        return
    began = time.monotonic()
    next_update = began + delay
    bar: Any = None

    def update(done: int, total: float) -> None:
        nonlocal bar, next_update
        if (now := time.monotonic()) < next_update:
            return
        next_update = now + _SECONDS_PER_UPDATE
        known = total < math.inf
        text = f"{done:,}{f' of {total:,}' if known else ''} {unit}, {now - began:.0f} s"
        amounts = f' value="{done}" max="{total}"' if known else ""
        shown = {"text/html": f"<progress{amounts}></progress> {text}", "text/plain": text}
        if bar is None:
            bar = sys.modules["IPython.display"].display(shown, raw=True, display_id=True)
        else:
            bar.update(shown, raw=True)

    try:
        yield update
    finally:
        if bar is not None:
            bar.update({"text/html": "", "text/plain": ""}, raw=True)
