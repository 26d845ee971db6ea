"""One walk makes values readable, for browsers, for tables and for `play`."""

import collections
import math

import numpy
import pytest

from fsm_actors import ActorId, Chart, Signal
from fsm_actors.chart.chart import freeze
from fsm_actors.cli.player import as_json
from fsm_actors.inspector.events import sendable_events
from fsm_actors.simulation.tables import frozen_value
from fsm_actors.values.readable import readable

Point = collections.namedtuple("Point", "x y")


class Plain:
    def __init__(self):
        self.hp = 3


@pytest.mark.parametrize("show", [readable, frozen_value, as_json])
def test_containers_look_the_same_everywhere(show):
    value = {1: Point(1, 2), "array": numpy.eye(2)[0], "yes": numpy.True_, "keys": {2: 0}.keys()}
    value["loop"] = value
    expected = {"1": {"x": 1, "y": 2}, "array": [1, 0], "yes": True, "keys": [2], "loop": "..."}
    assert show(value) == expected


def test_each_reader_gets_the_forms_that_it_needs():
    value = [ActorId(7), numpy.float64("inf"), numpy.int64(2**60)]
    assert readable(value) == ["7", None, str(2**60)]
    assert frozen_value([*value, iter("a")]) == ["#7", math.inf, 2**60, ["a"]]
    assert as_json([*value, Plain(), Signal("s", {"n": 1})]) == [
        7,
        "inf",
        2**60,
        {"hp": 3},
        {"n": 1},
    ]


def test_the_inspector_offers_postponed_events_but_not_the_machines_own():
    chart = Chart("door")
    chart.add_state("shut", postpone=["knock"])
    for name in ("open", "done.state.shut", "TaskFailed", "*"):
        chart.add_transition("shut", on=name, to="shut")
    assert list(sendable_events(freeze(chart))) == ["open", "knock"]
