"""Multi-agent simulation: scenarios, metrics, plots, sweeps and replays."""

from .parameters import ScenarioError
from .replays import Divergence, ReplayResult, open_replay, replay
from .runs import RunResult, run
from .scenarios import Scenario, load_scenario
from .sweeps import SweepResult, sweep

__all__ = [
    "Divergence",
    "ReplayResult",
    "RunResult",
    "Scenario",
    "ScenarioError",
    "SweepResult",
    "load_scenario",
    "open_replay",
    "replay",
    "run",
    "sweep",
]
