"""The example game's server, in a process of its own."""

import contextlib
import json
import signal
import socket

import httpx
import pytest
import trio
from processes import EXAMPLES, PATIENCE, eventually, game_server, python
from protocol import ELSEWHERE, Goodbye, clean_nick
from trio_websocket import ConnectionClosed, wrap_client_stream
from wsproto import ConnectionType, WSConnection
from wsproto.events import BytesMessage, Ping, Request, TextMessage

SERVER = EXAMPLES / "game_server" / "server.py"
STRIKE = json.dumps({"type": "strike"})


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with game_server(tmp_path_factory.mktemp("store") / "dungeon.db") as server:
        yield server
        assert "Traceback" not in server.output


def greeting(nick, key=None):
    return json.dumps({"nick": nick, "key": key or f"{nick:_<16}"})


class Player:
    def __init__(self, connection):
        self.connection, self.you, self.level, self.actors = connection, None, None, {}

    @property
    def hero(self):
        return self.actors.get(self.you)

    def sees(self, field):
        return {view[field]: view for view in self.actors.values() if field in view}

    async def send(self, **message):
        await self.connection.send_message(json.dumps(message))

    async def warp(self, x, y):
        await self.send(cheat=["warp", x, y])
        await self.until(lambda: (self.hero["x"], self.hero["y"]) == (x, y))

    async def fetch_the_sword(self):
        await self.warp(2, 4)
        await self.until(lambda: "sword" in self.sees("item"))
        await self.send(type="take", loot=self.sees("item")["sword"]["id"])
        await self.until(lambda: self.hero["bag"] == ["sword"])

    async def take_the_stairs(self):
        await self.warp(26, 16)
        await self.send(type="move", dx=1, dy=0)
        await self.until(lambda: self.level == "The Ogre's Lair" and self.hero)

    async def until(self, condition):
        with trio.fail_after(PATIENCE):
            while not condition():
                message = json.loads(await self.connection.get_message())
                if "level" in message:
                    self.you, self.level, self.actors = (
                        message["you"],
                        message["level"]["title"],
                        {},
                    )
                self.actors |= message.get("added", {})
                for who, fields in message.get("changed", {}).items():
                    self.actors[who] |= fields
                for who in message.get("removed", ()):
                    del self.actors[who]

    async def refusal(self):
        with pytest.raises(ConnectionClosed) as closed:
            await self.until(lambda: False)
        return closed.value.reason.reason


@contextlib.asynccontextmanager
async def connect(server, room, *who):
    stream = await trio.open_tcp_stream("127.0.0.1", server.port)
    async with stream, trio.open_nursery() as nursery:
        place = (nursery, stream, "127.0.0.1", f"/play/{room}")
        connection = await wrap_client_stream(*place, message_queue_size=10_000)
        with contextlib.suppress(ConnectionClosed):
            await connection.send_message(greeting(*who))
        yield Player(connection)
        nursery.cancel_scope.cancel()


@contextlib.asynccontextmanager
async def join(server, *who):
    """Tries again while the room is said to be elsewhere, as until a dead owner's lease ends."""
    with trio.fail_after(PATIENCE) as patience:
        while True:
            async with connect(server, *who) as player:
                try:
                    await player.until(lambda: player.hero)
                except ConnectionClosed as closed:
                    if closed.reason.code != ELSEWHERE:
                        raise
                else:
                    patience.deadline = float("inf")
                    yield player
                    return
            await trio.sleep(0.2)


@contextlib.contextmanager
def deaf_client(server, room):
    """Joins, and then never reads. Gives a function that sends WebSocket events."""
    with socket.socket() as raw:
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
        raw.connect(("127.0.0.1", server.port))
        protocol = WSConnection(ConnectionType.CLIENT)
        raw.sendall(protocol.send(Request("127.0.0.1", f"/play/{room}")))
        while protocol.connection is None:
            protocol.receive_data(raw.recv(4096))
        raw.sendall(protocol.send(TextMessage(greeting("deaf"))))
        yield lambda *events: raw.sendall(b"".join(map(protocol.send, events)))


def statistics(server):
    return httpx.get(f"{server.address}/statistics", trust_env=False).json()


