"""`explore_world`, on small worlds that each hide one kind of bug."""

import attrs
import pytest

from fsm_actors import ANY, Chart, Damage, Restart, State, load_chart
from fsm_actors.simulation import replay
from fsm_actors.testing import explore_world


def story_of(scenario, events, invariant, **options):
    """The failure's message, after checking that its test fails too when it is pasted."""
    with pytest.raises(AssertionError) as failure:
        explore_world(scenario, events, invariant=invariant, **options)
    message = str(failure.value)
    names = globals() | {"scenario": scenario, "invariant": invariant, "options": options}
    exec(message.split("\n\n")[1], names)
    with pytest.raises(type(failure.value.__cause__ or failure.value)):
        names["test_scenario_invariant"]()
    return message


def events_in(message):
    return [line.strip()[11:] for line in message.splitlines() if "simulation.s" in line]


# A trade: the buyer pays by mail, and gets her gold back if no receipt comes in time.


@attrs.define
class Purse:
    partner: str
    gold: int = 10
    clicks: int = 0  # so that no two states are alike


@attrs.frozen
class Gold:
    amount: int


def add_gold(me, amount):
    me.data.gold += amount


def pay(me, _):
    me.data.gold -= 5
    me.send(me.data.partner, Gold(5))


def click(me, _):
    me.data.clicks += 1


def make_trader(is_sound):
    def refund(me, *_):
        add_gold(me, 5)

    chart = Chart("trader", Purse)
    for state in "idle", "paying", "dead":
        chart.add_state(state)
    chart.add_transition(ANY, on=("pay", "wave", Damage), do=click)
    chart.add_transition("idle", on="pay", do=pay, to="paying")
    chart.add_transition(
        ["idle", "paying"], on=Gold, do=lambda me, gold: (add_gold(me, 5), me.reply("receipt"))
    )
    chart.add_transition("paying", on="receipt", to="idle")
    chart.add_transition("paying", after=1, do=refund, to="idle")
    chart.add_transition("idle", on=Damage, to="dead")
    if not is_sound:
        chart.add_transition("paying", on=Damage, do=refund, to="dead")
    chart.add_transition("dead", after=3, to="idle")
    return chart


def market(world, is_sound=False):
    chart = make_trader(is_sound)
    world.spawn(chart, Purse("bob"), name="ann")
    world.spawn(chart, Purse("ann"), name="bob")


def no_gold_is_made(world):
    return sum(ref.data.gold for ref in world.actors()) <= 20


TRADING = dict.fromkeys(["ann", "bob"], ("pay", "wave", Damage(9)))


def test_gold_that_is_copied_when_a_trader_dies_in_mid_trade(tmp_path):
    message = story_of(market, TRADING, no_gold_is_made, record=tmp_path / "log", tick_rate=20)
    assert message.startswith("The invariant fails after 2 events and 1 tick. To reproduce it:")
    assert events_in(message) == ["send('ann', 'pay')", "send('ann', Damage(amount=9))", "step(1)"]
    result = replay(market, tmp_path / "log")
    assert (result.ticks, result.divergence, result.digests_checked > 0) == (1, None, True)


def test_the_sound_trade_passes():
    explore_world(
        market, TRADING, invariant=no_gold_is_made, params={"is_sound": True}, effort=0.03
    )


# Timing. In each, "poke" breaks the actor only at certain times.


@attrs.define
class Clockwork:
    broken: bool = False
    time: float = 0.0


def smash(me, *_):
    me.data.broken = True


def is_whole(world):
    return not any(ref.data.broken for ref in world.actors())


def clockwork(behavior=None):
    chart = Chart("clockwork", Clockwork)
    chart.add_state("rest")
    chart.add_state("wound", behavior)
    chart.add_transition("rest", on="wind", to="wound")
    return chart


def alone(chart):
    return lambda world: world.spawn(chart, name="it")


class Stamps(State):
    def enter(self, me):
        me.data.time = me.now


class Counts(State):
    def update(self, me, dt):
        me.data.time += dt


@pytest.mark.parametrize(
    ("behavior", "age"),
    [
        (None, lambda me: me.time_in_state),
        (Stamps, lambda me: me.now - me.data.time),
        (Counts, lambda me: me.data.time),
    ],
    ids=["time_in_state", "now", "dt"],
)
def test_a_window_of_three_tenths_of_a_second_that_no_timer_marks(behavior, age):
    chart = clockwork(behavior)
    chart.add_transition("wound", on="poke", when=lambda me, _: 1.21 < age(me) < 1.51, do=smash)
    message = story_of(alone(chart), {"it": ["wind", "poke"]}, is_whole)
    assert events_in(message) == ["send('it', 'wind')", "step(73)", "send('it', 'poke')"]


def test_a_window_in_a_chart_file(tmp_path):
    (path := tmp_path / "trap.yaml").write_text("""
data: {broken: false}
states: {set: }
transitions: [{from: set, on: poke, when: 1.5 < time_in_state < 1.8, do: broken = True}]
""")
    message = story_of(alone(load_chart(path)), {"it": ["poke"]}, is_whole)
    assert events_in(message) == ["step(91)", "send('it', 'poke')"]


def test_a_brief_state_after_ten_minutes_in_a_world_that_never_rests():
    chart = clockwork()
    chart.add_state("chime")
    chart.add_transition("wound", after=600, to="chime")
    chart.add_transition("chime", after=0.1, to="rest")
    chart.add_transition("chime", on="poke", do=smash)
    chart.add_transition(ANY, every=20, do=lambda me: None)
    message = story_of(alone(chart), {"it": ["wind", "poke"]}, is_whole)
    assert events_in(message) == ["send('it', 'wind')", "step(36000)", "send('it', 'poke')"]


