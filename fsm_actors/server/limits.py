"""How much a server lets its clients do."""

from __future__ import annotations

import time

import attrs

from ..errors import check_number


@attrs.frozen(kw_only=True)
class Limits:
    """What a `Game` allows. Each may be `math.inf`. An address is that of a client's machine."""

    message_size: float = 4096
    """Characters in a client's message. One that is longer ends its connection."""
    inputs_per_second: float = 100
    """From one connection, after a burst of as many. The rest wait, and none is dropped."""
    connections: float = 2000
    connections_per_address: float = 1000
    joins_per_minute: float = 1000
    """Connections that one address may begin."""
    rooms_per_minute: float = 60
    """Rooms that one address may have the server make, or open for a player who is new to them."""
    away_seconds: float = 60
    """For which a player keeps a seat while not connected, before `leave` is called."""

    def __attrs_post_init__(self) -> None:
        for name, value in attrs.asdict(self).items():
            check_number(value, name, positive=name != "away_seconds", infinite=True)


class Allowance:
    """Lets `count` things happen at once, and then `count` in each `period` of seconds."""

    def __init__(self, count: float, period: float) -> None:
        self._cost, self._period = period / count, period
        self._paid_until = 0.0

    def take(self) -> float:
        """0 if it may happen now. Otherwise the seconds to wait, and nothing is taken."""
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
    """What one address is using."""

    def __init__(self, limits: Limits) -> None:
        self.joins = Allowance(limits.joins_per_minute, 60)
        self.rooms = Allowance(limits.rooms_per_minute, 60)
        self.connections: set[object] = set()

    @property
    def is_idle(self) -> bool:
        return not self.connections and self.joins.is_full and self.rooms.is_full
