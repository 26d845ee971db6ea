"""The scenario's code, packed for the workers."""

import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import pytest

from fsm_actors.processes.bundle import make_bundle, open_bundle


def hook():
    pass


def test_two_threads_each_get_their_code_by_value():
    first_packs, second_packs, first_is_done = (threading.Event() for _ in range(3))

    class Pause:
        def __init__(self, reached, until):
            self.reached, self.until = reached, until

        def __reduce__(self):
            if not self.reached.is_set():
                self.reached.set()
                self.until.wait(0.2)
            return int, ()

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(make_bundle, [], [Pause(first_packs, second_packs), hook], [__name__])
        first.add_done_callback(lambda _: first_is_done.set())
        first_packs.wait()
        second = pool.submit(
            make_bundle, [], [Pause(second_packs, first_is_done), hook], [__name__]
        )
    for codec, bundle in (first.result(), second.result()):
        assert open_bundle(bundle).unpack(codec.pack(hook)) is not hook


KIT = """
import abc, dataclasses, enum, functools, typing, xml.dom.minidom
SPEED = 1
class Shape(abc.ABC): pass
Shape.register(range)
T = typing.TypeVar("T")
class Box(typing.Generic[T]):
    __slots__ = ("item", "__lid")
    def speed(self): return SPEED
class Pair(typing.NamedTuple):
    left: int = 3
class Mood(enum.IntEnum):
    CALM, name, STILL = 1, 2, 1
    @classmethod
    def _missing_(cls, value): return cls.CALM
class Gear(enum.Flag, boundary=enum.KEEP):
    HAT, BOOT, ALL = 1, 2, 3
class Masked:
    __dict__ = property(lambda self: {"mask": 1})
def doubled(function):
    @functools.wraps(function)
    def wrapper(*args, times=2): return times * function(*args)
    return wrapper
@doubled
def speed(): return SPEED
def make():
    def factorial(n): return n * factorial(n - 1) if n else 1
    return factorial
factorial = make()
def facts():
    return [
        issubclass(range, Shape), hasattr(Box[int](), "__dict__"), Pair().left, factorial(4),
        Mood(9) is Mood.STILL, Mood["name"].value, Gear(3).name, Gear(9).value, Masked().__dict__,
        speed.__name__, xml.dom.minidom.parseString("<a/>").firstChild.tagName,
    ]
"""


@pytest.fixture
def kit(monkeypatch):
    monkeypatch.setitem(sys.modules, "kit", module := types.ModuleType("kit"))
    exec(KIT, vars(module))
    return module


def test_a_copied_module_does_what_the_original_does(kit):
    codec, bundle = make_bundle([kit], None, ["kit"])
    copy = open_bundle(bundle).unpack(codec.pack(kit))
    assert copy.facts is not kit.facts
    assert copy.facts() == kit.facts()


def test_each_opening_has_its_own_classes_and_globals(kit):
    codec, bundle = make_bundle([kit], None, ["kit"])
    one, other = (open_bundle(bundle).unpack(codec.pack(kit)) for _ in range(2))
    one.SPEED, other.SPEED = 10, 100
    speeds = [(each.Box().speed(), each.speed()) for each in (kit, one, other)]
    assert speeds == [(1, 2), (10, 20), (100, 200)]
    assert len({kit.Mood, one.Mood, other.Mood}) == 3
