"""Compiles the kernel as the package is built or installed, if there is a compiler for it."""

import contextlib
import os
import runpy
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

from Cython.Build import cythonize
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from setuptools import Distribution, Extension
from setuptools.errors import BaseError, CCompilerError

ROOT = Path(__file__).resolve().parent
with warnings.catch_warnings(action="ignore"):  # It warns of the stale binaries that we replace.
    compiled = runpy.run_path(str(ROOT / "fsm_actors" / "compiled.py"))

# The bounds of indexes and None stay checked, so that no input can crash the interpreter.
# Types come from the .pxd files alone: as C types, annotations would refuse subclasses of str.
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": True,
    "nonecheck": True,
    "annotation_typing": False,
    "auto_pickle": False,
    "binding": False,  # which saves a tenth of the build; a file that needs signatures asks
}
# Without contraction, floats come out as in Python. -O3 would only slow the build.
FLAGS = ["-O2", "-g0", "-ffp-contract=off", "-fno-plt", "-DCYTHON_CLINE_IN_TRACEBACK=0"]
# What the kernel needs of a machine: GCC or Clang for 64 bits, and Python's headers.
PROBE = "#include <Python.h>\n__uint128_t wide;\n"


def build_extensions(extensions: list[Extension], into: Path, scratch: str) -> None:
    command = Distribution({"ext_modules": extensions}).get_command_obj("build_ext")
    command.build_lib, command.build_temp = str(into), scratch
    command.force, command.parallel = True, os.cpu_count()
    command.ensure_finalized()
    command.run()


def can_compile(scratch: str) -> bool:
    (source := Path(scratch, "probe.c")).write_text(PROBE, "ascii")
    try:
        build_extensions([Extension("probe", [str(source)])], Path(scratch), scratch)
    except (BaseError, CCompilerError):
        return False
    return sys.implementation.name == "cpython"


def compile_kernel() -> bool:
    """False if there is no compiler. With one, any failure is an error."""
    if compiled["is_current"]():
        return True
    compiled["STAMP"].unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(ROOT):
        if not can_compile(scratch):
            return False
        stamp = compiled["fingerprint"]()
        paths = [path.relative_to(ROOT) for path in compiled["sources"]()]
        modules = [
            Extension(".".join(path.with_suffix("").parts), [str(path)], extra_compile_args=FLAGS)
            for path in sorted(paths, key=lambda path: -path.stat().st_size)
        ]
        options = {"compiler_directives": DIRECTIVES, "nthreads": os.cpu_count(), "quiet": True}
        build_extensions(cythonize(modules, build_dir=scratch, **options), Path(scratch), scratch)
        for binary in Path(scratch, "fsm_actors").glob(f"*/*{compiled['EXTENSION_SUFFIXES'][0]}"):
            goal = compiled["BUILT"] / binary.parent.name / binary.name
            goal.parent.mkdir(parents=True, exist_ok=True)
            goal.unlink(missing_ok=True)  # A running program keeps the file that it has loaded.
            goal.write_bytes(binary.read_bytes())
    compiled["STAMP"].write_text(stamp, "ascii")
    return True


class CompileKernel(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if compiled["wants_pure"]():
            if version == "editable":
                compiled["STAMP"].unlink(missing_ok=True)
        elif not compile_kernel():
            self.app.display_warning("Found no GCC or Clang, so the kernel will run uncompiled.")
        elif version != "editable":
            suffix = compiled["EXTENSION_SUFFIXES"][0]
            files = [compiled["STAMP"], *compiled["BUILT"].glob(f"*/*{suffix}")]
            build_data["force_include"] |= {str(f): f.relative_to(ROOT).as_posix() for f in files}
            build_data |= {"pure_python": False, "infer_tag": True}


if __name__ == "__main__":
    sys.exit(0 if compile_kernel() else "Found no GCC or Clang.")
