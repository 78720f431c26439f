"""One job from file to file: our command against the peers' scripts."""

import contextlib
import json
import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import netCDF4
import numpy as np

from benchmarks import allocator, script_heats, timing
from benchmarks.jobs import Job
from benchmarks.processes import TENSORCLI, CommandError, Finished, execute, scratch_folder
from benchmarks.referee import Referee
from benchmarks.rows import OURS, Row, describe_error, format_seconds
from benchmarks.settings import Settings
from benchmarks.tensors import DATASET

# A command of ours that takes this many times a race's budget is timed only once.
FAR_OVER_BUDGET = 4


@dataclass
class Stage:
    """A job's files on disk, and how to run and check a command on them."""

    job: Job
    paths: list[Path]
    output: Path
    referee: Referee
    arrays: Sequence[np.ndarray] = ()
    """The values of the inputs, where each is one file."""
    parse_stdout: Callable[[str], Any] | None = None
    """Set when commands print their result instead of writing `output`."""

    def our_command(self, *extra: str) -> list[str]:
        writes = self.job.command != "compare" and self.parse_stdout is None and not self.job.is_in_turn
        return [TENSORCLI, *self.job.cli_arguments(self.paths), *extra, *(["-o", str(self.output)] if writes else [])]

    def run(self, command: Sequence[str], timeout_s: float = 0) -> Finished:
        # Unlinking leaves results that are still mapped intact.
        self.output.unlink(missing_ok=True)
        return execute(command, timeout_s)

    def result(self, finished: Finished) -> Any:
        if self.parse_stdout:
            return self.parse_stdout(finished.stdout)
        if self.job.command == "compare":
            return np.True_
        if self.job.is_in_turn and finished.stdout:
            return _printed_results(self.job, finished.stdout)
        # NCO writes NetCDF under any name.
        if h5py.is_hdf5(self.output):
            with netCDF4.Dataset(self.output) as file:
                return np.reshape(np.asarray(file[DATASET][...]), self.job.result_shape)
        if self.output.suffix == ".npy":
            return np.load(self.output, mmap_mode="r")
        with np.load(self.output) as members:
            return [members[name] for name in self.job.result_names]

    def sampler(self, command: Sequence[str]) -> timing.Sampler:
        return lambda: self.run(command).seconds

    def try_ours(self, command: Sequence[str], row: Row) -> Finished | None:
        """Run our command once and record on the row anything wrong with it."""
        try:
            finished = self.run(command)
            row.failure = self.referee.judge_ours(self.result(finished))
        except (CommandError, OSError, ValueError, KeyError) as error:
            row.failure = describe_error(error)
            return None
        return finished


def _printed_results(job: Job, stdout: str) -> list[np.ndarray]:
    """From the JSON of a batch, which has a line for each input and op."""
    records = [json.loads(line) for line in stdout.splitlines()]
    by_op = [records[position :: len(job.ops)] for position in range(len(job.ops))]
    return [np.array([record["values"] for record in each], each[0]["dtype"]) for each in by_op]


def output_path(job: Job, folder: Path) -> Path:
    return folder / ("result.npz" if len(job.result_names) > 1 else "result.npy")


@contextlib.contextmanager
def staged(job: Job, settings: Settings) -> Iterator[Stage]:
    allocator.release_freed_pages()
    # A sliced input is stored at up to twice its size, and a result takes at most 8 bytes an element.
    stored_bytes = job.nbytes * (1 if job.x.layout == "c" else 2)
    with scratch_folder(settings, stored_bytes + 8 * math.prod(job.result_shape)) as folder:
        paths, arrays = zip(*(each.write(folder / f"input{i}") for i, each in enumerate(job.inputs)), strict=True)
        # Otherwise the write-back of the inputs would compete with the first rounds.
        os.sync()
        stage = Stage(job, list(paths), output_path(job, folder), Referee(job, arrays), arrays)
        # The stage must be the only holder of the mapped inputs, so that a cold-cache run can release them.
        del arrays
        yield stage


def race(stage: Stage, settings: Settings, budget_s: float) -> Row:
    return race_commands(stage, stage.our_command(), peer_commands(stage, settings), settings.rounds, budget_s)


def peer_commands(stage: Stage, settings: Settings) -> dict[str, list[str]]:
    return script_heats.commands(stage.job, stage.arrays, stage.referee, stage.paths, stage.output, settings)


def finalists(stage: Stage, peers: dict[str, list[str]], row: Row) -> dict[str, float]:
    """Run each peer once, cutting short those that fall far behind, and record the outcomes on the row.

    Returns the times of those that may be the fastest.
    """
    timing.settle()
    trials: dict[str, float] = {}
    for name, command in peers.items():
        best = min(trials.values(), default=math.inf)
        try:
            finished = stage.run(command, timing.FINALIST_MARGIN * best + 0.2 if trials else 0)
        except CommandError as error:
            row.trials[name] = describe_error(error)
            continue
        fault = stage.referee.admit_peer(stage.result(finished))
        row.trials[name] = fault or f"{format_seconds(finished.seconds)}, {finished.peak_bytes / 2**20:.0f} MiB"
        if not fault:
            trials[name] = finished.seconds
    return {name: trials[name] for name in timing.finalists(trials)}


def race_commands(stage: Stage, ours: list[str], peers: dict[str, list[str]], rounds: int, budget_s: float) -> Row:
    row = Row(str(stage.job), stage.job.nbytes)
    # A command starts afresh each time, so its trial is as good a sample as any.
    first_round = finalists(stage, peers, row)
    samplers = {name: stage.sampler(peers[name]) for name in first_round}
    if finished := stage.try_ours(ours, row):
        row.figures["MiB peak"] = finished.peak_bytes / 2**20
        samplers[OURS] = stage.sampler(ours)
        first_round[OURS] = finished.seconds
        if finished.seconds > FAR_OVER_BUDGET * budget_s:
            rounds = 1
    timing.settle()
    row.samples_s = timing.interleave(samplers, rounds, budget_s, first_round)
    return row