async def test_a_player_is_sent_her_own_bag_and_only_those_in_sight(server):
    async with join(server, "fog", "ann") as ann, join(server, "apart", "cat") as cat:
        await ann.fetch_the_sword()
        async with join(server, "fog", "bob") as bob:
            assert "bag" not in bob.sees("nick")["ann"]
            assert (list(bob.sees("item")), bob.sees("kind")) == (["potion"], {})
            await ann.warp(2, 10)  # within his radius, but behind a wall
            await bob.until(lambda: "ann" not in bob.sees("nick"))
        assert list(cat.sees("nick")) == ["cat"]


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
    with pytest.raises(Goodbye) as refusal:
        clean_nick(nick)
    assert words in refusal.value.reason


@pytest.mark.parametrize(
    "message",
    [
        "",
        "[" * 1000,
        b"\0",
        '{"type": "move", "dx": NaN, "dy": 0}',
        '{"type": "move", "dx": 2, "dy": 0}',
        '{"type": "take", "loot": "\\ud800"}',
        '{"type": "drop", "item": [], "price": null}',
        '{"type": "drop", "item": "gem", "price": "<b>"}',
        '{"type": "give_up"}',
    ],
    ids=range(9),
)
async def test_bad_input_is_refused_with_a_reason(server, message):
    async with join(server, "strict", "ann") as ann:
        await ann.connection.send_message(message)
        assert (await ann.refusal()).startswith("That is not a move")
        assert ann.hero["inputs"] == 0


@pytest.mark.parametrize(
    ("who", "word"),
    [(("Big", "ann"), "room"), (("a", "x" * 21), "too long"), (("a", "ann", "short"), "key")],
)
async def test_bad_greetings_are_refused(server, who, word):
    async with connect(server, *who) as player:
        assert word in await player.refusal()


async def test_an_oversized_message_ends_its_connection(server):
    async with join(server, "strict", "bob") as bob:
        await bob.connection.send_message(" " * 2000 + STRIKE)
        await bob.refusal()
        assert (bob.connection.closed.code, bob.hero["inputs"]) == (1009, 0)


async def test_a_second_connection_takes_the_hero_over_in_whichever_level(server):
    async with join(server, "twice", "ann") as old:
        await old.take_the_stairs()
        async with join(server, "twice", "ann") as new:
            assert "somewhere else" in await old.refusal()
            assert (new.level, new.you, new.hero["x"]) == (old.level, old.you, 2)
            await new.send(type="move", dx=-1, dy=0)
            await new.until(lambda: new.level == "The Cellar" and new.hero)
            assert (new.hero["x"], new.hero["y"], new.hero["inputs"]) == (25, 16, 2)


async def test_a_flood_is_slowed_and_none_of_it_is_lost(server):
    async with join(server, "flood", "ann") as ann:
        began = trio.current_time()
        for _ in range(75):
            await ann.connection.send_message(STRIKE)
        await ann.until(lambda: ann.hero["inputs"] == 75)
        assert trio.current_time() - began > 1.4  # 30 at once, then 30 a second


async def test_clients_that_stall_or_break_the_protocol_harm_nobody(server):
    async with join(server, "rude", "ann") as ann:
        with deaf_client(server, "rude") as send:
            await ann.until(lambda: "deaf" in ann.sees("nick"))
            send(*[Ping(b"x" * 125)] * 2000)  # The answers fill its buffers at once.
            await trio.to_thread.run_sync(eventually, lambda: statistics(server)["players"] == 1)
        with deaf_client(server, "rude") as send, contextlib.suppress(ConnectionError):
            send(TextMessage("x" * 2000), BytesMessage(b"x"))
        await ann.send(type="strike")
        await ann.until(lambda: ann.hero["inputs"] == 1)


async def test_a_kill_takes_back_nothing_that_a_player_saw(tmp_path):
    with game_server(tmp_path / "dungeon.db") as server:
        async with join(server, "a", "ann") as ann:
            await ann.fetch_the_sword()
            await ann.take_the_stairs()
            server.end(signal.SIGKILL)
    with game_server(tmp_path / "dungeon.db") as server:
        async with join(server, "a", "ann") as again, join(server, "a", "bob") as bob:
            assert (again.level, again.hero["bag"]) == (ann.level, ["sword"])
            assert list(bob.sees("item")) == ["potion"]


async def test_the_plain_command_closes_its_rooms_on_a_signal(tmp_path):
    with game_server(tmp_path / "a.db", program=SERVER) as server, deaf_client(server, "b") as send:
        send(*[Ping(b"x" * 125)] * 2000)
        async with join(server, "a", "ann"):
            with python(SERVER, "--port", server.port, "--no-store") as second:
                assert "in use" in second.printed("Error: (.*)")
            server.end(signal.SIGHUP)
        assert "'a/lair' closed" in server.output
        assert "Traceback" not in server.output
