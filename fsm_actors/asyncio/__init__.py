"""Worlds for asyncio programs."""

from .bridge import call_asyncio
from .handles import ActorRef, Channel, World
from .lifetime import open_world
from .rooms import Worlds, open_worlds

__all__ = ["ActorRef", "Channel", "World", "Worlds", "call_asyncio", "open_world", "open_worlds"]
