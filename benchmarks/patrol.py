"""A workload that uses only what the first release had, so that it runs there too."""

import attrs

from fsm_actors import ANY, ActorId, Chart, Context, State


@attrs.define
class Unit:
    x: float = 0.0
    hp: float = 1e9
    laps: int = 0
    neighbour: ActorId | None = None


class Walk(State[Unit]):
    def update(self, me: Context[Unit], dt: float) -> None:
        me.data.x += dt


patrol_chart = Chart("patrol", Unit)
patrol_chart.add_state("idle")
patrol_chart.add_state("walk", Walk)
patrol_chart.add_state("dead", final=True)
patrol_chart.add_transition("idle", after=(2, 3), to="walk")
patrol_chart.add_transition("walk", after=(3, 5), to="idle")
patrol_chart.add_transition(ANY, when=lambda me: me.data.hp <= 0, to="dead", immediate=True)
