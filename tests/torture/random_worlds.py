"""A world of unruly actors, and an audit of all that goes into it."""

from collections import Counter

import attrs
import trio

from fsm_actors import (
    ANY,
    Chart,
    DeadLetter,
    Down,
    Restart,
    Spawned,
    State,
    Stopped,
    TaskFailed,
    Unhandled,
)

POLICIES = ["stop", Restart(3, within=0.2), Restart(100)]


class Sabotage(Exception):
    pass


@attrs.frozen
class Job:
    ticket: tuple  # (sender, number), and the number counts up for each sender
    sent_at: float | None = None  # for mail


@attrs.frozen
class Result:
    pass


@attrs.define
class Critter:
    x: float = 0.0
    y: float = 0.0
    memory: int = 0  # a running hash, which any change of order would alter
    results: int = 0

    def remember(self, *numbers):
        for number in numbers:
            self.memory = (self.memory * 31 + int(number)) % 1_000_003


class Audit:
    """Makes the chart, observes the world, and checks the books at the end."""

    def __init__(self, with_tasks=True):
        self.with_tasks = with_tasks
        self.accepted, self.settled = set(), Counter()
        self.latest = {}  # by receiver and sender
        self.visits, self.lives, self.tally = Counter(), Counter(), Counter()
        self.turns = []
        self.tasks = 0
        self._numbers = Counter()
        self.chart = self._make_chart()

    def job(self, sender, sent_at=None):
        self._numbers[sender] += 1
        return Job((sender, self._numbers[sender]), sent_at)

    def twin(self):
        """Another that numbers its jobs from here on as this one will."""
        twin = Audit(self.with_tasks)
        twin._numbers = self._numbers.copy()
        return twin

    def __call__(self, record):
        self.tally[type(record).__name__] += 1
        if isinstance(record, DeadLetter | Unhandled) and isinstance(record.event, Job):
            self.settled[record.event] += 1
        self.lives[record.actor] += isinstance(record, Spawned) - isinstance(record, Stopped)

    def check(self, maybe_accepted=()):
        assert set(self.settled.values()) <= {1}, "an event was handled or reported twice"
        assert self.accepted <= set(self.settled), "an accepted event was lost"
        assert set(self.settled) <= self.accepted | set(maybe_accepted), "a refused event ran"
        assert not any(self.visits.values()), "enter and exit are not in pairs"
        assert not any(self.lives.values()), "an actor never stopped"
        assert self.tasks == 0, "a task outlived the world"
        times = [now for now, _ in self.turns]
        assert times == sorted(times), "an actor ran a tick ahead"

    def _handle(self, me, job):
        self.settled[job] += 1
        sender, number = job.ticket
        if self.latest.get((me.id, sender), -1) > number or (job.sent_at or 0) > me.now:
            self.settled[job] += 1  # out of order, or early; an assert here would be confined
        self.latest[me.id, sender] = number
        me.data.remember(number, me.sender or 0)
        self._misbehave(me)
        if me.sender is None and number % 2:
            me.reply(job.ticket)

    def _misbehave(self, me):
        roll = me.random.random()
        near = me.nearby(4)
        me.data.remember(*(view.x * 100 + view.memory for view in near[:3]))
        if roll < 0.3:
            to = me.random.choice([*(view.id for view in near), "boss", "nobody"])
            for _ in range(me.random.randint(1, 2)):
                job = self.job(me.id, me.now)
                me.send(to, job)
                self.accepted.add(job)
        elif roll < 0.33 and len(near) < 4 and me.now > 0 and me.time_in_state > 0:
            me.watch(me.spawn(self.chart, Critter(me.data.x, me.data.y)))
        elif roll < 0.37:
            if self.with_tasks:
                me.start_task(self._work, me.random.choice(["return", "fail", "hang"]))
        elif roll < 0.38:
            me.stop()
        elif roll < 0.4:
            raise Sabotage

    async def _work(self, ending):
        self.tasks += 1
        try:
            await (trio.sleep_forever() if ending == "hang" else trio.lowlevel.checkpoint())
            if ending == "fail":
                raise Sabotage
            return Result()
        finally:
            self.tasks -= 1

    def _make_chart(self):
        audit = self

        class Paired(State):
            def enter(self, me):
                audit._misbehave(me)
                audit.visits[me.id, me.state] += 1

            def exit(self, me):
                audit.visits[me.id, me.state] -= 1
                if me.random.random() < 0.02:
                    raise Sabotage

        class Roam(Paired):
            def update(self, me, dt):
                audit.turns.append((me.now, me.id))
                me.data.x += me.random.uniform(-1, 1)
                me.data.y += me.random.uniform(-1, 1)
                audit._misbehave(me)

        def count_result(me, _):
            me.data.results += 1

        chart = Chart("critter", Critter, public=("x", "y", "memory"))
        chart.add_state("alive", Paired)
        chart.add_state("roam", Roam, parent="alive")
        chart.add_state("nap", Paired, parent="alive")
        chart.add_state("busy", Paired, parent="alive", postpone=Job)
        chart.add_transition("roam", after=(0, 0.2), to={"nap": 1, "busy": 1})
        chart.add_transition(["nap", "busy"], after=(0, 0.1), to="roam")
        chart.add_transition("roam", on=Job, do=self._handle)
        chart.add_transition("nap", on=Job, when=lambda me, j: j.ticket[1] % 5, do=self._handle)
        chart.add_transition(ANY, on=(Result, TaskFailed), do=count_result)
        chart.add_transition(ANY, on=Down, do=lambda me, down: me.data.remember(len(down.reason)))
        return chart

    def spawn(self, world, rng):
        return world.spawn(
            self.chart,
            Critter(rng.uniform(0, 12), rng.uniform(0, 12)),
            name=None if "boss" in world else "boss",
            on_error=rng.choice(POLICIES),
        )
