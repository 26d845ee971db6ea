"""The package as users get it, run from another folder, with and without its extras.

The tests marked `installs` use pip and the package index: `pytest -m installs`. The others unpack
a wheel, and hide from it all that its requirements would not bring.
"""

import contextlib
import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import httpx
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from fsm_actors import compiled

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
COMMAND = ("-m", "fsm_actors")
SCENARIO = """
from fsm_actors import Chart
chart = Chart("страж")
chart.add_state("ждёт")
def setup(world): world.spawn(chart)
"""


def call(*command, **options):
    options |= {"capture_output": True, "encoding": "utf-8", "stdin": subprocess.DEVNULL}
    return subprocess.run(command, **options)


def succeed(*command, **options):
    done = call(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def brought_by(requirements):
    """The installed distributions that these need, and those that they need in turn."""
    found = set()
    for requirement in map(Requirement, requirements):
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            found.add(canonicalize_name(requirement.name))
            found |= brought_by(importlib.metadata.requires(requirement.name) or ())
    return found


def only_with(unpacked, folder, *extras):
    """An environment in which Python finds the wheel, its requirements, and no other package."""
    optional = [line for extra in extras for line in PROJECT["optional-dependencies"][extra]]
    allowed = brought_by([*PROJECT["dependencies"], *optional]) | {"fsm-actors"}
    hidden = [
        module
        for module, owners in importlib.metadata.packages_distributions().items()
        if not allowed & set(map(canonicalize_name, owners))
    ]
    code = f"import sys\nfor name in {hidden}: sys.modules.setdefault(name, None)"
    (folder / "sitecustomize.py").write_text(code, "utf-8")
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [folder, unpacked]))}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    succeed(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def unpacked(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture(scope="module")
def bare(unpacked, tmp_path_factory):
    return only_with(unpacked, tmp_path_factory.mktemp("bare"))


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.py").write_text(SCENARIO, "utf-8")
    for name in ("c.yaml", "c.xlsx"):
        Path(name).write_text("states: {idle: {}}", "utf-8")


def check_the_demo(*command, **options):
    summary = succeed(*command, "demo", "--ticks", "30", "--json", **options)
    assert json.loads(summary)["ticks"] == 30


def check_the_inspector(*command, **options):
    arguments = [*command, "demo", "--inspect"]
    with contextlib.ExitStack() as stack:
        demo = stack.enter_context(subprocess.Popen(arguments, stderr=subprocess.PIPE, **options))
        stack.callback(demo.kill)
        first_line = demo.stderr.readline().decode()
        assert first_line.startswith("Inspector: http://127.0.0.1:"), first_line
        address = first_line.split()[1]
        page = httpx.get(address, trust_env=False).text
        frame = httpx.get(address.replace("/?", "/frame?"), trust_env=False).json()
    for file in (ROOT / "fsm_actors" / "inspector" / "page").iterdir():
        assert file.suffix == ".html" or file.read_text("utf-8") in page, file.name
    assert len(frame["roster"]) == 40


def test_the_wheel_holds_every_file_of_the_package_and_no_other(wheel):
    files = (path for path in (ROOT / "fsm_actors").rglob("*") if path.is_file())
    expected = {f.relative_to(ROOT).as_posix() for f in files if "__pycache__" not in f.parts}
    # Binaries go in only if they are for this Python.
    suffix = "?" if compiled.wants_pure() else EXTENSION_SUFFIXES[0]
    expected = {name for name in expected if "/_built/" not in name or suffix in name}
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def test_with_no_extras_the_core_and_the_demo_work(bare, unpacked):
    code = "import fsm_actors.asyncio, fsm_actors.simulation, fsm_actors.testing as t; print(t)"
    assert unpacked.name in succeed(sys.executable, "-c", code, env=bare)
    check_the_demo(sys.executable, *COMMAND, env=bare)


def test_nothing_depends_on_the_systems_encoding(bare):
    """A pipe on Windows has a code page, as does a file that is opened without an encoding."""
    strict = {"PYTHONWARNDEFAULTENCODING": "1", "PYTHONWARNINGS": "error::EncodingWarning"}
    environment = bare | strict | {"PYTHONIOENCODING": "cp1252"}
    for line, expected in [
        ("run model.py --ticks 2 --metrics m.csv --save s.json --record r.jsonl", r"\u0436"),
        ("run model.py --ticks 2 --metrics m.csv --resume s.json", r"\u0436"),
        ("replay model.py r.jsonl", "digests match"),
    ]:
        assert expected in succeed(sys.executable, *COMMAND, *line.split(), env=environment)
    assert "ждёт" in Path("m.csv").read_text("utf-8")


@pytest.mark.parametrize(
    ("line", "extra"),
    [
        ("demo --inspect", "inspector"),
        ("demo --plot p.png", "simulation"),
        ("demo --animation a.gif", "simulation"),
        ("sweep model.py --ticks 1", "simulation"),
        ("run model.py --workers 2", "cluster"),
        ("run model.py --watch", "watch"),
        ("draw model.py -o c.svg", "draw"),
        ("check c.yaml", "yaml"),
        ("check c.xlsx", "xlsx"),
    ],
)
def test_a_command_names_the_extra_that_it_lacks(bare, line, extra):
    done = call(sys.executable, *COMMAND, *line.split(), env=bare)
    assert done.returncode == 1
    assert f'pip install "fsm-actors[{extra}]"' in done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    assert extra in PROJECT["optional-dependencies"]


def test_explore_names_the_extra_that_it_lacks(bare):
    code = "import model, fsm_actors.testing as t; t.explore(model.chart, invariant=bool)"
    assert re.search(r"testing. extra", call(sys.executable, "-c", code, env=bare).stderr)


ROOMS = """
import trio, model
from fsm_actors import open_worlds, watch_charts
async def main():
    async with open_worlds(charts=[model.chart], store={store!r}) as rooms:
        {use}
trio.run(main)
"""


@pytest.mark.parametrize(
    ("code", "extra"),
    [
        ("import fsm_actors.learning", "learning"),
        ("import fsm_actors.maps", "maps"),
        (ROOMS.format(store="postgresql://127.0.0.1:1/game", use="pass"), "postgresql"),
        (ROOMS.format(store="rooms.db", use="rooms.collector()"), "prometheus"),
        (ROOMS.format(store="rooms.db", use="await watch_charts(rooms, model)"), "watch"),
    ],
    ids=lambda value: value if value.isalpha() else "",
)
def test_a_feature_names_the_extra_that_it_lacks(bare, code, extra):
    done = call(sys.executable, "-c", code, env=bare)
    assert f'pip install "fsm-actors[{extra}]"' in done.stderr
    assert extra in PROJECT["optional-dependencies"]


def test_its_own_extra_is_enough_for_the_inspector(unpacked, tmp_path):
    check_the_inspector(sys.executable, *COMMAND, env=only_with(unpacked, tmp_path, "inspector"))


def test_its_own_extra_is_enough_for_a_sweep_and_its_plot(unpacked, tmp_path):
    line = "sweep model.py --ticks 1 --seeds 1 --workers 1 --plot p.png"
    environment = only_with(unpacked, tmp_path, "simulation")
    succeed(sys.executable, *COMMAND, *line.split(), env=environment)
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


def git_url(folder):
    """Of a repository that holds the package as it is now, committed or not."""
    shutil.copytree(ROOT / "fsm_actors", folder / "fsm_actors")
    for name in ("pyproject.toml", "hatch_build.py", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@localhost")
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Release"]):
        succeed(*git, *arguments, cwd=folder)
    return f"git+{folder.as_uri()}"


def sdist(folder):
    succeed(sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", folder, cwd=ROOT)
    return next(folder.glob("*.tar.gz"))


@pytest.mark.installs
@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_pip_installs_it_and_then_the_extra_that_it_asks_for(source, wheel, tmp_path):
    venv.create(home := tmp_path / "venv", with_pip=True)
    scripts = Path(sysconfig.get_path("scripts", "venv", {"base": str(home)}))
    install = (scripts / "python", "-m", "pip", "install", "--no-compile")
    make = {"wheel": lambda _: wheel, "sdist": sdist, "git": git_url}[source]
    succeed(*install, make(tmp_path / "source"))
    expected = ", compiled" if compiled.COMPILED else "not compiled"
    assert expected in succeed(scripts / "fsm-actors", "--version")
    check_the_demo(scripts / "fsm-actors")
    advice = call(scripts / "fsm-actors", "demo", "--inspect").stderr
    succeed(*install, re.search(r'pip install "(.*)"', advice)[1])
    check_the_inspector(scripts / "fsm-actors")
