"""A command of ours against other programs' commands, each of which writes the same file."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from benchmarks import timing
from benchmarks.peers.scripts import NO_BLAS_THREADS
from benchmarks.processes import TENSORCLI, CommandError, execute, python, scratch_folder
from benchmarks.rows import OURS, Row, describe_error, format_seconds
from benchmarks.settings import Settings

BUDGET_S = 20
TIMEOUT_S = 120
# The fastest of these is timed in turns with ours even if a script is far ahead of it.
USUAL_TOOLS = ("CDO", "NCO", "xarray")
BY_HAND = Path(__file__).parent / "peers" / "by_hand.py"


@dataclass(frozen=True)
class Race:
    ours: list[str]
    peers: dict[str, list[str]]
    output: Path
    # Checks the output.
    is_right: Callable[[], bool]
    nbytes: int
    in_mean: bool = True
    # The commands print the output.
    is_printed: bool = False


def by_hand(script: str, settings: Settings, *paths: object) -> list[str]:
    """A script that may use all of `peers/by_hand.py`."""
    return python(NO_BLAS_THREADS + BY_HAND.read_text() + script, settings.threads, *paths)


def array_race(
    ours: Sequence[object], peers: dict[str, list[str]], output: Path, expected: np.ndarray, nbytes: int
) -> Race:
    """For an output with one array, in .npy or HDF5."""

    def holds_expected(found: np.ndarray | h5py.Dataset) -> bool:
        slabs = range(len(expected))
        return found.shape == expected.shape and all(np.allclose(found[i], expected[i], 1e-4, 1e-5) for i in slabs)

    def is_right() -> bool:
        if output.suffix == ".npy":
            return holds_expected(np.load(output, mmap_mode="r"))
        with h5py.File(output) as file:
            (dataset,) = file.values()
            return holds_expected(dataset)

    return Race([*map(str, ours), "-o", str(output)], peers, output, is_right, nbytes)


def run_cases(
    cases: Mapping[str, Callable[[Path, Settings], Race]], settings: Settings, needed_bytes: int
) -> Iterator[Row]:
    """Each case, by its title, writes its inputs into a folder."""
    for title, prepare in cases.items():
        if settings.selects(title):
            with scratch_folder(settings, needed_bytes) as folder:
                race = prepare(folder, settings)
                # Otherwise the write-back of the inputs would compete with the first rounds.
                os.sync()
                yield measure(title, race, settings)


def measure(title: str, race: Race, settings: Settings) -> Row:
    row = Row(title, race.nbytes, in_mean=race.in_mean)
    commands = {OURS: [TENSORCLI, *race.ours]} | {
        name: each for name, each in race.peers.items() if shutil.which(each[0])
    }

    def seconds_of(command: list[str]) -> float:
        race.output.unlink(missing_ok=True)
        finished = execute(command, TIMEOUT_S)
        if race.is_printed:
            race.output.write_text(finished.stdout)
        if command is commands[OURS]:
            row.figures["MiB peak"] = finished.peak_bytes / 2**20
        return finished.seconds

    trials = {}
    for name, command in commands.items():
        try:
            seconds = seconds_of(command)
            fault = "" if race.is_right() else "wrong values"
        except CommandError as error:
            fault = describe_error(error)
        row.trials[name] = fault or format_seconds(seconds)
        if name == OURS:
            row.failure = fault
        elif not fault:
            trials[name] = seconds
    if row.failure:
        return row
    usual = sorted(trials.keys() & USUAL_TOOLS, key=trials.__getitem__)[:1]
    names = dict.fromkeys([OURS, *timing.finalists(trials), *usual])
    samplers = {name: lambda name=name: seconds_of(commands[name]) for name in names}
    row.samples_s = timing.interleave(samplers, settings.rounds, BUDGET_S)
    for name in usual:
        row.figures[f"times as fast as {name}"] = row.seconds(name) / row.seconds()
    return row
