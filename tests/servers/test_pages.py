"""The inspector, in a real headless Chromium."""

import contextlib
import itertools
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import types
from pathlib import Path
from queue import SimpleQueue

import pytest
import tomb
import trio
from playwright.sync_api import expect, sync_playwright
from processes import EXAMPLES, PATIENCE, eventually, inspected
from tomb import line_of
from walkers import MARKUP

from fsm_actors import open_world
from fsm_actors.inspector import past, probe, serve_inspector, subject
from fsm_actors.simulation import run

WALKERS = Path(__file__).parent / "walkers.py"
CELLAR = WALKERS.with_name("cellar.py")
GARDEN = WALKERS.with_name("garden.py")
CHROMIUM = (
    os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
)
FLAGS = "gpu quic background-networking component-update sync"
pytestmark = pytest.mark.skipif(
    not CHROMIUM, reason="Chromium is not on PATH. Install it, or set CHROMIUM to its program."
)

# How many of a canvas's pixels have exactly that color.
PIXELS = """(canvas, color) => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return data.filter((_, i) => i % 4 == 0 && color.every((c, k) => data[i + k] == c)).length;
}"""
# Where a point of the world's map is on the canvas, and the color there.
AT = """([x, y]) => {
  const { left, top, scale } = map.view;
  const position = { x: left + x * scale, y: top + y * scale };
  const { data } = map.canvas.getContext("2d").getImageData(position.x, position.y, 1, 1);
  return { position, color: [...data.slice(0, 3)] };
}"""
# As the strictest browser treats a tab in the background: its timers never run.
HIDE = """() => {
  const own = window.setTimeout;
  const turn = (hidden, setTimeout) => {
    Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
    window.setTimeout = setTimeout;
    document.dispatchEvent(new Event("visibilitychange"));
  };
  window.show = () => turn(false, own);
  turn(true, () => {});
}"""
AT_ONCE = """(keys) => [...keys].forEach((key) =>
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true })))"""
# The text that the map draws: each with its place and its width.
LABELS = """() => {
  const [pen, labels] = [map.canvas.getContext("2d"), []];
  pen.fillText = (text, x, y) => labels.push([text, x, y, pen.measureText(text).width]);
  map.redraw();
  return labels;
}"""
DUEL = """
import attrs
from fsm_actors import Chart

@attrs.frozen
class Hit: pass

orc = Chart("orc")
orc.add_state("fight")
orc.add_state("dead", final=True)
orc.add_transition("fight", every=0.1, do=lambda me: me.send("snag", Hit()))
orc.add_transition("fight", on=Hit, when=lambda me, _: me.now > 0.5, to="dead")

def setup(world):
    world.spawn(orc, name="grum")
    world.spawn(orc, name="snag")
"""
SEEN = "2a2e36"
FLOOR, WALL, DOOR, GOLD, MUD, BLUE = "10151e", "46516a", "c9803a", "806c2c", "3a6246", "6cb6ff"


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=1000 * PATIENCE)
    with sync_playwright() as playwright:
        flags = [f"--disable-{name}" for name in FLAGS.split()]
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1366, "height": 768}) as context:
        errors, requests = [], []
        context.on("weberror", lambda error: errors.append(error.error))
        context.on("request", lambda request: requests.append(request.url))
        yield context.new_page()
    assert errors == []
    assert [url for url in requests if not url.startswith("http://127.0.0.1:")] == []


def figure(page, name):
    return page.locator(f"#figures div:has(dt:text-is('{name}')) dd")


def choose(page, who):
    expect(figure(page, "actors")).to_be_visible()
    page.fill("#who", who)
    page.press("#who", "Enter")


def pixels(page, canvas, color):
    return page.locator(canvas).evaluate(PIXELS, list(bytes.fromhex(color)))


