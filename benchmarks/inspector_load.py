"""What the inspector costs a world of many actors, and how many frames its page draws.

Needs Chromium on PATH. The world runs here at 30 ticks a second, and the page in a subprocess.
"""

import argparse
import math
import shutil
import sys
import time

import attrs
import trio

from fsm_actors import Chart, Context, State, World, open_world
from fsm_actors.inspector import serve_inspector

SECONDS = 5
FLAGS = "gpu quic background-networking component-update sync"
COUNT_FRAMES = """async (seconds) => {
  const [show, totals] = [showCrowd, { frames: 0, drawing: 0, making: 0 }];
  showCrowd = () => {
    const began = performance.now();
    show();
    totals.frames++;
    totals.drawing += performance.now() - began;
    totals.making += 1000 * frame.cost;
  };
  await new Promise((done) => setTimeout(done, 1000 * seconds));
  return totals;
}"""


@attrs.define
class Body:
    x: float
    y: float


class Roam(State[Body]):
    def enter(self, me: Context[Body]) -> None:
        self.angle = me.random.uniform(0, math.tau)

    def update(self, me: Context[Body], dt: float) -> None:
        me.data.x += 3 * dt * math.cos(self.angle)
        me.data.y += 3 * dt * math.sin(self.angle)


grazer = Chart("grazer", Body, public=("x", "y"))
grazer.add_state("graze")
grazer.add_state("roam", Roam)
grazer.add_transition("graze", after=(0, 4), to="roam")
grazer.add_transition("roam", after=(0, 2), to="graze")


async def measure(world: World, label: str) -> None:
    tick, cpu, began = world.tick, time.process_time(), time.perf_counter()
    await trio.sleep(SECONDS)
    span = time.perf_counter() - began
    share = (time.process_time() - cpu) / span
    print(f"{label:20}{(world.tick - tick) / span:.1f} ticks a second, {share:.0%} of one core")


async def main(actors: int) -> None:
    async with open_world(tick_rate=30, seed=1, actors_per_task=1000, wrap=(200, 120)) as world:
        for _ in range(actors):
            world.spawn(grazer, Body(world.random.uniform(0, 200), world.random.uniform(0, 120)))
        await trio.sleep(4)
        await measure(world, "No inspector")
        async with serve_inspector(world) as address:
            await measure(world, "No browser")
            async with trio.open_nursery() as nursery:
                nursery.start_soon(trio.run_process, [sys.executable, __file__, "--page", address])
                await trio.sleep(4)
                await measure(world, "Browser attached")


def watch(address: str) -> None:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = [f"--disable-{name}" for name in FLAGS.split()]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page()
        page.goto(address)
        frames, drawing, making = page.evaluate(COUNT_FRAMES, 2 * SECONDS).values()
    print(
        f"{'Page':20}{frames / (2 * SECONDS):.1f} frames a second, each made in "
        f"{making / frames:.1f} ms and drawn in {drawing / frames:.1f} ms"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--actors", type=int, default=5000)
    parser.add_argument("--page", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.page:
        watch(options.page)
    else:
        trio.run(main, options.actors)
