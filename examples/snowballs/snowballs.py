"""A snowball fight, two against two. Knock down the fort that hides the other team's flag.

Run it with `fsm-actors serve examples/snowballs/snowballs.py`.
"""

import math
from pathlib import Path
from typing import Any, Literal

import attrs

from fsm_actors import ANY, ActorRef, Chart, Context, Finished, State, View, World
from fsm_actors.server import Game, Player, Refused

PARAMS = {"waiting_seconds": 15, "ready_seconds": 3, "fighting_seconds": 90, "fort_hp": 12}
SIZE, TEAM_SIZE, WALK_SPEED, BALL_SPEED = 100, 2, 28, 65
HALVES = {"red": (54, 96), "blue": (4, 46)}  # The range of y in which each team may walk.
FORT_XS, FORT_Y = (18, 50, 82), {"red": 88, "blue": 12}
RADII = {"kid": 4.5, "fort": 8}
BOARD, REMEMBERED, SHOWN = "board", 200, 5


@attrs.frozen
class Steer:
    dx: Literal[-1, 0, 1]
    dy: Literal[-1, 0, 1]


@attrs.frozen
class Point:
    x: float = attrs.field(validator=[attrs.validators.ge(0), attrs.validators.le(SIZE)])
    y: float = attrs.field(validator=[attrs.validators.ge(0), attrs.validators.le(SIZE)])


class Walk(Point):
    pass


class Throw(Point):
    pass


@attrs.frozen
class Fell:
    team: str
    x: float


@attrs.frozen
class Report:
    """To the clerk, who answers with `Standings`. With no winners it only asks."""

    room: str
    winners: tuple[str, ...] = ()


@attrs.frozen
class Standings:
    leaders: tuple[tuple[str, int], ...]


@attrs.define
class Piece:
    team: str
    x: float
    y: float


def everyone(me: Context[Any], tag: str) -> list[View]:
    return me.nearby(SIZE, tag, at=(SIZE / 2, SIZE / 2))


# Snowballs, forts and flags


@attrs.define
class Ball(Piece):
    angle: float


class Flying(State[Ball]):
    def update(self, me: Context[Ball], dt: float) -> None:
        me.data.x += BALL_SPEED * math.cos(me.data.angle) * dt
        me.data.y += BALL_SPEED * math.sin(me.data.angle) * dt
        for tag, radius in RADII.items():
            for other in me.nearby(radius, tag):
                if other.team != me.data.team and other.state != "fallen":
                    me.send(other.id, "hit")
                    me.change_state("burst")
                    return


ball = Chart("ball", Ball, public=("team", "x", "y"))
ball.add_state("flying", Flying)
ball.add_state("burst", animation="Splat", final=True)
ball.add_state("melted", final=True)
ball.add_transition("flying", after=1.4, to="melted")


@attrs.define
class Fort(Piece):
    hp: int


def crumble(me: Context[Fort], _: str) -> None:
    me.data.hp -= 1
    if me.data.hp == 0:
        me.send("referee", Fell(me.data.team, me.data.x))
        me.change_state("fallen")


fort = Chart("fort", Fort, public=("team", "x", "y", "hp"))
fort.add_state("standing")
fort.add_state("fallen", animation="Collapse")
fort.add_transition("standing", on="hit", do=crumble)

# The secret is an actor of its own, since `visible` hides whole actors and not fields.
flag = Chart("flag", Piece, public=("team", "x", "y"))
flag.add_state("hidden")
flag.add_state("lowered", final=True)
flag.add_transition("hidden", on="lower", to="lowered")


# Players and bots


@attrs.define
class Kid(Piece):
    nick: str
    goal: tuple[float, float] | None = None


class Running(State[Kid]):
    def update(self, me: Context[Kid], dt: float) -> None:
        kid = me.data
        if kid.goal and (distance := math.dist(kid.goal, (kid.x, kid.y))):
            part = min(1, WALK_SPEED * dt / distance)
            low, high = HALVES[kid.team]
            kid.x = min(max(kid.x + (kid.goal[0] - kid.x) * part, 4), SIZE - 4)
            kid.y = min(max(kid.y + (kid.goal[1] - kid.y) * part, low), high)


