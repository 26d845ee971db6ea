"""The dungeon's server, with more inputs by which a test sets a scene."""

import sys

import attrs
from processes import EXAMPLES

sys.path.insert(0, str(EXAMPLES / "game_server"))

from fsm_actors import ANY
from fsm_actors.cli import main

if __name__ == "__main__":
    main(["serve", __file__, "--inspect", *sys.argv[1:]])

import heroes
from monsters import Hit


@attrs.frozen
class Warp:
    x: int
    y: int


@attrs.frozen
class Give:
    item: str


def smite(me, _):
    for monster in me.nearby(1000, tag="monster"):
        me.send(monster.id, Hit(99, by=me.data.nick))


heroes.hero.add_transition(ANY, on=Warp, do=lambda me, to: me.move_to((to.x, to.y)))
heroes.hero.add_transition(ANY, on=Give, do=lambda me, gift: me.data.bag.append(gift.item))
heroes.hero.add_transition(ANY, on="smite", do=smite)
heroes.hero.add_transition(ANY, on="crash", do=lambda me, _: 1 / 0)
heroes.INPUTS += [Warp, Give, Hit, "smite", "crash", "give_up"]

from server import game  # noqa: E402, F401
