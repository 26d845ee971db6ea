"""A game that counts, for the tests of the server and its clients."""

import enum
from typing import Literal

import attrs

from fsm_actors import ANY, ActorId, Chart, Emitted, WorldBusy
from fsm_actors.server import Game, Refused


@attrs.define
class Counter:
    x: float = 0
    y: float = 0
    team: str = "red"
    count: int = 0
    mistakes: int = 0
    heard: list[str] = attrs.Factory(list)


@attrs.frozen
class Add:
    expected: int  # the count that it makes, so that one that is lost or repeated shows


@attrs.frozen
class Go:
    x: float = attrs.field(validator=attrs.validators.le(100))


@attrs.frozen
class Travel:
    to: str


class Mood(enum.StrEnum):
    CALM = "calm and still"


@attrs.frozen
class Order:
    mood: Mood = Mood.CALM
    path: tuple[Go, ...] = ()
    words: tuple[str, ...] = ()
    target: ActorId | None = None
    side: Literal[-1, 1] = 1
    extra: object = None


@attrs.frozen
class Shout:
    count: int


@attrs.frozen
class Secret:
    pass


def add(me, event):
    me.data.count += 1
    me.data.mistakes += event.expected != me.data.count
    me.reply(me.data.count)


def shout(me, _):
    me.emit(Secret())
    me.emit(Shout(me.data.count))
    me.play("Shout")


def cheat(me, _):
    me.data.count = 999


counter = Chart("counter", Counter, public=("x", "y", "team", "count", "mistakes"))
counter.add_state("here")
counter.add_state("busy", postpone=Add)
counter.add_state("gone", final=True)
counter.add_transition("here", on=Add, do=add)
counter.add_transition("here", on="work", to="busy")
counter.add_transition("busy", on="rest", to="here")
counter.add_transition(ANY, on=Go, do=lambda me, go: setattr(me.data, "x", go.x))
counter.add_transition(ANY, on=Order, do=lambda me, order: me.reply(repr(order)))
counter.add_transition(ANY, on=Travel, do=lambda me, travel: me.emit(travel))
counter.add_transition(ANY, on="shout", do=shout)
counter.add_transition(ANY, on="cheat", do=cheat)
counter.add_transition(ANY, on="crash", do=lambda me, _: {}["a secret of the server's"])
counter.add_transition(ANY, on="die", to="gone", do=lambda me, _: me.reply("bye"))
counter.add_transition(
    ANY, on=["player_away", "player_back"], do=lambda me, word: me.data.heard.append(word)
)

ACCEPTS = [Add, Go, Order, Travel, "shout", "crash", "die", "work", "rest"]


def join(world, player):
    if player.options.get("team") == "green":
        raise Refused("There is no green team.")
    return world.spawn(counter, Counter(team=player.options.get("team", "red")))


async def carry_travellers(worlds, room):
    async with worlds[room].subscribe(Emitted) as records:
        async for record in records:
            if type(record.value).__name__ == "Travel" and record.actor in worlds[room]:
                try:
                    await worlds.move(worlds[room][record.actor], to=record.value.to)
                except (WorldBusy, ValueError):
                    continue


def make_game(**options):
    usual = {"charts": [counter], "join": join, "accepts": ACCEPTS, "background": carry_travellers}
    return Game(**usual | options)


game = make_game(feed={"every": 1}, tick_rate=50)
