import pytest
from click.testing import CliRunner

from fsm_actors.cli import main

HERD = """
import enum, os, signal
from typing import Literal
import attrs
from fsm_actors import Chart, State

class Coat(enum.Enum):
    BROWN = 1
    WHITE = 2

@attrs.define
class Cow:
    x: float = 0.0
    y: float = 0.0
    meals: list = attrs.Factory(list)

def setup(world, cows: int = 4, pace=1.0, coat: Coat = Coat.BROWN, fenced: bool = False,
          label: str | None = None, doom: Literal["none", "raise", "kill"] = "none"):
    class Walk(State):
        def update(self, me, dt):
            me.data.x += pace * dt
            if doom == "raise" and world_seed == 1:
                1 / 0
            if doom == "kill" and world_seed == 1:
                os.kill(os.getpid(), signal.SIGTERM)

    world_seed = world.seed
    cow = Chart("cow", Cow, public=("x", "y"))
    cow.add_state("graze")
    cow.add_state("walk", Walk)
    cow.add_transition("graze", after=(0.2, 0.6), to="walk", do=lambda me: me.data.meals.append(1))
    cow.add_transition("walk", after=(0.2, 0.6), to="graze")
    for _ in range(cows):
        world.spawn(cow, Cow(y=world.random.random()))
    SETUPS.append(1)

SETUPS = []
world_options = {"tick_rate": 10}
default_ticks = 20

def world_metrics(world, label):
    return {"far": max(r.data.x for r in world.actors()), "note": label, "setups": len(SETUPS)}

def actor_metrics(ref):
    return {"x": ref.data.x, "meals": ref.data.meals}
"""


@pytest.fixture
def herd(tmp_path, monkeypatch):
    """A scenario file, in a working folder of its own. Its chart exists only inside `setup`."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "herd.py").write_text(HERD)
    return "herd.py"


@pytest.fixture
def command():
    def invoke(line, *more):
        return CliRunner().invoke(main, [*line.split(), *more], catch_exceptions=False)

    return invoke
