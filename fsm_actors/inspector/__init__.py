"""A live view of a world in the browser. It needs the `inspector` extra."""

from ..extras import import_extra

import_extra("starlette", "inspector", "The inspector")
import_extra("hypercorn", "inspector", "The inspector")

from .app import Inspector  # noqa: E402
from .serving import serve_inspector  # noqa: E402

__all__ = ["Inspector", "serve_inspector"]
