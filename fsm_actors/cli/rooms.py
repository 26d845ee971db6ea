"""`fsm-actors rooms`."""

import contextlib
import datetime
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs
import click

from ..errors import WorldBusy, suggest
from ..rooms.catalogue import RoomInfo, back_up, list_rooms, read_room
from ..rooms.database import Connection, Database, unescape
from ..rooms.dialects import dialect_for
from ..values.files import Document, write_save
from ..world.saving import KIND
from .problems import explained

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


class _Commands(click.Group):
    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in self.commands:  # Click would echo it, and it may hold a password.
            ctx.fail(f"Give STORE, and then one of {', '.join(self.commands)}.")
        return super().resolve_command(ctx, args)


@click.group(cls=_Commands)
@click.argument("store")
@click.pass_context
def rooms(context: click.Context, store: str) -> None:
    """Look after the rooms in STORE: an SQLite file, or a postgresql:// address.

    It needs none of the game's code, and is safe while servers run. Only `delete` writes to STORE.
    """
    context.obj = store


@rooms.command("list")
@_json_option
@click.pass_obj
def list_(store: str, as_json: bool) -> None:
    """List the rooms, as of their last commits."""
    with _reading(store) as sql:
        found = list_rooms(sql)
    if as_json:
        return _print_json([attrs.asdict(room) for room in found])
    lines = [
        [
            room.name,
            room.updated and f"{room.updated:%Y-%m-%d %H:%M:%S}",
            room.tick,
            room.actors,
            room.size,
            room.owner or "closed",
        ]
        for room in found
    ]
    _print_table(["room", "updated (UTC)", "tick", "actors", "bytes", "open at"], lines)


@rooms.command()
@click.argument("room")
@_json_option
@click.pass_obj
def show(store: str, room: str, as_json: bool) -> None:
    """Show a room's actors, with their states and data. As JSON it is the whole save."""
    save = _read(store, room)
    if as_json:
        return _print_json(save)
    world = save["world"]
    click.echo(f"Tick {world['tick']:,}, at {world['tick_rate']:g} a second.")
    for title, part in ("Parameters", world.get("params")), ("Metadata", save["metadata"]):
        if part:
            click.echo(f"{title}: {_printable(_plainly(part))}")
    lines = [
        [actor["id"]["$id"], actor["name"], actor["chart"], _states(actor), _plainly(actor["data"])]
        for actor in save["actors"]
        if "reason" not in actor
    ]
    _print_table(["id", "name", "chart", "states", "data"], lines)


@rooms.command()
@click.argument("room")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@_json_option
@click.pass_obj
def export(store: str, room: str, file: Path, as_json: bool) -> None:
    """Write a room as a save, for open_world(restore=FILE) or --resume."""
    save = _read(store, room)
    with explained():
        if file.exists() and file.stat().st_size:
            with file.open("rb") as old:
                if KIND.encode() not in old.read(40):
                    raise ValueError(f"{file} is there already, and is no save. Name another file.")
        head: Document = {p: save[p] for p in ("metadata", "world", "charts") if p in save}
        write_save(file, KIND, head, save["actors"])
    tick = save["world"]["tick"]
    _report(as_json, {"file": str(file), "tick": tick}, f"Wrote {file}, as of tick {tick:,}.")


@rooms.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@_json_option
@click.pass_obj
def backup(store: str, file: Path, as_json: bool) -> None:
    """Copy one moment of the whole store into a new SQLite file, which is itself a store."""
    with _reading(store) as sql:
        count = back_up(sql, file)
    _report(as_json, {"file": str(file), "rooms": count}, f"Wrote {file}. Rooms: {count:,}.")


def _age(_: object, __: object, text: str | None) -> datetime.timedelta | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([smhdw])", text)):
        raise click.BadParameter("Give a number and one of s, m, h, d or w, as in 7d.")
    return datetime.timedelta(**{_UNITS[found[2]]: float(found[1])})


