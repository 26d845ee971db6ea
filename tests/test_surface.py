"""The public names, signatures and flags stay as pinned, and all have their documentation."""

import ast
import difflib

import click
import pytest
from surface import FUNCTIONS, MODULES, PIN, exports, fixtures, members, surface

from fsm_actors.cli import main
from fsm_actors.maps import Space


def test_the_public_surface_is_as_pinned():
    pinned, actual = PIN.read_text("utf-8").splitlines(), surface().splitlines()
    if changes := "\n".join(difflib.unified_diff(pinned, actual, "pinned", "now", lineterm="")):
        pytest.fail(f"{changes}\nIf that is meant, run `python tests/surface.py`.", pytrace=False)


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
