"""The game's server, with two more inputs by which a test sets a scene."""

import json
import sys

import attrs
from processes import EXAMPLES

sys.path.insert(0, str(EXAMPLES / "game_server"))

import heroes
import players
import server
from monsters import Hit

from fsm_actors import ANY


@attrs.frozen
class Warp:
    x: int
    y: int


def parse_input(text, honest=players.parse_input):
    if not (text or "").startswith('{"cheat"'):
        return honest(text)
    kind, *fields = json.loads(text)["cheat"]
    return {"warp": Warp, "hit": Hit}[kind](*fields)


heroes.hero.add_transition(ANY, on=Warp, do=lambda me, to: me.move_to((to.x, to.y)))
players.parse_input = parse_input
server.main()
