"""Command lines as people type them, right and wrong."""

import random
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from cli.running import refusal, succeeds, tensorcli

from tensorcli import __version__
from tensorcli.cli.commands import COMMANDS


@pytest.mark.parametrize(
    "line",
    [
        "sum a.npy --axes 0,2",
        "sum a.npy --axes 0 2",
        "sum a.npy --axes 0, 2",
        "sum a.npy --axes [0, 2]",
        "sum a.npy --axes=-1 -3",
        "--axes -1 0 sum a.npy",
        "SUM --axis '(0, 2)' -- a.npy",
        "sum named.h5 --axes time lon",
        "sum --axes time, lon named.h5",
        "--keep-axes lat sum named.h5",
        "sum 'a.n*' --keep-axes -2 --slice :, :",
        "sum '*.h5:grid/t' --keep-axes 1",
        "sum a.npy -axes 0 2",
        "sum a.npy --keep_axes=1",
        "sum a.npy \N{EM DASH}axes 0,2",
        "sum a.npy --keep-axes 1 --threads 1 --threads 2",
    ],
)
def test_spellings_of_one_job(line: str) -> None:
    assert succeeds(f"reduce {line}").out == "60.0\n92.0\n124.0\n"


def test_a_file_is_never_taken_for_a_pattern() -> None:
    shutil.copy("b.npy", "[a].npy")
    assert succeeds("reduce max --keep-axes 0 [a].npy").out == "111.0\n123.0\n"


def test_a_number_that_is_also_a_file_is_ambiguous() -> None:
    shutil.copy("b.npy", "2")
    assert "--axes 0,2 for the number, or ./2" in refusal("reduce max a.npy --axes 0 2")
    assert succeeds("reduce max --keep-axes 0 ./2").out == "111.0\n123.0\n"
    assert succeeds("reduce max 2 --keep-axes 0").out == "111.0\n123.0\n"


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("2/", "sum a.npy --axes 0 2"),
        ("2", "sum a.npy --axes 0, 2"),
        ("lon", "sum named.h5 --axes time lon"),
        ("lon/", "sum named.h5 --axes time, lon"),
        ("-axes", "sum a.npy -axes 0,2"),
        (":", "sum a.npy --keep-axes 1 --slice :, :"),
    ],
)
def test_nothing_else_in_the_folder_changes_a_command(name: str, line: str) -> None:
    if name.endswith("/"):
        Path(name).mkdir()
    else:
        shutil.copy("b.npy", name)
    assert succeeds(f"reduce {line}").out == "60.0\n92.0\n124.0\n"


def test_ops_may_have_spaces_after_their_commas() -> None:
    assert succeeds("reduce min, max a.npy --coeff -2").out == "min\t-0.0\nmax\t-46.0\n"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("reduse sum a.npy", "Did you mean 'reduce'"),
        ("mean a.npy", "Did you mean 'reduce mean'"),
        ("reduce maen a.npy", "Did you mean 'mean'"),
        ("reduce sum a.npy --keepdim", "--keepdims"),
        ("reduce a.npy sum", "op comes before"),
        ("reduce named.h5:grid/t sum", "op comes before"),
        ("reduce mean std a.npy", "as in mean,std"),
        ("MEAN a.npy", "Did you mean 'reduce MEAN'"),
        ("a.npy", "Did you mean 'info a.npy'"),
        ("version", "Did you mean '--version'"),
        ("--json info a.npy", "--json must come after 'info'"),
        ("reduce sum a.npy -out x.npy", "--output"),
        ("reduce sum a.npy -o x.npy --output y.npy", "twice"),
        ("reduce sum a.npy --slice 0 --slice 1", "twice"),
        ("conv a.npy", "takes INPUT... WEIGHTS"),
        ("reduce sum", "INPUT"),
        ("reduce sum a.npy --axes", "--axes"),
        ("reduce sum a.npy -o --json", "-o needs a value"),
        ("reduce sum a.npy --axes 0 --axis 1", "twice"),
        ("reduce sum '*.npz'", "no file matches"),
        ("reduce sum a.npy --compress gzip", "needs a file"),
        ("reduce sum a.npy -o x.h5 --compress gzp", "Did you mean 'gzip'"),
        ("reduce sum a.npy -o - --json", "both write"),
        ("reduce sum a.npy --threads 0", "--threads"),
        ("reduce sum a.npy --repeat 0", "--repeat"),
        ("reduce sum - --bench", "only once"),
        ("cosine - -", "given twice"),
        ("cosine a.npy b.npy -", "every input needs it"),
        ("cosine a.npy '?.npy'", "matches 2 files"),
        ("contrast a.npy", "--factor"),
        ("compare a.npy a.npy --dtype float32", "compare takes no --dtype"),
        ("", "Commands:"),
    ],
)
def test_mistakes_are_named(line: str, words: str) -> None:
    assert words in refusal(line)


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_has_examples_and_fits(command: str) -> None:
    text = succeeds(f"{command} --help").out
    assert f"  tensorcli {command}" in text.partition("Examples:")[2]
    assert max(map(len, text.splitlines())) <= 80


