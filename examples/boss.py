"""A boss that fights in phases, while a parallel region summons minions and watches them.

alive (parallel)
├── body
│   ├── fighting
│   │   ├── calm: the `melee` chart, which the minions share
│   │   └── enraged: prowl, slam (cannot be interrupted; has a cooldown)
│   └── stunned, which suspends the fighting
└── escort: alone, guarded (takes half damage)
"""

import attrs
import trio

from fsm_actors import (
    ANY,
    RESUME,
    ActorId,
    Changed,
    Chart,
    Context,
    Damage,
    Death,
    Down,
    Record,
    State,
    open_world,
)


@attrs.frozen
class Stun:
    pass


@attrs.define
class Boss:
    hp: float = 100
    minions: list[ActorId] = attrs.Factory(list)


melee = Chart("melee")
melee.add_state("stalk", animation="Walk")
melee.add_state("swipe", animation="Swipe")
melee.add_transition("stalk", rate=0.7, to="swipe")
melee.add_transition("swipe", after=0.5, to="stalk")

minion = Chart("minion")
minion.include(melee, "serving")
minion.add_state("slain", final=True)
minion.add_transition("serving", on=(Damage, Death), to="slain")


class Guarded(State[Boss]):
    def enter(self, me: Context[Boss]) -> None:
        me.data.minions = [me.spawn(minion, tags=["minion"]) for _ in range(2)]
        for who in me.data.minions:
            me.watch(who)

    def exit(self, me: Context[Boss]) -> None:
        for who in me.data.minions:
            me.send(who, Death())


def take_hit(me: Context[Boss], hit: Damage) -> None:
    me.data.hp -= hit.amount / 2 if me.in_state("guarded") else hit.amount


def recover(me: Context[Boss]) -> None:
    me.data.hp += 0.1


boss = Chart("boss", Boss, public=("hp",))
boss.add_state("alive", parallel=True)
boss.add_state("dead", animation="Death", final=True)
boss.add_transition(ANY, on=Damage, do=take_hit)
boss.add_transition(ANY, when=lambda me: me.data.hp <= 0, to="dead", immediate=True)

boss.add_state("body", parent="alive")
boss.add_state("fighting", parent="body")
boss.add_state("stunned", parent="body", animation="Stagger")
boss.add_transition("fighting", on=Stun, to="stunned", suspend=True)
boss.add_transition("stunned", after=2, to=RESUME)

boss.include(melee, "calm", parent="fighting")
boss.add_transition("calm", every=0.25, do=recover)
boss.add_transition(
    "calm", when=lambda me: me.data.hp <= 50, to="enraged", animation="Roar", immediate=True
)

boss.add_state("enraged", parent="fighting")
boss.add_state("prowl", parent="enraged", animation="Run")
boss.add_state("slam", parent="enraged", animation="Slam", postpone=Stun)
boss.add_transition("prowl", after=0.5, cooldown=5, to="slam", id="slam")
boss.add_transition("slam", after=1.5, to="prowl")

boss.add_state("escort", parent="alive")
boss.add_state("alone", parent="escort")
boss.add_state("guarded", Guarded, parent="escort")
boss.add_transition("alone", after=4, to="guarded")
boss.add_transition("guarded", on=Down, do=lambda me, down: me.data.minions.remove(down.actor))
boss.add_transition("guarded", when=lambda me: not me.data.minions, to="alone", immediate=True)


def narrate(record: Record) -> None:
    if isinstance(record, Changed) and record.actor == 1:
        print(f"{record.tick / 60:5.2f} s  {record.source or 'start'} -> {record.target}")


async def main() -> None:
    async with open_world(seed=1, paused=True, observer=narrate) as world:
        ref = world.spawn(boss)
        while ref.alive:
            second = round(world.now)
            if second % 4 == 3:
                await ref.send(Stun())
            if second % 7 == 6:
                await world.broadcast(Damage(), tag="minion")
            await ref.send(Damage(8))
            await world.step(60)


if __name__ == "__main__":
    trio.run(main)
