"""Plain values as JSON-ready trees that are the same in every process.

The rule: whatever is encoded comes back from `revive.py` equal in type, value and sharing, and
takes room in step with its size in memory. Anything else raises `NotPlain`, with the path to it.

What JSON can say exactly stands for itself. Anything else is an object with a key that begins
with `$`. The table in docs/saving.md lists them.
"""

from __future__ import annotations

import base64
import functools
import json
import logging
import re
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from typing import Any, NamedTuple

from ..chart.events import TaskFailed
from ..chart.ids import ActorId
from ..chart.view import View
from ..errors import label
from . import arrays
from .errors import NotPlain
from .layout import NOT_STATE, Layout, layout_of
from .standard import Form, describe_member, form_of

MAPPINGS = {cls.__name__: cls for cls in (dict, defaultdict, OrderedDict, Counter)}
FACTORIES = {cls.__name__: cls for cls in (int, float, bool, str, list, set, dict, deque, Counter)}

_MAX_DEPTH = 100
_EXACT_IN_JSON = 2**53
_SHORT = 200  # A shared value of up to this many characters is repeated, not referred to.
_ONLY_TEXT = frozenset({str})
_SURROGATE_PAIR = re.compile("(?<=[\ud800-\udbff])(?=[\udc00-\udfff])")  # JSON would join the two

logger = logging.getLogger("fsm_actors")


def is_plain(value: object) -> bool:
    try:
        Encoder().encode(value, 0)
    except NotPlain:
        return False
    return True


def is_opaque(value: object) -> bool:
    """Whether the value's class is one that can never be encoded."""
    cls: type = type(value)
    if value is None or cls in _WRITERS or cls in (str, int, float, bool, ActorId):
        return False
    return not isinstance(value, Enum) and _writer_for(cls) is _REFUSE


def encode_owned(owner: str, fields: Mapping[str, object]) -> dict[str, Any]:
    """Encode the fields for a file. Raises a `TypeError` that names `owner` if one is not plain."""
    return Encoder().owned(owner, fields)


