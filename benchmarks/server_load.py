"""Loads the example game server on loopback, first with no store and then with SQLite.

Each client has a feed of its own, and there is one stalled and one flooding client besides. Exits
with status 1 if an input is lost, the tick rate sags, or SQLite adds over 15 ms to median latency.
"""

import argparse
import contextlib
import json
import random
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import deque
from pathlib import Path

import httpx
import psutil
import trio
from wsproto import ConnectionType, WSConnection
from wsproto.events import AcceptConnection, Ping, Request, TextMessage

SERVER = Path(__file__).parent.parent / "examples" / "game_server" / "server.py"
TICK_RATE = 30
INPUTS_PER_SECOND = 10
WARM_UP = 5.0
ALLOWED_DELAY = 15.0  # ms
HANDLED = re.compile(r'"inputs":(\d+)')  # a private field, so always the client's own


class Client:
    """As light as can be, because it shares the machine with the server."""

    def __init__(self, number: int, room: str) -> None:
        self.target = f"/play/{room}"
        self.greeting = {"nick": f"bot{number}", "key": f"load-benchmark-{number:04}"}
        self.random = random.Random(number)
        self.protocol = WSConnection(ConnectionType.CLIENT)
        self.unanswered: deque[float] = deque()
        self.latencies: list[tuple[float, float]] = []  # when sent, and how long it took
        self.sent = self.handled = self.updates = 0
        self._writing = trio.StrictFIFOLock()
        self._text = ""

    async def connect(self, port: int, receive_buffer: int | None = None) -> None:
        raw = trio.socket.socket()
        if receive_buffer:
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        await raw.connect(("127.0.0.1", port))
        self.stream = trio.SocketStream(raw)
        await self.stream.send_all(self.protocol.send(Request("127.0.0.1", self.target)))
        while not self.updates:
            await self.read()

    async def read(self) -> None:
        if not (data := await self.stream.receive_some()):
            raise ConnectionError(f"The server hung up on {self.target}.")
        self.protocol.receive_data(data)
        for event in self.protocol.events():
            if isinstance(event, TextMessage):
                self._text += event.data
                if event.message_finished:
                    self._take(self._text)
                    self._text = ""
            elif isinstance(event, AcceptConnection):
                await self.write(self.protocol.send(TextMessage(json.dumps(self.greeting))))
            elif isinstance(event, Ping):
                await self.write(self.protocol.send(event.response()))
            else:
                raise ConnectionError(f"{self.target} got {event}.")

    async def write(self, data: bytes) -> None:
        async with self._writing:
            await self.stream.send_all(data)

    def _take(self, text: str) -> None:
        self.updates += 1
        if found := HANDLED.search(text):
            now = time.perf_counter()
            while self.handled < int(found[1]):
                self.handled += 1
                if self.unanswered:
                    sent = self.unanswered.popleft()
                    self.latencies.append((sent, now - sent))

    async def listen(self) -> None:
        while True:
            await self.read()

    def next_input(self) -> bytes:
        dx, dy = self.random.choices([-1, 0, 1], k=2)
        move = {"type": "move", "dx": dx, "dy": dy}
        message = {"type": "strike"} if self.random.random() < 0.2 else move
        return self.protocol.send(TextMessage(json.dumps(message)))

    async def play(self, seconds: float) -> None:
        start = trio.current_time() + self.random.random() / INPUTS_PER_SECOND
        for number in range(round(seconds * INPUTS_PER_SECOND)):
            await trio.sleep_until(start + number / INPUTS_PER_SECOND)
            self.unanswered.append(time.perf_counter())
            self.sent += 1
            await self.write(self.next_input())

    async def flood(self) -> None:
        """Ends when it is cut off, as its answers to pings are stuck behind its input."""
        with contextlib.suppress(ConnectionError, trio.BrokenResourceError):
            while True:
                await self.write(b"".join(self.next_input() for _ in range(10)))
                self.sent += 10
                await self.read()


