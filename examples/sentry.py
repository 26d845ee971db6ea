"""A sentry in real time. Type F to fire, L to walk on, S to shoot at it; then press Enter."""

import contextlib
import enum
import os

import attrs
import trio

from fsm_actors import (
    ANY,
    ActorRef,
    ActorStopped,
    Changed,
    Chart,
    Context,
    Emitted,
    Record,
    open_world,
)


class Mode(enum.Enum):
    IDLE = enum.auto()
    WALK = enum.auto()
    FIRE = enum.auto()
    DIE = enum.auto()


class Keypress(enum.Enum):
    F = enum.auto()
    L = enum.auto()
    S = enum.auto()


@attrs.define
class Sentry:
    hp: int = 5


def get_shot(me: Context[Sentry], _: Keypress) -> None:
    me.data.hp -= 1
    me.emit(f"hp {me.data.hp}")


sentry = Chart("sentry", Sentry)
for mode in Mode:
    sentry.add_state(mode, final=mode is Mode.DIE)
sentry.add_transition(Mode.IDLE, after=(2, 3), to=Mode.WALK)
sentry.add_transition(Mode.WALK, after=(3, 5), to=Mode.IDLE)
sentry.add_transition([Mode.IDLE, Mode.WALK], on=Keypress.F, to=Mode.FIRE)
sentry.add_transition(Mode.FIRE, on=Keypress.L, to=Mode.WALK)
sentry.add_transition(ANY, on=Keypress.S, do=get_shot)
sentry.add_transition(ANY, when=lambda me: me.data.hp <= 0, to=Mode.DIE, immediate=True)


def narrate(record: Record) -> None:
    match record:
        case Changed(target=Mode(name=text)) | Emitted(text):
            print(text, flush=True)


async def forward_keys(ref: ActorRef[Sentry]) -> None:
    # Not sys.stdin: a thread left waiting in it would hold its lock while Python exits.
    while line := await trio.to_thread.run_sync(os.read, 0, 1024, abandon_on_cancel=True):
        for letter in line.decode(errors="ignore").upper():
            if letter in Keypress.__members__:
                with contextlib.suppress(ActorStopped):
                    await ref.send(Keypress[letter])
    ref.stop()


async def main() -> None:
    print(__doc__)
    async with open_world(observer=narrate) as world, trio.open_nursery() as nursery:
        ref = world.spawn(sentry)
        nursery.start_soon(forward_keys, ref)
        await ref.wait_stopped()
        nursery.cancel_scope.cancel()


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        trio.run(main)
