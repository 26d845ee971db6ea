"""The base class for a state's behavior, and checks of what users derive from it."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic

from ..errors import ChartError
from .annotations import check_function, signature_of

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    from ..kernel.context import Context

    Data_contra = TypeVar("Data_contra", contravariant=True, default=Any)
else:
    from typing import TypeVar

    Data_contra = TypeVar("Data_contra", contravariant=True)

_HOOKS = {"enter": ("me",), "update": ("me", "dt"), "exit": ("me",)}
# What other libraries call the hooks: on_enter, OnEntry, UpdateState.
_LIKE_A_HOOK = re.compile(r"(?:on_?)?(enter|entry|update|exit)(?:_?state)?", re.IGNORECASE)


class State(Generic[Data_contra]):
    """What a state does. Override any of the hooks; each visit gets a new instance."""

    __slots__ = ()

    def enter(self, me: Context[Data_contra]) -> None:
        """Called when the visit begins."""

    def update(self, me: Context[Data_contra], dt: float) -> None:
        """Called every tick, of `dt` seconds. Without an override, the actor can sleep."""

    def exit(self, me: Context[Data_contra]) -> None:
        """Called when the visit ends, for whatever reason, if `enter` returned."""

    def suspend(self, me: Context[Data_contra]) -> None:
        """Called in place of `exit` when a transition with `suspend=True` leaves the state."""

    def resume(self, me: Context[Data_contra]) -> None:
        """Called in place of `enter` when a transition `to=RESUME` returns to the state."""


def check_behavior(behavior: Callable[[], State[Any]]) -> None:
    if isinstance(behavior, State):
        name = type(behavior).__name__
        raise ChartError(
            f"behavior is an instance, but each visit needs a new one. "
            f"Pass the class, {name}, or a factory: lambda: {name}(...)."
        )
    if inspect.isfunction(behavior) and "me" in _required(behavior):
        raise ChartError(
            "behavior is a function of me, but hooks are methods. "
            "Make it the enter, update or exit of a State subclass, and pass the class."
        )
    check_function(behavior, "behavior", ())
    if isinstance(behavior, type):
        has_update(behavior)


@functools.lru_cache(maxsize=1024)
def has_update(cls: type) -> bool:
    """Whether visits with this behavior need ticks. Checks the class the first time."""
    if not issubclass(cls, State):
        raise ChartError(f"behavior makes a {cls.__name__}. Make it a subclass of State.")
    for hook, parameters in _HOOKS.items():
        takes_self = inspect.isfunction(inspect.getattr_static(cls, hook))
        expected = ("self", *parameters) if takes_self else parameters
        check_function(getattr(cls, hook), f"{cls.__name__}.{hook}", expected)
    _check_hook_names(cls)
    return cls.update is not State.update


def _required(function: Callable[..., object]) -> list[str]:
    parameters = signature_of(function, follow_wrapped=False).parameters
    return [name for name, each in parameters.items() if each.default is each.empty]


def _check_hook_names(cls: type) -> None:
    for name in dir(cls):
        found = name not in _HOOKS and _LIKE_A_HOOK.fullmatch(name)
        if found and inspect.isfunction(inspect.getattr_static(cls, name)):
            hook = found[1].lower().replace("entry", "enter")
            if getattr(cls, hook) is getattr(State, hook):
                raise ChartError(
                    f"{cls.__name__}.{name} is not a hook, so the machine would never call it. "
                    f"Rename it to {hook} or, if your own code calls it, to _{name}."
                )
