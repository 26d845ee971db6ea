"""The public names, signatures and flags stay as pinned, and all have their documentation."""

import ast
import difflib
import json
from pathlib import Path

import click
import pytest
from click.testing import CliRunner
from surface import FUNCTIONS, MODULES, PIN, exports, fixtures, members, surface

from fsm_actors.cli import main
from fsm_actors.maps import Space


def test_the_public_surface_is_as_pinned():
    pinned, actual = PIN.read_text("utf-8").splitlines(), surface().splitlines()
    if changes := "\n".join(difflib.unified_diff(pinned, actual, "pinned", "now", lineterm="")):
        pytest.fail(f"{changes}\nIf that is meant, run `python tests/surface.py`.", pytrace=False)


RUN = "seed ticks digest ticks_per_second interrupted"
PROFILE = "chart state turns seconds"
DIVERGENCE = "tick last_match actors other_python"
SCENARIO = """
from fsm_actors import Chart
lamp = Chart("lamp")
lamp.add_state("lit")
lamp.add_transition("lit", when=lambda me: False, to="lit")
def setup(world, watts=40): world.spawn(lamp)
"""


def test_the_keys_of_json_output_are_as_pinned(tmp_path, monkeypatch):
    def output(line):
        result = CliRunner().invoke(main, [*line.split(), "--json"], "", catch_exceptions=False)
        assert result.stdout, result.stderr
        return json.loads(result.stdout)

    def keys(tree):
        return " ".join(tree)

    monkeypatch.chdir(tmp_path)
    Path("lamp.py").write_text(SCENARIO, "utf-8")
    assert keys(output("demo --ticks 1")) == f"{RUN} actors survivors seconds_in_state"
    assert keys(output("play lamp.py:lamp")) == "states played data"

    ran = output("run lamp.py --ticks 2 --profile --record log.jsonl")
    assert keys(ran) == f"{RUN} params states values profile"
    assert keys(ran["profile"][0]) == PROFILE

    swept = output("sweep lamp.py --ticks 1 --seeds 1 --workers 1 --set watts=60")
    assert keys(swept) == "rows resumed"
    assert keys(swept["rows"][0]) == "watts seed ticks lamp.lit digest error"

    Path("lamp.py").write_text(SCENARIO.replace('"lit"', '"dark"'), "utf-8")
    replayed = output("replay lamp.py log.jsonl")
    assert keys(replayed) == "seed ticks digest divergence digests_checked cut_off stopped"
    assert keys(replayed["divergence"]) == DIVERGENCE


def is_documented(definitions):
    """One docstring serves a function's overloads, or a property and its setter."""
    return any(map(ast.get_docstring, definitions))


@pytest.mark.parametrize("module", MODULES)
def test_every_public_name_method_and_property_has_a_docstring(module):
    bare = []
    for name, nodes, following in exports(module):
        if isinstance(nodes[0], ast.AnnAssign | ast.Assign):
            if not (isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant)):
                bare.append(name)
        elif not is_documented(nodes):
            bare.append(name)
        # A view's properties are stubs for type checkers: at run time it is a named tuple.
        if isinstance(nodes[0], ast.ClassDef) and name != "View":
            methods = [m for m in members(nodes[0]) if isinstance(m, FUNCTIONS)]
            for method in {m.name for m in methods if not m.name.startswith("_")}:
                inherited = name in ("Grid", "Network") and getattr(Space, method, None)
                if not inherited and not is_documented(m for m in methods if m.name == method):
                    bare.append(f"{name}.{method}")
    assert bare == []


def test_every_fixture_command_and_flag_has_help():
    bare = [node.name for node in fixtures() if not is_documented([node])]
    for name, command in main.commands.items():
        options = [parameter for parameter in command.params if isinstance(parameter, click.Option)]
        bare += [f"{name} {part.name}" for part in (command, *options) if not part.help]
    assert bare == []
