"""An emergency department: patients arrive at random, and doctors see the most urgent first.

    fsm-actors run examples/emergency.py --seed 1 --plot emergency.png
    fsm-actors sweep examples/emergency.py --set doctors=5,6,7 --seeds 10

Time is exact, and in hours, with a tick for each day. The columns `doctors.wait(1)` to
`doctors.wait(3)` are the mean waits by priority. Theory gives 0.13, 0.24 and 0.99 hours for those,
and 0.55 for all patients.
"""

import attrs

from fsm_actors import Chart, Context, State, World
from fsm_actors.queues import Granted, Release, Request, Resource, resource


@attrs.define
class Patient:
    priority: int


class Waiting(State[Patient]):
    def enter(self, me: Context[Patient]) -> None:
        me.send("doctors", Request(me.data.priority))


patient = Chart("patient", Patient)
patient.add_state("waiting", Waiting)
patient.add_state("treated")
patient.add_state("discharged", final=True)
patient.add_transition("waiting", on=Granted, to="treated")
patient.add_transition(
    "treated",
    rate=lambda me: 1 / me.params["treatment"],
    do=lambda me: me.send("doctors", Release()),
    to="discharged",
)


def admit(me: Context[None]) -> None:
    luck, critical, urgent = me.random.random(), me.params["critical"], me.params["urgent"]
    me.spawn(patient, Patient(1 if luck < critical else 2 if luck < critical + urgent else 3))


door = Chart[None]("door")
door.add_state("open")
door.add_transition("open", rate=lambda me: me.params["arrivals"], do=admit)


def setup(
    world: World,
    doctors: int = 5,
    arrivals: float = 4,  # in an hour
    treatment: float = 1,  # hours, on average
    critical: float = 0.2,  # the share of priority 1
    urgent: float = 0.35,  # and of priority 2
) -> None:
    world.spawn(resource, Resource(doctors), name="doctors")
    world.spawn(door)


world_options = {"exact": True, "tick_rate": 1 / 24}
default_ticks = 365
