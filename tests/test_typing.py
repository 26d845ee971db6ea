"""Both type checkers reject the lines of `typing_cases.py` that are marked, and no others."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
CASES = Path("tests", "typing_cases.py")


def check(*command):
    done = subprocess.run([sys.executable, "-m", *command, CASES], cwd=ROOT, capture_output=True)
    assert done.returncode == 1, done
    return done.stdout.decode(errors="replace")


def mypy():
    errors = re.findall(r"^(.*):(\d+): error: (.*)", check("mypy", "--strict"), re.MULTILINE)
    return {(Path(file).name, int(line)): message for file, line, message in errors}


def pyright():
    # With --outputjson it does not ask PyPI whether there is a newer release.
    report = json.loads(check("pyright", "--outputjson", "--pythonpath", sys.executable))
    return {
        (Path(found["file"]).name, found["range"]["start"]["line"] + 1): found["message"]
        for found in report["generalDiagnostics"]
    }


@pytest.mark.parametrize("checker", [mypy, pyright])
def test_right_code_passes_and_wrong_code_fails(checker):
    lines = (ROOT / CASES).read_text("utf-8").splitlines()
    wrong = {(CASES.name, n) for n, line in enumerate(lines, 1) if line.endswith("# wrong")}
    errors = checker()
    assert {place: error for place, error in errors.items() if place not in wrong} == {}
    assert wrong - errors.keys() == set()
