"""The scenario's code, packed for the workers."""

import threading
from concurrent.futures import ThreadPoolExecutor

from fsm_actors.processes.bundle import make_bundle, open_bundle


def hook():
    pass


def test_two_threads_each_get_their_code_by_value():
    first_packs, second_packs, first_is_done = (threading.Event() for _ in range(3))

    class Pause:
        def __init__(self, reached, until):
            self.reached, self.until = reached, until

        def __reduce__(self):
            if not self.reached.is_set():
                self.reached.set()
                self.until.wait(0.2)
            return int, ()

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(make_bundle, [], [Pause(first_packs, second_packs), hook], [__name__])
        first.add_done_callback(lambda _: first_is_done.set())
        first_packs.wait()
        second = pool.submit(
            make_bundle, [], [Pause(second_packs, first_is_done), hook], [__name__]
        )
    for codec, bundle in (first.result(), second.result()):
        assert open_bundle(bundle).unpack(codec.pack(hook)) is not hook
