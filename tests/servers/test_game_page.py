"""The example game, played in a real headless Chromium."""

import contextlib
import re
import signal

import pytest
from playwright.sync_api import expect
from processes import eventually, game_server
from test_pages import browser, pixels, pytestmark  # noqa: F401

LAPTOP = {"viewport": {"width": 1000, "height": 600}}
PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}
NARROW = PHONE | {"viewport": {"width": 320, "height": 568}}
OWN_BLUE, GEM, SHIELD, CROWN = "4f9dde", "5fe0d6", "2a9aa8", "b9822b"

# Gives the page's room and hero to a test. Few frames save much CPU.
RIG = """
addEventListener("load", async () => (window.game = await import("/game.js").catch(() => {})));
Object.defineProperty(window, "hero", { get: () => window.game?.room?.me ?? {} });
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


def cheat(page, event, **fields):
    until(page, "hero.id")
    page.evaluate("([event, fields]) => game.room.send(event, fields)", [event, fields])


def warp(page, x, y):
    cheat(page, "Warp", x=x, y=y)
    until(page, f"hero.x == {x} && hero.y == {y}")


def give(page, *items):
    count = page.locator("#bag img").count()
    for item in items:
        cheat(page, "Give", item=item)
    expect(page.locator("#bag img")).to_have_count(count + len(items))


def bag(page):
    """Once all that the page has sent has had its effect."""
    page.evaluate("game.room.confirmed()")
    page.wait_for_timeout(700)
    return page.evaluate("hero.bag")


def until(page, condition):
    page.wait_for_function(condition, polling=50)


def pick_up(page, item, x, y):
    warp(page, x, y)
    expect(page.locator("#take")).to_contain_text(f"Pick up the {item}")
    page.keyboard.press("e")
    expect(page.locator("#bag").get_by_alt_text(item)).to_be_visible()


def test_nobody_joins_before_join_and_mistakes_are_explained(server, visit):
    page = visit(f"{server.address}/?room=no/such&nick=Ann")
    expect(page.locator("#problem")).to_contain_text("This link does not lead to a room")
    page.goto(f"{server.address}/?room=Great Hall&nick=Ann")
    expect(page.get_by_label("Your name")).to_be_focused()
    expect(page.get_by_label("Your name")).to_have_value("")
    assert page.evaluate("hero") == {}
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
    expect(bob.locator("#offers")).to_contain_text("This sword costs a potion")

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
    warp(bob, 6, 4)
    bob.get_by_text("Pick up the potion").tap()
    expect(bob.locator("#bag").get_by_alt_text("potion")).to_be_visible()
    warp(bob, 3, 4)
    bob.wait_for_timeout(600)
    bob.get_by_text("Trade your potion for the sword").tap()
    expect(bob.locator("#bag img")).to_have_attribute("alt", "sword")
    expect(ann.locator("#bag img")).to_have_attribute("alt", "potion")
    expect(ann.locator("#notice")).to_have_text("Your sword has been sold for a potion.")
    for control in bob.locator("#game button:visible, #stick").all():
        expect(control).to_be_in_viewport(ratio=1)


def test_fog_stairs_death_and_crashes(server, visit):
    page = visit(f"{server.address}/?room=depths", "Ann")
    eventually(lambda: pixels(page, "#view", OWN_BLUE) > 50)
    assert pixels(page, "#view", GEM) == 0
    warp(page, 28, 9)
    eventually(lambda: pixels(page, "#view", GEM) > 50)
    warp(page, 3, 3)
    pick_up(page, "sword", 2, 4)
    warp(page, 26, 16)
    page.keyboard.press("ArrowRight")
    expect(page.locator("#title")).to_have_text("The Ogre's Lair")
    cheat(page, "Hit", amount=99, by="ogre")
    expect(page.locator("#notice")).to_contain_text("The ogre has slain you")
    expect(page.locator("#bag img")).to_have_count(0)
    until(page, "hero.hp > 0")
    expect(page.locator("#take")).to_contain_text("Pick up the sword")
    for _ in range(4):
        cheat(page, "crash")
    expect(page.locator("#notice")).to_contain_text("hit a bug too often")
    expect(page.locator("#title")).to_have_text("The Cellar")
    page.goto(server.inspector)
    expect(page.locator("#status")).to_have_text("Read-only")


def test_a_player_learns_what_befell_her_hero_while_she_was_away(server, visit):
    page = visit(f"{server.address}/?room=away", "Ann")
    give(page, "gem")
    address, elsewhere = page.url, f"{server.address}/health"
    cheat(page, "Hit", amount=99, by="rat")
    page.goto(elsewhere)
    page.wait_for_timeout(4500)  # She has risen by now.
    page.goto(address)
    expect(page.locator("#notice")).to_contain_text("The rat has slain you")
    page.evaluate("() => { game.room.send('give_up'); location = '/health' }")
    page.wait_for_url(elsewhere)
    page.goto(address)
    expect(page.locator("#notice")).to_contain_text("away for over a minute")


def test_one_press_too_many_costs_nothing(server, visit):
    ann = visit(f"{server.address}/?room=haste", "Ann")
    bob = visit(ann.url, "Bob")
    give(ann, "gem", "gem", "shield", "crown")
    ann.get_by_title("A gem").first.click()
    ann.get_by_text("Drop", exact=True).dblclick()
    assert bag(ann) == ["gem", "shield", "crown"]
    for item in ("The shield", "The ogre's crown"):
        ann.get_by_title(item).click()
        ann.get_by_title("Offer it for a gem").click()
        expect(ann.get_by_title(item)).to_have_count(0)
    expect(bob.locator("#offers button")).to_have_count(2)
    for page in ann, bob:
        warp(page, 3, 2)
    eventually(lambda: all(pixels(bob, "#view", color) for color in (GEM, SHIELD, CROWN)))
    bob.keyboard.press("e")
    expect(bob.locator("#bag img")).to_have_count(1)
    bob.keyboard.press("e")
    assert bag(bob) == ["gem"]
    named = re.search(r"for the (\w+)", bob.locator("#offers button:has(kbd)").inner_text())[1]
    bob.keyboard.press("t")
    assert bag(bob) == [named]


def test_a_name_with_a_space_is_the_same_hero_and_a_reload_keeps_her_stun_spent(server, visit):
    page = visit(f"{server.address}/?room=same", "Tl")
    give(page, "gem")
    page.evaluate("sessionStorage.nick = 'Tl '")
    page.keyboard.press("q")
    expect(page.locator("#bash")).to_be_disabled()
    page.reload()
    expect(page.locator("#bag img")).to_have_count(1)
    assert page.locator("#bash").is_disabled()
    expect(page.locator("#heroes li")).to_have_count(1)
    expect(page.locator("#bash")).to_be_enabled()


def test_the_game_ends_and_begins_again(server, visit):
    page = visit(f"{server.address}/?room=glory", "<i>Ann")
    warp(page, 26, 16)
    page.keyboard.press("ArrowRight")
    expect(page.locator("#title")).to_have_text("The Ogre's Lair")
    warp(page, 28, 12)
    page.click("text=Pick up the crown")
    expect(page.locator("#notice")).to_contain_text("will not move while the ogre lives")
    cheat(page, "smite")
    until(page, "![...game.room.actors.values()].some(({ kind }) => kind)")
    page.click("text=Pick up the crown")
    expect(page.locator("#ending")).to_contain_text("<i>Ann has taken the crown")
    page.click("text=Play again")
    expect(page.locator("#title")).to_have_text("The Cellar")
    expect(page.locator("#ending")).to_be_hidden()
    assert page.evaluate("[hero.x, hero.y, hero.hp, hero.bag]") == [3, 3, 20, ["crown"]]


@pytest.mark.parametrize("device", [NARROW, LAPTOP | {"has_touch": True}], ids=["320", "laptop"])
def test_a_touch_screen_has_instructions_and_a_menu_that_fits_and_closes(server, visit, device):
    page = visit(f"{server.address}/?room=touch", "Ann", device)
    expect(page.get_by_text("Drag the stick to walk")).to_be_visible()
    assert page.get_by_text("WASD").is_visible() == (device is not NARROW)
    give(page, "gem")
    page.get_by_title("A gem").tap()
    expect(page.locator("#menu")).to_be_visible()
    for control in page.locator("#game button:visible, #stick, #menu, #help").all():
        expect(control).to_be_in_viewport(ratio=0.99)
    page.keyboard.press("Escape")
    expect(page.locator("#menu")).to_be_hidden()


KEEP_NOTICES = """notice => new MutationObserver(() => notice.dataset.said += notice.textContent)
    .observe(notice, {childList: true})"""


def test_two_servers_send_players_to_the_owner_and_one_takes_over(visit, postgresql):
    store = postgresql.new_store()
    with game_server(store) as second, game_server(store, "--origin", second.address) as first:
        ann = visit(first.address, "Ann")
        bob = visit(second.address, "Bob")
        expect(ann.locator("#heroes li")).to_have_count(2)
        assert (first.metric("players"), second.metric("players")) == (2, 0)
        ann.close()
        pick_up(bob, "sword", 2, 4)
        # The takeover may be so quick that polling would miss the notice.
        bob.locator("#notice").evaluate(KEEP_NOTICES)
        first.popen.send_signal(signal.SIGSTOP)
        expect(bob.locator("#notice")).to_have_attribute("data-said", re.compile("has gone quiet"))
        expect(bob.locator("#notice")).to_be_hidden()
        assert second.metric("players") == 1
        until(bob, "`${hero.bag}` == 'sword'")
        second.end(signal.SIGTERM)
        expect(bob.locator("#notice")).to_contain_text("Reconnecting")
