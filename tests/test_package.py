"""What importing the package costs, which way its imports point, and its types."""

import re
import subprocess
import sys
from pathlib import Path

from importlinter.cli import lint_imports
from mypy import api as mypy

ROOT = Path(__file__).parent.parent


def test_imports_point_down():
    assert lint_imports(str(ROOT / "pyproject.toml"), no_cache=True) == 0


def test_importing_loads_only_trio_attrs_and_the_standard_library():
    code = """
import sys, attrs, trio
before = set(sys.modules)
import fsm_actors
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "fsm_actors\n"


def test_right_code_passes_mypy_and_wrong_code_fails(monkeypatch):
    monkeypatch.chdir(ROOT)
    cases = ROOT / "tests" / "typing_cases.py"
    wrong = {n for n, line in enumerate(cases.read_text().splitlines(), 1) if "# wrong" in line}
    report = mypy.run(["--strict", str(cases)])[0]
    assert {int(n) for n in re.findall(r"\.py:(\d+): error", report)} == wrong, report
