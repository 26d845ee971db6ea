"""One frame of the demo, in characters."""

from collections import Counter

from rich.console import Group
from rich.panel import Panel
from rich.text import Text

from ..demo.arena import FULL_HP, TEAMS
from ..world.world import World

_GLYPHS: dict[object, str] = {
    "patrol": "o",
    "alert": "!",
    "run": "r",
    "dash": "D",
    "attack": "X",
    "flee": "~",
    "rest": "z",
}
_COLORS = dict(zip(TEAMS, ("bright_red", "bright_blue"), strict=True))


def draw_battlefield(world: World, screen: tuple[int, int]) -> Group:
    columns, rows = max(screen[0] - 2, 1), max(screen[1] - 3, 1)
    views = [view for ref in world.actors() if (view := world.view(ref.id))]
    cells = {}
    for view in views:
        arena = world[view.id].data.arena
        column = round(view.x / arena[0] * (columns - 1))
        row = round(view.y / arena[1] * (rows - 1))
        cells[row * (columns + 1) + column] = view

    characters = list("\n".join([" " * columns] * rows))
    for offset, view in cells.items():
        characters[offset] = _GLYPHS[view.state]
    field = Text("".join(characters), no_wrap=True)
    for offset, view in cells.items():
        weight = "bold" if view.hp > FULL_HP / 2 else "dim"
        field.stylize(f"{weight} {_COLORS[view.team]}", offset, offset + 1)

    alive = Counter(view.team for view in views)
    score = Text("  ").join(Text(f"{team} {alive[team]}", _COLORS[team]) for team in TEAMS)
    legend = "  ".join(f"{glyph} {state}" for state, glyph in _GLYPHS.items())
    return Group(
        Panel(field, padding=0, title=score, subtitle=f"{world.now:.1f} s, seed {world.seed}"),
        Text(f" {legend}  (Ctrl-C ends)", "dim", no_wrap=True),
    )
