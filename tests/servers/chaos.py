"""Kills servers and cuts connections, while clients in Python, Node and Chromium keep count:

python tests/servers/chaos.py STORE --blows 200 --servers 2 --seed 1

Each client sends the count that its input is to make, so one that is lost, repeated or out of
order shows in its actor's `mistakes`. All connections go through a relay, which is what gets cut.
"""

import argparse
import asyncio
import collections
import contextlib
import json
import random
import socket
import sys
from pathlib import Path

import counting
from playwright.async_api import async_playwright
from processes import NODE
from test_pages import CHROMIUM, FLAGS

import fsm_actors.server
from fsm_actors.server import connect

CLIENT = Path(fsm_actors.server.__file__).with_name("client.js").read_text().replace("export ", "")
PLAY = """
async function play(urls, room, isOver) {
  const joined = await connect(urls, { room, patience: 60 }), asks = [];
  let [count, wrong, falls, seen] = [0, 0, 0, 0];
  joined.on("update", () => { falls += joined.me.count < seen; seen = joined.me.count; });
  globalThis.hasJoined?.();
  while (!isOver()) {
    const expected = ++count;
    if (Math.random() < 0.8) joined.send("Add", { expected });
    else asks.push(joined.ask("Add", { expected }).then((told) => (wrong += told !== expected)));
    if (Math.random() < 0.02) joined.send("Travel", { to: room + (count % 2 ? "" : " annex") });
    await new Promise((go) => setTimeout(go, 60 * Math.random()));
  }
  await Promise.all([...asks, joined.confirmed()]);
  await new Promise((go) => setTimeout(go, 500));
  const result = [count, joined.me.count, joined.me.mistakes + wrong + falls];
  joined.leave();
  return result;
}
"""
IN_NODE = """
let isOver = false;
process.stdin.on("end", () => (isOver = true)).resume();
globalThis.hasJoined = () => console.log("joined");
console.log(JSON.stringify(await play(process.argv.slice(1), "node", () => isOver)));
"""


