"""Save files: one JSON document with a format, a version and a checksum, written atomically."""

import ast
import contextlib
import io
import json
import os
import platform
import re
import secrets
import sys
from collections.abc import Callable, Iterable, Iterator
from hashlib import blake2b
from pathlib import Path
from typing import IO, Any, TypeAlias

from ..chart.events import Key
from ..chart.names import key_name
from ..errors import check_count
from .errors import SaveError, reading
from .file_kinds import other_kind
from .plain import bind_references

if sys.platform != "win32":
    import fcntl

FilePath: TypeAlias = str | os.PathLike[str]
Document: TypeAlias = dict[str, Any]
Migrate: TypeAlias = Callable[[Document], Document | None]

VERSION = 3

to_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode


def header_of(kind: str) -> Document:
    return {"format": f"fsm_actors {kind}", "version": VERSION, "python": platform.python_version()}


def write_save(path: FilePath, kind: str, head: Document, actors: Iterable[Document]) -> None:
    write_text(path, save_text(kind, head, actors))


def write_text(path: FilePath, pieces: Iterable[str]) -> None:
    with replacing(path) as file:
        file.writelines(pieces)


def save_text(kind: str, head: Document, actors: Iterable[Document]) -> Iterator[str]:
    """The text of a save, in pieces. Each actor has a line, so that files can be compared."""
    start = to_json(header_of(kind) | head)
    checksum = blake2b(start.encode(), digest_size=16)
    yield f'{start[:-1]},"actors":['
    separator = "\n"
    for actor in actors:
        line = to_json(actor)
        checksum.update(line.encode())
        yield separator + line
        separator = ",\n"
    yield _ending(checksum.hexdigest())


def _ending(checksum: str) -> str:
    return f'\n],"checksum":"{checksum}"}}\n'


def read_save(path: FilePath, kind: str, migrate: Migrate | None = None) -> Document:
    return parse_save(Path(path).read_bytes(), path, kind, migrate)


def parse_save(
    content: bytes, path: FilePath, kind: str, migrate: Migrate | None = None
) -> Document:
    with reading(os.fspath(path)):
        _refuse_other_kinds(content)
        try:
            document = json.loads(content)
        except json.JSONDecodeError as error:
            with contextlib.suppress(json.JSONDecodeError):
                check_header(json.loads(error.doc.partition("\n")[0]), kind)
            raise SaveError(
                f"it is damaged or cut off at line {error.lineno}, column {error.colno}, "
                "or is not a save."
            ) from None
        check_header(document, kind)
        is_edited = document["checksum"] is None
        if (expected := document.pop("checksum")) is not None:
            _verify(document, content, expected)
        if is_edited and migrate is None:
            _bind_references(document)
    return migrated(document, migrate)


def migrated(document: Document, migrate: Migrate | None) -> Document:
    if migrate is None:
        return document
    with reading("the save"):
        _bind_references(document)
    return document if (result := migrate(document)) is None else result


def _bind_references(document: Document) -> None:
    for part in (document.get("world"), *document["actors"]):
        bind_references(part)


def read_lines(path: FilePath) -> list[str]:
    """A recording's lines, in any encoding that `json.loads` takes. The last may be cut off."""
    content = Path(path).read_bytes()
    with reading(os.fspath(path)):
        _refuse_other_kinds(content)
        return io.StringIO(content.decode(json.detect_encoding(content)), None).readlines()


def _refuse_other_kinds(content: bytes) -> None:
    """Raise for another program's file. This library's own are left to `check_header`."""
    is_ours = b'"fsm_actors ' in content and b"\0" not in content[:100]  # A store holds saves.
    if not is_ours and (other := other_kind(content)):
        raise SaveError(other)


def check_header(document: Any, kind: str) -> None:
    found = document.get("format") if isinstance(document, dict) else None
    if found != f"fsm_actors {kind}":
        actual = f" It is an {found}." if str(found).startswith("fsm_actors ") else ""
        raise SaveError(f"it is not an fsm_actors {kind}.{actual}")
    if check_count(document["version"], "version", least=1) > VERSION:
        raise SaveError(
            f"it has format version {document['version']!r}, and this release reads up to "
            f"{VERSION}. Upgrade fsm_actors."
        )


def _verify(document: Document, content: bytes, expected: str) -> None:
    def as_written() -> Iterator[bytes]:
        head, *lines = content.removesuffix(_ending(expected).encode()).split(b"\n")
        yield head.removesuffix(b',"actors":[') + b"}"
        yield from (line.removesuffix(b",") for line in lines)

    def written_anew() -> Iterator[bytes]:
        """Slower, but accepts a file that was only reformatted."""
        head = {name: value for name, value in document.items() if name != "actors"}
        return (to_json(part).encode() for part in (head, *document["actors"]))

    for parts in as_written, written_anew:
        if blake2b(b"".join(parts()), digest_size=16).hexdigest() == expected:
            break
    else:
        raise SaveError(
            "it is damaged: its contents do not match its checksum. "
            'If you edited it on purpose, set "checksum" to null.'
        )


