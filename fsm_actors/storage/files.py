"""Save files: one JSON document with a format, a version and a checksum, written atomically."""

import contextlib
import json
import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from hashlib import blake2b
from pathlib import Path
from typing import IO, Any, TypeAlias

from ..errors import check_count
from .errors import SaveError, reading

FilePath: TypeAlias = str | os.PathLike[str]
Document: TypeAlias = dict[str, Any]
Migrate: TypeAlias = Callable[[Document], Document | None]

VERSION = 1

to_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode


@contextlib.contextmanager
def replacing(path: FilePath) -> Iterator[IO[str]]:
    """A text file that takes the place of `path` only once it is whole and on the disk."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():  # A device or a pipe must stay what it is.
        with _named(path), open(target, "w", encoding="utf-8", newline="") as file:
            yield file
        return
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        with open(draft, "x", encoding="utf-8", newline="") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        with contextlib.suppress(FileNotFoundError):
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


@contextlib.contextmanager
def _named(path: FilePath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None


def write_save(path: FilePath, kind: str, head: Document, actors: Iterable[Document]) -> None:
    """An actor to a line, so that the file can be read, searched and compared."""
    start = to_json({"format": f"fsm_actors {kind}", "version": VERSION, **head})
    checksum = blake2b(start.encode(), digest_size=16)
    with replacing(path) as file:
        file.write(f'{start[:-1]},"actors":[')
        separator = "\n"
        for actor in actors:
            line = to_json(actor)
            checksum.update(line.encode())
            file.write(separator + line)
            separator = ",\n"
        file.write(f'\n],"checksum":"{checksum.hexdigest()}"}}\n')


def read_save(path: FilePath, kind: str, migrate: Migrate | None = None) -> Document:
    text = read_text(path)
    with reading(os.fspath(path)):
        try:
            document = json.loads(text)
        except json.JSONDecodeError as error:
            with contextlib.suppress(json.JSONDecodeError):
                check_header(json.loads(text.partition("\n")[0]), kind)
            raise SaveError(
                f"it is damaged or cut off at line {error.lineno}, column {error.colno}, "
                "or is not a save."
            ) from None
        check_header(document, kind)
        _verify(document)
    migrated = migrate(document) if migrate else None
    return document if migrated is None else migrated


def read_text(path: FilePath) -> str:
    """Editors and shells re-encode files, so any Unicode encoding will do."""
    content = Path(path).read_bytes()
    return (
        content.decode(json.detect_encoding(content), errors="replace")
        .replace("\r\n", "\n")
        .replace("\r", "\n")
    )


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


def _verify(document: Document) -> None:
    if (expected := document.pop("checksum")) is None:
        return
    head = {name: value for name, value in document.items() if name != "actors"}
    checksum = blake2b(digest_size=16)
    for part in (head, *document["actors"]):
        checksum.update(to_json(part).encode())
    if checksum.hexdigest() != expected:
        raise SaveError(
            "it is damaged: its contents do not match its checksum. "
            'If you edited it on purpose, set "checksum" to null.'
        )
