"""Schelling's segregation: households move until enough of their neighbours are like them.

    fsm-actors run examples/schelling.py --seed 1 --plot schelling.png

Several households may want one empty lot in the same tick. One actor, the agent, owns the list of
empty lots and hands each out once. A generation is three ticks: to look, to be answered, to move.
"""

import attrs

from fsm_actors import ANY, Chart, Context, World

GENERATION = 3
NEIGHBOURHOOD = 1.5  # the eight lots around


@attrs.frozen
class Lot:
    """To the agent: the lot that a household gives up. From the agent: its new one."""

    x: int
    y: int


@attrs.define
class Household:
    x: int
    y: int
    colour: str
    wants: float  # the share of neighbours that must be alike
    alike: float = 1.0
    looked_at: float | None = None


@attrs.define
class Agent:
    empty: list[Lot]


def look_around(me: Context[Household]) -> None:
    colours = [view.colour for view in me.nearby(NEIGHBOURHOOD)]
    me.data.alike = colours.count(me.data.colour) / len(colours) if colours else 1.0
    me.data.looked_at = me.now
    if me.data.alike < me.data.wants:
        me.send("agent", Lot(me.data.x, me.data.y))
        me.change_state("moving")


def notice_change(me: Context[Household], _: str) -> None:
    if me.data.looked_at != me.now:
        look_around(me)


def move_in(me: Context[Household], lot: Lot) -> None:
    """Only those whose neighbourhood has changed look again. The rest sleep on."""
    for view in me.nearby(NEIGHBOURHOOD) + me.nearby(NEIGHBOURHOOD, at=(lot.x, lot.y)):
        me.send(view.id, "changed")
    me.send(me.id, "changed")
    me.data.x, me.data.y = lot.x, lot.y


def swap(me: Context[Agent], old: Lot) -> None:
    empty = me.data.empty
    index = me.random.randrange(len(empty))
    me.reply(empty[index])
    empty[index] = old


household = Chart("household", Household, public=("x", "y", "colour"))
household.add_state("settled")
household.add_state("moving")
household.add_transition(ANY, after=1, do=look_around)
household.add_transition(ANY, on="changed", do=notice_change)
household.add_transition("moving", on=Lot, do=move_in, to="settled")

agent = Chart("agent", Agent)
agent.add_state("open")
agent.add_transition("open", on=Lot, do=swap)


def setup(world: World, size: int = 40, density: float = 0.85, wants: float = 0.4) -> None:
    lots = [Lot(x, y) for x in range(size) for y in range(size)]
    world.random.shuffle(lots)
    count = min(round(density * len(lots)), len(lots) - 1)
    world.spawn(agent, Agent(lots[count:]), name="agent")
    for number, lot in enumerate(lots[:count]):
        colour = ("blue", "orange")[number % 2]
        world.spawn(household, Household(lot.x, lot.y, colour, wants), tags=[colour])


def world_metrics(world: World) -> dict[str, float | None]:
    homes = [ref.data for ref in world.actors() if ref.name != "agent"]
    if world.tick == 0 or not homes:  # nobody has looked around yet
        return {"alike": None, "unhappy": None}
    return {
        "alike": sum(home.alike for home in homes) / len(homes),
        "unhappy": sum(home.alike < home.wants for home in homes),
    }


def world_options(size: int) -> dict[str, object]:
    return {"tick_rate": 1, "wrap": (size, size)}


metrics_every = GENERATION
default_ticks = 20 * GENERATION