class Encoder:
    """Encodes the values of one actor for a file. `digest.py` has the variant that is hashed."""

    def __init__(self, on_trial: bool = False, last_mark: int = 0) -> None:
        """Marks are numbered after `last_mark`, so that trees can later be joined without a clash.

        `on_trial` is for an encoder that only finds out whether a value is plain.
        """
        self.classes: dict[str, type] = {}
        # By id(), the value and its tree. Holding the value keeps another from taking its id.
        self._seen: dict[int, tuple[object, Any]] = {}
        self._extents = Extents()
        self._arrays: dict[int, list[object]] = {}  # by the id() of the owner of their memory
        self.marks, self.references = last_mark, 0
        self._on_trial = on_trial

    def owned(self, owner: str, fields: Mapping[str, object], depth: int = 0) -> dict[str, Any]:
        try:
            return self._fill(dict(fields), depth)
        except NotPlain as error:
            steps = error.path[::-1]
            path = "".join(steps[:12]).removeprefix(".") + "..." * (len(steps) > 12)
            raise TypeError(
                f"In {owner}, {path} {error}. To be digested or saved, data holds only primitives, "
                "containers, enums, attrs classes, dataclasses, actor ids, NumPy arrays, and "
                "values such as dates. Keep other things outside the actor, and drive them from "
                "its records."
            ) from None

    def encode(self, value: Any, depth: int) -> Any:
        cls: type = type(value)
        if (write := _WRITERS.get(cls)) is None:
            if cls is ActorId:
                return {"$id": str(value)}
            if cls is str:
                return self._text(value, depth)
            if cls is int:
                if -_EXACT_IN_JSON < value < _EXACT_IN_JSON:
                    return value
                if value.bit_length() <= 4 * _SHORT:
                    return {"$int": hex(value)}
            elif cls is float:
                return value if value - value == 0 else {"$float": repr(value)}
            elif value is None or cls is bool:
                return value
            elif isinstance(value, Enum):
                return self._member(value, depth)
            write = _writer_for(cls)
        key = id(value)
        if key in self._seen and (tree := self._again(value, self._seen[key][1])) is not None:
            return tree
        if depth >= _MAX_DEPTH:
            raise NotPlain(f"contains itself, or is nested over {_MAX_DEPTH} deep")
        tree = write(self, value, depth + 1)
        self._seen[key] = value, tree
        return tree

    # The methods that `Hasher` overrides.

    def _again(self, value: object, tree: Any) -> Any:
        """What stands for an object that was reached before, or None to encode it anew."""
        if type(value) is tuple and not value:
            return None  # Python has only one empty tuple.
        number = self._mark(tree)
        if self._extents.of(tree).length <= _SHORT:
            return tree
        self.references += 1
        return {"$ref": number}

    def _name(self, cls: type) -> str:
        name = f"{cls.__module__}:{cls.__qualname__}"
        if self.classes.setdefault(name, cls) is not cls:
            raise NotPlain(f"is of a second class named {name}, and a file knows classes by name")
        return name

    def _text(self, text: str, depth: int) -> Any:
        whole = text.isascii() or not _SURROGATE_PAIR.search(text)
        if whole and len(text) <= _SHORT:
            return text
        if (seen := self._seen.get(id(text))) and seen[1]:
            return self._again(text, seen[1])
        # A JSON string cannot carry a mark, so a long text becomes a `$str` once it is repeated.
        tree = None if whole and not seen else {"$str": _SURROGATE_PAIR.split(text)}
        self._seen[id(text)] = text, tree
        return tree or text

    def _are_names(self, keys: Iterable[str]) -> bool:
        """Whether these can be the keys of a JSON object."""
        return not any(key[:1] == "$" or _SURROGATE_PAIR.search(key) for key in keys)

    def _member(self, member: Any, depth: int) -> dict[str, Any]:
        return self._fill({"$enum": self._name(type(member)), **describe_member(member)}, depth)

    def _members_of_set(self, members: Iterable[object], depth: int) -> list[Any]:
        before = self.references
        trees = self._items(members, depth)
        # Sorting could put a `$ref` before the tree that it refers to.
        return sorted(trees, key=json.dumps) if self.references == before else trees

    def _memory(self, array: Any) -> dict[str, Any]:
        if not arrays.is_constant_array(array):
            relatives = self._arrays.setdefault(id(arrays.owner_of(array)), [])
            if any(arrays.overlap(array, other) for other in relatives):
                raise NotPlain("shares its memory with another array, and would load as a copy")
            relatives.append(array)
        by_columns = array.flags.f_contiguous and not array.flags.c_contiguous
        data = base64.b64encode(arrays.array_bytes(array)).decode()
        return {"order": "F" if by_columns else "C", "data": data}

    def _slots(self, value: object, layout: Layout) -> dict[str, Any]:
        return layout.read_slots(value)

    def _note_unset(self, tree: dict[str, Any], names: list[str]) -> None:
        tree["$unset"] = names  # Otherwise these fields would load with their defaults.

    # Containers. The loops settle the commonest values themselves, which saves a call for each.

    def _fill(self, tree: dict[str, Any], depth: int) -> dict[str, Any]:
        """Replaces the values in `tree` by their trees."""
        try:
            for name, item in tree.items():
                cls = type(item)
                if cls is float:
                    if item - item == 0:
                        continue
                elif cls is str:
                    if len(item) <= _SHORT and item.isascii():
                        continue
                elif item is None or cls is bool or (cls is int and abs(item) < _EXACT_IN_JSON):
                    continue
                tree[name] = self.encode(item, depth)
        except NotPlain as error:
            error.path.append(f".{name}" if name.isidentifier() else f"[{name!r}]")
            raise
        return tree

    def _items(self, items: Iterable[Any], depth: int) -> list[Any]:
        trees: list[Any] = []
        try:
            for item in items:
                cls = type(item)
                if (cls is float and item - item == 0) or (
                    cls is int and abs(item) < _EXACT_IN_JSON
                ):
                    trees.append(item)
                else:
                    trees.append(self.encode(item, depth))
        except NotPlain as error:
            error.path.append(f"[{len(trees)}]")
            raise
        return trees

    def _dict(self, value: dict[Any, Any], depth: int) -> dict[str, Any]:
        if not value:
            return {}
        if _ONLY_TEXT.issuperset(map(type, value)):
            keys = "".join(value)
            if ("$" not in keys and keys.isascii()) or self._are_names(value):
                return self._fill(value.copy(), depth)
        return self._mapping(value, depth)

    def _mapping(self, value: Any, depth: int) -> dict[str, Any]:
        pairs = []
        try:
            for key, item in value.items():
                pairs.append([self.encode(key, depth), self.encode(item, depth)])
        except NotPlain as error:
            error.path.append(f"[{label(key)}]")
            raise
        tree: dict[str, Any] = {f"${type(value).__name__}": pairs}
        if (factory := getattr(value, "default_factory", None)) is not None:
            if factory not in FACTORIES.values():
                raise NotPlain("is a defaultdict whose factory is not a built-in type")
            tree["factory"] = factory.__name__
        if own := getattr(value, "__dict__", None):
            self._add_undeclared(tree, own, depth)
        return tree

    def _tuple(self, value: Any, depth: int) -> dict[str, Any]:
        return {"$tuple": self._items(value, depth)}

    def _set(self, value: Any, depth: int) -> dict[str, Any]:
        return {f"${type(value).__name__}": self._members_of_set(value, depth)}

    def _deque(self, value: Any, depth: int) -> dict[str, Any]:
        return {"$deque": self._items(value, depth), "maxlen": value.maxlen}

    # Users' classes.

    def _instance(self, value: Any, depth: int, layout: Layout) -> dict[str, Any]:
        tree: dict[str, Any] = {"$": self._name(type(value))}
        unset = []
        if layout.is_named_tuple:
            tree.update(zip(layout.fields, tuple.__iter__(value), strict=True))
        else:
            for name in layout.fields:
                try:
                    tree[name] = getattr(value, name)
                except AttributeError:
                    unset.append(name)
        self._fill(tree, depth)
        if unset:
            self._note_unset(tree, unset)
        if layout.base is not object or layout.slots or hasattr(value, "__dict__"):
            self._add_the_rest(tree, value, layout, depth)
        return tree

    def _add_the_rest(self, tree: dict[str, Any], value: Any, layout: Layout, depth: int) -> None:
        """Add the state outside the declared fields: a built-in base, slots and `__dict__`."""
        if layout.base is not object and not layout.is_named_tuple:
            tree["$base"] = self.encode(layout.contents(value), depth)
        if (own := getattr(value, "__dict__", {})) is value:
            raise NotPlain(f"is a {type(value).__name__} that is its own __dict__")
        names = (own.keys() - layout.fields - NOT_STATE) | (layout.computed & own.keys())
        more = {name: own[name] for name in names}
        for name, item in self._slots(value, layout).items():
            if name in layout.caches and not self._passes_trial(item, depth + 1):
                _warn_of_lost_cache(f"{type(value).__qualname__}.{name}")
            else:
                more[name] = item
        if more:
            self._add_undeclared(tree, more, depth)

    def _add_undeclared(self, tree: dict[str, Any], attributes: dict[str, Any], depth: int) -> None:
        tree["$more"] = self._dict(dict(sorted(attributes.items())), depth)

    def _passes_trial(self, value: object, depth: int) -> bool:
        """Whether a value that may be left out is plain."""
        if self._on_trial:  # The outer trial decides. Nested trials would never end on a cycle.
            return True
        try:
            type(self)(on_trial=True).encode(value, depth)
        except NotPlain:
            return False
        return True

    # The rest.

    def _view(self, view: Any, depth: int) -> dict[str, Any]:
        return {"$view": self._fill(view._asdict(), depth)}

    def _failure(self, failure: TaskFailed, depth: int) -> dict[str, Any]:
        """Encodes the plain parts of a task's exception."""
        error = failure.error
        lineage = getattr(error, "stands_in_for", None) or [c.__name__ for c in type(error).__mro__]
        args = error.args if self._passes_trial(error.args, depth) else (str(error),)
        attributes = {
            name: item
            for name, item in vars(error).items()
            if name[:2] != "__" and self._passes_trial(item, depth)
        }
        return {
            "$failure": list(lineage),
            "message": str(error),
            "args": self._items(args, depth),
            "attributes": self._fill(attributes, depth),
        }

    def _standard(self, value: object, depth: int, form: Form) -> dict[str, Any]:
        parts = form.split(value)
        if isinstance(parts, list):
            return {form.tag: self._items(parts, depth)}
        return {form.tag: self.encode(parts, depth)}

    def _class(self, cls: type, depth: int) -> dict[str, Any]:
        return {"$class": self._name(cls)}

    def _array(self, array: Any, depth: int) -> dict[str, Any]:
        parts = {
            "dtype": self.encode(arrays.describe_dtype(array.dtype), depth),
            "shape": list(array.shape),
            "writeable": array.flags.writeable,
        }
        return {"$array": parts | self._memory(array)}

    def _scalar(self, scalar: Any, depth: int) -> dict[str, Any]:
        parts = arrays.describe_dtype(scalar.dtype), arrays.scalar_value(scalar)
        return {"$numpy": self._items(parts, depth)}

    def _refuse(self, value: object, depth: int) -> None:
        raise NotPlain(f"is a {type(value).__name__}, which is not a plain value")

    def _mark(self, tree: Any) -> int:
        if (number := mark_of(tree)) is None:
            self.marks = number = self.marks + 1
            put_mark(tree, number)
        return number

    @staticmethod
    def common_writers() -> dict[type, Writer]:
        return {
            list: Encoder._items,
            dict: Encoder._dict,
            tuple: Encoder._tuple,
            set: Encoder._set,
            frozenset: Encoder._set,
            deque: Encoder._deque,
            TaskFailed: Encoder._failure,
        } | dict.fromkeys((defaultdict, OrderedDict, Counter), Encoder._mapping)

    @staticmethod
    @functools.lru_cache(maxsize=1024)
    def writer_for(cls: Any) -> Writer:
        if form := form_of(cls):
            return lambda encoder, value, depth: Encoder._standard(encoder, value, depth, form)
        if issubclass(cls, type):
            return Encoder._class
        if issubclass(cls, View):
            return Encoder._view
        if arrays.is_array_class(cls):
            return Encoder._array
        if arrays.is_scalar_class(cls):
            return Encoder._scalar
        if layout := layout_of(cls):
            return lambda encoder, value, depth: Encoder._instance(encoder, value, depth, layout)
        return Encoder._refuse


