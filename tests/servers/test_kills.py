"""Real servers, killed, frozen and starved of disk."""

import resource
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

import bank
import pytest
import trio
from databases import execute
from processes import eventually, python

from fsm_actors import WorldBusy, open_worlds

pytestmark = pytest.mark.slow


def witness_of(*outputs):
    witness = bank.Witness()
    for line in "".join(outputs).splitlines():
        if line.split(" ")[0] in ("paid", "leaving", "moved", "saw", "opened", "found"):
            witness.hear(line)
    return witness


def next_life(store):
    with python(bank.__file__, store) as server:
        server.printed("(paid)")
        return server.output.partition("paid")[0]


def test_kills_at_random_moments_take_nothing_back(store):
    command = [sys.executable, bank.__file__, store, "--kills", "12"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("12 kills")


def test_a_frozen_owner_that_wakes_after_a_takeover_writes_nothing(store):
    async def take_over():
        async with open_worlds(
            store=store, charts=[bank.purse, *bank.charts_of_a_life(1)]
        ) as worlds:
            with pytest.raises(WorldBusy):
                async with worlds.use("hall"):
                    pass
            execute(store, "UPDATE fsm_actors_leases SET expires = 0")  # to save 6 s
            async with worlds.use("hall"), worlds.use("vault"):
                pass

    def freeze_between_writes():
        server.popen.send_signal(signal.SIGCONT)
        time.sleep(0.01)
        server.popen.send_signal(signal.SIGSTOP)
        return store.startswith("postgresql") or is_unlocked(store)

    with python(bank.__file__, store) as server:
        server.printed("(moved)")
        eventually(freeze_between_writes)
        trio.run(take_over)
        before = execute(store, "SELECT * FROM fsm_actors_log ORDER BY world")
        server.end(signal.SIGCONT)
        assert "taken over" in (output := server.output)
    assert execute(store, "SELECT * FROM fsm_actors_log ORDER BY world") == before
    assert witness_of(output, next_life(store)).counts["found"] == 8


def is_unlocked(store):
    time.sleep(0.05)  # for the signal to land
    with closing(sqlite3.connect(store, timeout=0)) as connection, suppress(sqlite3.Error):
        connection.execute("BEGIN IMMEDIATE")
        return True


def test_a_full_disk_takes_nothing_back(tmp_path):
    store, unlimited = str(tmp_path / "rooms.db"), resource.RLIM_INFINITY
    with python(bank.__file__, store) as server:
        server.printed("(moved)")
        for mends in (True, False):
            start = len(server.output)
            # Room for what it prints, but not for SQLite's journal to grow.
            limit = (tmp_path / "rooms.db-wal").stat().st_size + 50_000
            resource.prlimit(server.popen.pid, resource.RLIMIT_FSIZE, (limit, unlimited))
            eventually(lambda: "Nothing can be committed" in server.output[start:])  # noqa: B023
            if mends:
                resource.prlimit(server.popen.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
                server.printed(r"(?s)works again.*(paid)")
        server.end(signal.SIGKILL)
        output = server.output
    assert witness_of(output, next_life(store)).counts["found"] == 8