def test_version() -> None:
    assert succeeds("--version").out == f"tensorcli {__version__}\n"


def test_help_as_a_command() -> None:
    assert succeeds("help pool") == succeeds("pool --help")
    assert succeeds("help") == succeeds("--help")


@pytest.mark.parametrize("option", ["-output=x.npy", "-ox.npy", "-qo x.npy", "\N{EN DASH}o x.npy"])
def test_spellings_of_the_output(option: str) -> None:
    succeeds(f"reduce max a.npy {option}")
    assert np.load("x.npy") == 23


def test_files_named_like_ops_or_options_are_inputs() -> None:
    for name in ("std", "./\N{EM DASH}axes"):
        shutil.copy("b.npy", name)
        assert succeeds("reduce max", name).out == "123.0\n"


@pytest.mark.parametrize(
    ("line", "option"),
    [
        ("reduce sum a.npy", "--ddof 1"),
        ("pool max a.npy --kernel 2,2 --pad 1", "--count-pad"),
        ("reduce sum a.npy --explain", "--time"),
        ("reduce sum a.npy --explain", "--bench"),
        ("info a.npy", "--scheduler local"),
    ],
)
def test_an_ignored_option_gets_a_note(line: str, option: str) -> None:
    ended = succeeds(f"{line} {option}")
    assert ended.out == succeeds(line).out and f"ignoring {option.split()[0]}:" in ended.err
    assert not succeeds(f"{line} {option} --quiet").err


@pytest.mark.parametrize("line", ["reduce mean,std a.npy --ddof 1", "pool mean a.npy --kernel 2,2 --count-pad"])
def test_a_used_option_gets_none(line: str) -> None:
    assert not succeeds(line).err


JOBS = {
    "reduce mean,argmax named.h5": "--axes --keep-axes --coeff --ddof --to-end= --keepdims= --skip-nan=",
    "pool avg a.npy --axes 1,2 --kernel 2": "--stride --dilation --pad --ceil-mode= --count-pad=",
    "pool max named.h5 --global": "--kernel --axes --stride",
    "conv a.npy b.npy": "--stride --dilation --pad --groups --bias --channels-last=",
    "filter named.h5 row.npy": "--axes --border --flip=",
    "contrast a.npy --factor 2 --channel-axis 1": "--factor --per-image=",
    "cosine a.npy named.h5": "--axis --eps",
    "nearest rows.npy rows.npy": "--top-k",
    "compare a.npy b.npy": "--rtol --atol",
    "convert a.npy b.npy": "--stack=",
}
COMMON = "--slice --dtype --concat --dataset --memory --threads --json= --explain="
PIECES = [*"0123,,::-. ()[]x", "", "-1", "...", "1e999", "nan", "9" * 25, "same", "lat", "u16", "None", "²", "\udcff"]


# Text that belongs in a traceback, and shows that a message was not written for the user.
INTERNALS = re.compile(r"Error\b|Traceback|unexpected|NoneType|object at 0x|invalid literal|could not convert")


def shows_the_cause(message: str, words: list[str]) -> bool:
    """Whether it names one of the options or values that were added, or else the input that they do not suit."""
    options = [word.lstrip("-") for word in words if word.startswith("--")]
    values = [repr(word) for word in words if not word.startswith("--")]
    return any(text in message for text in (*options, *values, ".npy", ".h5", " file"))


@pytest.mark.parametrize("job", JOBS)
def test_random_options_give_a_result_or_name_the_cause(job: str, seed: int) -> None:
    np.save("row.npy", np.ones(3))
    np.save("rows.npy", np.eye(3))
    draw = random.Random(f"{job}{seed}")
    results = 0
    for _ in range(150):
        words = []
        for option in draw.sample([*JOBS[job].split(), *COMMON.split()], draw.randint(1, 2)):
            value = "".join(draw.choices(PIECES, k=draw.choice([1, 1, 1, 2, 3, 5])))
            words += [option[:-1]] if option.endswith("=") else [option, value]
        ended = tensorcli(job, *words, terminal=draw.random() < 0.1)
        if ended.status == 2:
            assert ended.err.startswith("tensorcli: ") and not INTERNALS.search(ended.err), (words, ended.err)
            assert shows_the_cause(ended.err, words), (words, ended.err)
        else:
            assert ended.status == 0 or (ended.status == 1 and job.startswith("compare")), words
            results += 1
    # Flags and small numbers are valid, so a program that refused everything would fail here.
    assert results >= 5


def test_an_output_without_its_flag() -> None:
    assert "write -o new.h5" in refusal("convert a.npy new.h5")


def test_a_decimal_comma() -> None:
    assert "such as 1.5" in refusal("contrast a.npy --factor 1,5")
