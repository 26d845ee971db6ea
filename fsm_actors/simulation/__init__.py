"""Multi-agent simulation: scenarios, metrics, plots, sweeps and replays."""

from ..errors import ScenarioError
from .replays import Divergence, Replay, ReplayResult, open_replay, replay
from .runs import RunResult, run
from .scenarios import Scenario
from .simulation import Simulation
from .sweeps import SweepResult, sweep

__all__ = [
    "Divergence",
    "Replay",
    "ReplayResult",
    "RunResult",
    "Scenario",
    "ScenarioError",
    "Simulation",
    "SweepResult",
    "open_replay",
    "replay",
    "run",
    "sweep",
]
