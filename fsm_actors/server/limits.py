"""How much a server lets its clients do."""

from __future__ import annotations

import time

import attrs

from ..errors import check_number


@attrs.frozen(kw_only=True)
class Limits:
    """What a `Game` allows its clients. Each limit is a positive number, or `math.inf`.

    `away_seconds` may also be 0. An *address* is a client's IP address.
    """

    message_size: float = 4096
    """Characters in a client's message. A longer message ends the connection."""
    inputs_per_second: float = 100
    """Inputs from one connection, after a burst of as many. The rest wait, and none is dropped."""
    connections: float = 2000
    """Open connections in all. Further clients are told to try later."""
    connections_per_address: float = 1000
    """Open connections from one address."""
    joins_per_minute: float = 1000
    """Connections that one address may begin."""
    rooms_per_minute: float = 60
    """Rooms that one address may have the server make, or open for a player who is new to them."""
    away_seconds: float = 60
    """How long a disconnected player keeps the seat, before `leave` is called."""

    def __attrs_post_init__(self) -> None:
        for name, value in attrs.asdict(self).items():
            check_number(value, name, positive=name != "away_seconds", infinite=True)


class Allowance:
    """A token bucket: allows a burst of `count`, and then `count` in each `period` of seconds."""

    def __init__(self, count: float, period: float) -> None:
        self._cost, self._period = period / count, period
        self._paid_until = 0.0

    def take(self) -> float:
        """Take one token and return 0, or take none and return the seconds to wait for one."""
        now = time.monotonic()
        paid_until = max(self._paid_until, now) + self._cost
        if self._paid_until > now and (wait := paid_until - now - self._period) > 0:
            return wait
        self._paid_until = paid_until
        return 0.0

    @property
    def is_half_full(self) -> bool:
        return self._paid_until < time.monotonic() + self._period / 2

    @property
    def is_full(self) -> bool:
        return self._paid_until < time.monotonic()


class Visitor:
    """What one client address is using."""

    def __init__(self, limits: Limits) -> None:
        self.joins = Allowance(limits.joins_per_minute, 60)
        self.rooms = Allowance(limits.rooms_per_minute, 60)
        self.connections: set[object] = set()

    @property
    def is_idle(self) -> bool:
        return not self.connections and self.joins.is_full and self.rooms.is_full
