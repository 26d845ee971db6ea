"""An epidemic in a well-mixed population: susceptible, infected, recovered. Time is in days.

    fsm-actors sweep examples/sir.py --set r0=1,1.5,2,3 --plot sir.png

With r0 = 2, theory says that 79.7% are infected in the end. Nobody has an `update`, so people
cost nothing until a transition falls due or a cough wakes them. Rates keep true time, so the tick
rate changes only how long a cough takes to arrive. That lets it run on workers; `seir.py` has
exact time.
"""

from fsm_actors import Chart, Context, World

TICKS_PER_DAY = 10


def cough(me: Context[None]) -> None:
    me.send(f"person {me.random.randrange(me.params['people'])}", "cough")


person = Chart[None]("person")
person.add_state("susceptible")
person.add_state("infected")
person.add_state("recovered")
person.add_transition("susceptible", on="cough", to="infected")
person.add_transition("infected", rate=lambda me: me.params["r0"] / me.params["days_ill"], do=cough)
person.add_transition("infected", rate=lambda me: 1 / me.params["days_ill"], to="recovered")


def setup(
    world: World, people: int = 2000, infected: int = 20, r0: float = 2, days_ill: float = 5
) -> None:
    for number in range(people):
        state = "infected" if number < infected else "susceptible"
        world.spawn(person, name=f"person {number}", state=state)


def world_metrics(world: World, people: int) -> dict[str, float]:
    return {"ever infected": 1 - world.count("susceptible") / people}


def should_stop(world: World) -> bool:
    return world.tick % TICKS_PER_DAY == 0 and not world.count("infected")


world_options = {"tick_rate": TICKS_PER_DAY}
metrics_every = TICKS_PER_DAY
