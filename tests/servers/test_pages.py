"""The inspector, in a real headless Chromium."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from processes import PATIENCE, eventually, inspected
from walkers import MARKUP

from fsm_actors.simulation import run

WALKERS = Path(__file__).parent / "walkers.py"
CELLAR = WALKERS.with_name("cellar.py")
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
FLOOR, WALL, DOOR, GOLD, MUD, BLUE = "10151e", "46516a", "c9803a", "806c2c", "3a6246", "6cb6ff"


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=1000 * PATIENCE)
    with sync_playwright() as playwright:
        flags = [f"--disable-{name}" for name in FLAGS.split()]
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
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
        assert page.locator("img").count() == 0

        x, y = page.evaluate("[...map.points]")[:2]
        page.click("#map", position={"x": x, "y": y})
        expect(page.locator("#title")).to_have_text("ann")
        page.get_by_title("Pause on entering walk").click()
        expect(page.locator(".dot[aria-pressed=true]")).to_have_count(1)
        page.fill("#event", "go")
        page.click("text=Send")
        expect(page.locator("#status")).to_contain_text("Actor 1 entered walk")
        expect(page.locator(".state.active > .name")).to_have_text("walk")
        expect(page.locator("#history tr").first).to_contain_text("idle → walk'go'")
        expect(page.locator("#legend li")).to_have_text(["idle1", "walk1"])
        assert pixels(page, "#map", "6cb6ff") > 50 < pixels(page, "#map", "ffb454")

        tick = int(figure(page, "tick").inner_text())
        page.click("#step")
        expect(figure(page, "tick")).to_have_text(str(tick + 1))
        expect(page.locator("#data dd").first).to_have_text("1")
        page.fill("#event", "Damage")
        expect(page.locator("#fields")).to_have_value('{"amount":1}')
        page.fill("#fields", '{"amount": "much"}')
        page.click("text=Send")
        expect(page.locator("#problem")).to_contain_text("It takes float")

        page.select_option("#speed", "4")
        page.click("text=Resume")
        expect(page.locator("#history tr").first).to_contain_text("walk → idletimer")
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

    with inspected("replay", "demo", recording, "--json") as command:
        page.goto(command.address)
        choose(page, "1")
        data = {}
        for tick in (20, 90, 0, 20):
            page.fill("#goal", str(tick))
            page.click("text=Jump")
            expect(figure(page, "tick")).to_have_text(str(tick))
            shown = page.locator("#data").inner_text()
            assert data.setdefault(tick, shown) == shown
        assert len(set(data.values())) == 3
        expect(page.locator("#send")).to_be_hidden()
        page.click("text=Resume")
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
