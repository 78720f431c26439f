"""What the build compiles for machines and Pythons other than this one."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

build = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "engine_build.py")))


def target_for(command, platform):
    return build.Target(build.architectures(command.split(), platform), is_clang=True)


@pytest.mark.parametrize(
    ("command", "platform", "sets"),
    [
        ("gcc -O3", "linux-x86_64", {"baseline", "avx2", "avx512"}),
        ("gcc", "linux-aarch64", {"baseline", "neon"}),
        ("gcc", "linux-ppc64le", {"baseline"}),
        ("clang", "macosx-14.0-arm64", {"baseline", "neon"}),
        ("clang -arch arm64 -arch arm64", "macosx-10.9-universal2", {"baseline", "neon"}),
        ("clang -arch x86_64", "macosx-14.0-arm64", {"baseline", "avx2", "avx512"}),
    ],
)
def test_one_architecture_gets_its_own_sets(command, platform, sets):
    flags = build.instruction_sets(target_for(command, platform))
    assert flags.keys() == sets
    assert not any("-arch" in each for each in flags.values())


def test_a_universal_build_compiles_each_set_for_its_own_half(tmp_path):
    for name in ("run.c", "kernels/table.c", "tables/types.h"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text('    ROW(TC_F32, name("float32"))')
    jobs = build.jobs(tmp_path, target_for("clang -arch arm64 -arch x86_64 -g", "macosx-10.9-universal2"))

    halves = {job.variant: build.architectures(job.flags, "both") for job in jobs}
    wanted = {"baseline": ["both"], "neon": ["arm64"], "avx2": ["x86_64"], "avx512": ["x86_64"]}
    assert halves == {"any": ["both"], **wanted, **{f"{isa}-TC_F32": half for isa, half in wanted.items()}}
    for job in jobs:
        assert ("-mavx2" in job.flags) == (halves[job.variant] == ["x86_64"])
        if job.variant == "any":
            assert {"-DHAS_NEON", "-DHAS_AVX2", "-DHAS_AVX512"} <= set(job.flags)


def test_only_a_python_with_a_gil_uses_the_limited_api():
    assert build.python_api(is_free_threaded=False) == ({"py_limited_api": True}, {"py_limited_api": "cp314"})
    extension, wheel = build.python_api(is_free_threaded=True)
    assert "py_limited_api" not in extension | wheel
