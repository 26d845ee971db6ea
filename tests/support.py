"""Small builders that the tests share."""

import attrs

from fsm_actors import ANY, Chart, State, StateMachine

DT = 1 / 60


@attrs.define
class Body:
    x: float = 0.0
    y: float = 0.0
    hp: float = 5
    log: list = attrs.Factory(list)


@attrs.frozen
class Note:
    value: object = None


def hooks(*, enter=None, update=None, exit=None):
    """A State subclass made of functions of `me`."""
    methods = {}
    if enter:
        methods["enter"] = lambda self, me: enter(me)
    if update:
        methods["update"] = lambda self, me, dt: update(me)
    if exit:
        methods["exit"] = lambda self, me: exit(me)
    return type("Hooks", (State,), methods)


class Traced(State):
    def enter(self, me):
        me.data.log.append(f"+{me.state}")

    def exit(self, me):
        me.data.log.append(f"-{me.state}")


class Updating(Traced):
    def update(self, me, dt):
        me.data.log.append(f"~{me.state}")


def log(text):
    """An action, with or without an event, that logs `text`."""
    return lambda me, *_: me.data.log.append(text)


def fail(*_):
    raise ZeroDivisionError("boom")


def chart_of(outline, behavior=Traced, public=(), **options):
    """A chart from words like `a`, `a/b` (b inside a), `p|` (parallel) and `z.` (final).

    `options` gives further arguments of add_state, by key.
    """
    chart = Chart("test", Body, public=public)
    for word in outline.split():
        parent, _, key = word.rstrip("|.").rpartition("/")
        arguments = {"parallel": word.endswith("|"), "final": word.endswith(".")}
        arguments |= options.get(key, {})
        arguments.setdefault("behavior", None if "history" in arguments else behavior)
        chart.add_state(key, parent=parent or None, **arguments)
    return chart


def started(chart, data=None, **options):
    """A running machine, with the log of its start cleared."""
    machine = StateMachine(chart, data, **{"seed": 1, **options})
    machine.start()
    machine.data.log.clear()
    return machine


def drain(machine):
    text = " ".join(map(str, machine.data.log))
    machine.data.log.clear()
    return text


def run(machine, ticks, dt=DT):
    for _ in range(ticks):
        machine.update(dt)


def ticks_until(machine, key, dt=DT, limit=5000):
    for tick in range(1, limit):
        machine.update(dt)
        if key in machine.active:
            return tick
    return None


def only(records, kind):
    return [record for record in records if isinstance(record, kind)]


def scripted(outline="a", **options):
    """A chart that logs each Note's value, and runs what `Call` events carry."""
    chart = chart_of(outline, **{"behavior": None, **options})
    chart.add_transition(ANY, on=Note, do=lambda me, note: me.data.log.append(note.value))
    chart.add_transition(ANY, on=Call, do=lambda me, call: call.function(me))
    return chart


class Call(str):
    """An event that makes a scripted chart call `function(me)`."""

    def __new__(cls, function):
        event = super().__new__(cls, "call")
        event.function = function
        return event
