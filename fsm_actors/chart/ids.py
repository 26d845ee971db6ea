"""Actor ids, and numbers derived from seeds and ids in the same way in every process."""

from hashlib import blake2b
from typing import TypeAlias, final

_CHILD_BIT = 1 << 95
_HASHER = blake2b(digest_size=16)


def derive(purpose: bytes, seed: int, first: int, second: int = 0) -> int:
    """128 well-mixed bits that depend on the arguments alone."""
    hasher = _HASHER.copy()  # quicker than making a new hasher
    hasher.update(b"%b %x %x %x" % (purpose, seed, first, second))
    return int.from_bytes(hasher.digest())


@final
class ActorId(int):
    """How actors name each other: an opaque, ordered value to keep in data and events."""

    # An int underneath, because ids are hashed and compared for every piece of mail.
    __slots__ = ()

    def __repr__(self) -> str:
        return f"ActorId({self})"

    def __str__(self) -> str:
        return hex(self) if is_child(self) else int.__repr__(self)


Address: TypeAlias = ActorId | str  # an id or a name


def is_child(actor: ActorId) -> bool:
    return actor >= _CHILD_BIT


def child_id(parent: ActorId, spawn_count: int) -> ActorId:
    """A fixed-size id that needs no shared counter, so no task order can affect it."""
    return ActorId(derive(b"child", 0, parent, spawn_count) >> 33 | _CHILD_BIT)
