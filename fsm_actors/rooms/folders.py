"""A folder of saves, from which rooms are imported into a store."""

from __future__ import annotations

import re
from collections.abc import Iterable
from hashlib import blake2b
from pathlib import Path

_LONGEST_STEM = 200


def file_of(folder: Path | None, room: str) -> Path | None:
    path = folder and folder / _file_name(room)
    return path if path and path.exists() else None


def count_others(folder: Path | None, rooms: Iterable[str]) -> int:
    """How many rooms it has besides those."""
    files = {path.name for path in folder.glob("world-*.json")} if folder else set()
    return len(files.difference(map(_file_name, rooms)))


def _file_name(room: str) -> str:
    """Distinct for each name, also where case is ignored, and never a path or a device."""
    encoded = room.encode(errors="surrogatepass")
    stem = re.sub(rb"[^a-z0-9_-]", lambda m: b"%%%02x" % m[0][0], encoded).decode()
    if len(stem) > _LONGEST_STEM:  # A Chinese character takes nine. No other stem has a dot.
        stem = f"{stem[:90]}.{blake2b(encoded, digest_size=16).hexdigest()}"
    return f"world-{stem}.json"
