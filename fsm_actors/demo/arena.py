"""Two teams of fighters that patrol, give chase, trade blows, flee when hurt, and die."""

import math

import attrs

from fsm_actors import (
    ANY,
    ActorId,
    Attack,
    Chart,
    Context,
    Damage,
    Death,
    Finished,
    State,
    View,
    World,
)

TEAMS = ("red", "blue")
STATES = ("patrol", "alert", "run", "dash", "attack", "flee", "rest")
TICK_RATE = 60
FULL_HP = 12
SIGHT = 9.0
REACH = 1.5


@attrs.define
class Fighter:
    team: str
    x: float
    y: float
    arena: tuple[float, float]
    hp: float = FULL_HP
    foe: ActorId | None = None

    def move_towards(self, x: float, y: float, step: float) -> float:
        """A negative step moves away. Returns the distance that there was."""
        distance = math.hypot(x - self.x, y - self.y)
        if distance:
            share = step / distance if step < distance else 1
            self.x += (x - self.x) * share
            self.y += (y - self.y) * share
        if step < 0:  # the only way to reach a wall
            self.x = min(max(self.x, 0.0), self.arena[0])
            self.y = min(max(self.y, 0.0), self.arena[1])
        return distance


Me = Context[Fighter]


def foe_within(me: Me, distance: float) -> View | None:
    foe = None if me.data.foe is None else me.view(me.data.foe)
    if foe and math.hypot(foe.x - me.data.x, foe.y - me.data.y) <= distance:
        return foe
    return None


class Patrol(State[Fighter]):
    """Walks to a point that is more often near the middle, so that the teams meet."""

    def enter(self, me: Me) -> None:
        self.x, self.y = (me.random.triangular(0, side) for side in me.data.arena)

    def update(self, me: Me, dt: float) -> None:
        if me.data.move_towards(self.x, self.y, 3 * dt) < 1:
            me.finish()


class Chase(State[Fighter]):
    def __init__(self, speed: float) -> None:
        self.speed = speed

    def update(self, me: Me, dt: float) -> None:
        foe = foe_within(me, 1.5 * SIGHT)
        if foe is None:
            me.change_state("patrol")
        elif me.data.move_towards(foe.x, foe.y, self.speed * dt) <= REACH:
            me.change_state("attack")


class Swing(State[Fighter]):
    def enter(self, me: Me) -> None:
        if foe := foe_within(me, 2 * REACH):
            me.send(foe.id, Attack(foe.id))


class Flee(State[Fighter]):
    def update(self, me: Me, dt: float) -> None:
        if foe := foe_within(me, 2 * SIGHT):
            me.data.move_towards(foe.x, foe.y, -7 * dt)


def look_around(me: Me) -> None:
    if foe := me.nearest(SIGHT, tag=TEAMS[me.data.team == TEAMS[0]]):
        me.data.foe = foe.id
        me.raise_event("spotted")


def land_blow(me: Me) -> None:
    if foe := foe_within(me, 2 * REACH):
        me.send(foe.id, Damage(me.random.randint(1, 3)))


def face_attacker(me: Me, _: Attack) -> None:
    me.data.foe = me.sender


def take_hit(me: Me, hit: Damage) -> None:
    me.data.hp -= hit.amount


def heal(me: Me) -> None:
    me.data.hp += 1


fighter = Chart("fighter", Fighter, public=("x", "y", "hp", "team"))
fighter.add_state("patrol", Patrol, animation="Walk")
fighter.add_state("engaged")
fighter.add_state("alert", parent="engaged", animation="Alert")
fighter.add_state("run", lambda: Chase(speed=5), parent="engaged", animation="Run")
fighter.add_state("dash", lambda: Chase(speed=14), parent="engaged", animation="Dash")
fighter.add_state("attack", Swing, parent="engaged", animation="Attack")
fighter.add_state("flee", Flee, animation="Run")
fighter.add_state("rest", animation="Passive")
fighter.add_state("dead", animation="Death", final=True)

fighter.add_transition("patrol", after=(0, 0.25), cooldown=0.25, do=look_around)
fighter.add_transition("patrol", on="spotted", to="alert")
fighter.add_transition("patrol", on=Finished, to="patrol")
fighter.add_transition(["patrol", "rest"], on=Attack, do=face_attacker, to="attack")
fighter.add_transition("alert", after=(0.2, 0.5), to={"run": 70, "dash": 30})
fighter.add_transition("dash", after=0.5, to="run")
fighter.add_transition("attack", after=(0.4, 0.7), do=land_blow, to="run")
fighter.add_transition("engaged", on=Attack, do=face_attacker)
# The cooldown makes a fighter that is caught again stand its ground.
fighter.add_transition(
    "engaged", on=Damage, when=lambda me, _: me.data.hp <= 4, cooldown=20, to="flee"
)
fighter.add_transition("flee", after=(1.5, 3), to="rest")
fighter.add_transition("rest", after=1, cooldown=1, do=heal)
fighter.add_transition("rest", when=lambda me: me.data.hp >= 8, immediate=True, to="patrol")
fighter.add_transition(ANY, on=Damage, do=take_hit)
fighter.add_transition(ANY, on=Death, to="dead")
fighter.add_transition(ANY, when=lambda me: me.data.hp <= 0, immediate=True, to="dead")


def arena_size(actors: int) -> tuple[float, float]:
    """Twice as wide as high, with the same room for each fighter however many there are."""
    height = max(20.0, math.sqrt(45 * actors))
    return 2 * height, height


def setup(world: World, actors: int = 40) -> None:
    """Put the red team in the left half and the blue in the right, just out of sight."""
    width, height = arena_size(actors)
    for number in range(actors):
        side = number % 2
        x = width / 2 + (2 * side - 1) * world.random.uniform(SIGHT / 2, width / 2)
        data = Fighter(TEAMS[side], x, world.random.random() * height, (width, height))
        world.spawn(fighter, data, tags=[data.team])


def world_metrics(world: World) -> dict[str, int]:
    return {team: world.count(tag=team) for team in TEAMS}


def should_stop(world: World) -> bool:
    return world.tick % TICK_RATE == 0 and 0 in world_metrics(world).values()


world_options = {"tick_rate": TICK_RATE, "actors_per_task": 1}
metrics_every = 10
default_ticks = 10 * 60 * TICK_RATE
