"""Included charts, suspension, true time, starting states, and rows found again after a change."""

import enum
import math
import statistics
from unittest import mock

import pytest
import trio
from support import Body, Note, Traced, chart_of, drain, hooks, log, run, started, ticks_until

from fsm_actors import (
    ANY,
    PREVIOUS,
    RESUME,
    Chart,
    ChartError,
    Damage,
    Finished,
    Played,
    Restart,
    StateMachine,
    load_machine,
    open_world,
    rename_state,
    save_machine,
)
from fsm_actors.engine.state_machine import solo_of
from fsm_actors.kernel import steps
from fsm_actors.simulation import Simulation, replay

# Including.


def combat():
    chart = chart_of("chase swing lost.", public=("hp",))
    chart.add_transition("chase", on="near", do=lambda me, _: me.change_state("swing"))
    chart.add_transition("swing", on=Damage, do=log("parry"))
    chart.add_transition(ANY, on=Damage, do=lambda me, _: me.data.log.append(f"hit in {me.state}"))
    chart.add_transition(ANY, on="far", to="lost")
    return chart


def test_an_included_chart_keeps_its_own_names_and_its_any():
    orc = chart_of("patrol")
    orc.include(combat(), "fight", exits={"lost": "patrol"})
    orc.add_transition("patrol", on="near", to="fight")
    orc.add_transition("fight.swing", on="peek", do=lambda me, _: me.data.log.append(me.state))
    machine = started(orc)
    for event in Damage(), "near", "near", Damage(), "peek":
        machine.send(event)
    assert machine.active == ("fight", "fight.swing")
    machine.send("far")
    assert drain(machine) == (
        "-patrol +chase -chase +swing hit in swing parry fight.swing -swing +lost -lost +patrol"
    )


def test_one_chart_is_included_twice_and_an_exit_leads_back():
    orc = chart_of("patrol sleep")
    for at in "melee", "ranged":
        orc.include(combat(), at, exits={"lost": PREVIOUS})
        orc.add_transition(["patrol", "sleep"], on=at, to=at)
    machine = StateMachine(orc)
    machine.start("sleep")
    states = [machine.send(event) or machine.state for event in ("ranged", "near", "far", "melee")]
    assert states == ["ranged.chase", "ranged.swing", "sleep", "melee.chase"]


def test_without_an_exit_the_state_finishes_and_the_included_rows_are_off():
    orc = chart_of("patrol")
    orc.include(combat(), "fight")
    orc.add_transition("fight", on=Finished, do=lambda me, done: me.data.log.append(done.state))
    machine = StateMachine(orc)
    machine.start("fight")
    machine.send("far")
    machine.send(Damage())
    assert drain(machine) == "+chase -chase +lost fight"


def test_an_included_chart_with_enum_keys_and_public_fields():
    Mood = enum.Enum("Mood", "CALM ANGRY")
    moods = Chart("moods", public=("hp",))
    moods.add_state(Mood.CALM, hooks(enter=lambda me: me.finish()))
    moods.add_state(Mood.ANGRY, hooks(enter=lambda me: me.data.log.append(me.previous)))
    moods.add_transition(ANY, on=Finished, when=lambda me, e: e.state is Mood.CALM, to=Mood.ANGRY)
    orc = Chart("orc", Body, public=("x",))
    orc.include(moods, "mood")
    simulation = Simulation(lambda world: world.spawn(orc, name="orc"))
    assert simulation.world.view("orc")[3:] == ("mood.ANGRY", ("mood", "mood.ANGRY"), None, 0, 5)
    assert simulation.world["orc"].data.log == [Mood.CALM]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda c: c.include(combat(), "a"), "duplicate key 'a'"),
        (lambda c: c.include(c, "b"), "Pass another chart"),
        (lambda c: c.include(combat(), "b", exits={"lots": "a"}), "Did you mean 'lost'"),
        (lambda c: c.add_transition("a", on="x", suspend=True), "suspend needs a state"),
        (lambda c: c.add_transition("a", every=1, on="x", to="a"), "Remove `on`"),
        (lambda c: c.add_transition("a", every=1, rate=1, to="a"), "Remove `every`"),
        (lambda c: c.add_transition("a", every=0, to="a"), "every is 0"),
        (lambda c: c.add_transition("a", rate=-1, to="a"), "rate is -1"),
        (lambda c: Chart("c", max_postponed=0), "max_postponed is 0"),
        (lambda c: [c.add_transition("a", on="x", id="i") or c.check() for _ in "ab"], "id 'i'"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ChartError, match=message):
        mistake(chart_of("a"))


