"""How much one map may ask for, with all its tilesets and templates."""

MAX_DEPTH = 32
MAX_NUMBER = 2**32  # in pixels or tiles; Tiled itself counts in 32 bits


class Allowance:
    def __init__(self, most: int, what: str) -> None:
        self._left = most
        self._refusal = f"the map has over {most:,} {what}, which is the limit."

    def spend(self, amount: int) -> None:
        """Call it before the work, so that a refusal is quick."""
        self._left -= amount
        if self._left < 0:
            raise ValueError(self._refusal)


class Budget:
    def __init__(self) -> None:
        self.bytes = Allowance(64 * 2**20, "bytes in its files")
        self.tiles = Allowance(2**25, "tiles in all its layers, once unpacked")
        self.parts = Allowance(2_000_000, "elements, properties and points")
        self.layers = Allowance(10_000, "layers")
        self.objects = Allowance(100_000, "objects")
        self.drawing = Allowance(2**26, "cells under the shapes of its walls")


def deeper(depth: int) -> int:
    if depth >= MAX_DEPTH:
        raise ValueError(f"groups or properties are nested over {MAX_DEPTH} deep, the limit.")
    return depth + 1
