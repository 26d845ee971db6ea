"""Hashes over plain values."""

from collections.abc import Iterable, Mapping
from hashlib import blake2b

from .files import to_json
from .plain import encode_owned

# Raised whenever the same world would hash differently, so that old recordings still replay.
DIGEST_VERSION = 1


def hash_part(owner: str, fields: Mapping[str, object]) -> bytes:
    """`owner` is the name to blame if a value is not plain."""
    return blake2b(to_json(encode_owned(owner, fields)).encode(), digest_size=16).digest()


def combine(parts: Iterable[bytes]) -> str:
    return blake2b(b"".join(parts), digest_size=16).hexdigest()
