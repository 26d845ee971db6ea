"""How a tree says that several paths lead to one object.

The object's tree is marked with a number, and is repeated at each place. So that a file grows in
step with its world, a long tree is written once, and the other places hold `{"$ref": number}`.
"""

from typing import Any, NamedTuple


class Extent(NamedTuple):
    length: int  # its JSON has at least this many characters
    height: int


class Extents:
    """Measures trees as if all their repeats were written out, but visits each part once."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[object, Extent]] = {}  # the tree is kept, to keep its id

    def of(self, tree: Any) -> Extent:
        if known := self._known.get(id(tree)):
            return known[1]
        length, height = 2 + 2 * len(tree), 0
        for part in tree if type(tree) is list else (*tree, *tree.values()):
            if type(part) is str:
                length += len(part)
            elif type(part) is list or type(part) is dict:
                inner = self.of(part)
                length, height = length + inner.length, max(height, inner.height)
        self._known[id(tree)] = tree, (extent := Extent(length, height + 1))
        return extent


def mark_of(tree: Any) -> int | None:
    if type(tree) is dict:
        return tree.get("$same")
    return tree[0].get("$shared") if tree and type(tree[0]) is dict else None


def put_mark(tree: Any, number: int) -> None:
    if type(tree) is dict:
        tree["$same"] = number
    else:
        tree.insert(0, {"$shared": number})


class Reference(int):
    """The number in a `$ref`, which also knows the tree that it stands for."""

    tree: object = None


def bind_references(root: object) -> None:
    """Ties each `$ref` to its tree, to survive a migration that moves or drops the tree."""
    marked: dict[int | None, object] = {}
    references = []
    queue: list[Any] = [root]
    while queue:
        if type(tree := queue.pop()) is dict and "$ref" in tree:
            references.append(tree)
        elif type(tree) is dict or type(tree) is list:
            marked.setdefault(mark_of(tree), tree)
            queue += reversed(tree.values() if isinstance(tree, dict) else tree)
    for tree in references:
        tree["$ref"] = reference = Reference(tree["$ref"])
        reference.tree = marked.get(reference)
