"""The command reference agrees with `--help`, and the recipes run."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
from cli.running import succeeds

from tensorcli.cli.commands import COMMANDS
from tensorcli.commands.pool import POOL_OPS
from tensorcli.ops.reductions import RESULT_TYPES

ROOT = Path(__file__).parent.parent
_, *PARTS = re.split(r"^## (.*)\n", (ROOT / "docs/commands.md").read_text(), flags=re.MULTILINE)
SECTIONS = dict(zip(PARTS[::2], PARTS[1::2], strict=True))


def flags(text: str) -> set[str]:
    return set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", text))


def tabled_flags(section: str) -> set[str]:
    return flags(" ".join(re.findall(r"^\| (`-.*?) \|", SECTIONS[section], re.MULTILINE)))


@pytest.mark.parametrize("command", COMMANDS)
def test_the_reference_has_each_option(command: str) -> None:
    text = succeeds(f"{command} --help").out
    in_help = flags(" ".join(re.findall(r"^  (-.*?)(?:  |$)", text, re.MULTILINE))) - {"-h", "--help"}
    common = tabled_flags("Common options")
    if exception := re.search(r"Common options: (only|all but) ([^.]*)", SECTIONS[command]):
        common = flags(exception[2]) if exception[1] == "only" else common - flags(exception[2])
    assert tabled_flags(command) | common == in_help
    usage = text.splitlines()[0].removeprefix("Usage: ").replace(" [OPTIONS]", "")
    assert f"`{usage}" in SECTIONS[command]


def test_help_groups_the_options_and_fits_a_terminal() -> None:
    text = succeeds("reduce --help").out
    _, *parts = re.split(r"^(\w[\w ]*):\n", text, flags=re.MULTILINE)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    assert "--ddof" in sections["Options"]
    own = set(re.findall(r"^  (-[\w-]+)", sections["Options"], re.MULTILINE))
    assert own.isdisjoint(tabled_flags("Common options"))
    assert "--sel" in sections["What to read"]
    assert "--compress" in sections["What to write"]
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize(("command", "ops"), [("reduce", RESULT_TYPES), ("pool", POOL_OPS)])
def test_the_reference_and_the_help_have_each_op(command: str, ops: list[str]) -> None:
    for text in (SECTIONS[command], succeeds(f"{command} --help").out):
        assert set(ops) <= set(re.findall(r"\w+", text))


def test_recipes(tmp_path: Path) -> None:
    """In the page's order, since later ones use what earlier ones wrote."""
    shutil.copytree(ROOT / "sample_data", tmp_path, dirs_exist_ok=True)
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    environment = os.environ | {"PATH": path, "SLURM_ARRAY_TASK_ID": "1"}
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/recipes.md").read_text(), re.DOTALL)
    assert blocks
    for language, code in blocks:
        if language == "make":
            (tmp_path / "Makefile").write_text(code)
            code = "make"
        elif language == "python":
            rule = code.partition("shell: ")[2].strip().strip('"')
            code = rule.replace(":q}", "}").format(input="scan.h5", output="projections/scan.npy", threads=2)
        shell = ["bash", "-e", "-o", "pipefail", "-c", code]
        ended = subprocess.run(shell, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)
        assert ended.returncode == 0 and "tensorcli:" not in ended.stderr, code + ended.stderr


def test_the_python_example(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(ROOT)
    names: dict = {}
    exec(re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)[0], names)
    assert names["mean"] == pytest.approx(names["photos"].mean(axis=(0, 1, 2)))
