"""Rooms for the tests of stores, and a command that kills their server again and again:

python tests/servers/bank.py STORE --kills 1000 --seed 1
"""

import argparse
import collections
import contextlib
import functools
import logging
import mmap
import os
import random
import signal
import sys
import time

import attrs
import trio

from fsm_actors import ANY, Chart, TaskFailed, WorldBusy, open_worlds

ROOMS = ("hall", "vault")
HEROES = ("ann", "bob", "cat", "dan")


@attrs.define
class Purse:
    gold: int = 0
    deposits: int = 0
    luck: float = 0.0
    interrupted: int = 0


@attrs.frozen
class Deposit:
    amount: int


def purse_chart(factor=1, data_class=Purse):
    def deposit(me, event):
        me.data.gold += factor * event.amount
        me.data.deposits += 1
        me.reply(me.data.gold)

    def roll(me, _=None):
        me.data.luck = me.random.random()

    def note_failure(me, _):
        me.data.interrupted += 1

    chart = Chart("purse", data_class, public=["gold"])
    chart.add_state("awake")
    chart.add_transition(ANY, on=Deposit, do=deposit)
    chart.add_transition(ANY, on="crash", do=lambda me, _: 1 / 0)
    chart.add_transition(ANY, on="dig", do=lambda me, _: me.start_task(dig, me.data.deposits))
    chart.add_transition(ANY, on="dug", do=roll)
    chart.add_transition(ANY, on=TaskFailed, do=note_failure)
    chart.add_transition("awake", every=0.03, do=roll)
    return chart


async def dig(deposits):
    await trio.sleep(0.01 * (deposits % 5))
    return "dug"


purse = purse_chart()


def setup(world, name):
    for hero in HEROES if name == "hall" else ():
        world.spawn(purse, name=hero)
    for _ in range(20):
        world.spawn(purse)


def tell(*words):
    os.write(1, f"{' '.join(map(str, words))}\n".encode())


async def play(worlds, hero, dice):
    """The nth deposit is of n, so one that is lost or repeated shows in the sum."""
    [room] = [name for name in ROOMS if hero in worlds[name]]
    ref = worlds[room][hero]
    while True:
        if dice.random() < 0.2:
            room = ROOMS[room == ROOMS[0]]
            tell("leaving", hero)
            ref = await worlds.move(ref, to=room)
            tell("moved", hero, room)
        if dice.random() < 0.2:
            await ref.send("dig")
        await ref.ask(Deposit(number := ref.data.deposits + 1))
        tell("paid", hero, number)


async def watch(room, world):
    async with world.changes() as feed:
        async for changes in feed:
            tell("saw", room, changes.tick)


@contextlib.asynccontextmanager
async def once_free(worlds, room):
    """PostgreSQL notices a kill only when the dead server's last statement has ended."""
    deadline = time.monotonic() + 2  # well before its lease would end
    async with contextlib.AsyncExitStack() as stack:
        while room not in worlds:
            try:
                await stack.enter_async_context(worlds.use(room))
            except WorldBusy:
                if time.monotonic() > deadline:
                    raise
                await trio.sleep(0.01)
        yield


async def serve(store, dice):
    async with (
        open_worlds(setup, store=store, charts=[purse], tick_rate=100) as worlds,
        once_free(worlds, "hall"),
        once_free(worlds, "vault"),
        trio.open_nursery() as nursery,
    ):
        for hero in HEROES:
            found = [(room, worlds[room][hero].data) for room in ROOMS if hero in worlds[room]]
            tell("found", hero, *(f"{room} {data.deposits} {data.gold}" for room, data in found))
        for room in ROOMS:
            tell("opened", room, worlds[room].tick)
            nursery.start_soon(watch, room, worlds[room])
        for hero in HEROES:
            nursery.start_soon(play, worlds, hero, dice)


