"""NumPy's arrays and scalars. NumPy is imported only to load a file that holds some."""

import base64
import sys
from typing import Any

from .errors import NotPlain, SaveError


def is_array_class(cls: type) -> bool:
    # A program that has not imported NumPy has no arrays.
    return cls is getattr(sys.modules.get("numpy"), "ndarray", None)


def is_scalar_class(cls: type) -> bool:
    return cls.__module__ == "numpy" and issubclass(cls, sys.modules["numpy"].generic)


def owner_of(array: Any) -> Any:
    """The array that owns the memory, which is `array` itself unless that is a view."""
    while isinstance(array.base, sys.modules["numpy"].ndarray):
        array = array.base
    return array


def is_constant_array(array: Any) -> bool:
    """Whether the array is read-only, and nothing else can write to its memory."""
    owner = owner_of(array)
    if array.flags.writeable or owner.flags.writeable or array.dtype.hasobject:
        return False
    memory = owner.base.obj if isinstance(owner.base, memoryview) else owner.base
    try:
        return memory is None or memoryview(memory).readonly
    except TypeError:  # Another library owns the memory, and may write to it.
        return False


def overlap(one: Any, other: Any) -> bool:
    return bool(sys.modules["numpy"].shares_memory(one, other))


def describe_dtype(dtype: Any) -> object:
    """The argument from which `numpy.dtype` rebuilds this dtype."""
    numpy = sys.modules["numpy"]
    if not _is_portable(dtype) or (dtype.names and numpy.dtype(dtype.descr) != dtype):
        raise NotPlain(f"has the dtype {dtype}, which is not plain")
    if dtype.names:
        return dtype.descr
    # C's `long` and `long long` may be of one size, and are still two types.
    return dtype.str if numpy.dtype(dtype.str).type is dtype.type else dtype.str[0] + dtype.char


def _is_portable(dtype: Any) -> bool:
    if dtype.names:
        return all(_is_portable(dtype[name].base) for name in dtype.names)
    return dtype.kind in "biufcmMSU" and dtype.char not in "gG"  # long doubles differ by machine


def array_bytes(array: Any) -> bytes:
    """The array's contents, little-endian and in C order."""
    return bytes(array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes())


def scalar_value(scalar: Any) -> object:
    if scalar.dtype.names:
        raise NotPlain("is one record of a NumPy array, which is not a plain value")
    return (scalar.astype("int64") if scalar.dtype.kind in "mM" else scalar).item()


def make_array(parts: dict[str, Any]) -> object:
    numpy = _import_numpy()
    dtype = numpy.dtype(parts["dtype"])
    flat = numpy.frombuffer(base64.b64decode(parts["data"], validate=True), dtype.newbyteorder("<"))
    array = flat.reshape(parts["shape"]).astype(dtype, order=parts["order"])
    array.flags.writeable = parts["writeable"]
    return array


def make_scalar(parts: list[Any]) -> object:
    numpy = _import_numpy()
    dtype, value = numpy.dtype(parts[0]), parts[1]
    return numpy.int64(value).view(dtype) if dtype.kind in "mM" else dtype.type(value)


def _import_numpy() -> Any:
    try:
        import numpy
    except ImportError:
        raise SaveError("it holds NumPy values. Install numpy.") from None
    return numpy
