"""What importing the package costs, and which way its imports point."""

import subprocess
import sys
from pathlib import Path

from importlinter.cli import lint_imports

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
