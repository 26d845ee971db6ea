"""Files on the disk: drafts, logs that are in the way, encodings, and those of each version."""

import json
import os
import platform
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from support import chart_of, fail

from fsm_actors import SaveError, open_world
from fsm_actors.simulation import Simulation, replay, run
from fsm_actors.simulation.scenarios import load_scenario
from fsm_actors.values.files import read_save, replacing

FIXTURES = Path(__file__).parents[1] / "fixtures"
MARKET = FIXTURES / "market.py"

fragile = chart_of("a")
fragile.add_transition("a", on="crash", do=fail)


def test_a_killed_writers_draft_is_removed_but_not_a_living_ones(tmp_path):
    path, other = tmp_path / "a.json", tmp_path / ".a.json.notes.tmp"
    other.touch()
    code = """
import os, sys
from fsm_actors.values.files import replacing
with replacing(sys.argv[1]): os._exit(0)
"""
    subprocess.run([sys.executable, "-c", code, path], check=True)
    assert len(os.listdir(tmp_path)) == 2
    with replacing(path) as slow:
        slow.write("slow")
        with replacing(path) as quick:
            quick.write("quick")
    assert (set(tmp_path.iterdir()), path.read_text()) == ({path, other}, "slow")


@pytest.mark.skipif(sys.platform == "win32", reason="It cannot sync a folder.")
def test_the_folder_is_synced_once_the_file_has_its_name(tmp_path, monkeypatch):
    def note(descriptor):
        synced.append((stat.S_ISDIR(os.fstat(descriptor).st_mode), (tmp_path / "a").exists()))

    synced = []
    monkeypatch.setattr(os, "fsync", note)
    with replacing(tmp_path / "a"):
        pass
    assert synced == [(False, False), (True, True)]


async def record(path, ending=None, **options):
    async with open_world(paused=True, record=path, **options) as world:
        ref = world.spawn(fragile)
        await world.save(path.with_name("save"))
        if ending == "hook":
            await ref.send("crash")
        await world.step(2)
        if ending == "block":
            raise ZeroDivisionError
    if ending == "kill":
        path.write_bytes(path.read_bytes()[:-9])
        raise ZeroDivisionError


@pytest.mark.parametrize("ending", ["kill", "hook", "block"])
async def test_the_log_of_a_crash_is_moved_aside(tmp_path, ending, caplog):
    log, crashes = tmp_path / "run.jsonl", []
    for _ in range(2):
        with pytest.raises((ZeroDivisionError, ExceptionGroup)):
            await record(log, ending)
        crashes.append(log.read_bytes())
    await record(log)
    assert [path.read_bytes() for path in sorted(tmp_path.glob("run.*.jsonl"))] == crashes
    assert "run.2.jsonl" in caplog.text


@pytest.mark.parametrize("restores", [False, True])
async def test_a_finished_log_is_moved_aside_too(tmp_path, restores):
    await record(log := tmp_path / "run.jsonl")
    first = log.read_bytes()
    await record(log, **{"restore": tmp_path / "save", "charts": [fragile]} if restores else {})
    assert (tmp_path / "run.1.jsonl").read_bytes() == first


@pytest.mark.parametrize("version", [1, 2])
def test_the_recordings_of_each_version_are_checked_in_full(version):
    result = replay(MARKET, FIXTURES / f"market-v{version}.jsonl")
    assert (result.divergence, result.digests_checked) == (None, 3)


def test_the_digests_of_version_1_are_still_compared():
    assert replay(FIXTURES / "camp.py", FIXTURES / "camp-v1.jsonl").digests_checked > 5


@pytest.mark.parametrize("version", [1, 2])
def test_the_saves_of_each_version_load_whole(version):
    scenario = load_scenario(MARKET)
    names = scenario.setup.__globals__
    with Simulation(scenario, resume=FIXTURES / f"market-v{version}.json") as simulation:
        ann = simulation.world["ann"].data
        assert (ann.price, len(ann.wares), ann.licences.name) == (6, 11, "FISH|WINE")
        if version == 2:
            assert repr(ann.rarities) == repr(names["rarities"]())
            assert (ann.first_price, ann.wares[0] is ann.wares[1]) == (1, True)


@pytest.mark.parametrize("python", [platform.python_version(), "3.0.1"])
def test_a_divergence_names_another_python(tmp_path, python):
    run(MARKET, seed=1, ticks=5, record=(log := tmp_path / "r"), save=tmp_path / "s")
    assert json.loads((tmp_path / "s").read_text())["python"] == platform.python_version()
    text = log.read_text().replace('"price":1.0', '"price":2.0')
    log.write_text(text.replace(f'"python":"{platform.python_version()}"', f'"python":"{python}"'))
    assert ("recorded on Python 3.0.1" in str(replay(MARKET, log).divergence)) == (
        python == "3.0.1"
    )


@pytest.mark.parametrize(("encoding", "newline"), [("utf-16", "\r\n"), ("utf-8-sig", "\r")])
def test_a_recording_survives_being_saved_by_an_editor(tmp_path, encoding, newline):
    text = (FIXTURES / "market-v2.jsonl").read_text()
    (tmp_path / "r").write_text(text, encoding, newline=newline)
    assert replay(MARKET, tmp_path / "r").digests_checked == 3


def test_a_save_with_bytes_of_a_code_page_is_refused(tmp_path):
    save = json.loads((FIXTURES / "market-v1.json").read_text())
    save |= {"checksum": None, "metadata": {"by": "Zoé"}}
    (tmp_path / "s").write_text(json.dumps(save, ensure_ascii=False), "cp1252")
    with pytest.raises(SaveError, match=r"line 1 is not utf-8 text.*save it as UTF-8"):
        read_save(tmp_path / "s", "world save")


def test_so_is_a_recording(tmp_path):
    lines = (FIXTURES / "market-v2.jsonl").read_bytes().split(b"\n")
    lines[1] = lines[1].replace(b"{", b'{"by":"Zo\xe9",', 1)
    (tmp_path / "r").write_bytes(b"\n".join(lines))
    with pytest.raises(SaveError, match="line 2 is not utf-8 text"):
        replay(MARKET, tmp_path / "r")


@pytest.mark.parametrize(
    ("old", "new", "is_whole"),
    [
        ("\n", "\r\n", True),
        ('"}\n', '"}', True),
        ('"tick":', '"tick": ', True),
        ('"tick":', '"tick":1', False),
        ('"ann"', '"eve"', False),
        ('\n],"checksum"', '\n],"actors":[],"checksum"', False),
    ],
)
def test_the_checksum_covers_the_contents_and_not_the_layout(tmp_path, old, new, is_whole):
    text = (original := FIXTURES / "market-v2.json").read_text()
    assert old in text
    (edited := tmp_path / "s").write_text(text.replace(old, new), newline="")
    if is_whole:
        assert read_save(edited, "world save") == read_save(original, "world save")
    else:
        with pytest.raises(SaveError, match="do not match its checksum"):
            read_save(edited, "world save")