@rooms.command()
@click.argument("names", metavar="[ROOM]...", nargs=-1)
@click.option(
    "--older-than",
    "age",
    callback=_age,
    metavar="AGE",
    help="Only closed rooms whose last commit is older, as in 7d. With no ROOM, all such.",
)
@_json_option
@click.pass_obj
def delete(store: str, names: tuple[str], age: datetime.timedelta | None, as_json: bool) -> None:
    """Delete closed rooms for good, with the mail that waits for them."""
    if not names and age is None:
        raise click.UsageError("Name the rooms to delete, or pass --older-than.")
    with _reading(store) as sql:
        known = {room.name: room for room in list_rooms(sql)}
        waiting = (
            sql.select("SELECT DISTINCT world FROM fsm_actors_mail") if sql.version > 1 else []
        )
    for (world,) in waiting:  # A room that failed to open may exist only as mail.
        known.setdefault(name := unescape(world), RoomInfo(name, None, None, None, 0, None))
    for name in set(names) - set(known):
        raise _no_room(name, known)

    def is_old(room: RoomInfo) -> bool:
        now = datetime.datetime.now(datetime.UTC)
        return age is None or bool(room.updated and not room.owner and now - room.updated > age)

    deleted, refusals = [], []
    with explained(), contextlib.closing(database := Database(dialect_for(store), None)):
        for name in filter(lambda name: is_old(known[name]), dict.fromkeys(names or known)):
            try:
                if database.delete(name, known[name].updated if age else None):
                    deleted.append(name)
            except WorldBusy as error:
                refusals.append(f"{error} It was not deleted.")
    lines = [f"Deleted {_printable(name)}." for name in deleted] or ["Deleted nothing."]
    _report(as_json, {"deleted": deleted}, "\n".join(lines))
    if refusals:
        raise click.ClickException("\n".join(refusals))


@contextlib.contextmanager
def _reading(store: str) -> Iterator[Connection]:
    with explained(), contextlib.closing(sql := Connection(dialect_for(store), read_only=True)):
        sql.open()
        if not sql.version:
            raise ValueError(f"{sql.title} is no store: it has no tables of fsm_actors.")
        yield sql


def _read(store: str, room: str) -> Document:
    with _reading(store) as sql:
        if (save := read_room(sql, room)) is None:
            raise _no_room(room, [each.name for each in list_rooms(sql)])
        return save


def _no_room(name: str, known: Any) -> click.ClickException:
    return click.ClickException(f"There is no room {name!r}. {suggest(name, known)}")


def _states(actor: Document) -> str:
    states = actor["states"]
    return ", ".join(dict(states["$dict"]) if "$dict" in states else states)


def _plainly(tree: Any) -> str:
    """Formats a value's JSON tree much as Python would print the value."""
    if isinstance(tree, list):
        items = [item for item in tree if not (isinstance(item, dict) and "$shared" in item)]
        return f"[{', '.join(map(_plainly, items))}]"
    if not isinstance(tree, dict):
        return repr(tree)
    fields = {name: part for name, part in tree.items() if name != "$same"}
    if "$enum" in fields:
        return f"{fields['$enum'].rpartition(':')[2]}.{fields.get('name', fields.get('names'))}"
    if name := fields.pop("$", "").rpartition(":")[2]:
        return f"{name}({', '.join(f'{key}={_plainly(part)}' for key, part in fields.items())})"
    if "$tuple" in fields:
        return f"({_plainly(fields['$tuple'])[1:-1]})"
    if "$dict" in fields:
        pairs = (f"{_plainly(key)}: {_plainly(part)}" for key, part in fields["$dict"])
        return "{" + ", ".join(pairs) + "}"
    if tag := next((key for key in fields if key.startswith("$")), None):
        return f"{tag[1:]}({_plainly(fields[tag]):.200})"
    return "{" + ", ".join(f"{key!r}: {_plainly(part)}" for key, part in fields.items()) + "}"


def _printable(text: str) -> str:
    """Players name rooms and actors, so a name must not be able to steer the terminal."""
    return text if text.isprintable() else repr(text)


def _print_table(titles: list[str], lines: list[list[Any]]) -> None:
    def cell(value: object) -> str:
        return f"{value:,}" if isinstance(value, int) else _printable(str(value or "-"))

    table = [titles, *([cell(value) for value in line] for line in lines)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    widths[-1] = 0
    for line in table:
        click.echo("  ".join(map(str.ljust, line, widths)))


def _print_json(value: object) -> None:
    click.echo(json.dumps(value, default=datetime.datetime.isoformat))


def _report(as_json: bool, result: Document, text: str) -> None:
    _print_json(result) if as_json else click.echo(text)