def test_finding_out_why_in_a_run(page):
    with inspected("run", WALKERS, "--json") as command:
        page.goto(command.address)
        choose(page, MARKUP)
        expect(page.locator("#title")).to_have_text(MARKUP)
        expect(page.locator("#data")).to_contain_text(json.dumps(MARKUP))
        expect(page.locator("#chart")).to_contain_text(MARKUP)
        expect(page.locator("#diagram")).to_contain_text(MARKUP)
        assert page.locator("img").count() == 0

        x, y = page.evaluate("[...map.points]")[:2]
        page.click("#map", position={"x": x, "y": y})
        expect(page.locator("#title")).to_have_text("ann")
        page.get_by_title("Pause on entering walk").click()
        expect(page.locator(".dot[aria-pressed=true]")).to_have_count(1)
        page.fill("#event", "go")
        page.click("#send button")
        expect(page.locator("#status")).to_contain_text("ann entered walk")
        expect(page.locator(".state.active > .name")).to_have_text("walk")
        expect(page.locator("#history li").first).to_contain_text("idle → walkon 'go' from outside")
        expect(page.locator("#legend li")).to_have_text(["idle1", "walk1"])
        assert pixels(page, "#map", "6cb6ff") > 50 < pixels(page, "#map", "ffb454")

        tick = int(figure(page, "tick").inner_text())
        page.click("#step")
        expect(figure(page, "tick")).to_have_text(str(tick + 1))
        expect(page.locator("#data dd").first).to_have_text("1.0")
        page.fill("#event", "Damage")
        expect(page.locator("#fields")).to_have_value('{"amount":1}')
        page.fill("#fields", '{"amount": "much"}')
        page.click("#send button")
        expect(page.locator("#problem")).to_contain_text("It takes float")

        page.select_option("#speed", "4")
        page.click("#play")
        expect(page.locator("#history li").first).to_contain_text("walk → idleafter 0.5s")
        assert page.evaluate("frame.speed") == 4
        assert pixels(page, "#counts", "6cb6ff") > 0
        assert command.end(signal.SIGINT) == 0
        assert json.loads(command.output.splitlines()[-1])["interrupted"]


def test_watching_a_demo_does_not_change_it_and_a_replay_jumps_both_ways(page, tmp_path):
    def digest(*arguments):
        command = [sys.executable, "-m", "fsm_actors", *map(str, arguments), "--json"]
        return json.loads(subprocess.check_output(command))["digest"]

    def ending(command):
        assert command.end(signal.SIGINT) == 0
        return json.loads(command.output.splitlines()[-1])["digest"]

    battle, recording = ("demo", "--seed", 1, "--ticks", 90), tmp_path / "battle.jsonl"
    with inspected(*battle, "--json") as command:
        page.goto(command.address)
        expect(page.locator("#status")).to_contain_text("The run has ended")
        assert ending(command) == digest(*battle, "--record", recording)

    with inspected("replay", "demo", recording, "--until", 60, "--json") as command:
        page.goto(command.address)
        choose(page, "1")
        expect(figure(page, "tick")).to_have_text("60")
        expect(page.locator("#history li").last).to_contain_text("0→ patrolstarted")
        data = {}
        for tick in (20, 90, 0, 20):
            page.fill("#goal", str(tick))
            page.press("#goal", "Enter")
            expect(figure(page, "tick")).to_have_text(str(tick))
            shown = page.locator("#data").inner_text()
            assert data.setdefault(tick, shown) == shown
        assert len(set(data.values())) == 3
        expect(page.locator("#send")).to_be_hidden()
        page.click("#play")
        expect(figure(page, "tick")).to_have_text("90")
        page.locator("#scrub").fill("44")
        expect(figure(page, "tick")).to_have_text("44")
        page.click("#step")
        expect(figure(page, "tick")).to_have_text("45")
        assert ending(command) == digest("replay", "demo", recording, "--until", 45)


def shows(page, colors):
    """Waits until those points of the map have those colors."""
    expect(page.locator("#ground")).to_be_visible()
    eventually(lambda: all(bytes(page.evaluate(AT, p)["color"]).hex() == c for p, c in colors))