class Witness:
    """Holds a server to what its earlier lives have told."""

    def __init__(self):
        self.paid = dict.fromkeys(HEROES, 0)
        self.room = dict.fromkeys(HEROES, "hall")
        self.seen = dict.fromkeys(ROOMS, 0)
        self.counts = collections.Counter()

    def hear(self, line):
        self.counts[line.split()[0]] += 1
        match line.split():
            case "paid", hero, number:
                assert int(number) == self.paid[hero] + 1, line
                self.paid[hero] += 1
            case "leaving", hero:
                self.room[hero] = None
            case "moved", hero, room:
                self.room[hero] = room
            case "saw", room, tick:
                self.seen[room] = int(tick)
            case "opened", room, tick:
                assert int(tick) >= self.seen[room], line
            case "found", hero, room, deposits, gold:
                count = int(deposits)
                assert self.room[hero] in (None, room), line
                assert count - self.paid[hero] in (0, 1), (line, self.paid)
                assert int(gold) == count * (count + 1) // 2, line
                self.room[hero], self.paid[hero] = room, count
            case _:
                raise AssertionError(line)  # such as a hero in no room, or in two


def instrument(busy):
    """Frequent snapshots, and a count in `busy` of each activity that is under way."""
    from fsm_actors.rooms import store, stored, worlds

    def counted(place, function):
        @functools.wraps(function)
        async def wrapper(*arguments, **named):
            busy[place] += 1
            try:
                return await function(*arguments, **named)
            finally:
                busy[place] -= 1

        return wrapper

    stored._LONGEST_REPLAY_SECONDS, stored._SNAPSHOT_SHARE = 0.02, 1
    places = {
        "commit": (store.Store, "_commit"),
        "snapshot": (stored.StoredHome, "_snapshot"),
        "move": (worlds, "move"),
        "recovery": (stored, "recover"),
    }
    for place, (owner, name) in enumerate(places.values()):
        setattr(owner, name, counted(place, getattr(owner, name)))
    return list(places)


def kill_repeatedly(store, kills, seed):
    import psycopg  # noqa: F401 - once, before the forks

    logging.disable(logging.WARNING)  # of a busy machine

    dice, witness, busy = random.Random(seed), Witness(), mmap.mmap(-1, 4)
    activities, hit = instrument(busy), collections.Counter()
    for life in range(kills + 1):
        reader, writer = os.pipe()
        busy[:] = bytes(4)
        if not (child := os.fork()):
            os.dup2(writer, 1)
            try:
                trio.run(serve, store, random.Random(seed + life))
            except BaseException:
                sys.excepthook(*sys.exc_info())
            os._exit(1)
        os.close(writer)
        with open(reader) as told:
            # Kills are aimed, or a short activity would hardly ever be hit.
            aim = activities[life % 4] if life < kills else None
            if aim != "recovery" or not witness.counts["opened"]:
                for _ in range(len(HEROES) + len(ROOMS)):
                    witness.hear(told.readline() or "the server failed")
                time.sleep(dice.uniform(0, 0.15))
            deadline = time.monotonic() + 1
            while aim and not busy[life % 4] and time.monotonic() < deadline:
                time.sleep(0.0002)
            time.sleep(dice.uniform(0, 0.003))
            os.kill(child, signal.SIGKILL)
            assert os.waitpid(child, 0)[1] == signal.SIGKILL, "the server failed"
            hit.update(name for place, name in enumerate(activities) if aim and busy[place])
            for line in told:
                witness.hear(line)
    print(f"{kills} kills, during: {dict(hit)}")
    print(f"kept: {witness.counts['paid']} deposits and {witness.counts['moved']} moves")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("store")
    parser.add_argument("--kills", type=int, help="Without it, serve until killed.")
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    if given.kills:
        kill_repeatedly(given.store, given.kills, given.seed)
    else:
        with contextlib.suppress(KeyboardInterrupt):
            trio.run(serve, given.store, random.Random(given.seed))
