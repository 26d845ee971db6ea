"""Imports what only the `simulation` extra installs."""

import importlib
from typing import Any


def need(module: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module.partition('.')[0]}. Install fsm_actors with its "
            '`simulation` extra: pip install ".[simulation]" in its folder.'
        ) from error