async def load(port: int, server: psutil.Process, options: argparse.Namespace) -> dict:
    clients = [Client(n, f"room-{n % options.rooms}") for n in range(options.clients)]
    stalled, flooder = Client(9998, "room-0"), Client(9999, f"room-{options.rooms - 1}")

    async def look() -> dict:
        report = (await http.get(f"http://127.0.0.1:{port}/statistics")).json()
        cpu, memory = sum(server.cpu_times()[:2]), server.memory_info().rss / 1e6
        updates = sum(client.updates for client in clients)
        return report | {"at": time.perf_counter(), "cpu": cpu, "mb": memory, "updates": updates}

    async with httpx.AsyncClient(trust_env=False) as http, trio.open_nursery() as listeners:
        for client in clients:
            await client.connect(port)
            listeners.start_soon(client.listen)
        await flooder.connect(port)
        await stalled.connect(port, receive_buffer=4096)
        listeners.start_soon(flooder.flood)
        async with trio.open_nursery() as players:
            for client in clients:
                players.start_soon(client.play, WARM_UP + options.seconds)
            await trio.sleep(WARM_UP)
            first = await look()
            await trio.sleep(options.seconds)
            last = await look()
        with trio.move_on_after(10):
            while any(client.unanswered for client in clients):
                await trio.sleep(0.1)
        listeners.cancel_scope.cancel()
    for client in [*clients, stalled, flooder]:
        await client.stream.aclose()
    return report(clients, flooder, first, last)


def report(clients: list[Client], flooder: Client, first: dict, last: dict) -> dict:
    span, worlds = last["at"] - first["at"], last["worlds"]
    ticks = [world["tick"] - first["worlds"][name]["tick"] for name, world in worlds.items()]
    times = [1000 * took for c in clients for at, took in c.latencies if at >= first["at"]]
    cuts = statistics.quantiles(times, n=100)
    return {
        "Inputs sent": sum(client.sent for client in clients),
        "Inputs lost": sum(client.sent - client.handled for client in clients),
        "Ticks a second, slowest world": min(ticks) / span,
        "Ticks dropped": sum(world["dropped_ticks"] for world in worlds.values()),
        "Updates a second to each": (last["updates"] - first["updates"]) / span / len(clients),
        "Median latency, ms": cuts[49],
        "95% under, ms": cuts[94],
        "99% under, ms": cuts[98],
        "Server, % of one core": 100 * (last["cpu"] - first["cpu"]) / span,
        "MB after the warm-up": first["mb"],
        "MB at the end": last["mb"],
        "Flood: written": flooder.sent,
        "Flood: let in": flooder.handled,
        "Stalled or flooding, not cut off": last["players"] - len(clients),
    }


def measure(options: argparse.Namespace, *arguments: str) -> dict:
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir=options.folder))
        log = stack.enter_context(tempfile.TemporaryFile("w+"))
        command = [sys.executable, str(SERVER.resolve()), "--port", "0", *arguments]
        server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, cwd=folder)
        stack.enter_context(server)
        stack.callback(server.terminate)
        port = int(re.findall(rb":(\d+)/", server.stdout.readline())[0])

        async def bounded() -> dict:
            with trio.fail_after(options.seconds + 120):
                return await load(port, psutil.Process(server.pid), options)

        figures = trio.run(bounded)
        log.seek(0)
        if "Traceback" in (logged := log.read()):
            sys.exit(logged)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=200)
    parser.add_argument("--rooms", type=int, default=10)
    parser.add_argument("--seconds", type=float, default=30, help="after 5 of warm-up")
    parser.add_argument("--folder", default=".", help="on the disk that is to hold the store")
    options = parser.parse_args()
    runs = bare, stored = measure(options, "--no-store"), measure(options)
    print(f"{'':34}{'No store':>10}{'SQLite':>10}")
    for name, value in bare.items():
        style = "10," if isinstance(value, int) else "10.1f"
        print(f"{name:34}{value:{style}}{stored[name]:{style}}")
    delay = stored["Median latency, ms"] - bare["Median latency, ms"]
    print(f"SQLite adds {delay:.1f} ms to the median.")
    kept_up = all(
        not run["Inputs lost"] and run["Ticks a second, slowest world"] > 0.98 * TICK_RATE
        for run in runs
    )
    sys.exit(0 if kept_up and delay <= ALLOWED_DELAY else 1)


if __name__ == "__main__":
    main()
