"""Builds the engine: csrc/kernels once per instruction set, its typed part once per type too, and the rest once."""

import os
import subprocess
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cffi import FFI
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCES = Path("tensorcli/engine/csrc")
MODULE = "tensorcli.engine._native"
# Contraction is off because compensated sums rely on each operation rounding as written.
FLAGS = ["-std=gnu11", "-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-Wall", "-Wextra"]
# This pass gives an accumulator one register for each type that it is viewed as, and so spills the inner loops.
GCC_FLAGS = ["-fno-tree-pre"]
TYPES = ["BOOL", "I8", "U8", "I16", "U16", "I32", "U32", "I64", "U64", "F16", "F32", "F64"]
AVX2 = ["-mavx2", "-mfma", "-mf16c"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]
# For checking builds only; see tools/check-engine.
AVX512_MODE = os.environ.get("TENSORCLI_AVX512", "")
FLAGS += os.environ.get("TENSORCLI_CFLAGS", "").split() + ["-DEMULATE_AVX512"] * (AVX512_MODE == "emulate")


def instruction_sets() -> dict[str, list[str]]:
    platform = sysconfig.get_platform()
    if platform.endswith("x86_64"):
        widest = {"": {"avx512": AVX512}, "emulate": {"avx512": AVX2}, "omit": {}}[AVX512_MODE]
        return {"baseline": [], "avx2": AVX2, **widest}
    if platform.endswith(("aarch64", "arm64")):
        return {"baseline": [], "neon": []}
    return {"baseline": []}


def is_stale(target: Path) -> bool:
    """Judged by the list of included files that the compiler left beside the object."""
    listing = target.with_suffix(".d")
    if not (target.exists() and listing.exists()):
        return True
    inputs = map(Path, [__file__, *listing.read_text().replace("\\\n", " ").split()[1:]])
    return any(not path.exists() or path.stat().st_mtime > target.stat().st_mtime for path in inputs)


class BuildEngine(build_ext):
    def build_extension(self, extension: Extension) -> None:
        folder = Path(self.build_temp)
        folder.mkdir(parents=True, exist_ok=True)
        sets = instruction_sets()
        version = subprocess.run([*self.compiler.compiler_so, "--version"], capture_output=True, text=True).stdout
        common = FLAGS if "clang" in version else FLAGS + GCC_FLAGS
        jobs = []
        for isa, isa_flags in sets.items():
            flags = [f"-DISA={isa}", f"-DISA_{isa.upper()}", *isa_flags]
            jobs += [
                (SOURCES / "kernels/typed/typed.c", f"{isa}-{name}", [*flags, f"-DTYPE=TC_{name}"]) for name in TYPES
            ]
            jobs += [(source, isa, flags) for source in sorted(SOURCES.glob("kernels/*.c"))]
        jobs += [(source, "any", [f"-DHAS_{isa.upper()}" for isa in sets]) for source in sorted(SOURCES.glob("*.c"))]

        def compile_one(job: tuple[Path, str, list[str]]) -> str:
            source, variant, flags = job
            target = folder / variant / source.with_suffix(".o")
            if self.force or is_stale(target):
                options = [*common, "-fvisibility=hidden", "-MMD", *flags]
                self.compiler.compile(
                    [str(source)], str(folder / variant), None, [str(SOURCES)], extra_postargs=options
                )
            return str(target)

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            extension.extra_objects = extension.depends = list(pool.map(compile_one, jobs))

        bindings = FFI()
        bindings.cdef((SOURCES / "api.h").read_text())
        bindings.set_source(MODULE, '#include "engine.h"')
        extension.sources = [str(folder / "bindings.c")]
        bindings.emit_c_code(extension.sources[0])
        super().build_extension(extension)


setup(
    ext_modules=[
        Extension(MODULE, [], include_dirs=[str(SOURCES)], libraries=["m", "pthread"], py_limited_api=True),
    ],
    cmdclass={"build_ext": BuildEngine},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
