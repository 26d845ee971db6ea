"""Packs a set of active states into one small int, its *mask*.

Each state with children, unless they are regions, has a few bits for the number of the one that is
active. Siblings are never active together, so what is inside them shares the bits that follow,
while regions lie side by side. A mask thus grows with the states that are active at once, and not
with the chart. The lowest bit is the root's, so a machine that has not started has the mask 1.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .plan import Node


def allot_bits(node: Node, first: int = 1) -> int:
    """To all that is inside `node`, from the bit `first` on. Returns the first that is left."""
    free = first
    if node.parallel:
        for region in node.children:
            free = allot_bits(region, free)
    elif node.children:
        width = len(node.children).bit_length()
        node.shift, node.digits = first, (1 << width) - 1
        for number, child in enumerate(node.children, 1):
            child.code = number << first
            free = max(free, allot_bits(child, first + width))
    node.inner_bits = (1 << free - first) - 1 << first
    return free