def test_a_misspelt_state_in_an_included_hook_is_named_as_that_chart_knows_it():
    inner = chart_of("chase", hooks(enter=lambda me: me.change_state("chaze")))
    outer = Chart("outer", Body)
    outer.include(inner, "fight")
    with pytest.raises(ChartError, match=r"included in 'outer' as 'fight'.*Did you mean 'chase'"):
        started(outer)


# Suspending.


class Pausing(Traced):
    def suspend(self, me):
        me.data.log.append(f"({me.state}")

    def resume(self, me):
        me.data.log.append(f"{me.state})")


def caster():
    chart = chart_of(
        "act act/cast act/done stunned frozen dead", Pausing, cast={"animation": "Cast"}
    )
    chart.add_transition("cast", after=2, to="done")
    chart.add_transition("act", on="stun", to="stunned", suspend=True)
    chart.add_transition("stunned", on="stun", to="stunned")
    chart.add_transition(ANY, on="freeze", to="frozen", suspend=True)
    chart.add_transition(["stunned", "frozen"], after=1, to=RESUME)
    chart.add_transition(ANY, on="die", to="dead")
    chart.add_transition(ANY, on="wake", to=RESUME)
    return chart


@pytest.mark.parametrize("hertz", [10, 60])
def test_a_stunned_cast_ends_one_second_late_and_is_entered_once(hertz):
    records = []
    machine = started(caster(), observer=records.append)
    run(machine, round(1.9 * hertz), 1 / hertz)
    machine.send("stun")
    assert ticks_until(machine, "done", 1 / hertz) == round(1.1 * hertz)
    assert drain(machine) == "(cast (act +stunned -stunned act) cast) -cast +done"
    assert [r.animation for r in records if isinstance(r, Played)] == ["Cast", "Cast"]


def test_suspensions_nest_and_a_second_stun_still_leads_back():
    machine = started(caster())
    for event in "stun", "stun", "freeze", "wake", "wake", "wake":
        machine.send(event)
    assert drain(machine) == (
        "(cast (act +stunned -stunned +stunned (stunned +frozen -frozen stunned) "
        "-stunned act) cast)"
    )


@pytest.mark.parametrize("ending", [lambda m: m.send("die"), StateMachine.stop])
def test_going_elsewhere_exits_what_was_set_aside_latest_first(ending):
    machine = started(caster())
    machine.send("stun")
    machine.send("freeze")
    drain(machine)
    ending(machine)
    machine.send("wake")
    assert drain(machine).removesuffix(" +dead") == "-frozen -stunned -cast -act"


@pytest.mark.parametrize(("cooldown", "breaks"), [(None, [1]), (4, [1, 5, 9])])
def test_a_timer_that_suspends_fires_once_a_visit_or_again_after_its_cooldown(cooldown, breaks):
    chart = chart_of("work rest")
    chart.add_transition("work", after=1, to="rest", suspend=True, cooldown=cooldown)
    chart.add_transition("rest", after=1, to=RESUME)
    machine, resting = started(chart), []
    for second in range(1, 11):
        machine.update(1)
        resting += [second] * (machine.state == "rest")
    assert resting == breaks


