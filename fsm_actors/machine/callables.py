"""Checks of the functions and classes that users hand to a chart."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Any

from .errors import ChartError
from .records import Record
from .state import State

_HOOKS = {"enter": ("me",), "update": ("me", "dt"), "exit": ("me",)}
# What other libraries call the hooks: on_enter, OnEntry, UpdateState.
_LIKE_A_HOOK = re.compile(r"(?:on_?)?(enter|entry|update|exit)(?:_?state)?", re.IGNORECASE)


def check_function(function: object, what: str, parameters: tuple[str, ...]) -> None:
    """Refuse anything but a plain function that can be called with `parameters`."""
    wanted = f"({', '.join(parameters)})"
    if not callable(function):
        raise ChartError(f"{what} is {function!r}. Pass a function that takes {wanted}.")
    for candidate in (function, type(function).__call__):
        if inspect.iscoroutinefunction(candidate) or inspect.isasyncgenfunction(candidate):
            raise ChartError(
                f"{what} is async, but hooks are synchronous. "
                "Make it a plain function, and start async work with me.start_task."
            )
        if inspect.isgeneratorfunction(candidate):
            raise ChartError(f"{what} is a generator, so its body would never run. Remove `yield`.")
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except ValueError:  # Some built-ins do not publish one.
        return
    try:
        signature.bind(*parameters)
    except TypeError:
        takes = ", ".join(signature.parameters)
        raise ChartError(f"{what} takes ({takes}). Make it take {wanted}.") from None


def check_observer(
    observer: Callable[[Record], object] | None,
) -> Callable[[Record], object] | None:
    if observer is not None and (not callable(observer) or inspect.iscoroutinefunction(observer)):
        raise TypeError(
            f"observer is {observer!r}. Pass a plain function of one record; "
            "async code can use world.subscribe."
        )
    return observer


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
    parameters = inspect.signature(function, follow_wrapped=False).parameters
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
