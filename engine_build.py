"""What the engine's build compiles, and with which flags. setup.py runs the compiler."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

FLAGS = [
    "-std=gnu11",
    "-O3",
    "-g0",
    "-fvisibility=hidden",
    # Some Pythons pass on their own -flto, which would compile every kernel a second time.
    "-fno-lto",
    # Compensated sums rely on each operation rounding as written.
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-Wall",
    "-Wextra",
    # These catch a table's row that names a field twice, and a switch that forgets a member of its enum.
    "-Werror=override-init",
    "-Werror=switch",
]
# A Python that was built with GCC hands on its own flags, some of which Clang lacks.
CLANG_FLAGS = ["-Wno-ignored-optimization-argument"]
# This pass gives an accumulator one register for each type that it is viewed as, and so spills the inner loops.
GCC_FLAGS = ["-fno-tree-pre"]
# The folds are most of the build, and are unrolled and vectorised by hand. Of the passes that -O3 adds, only four make
# them quicker; those turned off here take time and make no difference.
GCC_FOLD_FLAGS = [
    "-O2",
    "-funswitch-loops",
    "-fsplit-paths",
    "-fsplit-loops",
    "-fpeel-loops",
    "-fno-tree-vectorize",
    "-fno-tree-pta",
    "-fno-tree-tail-merge",
    "-fno-code-hoisting",
    "-fno-dse",
    "-fno-crossjumping",
    "-fno-rerun-cse-after-loop",
]

AVX2 = ["-mavx2", "-mfma", "-mf16c"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]


class Target(NamedTuple):
    """The compiler and the processors that it builds for."""

    # More than one makes a universal binary for macOS.
    architectures: Sequence[str]
    is_clang: bool
    # "omit" for a build that stays on a machine without AVX-512, or "emulate" for tools/check-engine.
    avx512_mode: str = ""


class Job(NamedTuple):
    """One run of the compiler. A source is compiled once for each of its variants."""

    source: Path
    variant: str
    flags: list[str]


def architectures(compiler_command: Sequence[str], platform: str) -> list[str]:
    """On macOS the command's `-arch` options decide, since the platform's name may be "universal2"."""
    named = [value for option, value in pairwise(compiler_command) if option == "-arch"]
    return list(dict.fromkeys(named)) or [platform.rpartition("-")[2]]


def instruction_sets(target: Target) -> dict[str, list[str]]:
    """The flags of each set of kernels."""
    sets: dict[str, list[str]] = {"baseline": []}
    for architecture in target.architectures:
        # In a universal build, this replaces the command's own `-arch` options. The linker then takes each object into
        # the one half that it is for.
        only_here = ["-arch", architecture] if len(target.architectures) > 1 else []
        if architecture == "x86_64":
            sets["avx2"] = [*only_here, *AVX2]
            if target.avx512_mode != "omit":
                sets["avx512"] = [*only_here, *(AVX2 if target.avx512_mode == "emulate" else AVX512)]
        elif architecture in ("aarch64", "arm64"):
            sets["neon"] = only_here
    return sets


def type_names(sources: Path) -> list[str]:
    """The enumerator of each row in the table of types."""
    return re.findall(r"^ *ROW\((TC_\w+),", (sources / "tables/types.h").read_text(), re.MULTILINE)


def jobs(sources: Path, target: Target) -> list[Job]:
    """The long jobs come first, so that no processor is left waiting for one at the end."""
    common = FLAGS + (CLANG_FLAGS if target.is_clang else GCC_FLAGS)
    if target.avx512_mode == "emulate":
        common = [*common, "-DEMULATE_AVX512"]
    fold_flags = [] if target.is_clang else GCC_FOLD_FLAGS
    kernels = sources / "kernels"
    sets = instruction_sets(target)

    long_jobs = []
    short_jobs = []
    for isa, isa_flags in sets.items():
        flags = [*common, f"-DISA={isa}", f"-DISA_{isa.upper()}", *isa_flags]
        for name in type_names(sources):
            typed_flags = [*flags, f"-DTYPE={name}"]
            long_jobs.append(Job(kernels / "typed/folds.c", f"{isa}-{name}", typed_flags + fold_flags))
            for source in "typed/elementwise.c", "typed/operations.c":
                short_jobs.append(Job(kernels / source, f"{isa}-{name}", typed_flags))
        short_jobs += [Job(source, isa, flags) for source in sorted(kernels.glob("*.c"))]
    flags = [*common, *(f"-DHAS_{isa.upper()}" for isa in sets)]
    short_jobs += [
        Job(source, "any", flags) for source in sorted(sources.rglob("*.c")) if kernels not in source.parents
    ]
    return long_jobs + short_jobs


class PythonApi(NamedTuple):
    """The arguments of setuptools' `Extension`, and the options of its `bdist_wheel`."""

    extension: dict[str, object]
    wheel: dict[str, object]


def python_api(is_free_threaded: bool) -> PythonApi:
    """The limited API lets one wheel serve every Python from 3.14 on, but a free-threaded Python does not have it."""
    if is_free_threaded:
        return PythonApi(extension={"define_macros": [("_CFFI_NO_LIMITED_API", None)]}, wheel={})
    return PythonApi(extension={"py_limited_api": True}, wheel={"py_limited_api": "cp314"})
