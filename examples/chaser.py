"""An enemy that runs or dashes, 50/50, at a player who gets too far away."""

import math

import attrs
import trio

from fsm_actors import Changed, Chart, Context, Finished, Record, State, open_world

THRESHOLD = 3.0
RUN_SPEED = 4.0
DASH_SPEED = 12.0
DASH_SECONDS = 0.25


@attrs.define
class Body:
    x: float = 0.0
    y: float = 0.0
    facing: float = 0.0  # radians
    run_animation: bool = False

    def advance(self, distance: float) -> None:
        self.x += math.cos(self.facing) * distance
        self.y += math.sin(self.facing) * distance


def player_is_far(me: Context[Body]) -> bool:
    player = me.view("player")
    if player is None:
        return False
    return math.hypot(player.x - me.data.x, player.y - me.data.y) > THRESHOLD


def face_player(me: Context[Body]) -> None:
    if player := me.view("player"):
        me.data.facing = math.atan2(player.y - me.data.y, player.x - me.data.x)


class Run(State[Body]):
    def enter(self, me: Context[Body]) -> None:
        me.data.run_animation = True

    def update(self, me: Context[Body], dt: float) -> None:
        face_player(me)
        me.data.advance(RUN_SPEED * dt)

    def exit(self, me: Context[Body]) -> None:
        me.data.run_animation = False


class Dash(State[Body]):
    def enter(self, me: Context[Body]) -> None:
        face_player(me)

    def update(self, me: Context[Body], dt: float) -> None:
        me.data.advance(DASH_SPEED * dt)
        if me.time_in_state >= DASH_SECONDS:
            me.finish()


chaser = Chart("chaser", Body, public=("x", "y", "run_animation"))
chaser.add_state("Idle")
chaser.add_state("Run", Run)
chaser.add_state("Dash", Dash)
chaser.add_transition("Idle", when=player_is_far, to={"Run": 50, "Dash": 50})
chaser.add_transition("Run", when=lambda me: not player_is_far(me), to="Idle")
chaser.add_transition("Dash", on=Finished, to="Idle")


def blink(me: Context[Body]) -> None:
    me.data.x, me.data.y = me.random.uniform(-8, 8), me.random.uniform(-8, 8)


player = Chart("player", Body, public=("x", "y"))
player.add_state("Roam")
player.add_transition("Roam", after=3, cooldown=3, do=blink)


def narrate(record: Record) -> None:
    if isinstance(record, Changed) and record.source is not None:
        print(f"{record.tick / 60:5.2f} s  {record.source} -> {record.target}")


async def main() -> None:
    async with open_world(seed=1, paused=True, observer=narrate) as world:
        world.spawn(player, Body(x=10), name="player")
        world.spawn(chaser)
        await world.step(12 * 60)


if __name__ == "__main__":
    trio.run(main)
