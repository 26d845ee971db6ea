"""Makes Mesa's own examples, whose arguments differ between Mesa 3.3 and 3.5."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

from mesa import examples


def example(name: str, seed: int, **params: Any) -> Any:
    model = getattr(examples, name)
    takes = inspect.signature(model).parameters
    if "scenario" not in takes:
        return model(**params, **{"seed" if "seed" in takes else "rng": seed})
    (scenario,) = (
        cls
        for cls in vars(sys.modules[model.__module__]).values()
        if isinstance(cls, type)
        and cls.__name__.endswith("Scenario")
        and cls.__name__ != "Scenario"
    )
    return model(scenario(rng=seed, **params))


def wolves_and_sheep(seed: int, **params: Any) -> tuple[Any, Callable[[], object]]:
    """With what runs one generation, in which the grass regrows too."""
    if "simulator" not in inspect.signature(examples.WolfSheep).parameters:
        return (model := example("WolfSheep", seed, **params)), lambda: model.run_for(1)
    from mesa.experimental.devs import ABMSimulator

    model = example("WolfSheep", seed, simulator=(simulator := ABMSimulator()), **params)
    return model, lambda: simulator.run_for(1)