def test_each_region_resumes_its_own():
    chart = chart_of("p| p/arms p/legs arms/aim arms/numb legs/walk legs/lame")
    for source, target in ("aim", "numb"), ("walk", "lame"):
        chart.add_transition(source, on=target, to=target, suspend=True)
        chart.add_transition(target, on=source, to=RESUME)
    machine = started(chart)
    for event in "numb", "lame", "aim":
        machine.send(event)
    assert machine.active == ("p", "arms", "aim", "legs", "lame")


def test_suspensions_have_a_limit():
    chart = chart_of("a")
    chart.add_transition("a", on="again", to="a", suspend=True)
    machine = started(chart)
    for _ in range(32):
        machine.send("again")
    with pytest.raises(ChartError, match="over 32 suspensions"):
        machine.send("again")
    assert drain(machine).count("-a") == 33


async def test_what_comes_for_a_suspended_state_waits_for_it(autojump_clock):
    async def load():
        await trio.sleep(0.5)
        return "loaded"

    chart = chart_of(
        "loading ready stunned", loading={"behavior": hooks(enter=lambda me: me.start_task(load))}
    )
    chart.add_transition("loading", on="loaded", to="ready")
    chart.add_transition("loading", on="stun", to="stunned", suspend=True)
    chart.add_transition("stunned", after=1, to=RESUME)
    async with open_world() as world:
        ref = world.spawn(chart)
        await ref.send("stun")
        await ref.wait_for("ready")
        assert world.now == 1


# True time.


def firings(hertz, seconds, outline="a", rows=(), **row):
    chart = chart_of(outline, None)
    chart.add_transition("a", do=log(1), **row)
    for source, more in rows:
        chart.add_transition(source, **more)
    machine = started(chart)
    run(machine, round(hertz * seconds), 1 / hertz)
    return len(machine.data.log)


@pytest.mark.parametrize("hertz", [0.1, 1, 7, 60])
def test_a_period_is_kept_at_any_tick_rate(hertz):
    assert firings(hertz, 50, every=0.025) == firings(hertz, 50, every=0.025, to="a") == 2000
    back = [("b", {"every": 1 / 3, "to": "a"})]
    assert firings(hertz, 100, "a b", back, every=1 / 6, to="b") == 200


def test_a_rate_gives_the_same_firings_at_any_tick_rate():
    counts = {firings(hertz, 5000, rate=0.8, to="a") for hertz in (0.01, 1, 4)}
    assert len(counts) == 1
    assert counts.pop() == pytest.approx(4000, abs=200)
    assert firings(1, 100, rate=0) == 0


def test_a_rate_is_asked_again_after_an_event_and_the_actor_sleeps():
    chart = chart_of("a", None)
    chart.add_transition("a", rate=lambda me: me.data.x, do=log(1))
    chart.add_transition(ANY, on=Note, do=lambda me, note: setattr(me.data, "x", note.value))
    simulation = Simulation(lambda world: world.spawn(chart, name="it"), seed=1, every=0)
    counts = []
    for rate in 0, 5, 0:
        simulation.send("it", Note(rate))
        simulation.step(6000)
        counts.append(len(simulation.world["it"].data.log))
        assert simulation.world.statistics().awake == 0
    assert counts[0] == 0
    assert counts[1] == counts[2] == pytest.approx(500, abs=70)


@pytest.mark.parametrize("hertz", [0.2, 20])
def test_an_m_m_1_queue_agrees_with_theory(hertz):
    def change(by):
        return lambda me: setattr(me.data, "x", me.data.x + by)

    chart = chart_of("open", None)
    chart.add_transition("open", rate=0.5, do=change(1))
    chart.add_transition("open", rate=lambda me: min(me.data.x, 1), do=change(-1))
    chart.add_transition("open", every=1, do=lambda me: me.data.log.append(me.data.x))
    simulation = Simulation(lambda w: w.spawn(chart, name="it"), seed=1, tick_rate=hertz, every=0)
    simulation.step(round(15_000 * hertz))
    lengths = simulation.world["it"].data.log
    assert statistics.mean(lengths) == pytest.approx(0.5 / (1 - 0.5), abs=0.1)
    assert lengths.count(0) / len(lengths) == pytest.approx(0.5, abs=0.025)


