"""An epidemic in a well-mixed population: susceptible, infected, recovered. Time is in days.

    fsm-actors sweep examples/sir.py --set r0=1,1.5,2,3 --plot sir.png

With r0 = 2, theory says that 79.7% are infected in the end. Nobody has an `update`, so people
cost nothing until a timer or a cough wakes them. Of two coughs in one tick, the first infects.
"""

import attrs

from fsm_actors import Chart, Context, World

TICKS_PER_DAY = 50


@attrs.define
class Person:
    population: int
    contacts_per_day: float
    days_ill: float


def cough(me: Context[Person]) -> None:
    me.send(f"person {me.random.randrange(me.data.population)}", "cough")


person = Chart("person", Person)
person.add_state("susceptible")
person.add_state("infected")
person.add_state("recovered")
person.add_transition("susceptible", on="cough", to="infected")
person.add_transition(
    "infected", after=lambda me: me.random.expovariate(1 / me.data.days_ill), to="recovered"
)
# Re-entering this child draws the next wait, while the parent's timer runs on.
person.add_state("contagious", parent="infected")
person.add_transition(
    "contagious",
    after=lambda me: me.random.expovariate(me.data.contacts_per_day),
    do=cough,
    to="contagious",
)


def setup(
    world: World, people: int = 2000, infected: int = 20, r0: float = 2, days_ill: float = 5
) -> None:
    for number in range(people):
        ref = world.spawn(person, Person(people, r0 / days_ill, days_ill), name=f"person {number}")
        if number < infected:
            ref.send_nowait("cough")


def world_metrics(world: World, people: int) -> dict[str, float]:
    return {"ever infected": 1 - world.count("susceptible") / people}


def should_stop(world: World) -> bool:
    return world.tick % TICKS_PER_DAY == 0 and not world.count("infected")


world_options = {"tick_rate": TICKS_PER_DAY}
metrics_every = TICKS_PER_DAY
