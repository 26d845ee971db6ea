"""The fields of a compiled chart that the kernel reads in every turn.

The classes of `plan.py`, `configuration.py` and `routes.py` say what each field means. They inherit
these slots, to which `fields.pxd` gives C types, so that the compiled kernel reads them directly.
"""

# fmt: off

class NodeFields:
    __slots__ = (
        "ancestors", "animation", "behavior", "children", "clocks", "final", "includes", "index",
        "inner_bits", "key", "parallel", "parent", "postpone", "routes", "scope", "timers",
    )


class ChoiceFields:
    __slots__ = ("animation", "resumes", "targets", "weight")


class RowFields:
    __slots__ = (
        "after", "animation", "choices", "clock", "cooldown", "do", "domains", "every", "gated",
        "number", "on", "plain_timer", "rate", "reenter", "scope", "source", "suspend", "timer",
        "when", "wildcard",
    )


class PlanFields:
    __slots__ = (
        "configurations", "first_masks", "has_history", "has_includes", "name", "nodes", "phases",
        "taken",
    )


class ConfigurationFields:
    __slots__ = (
        "active", "clocked", "dispatches", "eager", "eventless", "first_leaf", "gated_immediate",
        "has_rival_timers", "immediate", "late_timers", "leaving_timers", "mask", "nodes", "phased",
        "polled", "state", "staying_timers", "timed", "varying",
    )


class DispatchFields:
    __slots__ = ("holder", "reactions", "rows")


class RouteFields:
    __slots__ = ("again", "enter_mask", "enters", "exit_mask", "exits", "left", "source", "target")
