"""Random classes and values, and a comparison that owes nothing to the code under test."""

import collections
import dataclasses
import datetime as dt
import decimal
import enum
import fractions
import functools
import ipaddress
import pathlib
import re
import threading
import types
import uuid
import zoneinfo

import attrs
import numpy as np

BERLIN = zoneinfo.ZoneInfo("Europe/Berlin")
ZONES = [None, dt.UTC, dt.timezone(dt.timedelta(minutes=-90), "odd"), BERLIN]
DTYPES = ["?", "i1", "u8", "q", ">i4", "f2", "f4", "f8", ">f8", "c16", "M8[s]", "m8[D]", "U3", "S2"]
LEAVES = [
    *(None, True, 0, -7, 2**53, -(2**70), 7**2000, 1.0, -0.0, float("nan"), float("-inf"), 1e-320),
    *("", "$", "é", "\ud800", "\ud83d\ude00", "\U0001f600", "long " * 99, b"", b"\0" * 300, 1 - 2j),
    *(
        dt.date.max,
        dt.timedelta(-1, 2, 3),
        range(1, 9, 2),
        uuid.UUID(int=5),
        re.compile("a+", re.I),
    ),
    *map(decimal.Decimal, ["1.10", "-0", "NaN", "1E+400"]),
    *(fractions.Fraction(-1, 3**50), ipaddress.ip_address("::1"), int, np.datetime64("NaT", "s")),
    *(pathlib.Path("a/b c"), pathlib.PureWindowsPath("C:/x"), pathlib.PurePosixPath("/a\\b")),
]
CONTENTS = {
    **{list: [1], dict: {"a": 1}, set: {1}, bytearray: b"x", collections.deque: [1]},
    **{collections.OrderedDict: {2: 1}, collections.Counter: "aab", collections.defaultdict: list},
    **{tuple: [1], frozenset: [1], str: "text", int: 7, float: 0.5, bytes: b"x", complex: 1j},
    **{KeyError: "gone", OSError: "broken"},
}


class Ordinary:
    """Mutable, and of no declared shape."""


