"""A hash over plain values."""

import json
from collections.abc import Iterable, Mapping
from hashlib import blake2b

from .plain import NotPlain, encode_fields


def digest(parts: Iterable[tuple[str, Mapping[str, object]]]) -> str:
    """32 hex digits. Each part comes with the name to blame if a value in it is not plain."""
    hasher = blake2b(digest_size=16)
    for owner, fields in parts:
        try:
            tree = encode_fields(fields.items())
        except NotPlain as error:
            raise error.located(owner) from None
        hasher.update(json.dumps(tree).encode())
    return hasher.hexdigest()
