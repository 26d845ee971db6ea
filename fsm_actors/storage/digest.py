"""A hash over plain values."""

import json
from collections.abc import Iterable, Mapping
from hashlib import blake2b

from .plain import encode_owned


def digest(parts: Iterable[tuple[str, Mapping[str, object]]]) -> str:
    """32 hex digits. Each part comes with the name to blame if a value in it is not plain."""
    hasher = blake2b(digest_size=16)
    for owner, fields in parts:
        hasher.update(json.dumps(encode_owned(owner, fields)).encode())
    return hasher.hexdigest()
