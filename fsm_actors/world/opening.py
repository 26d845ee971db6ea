"""From the arguments of `open_world` to a driver that is ready to run."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from ..chart.chart import Chart
from ..engine.collector import collector_paused
from ..engine.engine import Engine
from ..engine.forking import diverge
from ..kernel.options import check_wrap, make_options
from ..values.errors import reading
from ..values.files import Document, FilePath, Migrate, read_save, to_json
from .driver import Driver
from .saving import KIND, Catalog, has_new_params, restore_world

AnyDriver = TypeVar("AnyDriver", bound=Driver)

# For these options, None means the saved value or, in a new world, the default.
_FROM_A_SAVE = ("tick_rate", "seed", "wrap", "turns", "exact", "phases", "on_error")


class Branch(NamedTuple):
    """A save that has been read, and whether the branch changes its seed or parameters."""

    document: Document
    new_seed: bool
    new_params: bool


def prepare(
    make_driver: Callable[[Engine], AnyDriver],
    *,
    restore: FilePath | None = None,
    charts: Iterable[Chart[Any]] = (),
    classes: Iterable[type] = (),
    migrate: Migrate | None = None,
    branch: Branch | None = None,
    record: FilePath | None = None,
    metadata: Mapping[str, Any] | None = None,
    **options: Any,
) -> AnyDriver:
    options = engine_options(options)
    if restore is None:
        driver = make_driver(Engine(make_options(**options)))
    else:
        with collector_paused():
            document = read_save(restore, KIND, migrate) if branch is None else branch.document
        driver = resume(make_driver, restore, document, Catalog(charts, classes), options, branch)
        driver.engine.fail_tasks("the world was saved")
    add_metadata(driver, metadata)
    if record is not None:
        if restore is not None and os.path.realpath(record) == os.path.realpath(restore):
            raise ValueError("record would overwrite the save. Choose another file.")
        driver.record(record)
    return driver


def engine_options(options: Document) -> Document:
    options = options | {"wrap": check_wrap(options.get("wrap"))}
    return {k: v for k, v in options.items() if v is not None or k not in _FROM_A_SAVE}


def add_metadata(driver: Driver, metadata: Mapping[str, Any] | None) -> None:
    driver.metadata.update(json.loads(to_json(dict(metadata or {}))))


def resume(
    make_driver: Callable[[Engine], AnyDriver],
    path: FilePath,
    document: Document,
    catalog: Catalog,
    options: Document,
    branch: Branch | None = None,
) -> AnyDriver:
    """A driver for the world in `document`: a save, or the first line of a recording."""
    engine = restore_world(os.fspath(path), document, catalog, options)
    new_params = bool(options.get("params")) and has_new_params(engine, document, catalog)
    branch = branch or Branch(document, False, False)
    diverge(engine, branch.new_seed, branch.new_params or new_params)
    if engine.inbox.pending:
        engine.perform_all(engine.handle_input())
    driver = make_driver(engine)
    with reading(os.fspath(path)):
        driver.metadata.update(document["metadata"])
    driver.charts.update(catalog.charts)
    return driver
