"""`fsm-actors replay`."""

import functools
import json

import attrs
import click
import trio

from ..simulation.replays import ReplayResult, open_replay
from ..simulation.signals import run_interruptible
from .companions import inspect_option, inspect_replay
from .problems import explained
from .running import EXISTING_FILE, json_option, print_facts, progress_bar, scenario_argument

_TICKS_PER_LOOK = 60


@click.command()
@scenario_argument
@click.argument("recording", type=EXISTING_FILE)
@click.option("--until", type=click.IntRange(min=0), metavar="TICK", help="Stop after this tick.")
@click.option(
    "--reload",
    "reloads",
    type=EXISTING_FILE,
    multiple=True,
    metavar="SCENARIO",
    help="The scenario as it was at a recorded reload. Give one for each, in order.",
)
@inspect_option
@json_option
def replay(
    scenario: str,
    recording: str,
    until: int | None,
    reloads: tuple[str, ...],
    inspect: bool,
    as_json: bool,
) -> None:
    """Play RECORDING flat out with the charts of SCENARIO.

    Exits with status 1 if the replay diverges from the run that was recorded, or stops at a
    reload for which it has no charts.
    """
    reopen = functools.partial(open_replay, scenario, recording, reloads=reloads)

    async def play(interrupt: trio.CancelScope) -> ReplayResult:
        if inspect:
            return await inspect_replay(reopen, until or 0, interrupt)
        async with reopen() as playing:
            end = playing.last_tick if until is None else min(until, playing.last_tick)
            stride = max(_TICKS_PER_LOOK, end // 1000)
            with interrupt:
                for tick in [*range(playing.world.tick, end, stride), end]:
                    await playing.advance(tick)
                    update(playing.world.tick, end)
            return playing.result()

    with explained(), progress_bar("ticks") as update:
        result = run_interruptible(play)
    if as_json:
        click.echo(json.dumps(attrs.asdict(result)))
    else:
        checked = f"All {result.digests_checked} recorded digests match."
        verdict = checked if result.digests_checked else "There was no digest to compare."
        ending = " (the recording is cut off)" if result.cut_off else ""
        print_facts(
            {
                "Ticks": f"{result.ticks}{ending}",
                "Seed": str(result.seed),
                "Digest": result.digest or "none",
                "Result": str(result.divergence or verdict),
            }
        )
    if result.stopped is not None:
        raise click.ClickException(result.stopped)
    if result.divergence is not None:
        raise SystemExit(1)
