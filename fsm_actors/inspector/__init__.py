"""A live view of a world in the browser. It needs the `inspector` extra."""

from ..extras import import_extra

for _module in ("starlette", "hypercorn", "cattrs"):
    import_extra(_module, "inspector", "The inspector")

from .app import Inspector  # noqa: E402
from .serving import serve_inspector  # noqa: E402

__all__ = ["Inspector", "serve_inspector"]
