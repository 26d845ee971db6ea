"""Reloads all the rooms of a server, or none."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import trio

from ..engine.reloading import ReloadReport
from ..errors import ReloadError, WorldBusy
from ..kernel.options import check_params
from ..values.plain import encode_owned
from ..world.driver import freeze_all
from .homes import count_others
from .log import commit_together

if TYPE_CHECKING:
    from ..chart.chart import Chart
    from ..values.files import Migrate
    from .keeper import Keepers

_MOST_OPENED = 1000  # the most closed rooms that a migration opens
_INSTEAD = "Give the migration to open_worlds instead, and restart the servers."


async def reload_rooms(
    keepers: Keepers,
    charts: dict[str, Chart[Any]],
    migrate: Migrate | None,
    params: Mapping[str, Any] | None,
    dry_run: bool,
) -> ReloadReport:
    settings, params = keepers.settings, check_params(params)
    freeze_all(charts)
    if settings.store is not None:
        encode_owned("the parameters", params)
    async with contextlib.AsyncExitStack() as stack:
        names = [] if migrate is None else await _open_all(keepers, stack)
        healthy = [name for name, driver in keepers.running() if not driver.engine.errors]
        for name in set(names).difference(name for name in healthy if keepers[name].world):
            raise ReloadError(f"Nothing was reloaded: World {name!r} ended meanwhile. Try again.")
        # Nothing is awaited until all rooms are reloaded, so none can change after its dry run.
        reports, logs = [], []
        for name, driver in (running := keepers.running()):
            try:
                reports.append(driver.reload(charts.values(), migrate, True, params=params))
            except ReloadError as error:
                raise ReloadError(f"In world {name!r}: {error}") from None
            if (log := keepers[name].home.log) is not None and keepers[name].world is not None:
                logs.append(log)
        if not dry_run:
            with contextlib.ExitStack() as holds:
                for log in logs:
                    holds.enter_context(log.held())
                for _, driver in running:
                    driver.reload(charts.values(), migrate, False, params=params)
            # A kill must find all the rooms migrated, or none.
            if migrate is not None and logs and not commit_together(logs):
                raise ReloadError("A world ended as it was migrated, so all go back to before.")
            settings.reloaded.update(charts)
            settings.params.update(params)
            keepers.runaways.clear()
            keepers.post.try_again()
            if migrate is not None and logs:
                await logs[0].drain()
    counts = sum((Counter(report.actors) for report in reports), Counter[str]())
    return ReloadReport(
        actors={name: counts[name] for name in charts},
        changes=tuple({line: None for report in reports for line in report.changes}),
        warnings=tuple({line: None for report in reports for line in report.warnings}),
    )


async def _open_all(keepers: Keepers, stack: contextlib.AsyncExitStack) -> list[str]:
    """Open every stored room, or one would later get the new charts without the migration."""
    if (store := keepers.settings.store) is None:
        return []
    names = [room.name for room in await store.list_rooms()]
    if waiting := count_others(keepers.settings.saves, names):
        raise ReloadError(f"Nothing was reloaded: {waiting:,} rooms are not imported. {_INSTEAD}")
    if (closed := sum(name not in keepers for name in names)) > _MOST_OPENED:
        raise ReloadError(
            f"Nothing was reloaded: a migration opens every room, and {closed:,} are closed, which "
            f"is over {_MOST_OPENED:,}. {_INSTEAD}"
        )
    for name in names:
        try:
            linger = None if name in keepers else 0
            await stack.enter_async_context(keepers.use(name, trio.WouldBlock, False, linger))
        except (WorldBusy, trio.WouldBlock) as error:
            problem = f"Nothing was reloaded: a migration opens every room. {error} {_INSTEAD}"
            raise ReloadError(problem) from None
    return names
