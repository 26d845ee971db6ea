"""Decides whether the kernel runs compiled, or as the Python that it is written in.

`hatch_build.py` compiles each file that has a `.pxd` beside it into `_built/`, and stamps that
folder with a hash of those sources. The binaries are imported only while the hash still holds.
"""

import hashlib
import os
import warnings
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

PACKAGE = Path(__file__).parent
# How the name of one of our files begins in a traceback. A compiled file has only a relative one.
OWN_FILES = (str(PACKAGE), "fsm_actors/kernel/")
BUILT = PACKAGE / "_built"
STAMP = BUILT / f"sources{EXTENSION_SUFFIXES[0]}.txt"  # one for each version of Python


def wants_pure() -> bool:
    return os.environ.get("FSM_ACTORS_PURE", "") not in ("", "0")


def sources() -> list[Path]:
    return [path.with_suffix(".py") for path in sorted(PACKAGE.glob("*/*.pxd"))]


def fingerprint() -> str:
    texts = (path.read_bytes() + path.with_suffix(".pxd").read_bytes() for path in sources())
    return hashlib.sha256(b"".join(texts)).hexdigest()


def is_current() -> bool:
    return STAMP.exists() and STAMP.read_text("ascii") == fingerprint()


def _choose() -> bool:
    if wants_pure() or not STAMP.exists():
        return False
    if not (current := is_current()):
        warnings.warn(
            "The kernel of fsm_actors was edited after it was compiled, so it runs uncompiled. "
            "To compile it again, run `pip install -e .` in its folder.",
            stacklevel=1,
        )
    return current


COMPILED: bool = _choose()
"""Whether the kernel runs compiled. Results are the same either way."""


def prefer_binaries(package_path: list[str]) -> None:
    """Have a package import its compiled modules in place of their sources."""
    if COMPILED:
        package_path.insert(0, str(BUILT / Path(package_path[0]).name))
