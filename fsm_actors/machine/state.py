"""The base class for a state's behavior."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Generic

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    from .context import Context

    Data_contra = TypeVar("Data_contra", contravariant=True, default=Any)
else:
    from typing import TypeVar

    Data_contra = TypeVar("Data_contra", contravariant=True)


class State(Generic[Data_contra]):
    """What a state does. Override any of the hooks; each visit gets a new instance."""

    __slots__ = ()

    def enter(self, me: Context[Data_contra]) -> None:
        """Called when the visit begins."""

    def update(self, me: Context[Data_contra], dt: float) -> None:
        """Called every tick. A state that does not override it lets its actor sleep."""

    def exit(self, me: Context[Data_contra]) -> None:
        """Called when the visit ends, for whatever reason, if `enter` returned."""
