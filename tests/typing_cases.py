"""Read by type checkers, never run. They must reject exactly the lines marked as wrong."""

from typing import assert_type

import attrs

from fsm_actors import (
    ANY,
    PREVIOUS,
    ActorRef,
    Chart,
    Context,
    Damage,
    Death,
    Lagged,
    Played,
    State,
    StateMachine,
    World,
)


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
assert_type(StateMachine(guard).data, Guard)


async def use(world: World) -> None:
    assert_type(world.spawn(guard, Guard()), ActorRef[Guard])
    world.spawn(guard, Body())  # wrong
    async with world.subscribe(Played) as records:
        assert_type(await records.receive(), Played | Lagged)
