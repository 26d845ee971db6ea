"""The example game's server, in a process of its own."""

import contextlib
import gzip
import shutil
import signal
import sqlite3
from pathlib import Path

import pytest
import trio
from names import clean_nick
from processes import EXAMPLES, game_server, serving

from fsm_actors.server import Refused, connect

pytestmark = pytest.mark.slow

SERVER = EXAMPLES / "game_server" / "server.py"
FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with game_server(tmp_path_factory.mktemp("store") / "dungeon.db") as server:
        yield server
        assert "Traceback" not in server.output


def join(server, room, nick, key=None, level="cellar"):
    token, options = key or f"{nick:_<16}", {"nick": nick}
    return connect(server.address, room=f"{room}/{level}", token=token, options=options)


def sees(player, field):
    return {view[field]: view for view in player.actors.values() if field in view}


async def warp(player, x, y):
    player.send("Warp", {"x": x, "y": y})
    await player.until(lambda: (player.me["x"], player.me["y"]) == (x, y))


async def fetch_the_sword(player):
    await warp(player, 2, 4)
    await player.until(lambda: "sword" in sees(player, "item"))
    player.send("Take", {"loot": sees(player, "item")["sword"]["id"]})
    await player.until(lambda: player.me["bag"] == ["sword"])


async def take_the_stairs(player):
    await warp(player, 26, 16)
    player.send("Move", {"dx": 1, "dy": 0})
    await player.until(lambda: player.name.endswith("/lair"))


async def test_a_player_is_sent_her_own_bag_and_only_those_in_sight(server):
    async with join(server, "fog", "ann") as ann, join(server, "apart", "cat") as cat:
        await fetch_the_sword(ann)
        async with join(server, "fog", "bob") as bob:
            assert "bag" not in sees(bob, "nick")["ann"]
            assert ("potion" in sees(bob, "item"), sees(bob, "kind")) == (True, {})
            await warp(ann, 2, 10)  # within his radius, but behind a wall
            await bob.until(lambda: "ann" not in sees(bob, "nick"))
        assert list(sees(cat, "nick")) == ["cat"]


@pytest.mark.parametrize(
    "nick",
    [
        "\U0001f469\u200d\U0001f469\u200d\U0001f467\u200d\U0001f466",  # a family
        "\U0001f3f4\U000e0067\U000e0062\U000e0077\U000e006c\U000e0073\U000e007f",  # a flag
        "\U0001fae8",  # an emoji that Python 3.11 does not know
        "山田\u3000太郎",
        "\u0639\u0644\u06cc\u200c\u0631\u0636\u0627",  # Persian, with a non-joiner
        "\u0647\u200d",  # and with a joiner
        "श्रीनिवास रामानुजन",
        "O'Brien <b>",
    ],
    ids=range(8),
)
def test_ordinary_names_are_taken_as_they_are(nick):
    assert clean_nick(f" {nick}\u3000") == nick


@pytest.mark.parametrize(
    ("nick", "words"),
    [
        *[(blank, "can see") for blank in ["", "\u3164", "\u2800 \u200b", "\ufe0f", "\u200d"]],
        *[(f"a{control}b", "control") for control in "\n\0\u202e\ud800"],
        ("x" * 21, "too long"),
        ("x" + "\u0489" * 90, "too long"),
    ],
    ids=range(11),
)
def test_other_names_are_refused(nick, words):
    with pytest.raises(Refused, match=words):
        clean_nick(nick)


@pytest.mark.parametrize(
    ("event", "fields"),
    [
        ("Move", {"dx": 2, "dy": 0}),
        ("Drop", {"item": "gem", "price": "<b>"}),
        ("Won", {"by": "me"}),
        ("here", {}),
    ],
)
async def test_input_beyond_the_rules_is_refused(server, event, fields):
    async with join(server, "strict", "ann") as ann:
        with pytest.raises(Refused, match=r"dx|price|does not accept"):
            await ann.ask(event, fields)


@pytest.mark.parametrize(
    ("who", "words"),
    [
        (("Big", "ann"), "room's name"),
        (("a", "x" * 21), "too long"),
        (("a", "ann", "short"), "key"),
        (("a", "ann", None, "lair"), "begin in a/cellar"),
        (("a", "ann", None, "attic"), "a room and a level"),
    ],
)
async def test_bad_greetings_are_refused(server, who, words):
    with pytest.raises(Refused, match=words):
        async with join(server, *who):
            pass


