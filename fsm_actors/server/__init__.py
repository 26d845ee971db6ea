"""A game server, and a client for it. It needs the `server` extra."""

from ..extras import import_extra

for _module in ("starlette", "cattrs", "websockets", "prometheus_client"):
    import_extra(_module, "server", "A Game")

from ..errors import Refused  # noqa: E402
from .client import Room, connect  # noqa: E402
from .game import Game  # noqa: E402
from .limits import Limits  # noqa: E402
from .rules import Player  # noqa: E402

__all__ = ["Game", "Limits", "Player", "Refused", "Room", "connect"]
