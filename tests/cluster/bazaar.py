"""A scenario whose actors do, at random, all that can cross a border, and remember all they see."""

import enum
import hashlib
import math

import attrs

from fsm_actors import ANY, Chart, Down, Restart, State, View

SIZE = 60
NAMES = [f"stall {number}" for number in range(8)]


class Mood(enum.Enum):
    CALM = 1
    BUSY = 2


@attrs.frozen
class Kind:
    stride: float


WALKER, RUNNER = Kind(1.5), Kind(6)


@attrs.frozen
class Gossip:
    about: object
    seen: View | None = None


@attrs.define
class Trader:
    x: float
    y: float
    kind: Kind
    wildness: float
    memory: str = ""
    known: list = attrs.Factory(list)
    last_seen: View | None = None


def remember(me, *things):
    text = repr((me.data.memory, things))
    me.data.memory = hashlib.blake2b(text.encode(), digest_size=4).hexdigest()


def somebody(me):
    return me.random.choice([*me.data.known, me.random.choice([*NAMES, "nobody"])])


def look(me, views):
    remember(me, views)
    me.data.known = [*me.data.known, *(view.id for view in views[:2])][-4:]


def act(me):
    data, rng = me.data, me.random
    here = (data.x, data.y)
    look(me, me.nearby(rng.choice([0, 2, 5]), rng.choice([None, "young"]), at=here))
    if rng.random() < 0.3:
        me.send(somebody(me), Gossip(somebody(me), data.last_seen))
    if rng.random() < 0.1:
        me.watch(somebody(me))
    if rng.random() < 0.04:
        child = Trader(data.x + rng.uniform(-9, 9), data.y, data.kind, data.wildness)
        data.known.append(me.spawn(rng.choice([trader, trader, broker]), child, tags=["young"]))
    if rng.random() < 0.03:
        me.stop()
    if rng.random() < data.wildness:
        far = rng.uniform(-SIZE, SIZE), rng.uniform(0, 2 * SIZE)
        match rng.randrange(6):
            case 0:
                look(me, me.nearby(rng.choice([8, math.inf]), at=far))
            case 1:
                data.x, data.y = far
            case 2:
                1 / 0  # noqa: B018
            case _:
                data.last_seen = me.view(somebody(me))


class Trade(State):
    def enter(self, me):
        self.turns = 0
        if me.random.random() < me.data.wildness:  # for a newborn, as its first tick ended
            if me.random.random() < 0.5:
                remember(me, me.nearby(6, at=(me.data.x, me.data.y)))
            remember(me, [me.view(name) for name in NAMES])

    def update(self, me, dt):
        self.turns += 1
        stride = 1.5 if me.data.kind == WALKER else me.data.kind.stride + 1
        me.data.x += me.random.uniform(-stride, stride)
        me.data.y += me.random.uniform(-stride, stride)
        act(me)

    def exit(self, me):
        me.send(somebody(me), Gossip(self.turns))
        if me.random.random() < me.data.wildness:
            remember(me, me.view(somebody(me)))


def make_chart(name, public):
    chart = Chart(name, Trader, public=public)
    chart.add_state(Mood.BUSY, Trade, animation="Haggle")
    chart.add_state(Mood.CALM, postpone=[Down])
    chart.add_transition(Mood.BUSY, after=(0.2, 0.8), to=Mood.CALM)
    chart.add_transition(Mood.CALM, after=(0.1, 0.5), to=Mood.BUSY)
    chart.add_transition(ANY, on=Gossip, do=lambda me, news: remember(me, me.sender, news))
    chart.add_transition(Mood.BUSY, on=Down, do=lambda me, down: remember(me, me.sender, down))
    return chart


trader = make_chart("trader", ("x", "y", "memory"))
broker = make_chart("broker", ("memory",))  # has no position


def setup(world, torus: bool = False, wildness: float = 0.1):
    rng = world.random
    for number in range(60):
        x, y = rng.randrange(SIZE), rng.randrange(SIZE)
        ref = world.spawn(
            broker if number % 7 == 0 else trader,
            Trader(x, y, rng.choice([WALKER, RUNNER]), wildness),
            name=NAMES[number] if number < len(NAMES) else None,
            on_error=Restart(1, 5) if number % 2 else None,
        )
        if number % 20 == 3:
            ref.stop()


def world_options(torus):
    return {"tick_rate": 10, "on_error": "stop", "wrap": (SIZE, SIZE) if torus else None}


def world_metrics(world):
    stall = world.view(NAMES[1])
    return {
        "calm young": world.count(Mood.CALM, tag="young"),
        "stall": stall and stall.memory,
        "open": NAMES[2] in world,
        "square": [view.memory for view in world.nearby(10, at=(30, 30))],
    }


def actor_metrics(ref):
    return {"memory": ref.data.memory}


metrics_every = 7
default_ticks = 40