class Generator:
    def __init__(self, rng, spoil):
        """With `spoil`, values may hold what cannot be saved, and `spoilt` says if one does."""
        self.rng, self.spoil, self.spoilt = rng, spoil, False
        self.classes, self._made = [], []
        kinds = [self._attrs, self._dataclass, self._named_tuple, self._subclass, self._by_value]
        self._makers = [kind(f"Class{n}") for n, kind in enumerate([*kinds, *kinds, self._enum])]

    def value(self, depth=4):
        rng = self.rng
        if self._made and rng.random() < 0.2:
            return rng.choice(self._made)
        if self.spoil and rng.random() < 0.02:
            self.spoilt = True
            return self._unplain()
        if depth == 0 or rng.random() < 0.15:
            made = rng.choice([self._leaf, self._leaf, self._moment, self._numpy])()
        else:
            make = rng.choice([self._container, rng.choice(self._makers)])
            made = make(lambda: self.value(depth - 1))
        self._made.append(made)
        return made

    def _coin(self):
        return self.rng.random() < 0.5

    def _leaf(self):
        return self.rng.choice(LEAVES)

    def _moment(self):
        zone, fold = self.rng.choice(ZONES), self.rng.randrange(2)
        moment = dt.datetime(2030, 10, 27, 2, 30, 0, self.rng.randrange(9), zone, fold=fold)
        return moment if self._coin() else moment.timetz()

    def _numpy(self):
        array = np.arange(6).astype(self.rng.choice([*DTYPES, [("a", "i2"), ("b", "f8", (2,))]]))
        if self._coin() and not array.dtype.names:
            return array[self.rng.randrange(6)]
        views = [array, array[:0], array[::-2], array.reshape(2, 3).T, array[1:2].reshape(())]
        array = self.rng.choice(views)
        array.flags.writeable = self._coin()
        return array

    def _unplain(self):
        loop, grid = [], np.zeros(4)
        loop.append({"back": (loop,)})
        return self.rng.choice(
            [
                *(loop, [grid, grid[1:]], Ordinary(), threading.Lock(), lambda: 0, iter([])),
                *(np.array([None]), np.ma.array([1]), collections.defaultdict(lambda: 0)),
                dt.time(tzinfo=dt.tzinfo()),
            ]
        )

    def _container(self, part):
        items = [part() for _ in range(self.rng.randrange(4))]
        keys = self.rng.sample(["a", "$", "$same", "\ud83d\ude00", 1, (1, "a"), dt.date.min], 3)
        pairs = list(zip(keys, items, strict=False))
        return self.rng.choice(
            [
                *(items, tuple(items), collections.deque(items, 5), bytearray(b"ab")),
                *(dict(pairs), collections.OrderedDict(pairs), collections.defaultdict(set, pairs)),
                dict(zip("xyz", items, strict=False)),
                *(set(keys), frozenset(keys), collections.Counter(keys)),
            ]
            if not self.spoil  # which must not drop an item
            else [items, tuple(items), dict(pairs)]
        )

    def _known(self, cls):
        self.classes.append(cls)
        return cls

    def _maker_of_objects(self, cls):
        """Perhaps of a subclass with slots or a dict of its own."""
        extra = self.rng.choice([None, None, {"__slots__": ("more", "__private")}, {}])
        if extra is not None:
            cls = type(f"{cls.__name__}Child", (cls,), extra)
        self._known(cls)

        def make(part):
            made = cls(part(), part())
            if self._coin():
                object.__setattr__(made, "late", part())
            if extra is not None:
                object.__setattr__(made, "more", part())
                object.__setattr__(made, f"_{cls.__name__}__private", part())
            if self._coin() and (attrs.has(cls) or hasattr(made, "__dict__")):
                assert made.cached
            return made

        return make

    def _attrs(self, name):
        body = {
            "first": attrs.field(converter=lambda value: [value]),
            "_second": attrs.field(default=0),
            "late": attrs.field(init=False),
            "cached": functools.cached_property(lambda self: [self.first, 1]),
        }
        options = {option: self._coin() for option in ("slots", "frozen", "eq")}
        return self._maker_of_objects(attrs.define(type(name, (), body), **options))

    def _dataclass(self, name):
        fields = ["first", "_second", ("late", object, dataclasses.field(init=False, default=3))]
        options = {option: self._coin() for option in ("slots", "frozen", "eq")}
        bases = self.rng.choice([(), (), (list,)])
        body = {"cached": functools.cached_property(lambda self: [self.first, 1])}
        cls = dataclasses.make_dataclass(name, fields, bases=bases, namespace=body, **options)
        plain_maker = self._maker_of_objects(cls)

        def make(part):
            made = plain_maker(part)
            if bases:
                made.append(part())
            return made

        return make

    def _named_tuple(self, name):
        base = collections.namedtuple(name, ["a", "def"], rename=True)
        if self._coin():
            self._known(base)
            return lambda part: base(part(), part())
        cls = type(name, (base,), {"__new__": lambda cls, both: base.__new__(cls, *both)})
        self.classes += [base, cls]

        def make(part):
            made = cls([part(), part()])
            made.note = part()
            return made

        return make

    def _subclass(self, name):
        base = self.rng.choice(list(CONTENTS))
        cls = self._known(type(name, (base,), {}))

        def make(part):
            made = cls(CONTENTS[base])
            made.note = part()
            if base is list:
                made.append(part())
            return made

        return make

    def _by_value(self, name):
        body = {"__hash__": lambda self: 1} | ({"__slots__": ("held",)} if self._coin() else {})
        cls = self._known(type(name, (), body))

        def make(part):
            made = cls()
            made.held = part()
            return made

        return make

    def _enum(self, name):
        kind = self.rng.choice([enum.Enum, enum.IntEnum, enum.Flag, enum.IntFlag])
        cls = self._known(kind(name, {"A": 1, "B": 2, "BOTH": 3, "C": 4, "ALIAS": 4}))
        values = {enum.Flag: range(8), enum.IntFlag: range(20)}.get(kind, range(1, 5))
        return lambda part: cls(self.rng.choice(values))


def picture(value, seen=None):
    """Equal for two values just if they are equal in type, value and sharing, all the way down."""
    seen = {} if seen is None else seen
    cls = type(value)
    if cls is int:
        return hex(value)
    if cls in (type(None), bool, float, str) or isinstance(value, enum.Enum | type):
        return cls, ascii(value), len(value) if cls is str else None
    if cls is tuple and not value:
        return ()
    if id(value) in seen:
        return "again", seen[id(value)][0]
    seen[id(value)] = len(seen), value
    if cls is np.ndarray:
        order = value.flags.f_contiguous and not value.flags.c_contiguous
        return value.dtype, value.shape, value.tobytes(), value.flags.writeable, order
    if cls.__name__[:5] != "Class" and not isinstance(value, (*CONTENTS, Holder)):
        return cls, repr(value)
    if isinstance(value, dict):
        contents = [(key, picture(item, seen)) for key, item in value.items()]
    elif isinstance(value, set | frozenset):
        contents = set(value)
    elif isinstance(value, list | tuple | collections.deque):
        contents = [picture(item, seen) for item in value]
    else:
        contents = repr(value) if isinstance(value, tuple(CONTENTS)) else None
    extras = [getattr(value, name, None) for name in ("maxlen", "default_factory")]
    attributes = [(name, picture(item, seen)) for name, item in sorted(_attributes(value).items())]
    return cls, contents, extras, attributes


def _attributes(value):
    found = dict(getattr(value, "__dict__", {}))
    for owner in type(value).__mro__:
        for name, slot in vars(owner).items():
            if isinstance(slot, types.MemberDescriptorType) and owner.__module__ != "builtins":
                try:
                    found[name] = slot.__get__(value)
                except AttributeError:
                    continue
    if dataclasses.is_dataclass(value) and hasattr(value, "late"):
        found["late"] = value.late  # which may be its class's default
    return found


@attrs.define
class Holder:
    value: object
