"""The same workloads on other libraries, written as their users would write them."""

import statistics
from collections.abc import Generator
from typing import Any

import mesa
import pykka
import simpy
import statemachine
import transitions
import trio
from measure import Sample
from mesa.discrete_space import CellAgent, OrthogonalMooreGrid
from mesa_examples import example

DT = 1 / 60


class Body:
    def __init__(self) -> None:
        self.x = 0.0

    def walk(self, dt: float) -> None:
        self.x += dt

    def is_done(self, dt: float) -> bool:
        return self.x > 1e9


def bare_trio(actors: int, ticks: int) -> Sample:
    """A task and a channel each, `send_nowait`, and one countdown: the cheapest way there is."""

    async def serve(body: Body, channel: trio.MemoryReceiveChannel[float]) -> None:
        nonlocal outstanding
        while True:
            dt = await channel.receive()
            body.x += dt
            if body.x > 1e9:
                return
            outstanding -= 1
            if not outstanding:
                all_done.set()

    async def main() -> None:
        nonlocal outstanding, all_done
        async with trio.open_nursery() as nursery:
            channels = [trio.open_memory_channel[float](1) for _ in bodies]
            for body, (_, receiver) in zip(bodies, channels, strict=True):
                nursery.start_soon(serve, body, receiver)
            await trio.sleep(0.01)
            with sample.timed():
                for _ in range(ticks):
                    outstanding, all_done = actors, trio.Event()
                    for sender, _ in channels:
                        sender.send_nowait(DT)
                    await all_done.wait()
            nursery.cancel_scope.cancel()

    sample, bodies = Sample(actors * ticks), [Body() for _ in range(actors)]
    outstanding, all_done = 0, trio.Event()
    trio.run(main)
    sample.work = statistics.fmean(body.x / ticks for body in bodies)
    return sample


def _tick_all(machines: list[Any], ticks: int) -> Sample:
    sample = Sample(len(machines) * ticks)
    with sample.timed():
        for _ in range(ticks):
            for machine in machines:
                machine.tick(DT)
    sample.work = statistics.fmean(machine.x / ticks for machine in machines)
    return sample


def with_transitions(actors: int, ticks: int) -> Sample:
    bodies = [Body() for _ in range(actors)]
    row = {"trigger": "tick", "source": "on", "dest": "done"}
    rows = [row | {"prepare": "walk", "conditions": "is_done"}]
    transitions.Machine(bodies, ["on", "done"], "on", rows, auto_transitions=False)
    return _tick_all(bodies, ticks)


class Walker(statemachine.StateMachine):
    walking = statemachine.State(initial=True)
    done = statemachine.State(final=True)
    tick = walking.to(done, cond="is_done") | walking.to.itself(internal=True, on="walk")
    x = 0.0

    def walk(self, dt: float) -> None:
        self.x += dt

    def is_done(self) -> bool:
        return self.x > 1e9


def with_python_statemachine(actors: int, ticks: int) -> Sample:
    return _tick_all([Walker() for _ in range(actors)], ticks)


class ThreadedWalker(pykka.ThreadingActor):
    x = 0.0

    def on_receive(self, message: float) -> float:
        self.x += message
        if self.x > 1e9:
            self.stop()
        return self.x


def with_pykka(actors: int, ticks: int) -> Sample:
    sample, refs = Sample(actors * ticks), [ThreadedWalker.start() for _ in range(actors)]
    try:
        with sample.timed():
            for _ in range(ticks):
                places = pykka.get_all([ref.ask(DT, block=False) for ref in refs])
    finally:
        pykka.ActorRegistry.stop_all()
    sample.work = statistics.fmean(places) / ticks
    return sample


class Patroller(mesa.Agent):
    def __init__(self, model: mesa.Model) -> None:
        super().__init__(model)
        self.x, self.hp, self.state, self.left = 0.0, 1e9, "idle", self.random.uniform(2, 3)

    def step(self) -> None:
        if self.state == "walk":
            self.x += DT
        self.left -= DT
        if self.hp <= 0:
            self.remove()
        elif self.left <= 0:
            if self.state == "idle":
                self.state, self.left = "walk", self.random.uniform(3, 5)
            else:
                self.state, self.left = "idle", self.random.uniform(2, 3)


class Waiter(mesa.Agent):
    def __init__(self, model: mesa.Model) -> None:
        super().__init__(model)
        self.laps, self.left = 0, self.random.uniform(2, 5)

    def step(self) -> None:
        self.left -= DT
        if self.left <= 0:
            self.laps += 1
            self.left = self.random.uniform(2, 5)


def _step_agents(kind: type[mesa.Agent], actors: int, ticks: int, field: str) -> Sample:
    model, sample = mesa.Model(seed=1), Sample(actors * ticks)
    kind.create_agents(model, actors)
    with sample.timed():
        for _ in range(ticks):
            model.agents.do("step")
    sample.work = statistics.fmean(model.agents.get(field))
    return sample


def mesa_patrol(actors: int, ticks: int) -> Sample:
    sample = _step_agents(Patroller, actors, ticks, "x")
    sample.work /= ticks
    return sample


def mesa_waiting(actors: int, ticks: int) -> Sample:
    return _step_agents(Waiter, actors, ticks, "laps")


def simpy_timeouts(actors: int, ticks: int) -> Sample:
    def live(body: Body) -> Generator[simpy.Event, None, None]:
        while True:
            yield environment.timeout(1)
            body.x += 1

    environment, sample = simpy.Environment(), Sample(actors * ticks)
    bodies = [Body() for _ in range(actors)]
    for body in bodies:
        environment.process(live(body))
    environment.run(until=0.5)
    with sample.timed():
        environment.run(until=ticks + 0.5)
    sample.work = statistics.fmean(body.x for body in bodies)
    return sample


def _step_model(model: mesa.Model, generations: int) -> Sample:
    sample = Sample(generations)
    with sample.timed():
        for _ in range(generations):
            model.step()
    return sample


def mesa_flock(birds: int, size: float, vision: float, ticks: int) -> Sample:
    model = example(
        "BoidFlockers", 1, population_size=birds, width=size, height=size, vision=vision
    )
    sample = _step_model(model, ticks)
    sample.work = statistics.fmean(len(bird.neighbors) for bird in model.agents)
    return sample


class _Tree(CellAgent):
    def __init__(self, model: mesa.Model, cell: Any) -> None:
        super().__init__(model)
        self.cell, self.condition = cell, "green"


def mesa_forest(side: int) -> Sample:
    """Its grid, which has an object for each cell, is made before the clock starts."""
    model = mesa.Model()
    grid = OrthogonalMooreGrid((side, side), random=model.random)
    with (sample := Sample(side * side)).timed():
        for cell in grid.all_cells:
            _Tree(model, cell)
    sample.work = sum(tree.condition == "green" for tree in model.agents)
    return sample