# Help for the `migrate` functions that users write.


# Matches the lists in a transition's name: "from ['a', 'b'] on Damage to ['c']".
_LIST_OF_STATES = re.compile(
    r"""\b(from|to) (\[(?:(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?:, )?)*\])"""
)


def rename_state(save: Document, chart: str, old: Key, new: Key) -> None:
    """For a `migrate` function: rename the state `old` of `chart` to `new`, in place.

    `save` is the JSON that `migrate` was given, and `chart` is a chart's name. The state is renamed
    wherever that chart's actors mention it, as in their history and timers, and in the count of
    those that ended there. A name that does not occur is ignored.
    """
    before, after = key_name(old), key_name(new)

    def name(key: Any) -> Any:
        return after if key == before else key

    def in_list(found: re.Match[str]) -> str:
        keys = list(map(name, ast.literal_eval(found[2])))
        return f"{found[1]} {sorted(keys) if found[1] == 'from' else keys}"

    def row(text: str) -> str:
        return _LIST_OF_STATES.sub(in_list, text) if text.startswith("from ") else text

    def in_rows(owner: Document) -> None:
        for part in owner.keys() & {"timers", "clocks", "cooldowns"}:
            _rename_keys(owner, part, row)

    for entry in save.get("world", {}).get("ended", ()):
        entry[1] = name(entry[1]) if entry[0] == chart else entry[1]
    for entry in save.get("charts", {}).get(chart, ()):
        entry[:2] = map(row, entry[:2])
    for actor in save["actors"]:
        if actor["chart"] != chart:
            continue
        in_rows(actor)
        for owner in (actor, *actor.get("suspended", ())):
            for visit in _rename_keys(owner, "states", name) if "states" in owner else ():
                visit["previous"] = name(visit["previous"])
                visit["way_back"] = list(map(name, visit["way_back"]))
                in_rows(visit)
        for entry in (*actor.get("postponed", ()), *actor.get("suspended", ())):
            entry.update({part: name(entry[part]) for part in entry.keys() & {"by", "under"}})
        shown = actor["shown"]["states"] if isinstance(actor.get("shown"), dict) else []
        lists = actor.get("tasks", []), actor.get("spawn_state", []), shown
        for names in (*actor.get("history", ()), *lists):
            names[:] = map(name, names)


def _rename_keys(owner: Document, part: str, rename: Callable[[str], str]) -> list[Any]:
    """Rename the keys of `owner[part]`, and return its values.

    A dict with a key that starts with $ is stored as a list of pairs.
    """
    pairs = [[rename(key), value] for key, value in owner[part].get("$dict") or owner[part].items()]
    is_awkward = any(key.startswith("$") for key, _ in pairs)
    owner[part] = {"$dict": pairs} if is_awkward else dict(pairs)
    return [value for _, value in pairs]


# Replaces a file so that a kill or a power cut leaves the old one or the new one, whole.


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[str]]:
    """A text file that takes the place of `path` only once it is whole and on the disk."""
    target = Path(os.path.realpath(path))
    try:
        # A device or a pipe is written to directly, and never replaced.
        is_special = target.exists() and not target.is_file()
        with _open(target, "w") if is_special else _draft_of(target) as file:
            yield file
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None


def _open(path: Path, mode: str) -> IO[str]:
    return open(path, mode, encoding="utf-8", newline="")


@contextlib.contextmanager
def _draft_of(target: Path) -> Iterator[IO[str]]:
    _remove_abandoned_drafts(target)
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        with _open(draft, "x") as file:
            _claim(file)
            yield file
            file.flush()
            os.fsync(file.fileno())
            with contextlib.suppress(FileNotFoundError):
                draft.chmod(target.stat().st_mode)
            if sys.platform == "win32":  # which cannot rename an open file
                file.close()
            draft.replace(target)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
    _sync_folder(target.parent)


def _claim(file: IO[Any]) -> bool:
    """Locks the file until it is closed or the process dies. False if another writer has it."""
    if sys.platform != "win32":  # where an open file cannot be removed anyway
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:  # Any other error is from a file system without locks.
            return not isinstance(error, BlockingIOError)
    return True


def _remove_abandoned_drafts(target: Path) -> None:
    """Removes the drafts left by processes that were killed while they wrote `target`."""
    is_draft = re.compile(rf"\.{re.escape(target.name)}\.[0-9a-f]{{8}}\.tmp").fullmatch
    with contextlib.suppress(OSError):
        for name in filter(is_draft, os.listdir(target.parent)):
            with contextlib.suppress(OSError):
                with open(target.with_name(name), "rb") as file:
                    is_abandoned = _claim(file)
                if is_abandoned:
                    target.with_name(name).unlink()


def _sync_folder(folder: Path) -> None:
    """The new name is on the disk only once its folder is. Not every system can do this."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