def steer(me: Context[Kid], order: Steer) -> None:
    far = 100 * SIZE
    me.data.goal = me.data.x + far * order.dx, me.data.y + far * order.dy


def walk(me: Context[Kid], to: Walk) -> None:
    me.data.goal = to.x, to.y


def throw(me: Context[Kid], at: Throw) -> None:
    angle = math.atan2(at.y - me.data.y, at.x - me.data.x)
    me.spawn(ball, Ball(me.data.team, me.data.x, me.data.y, angle), tags=["ball"])


def is_fight_on(me: Context[Kid]) -> bool:
    view = me.view("referee")
    return view is not None and view.state == "fighting"


def think(me: Context[Kid]) -> None:
    """A bot hangs about its own flag, which a sharp opponent will notice."""
    for own in everyone(me, "flag"):
        if own.team == me.data.team:
            me.data.goal = own.x + me.random.uniform(-30, 30), me.random.uniform(25, 75)
    others = everyone(me, "fort") + everyone(me, "kid")
    targets = [it for it in others if it.team != me.data.team and it.state != "fallen"]
    if targets:
        target = me.random.choice(targets)
        me.raise_event(Throw(target.x, target.y))


kid = Chart("kid", Kid, public=("team", "x", "y", "nick"))
kid.add_state("idle")
kid.add_state("playing")
kid.add_state("running", Running, parent="playing")
kid.add_state("frozen", parent="playing")
kid.add_transition(ANY, on=Steer, do=steer)
kid.add_transition(ANY, on=Walk, do=walk)
kid.add_transition("idle", on="start", do=lambda me, _: me.send("referee", "start"))
kid.add_transition("idle", when=is_fight_on, to="playing")
kid.add_transition("playing", when=lambda me: not is_fight_on(me), to="idle")
kid.add_transition("running", on=Throw, do=throw, cooldown=0.6)
kid.add_transition("running", on="hit", to="frozen")
kid.add_transition("frozen", after=1, to="running")

bot = kid.copy("bot")
bot.add_transition("playing", every=(0.7, 1.2), do=think)


def new_kid(team: str, place: int, nick: str) -> Kid:
    return Kid(team, SIZE * (place + 1) / (TEAM_SIZE + 1), sum(HALVES[team]) / 2, nick)


# The match


@attrs.define
class Match:
    room: str
    seconds: int = 0
    winner: str | None = None
    leaders: tuple[tuple[str, int], ...] = ()
    flags: dict[str, float] = attrs.Factory(dict)  # Not public: each team's secret x.


class Countdown(State[Match]):
    def enter(self, me: Context[Match]) -> None:
        self.update(me, 0)

    def update(self, me: Context[Match], dt: float) -> None:
        me.data.seconds = math.ceil(me.params[f"{me.state}_seconds"] - me.time_in_state)
        if me.data.seconds <= 0:
            me.finish()


def ask_for_leaders(me: Context[Match]) -> None:
    me.send("clerk", Report(me.data.room), room=BOARD)


def show_leaders(me: Context[Match], standings: Standings) -> None:
    me.data.leaders = standings.leaders


def hide_flags(me: Context[Match], _: object = None) -> None:
    for team, y in FORT_Y.items():
        me.data.flags[team] = x = me.random.choice(FORT_XS)
        me.spawn(flag, Piece(team, x, y), tags=["flag"])


def add_bots(me: Context[Match], _: Finished) -> None:
    teams = [it.team for it in everyone(me, "kid")]
    for team in HALVES:
        for place in range(teams.count(team), TEAM_SIZE):
            me.spawn(bot, new_kid(team, place, "Bot"), tags=["kid", "bot"])


