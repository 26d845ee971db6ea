"""Weighted choices and the machine's generator."""

import random
import statistics
from collections import Counter

import pytest
from support import Call, chart_of, scripted, started

from fsm_actors import ChartError


def outcomes(weights, draws=4000, seed=1, **row):
    chart = chart_of("a x y z", None)
    chart.add_transition("a", on="go", to=weights, **row)
    machine = started(chart, seed=seed)
    seen = []
    for _ in range(draws):
        machine.send("go")
        seen.append(machine.state)
        machine.change_state("a")
    return seen


def in_hook(function, seed=1):
    machine = started(scripted(), seed=seed)
    machine.send(Call(lambda me: me.data.log.append(function(me.random))))
    return machine.data.log[0]


@pytest.mark.parametrize("scale", [1, 0.01, 5e-324, 2e307])
def test_draws_follow_the_weights_at_any_scale(scale):
    counts = Counter(outcomes({"x": 7 * scale, "y": 0, "z": lambda me: 3 * scale}))
    assert set(counts) == {"x", "z"}
    assert counts["x"] / 4000 == pytest.approx(0.7, abs=0.025)


def test_the_first_draw_is_fair_across_seeds():
    firsts = [outcomes({"x": 50, "y": 50}, 1, seed)[0] for seed in range(1000)]
    assert firsts.count("x") == pytest.approx(500, abs=50)


def test_the_seed_decides_and_the_global_generator_does_not():
    state = random.getstate()
    assert outcomes({"x": 1, "y": 1}, 50, 7) == outcomes({"x": 1, "y": 1}, 50, 7)
    assert outcomes({"x": 1, "y": 1}, 50, 7) != outcomes({"x": 1, "y": 1}, 50, -7)
    assert random.getstate() == state


def test_nothing_is_drawn_until_the_conditions_hold():
    flips = iter([False, True] * 50)
    halting = outcomes({"x": 1, "y": 1}, 100, when=lambda me, _: next(flips))
    assert halting[1::2] == outcomes({"x": 1, "y": 1}, 50)


def test_a_row_whose_weights_are_all_zero_gives_way():
    chart = chart_of("a x y")
    chart.add_transition("a", on="go", to={"x": 0, "a": lambda me: 0})
    chart.add_transition("a", on="go", to="y")
    machine = started(chart)
    machine.send("go")
    assert machine.state == "y"


@pytest.mark.parametrize("weight", [-1, float("nan"), float("inf"), "7", None])
def test_a_function_that_gives_a_bad_weight_is_an_error(weight):
    with pytest.raises(ChartError, match=r"(?s)A weight is .* `weight` of state 'a'"):
        outcomes({"x": lambda me: weight}, 1)


def test_me_random_has_the_standard_methods_and_sound_distributions():
    dice = Counter(in_hook(lambda rng: [rng.randint(1, 6) for _ in range(6000)]))
    assert all(dice[face] == pytest.approx(1000, abs=100) for face in range(1, 7))
    normal = in_hook(lambda rng: [rng.gauss(5, 2) for _ in range(4000)])
    assert (statistics.mean(normal), statistics.stdev(normal)) == pytest.approx((5, 2), abs=0.1)
    for bits in (0, 1, 63, 64, 65, 200):
        widest = in_hook(lambda rng, bits=bits: max(rng.getrandbits(bits) for _ in range(64)))
        assert widest.bit_length() == bits


@pytest.mark.parametrize(("state", "error"), [(2**127, ValueError), (1.5, TypeError)])
def test_a_state_that_the_generator_cannot_be_in_is_refused(state, error):
    with pytest.raises(error):
        started(scripted()).send(Call(lambda me: me.random.setstate((state,))))
