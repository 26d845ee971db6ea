"""Worlds for asyncio programs."""

from .bridge import call_asyncio
from .handles import ActorRef, Channel, World
from .lifetime import open_world

__all__ = ["ActorRef", "Channel", "World", "call_asyncio", "open_world"]
