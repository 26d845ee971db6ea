"""Runs the models of `examples/` and Mesa's own over many seeds, and prints how they compare.

Each model has two functions, ours and Mesa's, which make a run and return the same statistics.
"""

import argparse
import ast
import inspect
import math
import random
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from statistics import fmean, geometric_mean, stdev
from types import ModuleType
from typing import Any
from unittest import mock

import attrs
import mesa
from mesa import examples
from mesa.examples.advanced.wolf_sheep.agents import GrassPatch, Sheep, Wolf
from mesa_examples import example, wolves_and_sheep

from fsm_actors import COMPILED, World
from fsm_actors.simulation import Scenario, Simulation

sys.path.append(str(Path(__file__).parent.parent / "examples"))
import boltzmann
import life
import schelling
import sugarscape
import virus
import wolf_sheep

Statistics = dict[str, float]


@attrs.define
class Clock:
    """Adds up the processor time of the steps alone, without set-up or measuring."""

    seconds: float = 0

    def repeat(self, step: Callable[[], object], generations: int) -> Iterator[int]:
        for generation in range(1, generations + 1):
            began = time.process_time()
            step()
            self.seconds += time.process_time() - began
            yield generation

    def ours(
        self, model: ModuleType, generations: int, seed: int, **params: Any
    ) -> Iterator[World]:
        """The world as it starts, and after each generation."""
        scenario = Scenario(model.setup, world_options=model.world_options)
        with Simulation(scenario, params, seed=seed, every=0) as simulation:
            world = simulation.world
            yield world
            for _ in self.repeat(simulation.step, generations):
                yield world


def gini(values: Sequence[int]) -> float:
    return sum(abs(a - b) for a in values for b in values) / (2 * len(values) * sum(values))


def means(names: Sequence[str], rows: Iterable[Sequence[float]]) -> Statistics:
    return dict(zip(names, map(fmean, zip(*rows, strict=True)), strict=True))


# Wolves and sheep.

HERDS = ("sheep, mean of 0 to 80", "wolves, mean of 0 to 80", "grass, mean of 0 to 80")


def our_wolves(clock: Clock, seed: int, turns: bool) -> Statistics:
    def census(world: World) -> tuple[int, ...]:
        grass = wolf_sheep.world_metrics(world, regrowth=10)["grass"]
        return world.count(tag="sheep"), world.count(tag="wolf"), grass

    return means(HERDS, map(census, clock.ours(wolf_sheep, 80, seed, wolf_gain=14, turns=turns)))


def mesa_wolves(clock: Clock, seed: int) -> Statistics:
    def census() -> tuple[int, ...]:
        kinds = model.agents_by_type
        grass = sum(patch.fully_grown for patch in kinds[GrassPatch])
        return len(kinds[Sheep]), len(kinds[Wolf]), grass

    animals = {"initial_sheep": 200, "initial_wolves": 30, "wolf_gain_from_food": 14}
    model, step = wolves_and_sheep(seed, width=40, height=40, grass_regrowth_time=10, **animals)
    rows = [census()]
    rows += [census() for _ in clock.repeat(step, 80)]
    return means(HERDS, rows)


# Schelling.


def segregation(shares: Sequence[Sequence[float]]) -> Statistics:
    """From each household's share of alike neighbours, after each round of moves."""
    return {
        "unhappy after 3": sum(share < 0.4 for share in shares[2]),
        "alike after 3": fmean(shares[2]),
        "alike after 20": fmean(shares[19]),
    }


def our_schelling(clock: Clock, seed: int, turns: bool) -> Statistics:
    # A generation looks before it moves, so it is the next one that sees where the moves led.
    worlds = clock.ours(schelling, 21, seed, turns=turns)
    return segregation([[ref.data.alike for ref in world.actors()] for world in worlds][2:])


def mesa_schelling(clock: Clock, seed: int) -> Statistics:
    def alike(agent: Any) -> float:
        kinds = [other.type for other in agent.cell.neighborhood.agents]
        return kinds.count(agent.type) / (len(kinds) or 1)

    model = example("Schelling", seed, width=40, height=40, density=0.85, homophily=0.4)
    return segregation([list(map(alike, model.agents)) for _ in clock.repeat(model.step, 21)])


# Sugarscape.


def survivors(ants: Sequence[tuple[int, float]]) -> Statistics:
    return {"alive at 60": len(ants), **means(("their vision", "their sugar"), ants)}


