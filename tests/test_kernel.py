"""The kernel is one source: compiled or not, it gives the same results, and is never stale."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fsm_actors import COMPILED, compiled
from fsm_actors.kernel import snapshots
from fsm_actors.kernel.machine import Machine, Visit

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
ASK = "import fsm_actors as f, fsm_actors.kernel.steps as s; print(f.COMPILED, s.__file__[-3:])"
SUM = "def lost(start, wait):\n    due = start + wait\n    return start - due + wait\n"

when_compiled = pytest.mark.skipif(not COMPILED, reason="the kernel is not compiled")


def python(*arguments, cwd=ROOT, **environment):
    options = {"capture_output": True, "text": True, "env": os.environ | environment, "cwd": cwd}
    return subprocess.run([sys.executable, *arguments], **options)


@pytest.fixture
def checkout(tmp_path):
    shutil.copytree(ROOT / "fsm_actors", tmp_path / "fsm_actors")
    for name in ("pyproject.toml", "hatch_build.py", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, tmp_path)
    return tmp_path


@when_compiled
def test_compiled_and_not_it_gives_the_same_outcomes(request, world_seed):
    count = 12 * request.config.getoption("torture")
    seeds = map(str, range(world_seed * count, (world_seed + 1) * count))
    command = "tests/torture/outcomes.py", *seeds
    pure, built = (python(*command, FSM_ACTORS_PURE=choice, PYTHONHASHSEED="0") for choice in "10")
    assert (pure.returncode, built.returncode) == (0, 0), pure.stderr + built.stderr
    assert built.stdout.splitlines() == pure.stdout.splitlines()
    assert len(set(built.stdout.split())) > 5 * count


@when_compiled
def test_it_says_which_way_it_runs():
    assert python("-c", ASK).stdout.split() == ["True", ".so"]
    assert python("-c", ASK, FSM_ACTORS_PURE="1").stdout.split() == ["False", ".py"]
    assert python("-m", "fsm_actors", "--version").stdout.endswith(", compiled\n")
    assert "not compiled" in python("-m", "fsm_actors", "--version", FSM_ACTORS_PURE="1").stdout


@when_compiled
@pytest.mark.parametrize("edited", ["kernel/timers.py", "kernel/actor.pxd", "chart/fields.py"])
def test_after_an_edit_the_sources_run_and_it_says_so(checkout, edited):
    assert python("-c", ASK, cwd=checkout).stdout.split() == ["True", ".so"]
    with open(checkout / "fsm_actors" / edited, "a", encoding="utf-8") as file:
        file.write("# an edit\n")
    done = python("-c", ASK, cwd=checkout)
    assert done.stdout.split() == ["False", ".py"]
    assert "edited after it was compiled" in done.stderr


def test_with_no_compiler_the_wheel_is_pure(checkout):
    shutil.rmtree(checkout / "fsm_actors" / "_built", ignore_errors=True)
    build = "-m", "hatchling", "build", "-t", "wheel"
    done = python(*build, cwd=checkout, CC="no-such-compiler", FSM_ACTORS_PURE="0")
    assert "will run uncompiled" in done.stderr
    assert [path.name[-16:] for path in checkout.glob("dist/*")] == ["py3-none-any.whl"]


@when_compiled
def test_code_that_does_not_compile_fails_the_build(checkout):
    for path in checkout.glob("fsm_actors/kernel/*.pxd"):
        path.unlink()
    (checkout / "fsm_actors/chart/fields.pxd").write_text("cdef class Absent:\n  cdef x y", "utf-8")
    done = python("-m", "hatchling", "build", "-t", "wheel", cwd=checkout)
    assert done.returncode == 1
    assert "CompileError" in done.stderr


@when_compiled
def test_a_rebuild_leaves_no_old_binary_and_no_fast_math(checkout):
    for path in checkout.glob("fsm_actors/*/*.pxd"):
        path.unlink()
    for ending, text in [("py", SUM), ("pxd", "cpdef double lost(double start, double wait)")]:
        (checkout / f"fsm_actors/kernel/sums.{ending}").write_text(text, "utf-8")
    assert python("hatch_build.py", cwd=checkout, CFLAGS="-Ofast -ffast-math").returncode == 0
    assert python("-c", ASK, cwd=checkout).stdout.split() == ["True", ".py"]
    code = "from fsm_actors.kernel import sums as s; print(s.__file__[-3:], s.lost(1e17, 1), "
    code += "float('5e-324') * 2)"
    assert python("-c", code, cwd=checkout).stdout.split() == [".so", "1.0", "1e-323"]


def test_every_compiled_file_is_plain_python():
    assert len(compiled.sources()) > 10
    assert not [path for path in compiled.sources() if "import cython" in path.read_text("utf-8")]


def test_each_field_of_a_machine_is_a_part_of_snapshots_or_needs_none():
    by_structure = {"plan", "data", "stream", "animation", "visits", "backlog", "tasks"}
    derived = {"actor", "me", "random", "config", "updating", "poll_at", "alive", "now", "serial"}
    derived |= {"topics"}  # by the first review of its rates
    of_one_step = {
        *("answers", "asker", "changed", "event", "home", "hook", "in_transition", "loose"),
        *("moment", "pending", "raised", "reason", "request", "requested", "scope", "sender"),
        *("late_rates", "reads", "task_owner", "visit", "witness"),
    }
    parts = {part.field for part in snapshots.MACHINE}
    assert set(Machine.__slots__) == parts | by_structure | derived | of_one_step
    parts = {part.field for part in snapshots.VISIT}
    assert set(Visit.__slots__) == parts | {"node", "suspension", "serial", "update", "ended"}
