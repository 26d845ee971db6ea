"""Imports what only an extra installs."""

import importlib
import sys
from typing import Any


def import_extra(module: str, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        # This interpreter's pip finds the package installed, from wherever, and adds the extra.
        command = f'{sys.executable} -m pip install "fsm-actors[{extra}]"'
        raise ImportError(f"{purpose} needs the {extra!r} extra: {command}", name=module) from error