def test_a_replay_shows_walls_doors_and_layers_as_they_were(page, tmp_path):
    recording = tmp_path / "cellar.jsonl"
    run(CELLAR, seed=1, ticks=30, record=recording)
    door, purse, hoard, mud = [3.5, 2.5], [1.05, 1.05], [4.5, 1.5], [1.5, 2.5]
    with inspected("replay", CELLAR, recording) as command:
        page.goto(command.address)
        shows(page, [([3.5, 1.5], WALL), ([1.5, 1.5], BLUE), (hoard, GOLD)])
        page.hover("#map", position=page.evaluate(AT, [1.2, 1.9])["position"])
        for tick, gold, colors in [(30, "0", (DOOR, FLOOR)), (0, "7", (FLOOR, GOLD))]:
            page.fill("#goal", str(tick))
            page.press("#goal", "Enter")
            shows(page, list(zip((door, purse), colors, strict=True)))
            expect(page.locator("#pointed dd")).to_have_text(["(1, 1)", gold, "0", "1"])
        expect(page.locator("#pointed dt")).to_have_text(["cell", "gold", MARKUP, "terrain cost"])

        page.select_option("#layer", label=MARKUP)
        shows(page, [([2.5, 1.5], GOLD), (hoard, FLOOR)])
        expect(page.locator("#marks li")).to_have_text(["00.25", "wall"])
        page.select_option("#layer", label="terrain cost")
        shows(page, [(mud, MUD)])
        page.select_option("#layer", label="No layer")
        shows(page, [(mud, FLOOR), (hoard, FLOOR)])
        assert page.locator("img").count() == 0


def test_actors_that_share_a_node_can_each_be_clicked(page):
    with inspected("run", CELLAR, "--set", "network=true", "--ticks", 25) as command:
        page.goto(command.address)
        expect(page.locator("#status")).to_contain_text("The run has ended")
        shows(page, [(page.evaluate("[...map.ground.nodes.slice(4)]"), DOOR)])
        for index, name in enumerate(["ann", "bob"]):
            x, y = page.evaluate("[...map.points]")[2 * index :][:2]
            page.click("#map", position={"x": x, "y": y})
            expect(page.locator("#title")).to_have_text(name)
        expect(page.locator("#pointed dd")).to_have_text([MARKUP, "0"])
        assert page.locator("img").count() == 0


@contextlib.contextmanager
def open_tomb(page, read_only=False):
    """A paused world in a thread, with the page on it. `do` runs an async function there."""
    started = SimpleQueue()

    async def serve():
        async with open_world(paused=True, seed=1, **tomb.world_options) as world:
            tomb.setup(world)
            async with serve_inspector(world, read_only=read_only) as address:
                started.put((world, address, trio.lowlevel.current_trio_token()))
                await done.wait()

    done, thread = trio.Event(), threading.Thread(target=trio.run, args=[serve])
    thread.start()
    world, address, token = started.get(timeout=PATIENCE)

    def do(function, *arguments):
        return trio.from_thread.run(function, *arguments, trio_token=token)

    try:
        page.goto(address)
        expect(figure(page, "actors")).to_have_text("2")
        yield types.SimpleNamespace(world=world, do=do)
    finally:
        with contextlib.suppress(trio.RunFinishedError):
            token.run_sync_soon(done.set)
        thread.join()


def press(page, key, tick):
    page.keyboard.press(key)
    expect(figure(page, "tick")).to_have_text(str(tick))