def had_the_flag(me: Context[Match], fell: Fell) -> bool:
    return me.data.flags[fell.team] == fell.x


def award(me: Context[Match], fell: Fell) -> None:
    me.data.winner = "blue" if fell.team == "red" else "red"
    names = {it.nick for it in everyone(me, "player") if it.team == me.data.winner}
    me.send("clerk", Report(me.data.room, tuple(sorted(names))), room=BOARD)


class Over(State[Match]):
    def enter(self, me: Context[Match]) -> None:
        for it in everyone(me, "flag"):
            me.send(it.id, "lower")


referee = Chart("referee", Match, public=("seconds", "winner", "leaders"))
referee.add_state("empty")
for phase in ("waiting", "ready", "fighting"):
    referee.add_state(phase, Countdown)
referee.add_state("over", Over)
referee.add_transition(ANY, on=Standings, do=show_leaders)
referee.add_transition(
    "empty", when=lambda me: bool(everyone(me, "player")), do=ask_for_leaders, to="waiting"
)
referee.add_transition("waiting", when=lambda me: not everyone(me, "player"), to="empty")
referee.add_transition(
    "waiting",
    when=lambda me: len(everyone(me, "player")) == 2 * TEAM_SIZE,
    do=hide_flags,
    to="ready",
)
referee.add_transition("waiting", on=(Finished, "start"), do=hide_flags, to="ready")
referee.add_transition("ready", on=Finished, do=add_bots, to="fighting")
referee.add_transition("fighting", on=Fell, when=had_the_flag, do=award, to="over")
referee.add_transition("fighting", on=Finished, to="over")


# The leaderboard


@attrs.define
class Board:
    wins: dict[str, int] = attrs.Factory(dict)


def record(me: Context[Board], report: Report) -> None:
    wins = me.data.wins
    for nick in report.winners:
        wins[nick] = wins.pop(nick, 0) + 1
    # Forget whoever won longest ago. Dropping the lowest would shut newcomers out for good.
    me.data.wins = dict(list(wins.items())[-REMEMBERED:])
    leaders = sorted(me.data.wins.items(), key=lambda entry: -entry[1])[:SHOWN]
    # The page reads this from its match, because `seats` would limit the board's viewers too.
    me.send("referee", Standings(tuple(leaders)), room=report.room)


clerk = Chart("clerk", Board)
clerk.add_state("counting")
clerk.add_transition(ANY, on=Report, do=record)


# The server


def setup(world: World, room: str) -> None:
    if room == BOARD:
        world.spawn(clerk, name="clerk")
        return
    world.spawn(referee, Match(room), name="referee")
    for team, y in FORT_Y.items():
        for x in FORT_XS:
            world.spawn(fort, Fort(team, x, y, world.params["fort_hp"]), tags=["fort"])


def join(world: World, player: Player) -> ActorRef[Kid]:
    if player.room == BOARD:
        raise Refused("The leaderboard takes no players.")
    if world["referee"].state not in ("empty", "waiting"):
        raise Refused("This match has begun.")
    teams = [ref.data.team for ref in world.actors("player")]
    team = min(HALVES, key=teams.count)
    nick = "".join(filter(str.isprintable, str(player.options.get("nick", "")))).strip()[:12]
    data = new_kid(team, teams.count(team), nick or "Anonymous")
    return world.spawn(kid, data, tags=["kid", "player"])


def visible(viewer: View, other: View) -> bool:
    return "flag" not in other.tags or other.team == viewer.team


def make_game(**params: float) -> Game:
    return Game(
        setup,
        charts=[ball, fort, flag, kid, bot, referee, clerk],
        join=join,
        accepts=[Steer, Walk, Throw, "start"],
        seats=2 * TEAM_SIZE,
        feed={"visible": visible},
        keep_open="flag",  # Flags stand from the start of a match to its end.
        params=PARAMS | params,
        static=Path(__file__).with_name("page"),
        store="snowballs.db",
    )


game = make_game()
