"""Imports what only an extra installs."""

import importlib
from typing import Any


def import_extra(module: str, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f'{purpose} needs the {extra!r} extra: pip install ".[{extra}]" in the folder of '
            "fsm_actors.",
            name=module,
        ) from error