def test_why_a_monster_died_is_above_the_fold_and_a_click_goes_to_just_before(page):
    with open_tomb(page, read_only=True) as it:
        it.do(it.world.step, 30)
        page.click("#stopped >> text=ghoul")
        death = page.locator("#history li.lit")
        expect(death).to_contain_text("bite → deadon Damage(amount=9) from knight")
        expect(death).to_contain_text(f"with hp = -4{line_of('hp <= 0')}")
        expect(page.locator(".row.lit")).to_have_text("at once [hp <= 0] → dead")
        expect(page.locator("#diagram .edge.lit")).to_contain_text("at once")
        expect(page.locator("#diagram .active")).to_have_text("dead")
        for part in (death, page.locator(".row.lit"), page.locator("#data")):
            expect(part).to_be_in_viewport(ratio=1)
        expect(page.locator("#data")).to_contain_text("patienceInfinity")

        death.locator(".tick").click()
        expect(page.locator("#status")).to_contain_text("Rewound to tick 21")
        expect(page.locator("#waiting")).to_have_text("mailDamage(amount=9) from knight")
        expect(page.locator("#history .coming")).to_have_count(3)
        press(page, ".", 22)
        expect(page.locator("#state")).to_have_text("dead")
        press(page, ",", 21)
        death.locator("text=knight").click()
        expect(page.locator("#history li.lit")).to_contain_text("strike → guard")
        page.go_back()
        expect(page.locator("#title")).to_have_text("ghoul")

        page.locator("#scrub").fill("11")
        expect(page.locator("#state")).to_have_text("hunt")
        expect(page.locator("#lines li")).to_contain_text(["sight", "path"])
        assert pixels(page, "#map", "ffe14d") > 100
        shows(page, [([1.2, 1.2], SEEN), ([6.2, 1.2], FLOOR)])
        page.keyboard.press("Space")  # It plays on, as far as the present.
        expect(page.locator("#status")).to_have_text("Read-only")
        expect(figure(page, "tick")).to_have_text("30")
        assert it.world._engine.time.tick == 30


def test_sending_and_editing_say_what_came_of_it_and_the_keys_outlast_a_click(page):
    def send(event, outcome):
        page.fill("#event", event)
        page.click("#send button")
        expect(page.locator("#outcome:visible, #problem:visible")).to_contain_text(outcome)

    with open_tomb(page) as it:
        choose(page, "ghoul")
        page.fill("#fields", '{"amount": 2}')
        send("Damage", "Sent Damage(amount=2) to ghoul: Damage / take_hit.")
        press(page, ".", 1)
        page.fill("#fields", '{"amont": 2}')
        send("Damage", "Damage has no field 'amont'. Did you mean 'amount'?")
        send("bribe", "Sent 'bribe' to ghoul: unhandled.")
        expect(page.locator("#history li").first).to_contain_text("is false, with hp = 3")
        expect(page.locator(".row.lit")).to_have_text("bribe [hp < 2] → dead")
        send("stun", "lurk → stunned")
        send("taunt", "postponed")
        waiting = ["timer", "postponed", "suspended", "stopped timer"]
        expect(page.locator("#waiting small")).to_have_text(waiting)
        expect(page.locator("#waiting .left")).to_have_text(["2.00 s", "", "", "0.90 s"])
        page.fill("#event", "Damage")
        expect(page.locator("#fields")).to_have_value('{"amont": 2}')

        page.click("#data >> text=hp")
        for text, outcome in [("lots", "It takes float"), ("0", "Set hp of ghoul to 0.")]:
            page.fill("#value", text)
            page.press("#value", "Enter")
            expect(page.locator("#outcome:visible, #problem:visible")).to_contain_text(outcome)
        expect(page.locator("#history")).to_contain_text("set by ref.set, from outside")
        expect(page.locator("#state")).to_have_text("dead")
        page.click("#step")
        expect(figure(page, "tick")).to_have_text("2")
        page.keyboard.press("Space")
        eventually(lambda: it.world._engine.time.tick > 3)


