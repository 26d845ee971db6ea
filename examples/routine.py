"""A daily routine whose states switch themselves. A `StateMachine` alone, with no Trio."""

import attrs

from fsm_actors import Chart, Context, State, StateMachine


@attrs.define
class Person:
    backlog: float = 0.0  # hours of work waiting
    knowledge: float = 0.0


# Time is whatever `update` is given; here it is hours.
class Sleep(State[Person]):
    def update(self, me: Context[Person], dt: float) -> None:
        if me.now % 24 == 7:
            me.change_state("Eat")


class Eat(State[Person]):
    def update(self, me: Context[Person], dt: float) -> None:
        if me.time_in_state >= 1:
            me.change_state({"Sleep": "Work", "Work": "Study"}.get(str(me.previous), "Sleep"))


class Work(State[Person]):
    def enter(self, me: Context[Person]) -> None:
        me.data.backlog += me.random.randint(6, 12)

    def update(self, me: Context[Person], dt: float) -> None:
        me.data.backlog = max(0, me.data.backlog - dt)
        if me.time_in_state >= 9:
            me.change_state("Overtime" if me.data.backlog else "Eat")


class Overtime(State[Person]):
    def update(self, me: Context[Person], dt: float) -> None:
        me.data.backlog -= dt
        if me.data.backlog <= 0:
            me.change_state("Eat")


class Study(State[Person]):
    def update(self, me: Context[Person], dt: float) -> None:
        me.data.knowledge += dt
        if me.now % 24 >= 22:
            me.change_state("Sleep")


routine = Chart("routine", Person)
for behavior in (Sleep, Eat, Work, Overtime, Study):
    routine.add_state(behavior.__name__, behavior)


def main() -> None:
    machine = StateMachine(routine, seed=1)
    machine.start()
    for hour in range(1, 4 * 24):
        before = machine.state
        machine.update(1)
        if machine.state != before:
            print(f"day {hour // 24 + 1}, {hour % 24:02}:00  {machine.state}")
    machine.stop()


if __name__ == "__main__":
    main()
