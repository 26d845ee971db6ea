"""A small chart for the tests of servers, and a scenario of it."""

import attrs

from fsm_actors import ANY, Chart, Damage, State

MARKUP = "<img src=x onerror=\"document.title='broken'\">"


@attrs.define
class Walker:
    x: float = 0.0
    y: float = 0.0
    hp: float = 5
    motto: str = MARKUP


class Walk(State):
    def update(self, me, dt):
        me.data.x += 1


def take_hit(me, hit):
    me.data.hp -= hit.amount


walker = Chart("walker", Walker, public=("x", "y", "hp"))
walker.add_state("idle", animation="Passive")
walker.add_state("walk", Walk, animation="Walk")
walker.add_state(MARKUP)
walker.add_state("dead", animation="Death", final=True)
walker.add_transition("idle", on="go", to="walk")
walker.add_transition("walk", after=0.5, to="idle")
walker.add_transition(ANY, on="wave", animation="Wave")
walker.add_transition(ANY, on="hp", do=lambda me, _: me.reply(me.data.hp))
walker.add_transition(ANY, on="crash", do=lambda me, _: 1 / 0)
walker.add_transition(ANY, on=Damage, do=take_hit)
walker.add_transition(ANY, when=lambda me: me.data.hp <= 0, to="dead", immediate=True)


def listeners(world):
    engine = world._engine
    witnesses = [engine.witness_for, *(actor.witness for actor in engine.actors.values())]
    hooks = [*engine.after_tick, *engine.before_round, *engine.after_round]
    return [*engine.views.trackers, *hooks, *engine.journal.subscribers, *filter(None, witnesses)]


def setup(world):
    world.spawn(walker, name="ann")
    world.spawn(walker, Walker(x=40, y=20), name=MARKUP)


default_ticks = 100_000
