"""An epidemic in households and workplaces, where quarantine cuts a person's links to work.

    fsm-actors run examples/seir.py --seed 1 --plot seir.png
    fsm-actors sweep examples/seir.py --set detection=0,0.1,0.3,1 --plot quarantine.png

Time is exact, and in days. The force of infection on a person follows the states of those whom they
are linked to. The infectious also meet strangers. With `--set home=0 --set work=0 --set
detection=0` that is all, so the population is well mixed, and R0 is `strangers` times `days_ill`.
"""

import itertools

from fsm_actors import Chart, Context, World


def force_of_infection(me: Context[None]) -> float:
    at_home, at_work = me.count("ill", linked="home"), me.count("infectious", linked="work")
    force: float = me.params["home"] * at_home + me.params["work"] * at_work
    return force


def meet_a_stranger(me: Context[None]) -> None:
    me.send(f"person {me.random.randrange(me.params['people'])}", "cough")


def stay_at_home(me: Context[None]) -> None:
    for colleague in me.linked("work"):
        me.unlink(colleague.id, "work")


person = Chart[None]("person")
person.add_state("susceptible")
person.add_state("exposed")
person.add_state("ill")
person.add_state("infectious", parent="ill")
person.add_state("quarantined", parent="ill")
person.add_state("recovered")
person.add_transition("susceptible", rate=force_of_infection, to="exposed")
person.add_transition("susceptible", on="cough", to="exposed")
person.add_transition("exposed", rate=lambda me: 1 / me.params["days_exposed"], to="ill")
person.add_transition("infectious", rate=lambda me: me.params["strangers"], do=meet_a_stranger)
person.add_transition(
    "infectious", rate=lambda me: me.params["detection"], do=stay_at_home, to="quarantined"
)
person.add_transition("ill", rate=lambda me: 1 / me.params["days_ill"], to="recovered")


def setup(
    world: World,
    people: int = 2000,
    infected: int = 10,
    household: int = 4,
    workplace: int = 10,
    home: float = 0.1,  # infections a day, from each housemate who is ill
    work: float = 0.03,  # and from each colleague
    strangers: float = 0.1,  # met in a day
    detection: float = 0.05,  # the rate at which the infectious are quarantined
    days_exposed: float = 3,
    days_ill: float = 5,
) -> None:
    cases = set(world.random.sample(range(people), infected))
    everyone = [
        world.spawn(person, name=f"person {n}", state="infectious" if n in cases else "susceptible")
        for n in range(people)
    ]
    for kind, size in ("home", household), ("work", workplace):
        world.random.shuffle(everyone)
        for first in range(0, people, size):
            for one, other in itertools.combinations(everyone[first : first + size], 2):
                world.link(one, other, kind)


def world_metrics(world: World, people: int) -> dict[str, float]:
    return {"ever infected": 1 - world.count("susceptible") / people}


def should_stop(world: World) -> bool:
    return not world.count("exposed") and not world.count("ill")


world_options = {"exact": True, "tick_rate": 1}