def test_pauses_are_listed_and_outlast_a_reload_and_a_hidden_tab(page, monkeypatch):
    def legend():
        swatches = "items => items.map(i => [i.innerText, i.firstChild.style.color])"
        return page.locator("#legend li").evaluate_all(swatches)

    with open_tomb(page) as it:
        choose(page, "knight")
        regions = ["ghoul lurk1", "knight stand1", "knight guard1"]
        expect(page.locator("#legend li")).to_have_text(regions)
        page.click("#legend >> text=guard")
        expect(page.locator("#legend .hollow")).to_have_text("knight stand1")
        page.get_by_title("Pause on entering strike").click()
        expect(page.locator("#pauses li")).to_contain_text("Pause when knight enters strike")
        page.check("#pauses input")
        expect(page.locator("#pauses li")).to_contain_text("Pause when any knight enters strike")
        expect(page.locator(".dot[aria-pressed=true]")).to_have_text("any")
        it.do(it.world.step, 12)
        expect(figure(page, "tick")).to_have_text("12")
        colors = legend()
        page.reload()
        expect(page.locator("#title")).to_have_text("knight")
        expect(page.locator("#pauses input")).to_be_checked()
        assert legend() == colors

        page.evaluate(HIDE)
        eventually(lambda: page.evaluate("isWaiting && !underWay"))
        monkeypatch.setattr(probe, "PATIENCE", 1.5)
        page.wait_for_timeout(2500)
        it.do(resume, it.world)
        expect(page).to_have_title("Paused: fsm_actors inspector")
        assert it.world._engine.time.tick == 17
        page.evaluate("show()")
        expect(page.locator("#status")).to_have_text("knight entered strike in tick 17.")
        page.get_by_title("Remove this pause").click()
        expect(page.locator(".dot[aria-pressed=true]")).to_have_count(0)


async def resume(world):
    world.resume()


def test_a_jump_shows_its_progress(page, monkeypatch):
    monkeypatch.setattr(past, "_SECONDS_APART", 1000)
    monkeypatch.setattr(subject, "_SLICE_AT_REST", 0)
    with open_tomb(page) as it:
        it.do(it.world.step, 30)
        expect(page.locator("#last")).to_have_text("30")
        page.locator("#scrub").fill("20")
        expect(page.locator("#progress")).to_be_visible()
        expect(page.locator("#status")).to_have_text("Going to tick 20: at 0")
        monkeypatch.setattr(subject, "_SLICE_AT_REST", 1)
        expect(figure(page, "tick")).to_have_text("20")
        expect(page.locator("#progress")).to_be_hidden()
        page.reload()
        expect(figure(page, "tick")).to_have_text("20")
        press(page, "Escape", 30)


def test_a_crash_keeps_the_page_up_with_the_actor_as_it_was(page):
    with inspected("run", WALKERS) as command:
        page.goto(command.address)
        choose(page, "ann")
        for event, state in [("go", "walk"), ("crash", "crashed")]:
            page.fill("#event", event)
            page.click("#send button")
            expect(page.locator("#history")).to_contain_text(state)
        expect(page.locator("#traceback")).to_contain_text("lambda me, _: 1 / 0")
        expect(page.locator("#about")).to_contain_text("crashed")
        expect(page.locator("#data")).to_contain_text("hp5")
        expect(page.locator(".row.lit")).to_have_text("crash / 1 / 0")
        expect(figure(page, "actors")).to_have_text("1")
        page.locator("#scrub").fill("0")
        expect(figure(page, "actors")).to_have_text("2")
        expect(page.locator("#crash")).to_be_hidden()
        expect(page.locator("#status")).to_have_text(re.compile(r"Rewound to tick 0, .* s back\.$"))
        assert command.end(signal.SIGINT) == 1
        assert "ZeroDivisionError" in command.output


def test_quick_steps_all_count_where_the_past_meets_the_present(page):
    with open_tomb(page) as it:
        it.do(it.world.step, 10)
        expect(figure(page, "tick")).to_have_text("10")
        press(page, ",", 9)
        page.evaluate(AT_ONCE, ".....,")
        expect(page.locator("#status")).to_contain_text("Rewound to tick 13")
        expect(page.locator("#last")).to_have_text("14")


