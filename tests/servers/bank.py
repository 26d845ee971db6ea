"""Rooms for the tests of stores, and a command that kills their servers again and again:

python tests/servers/bank.py STORE --kills 1000 --seed 1

One server has the heroes' rooms, and another the ledger, to which each deposit is mailed. Hooks
use `random` and the clock, and each life of a server has other rules.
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

from fsm_actors import ANY, Chart, TaskFailed, open_worlds
from fsm_actors.rooms import post, stored, tracker
from fsm_actors.rooms import worlds as worlds_module
from fsm_actors.rooms.store import Store

ROOMS = ("hall", "vault")
HEROES = ("ann", "bob", "cat", "dan")
ACTIVITIES = {
    "commit": (Store, "_commit"),
    "pruning": (Store, "_do_chores"),
    "move": (worlds_module, "move"),
    "opening": (stored.StoredHome, "begin"),
    "delivery": (post.Post, "_deliver_some"),
}


@attrs.define
class Purse:
    gold: int = 0
    deposits: int = 0
    luck: float = 0.0
    interrupted: int = 0


@attrs.define
class Books:
    gold: dict[str, int] = attrs.Factory(dict)  # by hero, as last reported
    deposits: dict[str, int] = attrs.Factory(dict)
    sequences: dict[str, int] = attrs.Factory(dict)  # by hero and room
    mistakes: int = 0


@attrs.define
class Hero(Purse):
    name: str = ""
    before: int = 0  # the gold that it had before its last deposit
    sent: dict[str, int] = attrs.Factory(dict)  # letters, by the room that they were sent from


@attrs.frozen
class Gamble:
    room: str


@attrs.frozen
class Entry:
    hero: str
    room: str
    number: int  # among those of that hero from that room
    amount: int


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


def charts_of_a_life(factor):
    def gamble(me, event):
        hero, amount = me.data, factor * random.randrange(1, 99) + time.time_ns() % 7
        hero.before, hero.gold, hero.deposits = hero.gold, hero.gold + amount, hero.deposits + 1
        hero.sent[event.room] = number = hero.sent.get(event.room, 0) + 1
        me.send("clerk", Entry(hero.name, event.room, number, amount), room="ledger")
        me.reply(hero.gold)

    def enter_in_books(me, entry):
        books, source = me.data, f"{entry.hero} {entry.room}"
        books.mistakes += entry.number != books.sequences.get(source, 0) + 1
        books.sequences[source] = entry.number
        books.gold[entry.hero] = books.gold.get(entry.hero, 0) + entry.amount
        books.deposits[entry.hero] = books.deposits.get(entry.hero, 0) + 1

    hero, clerk = purse_chart(factor, Hero).copy("hero"), Chart("clerk", Books)
    hero.add_transition(ANY, on=Gamble, do=gamble)
    clerk.add_state("writing")
    clerk.add_transition(ANY, on=Entry, do=enter_in_books)
    clerk.add_transition(ANY, on="read", do=lambda me, _: me.reply(me.data))
    return hero, clerk


def rooms(store, factor=1, **options):
    hero, clerk = charts_of_a_life(factor)

    def setup(world, name):
        if name == "ledger":
            return world.spawn(clerk, name="clerk")
        for each in HEROES if name == "hall" else ():
            world.spawn(hero, Hero(name=each), name=each)
        for _ in range(20):
            world.spawn(purse)

    return open_worlds(setup, store=store, charts=[purse, hero, clerk], tick_rate=100, **options)


def tell(*words):
    os.write(1, f"{' '.join(map(str, words))}\n".encode())


async def play(worlds, hero, dice):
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
        gold = await ref.ask(Gamble(room))
        tell("paid", hero, ref.data.deposits, gold)


async def watch(room, world):
    async with world.changes() as feed:
        async for changes in feed:
            tell("saw", room, changes.tick)


async def serve(store, dice):
    """At its limit, it leaves the ledger to the other."""
    async with contextlib.AsyncExitStack() as stack:
        worlds = await stack.enter_async_context(rooms(store, dice.randrange(1, 9), limit=2))
        nursery = await stack.enter_async_context(trio.open_nursery())
        for room in ROOMS:  # both at once, before the ledger can take a place
            nursery.start_soon(hold, worlds, room)
        while len(worlds) < len(ROOMS):
            await trio.sleep(0.001)
        for hero in HEROES:
            found = [(room, worlds[room][hero].data) for room in ROOMS if hero in worlds[room]]
            tell("found", hero, *(f"{r} {d.deposits} {d.gold} {d.before}" for r, d in found))
        for room in ROOMS:
            tell("opened", room, worlds[room].tick)
            nursery.start_soon(watch, room, worlds[room])
        for hero in HEROES:
            nursery.start_soon(play, worlds, hero, dice)


async def hold(worlds, room):
    async with worlds.use(room):
        await trio.sleep_forever()


async def keep_books(store, dice):
    async with rooms(store, dice.randrange(1, 9)) as worlds, worlds.use("ledger") as ledger:
        while True:
            books = await ledger["clerk"].ask("read")
            tell("books", books.mistakes, sum(books.deposits.values()))
            await trio.sleep(0.02)


async def audit(store):
    """Once all the mail is in, the ledger must agree with the heroes."""
    async with rooms(store) as worlds, contextlib.AsyncExitStack() as stack:
        *homes, ledger = [
            await stack.enter_async_context(worlds.use(name)) for name in (*ROOMS, "ledger")
        ]
        heroes = [home[name].data for home in homes for name in HEROES if name in home]
        heroes = [hero for hero in heroes if hero.deposits]
        books, due = ledger["clerk"].data, {hero.name: hero.deposits for hero in heroes}
        with trio.fail_after(30):
            while sum(books.deposits.values()) < sum(due.values()):
                await trio.sleep(0.05)
        await trio.sleep(0.5)  # for any letter too many
        gold = {hero.name: hero.gold for hero in heroes}
        assert (books.mistakes, books.deposits, books.gold) == (0, due, gold), (books, heroes)


class Witness:
    """Holds a server to what its earlier lives have told."""

    def __init__(self):
        self.paid = dict.fromkeys(HEROES, 0)
        self.gold = dict.fromkeys(HEROES, 0)
        self.entries = 0
        self.room = dict.fromkeys(HEROES, "hall")
        self.seen = dict.fromkeys(ROOMS, 0)
        self.counts = collections.Counter()

    def hear(self, line):
        self.counts[line.split()[0]] += 1
        match line.split():
            case "paid", hero, number, gold:
                assert int(number) == self.paid[hero] + 1, line
                self.paid[hero], self.gold[hero] = int(number), int(gold)
            case "books", "0", entries:
                assert int(entries) >= self.entries, line
                self.entries = int(entries)
            case "leaving", hero:
                self.room[hero] = None
            case "moved", hero, room:
                self.room[hero] = room
            case "saw", room, tick:
                self.seen[room] = int(tick)
            case "opened", room, tick:
                assert int(tick) >= self.seen[room], line
            case "found", hero, room, deposits, gold, before:
                count = int(deposits)
                assert self.room[hero] in (None, room), line
                assert count - self.paid[hero] in (0, 1), (line, self.paid)
                # The last deposit may have been committed, and not told.
                assert int(gold if count == self.paid[hero] else before) == self.gold[hero], line
                self.room[hero], self.paid[hero], self.gold[hero] = room, count, int(gold)
            case _:
                raise AssertionError(
                    line
                )  # such as a hero in no room or in two, or a letter astray


def instrument(busy):
    """Short laps, and a count in `busy` of each activity that is under way."""

    def counted(place, function):
        @functools.wraps(function)
        async def wrapper(*arguments, **named):
            busy[place] += 1
            try:
                return await function(*arguments, **named)
            finally:
                busy[place] -= 1

        return wrapper

    tracker._LEAST_ROWS_IN_A_LAP, tracker._LAP_SHARE = 4, 1
    for place, (owner, name) in enumerate(ACTIVITIES.values()):
        setattr(owner, name, counted(place, getattr(owner, name)))


class Server:
    def __init__(self, main, store, seed, witness):
        self.busy, self.witness = mmap.mmap(-1, 8), witness
        reader, writer = os.pipe()
        self.pid = os.fork()
        if not self.pid:
            os.dup2(writer, 1)
            try:
                instrument(self.busy)
                trio.run(main, store, random.Random(seed))
            except BaseException:
                sys.excepthook(*sys.exc_info())
            os._exit(1)
        os.close(writer)
        self.told = open(reader)  # noqa: SIM115

    def hear(self, lines):
        for _ in range(lines):
            self.witness.hear(self.told.readline() or "the server failed")

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)
        assert os.waitpid(self.pid, 0)[1] == signal.SIGKILL, "the server failed"
        with self.told:
            for line in self.told:
                self.witness.hear(line)


def kill_repeatedly(store, kills, seed):
    import psycopg  # noqa: F401 - once, before the forks

    logging.disable(logging.WARNING)  # of a busy machine
    dice, witness, hit = random.Random(seed), Witness(), collections.Counter()
    mains, servers = (keep_books, serve), [None, None]
    activities = list(ACTIVITIES)
    for life in range(kills):
        # Kills are aimed, or a short activity would hardly ever be hit.
        aim = activities[place := life % len(activities)]
        victim = {"move": 1, "delivery": 0}.get(aim, dice.random() < 0.7)
        for which, main in enumerate(mains):
            if servers[which] is None:
                servers[which] = Server(main, store, seed + life, witness)
                if aim != "opening" or which != victim:
                    servers[which].hear(len(HEROES) + len(ROOMS) if which else 1)
                    time.sleep(dice.uniform(0, 0.15))
        server, deadline = servers[victim], time.monotonic() + 0.4
        while not server.busy[place] and time.monotonic() < deadline:
            time.sleep(0.0002)
        time.sleep(dice.uniform(0, 0.002))
        server.kill()
        hit.update(name for place, name in enumerate(activities) if server.busy[place])
        servers[victim] = None
    for server in filter(None, servers):
        server.kill()
    trio.run(audit, store)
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
