"""Builds the engine. engine_build.py says what is compiled, and how."""

import os
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from cffi import FFI
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# A build front end such as pip does not put this folder on the path.
sys.path.insert(0, str(Path(__file__).parent))
import engine_build

SOURCES = Path("tensorcli/engine/csrc")
MODULE = "tensorcli.engine._native"
# cffi cannot read the tables' macros. With "...", it leaves the rest of each enum to the compiler.
TABLE_ENUMS = """
enum tc_type { TC_TYPES, ... };
enum tc_op { TC_OPS, ... };
enum tc_operation { TC_OPERATIONS, ... };
"""


def is_stale(target: Path, command: str) -> bool:
    """Judged by two files beside the object: the command that made it, and the list of files that it included."""
    listing = target.with_suffix(".d")
    record = target.with_suffix(".command")
    if not (target.exists() and listing.exists() and record.exists()) or record.read_text() != command:
        return True
    inputs = map(Path, listing.read_text().replace("\\\n", " ").split()[1:])
    return any(not path.exists() or path.stat().st_mtime > target.stat().st_mtime for path in inputs)


class BuildEngine(build_ext):
    def compile_job(self, folder: Path, compiler_version: str, job: engine_build.Job) -> str:
        """Returns the path of the object."""
        target = folder / job.variant / job.source.with_suffix(".o")
        flags = [*job.flags, "-MMD", *os.environ.get("TENSORCLI_CFLAGS", "").split()]
        command = " ".join([compiler_version, *self.compiler.compiler_so, *flags])
        if self.force or is_stale(target, command):
            record = target.with_suffix(".command")
            record.unlink(missing_ok=True)
            self.compiler.compile(
                [str(job.source)], str(folder / job.variant), None, [str(SOURCES)], extra_postargs=flags
            )
            record.write_text(command)
        return str(target)

    def build_extension(self, extension: Extension) -> None:
        # pip builds in a new folder each time, so the Makefile names one in which the objects last.
        folder = Path(os.environ.get("TENSORCLI_OBJECTS") or self.build_temp)
        folder.mkdir(parents=True, exist_ok=True)
        compiler = self.compiler.compiler_so
        version = subprocess.run([*compiler, "--version"], capture_output=True, text=True).stdout
        target = engine_build.Target(
            architectures=engine_build.architectures(compiler, sysconfig.get_platform()),
            is_clang="clang" in version,
            avx512_mode=os.environ.get("TENSORCLI_AVX512", ""),
        )
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = list(pool.map(partial(self.compile_job, folder, version), engine_build.jobs(SOURCES, target)))
        extension.extra_objects = objects
        extension.depends = objects

        bindings = FFI()
        parts = sorted(SOURCES.glob("*/*_api.h"))
        bindings.cdef(TABLE_ENUMS + "".join(header.read_text() for header in [SOURCES / "api.h", *parts]))
        included = ["engine.h", *(header.relative_to(SOURCES).as_posix() for header in parts)]
        bindings.set_source(MODULE, "".join(f'#include "{header}"\n' for header in included))
        extension.sources = [str(folder / "bindings.c")]
        bindings.emit_c_code(extension.sources[0])
        super().build_extension(extension)


api = engine_build.python_api(is_free_threaded=bool(sysconfig.get_config_var("Py_GIL_DISABLED")))
setup(
    ext_modules=[Extension(MODULE, [], include_dirs=[str(SOURCES)], libraries=["m", "pthread"], **api.extension)],
    cmdclass={"build_ext": BuildEngine},
    options={"bdist_wheel": api.wheel},
)
