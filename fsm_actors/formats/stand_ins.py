"""What takes the place of an included chart that is not at hand, so that its host can be checked.

It has whichever states the host names, and an event such as `fight.lost` leads to each.
"""

from typing import Any

from ..chart.declarations import ANY, Definition, RowDeclaration, StateDeclaration
from ..chart.keys import KeyMap
from ..chart.plan import Node
from ..chart.state import State


class Unbound(State[Any]):
    """Marks the states of a stand-in."""

    __slots__ = ()
    captions = ()


def stand_in(place: str, name: str) -> Definition:
    state = StateDeclaration(place=place, key="unbound", behavior=Unbound)
    return Definition(place=place, name=name, states=KeyMap([(state.key, state)]))


def state_beside(
    known: StateDeclaration, key: str, final: bool
) -> tuple[StateDeclaration, RowDeclaration]:
    """A further state for the stand-in that `known` is in, and the row that leads to it."""
    state = StateDeclaration(
        place=known.place,
        key=key,
        behavior=Unbound,
        final=final,
        parent=known.parent,
        aliases=tuple((scope, key.removeprefix(f"{scope}.")) for scope, _ in known.aliases),
    )
    return state, RowDeclaration(place=known.place, source=ANY, on=key, to=key, scope=known.parent)


def is_in_stand_in(node: Node) -> bool:
    return node.behavior is Unbound