async def test_a_key_claims_its_hero_in_whichever_level(server):
    async with join(server, "twice", "ann") as old:
        await take_the_stairs(old)
    async with join(server, "twice", "ann") as new:
        assert (new.name, new.id, new.me["x"]) == ("twice/lair", old.id, 2)
        new.send("Move", {"dx": -1, "dy": 0})
        await new.until(lambda: new.name == "twice/cellar")
        assert (new.me["x"], new.me["y"]) == (25, 16)


async def test_a_hero_whose_player_leaves_drops_her_bag(server):
    async with join(server, "farewell", "ann") as ann, join(server, "farewell", "bob") as bob:
        ann.send("Give", {"item": "gem"})
        await ann.until(lambda: ann.me["bag"])
        await ann.leave()
        await bob.until(lambda: sees(bob, "item").get("gem", {}).get("owner", "") is None)
        assert list(sees(bob, "nick")) == ["bob"]


async def test_a_kill_takes_back_nothing_and_halts_a_hero_who_was_walking(tmp_path):
    with game_server(tmp_path / "dungeon.db") as server:
        async with join(server, "a", "ann") as ann:
            await fetch_the_sword(ann)
            await take_the_stairs(ann)
            ann.send("Move", {"dx": 0, "dy": -1})  # against a wall, so that it never ends
            await ann.until(lambda: ann.me["state"] == "stepping")
            server.end(signal.SIGKILL)
    with game_server(tmp_path / "dungeon.db") as server:
        async with join(server, "a", "ann") as ann:
            assert (ann.name, ann.me["bag"]) == ("a/lair", ["sword"])
            with trio.fail_after(10):  # One who has a heading is never seen to stand.
                await ann.until(lambda: ann.me["state"] == "standing")


@pytest.mark.parametrize("ending", ["closed", "killed"])
async def test_a_schema_1_store_opens_and_each_key_claims_its_hero(tmp_path, ending):
    dump = gzip.decompress((FIXTURES / f"dungeon-{ending}-v1.sql.gz").read_bytes())
    with contextlib.closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.executescript(dump.decode())
    with game_server(tmp_path / "old.db") as server:
        async with join(server, "lobby", "ann") as ann, join(server, "lobby", "bob") as bob:
            assert (ann.name, ann.me["bag"]) == ("lobby/lair", ["sword", "shield"])
            assert (bob.name, bob.me["x"], bob.me["bag"]) == ("lobby/cellar", 6, ["potion"])
            await bob.until(lambda: "sword" in sees(bob, "item"))  # from its new keeper
            await warp(ann, 27, 11)
            await ann.until(lambda: sees(ann, "item").get("crown", {}).get("is_prize"))
            ann.send("smite")
            await ann.until(lambda: "ogre" not in sees(ann, "kind"))
            ann.send("Take", {"loot": sees(ann, "item")["crown"]["id"]})
            await ann.until(lambda: ann.me["won_by"] == "ann")
        assert "Traceback" not in server.output


async def test_the_plain_command_accepts_no_cheats_and_closes_its_rooms_on_a_signal(tmp_path):
    with game_server(tmp_path / "a.db", program=SERVER) as server:
        async with join(server, "a", "ann") as ann:
            with pytest.raises(Refused, match="does not accept"):
                await ann.ask("Hit", {"amount": -99, "by": "ann"})
            server.end(signal.SIGHUP)
        assert "'a/cellar' closed" in server.output
        assert "Traceback" not in server.output


async def test_the_rules_reload_under_the_players(tmp_path):
    rules = shutil.copytree(SERVER.parent, tmp_path / "game") / "trade.py"
    with serving(rules.with_name("server.py"), "--watch") as server:
        async with join(server, "a", "ann") as ann:
            rules.write_text(rules.read_text().replace("BAG_SIZE = 6", "BAG_SIZE = 5"))
            with trio.fail_after(20):
                while (await ann.ask("guide"))["rules"]["bag_size"] != 5:
                    await trio.sleep(0.1)
            async with join(server, "a", "bob") as bob:
                assert set(sees(bob, "nick")) == {"ann", "bob"}
        assert "Traceback" not in server.output