def test_a_clock_stands_still_while_suspended_and_a_condition_lets_a_beat_pass():
    chart = chart_of("a b", None)
    chart.add_transition(
        "a", every=1, when=lambda me: me.now != 1, do=lambda me: me.data.log.append(me.now)
    )
    chart.add_transition("a", on="stun", to="b", suspend=True)
    chart.add_transition("b", after=10, to=RESUME)
    machine = started(chart)
    run(machine, 5, 0.5)
    machine.send("stun")
    run(machine, 23, 0.5)
    assert machine.data.log == [2, 13, 14]


def test_a_rate_beyond_reason_is_an_error(monkeypatch):
    monkeypatch.setattr(steps, "MAX_FIRINGS", 100)
    with pytest.raises(ChartError, match="fell due over 100 times in one tick"):
        firings(1, 1, rate=1e30)


def test_a_long_queue_of_postponed_events_is_served_in_order_and_in_linear_time():
    chart = Chart("desk", Body, max_postponed=math.inf)
    chart.add_state("free")
    chart.add_state("busy", postpone=Note)
    chart.add_transition("free", on=Note, to="busy", do=lambda me, n: me.data.log.append(n.value))
    chart.add_transition("busy", every=1, to="free")
    machine, witness = started(chart), mock.Mock()
    for number in range(3000):
        machine.send(Note(number))
    solo_of(machine).report_to(witness)
    machine.update(3000)
    assert machine.data.log == list(range(3000))
    assert 3000 - 1 <= witness.hear.call_count < 2 * 3000


# Starting in a state, and setting fields.


def test_an_actor_starts_and_restarts_in_the_state_given(tmp_path):
    chart = chart_of("a b b/c b/d")
    chart.add_transition(ANY, on="breed", do=lambda me, _: me.spawn(chart, state="b"))
    chart.add_transition(ANY, on="crash", do=lambda me, _: 1 / 0)
    with Simulation(lambda world: None, record=tmp_path / "log.jsonl") as simulation:
        with pytest.raises(ChartError, match="'a' and 'd' cannot be entered together"):
            simulation.world.spawn(chart, state=("a", "d"))
        simulation.world.spawn(chart, name="it", state="d", on_error=Restart())
        simulation.send("it", "breed")
        assert [ref.data.log for ref in simulation.world.actors()] == [["+b", "+d"], ["+b", "+c"]]
        simulation.save(tmp_path / "save.json")
        digest = simulation.digest()
    assert replay([chart], tmp_path / "log.jsonl").digest == digest
    resumed = Simulation(lambda world: None, resume=tmp_path / "save.json", charts=[chart])
    resumed.send("it", "crash")
    assert resumed.world["it"].state == "d"


async def test_set_is_input_that_is_shown_recorded_and_followed_by_immediate_rows(tmp_path):
    chart = chart_of("alive dead", public=("hp",))
    chart.add_transition("alive", when=lambda me: me.data.hp <= 0, to="dead", immediate=True)
    async with open_world(paused=True, record=tmp_path / "log.jsonl") as world:
        ref, notes = world.spawn(chart), ["mine"]
        await world.step()
        with pytest.raises(AttributeError, match=r"no field 'hps'\. Did you mean 'hp'"):
            await ref.set(x=1, hps=0)
        with pytest.raises(TypeError, match="must be immutable"):
            await ref.set(x=1, hp=[])
        assert (ref.alive, ref.data.x, ref.data.hp) == (True, 0, 5)
        await ref.set(hp=0, log=notes)
        assert (ref.state, ref.data.log, notes) == ("dead", ["mine", "-alive", "+dead"], ["mine"])
        await world.step()
        assert world.view(ref.id).hp == 0
        digest = world.digest()
    result = await trio.to_thread.run_sync(replay, [chart], tmp_path / "log.jsonl")
    assert (result.divergence, result.digest) == (None, digest)


# Saves under a changed chart.


