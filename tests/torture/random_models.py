"""Random models of timers, rates and mail, with links, counts, children and a resource.

Each actor keeps a diary of all that happens to it, with the time, so a history is the diaries.
"""

import functools
import random

import attrs

from fsm_actors import ANY, Chart, Down
from fsm_actors.maps import Blocked, Grid, Layer, Taken
from fsm_actors.queues import Granted, Release, Request, Resource, resource
from fsm_actors.simulation import Scenario

STATES = ("a", "b", "c")
KINDS = (None, "home", "work")
PEOPLE = 8
SIZE = 4


@attrs.define
class Person:
    x: int
    y: int
    mood: int = 0
    generation: int = 0
    diary: tuple = ()


def somebody(me):
    return f"p{me.random.randrange(PEOPLE)}"


def link(me):
    if (other := somebody(me)) != (me.view(me.id) and me.view(me.id).name):
        me.random.choice([me.link, me.link, me.unlink])(other, me.random.choice(KINDS))


def breed(me, charts):
    if me.data.generation < 2 and me.count() < 25:
        data = Person(me.data.x, me.data.y, generation=me.data.generation + 1)
        child = me.spawn(charts[0], data, tags=["young"])
        me.link(child, "home")
        me.watch(child)


def change_mood(me):
    me.data.mood = me.random.randrange(3)


def tell_linked(me):
    for other in me.linked(me.random.choice(KINDS)):
        me.send(other.id, "news")


ACTIONS = [
    link,
    link,
    change_mood,
    tell_linked,
    lambda me: me.send(somebody(me), "poke"),
    lambda me: me.schedule("alarm", me.random.choice([0, 0.25, me.random.random()]), key="alarm"),
    lambda me: me.cancel("alarm"),
    lambda me: me.move_to(me.random.choice(me.cells())),
    lambda me: me.add("scent", 1),
    lambda me: me.take("scent", 0.5),
    lambda me: me.set_blocked((SIZE - 1, SIZE - 1), me.random.random() < 0.5),
    lambda me: me.send("desk", Request(me.random.randrange(2))),
    lambda me: me.send("desk", Release()),
]
RATES = [
    lambda me: me.data.mood,
    lambda me: me.count("a") / 4,
    lambda me: me.count("b", "young"),
    lambda me: me.count("gone") / 2,
    lambda me: me.count("b", radius=1),
    lambda me: me.count("c", linked=True),
    lambda me: me.count("a", linked="home") + me.count(tag="young", linked="home"),
    lambda me: sum(other.mood for other in me.linked()),
    lambda me: sum(other.mood for other in me.neighbors()) / 3,
    lambda me: sum(other.mood for other in me.nearby(1.5)) / 3,
    lambda me: len(me.occupants((1, 1))),
    lambda me: len(me.cells()) % 2,
    lambda me: view.mood if (view := me.view("p1")) else 2,
    lambda me: min(8, me.view("desk").waiting / 2),  # Requests at this rate would multiply.
    lambda me: min(3, me.layer("scent")),
    lambda me: me.random.random(),
]
# These follow the ticks.
TICKING_RATES = [
    lambda me: me.now % 2,
    lambda me: me.time_in_state,
    lambda me: me.random.random() * me.count("a"),
]


def note(me, what):
    me.data.diary = (*me.data.diary[-30:], (me.now, what, me.count("a"), len(me.linked())))


def acting(name, actions):
    def act(me, event=None):
        note(me, name)
        for action in actions:
            action(me)

    return act


def random_chart(rng, ticking):
    chart = Chart("person", Person, public=("x", "y", "mood"))
    for state in STATES:
        chart.add_state(state)
    chart.add_state("gone", final=True)
    actions = [*ACTIONS, functools.partial(breed, charts=[chart])]
    sources = []
    for number in range(rng.randint(6, 12)):
        sources.append(rng.choice(STATES))
        timings = [
            {"after": rng.choice([0.1, 0.25, 1, (0.1, 2)])},
            {"after": rng.choice([0.25, 0.5]), "immediate": True},
            {"every": rng.choice([0.3, 0.5, (0.2, 1)])},
            {"rate": rng.choice([0.5, 2])},
            *[{"rate": rng.choice(RATES + TICKING_RATES * ticking)} for _ in range(4)],
        ]
        if ticking:
            # A second transition with no condition, in one state and phase, would be refused.
            timings += [{"phase": "first"}] * (3 if sources.count(sources[-1]) == 1 else 0)
            timings += [{"phase": "last", "when": lambda me: me.data.mood}]
            timings += [{"when": lambda me: me.count("b", radius=1) > 1}]
        chart.add_transition(
            sources[-1],
            to=rng.choice([None, None, *STATES, {"a": 10, "b": 10, "c": 10, "gone": 1}]),
            do=acting(number, rng.sample(actions, 2)),
            id=f"row {number}",
            **rng.choice(timings),
        )
    for event in "poke", "news", "alarm", Granted, Down, Taken, Blocked:
        do = acting(str(event), [change_mood])
        chart.add_transition(rng.choice(STATES), on=event, to=rng.choice(STATES), do=do)
        chart.add_transition(ANY, on=event, do=acting("heard", []))
    return chart


@attrs.frozen
class Model:
    charts: list
    options: dict
    seed: int

    def setup(self, world, _=None):
        rng = random.Random(self.seed)
        world.spawn(resource, Resource(2), name="desk")
        people = [
            world.spawn(
                self.charts[0],
                Person(rng.randrange(SIZE - 1), rng.randrange(SIZE - 1)),
                name=f"p{number}",
                state=rng.choice(STATES),
            )
            for number in range(PEOPLE)
        ]
        for _ in range(PEOPLE):
            world.link(*rng.sample(people, 2), rng.choice(KINDS))

    def scenario(self):
        return Scenario(lambda world: self.setup(world), world_options=self.options)


def random_model(seed, ticking=False):
    """Unless it is `ticking`, it is in exact time, and has nothing that needs a tick."""
    rng = random.Random(seed)
    scent = Layer(0, diffuse=0.3, decay=0.2) if ticking and rng.random() < 0.5 else Layer(0)
    options = {"space": Grid(SIZE, SIZE, layers={"scent": scent}), "on_error": "stop"}
    options |= {"exact": not ticking or rng.random() < 0.4, "turns": rng.random() < 0.5}
    if ticking:
        options |= {"phases": ("first", "last"), "tick_rate": 2}
    return Model([random_chart(rng, ticking), resource], options, seed)


def history(world):
    actors = [(ref.id, ref.state, repr(ref.data)) for ref in world.actors()]
    return actors, list(world.graph().edges(data="kinds")), world.count("gone")
