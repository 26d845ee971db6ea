"""What the kit's worlds share: a misspelling fails the test, and `params` reach the hooks."""

import contextlib
import difflib
import warnings
from collections.abc import Iterator
from typing import Any

from ..errors import Misspelt
from ..kernel.options import check_params
from ..simulation.scenarios import Scenario, ScenarioLike, Values, load_scenario, parameters_of
from ..world.world import World


@contextlib.contextmanager
def failing_on_typos() -> Iterator[None]:
    """Fails as the block ends, unless the tag or name that was warned of has turned up by then.

    A warning that the test filters out, or expects with `pytest.warns`, does not count.
    """
    __tracebackhide__ = True
    typos: list[Misspelt] = []
    with warnings.catch_warnings():
        show = warnings.showwarning

        def note(message: Warning | str, *place: Any, **more: Any) -> None:
            if isinstance(message, Misspelt):
                typos.append(message)
            show(message, *place, **more)

        warnings.showwarning = note
        yield
    if problems := {str(typo): None for typo in typos if not typo.has_turned_up()}:
        raise AssertionError("\n".join(problems))


def with_hook_params(
    given: ScenarioLike, params: Values | None
) -> tuple[Scenario, Values | None, tuple[str, ...]]:
    """The scenario, its parameters, and the names among them that are only for `me.params`.

    A bare `setup` function need not declare those, as one written for `open_world` would not.
    """
    scenario = load_scenario(given)
    if not params or not callable(given) or (own := parameters_of(scenario)).takes_any:
        return scenario, params, ()
    # A name close to a declared parameter may be a typo, so `complete` gets to refuse it.
    others = {n: params[n] for n in params if not difflib.get_close_matches(n, own, cutoff=0.8)}
    if not others:
        return scenario, params, ()
    check_params(others)

    def setup(world: World, **values: object) -> object:
        return scenario.setup(world, **{name: values[name] for name in own})

    declared = own.complete({name: params[name] for name in params if name not in others})
    return Scenario(setup), declared | others, tuple(others)