def our_ants(clock: Clock, seed: int, turns: bool) -> Statistics:
    for world in clock.ours(sugarscape, 60, seed, turns=turns):
        ants = [(ref.data.vision, ref.data.stock["sugar"]) for ref in world.actors()]
    return survivors(ants)


def mesa_ants(clock: Clock, seed: int) -> Statistics:
    with mock.patch("numpy.genfromtxt", return_value=sugarscape.hills(50)):  # for its map file
        model = example("SugarscapeG1mt", seed, enable_trade=False)
    list(clock.repeat(model.step, 60))
    return survivors([(ant.vision, ant.sugar) for ant in model.agents])


# Boltzmann.


def wealth(purses: Sequence[int]) -> Statistics:
    return {"Gini at 100": gini(purses), "broke": purses.count(0), "richest": max(purses)}


def our_coins(clock: Clock, seed: int, turns: bool) -> Statistics:
    for world in clock.ours(boltzmann, 100, seed, turns=turns):
        purses = [ref.data.coins for ref in world.actors()]
    return wealth(purses)


def mesa_coins(clock: Clock, seed: int) -> Statistics:
    model = example("BoltzmannWealth", seed, n=100, width=10, height=10)
    list(clock.repeat(model.step, 100))
    return wealth([agent.wealth for agent in model.agents])


# The virus.


def outbreak(states: Sequence[Sequence[str]]) -> Statistics:
    infected = [each.count("infected") for each in states]
    return {
        "infected at 5": infected[4],
        "most infected at once": max(infected),
        "resistant at 60": states[59].count("resistant"),
    }


def our_virus(clock: Clock, seed: int, turns: bool) -> Statistics:
    worlds = clock.ours(virus, 60, seed, turns=turns)
    return outbreak([[ref.state for ref in world.actors()] for world in worlds][1:])


def mesa_virus(clock: Clock, seed: int) -> Statistics:
    random.seed(f"graph {seed}")  # It draws its graph from the global generator.
    # By default it checks with a chance of 0.4 and then recovers with 0.3. Ours has their product.
    model = example("VirusOnNetwork", seed, num_nodes=200, initial_outbreak_size=5)
    steps = clock.repeat(model.step, 60)
    return outbreak([[agent.state.name.lower() for agent in model.agents] for _ in steps])


# Life has no chance in it, so it must agree cell for cell.


def compare_life(generations: int = 100) -> list[float]:
    ours, theirs = Clock(), Clock()
    boards = [
        {(ref.data.x, ref.data.y) for ref in world.actors() if ref.state == "alive"}
        for world in ours.ours(life, generations, seed=1)
    ]
    with warnings.catch_warnings(action="ignore"):  # It gives its grid no generator.
        model = examples.ConwaysGameOfLife(50, 50)
    for cell in model.agents:
        cell.state = int((cell.x, cell.y) in boards[0])
    same = sum(
        {(cell.x, cell.y) for cell in model.agents if cell.is_alive} == boards[generation]
        for generation in theirs.repeat(model.step, generations)
    )
    print(
        f"\nLife: {same} of {generations} generations are the same, "
        f"from {len(boards[0])} live cells to {len(boards[-1])}."
    )
    return [math.nan, ours.seconds / theirs.seconds]


def compare(name: str, seeds: range) -> list[float]:
    """Prints its rows, and returns our time over Mesa's, with turns and with ticks."""
    ours, theirs = RUNS[name]
    clocks = Clock(), Clock(), Clock()
    runs = [
        (theirs(clocks[0], seed), ours(clocks[1], seed, True), ours(clocks[2], seed, False))
        for seed in seeds
    ]
    for statistic in runs[0][0]:
        samples = [[run[statistic] for run in side] for side in zip(*runs, strict=True)]
        found = [(fmean(sample), stdev(sample) / math.sqrt(len(sample))) for sample in samples]
        (goal, goal_error), cells = found[0], []
        digits = max(0, 1 - math.floor(math.log10(goal_error or 1)))
        for mean, error in found:
            cells.append(f"{mean:.{digits}f} ± {error:.{digits}f}")
            cells.append(f"{(mean - goal) / (math.hypot(error, goal_error) or 1):+.1f}")
        del cells[1]  # Mesa's from itself
        print("|", " | ".join([name, statistic, *cells]), "|", flush=True)
    return [clock.seconds / clocks[0].seconds for clock in clocks[1:]]


