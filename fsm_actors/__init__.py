"""State-machine actors for game objects, on Trio.

Declare a `Chart`, whose hooks are handed a `Context`. Run it alone as a `StateMachine`, or as an
actor in the `World` that `open_world` gives. In a row, the source `ANY` means every state, the
target `PREVIOUS` the state before this one, and `RESUME` the states that were suspended.

The rest is in `fsm_actors.asyncio`, `fsm_actors.inspector`, `fsm_actors.learning`,
`fsm_actors.maps`, `fsm_actors.queues`, `fsm_actors.server`, `fsm_actors.simulation` and
`fsm_actors.testing`.
"""

from .chart.chart import Chart
from .chart.declarations import ANY, PREVIOUS, RESUME
from .chart.events import Attack, Damage, Death, Down, Finished, Signal, TaskFailed
from .chart.ids import ActorId
from .chart.state import State
from .chart.view import View
from .compiled import COMPILED
from .engine.machine_files import load_machine, save_machine
from .engine.reloading import ReloadReport
from .engine.state_machine import StateMachine
from .errors import ActorStopped, ChartError, NoReply, ReloadError, Runaway, WorldBusy, WorldClosed
from .formats.load import load_chart
from .kernel.context import Context
from .kernel.options import Restart
from .kernel.records import (
    Cause,
    Changed,
    Crashed,
    DeadLetter,
    Emitted,
    Lagged,
    Played,
    Record,
    Spawned,
    Stopped,
    Unhandled,
)
from .rooms.catalogue import RoomInfo
from .rooms.worlds import Worlds, open_worlds
from .values.errors import SaveError
from .values.files import rename_state
from .watching.watcher import watch_charts
from .world.changes import Changes
from .world.ref import ActorRef
from .world.trio.lifetime import open_world
from .world.world import Statistics, World

__all__ = [
    "ANY",
    "COMPILED",
    "PREVIOUS",
    "RESUME",
    "ActorId",
    "ActorRef",
    "ActorStopped",
    "Attack",
    "Cause",
    "Changed",
    "Changes",
    "Chart",
    "ChartError",
    "Context",
    "Crashed",
    "Damage",
    "DeadLetter",
    "Death",
    "Down",
    "Emitted",
    "Finished",
    "Lagged",
    "NoReply",
    "Played",
    "Record",
    "ReloadError",
    "ReloadReport",
    "Restart",
    "RoomInfo",
    "Runaway",
    "SaveError",
    "Signal",
    "Spawned",
    "State",
    "StateMachine",
    "Statistics",
    "Stopped",
    "TaskFailed",
    "Unhandled",
    "View",
    "World",
    "WorldBusy",
    "WorldClosed",
    "Worlds",
    "load_chart",
    "load_machine",
    "open_world",
    "open_worlds",
    "rename_state",
    "save_machine",
    "watch_charts",
]
