"""`me.params`: a world's constants."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NoReturn

from ..errors import suggest


class _Params(dict[str, Any]):
    def __missing__(self, name: str) -> NoReturn:
        hint = f" {suggest(name, self)}" if self else ""
        raise KeyError(
            f"There is no parameter {name!r}.{hint} Parameters come from open_world(params=...), "
            "or are those of a scenario's setup that are immutable and can be saved."
        )


def read_only(params: Mapping[str, Any]) -> Mapping[str, Any]:
    return MappingProxyType(_Params(params))


NO_PARAMS = read_only({})