def test_space_ticks_a_checkbox_and_leaves_the_world_alone(page):
    with open_tomb(page):
        choose(page, "ghoul")
        expect(page.locator("#brief")).to_be_visible()
        page.locator("#brief").press("Space")
        expect(page.locator("#brief")).to_be_checked()
        expect(page.locator("#play")).to_have_text("Resume")


def test_names_do_not_cover_each_other(page):
    async def crowd(world):
        for name in ("ann", "bob", "cleo"):
            world.spawn(tomb.ghoul, tomb.Body(1.5, 1.5), name=name)

    with open_tomb(page) as it:
        it.do(crowd, it.world)
        expect(figure(page, "actors")).to_have_text("5")
        choose(page, "cleo")
        expect(page.locator("#title")).to_have_text("cleo")
        labels = page.evaluate(LABELS)
    assert {"cleo", "knight"} < {name for name, *_ in labels}
    for (_, x, y, width), (_, other_x, other_y, other) in itertools.combinations(labels, 2):
        assert abs(x - other_x) >= (width + other) / 2 or abs(y - other_y) >= 11


def test_the_controls_fit_a_phone(page):
    page.set_viewport_size({"width": 320, "height": 640})
    with open_tomb(page):
        for control in ("#now", "#scrub", "#play", "#speed"):
            expect(page.locator(control)).to_be_in_viewport(ratio=1)
        assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_edits_show_on_the_page_and_the_past_before_them_is_what_happened(page, tmp_path):
    (scenario := tmp_path / "duel.py").write_text(DUEL)
    with inspected("run", scenario, "--watch") as command:
        page.goto(command.address)
        expect(page.locator("#stopped")).to_contain_text("snag")
        scenario.write_text(DUEL + "1 / 0")
        expect(page.locator("#refused")).to_contain_text("ZeroDivisionError")
        scenario.write_text(DUEL.replace("0.1", "0.2"))
        expect(page.locator("#refused")).to_be_hidden()
        expect(page.locator("#reloads button")).to_have_count(1)
        death = page.evaluate("frame.found.stopped[0].tick")
        for tick, actors in (death - 1, "2"), (death, "1"):
            page.fill("#goal", str(tick))
            press(page, "Enter", tick)
            expect(figure(page, "actors")).to_have_text(actors)


def enter(page, name, text):
    page.fill(name, text)
    page.press(name, "Enter")


def ends_as(page, words):
    expect(page.locator("#command")).to_contain_text(f"{words} --ticks 25")
    expect(page.locator("#status")).to_contain_text("The run has ended")


def test_tuning_a_model_with_each_kind_of_control(page):
    with inspected("run", GARDEN, "--seed", 1, "--json") as command:
        page.goto(command.address)
        page.select_option("#speed", label="Flat out")
        ends_as(page, "--seed 1")
        expect(page.locator("#metrics figcaption span")).to_have_text(["height", "odd"])
        assert pixels(page, "#metrics canvas >> nth=0", BLUE) > 20
        assert pixels(page, "#metrics canvas >> nth=0", "aab5c9") == 0
        height = page.locator("#metrics b").first.inner_text()
        ends = "(sliders) => sliders.map(({ min, max, step }) => [min, max, step].join())"
        sliders = page.locator("#controls [type=range]")
        assert sliders.evaluate_all(ends) == ["1,10,1", "0,1,0.01"]

        page.get_by_label("rain slider").fill("0.8")
        ends_as(page, "--seed 1 --set rain=0.8")
        expect(page.locator("#set-rain")).to_have_value("0.8")
        expect(page.locator("#previous")).to_contain_text("with rain 0.5.")
        expect(page.locator("#metrics small").first).to_have_text(f"was {height}")
        assert pixels(page, "#metrics canvas >> nth=0", "aab5c9") > 0

        assert pixels(page, "#map", "ff6b72") == 0
        page.check("#by-tag")
        expect(page.locator("#groups li")).to_have_text(["plain2", "red2"])
        assert pixels(page, "#map", "ff6b72") > 0
        page.uncheck("#set-red")
        ends_as(page, "red=false")
        assert pixels(page, "#map", "ff6b72") == 0

        page.select_option("#set-soil", "CLAY")
        ends_as(page, "soil=CLAY")
        enter(page, "#set-plants", "12")  # beyond its slider
        ends_as(page, "plants=12")
        expect(page.get_by_label("plants slider")).to_have_value("12")
        enter(page, "#set-label", MARKUP)
        expect(page.locator("#command")).to_contain_text("label=")
        page.click("#reseed")
        expect(page.locator("#previous")).to_contain_text("seed 1.")
        ends_as(page, "")
        assert page.locator("img").count() == 0

        page.reload()
        expect(page.locator("#set-label")).to_have_value(MARKUP)
        expect(page.locator("#set-red")).not_to_be_checked()
        page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        page.click("#copy")
        expect(page.locator("#outcome")).to_have_text("Copied.")
        words = shlex.split(page.evaluate("navigator.clipboard.readText()"))
        again = subprocess.check_output([sys.executable, "-m", "fsm_actors", *words[1:], "--json"])
        assert command.end(signal.SIGINT) == 0
        assert json.loads(command.output.splitlines()[-1])["digest"] == json.loads(again)["digest"]