# Lines of rules and set-up.

MEASURING = ("metrics", "default_ticks", "datacollector", "reporters", "gini", "number_", "_ratio")
MEASURING += ("self.running", "self.model.happy", "run_model", "description")
TRADING = ("trade(", "trade_", "get_trade", "_MRS", "sell_spice", "prices", "agent_trades")
TRADING += ("enable_trade:", "enable_trade =", "flatten")


class Rules(ast.NodeTransformer):
    """Leaves out imports, docstrings, all that only measures, and Sugarscape's trade."""

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.stmt):
            head = ast.unparse(node).partition("\n")[0]
            if isinstance(node, ast.FunctionDef):
                head = f"{node.name}("
            if (
                isinstance(node, ast.Import | ast.ImportFrom)
                or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
                or any(word in head for word in MEASURING + TRADING)
            ):
                return None
        self.generic_visit(node)
        if isinstance(node, ast.stmt) and getattr(node, "body", None) == []:
            return None
        return node


def rules_in(paths: Iterable[Path]) -> list[str]:
    """Laid out afresh by ruff, so that neither side's style counts."""
    tree = Rules().visit(ast.parse("\n".join(path.read_text("utf-8") for path in paths)))
    command = [sys.executable, "-m", "ruff", "format", "--line-length", "100", "-"]
    text = subprocess.check_output(command, input=ast.unparse(tree), text=True)
    return [line for line in text.splitlines() if line]


def sources(name: str) -> tuple[list[Path], list[Path]]:
    ours, theirs = MODELS[name]
    model = Path(inspect.getfile(theirs))
    return [Path(inspect.getfile(ours))], [model, model.with_name("agents.py")]


MODELS = {
    "wolf_sheep": (wolf_sheep, examples.WolfSheep),
    "schelling": (schelling, examples.Schelling),
    "sugarscape": (sugarscape, examples.SugarscapeG1mt),
    "boltzmann": (boltzmann, examples.BoltzmannWealth),
    "virus": (virus, examples.VirusOnNetwork),
    "life": (life, examples.ConwaysGameOfLife),
}
MOST, MOST_ON_AVERAGE = 1.0, 0.55  # of Mesa's time, with turns where the model has them
RUNS = {
    "wolf_sheep": (our_wolves, mesa_wolves),
    "schelling": (our_schelling, mesa_schelling),
    "sugarscape": (our_ants, mesa_ants),
    "boltzmann": (our_coins, mesa_coins),
    "virus": (our_virus, mesa_virus),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"of {', '.join(MODELS)}")
    parser.add_argument("--seeds", type=int, default=30, help="how many; 30 by default")
    parser.add_argument("--seed", type=int, default=0, help="the first; 0 by default")
    given = parser.parse_args()
    if unknown := set(given.models) - MODELS.keys():
        parser.error(f"no such model: {', '.join(unknown)}")
    if given.seeds < 2:
        parser.error("a standard error takes at least two seeds")
    chosen = [name for name in MODELS if name in (given.models or MODELS)]
    seeds = range(given.seed, given.seed + given.seeds)

    print(f"Mesa {mesa.__version__}, seeds {seeds[0]} to {seeds[-1]}, compiled: {COMPILED}\n")
    print("| Model | Statistic | Mesa | Turns | z | Ticks | z |\n|---|---|---|---|---|---|---|")
    mesa.DataCollector.collect = lambda self, model: None  # Ours collect nothing either.
    times = {name: compare(name, seeds) if name in RUNS else compare_life() for name in chosen}
    print("\n| Model | Lines | Mesa's | Time with turns | With ticks | At most |")
    print("|---|---|---|---|---|---|")
    usual = []
    for name, ratios in times.items():
        cells = [str(len(rules_in(paths))) for paths in sources(name)]
        cells += ["" if math.isnan(ratio) else f"{ratio:.2f}" for ratio in ratios]
        usual.append(next(ratio for ratio in ratios if not math.isnan(ratio)))
        cells.append(f"{MOST}{' (missed)' * (usual[-1] > MOST)}")
        print("|", " | ".join([name, *cells]), "|")
    mean = geometric_mean(usual)
    missed = " (missed)" * (mean > MOST_ON_AVERAGE)
    print(f"| Geometric mean | | | {mean:.2f} | | {MOST_ON_AVERAGE}{missed} |")


if __name__ == "__main__":
    main()