def test_an_answer_that_comes_in_the_tick_after_its_deadline():
    asker = clockwork()
    asker.add_transition("wound", after=5, to="rest")
    asker.add_transition("wound", on="poke", do=lambda me, _: me.send("echo", "ping"))
    asker.add_transition("rest", on="pong", do=smash)
    echo = clockwork().copy("echo")
    echo.add_transition(ANY, on="ping", do=lambda me, _: me.reply("pong"))

    def scenario(world):
        world.spawn(asker, name="it")
        world.spawn(echo, name="echo")

    steps = events_in(story_of(scenario, {"it": ["wind", "poke"]}, is_whole))
    assert steps == ["send('it', 'wind')", "step(299)", "send('it', 'poke')", "step(2)"]


def test_a_rare_draw_at_the_end_of_a_story():
    chart = clockwork()
    chart.add_state("jammed")
    chart.add_state("spent")
    chart.add_transition("wound", after=2, to={"spent": 19, "jammed": 1})
    chart.add_transition("jammed", on="poke", do=smash)
    steps = events_in(story_of(alone(chart), {"it": ["wind", "poke"]}, is_whole))
    assert steps == ["send('it', 'wind')", "step(120)", "send('it', 'poke')"]


@pytest.mark.parametrize("bad_order", ["ab", "ba"])
def test_either_order_of_two_senders_mail(bad_order):
    def scenario(world):
        for name in "ab":
            chart = clockwork().copy(name)
            chart.add_transition("rest", after=1, do=lambda me, name=name: me.send("it", name))
            world.spawn(chart)
        chart = clockwork()
        chart.add_transition("rest", on=bad_order[0], to="wound")
        chart.add_transition("wound", on=bad_order[1], do=smash)
        world.spawn(chart, name="it")

    assert events_in(story_of(scenario, {}, is_whole)) == ["step(61)"]


def test_a_combination_of_eight_events():
    chart = Chart("lock", Clockwork)
    code = "badcabdc"
    for place in range(len(code) + 1):
        chart.add_state(f"at{place}")
    for place, key in enumerate(code):
        chart.add_transition(f"at{place}", on=key, to=f"at{place + 1}", cooldown=0.5)
        chart.add_transition(f"at{place}", on=tuple(set("abcd") - {key}), to="at0")
    message = story_of(alone(chart), {"it": list("abcd")}, lambda world: not world.count("at8"))
    assert events_in(message) == [f"send('it', '{key}')" for key in code]


def test_a_world_that_only_repeats_itself_is_soon_exhausted():
    chart, ticks = clockwork(), []
    chart.add_transition("wound", after=100, to="rest")
    events = {"it": ["wind"]}
    explore_world(alone(chart), events, invariant=lambda world: not ticks.append(world.tick))
    assert max(ticks) >= 6000
    assert len(ticks) < 300


# What it is given, and what it says.


def test_an_event_that_no_row_takes_is_refused():
    with pytest.raises(ValueError, match="'wnid' for 'it', but no row of chart 'clockwork'"):
        explore_world(alone(clockwork()), {"it": ["wind", "wnid"]}, invariant=bool)


@attrs.frozen
class Hex:
    victim: object


def test_events_may_depend_on_the_world_and_a_hooks_error_is_a_failure():
    chart = clockwork()
    chart.add_transition("rest", on="summon", do=lambda me, _: me.spawn(clockwork(), tags=["imp"]))
    chart.add_transition("rest", on=Hex, do=lambda me, _: 1 / 0)
    events = {"it": ["summon", lambda world: [Hex(ref.id) for ref in world.actors("imp")]]}
    message = story_of(alone(chart), events, is_whole)
    assert message.startswith("ZeroDivisionError('division by zero') is raised after")
    assert "from fsm_actors import ActorId" in message


def test_a_crash_that_the_world_survives_is_no_failure_and_is_not_logged(caplog):
    chart = clockwork()
    chart.add_transition("wound", on="poke", do=lambda me, _: 1 / 0)
    arguments = alone(chart), {"it": ["wind", "poke"]}
    explore_world(*arguments, invariant=is_whole, on_error=Restart(), effort=0.02)
    assert caplog.text == ""
    message = story_of(*arguments, lambda w: w.statistics().restarts < 2, on_error=Restart())
    assert len(events_in(message)) == 4


def test_a_failure_that_does_not_recur_is_called_that():
    verdicts = iter([True, True, False])
    with pytest.raises(AssertionError, match="try check_determinism"):
        explore_world(market, TRADING, invariant=lambda world: next(verdicts, True))


@pytest.mark.parametrize(
    ("events", "said"),
    [
        ({"anne": ["pay"]}, "Did you mean 'ann'"),
        ({"ann": [Damage]}, "is a class, not an event"),
        ({"ann": lambda world: "pay"}, "Return a list of events"),
        (["pay"], "Pass a dict"),
    ],
)
def test_mistakes_in_the_events_are_not_taken_for_bugs(events, said):
    with pytest.raises((KeyError, TypeError), match=said):
        explore_world(market, events, invariant=no_gold_is_made)


def test_params_reach_hooks_also_in_the_pasted_test():
    chart = Chart("miser", Purse)
    chart.add_state("idle")
    chart.add_transition(ANY, on="tip", do=lambda me, _: add_gold(me, me.params["tips"]["big"][0]))

    def scenario(world, gold=10):
        world.spawn(chart, Purse("", gold), name="it")

    def invariant(world):
        return world["it"].data.gold != 17

    message = story_of(scenario, {"it": ["tip"]}, invariant, params={"tips": {"big": [7]}})
    assert events_in(message) == ["send('it', 'tip')"]
