"""What importing the package costs, and the rules of its structure."""

import ast
import subprocess
import sys
from pathlib import Path

import grimp

ROOT = Path(__file__).parent.parent


def test_imports_point_down():
    # In a process of its own, as it turns off every logger.
    check = (
        "from importlinter.cli import lint_imports; raise SystemExit(lint_imports(no_cache=True))"
    )
    subprocess.run([sys.executable, "-c", check], cwd=ROOT, check=True)


def test_no_ring_of_imports_has_more_than_four_modules():
    graph = grimp.build_graph("fsm_actors", cache_dir=None)  # which counts type-only imports
    # The kernel's files call each other directly, and `chart` names only the type of `me`.
    graph.squash_module("fsm_actors.kernel")
    for importer in ("chart", "state"):
        graph.remove_import(importer=f"fsm_actors.chart.{importer}", imported="fsm_actors.kernel")
    for module in graph.modules:
        ring = graph.find_upstream_modules(module) & graph.find_downstream_modules(module)
        assert len(ring | {module}) <= 4, sorted(ring | {module})


def sources(*packages):
    for package in packages or [""]:
        for path in sorted((ROOT / "fsm_actors" / package).rglob("*.py")):
            yield path.relative_to(ROOT), path.read_text("utf-8")


def test_few_places_are_excused_from_the_rule_on_private_access():
    assert sum(text.count("SLF") for _, text in sources()) <= 25
    assert not [path for path, text in sources() if "ruff: noqa" in text]


def test_only_an_objects_own_module_assigns_its_fields():
    def is_self(node):
        return isinstance(node, ast.Name) and node.id == "self"

    strays = []
    for path, text in sources("engine", "world", "rooms", "processes", "cluster", "simulation"):
        nodes = list(ast.walk(ast.parse(text)))
        stores = [n for n in nodes if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store)]
        own = {node.attr for node in stores if is_self(node.value)}
        own |= {getattr(n.target, "id", "") for n in nodes if isinstance(n, ast.AnnAssign)}
        strays += [
            f"{path}:{node.lineno}: {ast.unparse(node)}"
            for node in stores
            # The others are Trio's and Python's.
            if node.attr not in own | {"deadline", "__annotations__", "__cause__", "__file__"}
        ]
    assert strays == []


def test_importing_loads_only_trio_attrs_and_the_standard_library():
    code = """
import sys, attrs, trio
before = set(sys.modules)
import fsm_actors
files = {name for name in set(sys.modules) - before if hasattr(sys.modules[name], "__file__")}
allowed = sys.stdlib_module_names | {"attr", "attrs"}  # attrs loads some of its modules lazily.
print(*{name.partition(".")[0] for name in files} - allowed)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "fsm_actors\n"
