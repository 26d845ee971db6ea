"""Loads the example game server on loopback, with one stalled and one flooding client besides.

Exits with status 1 if an input is lost, the tick rate sags, or memory grows.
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
from wsproto.events import AcceptConnection, Request, TextMessage

SERVER = Path(__file__).parent.parent / "examples" / "game_server" / "server.py"
TICK_RATE = 30
INPUTS_PER_SECOND = 10
WARM_UP = 5.0
ALLOWED_GROWTH = 5.0  # MB


class Client:
    """As light as can be, because it shares the machine with the server."""

    def __init__(self, number: int, room: str) -> None:
        self.target = f"/play/{room}?nick=bot{number}&key=load-benchmark-{number:04}"
        self.random = random.Random(number)
        self.protocol = WSConnection(ConnectionType.CLIENT)
        self.unanswered: deque[float] = deque()
        self.latencies: list[tuple[float, float]] = []  # when sent, and how long it took
        self.sent = self.handled = self.updates = 0
        self._own: re.Pattern[str] | None = None
        self._text = ""

    async def connect(self, port: int, receive_buffer: int | None = None) -> None:
        raw = trio.socket.socket()
        if receive_buffer:
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        await raw.connect(("127.0.0.1", port))
        self.stream = trio.SocketStream(raw)
        await self.stream.send_all(self.protocol.send(Request("127.0.0.1", self.target)))
        while self._own is None:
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
            elif not isinstance(event, AcceptConnection):
                raise ConnectionError(f"{self.target} got {event}.")

    def _take(self, text: str) -> None:
        if self._own is None:
            self._own = re.compile(rf'"{json.loads(text)["you"]}":\{{[^}}]*"inputs":(\d+)')
            return
        self.updates += 1
        if found := self._own.search(text):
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
        move = {"type": "move", "dx": self.random.uniform(-1, 1), "dy": self.random.uniform(-1, 1)}
        message = {"type": "strike"} if self.random.random() < 0.2 else move
        return self.protocol.send(TextMessage(json.dumps(message)))

    async def play(self, seconds: float) -> None:
        start = trio.current_time() + self.random.random() / INPUTS_PER_SECOND
        for number in range(round(seconds * INPUTS_PER_SECOND)):
            await trio.sleep_until(start + number / INPUTS_PER_SECOND)
            self.unanswered.append(time.perf_counter())
            self.sent += 1
            await self.stream.send_all(self.next_input())

    async def flood(self) -> None:
        while True:
            self.sent += 100
            await self.stream.send_all(b"".join(self.next_input() for _ in range(100)))


async def load(port: int, server: psutil.Process, options: argparse.Namespace) -> bool:
    clients = [Client(n, f"room-{n % options.rooms}") for n in range(options.clients)]
    stalled, flooder = Client(9998, "room-0"), Client(9999, f"room-{options.rooms - 1}")

    async def look() -> dict:
        report = (await http.get(f"http://127.0.0.1:{port}/statistics")).json()
        cpu, memory = sum(server.cpu_times()[:2]), server.memory_info().rss / 1e6
        updates = sum(client.updates for client in clients)
        return report | {"at": time.perf_counter(), "cpu": cpu, "mb": memory, "updates": updates}

    async with httpx.AsyncClient(trust_env=False) as http, trio.open_nursery() as listeners:
        for client in [*clients, flooder]:
            await client.connect(port)
            listeners.start_soon(client.listen)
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


def report(clients: list[Client], flooder: Client, first: dict, last: dict) -> bool:
    span = last["at"] - first["at"]
    rooms = last["rooms"]
    rate = min(room["tick"] - first["rooms"][name]["tick"] for name, room in rooms.items()) / span
    dropped = sum(room["dropped_ticks"] for room in rooms.values())
    sent, handled = sum(c.sent for c in clients), sum(c.handled for c in clients)
    times = [1000 * took for c in clients for at, took in c.latencies if at >= first["at"]]
    cuts = statistics.quantiles(times, n=100)
    updates = (last["updates"] - first["updates"]) / span / len(clients)
    cut_off = last["players"] == len(clients) + 1
    print(f"Inputs     {sent:,} sent, {handled:,} handled")
    print(f"Tick rate  {rate:.1f} a second in the slowest room, {dropped} ticks dropped in all")
    print(f"Updates    {updates:.1f} a second to each client")
    print(f"Latency    median {cuts[49]:.0f} ms, 95% {cuts[94]:.0f} ms, 99% {cuts[98]:.0f} ms")
    print(f"Memory     {first['mb']:.1f} MB after the warm-up, {last['mb']:.1f} MB at the end")
    print(f"Server     {(last['cpu'] - first['cpu']) / span:.0%} of one core")
    print(f"Flooder    {flooder.sent:,} written, {flooder.handled:,} let in")
    print(f"Stalled    {'cut off' if cut_off else 'still connected'}")
    flat = last["mb"] - first["mb"] < ALLOWED_GROWTH
    return sent == handled and rate > 0.98 * TICK_RATE and flat


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=200)
    parser.add_argument("--rooms", type=int, default=10)
    parser.add_argument("--seconds", type=float, default=30, help="after 5 of warm-up")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        saves = stack.enter_context(tempfile.TemporaryDirectory())
        log = stack.enter_context(tempfile.TemporaryFile("w+"))
        command = [sys.executable, str(SERVER), "--port", "0", "--saves", saves]
        server = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log))
        stack.callback(server.terminate)
        port = int(re.findall(rb":(\d+)/", server.stdout.readline())[0])

        async def bounded() -> bool:
            with trio.fail_after(options.seconds + 90):
                return await load(port, psutil.Process(server.pid), options)

        passed = trio.run(bounded)
        log.seek(0)
        if "Traceback" in (logged := log.read()):
            sys.exit(logged)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
