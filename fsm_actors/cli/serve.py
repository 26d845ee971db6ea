"""`fsm-actors serve`."""

from __future__ import annotations

import contextlib
import logging
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..engine.reloading import ReloadReport, Updates
from ..errors import ReloadError
from ..extras import import_extra
from ..simulation.scenarios import module_name, read_source, run_source
from ..watching.watcher import Charts, Watcher
from .problems import explained

if TYPE_CHECKING:
    from ..server import Game


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--host", default="127.0.0.1", show_default=True, help="Where to listen.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 is any."
)
@click.option("--store", help="An SQLite file or a postgresql:// address.  [default: the Game's]")
@click.option("--no-store", is_flag=True, help="Keep the rooms only in memory.")
@click.option(
    "--static",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder of pages to serve.",
)
@click.option("--address", help="The URL at which players reach this server, as behind a proxy.")
@click.option("--origin", multiple=True, help="That of a page from elsewhere that may connect.")
@click.option("--watch", is_flag=True, help="Reload the rules whenever their files are saved.")
@click.option("--inspect", is_flag=True, help="Serve the inspector too, behind a token.")
def serve(
    file: Path,
    host: str,
    port: int,
    store: str | None,
    no_store: bool,
    static: Path | None,
    address: str | None,
    origin: tuple[str, ...],
    watch: bool,
    inspect: bool,
) -> None:
    """Serve the `game` that the Python FILE defines, until Ctrl-C or SIGTERM."""
    with explained():
        import_extra("uvicorn", "server", "fsm-actors serve")
        from starlette.routing import Router

        from ..server import serving
        from ..server.game import options_of

        if inspect:
            from ..inspector import Inspector
        game = _game_in(run_source(file, read_source(file)), file)
        try:
            listener = serving.listen(host, port)
        except OSError as error:
            raise click.ClickException(f"{host}:{port}: {error}") from None
        is_any = host in ("0.0.0.0", "::", "")
        name = "localhost" if is_any else f"[{host}]" if ":" in host else host
        local = f"http://{name}:{listener.getsockname()[1]}"
        public = address or options_of(game).get("address") or (None if is_any else local)
        options: dict[str, Any] = {"address": public}
        if no_store or store is not None:
            options["store"] = None if no_store else store
        origins = list(origin)
        if public:  # The server's own pages may connect.
            url = public.replace("ws", "http", 1) if public.startswith("ws") else public
            origins.append("/".join(url.split("/")[:3]))
        game.configure(static=static, origins=origins, **options)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")

    @contextlib.asynccontextmanager
    async def lifespan(_: object) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            try:
                with explained():
                    await stack.enter_async_context(game.lifespan())
                    if watch:
                        await stack.enter_async_context(_watching(game, file))
            except click.ClickException as error:
                problems.append(error)
                raise
            click.echo(f"Play at {(public or local).rstrip('/')}/")
            if inspect:
                router.mount("/inspector", inspector := Inspector(game.worlds))
                click.echo(f"Inspect at {local}/inspector/?token={inspector.token}")
            yield

    problems: list[Exception] = []
    logging.getLogger("uvicorn.error").addFilter(lambda _: not problems)
    router = Router(default=game, lifespan=lifespan, redirect_slashes=False)
    with contextlib.suppress(SystemExit):
        if serving.run(router, listener, options_of(game)["limits"]):
            return
    raise problems[0] if problems else click.exceptions.Exit(1)


def _game_in(module: object, file: Path) -> Game:
    from ..server import Game

    if not isinstance(game := getattr(module, "game", None), Game):
        raise ValueError(f"{file} must define `game = Game(...)`, with fsm_actors.server's Game.")
    return game


@contextlib.asynccontextmanager
async def _watching(game: Game, file: Path) -> AsyncIterator[None]:
    import anyio

    from ..server.game import options_of

    def edited() -> Game:
        return _game_in(sys.modules[module_name(file)], file)

    async def find(_: object) -> tuple[Charts, Updates]:
        return options_of(edited())["charts"], {}

    class Target:
        async def reload(self, charts: Charts, *, migrate: object = None) -> ReloadReport:
            params = options_of(edited()).get("params")
            report: ReloadReport = await game.worlds.reload(charts, params=params)
            game.adopt(edited())
            return report

    def report(outcome: ReloadReport | ReloadError) -> None:
        click.secho(str(outcome), err=True, fg="red" if isinstance(outcome, ReloadError) else None)

    watcher = Watcher([module_name(file)], find)
    await watcher.begin()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(watcher.run, Target(), None, report)
        yield
        tasks.cancel_scope.cancel()
