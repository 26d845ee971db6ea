"""Compiles the kernel as the package is built or installed, if there is a compiler for it."""

import contextlib
import os
import runpy
import shutil
import sys
import tempfile
import warnings
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

from Cython.Build import cythonize
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from setuptools import Distribution, Extension
from setuptools.errors import BaseError, CCompilerError

ROOT = Path(__file__).resolve().parent
with warnings.catch_warnings(action="ignore"):  # It warns of the stale binaries that we replace.
    compiled = runpy.run_path(str(ROOT / "fsm_actors" / "compiled.py"))
BUILT, STAMP = compiled["BUILT"], compiled["STAMP"]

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
# With no contraction or fast math, whatever CFLAGS says, floats come out as in Python. The linker
# gets these too, or fast math would change the whole process. -O3 would only slow the build.
FLAGS = ["-O2", "-g0", "-fno-plt", "-DCYTHON_CLINE_IN_TRACEBACK=0"]
FLAGS += ["-ffp-contract=off", "-fno-fast-math", "-fno-unsafe-math-optimizations"]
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


def compile_kernel(into: Path) -> bool:
    """False if there is no compiler. With one, any failure is an error."""
    # A running program keeps the files that it has loaded, as long as they are not overwritten.
    for old in built_in(into):
        old.unlink()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(ROOT):
        if not can_compile(scratch):
            return False
        stamp = compiled["fingerprint"]()
        paths = [path.relative_to(ROOT) for path in compiled["sources"]()]
        flags = {"extra_compile_args": FLAGS, "extra_link_args": FLAGS}
        modules = [
            Extension(".".join(path.with_suffix("").parts), [str(path)], **flags)
            for path in sorted(paths, key=lambda path: -path.stat().st_size)
        ]
        options = {"compiler_directives": DIRECTIVES, "nthreads": os.cpu_count(), "quiet": True}
        modules = cythonize(modules, build_dir=scratch, **options)
        build_extensions(modules, binaries := Path(scratch, "binaries"), scratch)
        shutil.copytree(binaries / "fsm_actors", into, dirs_exist_ok=True)
    (into / STAMP.name).write_text(stamp, "ascii")
    return True


def built_in(folder: Path) -> list[Path]:
    """The stamp and the binaries that are for this Python."""
    return [*folder.glob(STAMP.name), *folder.glob(f"*/*{EXTENSION_SUFFIXES[0]}")]


class CompileKernel(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        folder, is_editable = BUILT, version == "editable"
        if compiled["wants_pure"]():
            if is_editable:
                STAMP.unlink(missing_ok=True)
            return
        if not compiled["is_current"]():
            if not is_editable:  # The sources may be read-only.
                self._scratch = tempfile.TemporaryDirectory()
                folder = Path(self._scratch.name)
            if not compile_kernel(folder):
                self.app.display_warning("Found no GCC or Clang. The kernel will run uncompiled.")
                return
        if not is_editable:
            for file in built_in(folder):
                inside = file.relative_to(folder).as_posix()
                build_data["force_include"][str(file)] = f"fsm_actors/{BUILT.name}/{inside}"
            build_data |= {"pure_python": False, "infer_tag": True}


if __name__ == "__main__":
    sys.exit(0 if compile_kernel(BUILT) else "Found no GCC or Clang.")
