"""Worlds for asyncio programs."""

from .bridge import call_asyncio
from .handles import ActorRef, World
from .lifetime import open_world

__all__ = ["ActorRef", "World", "call_asyncio", "open_world"]
