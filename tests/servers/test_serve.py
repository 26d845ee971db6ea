"""`fsm-actors serve` in a process of its own: the manual's first game, and bad clients."""

import asyncio
import contextlib
import json
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import counting
import httpx
import psutil
import pytest
import trio
from playwright.sync_api import expect
from processes import NODE, PATIENCE, eventually, python, serving
from test_game import next_with, raw
from test_pages import CHROMIUM, browser, pixels  # noqa: F401
from websockets.frames import Frame, Opcode

import fsm_actors.server
from fsm_actors.server import connect

pytestmark = pytest.mark.slow

MANUAL = (Path(__file__).parents[2] / "docs" / "game-server.md").read_text("utf-8")
CLIENT = Path(fsm_actors.server.__file__).with_name("client.js")
RED, BLUE = "ff0000", "0000ff"
# The left edge of the dot of that color.
LEFT = """(red) => {
  const { data } = document.querySelector("canvas").getContext("2d").getImageData(0, 0, 400, 400);
  const isIt = (value, i) => i % 4 == (red ? 0 : 2) && value == 255 && data[i | 3] == 255;
  const at = data.findIndex(isIt);
  return at < 0 ? null : (at >> 2) % 400;
}"""


def block(language):
    return re.search(f"```{language}\n(.*?)```", MANUAL, re.DOTALL)[1]


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_the_first_game(browser, tmp_path):  # noqa: F811
    def walk(key, until):
        ann.keyboard.down(key)
        eventually(lambda: until(bob.evaluate(LEFT, True) or 190))
        ann.keyboard.up(key)

    assert max(len(block(language).splitlines()) for language in ("python", "html")) <= 40
    (game := tmp_path / "game.py").write_text(block("python"))
    (tmp_path / "page").mkdir()
    (tmp_path / "page" / "index.html").write_text(block("html"))
    options = [game, "--static", tmp_path / "page", "--watch", "--store", tmp_path / "rooms.db"]
    with browser.new_context() as context:
        context.on("weberror", (errors := []).append)
        with serving(*options) as server:
            ann, bob = context.new_page(), context.new_page()
            ann.goto(server.address), bob.goto(server.address)
            eventually(lambda: server.metric("players") == 2)
            eventually(lambda: pixels(ann, "canvas", BLUE) + pixels(ann, "canvas", RED))
            walk("ArrowRight", lambda x: x == 390)
            game.write_text(block("python").replace("150 * dx", "-150 * dx"))
            server.printed("(Reloaded dot)")
            walk("ArrowRight", lambda x: x < 100)
            game.write_text("oops(")
            server.printed("(Nothing was reloaded)")
            game.write_text(block("python"))
            assert server.end(signal.SIGKILL)
        with serving(*options, port=server.port) as server:
            walk("ArrowRight", lambda x: x == 390)
            ann.reload()
            eventually(lambda: ann.evaluate(LEFT, False) == 390)
            assert server.metric("actors") == 2
            assert "Traceback" not in server.output
        assert errors == []
        expect(ann).to_have_title("Dots")


def test_sigterm_closes_the_rooms_and_the_client_carries_on(tmp_path):
    async def play():
        with contextlib.ExitStack() as stack:
            first = stack.enter_context(serving(counting.__file__, "--store", tmp_path / "db"))
            async with connect(first.address) as ann:
                await ann.ask("Add", {"expected": 1})
                await trio.to_thread.run_sync(first.end, signal.SIGTERM)
                assert "'lobby' closed" in first.output
                assert ann.token not in first.output
                ann.send("Add", {"expected": 2})
                options = [counting.__file__, "--store", tmp_path / "db", "--inspect"]
                second = stack.enter_context(serving(*options, port=first.port))
                assert await ann.ask("Add", {"expected": 3}) == 3
                frame = second.printed(r"Inspect at (\S+)").replace("?", "frame?")
                assert httpx.get(frame, trust_env=False).json()["worlds"] == ["lobby"]

    trio.run(play)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("game = 1", "must define `game = Game"),
        ("from counting import *; game = make_game(tick_rat=3)", "tick_rat"),
        ("from counting import *; game = make_game(store=__file__)", "not a database"),
    ],
)
def test_a_mistake_is_a_message(tmp_path, source, words):
    path = f"import sys; sys.path.append({str(Path(__file__).parent)!r})\n" + "#" * 200 + "\n"
    (file := tmp_path / "game.py").write_text(path + source)
    with python("-m", "fsm_actors", "serve", file, "--port", 0) as command:
        assert command.popen.wait(PATIENCE) == 1
        assert (words in command.output, "Traceback" in command.output) == (True, False)


