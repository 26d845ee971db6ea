"""Each level's keeper, who lays out a sword and a crown for the heroes who come next."""

import attrs
from levels import EVERYWHERE, level_of, places
from trade import Loot, loot, ogre_lives

from fsm_actors import Chart, Context

MOST_SWORDS = 20  # that lie free in a level


@attrs.define
class Keeper:
    made: dict[str, int] = attrs.Factory(dict)  # so that every item can be accounted for
    lacks_prize: bool = False


def restock(me: Context[Keeper]) -> None:
    for cell, item in places(level_of(me), "loot").items():
        floor = me.nearby(EVERYWHERE, tag="loot", at=cell)
        free = [each for each in floor if each.item == item and each.owner is None]
        here = [each for each in free if (each.x, each.y) == cell]
        if item == "sword" and not here and len(free) < MOST_SWORDS:
            make(me, Loot(*cell, item))
        elif item == "crown":
            me.data.lacks_prize = not any(each.is_prize for each in free)
            if me.data.lacks_prize and ogre_lives(me):
                if here:
                    me.send(here[0].id, "prize")
                else:
                    make(me, Loot(*cell, item, is_prize=True))


def make(me: Context[Keeper], thing: Loot) -> None:
    me.spawn(loot, thing, tags=["loot"])
    me.data.made[thing.item] = me.data.made.get(thing.item, 0) + 1


keeper = Chart("keeper", Keeper, public=("lacks_prize",))
keeper.add_state("keeping")
keeper.add_transition("keeping", every=3, do=restock)
