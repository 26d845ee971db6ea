import types

from fsm_actors import Chart, State
from fsm_actors.simulation.runs import Run
from fsm_actors.simulation.scenarios import load_scenario


async def test_a_run_ends_on_its_last_tick_though_the_next_is_due(autojump_clock):
    class Slow(State):
        def update(self, me, dt):
            autojump_clock.jump(dt)

    chart = Chart("slow")
    chart.add_state("working", Slow)
    scenario = types.ModuleType("slow")
    scenario.setup = lambda world: world.spawn(chart)
    job = Run(scenario=load_scenario(scenario), params={}, ticks=5, realtime=True)
    assert (await job.carry_out()).ticks == 5