Writer = Callable[[Encoder, Any, int], Any]
_WRITERS, _writer_for = Encoder.common_writers(), Encoder.writer_for
_REFUSE = _writer_for(object)


@functools.lru_cache(maxsize=1024)
def _warn_of_lost_cache(name: str) -> None:
    logger.warning(
        "The cached property %s is not a plain value, so saves and digests leave it out. "
        "After a restore it is computed anew.",
        name,
    )


# How a tree says that several paths lead to one object.
#
# The object's tree is marked with a number, and is repeated at each place. So that a file grows in
# step with its world, a long tree is written once, and the other places hold `{"$ref": number}`.


class Extent(NamedTuple):
    length: int  # its JSON has at least this many characters
    height: int


class Extents:
    """Measures trees as if all their repeats were written out, but visits each part once."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[object, Extent]] = {}  # the tree is kept, to keep its id

    def of(self, tree: Any) -> Extent:
        if known := self._known.get(id(tree)):
            return known[1]
        length, height = 2 + 2 * len(tree), 0
        for part in tree if type(tree) is list else (*tree, *tree.values()):
            if type(part) is str:
                length += len(part)
            elif type(part) is list or type(part) is dict:
                inner = self.of(part)
                length, height = length + inner.length, max(height, inner.height)
        self._known[id(tree)] = tree, (extent := Extent(length, height + 1))
        return extent


def mark_of(tree: Any) -> int | None:
    if type(tree) is dict:
        return tree.get("$same")
    return tree[0].get("$shared") if tree and type(tree[0]) is dict else None


def put_mark(tree: Any, number: int) -> None:
    if type(tree) is dict:
        tree["$same"] = number
    else:
        tree.insert(0, {"$shared": number})


class Reference(int):
    """The number in a `$ref`, which also knows the tree that it stands for."""

    tree: object = None


def bind_references(root: object) -> None:
    """Ties each `$ref` to its tree, to survive a migration that moves or drops the tree."""
    marked: dict[int | None, object] = {}
    references = []
    queue: list[Any] = [root]
    while queue:
        if type(tree := queue.pop()) is dict and "$ref" in tree:
            references.append(tree)
        elif type(tree) is dict or type(tree) is list:
            marked.setdefault(mark_of(tree), tree)
            queue += reversed(tree.values() if isinstance(tree, dict) else tree)
    for tree in references:
        tree["$ref"] = reference = Reference(tree["$ref"])
        reference.tree = marked.get(reference)
