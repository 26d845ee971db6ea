"""Any reader of a feed ends with the views, and has heard each actor's latest animation."""

import json
import math
import random

import attrs
import pytest
import trio
from test_changes import apply

from fsm_actors import ANY, Chart, Played, open_world
from fsm_actors.maps import Grid
from fsm_actors.values.readable import readable

ROOMS = Grid.from_text("...#....\n...#....\n........\n.#...#..")
CELLS = ROOMS.open_cells()
LOADS = [0, False, 0.0, -0.0, 1, True, 1.0, (1,), (True,), None]


@attrs.define
class Imp:
    x: int
    y: int
    load: object = 0
    turns_left: float = math.inf


def imp_chart(bodies):
    def act(me, _=None):
        bodies[me.id] = me.data
        chance = me.random.random
        if chance() < 0.5:
            me.data.x, me.data.y = me.random.choice(CELLS)
        if chance() < 0.5:
            me.data.load = me.random.choice(LOADS)
        if chance() < 0.5:
            me.play(me.random.choice("abc"))
        if chance() < 0.3:
            child = Imp(*me.random.choice(CELLS), turns_left=me.random.randrange(4))
            bodies[me.spawn(chart, child, state=me.random.choice(["busy", "gone"]))] = child
        me.data.turns_left -= 1
        if me.data.turns_left < 0:
            me.change_state(me.random.choice(["gone", "faded"]))

    chart = Chart("imp", Imp, public=("x", "y", "load"))
    chart.add_state("idle")
    chart.add_state("busy", animation="Hatch")
    chart.add_state("gone", final=True, animation="Puff")
    chart.add_state("faded", final=True)
    chart.add_transition(ANY, on="act", do=act)
    chart.add_transition("busy", every=0.1, do=act)
    return chart


class Client:
    def __init__(self, world, chance):
        self.chance, self.copy, self.heard, self.expected = chance, {}, {}, {}
        self.radius, self.sight = chance.choice([None, None, 2, 4]), chance.random() < 0.3
        self.is_whole = self.radius is None and not self.sight
        options = {"viewer": "eye", "radius": self.radius, "sight": self.sight}
        every = chance.choice([1, 2, 3, 7, 50])
        self.feed = world.changes(every, **{} if self.is_whole else options)

    def perceives(self, eye, other):
        near = math.dist((eye.x, eye.y), (other.x, other.y)) <= (self.radius or math.inf)
        return near and (not self.sight or ROOMS.can_see((eye.x, eye.y), (other.x, other.y)))

    async def read(self):
        slowness = self.chance.choice([0, 0.1, 1, 100])
        async for changes in self.feed:
            apply(self.copy, changes)
            self.heard |= changes.played
            await trio.sleep(self.chance.uniform(0, slowness))


@pytest.mark.parametrize("seed", range(30))
async def test_a_reader_ends_with_the_views_and_the_latest_animations(seed, autojump_clock):
    chance, bodies, unjudged, latest = random.Random(seed), {}, {}, {}
    imp = imp_chart(bodies)

    def observe(record):
        if isinstance(record, Played):
            unjudged[record.actor] = latest[str(record.actor)] = record.animation

    def judge():
        """An animation is perceived where its actor is as the tick ends. Newborns wait a tick."""
        for who in list(unjudged):
            if who in engine.views.members or who not in engine.actors:
                animation = unjudged.pop(who)
                for client in clients:
                    if client.perceives(eye.data, bodies[who]):
                        client.expected[str(who)] = animation

    options = {"seed": seed, "turns": seed % 3 == 0, "space": ROOMS, "observer": observe}
    async with trio.open_nursery() as readers, open_world(tick_rate=10, **options) as world:
        engine, eye = world._engine, world.spawn(imp, Imp(0, 0), name="eye")
        engine.after_tick.append(judge)
        clients = [Client(world, random.Random(chance.random())) for _ in range(8)]
        for client in clients:
            readers.start_soon(client.read)
        for _ in range(20):
            for _ in range(chance.choice([0, 1, 1, 25])):
                data = Imp(*chance.choice(CELLS), turns_left=chance.randrange(3))
                state = chance.choice(["idle", "busy", "gone"])
                bodies[world.spawn(imp, data, state=state).id] = data
            for ref in chance.sample(world.actors(), k=min(3, world.count())):
                if ref.alive:
                    ref.send_nowait("act")
            await trio.sleep(chance.choice([0.01, 0.1, 0.25, 3]))
        await trio.sleep(0.3)
        world.pause()
        await world.settle()
        views = [actor.view() for actor in engine.views.members.values()]
        newborn = {str(who) for who in unjudged}

    for client in clients:
        seen = {str(v.id): readable(v) for v in views if client.perceives(eye.data, v)}
        assert json.dumps(client.copy, sort_keys=True) == json.dumps(seen, sort_keys=True)
        assert client.heard == client.expected != {}
        if client.is_whole:
            assert client.heard.keys() | newborn == latest.keys()
