"""Random charts whose hooks check the machine's promises from the inside."""

import contextlib
import random

import attrs

from fsm_actors import ANY, PREVIOUS, Chart, ChartError, Finished, State

EVENTS = ["e0", "e1", "e2", "e3"]


@contextlib.contextmanager
def naming(seed):
    try:
        yield random.Random(seed)
    except BaseException as error:
        error.add_note(f"Torture seed {seed}.")
        raise


@attrs.define
class Ledger:
    fuel: int = 6  # spent by whatever could make an endless chain
    inside: list = attrs.Factory(list)
    entered_at: dict = attrs.Factory(dict)
    fired_at: dict = attrs.Factory(dict)
    story: list = attrs.Factory(list)

    def spend(self):
        self.fuel -= self.fuel > 0
        return self.fuel > 0


class RandomChart:
    def __init__(self, rng):
        self.rng = rng
        self.chart = Chart("random", Ledger)
        self.parent, self.children, self.kind = {}, {None: []}, {None: "compound"}
        self.add_children(None, depth=0)
        self.targets = list(self.parent)
        sources = [key for key in self.parent if self.kind[key] not in ("final", "history")]
        self.chart.add_transition(ANY, on="refuel", do=lambda me, _: setattr(me.data, "fuel", 6))
        # Or the chart might have no row for an event that it schedules, which is an error.
        self.chart.add_transition(ANY, on=tuple(EVENTS), when=lambda me, _: False)
        for number in range(rng.randint(1, 4) * len(sources)):
            self.add_row(number, ANY if rng.random() < 0.1 else rng.choice(sources))

    def add_children(self, parent, depth):
        rng = self.rng
        for index in range(rng.randint(2, 3)):
            kinds = ["leaf"] * 3 + ["compound", "compound", "parallel"] * (
                depth < 3 > index + depth
            )
            if index and self.kind[parent] != "parallel" and (parent or rng.random() < 0.3):
                kinds.append("final")
            kind = rng.choice(kinds)
            key = self.declare(parent, kind)
            self.children[parent].append(key)
            self.chart.add_state(
                key,
                self.behavior(),
                parent=parent,
                parallel=kind == "parallel",
                final=kind == "final",
                postpone="e3" if rng.random() < 0.1 else None,
            )
            if kind in ("compound", "parallel"):
                self.add_children(key, depth + 1)
        if parent and rng.random() < 0.5:
            depth = rng.choice(["shallow", "deep"])
            self.chart.add_state(self.declare(parent, "history"), parent=parent, history=depth)

    def declare(self, parent, kind):
        key = f"s{len(self.parent)}"
        self.parent[key], self.kind[key], self.children[key] = parent, kind, []
        return key

    def stir(self, me):
        if me.random.random() < 0.3 and me.data.spend():
            me.random.choice(
                [
                    lambda: me.raise_event(me.random.choice(EVENTS)),
                    lambda: me.change_state(me.random.choice(self.targets)),
                    lambda: me.schedule(me.random.choice(EVENTS), me.random.random() / 2, "key"),
                    me.finish,
                ]
            )()

    def sometimes(self, me):
        """A condition that leaves a trace of each time it is asked, and may raise an event."""
        me.data.story.append((me.now, "asked", me.state))
        # Rates read the fuel, and the manual forbids a condition to change what a rate reads.
        if me.random.random() < 0.05 and me.data.fuel > 1:
            me.raise_event("e0")
        return me.random.random() < 0.1

    def behavior(self):
        model = self

        class Checked(State):
            def enter(self, me):
                ledger, parent = me.data, model.parent[me.state]
                assert me.state not in ledger.inside
                assert parent is None or parent in ledger.inside
                ledger.inside.append(me.state)
                ledger.entered_at[me.state] = me.now
                ledger.story.append((me.now, "enter", me.state, me.previous))
                model.stir(me)

            def exit(self, me):
                assert not set(model.children[me.state]) & set(me.data.inside)
                me.data.inside.remove(me.state)
                me.data.story.append((me.now, "exit", me.state, me.time_in_state))

        class Updating(Checked):
            def update(self, me, dt):
                assert me.state in me.data.inside
                assert me.time_in_state > 0
                me.data.story.append((me.now, "update", me.state))
                model.stir(me)

        return Updating if self.rng.random() < 0.15 else Checked

    def add_row(self, number, source):
        rng = self.rng
        trigger = rng.choice(["event", "event", "event", "timer", "timer", "polled", "immediate"])
        least = (
            rng.choice([0, 0.05, 0.1, 0.37]) if trigger == "timer" or rng.random() < 0.2 else None
        )
        cooldown = rng.choice([None, None, None, 0.1, 0.5])

        def do(me, *_):
            ledger = me.data
            if least is not None:
                assert me.now - ledger.entered_at.get(source, 0) >= least - 1e-9
            if cooldown is not None:
                assert me.now - ledger.fired_at.get(number, -1) >= cooldown - 1e-9
            ledger.fired_at[number] = me.now
            ledger.story.append((me.now, "do", number))
            ledger.spend()
            self.stir(me)

        row = {"do": do, "cooldown": cooldown, "after": least}
        if least is not None:
            row["after"] = rng.choice([least, (least, least + 0.3), lambda me: least])
        if trigger == "event":
            row["on"] = rng.choice([*EVENTS, Finished])
            if row["on"] is Finished:
                row["when"] = lambda me, _: me.data.fuel > 0
        elif trigger == "polled":
            row["when"] = self.sometimes
        elif trigger == "immediate":
            row |= {"immediate": True, "when": lambda me: me.data.fuel % 4 == 1 + number % 3}
        targets = [*self.targets, PREVIOUS]
        weighted = {key: rng.choice([1, 2.5]) for key in rng.sample(targets, 2)}
        row["to"] = rng.choice([None, weighted, *rng.sample(targets, 3)])
        if row["to"] is not None:
            row["reenter"] = rng.choice([None, None, True, False])
        self.try_row(source, **row)

    def try_row(self, source, **row):
        trial = self.chart.copy("random")
        trial.add_transition(source, **row)
        try:
            trial.check()
        except ChartError as error:
            if "postpones that event" not in str(error):
                raise
        else:
            self.chart = trial

    def check_legal(self, active):
        assert len(set(active)) == len(active)
        for key in (None, *active):
            assert self.kind[key] != "history"
            assert key is None or self.parent[key] in (None, *active)
            count = sum(child in active for child in self.children[key])
            total = len(self.children[key])
            assert count == (total if self.kind[key] == "parallel" else min(total, 1))


def random_input(rng, length):
    """Events, and numbers of ticks to wait."""
    return [rng.choice([*EVENTS, *EVENTS, "refuel", 1, 1, 3, 7, 40]) for _ in range(length)]
