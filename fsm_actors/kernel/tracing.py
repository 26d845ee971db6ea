"""Lets a coverage tool see what all machines reach. With no tracer it costs one test of a list."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..chart.plan import Node, Plan, Row

tracers: list[Callable[[Plan, Node | Row], None]] = []


def trace(plan: Plan, reached: Node | Row) -> None:
    for tracer in tracers:
        tracer(plan, reached)
