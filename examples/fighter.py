"""A fighter that drives a game object's animations, which depend on where it came from."""

from collections.abc import Callable

import trio

from fsm_actors import Attack, Chart, Context, Damage, Death, Played, Record, open_world


def attack_animation(me: Context) -> str:
    return "Damage_Attack" if me.previous == "Damage" else "Attack"


def damage_animation(me: Context) -> str:
    return "Damage_Passive" if me.previous == "Passive" else "Damage_Attack"


fighter = Chart("fighter")
fighter.add_state("Passive", animation="Passive")
fighter.add_state("Attack", animation=attack_animation)
fighter.add_state("Damage", animation=damage_animation)
fighter.add_state("Death", animation="Death", final=True)

ALIVE = ["Passive", "Attack", "Damage"]
fighter.add_transition(ALIVE, on="Passive", to="Passive")
fighter.add_transition(ALIVE, on=Attack, to="Attack")
fighter.add_transition(ALIVE, on=Damage, to="Damage")
fighter.add_transition(ALIVE, on=Death, to="Death")


class GameObject:
    """Stands for an engine's object. It stays outside the actor, whose data is then plain."""

    def play_animation(self, name: str) -> None:
        print(f"playing {name}")


def driving(game_object: GameObject) -> Callable[[Record], None]:
    def observer(record: Record) -> None:
        if isinstance(record, Played):
            game_object.play_animation(record.animation)

    return observer


async def main() -> None:
    async with open_world(observer=driving(GameObject())) as world:
        ref = world.spawn(fighter)
        for event in (Damage(), Attack(), "Passive", Attack(), Damage(), Death()):
            await ref.send(event)
        await ref.wait_stopped()


if __name__ == "__main__":
    trio.run(main)
