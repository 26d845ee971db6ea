"""Read by type checkers, never run. They must reject exactly the lines marked as wrong."""

from enum import Enum
from typing import Any, assert_type

import attrs

import fsm_actors.asyncio
from fsm_actors import (
    ANY,
    PREVIOUS,
    ActorId,
    ActorRef,
    Changes,
    Chart,
    Context,
    Damage,
    Death,
    Lagged,
    Played,
    Restart,
    State,
    StateMachine,
    View,
    World,
    load_chart,
    load_machine,
    open_world,
)
from fsm_actors.inspector import Inspector, serve_inspector
from fsm_actors.simulation import Replay, RunResult, open_replay, run, sweep
from fsm_actors.testing import Recorder, explore, starting_in


@attrs.define
class Body:
    x: float = 0


@attrs.define
class Guard(Body):
    hp: float = 5


class Walk(State[Body]):
    def update(self, me: Context[Body], dt: float) -> None:
        me.data.x += dt


class Heal(State[Guard]):
    def enter(self, me: Context[Guard]) -> None:
        me.data = Guard()  # wrong
        me.start_task(fetch, 1)
        me.start_task(fetch, "one")  # wrong


class Untyped(State):
    def enter(self, me: Context) -> None:
        me.data.anything()


class Mode(Enum):
    CALM = 1


class Careless(State[Guard]):
    def update(self, me: Context[Guard]) -> None: ...  # wrong

    def enter(self, me: Context[Guard]) -> None:
        assert_type(me.nearest(3), View | None)
        assert_type(me.spawn(body, Body()), ActorId)
        me.spawn(guard, Body())  # wrong
        me.send(me.nearest(3).id, Death())  # wrong
        me.send(1, Death())  # wrong


async def fetch(number: int) -> None: ...
def shove(me: Context[Body], hit: Damage) -> None: ...


guard, body = Chart("guard", Guard), Chart("body", Body)
guard.add_state("walk", Walk, animation=lambda me: f"walk{me.data.hp}")
guard.add_state("untyped", Untyped)
body.add_state("heal", Heal)  # wrong
guard.add_transition("walk", when=lambda me: me.data.hp <= 0, to="dead")
guard.add_transition("walk", when=lambda me: me.data.mana <= 0, to="dead")  # wrong
guard.add_transition("walk", after=(1, 2), to={"a": 1, "b": lambda me: me.data.hp})
guard.add_transition(["a", "b"], after=lambda me: me.data.hp, to=PREVIOUS)
guard.add_transition(ANY, on=Damage, do=shove, when=lambda me, hit: hit.amount > me.data.hp)
guard.add_transition(ANY, on=Damage, when=lambda me, hit: hit.size > 0)  # wrong
guard.add_transition(ANY, on=Death, do=shove)  # wrong
guard.add_transition(ANY, do=shove)  # wrong
guard.add_transition(ANY, on=("hit", Death), do=lambda me, event: me.emit(event))
guard.add_transition(Mode.CALM, on=Mode.CALM, to=(Mode.CALM, "b"))
guard.add_transition("walk", after="2s", to="dead")  # wrong
guard.add_state("past", history="recent")  # wrong
assert_type(StateMachine(guard).data, Guard)
assert_type(load_machine("guard.json", guard), StateMachine[Guard])
assert_type(load_chart("guard.csv", Guard), Chart[Guard])
assert_type(load_chart("guard.csv"), Chart[Any])
assert_type(starting_in(guard, "walk"), Chart[Guard])
explore(guard, [Damage()], invariant=lambda machine: machine.data.hp > 0)
explore(guard, [Damage()], invariant=lambda machine: machine.data.mana > 0)  # wrong
assert_type(run("wolves.py", {"wolves": 20}, ticks=10), RunResult)
sweep("wolves.py", seeds="ten")  # wrong


async def use(world: World) -> None:
    assert_type(world.spawn(guard, Guard()), ActorRef[Guard])
    world.spawn(guard, Body())  # wrong
    async with world.subscribe(Played) as records:
        assert_type(await records.receive(), Played | Lagged)
    async with world.changes() as feed:
        assert_type(await feed.receive(), Changes)
    world.subscribe(Damage)  # wrong
    world.tick = 0  # wrong
    world.nearby(3)  # wrong


async def on_trio() -> None:
    async with open_world(on_error=Restart(), observer=Recorder()) as world:
        assert_type(world, World)
        await world.spawn(guard)  # wrong
    async with serve_inspector(world) as address, open_replay([guard], "log.jsonl") as playing:
        assert_type(address, str)
        assert_type(playing, Replay)
    open_world(on_error="ignore")  # wrong


async def on_asyncio() -> None:
    async with fsm_actors.asyncio.open_world(seed=1) as world:
        ref = await world.spawn(guard)
        assert_type(ref.data, Guard)
        assert_type(world.view(ref.id), View | None)
        async for record in world.subscribe(Played):
            assert_type(record, Played | Lagged)
        Inspector({"hall": world})
        serve_inspector(world)  # wrong
    fsm_actors.asyncio.open_world(sead=1)  # wrong