class Server:
    """A process, and the relay in front of it."""

    def __init__(self, store, dice):
        self.store, self.dice, self.links = store, dice, set()
        self.lossy = {}  # by link, the ends to which nothing gets through any more
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    async def listen(self):
        relay = await asyncio.start_server(self.relay, "127.0.0.1", 0)
        self.address = f"http://127.0.0.1:{relay.sockets[0].getsockname()[1]}"

    async def start(self, origin):
        options = ["--port", self.port, "--store", self.store, "--address", self.address]
        self.process = await asyncio.create_subprocess_exec(
            *[sys.executable, "-m", "fsm_actors", "serve", counting.__file__, "--origin", origin],
            *map(str, options),
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        self.log = asyncio.create_task(self.process.stderr.read())
        assert await self.process.stdout.readline(), await self.log

    async def kill(self):
        self.process.kill()
        await self.process.wait()
        assert b"Traceback" not in (log := await self.log), log.decode()

    async def relay(self, reader, writer):
        async def carry(source, goal):
            while data := await source.read(65536):
                if link not in self.lossy or goal not in self.lossy[link]:
                    goal.write(data)
            raise ConnectionError

        link = (writer,)
        try:
            inner_reader, inner_writer = await asyncio.open_connection("127.0.0.1", self.port)
            self.links.add(link := (writer, inner_writer))
            await asyncio.gather(carry(reader, inner_writer), carry(inner_reader, writer))
        except (OSError, asyncio.CancelledError):
            pass
        finally:
            self.links.discard(link)
            for each in link:
                each.transport.abort()

    async def cut(self):
        """For a moment what goes one way, or both, is lost."""
        links = list(self.links)
        for link in links:
            self.lossy[link] = self.dice.choice([link, link[:1], link[1:]])
        await asyncio.sleep(self.dice.uniform(0, 0.2))
        for link in links:
            link[0].transport.abort()


async def in_python(urls, room, has_joined, is_over):
    async def ask(expected):
        faults["wrong"] += await joined.ask("Add", {"expected": expected}) != expected

    def note(_):
        faults["falls"] += joined.me["count"] < seen[-1]
        seen.append(joined.me["count"])

    count, faults, seen = 0, collections.Counter(), [0]
    async with connect(urls, room=room, patience=60) as joined:
        joined.on("update", note)
        has_joined.set()
        async with asyncio.TaskGroup() as asks:
            while not is_over.is_set():
                count += 1
                if random.random() < 0.8:
                    joined.send("Add", {"expected": count})
                else:
                    asks.create_task(ask(count))
                    await asyncio.sleep(0)  # so that it gets its number before the next
                if random.random() < 0.02:
                    joined.send("Travel", {"to": f"{room} annex" if count % 2 else room})
                await asyncio.sleep(0.06 * random.random())
        await joined.confirmed()
        await asyncio.sleep(0.5)
        return [count, joined.me["count"], joined.me["mistakes"] + faults.total()]


async def in_node(urls, _, has_joined, is_over):
    pipes = dict.fromkeys(("stdin", "stdout"), asyncio.subprocess.PIPE)
    script = ["--input-type=module", "-e", CLIENT + PLAY + IN_NODE]
    process = await asyncio.create_subprocess_exec(NODE, *script, *urls, **pipes)
    await process.stdout.readline()
    has_joined.set()
    await is_over.wait()
    return json.loads((await process.communicate(b""))[0])


async def in_chromium(urls, room, has_joined, is_over):
    async with async_playwright() as playwright:
        flags = [f"--disable-{flag}" for flag in FLAGS.split()]
        browser = await playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
        page = await browser.new_page()
        await page.goto(f"{urls[0]}/health")
        await page.expose_function("hasJoined", has_joined.set)
        await page.add_script_tag(content=PLAY)
        start = """async ([urls, room]) => {
            globalThis.connect = (await import("/client.js")).connect;
            return play(urls, room, () => globalThis.isOver);
        }"""
        result = asyncio.create_task(page.evaluate(start, [urls, room]))
        await is_over.wait()
        await page.evaluate("globalThis.isOver = true")
        return await result


async def main(store, blows, count, seed):
    dice, dealt, is_over = random.Random(seed), collections.Counter(), asyncio.Event()
    servers = [Server(store, dice) for _ in range(count)]
    async with contextlib.AsyncExitStack() as stack:
        for server in servers:
            await server.listen()
        urls = [server.address for server in servers]
        for server in servers:
            await server.start(origin=urls[0])
            stack.push_async_callback(server.kill)
        clients = {"python": (in_python, "python"), "a second python": (in_python, "node")}
        clients |= {"node": (in_node, "node"), "chromium": (in_chromium, "chromium")}
        results = {}
        for name, (client, room) in clients.items():
            joined = asyncio.Event()
            results[name] = asyncio.create_task(client(urls, room, joined, is_over))
            await asyncio.wait_for(joined.wait(), 60)
        for _ in range(blows):
            for _ in range(60):  # until all are back, or there would be nothing to break
                if sum(len(server.links) for server in servers) >= len(clients):
                    break
                await asyncio.sleep(0.05)
            await asyncio.sleep(dice.uniform(0, 0.6))
            server, blow = dice.choice(servers), dice.choice(["kills", "cuts"])
            dealt[blow] += 1
            if blow == "cuts":
                await server.cut()
            else:
                await server.kill()
                await server.start(origin=urls[0])
        is_over.set()
        async with asyncio.timeout(120):
            found = {name: await result for name, result in results.items()}
    print(f"{dict(dealt)}; sent, counted and mistakes: {found}")
    assert all(sent == counted and not mistakes for sent, counted, mistakes in found.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("store")
    parser.add_argument("--blows", type=int, default=200)
    parser.add_argument("--servers", type=int, default=1)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    asyncio.run(main(given.store, given.blows, given.servers, given.seed))
