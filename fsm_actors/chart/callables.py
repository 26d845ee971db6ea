"""Checks of the functions that users hand to a chart."""

import inspect

from ..errors import ChartError
from .annotations import signature_of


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
        signature = signature_of(function, follow_wrapped=False)
    except ValueError:  # Some built-ins do not publish one.
        return
    try:
        signature.bind(*parameters)
    except TypeError:
        takes = ", ".join(signature.parameters)
        raise ChartError(f"{what} takes ({takes}). Make it take {wanted}.") from None
