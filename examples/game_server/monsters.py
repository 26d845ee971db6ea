"""The monsters. Each kind passes its time in its own way, and all fight by one included chart."""

import attrs
from trade import Loot, loot

from fsm_actors import ANY, RESUME, ActorId, Chart, Context, Down, State, View

SIGHT = 6
MEMORY = 3.0  # seconds for which a monster hunts a hero whom it cannot see
STUN = 2.0
RESPAWN = 45.0


@attrs.frozen
class Hit:
    amount: int
    by: str


@attrs.frozen
class Breed:
    hp: int
    damage: int
    pace: float  # seconds for a step
    wind_up: float  # seconds in which a hero can dodge, or stun it
    drops: str | None = None


BREEDS = {
    "rat": Breed(hp=4, damage=2, pace=0.22, wind_up=0.4),
    "skeleton": Breed(hp=10, damage=4, pace=0.3, wind_up=0.6, drops="potion"),
    "ogre": Breed(hp=40, damage=9, pace=0.4, wind_up=0.9, drops="potion"),
}


@attrs.define
class Monster:
    kind: str
    x: int
    y: int
    home: tuple[int, int]
    hp: int
    prey: ActorId | None = None
    last_seen: float = 0.0


Me = Context[Monster]


def breed(me: Me) -> Breed:
    return BREEDS[me.data.kind]


def hero_in_sight(me: Me) -> View | None:
    heroes = me.nearby(SIGHT, tag="hero")
    return next((hero for hero in heroes if hero.hp > 0 and me.can_see(hero)), None)


def prey_in_reach(me: Me) -> bool:
    prey = me.view(me.data.prey) if me.data.prey else None
    return prey is not None and prey.hp > 0 and max(map(abs, me.offset(prey))) <= 1


def pursue(me: Me) -> None:
    if hero := hero_in_sight(me):
        me.data.prey, me.data.last_seen = hero.id, me.now
    if me.now - me.data.last_seen > MEMORY:
        me.change_state("lost")
    elif prey_in_reach(me):
        me.change_state("wind_up")
    else:
        me.step_towards(me.data.prey)


def strike(me: Me) -> None:
    if me.data.prey and prey_in_reach(me):
        me.send(me.data.prey, Hit(breed(me).damage, by=me.data.kind))


class Alert(State[Monster]):
    def enter(self, me: Me) -> None:
        me.data.prey, me.data.last_seen = None, me.now


combat = Chart("combat", Monster, public=("x", "y", "kind", "hp"))
combat.add_state("alert", Alert, animation="Alert")
combat.add_state("chase")
combat.add_state("wind_up")
combat.add_state("lost", final=True)
combat.add_transition("alert", after=0.3, to="chase")
combat.add_transition("chase", every=lambda me: breed(me).pace, do=pursue)
combat.add_transition(
    "wind_up", after=lambda me: breed(me).wind_up, do=strike, to="chase", animation="Attack"
)


def take_hit(me: Me, hit: Hit) -> None:
    me.data.hp = max(0, me.data.hp - hit.amount)


def leave_loot(me: Me) -> None:
    if (item := breed(me).drops) and not me.nearby(3, tag="loot"):
        me.spawn(loot, Loot(me.data.x, me.data.y, item), tags=["loot"])


def monster(name: str, calm: str, afterwards: str) -> Chart[Monster]:
    """It starts in `calm`. The caller adds the state `afterwards`, if that is another."""
    chart = Chart(name, Monster)
    chart.add_state("awake")
    chart.add_state(calm, parent="awake")
    chart.include(combat, "fight", parent="awake", exits={"lost": afterwards})
    chart.add_state("stunned")
    chart.add_state("dead", final=True, animation="Death")
    chart.add_transition(calm, every=0.3, when=hero_in_sight, to="fight")
    # A stun sets aside whatever it was doing. A blow that was half wound up carries on from there.
    chart.add_transition("awake", on="stun", to="stunned", suspend=True)
    chart.add_transition("stunned", after=STUN, to=RESUME)
    chart.add_transition(ANY, on=Hit, do=take_hit)
    chart.add_transition(
        ANY, when=lambda me: me.data.hp <= 0, immediate=True, do=leave_loot, to="dead"
    )
    return chart


def wander(me: Me) -> None:
    x, y = me.data.home
    if abs(me.data.x - x) + abs(me.data.y - y) > 3:
        me.step_towards(me.data.home)
    else:
        me.step_towards(me.random.choice(me.cells()))


prowler = monster("prowler", calm="roam", afterwards="roam")
prowler.add_transition("roam", every=(0.6, 1.4), do=wander)

guardian = monster("guardian", calm="sleep", afterwards="go_home")
guardian.add_state("go_home", parent="awake")
guardian.add_transition("go_home", every=0.3, when=hero_in_sight, to="fight")
guardian.add_transition("go_home", every=0.5, do=lambda me: me.step_towards(me.data.home))
guardian.add_transition("go_home", when=lambda me: me.cell == me.data.home, to="sleep")


@attrs.frozen
class Den:
    kind: str
    cell: tuple[int, int]


class Occupied(State[Den]):
    def enter(self, me: Context[Den]) -> None:
        kind, cell = me.data.kind, me.data.cell
        data = Monster(kind, *cell, home=cell, hp=BREEDS[kind].hp)
        me.watch(me.spawn(guardian if kind == "ogre" else prowler, data, tags=["monster"]))


def is_clear(me: Context[Den]) -> bool:
    cell = me.data.cell
    return not me.occupants(cell, tag="monster") and not me.nearby(SIGHT, tag="hero", at=cell)


def is_needed(me: Context[Den]) -> bool:
    """The next game needs an ogre, as soon as the winners have left."""
    keeper = me.view("keeper") if me.data.kind == "ogre" else None
    return keeper is not None and keeper.lacks_prize and is_clear(me)


den = Chart("den", Den)
den.add_state("occupied", Occupied)
den.add_state("empty")
den.add_transition("occupied", on=Down, to="empty")
den.add_transition("empty", every=RESPAWN, when=is_clear, to="occupied")
den.add_transition("empty", every=1, when=is_needed, to="occupied", id="new game")
