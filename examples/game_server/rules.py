"""The game itself: heroes that players steer, and a lair that keeps the demo's fighters coming."""

import math

import attrs

from fsm_actors import ANY, Attack, Chart, Context, Damage, Down, State, World
from fsm_actors.demo.arena import Fighter, fighter

ARENA = (64.0, 36.0)
ENEMIES = 6
HERO_HP = 20
HERO_SPEED = 9.0
HERO_REACH = 3.0
GRACE = 20.0  # seconds for which a hero waits for its player to come back

# The demo's fighters go for whoever is tagged with the other team.
ENEMY_TEAM, HERO_TEAM = "red", "blue"


@attrs.frozen
class Move:
    dx: float = 0.0
    dy: float = 0.0


@attrs.frozen
class Strike:
    pass


@attrs.define
class Hero:
    nick: str
    x: float = 0.0
    y: float = 0.0
    hp: float = HERO_HP
    heading: tuple[float, float] = (0.0, 0.0)
    inputs: int = 0  # how many it has handled, so that a client can tell what an update includes


Me = Context[Hero]


class Walk(State[Hero]):
    def update(self, me: Me, dt: float) -> None:
        data, (dx, dy) = me.data, me.data.heading
        data.x = min(max(data.x + dx * HERO_SPEED * dt, 0.0), ARENA[0])
        data.y = min(max(data.y + dy * HERO_SPEED * dt, 0.0), ARENA[1])


class Swing(State[Hero]):
    def enter(self, me: Me) -> None:
        for foe in me.nearby(HERO_REACH, tag=ENEMY_TEAM):
            me.send(foe.id, Attack(foe.id))
            me.send(foe.id, Damage(3))


class Alive(State[Hero]):
    def enter(self, me: Me) -> None:
        me.data.hp = HERO_HP
        me.data.x, me.data.y = me.random.uniform(2, 12), me.random.uniform(4, ARENA[1] - 4)


def steer(me: Me, move: Move) -> None:
    length = max(1.0, math.hypot(move.dx, move.dy))
    me.data.heading = (move.dx / length, move.dy / length)


def count_input(me: Me, _: object) -> None:
    me.data.inputs += 1


def take_hit(me: Me, hit: Damage) -> None:
    me.data.hp = max(0, me.data.hp - hit.amount)


def wait_for_player(me: Me, _: object) -> None:
    me.data.heading = (0.0, 0.0)
    me.schedule("give_up", GRACE, key="grace")


hero = Chart("hero", Hero, public=("x", "y", "hp", "nick", "inputs"))
hero.add_state("alive", Alive)
hero.add_state("idle", parent="alive", animation="Passive")
hero.add_state("walk", Walk, parent="alive", animation="Walk")
hero.add_state("swing", Swing, parent="alive", animation="Attack")
hero.add_state("fallen", animation="Death")
hero.add_state("gone", final=True)

hero.add_transition("idle", when=lambda me: any(me.data.heading), immediate=True, to="walk")
hero.add_transition("walk", when=lambda me: not any(me.data.heading), immediate=True, to="idle")
hero.add_transition(["idle", "walk"], on=Strike, cooldown=0.4, to="swing")
hero.add_transition("swing", after=0.25, to="idle")
hero.add_transition("alive", when=lambda me: me.data.hp <= 0, immediate=True, to="fallen")
hero.add_transition("fallen", after=3, to="alive")
hero.add_transition(ANY, on=(Move, Strike), do=count_input)
hero.add_transition(ANY, on=Move, do=steer)
hero.add_transition(ANY, on=Damage, do=take_hit)
hero.add_transition(ANY, on="left", do=wait_for_player)
hero.add_transition(ANY, on="returned", do=lambda me, _: me.cancel("grace"))
hero.add_transition(ANY, on="give_up", to="gone")


def hatch(me: Context[None], _: object = None) -> None:
    x, y = ARENA[0] - me.random.uniform(2, 20), me.random.uniform(0, ARENA[1])
    me.watch(me.spawn(fighter, Fighter(ENEMY_TEAM, x, y, ARENA), tags=[ENEMY_TEAM]))


class Brood(State[None]):
    def enter(self, me: Context[None]) -> None:
        for _ in range(ENEMIES):
            hatch(me)


lair: Chart[None] = Chart("lair")
lair.add_state("brooding", Brood)
lair.add_transition("brooding", on=Down, do=lambda me, _: me.schedule("hatch", 4))
lair.add_transition("brooding", on="hatch", do=hatch)

CHARTS = [hero, lair, fighter]


def setup(world: World, name: str) -> None:
    world.spawn(lair, name="lair")