def test_it_mounts_in_fastapi(tmp_path):
    (file := tmp_path / "app.py").write_text(
        f"""import sys; sys.path.append({str(Path(__file__).parent)!r})
import uvicorn
from fastapi import FastAPI
from counting import game
{re.search(r"app = FastAPI.*?```", MANUAL, re.DOTALL)[0][:-3]}
@app.get("/count")
async def count():
    async with game.worlds.use("lobby") as world:
        return await world.actors()[0].ask("die")
uvicorn.run(app, host="127.0.0.1", port=0)
"""
    )

    async def play(address):
        async with connect(f"{address}/play/") as ann:
            assert await ann.ask("Add", {"expected": 1}) == 1
            assert (
                httpx.get(f"{address}/play/client.js", trust_env=False).text == CLIENT.read_text()
            )
            assert httpx.get(f"{address}/count", trust_env=False).json() == "bye"
            await ann.until(lambda: ann.status == "closed")

    with python(file) as server, ThreadPoolExecutor() as pool:  # Playwright has this thread's loop.
        pool.submit(asyncio.run, play(server.printed(r"running on (\S+)"))).result()


def run_node(script, *arguments):
    source = CLIENT.read_text().replace("export ", "") + script
    command = [NODE, "--input-type=module", "-e", source, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def test_the_javascript_client_in_node():
    script = """
    const url = process.argv[1], seen = [];
    const attempt = (call) => Promise.resolve().then(call).catch((error) => error.message);
    const until = async (test) => { while (!test()) await new Promise((go) => setTimeout(go, 5)); };
    seen.push(await attempt(() => connect(url, { options: { team: "green" } })));
    const room = await connect(url, { room: "a" });
    room.on("refused", (reason) => seen.push(reason));
    room.on("played", (animation, actor) => seen.push([animation, actor.id]));
    room.send("Go", { y: 1 });
    room.send("shout");
    await until(() => seen.length === 3);
    seen.push(await attempt(() => room.send("Go", { x: NaN })));
    seen.push(await attempt(() => room.send("Order", { extra: "x".repeat(5000) })));
    seen.push(await attempt(() => room.ask("crash")));
    const asks = Array.from({ length: 80 }, (_, n) => room.ask("Add", { expected: n + 1 }));
    seen.push((await Promise.all(asks)).every((count, n) => count === n + 1));
    room.send("Go", { x: 10 });
    await until(() => room.me.x === 10);
    const now = performance.now();
    const way = Array.from({ length: 400 }, (_, n) => room.at(now + n - 200).get(room.id).x);
    seen.push([way[0], way.at(-1), way.some((x) => x > 0 && x < 10)]);
    room.send("Travel", { to: "b" });
    await until(() => room.name === "b");
    await room.confirmed();
    seen.push([room.me.count, room.me.mistakes]);
    room.send("work");
    const add = (_, n) => attempt(() => room.ask("Add", { expected: 81 + n }));
    const held = Array.from({ length: 33 }, add);
    seen.push(await held[0]);
    room.send("rest");
    seen.push(await held[32]);
    const left = room.leave();
    seen.push(await attempt(() => room.ask("Add")));
    seen.push(await left.then(() => room.reason));
    console.log(JSON.stringify(seen));
    """
    with serving(counting.__file__) as server:
        assert run_node(script, server.address) == [
            "There is no green team.",
            "Go has no field 'y'. Choose from 'x'.",
            ["Shout", "1"],
            "x is NaN.",
            "The server takes at most 4096 characters.",
            "The actor crashed or stopped.",
            True,
            [0, 10, True],
            [80, 0],
            "Too many later asks wait. The event was taken, but its answer is dropped.",
            113,
            "You have left.",
            "You have left.",
        ]
        eventually(lambda: server.metric("actors") == 0)


def frame(opcode, data, fin=True):
    return Frame(opcode, data, fin).serialize(mask=True)


@contextlib.contextmanager
def deaf_client(server, room="lobby", source="127.0.0.1"):
    """Joins, and then never reads."""
    with socket.socket() as link:
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
        link.bind((source, 0))
        link.settimeout(1)
        link.connect(("127.0.0.1", server.port))
        link.sendall(
            b"GET / HTTP/1.1\r\nHost: x\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\r\n"
        )
        link.settimeout(PATIENCE)
        link.recv(4096)
        hello = {"hello": 1, "client": f"{time.time_ns()}{room}", "room": room}
        link.sendall(frame(Opcode.TEXT, json.dumps(hello).encode()))
        yield link


@pytest.mark.skipif(sys.platform != "linux", reason="It needs prlimit, and all of 127.0.0.0/8.")
async def test_bad_clients_harm_nobody_under_a_cap_on_memory(tmp_path):
    def pour(first, more):
        with deaf_client(server) as link, contextlib.suppress(OSError):
            link.settimeout(0.5)
            link.sendall(first)
            while not stop.is_set():
                with contextlib.suppress(TimeoutError):
                    link.sendall(more)
            return
        cut_off.append(first)

    def name_rooms():
        for number in range(2000):
            with deaf_client(server, f"room {number}", "127.0.0.2") as link:
                if number < 100:
                    link.recv(1)

    huge = b"\x81\xff" + (2**40).to_bytes(8) + b"mask"
    floods = [
        (huge, b"x" * 65536),
        (frame(Opcode.TEXT, b"{", fin=False), frame(Opcode.CONT, b"", fin=False) * 5000),
        (frame(Opcode.PING, b""), frame(Opcode.PING, b"x" * 125) * 500),
        (b"", frame(Opcode.TEXT, b'{"n":1,"send":"shout"}') * 2000),
    ]
    stop, cut_off = threading.Event(), []
    with serving(counting.__file__, "--store", tmp_path / "db") as server:
        async with connect(server.address) as ann, trio.open_nursery() as nursery:
            process = psutil.Process(server.popen.pid)
            cap = process.memory_info().vms + 400_000_000  # Each thread reserves much of that.
            process.rlimit(psutil.RLIMIT_AS, (cap, cap))
            before = process.memory_info().rss
            for flood in floods:
                nursery.start_soon(trio.to_thread.run_sync, pour, *flood)
            try:
                async with trio.open_nursery() as naming:
                    naming.start_soon(trio.to_thread.run_sync, name_rooms)
                    while naming.child_tasks:
                        count = await ann.ask("Add", {"expected": 0})
                        await trio.sleep(0.02)
            finally:
                stop.set()
            assert (ann.status, await ann.ask("Add", {"expected": 0})) == ("connected", count + 1)
        assert {first for first, _ in floods[:3]} <= set(cut_off)
        assert server.metric("rooms") < 100
        assert process.memory_info().rss < before + 50_000_000
        async with connect(server.address, room="new") as bob:
            assert bob.name == "new"
        assert "Traceback" not in server.output


async def test_input_keeps_its_order_and_its_limits_on_and_off_the_shortcut():
    with serving(counting.__file__, "--no-store") as server:
        async with connect(server.address) as ann:
            began = trio.current_time()
            for count in range(1, 201):  # The second hundred must wait for the allowance.
                ann.send("Add", {"expected": count})
            assert await ann.ask("Add", {"expected": 201}) == 201
            assert trio.current_time() > began + 0.9
            await ann.until(lambda: ann.me["count"] == 201)
            assert ann.me["mistakes"] == 0
        for message, words in [("[]", "a JSON object"), (" " * 5000, "at most 4096")]:
            async with raw(server.address) as link:
                await next_with(link, "tick")
                await link.send(message)
                assert words in (await next_with(link, "bye"))["bye"]


async def test_a_reader_that_has_stalled_is_cut_off(tmp_path):
    (file := tmp_path / "game.py").write_text(
        f"""import sys; sys.path.append({str(Path(__file__).parent)!r})
import fsm_actors.server.connection
from counting import *
fsm_actors.server.connection._PATIENCE_SECONDS = 0.5
counter.add_transition(ANY, every=0.01, do=lambda me: setattr(me.data, "team", str(me.now) * 999))
"""
    )
    with serving(file) as server, deaf_client(server):
        async with connect(server.address) as ann:
            await ann.until(lambda: len(ann.actors) == 2)
            await trio.to_thread.run_sync(eventually, lambda: server.metric("players") == 1)
            assert await ann.ask("Add", {"expected": 1}) == 1


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_all_three_clients_keep_count_through_kills_and_cuts(store):
    servers = "2" if store.startswith("postgresql") else "1"
    chaos = Path(__file__).with_name("chaos.py")
    command = [sys.executable, chaos, store, "--blows", "6", "--servers", servers]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