def test_bad_values_and_crashes_leave_the_controls_usable(page):
    with inspected("run", GARDEN, "--seed", 1) as command:
        page.goto(command.address)
        page.select_option("#speed", label="Flat out")
        enter(page, "#set-plants", MARKUP)
        expect(page.locator("#rejected")).to_contain_text("It must be a number.")
        expect(page.locator("#set-plants")).to_have_value(MARKUP)
        assert page.locator("img").count() == 0
        enter(page, "#set-plants", "2")
        ends_as(page, "plants=2")
        expect(page.locator("#rejected")).to_be_hidden()
        place = page.locator("#set-fails").bounding_box()
        for stage, title in ("setup", "could not start"), ("hook", "crashed in tick"):
            page.select_option("#set-fails", stage)
            expect(page.locator("#crash-title")).to_contain_text(title)
            assert page.locator("#set-fails").bounding_box() == place
        page.click("#defaults")
        ends_as(page, "--seed 1")
        expect(page.locator("#crash")).to_be_hidden()
        expect(page.locator("#set-fails")).to_have_value("never")
        for _ in range(5):  # faster than the runs start
            page.get_by_label("plants slider").press("ArrowRight")
        ends_as(page, "plants=9")
        page.set_viewport_size({"width": 320, "height": 640})
        assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_links_are_drawn_and_lead_from_one_actor_to_the_next(page):
    few = ("--set", "people=8", "--set", "infected=1", "--set", "workplace=1")
    with inspected("run", EXAMPLES / "seir.py", "--seed", 1, *few) as command:
        page.goto(command.address)
        choose(page, "person 0")
        expect(page.locator("#links small")).to_have_text(["home"] * 3)
        ends = page.evaluate("""() => {
          const [pen, ends] = [map.canvas.getContext("2d"), []];
          pen.lineTo = (x, y) => ends.push([x, y]);
          map.redraw();
          return ends;
        }""")
        # Two households of four, and the chosen actor's three links again.
        assert (len(ends), len(set(map(tuple, ends)))) == (2 * (12 + 3), 8)
        name = (relative := page.locator("#links button").first).inner_text()
        relative.click()
        expect(page.locator("#title")).to_have_text(name)


def test_the_legend_counts_the_actors_that_have_ended(page):
    with inspected("run", EXAMPLES / "emergency.py", "--seed", 1, "--ticks", 1) as command:
        page.goto(command.address)
        ended = run(EXAMPLES / "emergency.py", seed=1, ticks=1).states["patient.discharged"]
        expect(page.locator("#ended li")).to_have_text([f"patient ended in discharged{ended}"])
        expect(page.locator("#metrics")).to_contain_text("doctors.wait")