def boss(*rows):
    chart = chart_of("fight", None)
    for row in rows:
        chart.add_transition("fight", cooldown=math.inf, **row)
    return chart


LOOT = {"when": lambda me: me.data.hp < 50, "do": lambda me: me.data.log.append("loot")}
EDITED = {"when": lambda me: me.data.hp < 60, "do": lambda me: me.data.log.append("loot")}
RAGE = {"when": lambda me: me.data.hp < 10, "do": lambda me: me.data.log.append("rage")}


def carried_over(old, new, path, ticks=3, migrate=None):
    machine = started(old)
    run(machine, ticks, 1)
    save_machine(machine, path)
    return load_machine(path, new, migrate=migrate)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ([LOOT], [RAGE, LOOT]),
        ([LOOT], [RAGE, LOOT | {"id": "loot"}]),
        ([LOOT | {"id": "loot"}], [RAGE, EDITED | {"id": "loot", "to": "fight"}]),
        ([LOOT, RAGE], [RAGE, EDITED]),
    ],
)
def test_loot_drops_once_whatever_is_added_above_it(old, new, tmp_path, caplog):
    machine = carried_over(boss(*old), boss(*new), tmp_path / "save.json")
    run(machine, 3, 1)
    assert (drain(machine), caplog.text) == ("loot rage", "")


@pytest.mark.parametrize("is_version_1", [False, True])
def test_a_row_that_cannot_be_matched_with_certainty_is_named(is_version_1, tmp_path, caplog):
    migrate = (lambda save: save.pop("charts") and None) if is_version_1 else None
    carried_over(boss(LOOT), boss(RAGE, EDITED), tmp_path / "save.json", migrate=migrate)
    assert "a row from ['fight'] has fired, and it is not certain" in caplog.text


@pytest.mark.parametrize("is_version_1", [False, True])
def test_a_changed_timer_counts_from_the_entry(is_version_1, tmp_path):
    def sleeper(after):
        chart = chart_of("asleep awake")
        chart.add_transition("asleep", after=after, to="awake")
        return chart

    migrate = (lambda save: save.pop("charts") and None) if is_version_1 else None
    machine = carried_over(sleeper(600), sleeper(5), tmp_path / "save.json", migrate=migrate)
    assert ticks_until(machine, "awake", 1) == 2


def test_new_regions_parents_and_children_are_entered_and_nothing_else(tmp_path):
    old, new = chart_of("p| p/a p/b"), chart_of("top top/p| p/a p/b b/child p/c")
    machine = carried_over(old, new, tmp_path / "save.json")
    assert drain(machine) == "+top +child +c"
    machine.stop()
    assert drain(machine) == "-c -child -b -a -p -top"


def test_a_renamed_state_is_found_where_it_is_suspended(tmp_path):
    def chart(work):
        made = chart_of(f"{work} stunned", None)
        made.add_transition(work, every=5, do=log("beat"))
        made.add_transition(work, after=2, cooldown=math.inf, to="stunned", suspend=True)
        made.add_transition("stunned", after=2, to=RESUME)
        return made

    def migrate(save):
        rename_state(save, "test", "dig", "mine")

    machine = carried_over(chart("dig"), chart("mine"), tmp_path / "save.json", migrate=migrate)
    run(machine, 3, 1)
    assert (machine.state, drain(machine)) == ("mine", "")
    run(machine, 1, 1)
    assert drain(machine) == "beat"


@pytest.mark.parametrize(("goal", "state"), [("a", "in.end"), ("away", "away")])
def test_only_a_change_to_the_host_outlasts_the_end_of_an_included_chart(goal, state):
    chart, host = Chart("errand", Body), Chart("host", Body)
    chart.add_state("a")
    chart.add_state("end", final=True)
    chart.add_transition("a", on="go", to="end", do=lambda me, _: me.change_state(goal))
    host.include(chart, "in")
    host.add_state("away")
    machine = started(host)
    machine.send("go")
    assert machine.state == state
