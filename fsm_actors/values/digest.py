"""Hashes over plain values.

A digest hashes the tree that a save would hold, without what may differ between two runs of one
world. Class names omit the module, because a script's module has another name when it is imported.
An immutable value counts by content alone, because mail from a worker or a recording is a copy.
"""

import json
from collections.abc import Iterable, Mapping
from hashlib import blake2b
from typing import Any

from .arrays import array_bytes
from .files import to_json
from .layout import NOT_STATE, Layout, is_frozen, is_immutable
from .plain import Encoder, mark_of

# Increase this whenever the same world would hash differently. `_HASHERS` keeps the earlier
# versions, so that old recordings can still be checked.
DIGEST_VERSION = 2

# A shared value is written out wherever it occurs, so a small graph can have a huge text. Beyond
# this length or depth, a tree is hashed branch by branch instead.
_LONGEST = 4_000_000
_HIGHEST = 320


class Hasher(Encoder):
    def __init__(self, on_trial: bool = False) -> None:
        super().__init__(on_trial)
        self._walked_twice: set[int] = set()
        self._repeated = self._marks_in_sets = 0
        self._too_large = self._has_ties = False

    def hash(self, owner: str, fields: Mapping[str, object]) -> bytes:
        tree = self.owned(owner, fields)
        if self._has_one_text() and len(text := to_json(tree)) <= _LONGEST:
            return hash_text(text)
        return _hash_by_branches(tree, {})

    def comparable(self, owner: str, fields: Mapping[str, object]) -> object:
        """The tree, which shows where two actors differ, or its hash if it has no single text."""
        tree = self.owned(owner, fields)
        return tree if self._has_one_text() else _hash_by_branches(tree, {}).hex()

    def _has_one_text(self) -> bool:
        # The marks of shared objects must not depend on the iteration order of a set.
        by_chance = self._marks_in_sets > 1 or (self._has_ties and self.marks > 0)
        return not self._too_large and not by_chance

    def _again(self, value: object, tree: Any) -> Any:
        if not is_immutable(value):
            self._mark(tree)
        elif id(value) not in self._walked_twice:
            # Encode it again, as an equal copy would be. That marks the mutable objects inside.
            self._walked_twice.add(id(value))
            return None
        length, height = self._extents.of(tree)
        self._repeated += length
        self._too_large |= self._repeated > _LONGEST or height > _HIGHEST
        return tree

    def _name(self, cls: type) -> str:
        return cls.__name__

    def _text(self, text: str, depth: int) -> Any:
        return text

    def _are_names(self, keys: Iterable[str]) -> bool:
        return not any(key[:1] == "$" for key in keys)

    def _member(self, member: Any, depth: int) -> dict[str, Any]:
        cls = type(member)
        if member.name in cls.__members__:
            return {"$enum": cls.__name__, "name": member.name}
        value = member.value if type(member.value) is int else self.encode(member.value, depth)
        return {"$enum": cls.__name__, "value": value}

    def _members_of_set(self, members: Iterable[object], depth: int) -> list[Any]:
        before = self.marks - self._marks_in_sets
        trees = self._items(members, depth)
        self._marks_in_sets = self.marks - before
        if self._too_large:
            return trees
        texts = [json.dumps(tree) for tree in trees]
        self._has_ties |= len(set(texts)) < len(texts)
        return [trees[index] for index in sorted(range(len(trees)), key=texts.__getitem__)]

    def _memory(self, array: Any) -> dict[str, Any]:
        return {"data": blake2b(array_bytes(array), digest_size=16).hexdigest()}

    def _slots(self, value: object, layout: Layout) -> dict[str, Any]:
        slots = layout.read_slots(value)
        if layout.caches and is_frozen(value):  # Any reader may fill a shared value's cache.
            return {name: item for name, item in slots.items() if name not in layout.caches}
        return slots

    def _note_unset(self, tree: dict[str, Any], names: list[str]) -> None:
        """A digest need not list unset fields, since the tree lacks them."""


class _FirstHasher(Hasher):
    """Version 1, which overlooked some of what an object can hold."""

    def hash(self, owner: str, fields: Mapping[str, object]) -> bytes:
        return hash_text(to_json(self.owned(owner, fields)))

    def encode(self, value: Any, depth: int) -> Any:
        if isinstance(value, float) and not hasattr(type(value), "__members__"):
            value = float(value)
        return super().encode(value, depth)

    def _members_of_set(self, members: Iterable[object], depth: int) -> list[Any]:
        return sorted(self._items(members, depth), key=json.dumps)

    def _add_the_rest(self, tree: dict[str, Any], value: Any, layout: Layout, depth: int) -> None:
        own = {} if layout.is_named_tuple else getattr(value, "__dict__", {})
        if more := sorted(own.keys() - layout.fields - NOT_STATE):
            tree["$more"] = self._fill({name: own[name] for name in more}, depth)

    def _add_undeclared(self, tree: dict[str, Any], attributes: dict[str, Any], depth: int) -> None:
        """Version 1 ignored the attributes of a Counter or an OrderedDict."""


_HASHERS: dict[int, type[Hasher]] = {1: _FirstHasher, DIGEST_VERSION: Hasher}
KNOWN_DIGESTS = tuple(_HASHERS)


def hash_part(owner: str, fields: Mapping[str, object], version: int = DIGEST_VERSION) -> bytes:
    """Hash the fields. `owner` is named in the error if a value is not plain."""
    return _HASHERS[version]().hash(owner, fields)


def combine(parts: Iterable[bytes]) -> str:
    return blake2b(b"".join(parts), digest_size=16).hexdigest()


def hash_text(text: str) -> bytes:
    return blake2b(text.encode(), digest_size=16).digest()


def _hash_by_branches(tree: Any, known: dict[int, bytes], is_set: bool = False) -> bytes:
    """Hash each shared branch only once. Whether a branch is marked counts, but not its number."""
    if id(tree) not in known:
        is_marked = mark_of(tree) is not None
        if type(tree) is list:
            names, parts = None, tree[is_marked:]
        else:
            names = [name for name in tree if name != "$same"]
            parts = [tree[name] for name in names]
        holds_a_set = names in (["$set"], ["$frozenset"])
        for index, part in enumerate(parts):
            if type(part) is list or type(part) is dict:
                parts[index] = [_hash_by_branches(part, known, holds_a_set).hex()]
        if is_set:
            parts.sort(key=json.dumps)
        known[id(tree)] = hash_text(to_json([is_marked, names, parts]))
    return known[id(tree)]
