"""The example game, played in a real headless Chromium."""

import contextlib
import re
import signal

import pytest
from playwright.sync_api import expect
from processes import eventually, game_server
from test_game_server import statistics
from test_pages import browser, pixels, pytestmark  # noqa: F401

LAPTOP = {"viewport": {"width": 1000, "height": 600}}
PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}
OWN_BLUE, GEM = "4f9dde", "5fe0d6"

# Keeps the socket for cheats, and the hero's fields as they arrive. Few frames save much CPU.
RIG = """
window.hero = {};
window.WebSocket = class extends WebSocket {
  constructor(url) {
    super(url);
    window.socket = this;
    this.addEventListener("message", ({ data }) => {
      const { you, added, changed } = JSON.parse(data);
      if (you) hero = { id: you };
      else Object.assign(hero, added[hero.id], changed[hero.id]);
    });
  }
};
window.requestAnimationFrame = (draw) => setTimeout(() => draw(performance.now()), 250);
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with game_server(tmp_path_factory.mktemp("store") / "dungeon.db") as server:
        yield server


@pytest.fixture
def visit(browser):  # noqa: F811
    errors = []

    def visit(address, nick=None, device=LAPTOP):
        context = stack.enter_context(browser.new_context(**device))
        context.on("weberror", lambda error: errors.append(error.error))
        context.add_init_script(RIG)
        page = context.new_page()
        page.goto(address)
        if nick is not None:
            page.get_by_label("Your name").fill(nick)
            page.keyboard.press("Enter")
            expect(page.locator("li.you")).to_have_text(nick)
        return page

    with contextlib.ExitStack() as stack:
        yield visit
    assert errors == []


def cheat(page, *words):
    page.evaluate("(cheat) => socket.send(JSON.stringify({ cheat }))", words)


def until(page, condition):
    page.wait_for_function(condition, polling=50)


def pick_up(page, item, x, y):
    cheat(page, "warp", x, y)
    expect(page.locator("#take")).to_contain_text(f"Pick up the {item}")
    page.keyboard.press("e")
    expect(page.locator("#bag").get_by_alt_text(item)).to_be_visible()


def test_nobody_joins_before_join_and_mistakes_are_explained(server, visit):
    page = visit(f"{server.address}/?room=no/such&nick=Ann")
    expect(page.locator("#problem")).to_contain_text("This link does not lead to a room")
    page.goto(f"{server.address}/?room=Great Hall&nick=Ann")
    expect(page.get_by_label("Your name")).to_be_focused()
    expect(page.get_by_label("Your name")).to_have_value("")
    assert page.evaluate("window.socket") is None
    page.keyboard.insert_text("\u3164")
    page.click("#join button")
    expect(page.locator("#problem")).to_have_text("Type a name that others can see.")

    nick = "<b>\U0001f469\u200d\U0001f680\u3000wasd"
    page.get_by_label("Your name").fill(nick[:-4])
    page.keyboard.type("wasd\n")
    expect(page.locator("li.you bdi")).to_have_js_property("textContent", nick)
    page.keyboard.press("d")  # with no click to take the focus from the form
    until(page, "hero.x > 3")
    page.click("text=Invite")
    expect(page.locator("#notice")).to_have_text(re.compile(r": \S+/\?room=great-hall$"))
    page.keyboard.press("Space")  # strikes, although a button has the focus
    until(page, "hero.animation == 'Attack'")
    page.reload()
    until(page, "hero.x > 3")
    expect(visit(page.url).get_by_label("Your name")).to_have_value("")


def test_a_laptop_and_a_phone_trade(server, visit):
    ann = visit(f"{server.address}/?room=market", "Ann")
    bob = visit(ann.url, "Bob", PHONE)
    pick_up(ann, "sword", 2, 4)
    ann.get_by_title("The sword").click()
    ann.get_by_title("Offer it for a potion").click()
    expect(bob.locator("#take")).to_contain_text("This sword costs a potion")

    def touch(kind, *points):
        points = [{"x": x, "y": y, "id": n} for n, (x, y) in enumerate(points)]
        fingers.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    def middle(selector, dx=0):
        box = bob.locator(selector).bounding_box()
        return box["x"] + box["width"] / 2 + dx, box["y"] + box["height"] / 2

    fingers = bob.context.new_cdp_session(bob)
    touch("touchStart", middle("#stick", -50))
    until(bob, "hero.x == 1")
    touch("touchStart", middle("#stick", -50), middle("#strike"))  # both thumbs at once
    until(bob, "hero.animation == 'Attack'")
    touch("touchEnd")
    until(bob, "hero.state == 'standing'")
    cheat(bob, "warp", 6, 4)
    bob.get_by_text("Pick up the potion").tap()
    expect(bob.locator("#bag").get_by_alt_text("potion")).to_be_visible()
    cheat(bob, "warp", 3, 4)
    bob.get_by_text("Trade your potion for the sword").tap()
    expect(bob.locator("#bag img")).to_have_attribute("alt", "sword")
    expect(ann.locator("#bag img")).to_have_attribute("alt", "potion")
    for control in bob.locator("#game button:visible, #stick").all():
        expect(control).to_be_in_viewport(ratio=1)


def test_fog_stairs_death_and_crashes(server, visit):
    page = visit(f"{server.address}/?room=depths", "Ann")
    eventually(lambda: pixels(page, "#view", OWN_BLUE) > 50)
    assert pixels(page, "#view", GEM) == 0
    cheat(page, "warp", 28, 9)
    eventually(lambda: pixels(page, "#view", GEM) > 50)
    cheat(page, "warp", 3, 3)
    pick_up(page, "sword", 2, 4)
    cheat(page, "warp", 26, 16)
    until(page, "hero.x == 26")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#title")).to_have_text("The Ogre's Lair")
    cheat(page, "hit", 99, "ogre")
    expect(page.locator("#notice")).to_contain_text("The ogre has slain you")
    expect(page.locator("#bag img")).to_have_count(0)
    until(page, "hero.hp > 0")
    expect(page.locator("#take")).to_contain_text("Pick up the sword")
    cheat(page, "hit", "a bug", "")
    expect(page.locator("#notice")).to_contain_text("had to start again")
    for _ in range(3):
        cheat(page, "hit", "a bug", "")
    expect(page.locator("#problem")).to_contain_text("hit a bug too often")
    page.click("#join button")
    expect(page.locator("#title")).to_have_text("The Cellar")
    page.goto(server.inspector)
    expect(page.locator("#status")).to_have_text("Read-only")


KEEP_NOTICES = """notice => new MutationObserver(() => notice.dataset.said += notice.textContent)
    .observe(notice, {childList: true})"""


def test_two_servers_send_players_to_the_owner_and_one_takes_over(visit, postgresql):
    store = postgresql.new_store()
    with game_server(store) as first, game_server(store) as second:
        ann = visit(first.address, "Ann")
        bob = visit(second.address, "Bob")
        expect(ann.locator("#heroes li")).to_have_count(2)
        assert (statistics(first)["players"], statistics(second)["players"]) == (2, 0)
        ann.close()
        pick_up(bob, "sword", 2, 4)
        # The takeover may be so quick that polling would miss the notice.
        bob.locator("#notice").evaluate(KEEP_NOTICES)
        first.popen.send_signal(signal.SIGSTOP)
        expect(bob.locator("#notice")).to_have_attribute("data-said", re.compile("has gone quiet"))
        expect(bob.locator("#notice")).to_be_hidden()
        assert statistics(second)["players"] == 1
        until(bob, "`${hero.bag}` == 'sword'")
        second.end(signal.SIGTERM)
        expect(bob.locator("#notice")).to_contain_text("was lost. Reconnecting")
