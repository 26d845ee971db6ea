"""A scenario as a PettingZoo environment. It needs the `learning` extra."""

from ..extras import import_extra

import_extra("pettingzoo", "learning", "A learning environment")

from .environment import Role, ScenarioEnv  # noqa: E402

__all__ = ["Role", "ScenarioEnv"]
