"""Unpacks the tiles of a layer: numbers, CSV, or base64 with any of Tiled's compressions."""

import array
import base64
import sys
import zlib

import numpy as np
from numpy.typing import NDArray

from ...extras import import_extra
from .fields import quote
from .limits import MAX_NUMBER

# A gid is a tile's number among all of a map's tilesets, or 0 for no tile. Its top four bits say
# how it is flipped or turned.
GID_MASK = 0x0FFFFFFF


def unpack(data: object, encoding: str, compression: str, count: int) -> NDArray[np.uint32]:
    """Exactly `count` gids, row by row, without their flip bits."""
    if encoding not in ("", "csv", "base64"):
        raise ValueError(f"the encoding {quote(encoding)} is unknown. Use csv or base64.")
    if encoding == "base64" and isinstance(data, str):
        gids = _from_base64(data, compression, count)
    else:
        gids = _from_numbers(data, count)
    return gids & np.uint32(GID_MASK)


def _check_count(found: int, count: int) -> None:
    if found != count:
        amount = "more" if found > count else f"{found:,}"
        raise ValueError(f"its size calls for {count:,} tiles, but its data holds {amount}.")


def _from_numbers(data: object, count: int) -> NDArray[np.uint32]:
    if isinstance(data, str):
        data = data.removesuffix(",").split(",", count) if data else []
    if not isinstance(data, list):
        raise ValueError(f"its data is {quote(data)}, not a list of tiles.")
    _check_count(len(data), count)
    try:
        numbers = np.asarray(array.array("d", map(float, data)))
    except (OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"a tile is not a number ({error!s:.100}).") from None
    if not (valid := (abs(numbers) < MAX_NUMBER) & (numbers == numbers.round())).all():
        raise ValueError(f"{quote(data[valid.argmin()])} is not the number of a tile.")
    # Some tools write a flipped tile as a negative number, with the same 32 bits.
    return numbers.astype(np.int64).astype(np.uint32)


def _from_base64(text: str, compression: str, count: int) -> NDArray[np.uint32]:
    try:
        data = base64.b64decode(text)
    except ValueError:
        raise ValueError("its data is not valid base64.") from None
    if compression:
        data = _decompress(data, compression, 4 * count)
    _check_count(len(data) // 4 if len(data) <= 4 * count else count + 1, count)
    return np.frombuffer(data, "<u4")


def _decompress(data: bytes, compression: str, size: int) -> bytes:
    """Stops one byte past `size`, however much the data would give."""
    if compression == "zstd":
        module = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
        zstd = import_extra(module, "maps", "A map packed with Zstandard")
        stream, failure = zstd.ZstdDecompressor(), zstd.ZstdError
    elif compression in ("zlib", "gzip"):
        stream, failure = zlib.decompressobj(32 + zlib.MAX_WBITS), zlib.error  # either header
    else:
        raise ValueError(
            f"the compression {quote(compression)} is unknown. Use zlib, gzip or zstd."
        )
    try:
        unpacked: bytes = stream.decompress(data, size + 1)
    except failure as error:
        raise ValueError(f"its {compression} data is damaged ({error}).") from None
    if len(unpacked) <= size and not stream.eof:
        raise ValueError(f"its {compression} data is cut short.")
    return unpacked
