"""Whole commands beside the best script of any peer. The cache is warm unless the case says otherwise."""

import gc
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks import command_race, timing
from benchmarks.command_race import Stage
from benchmarks.jobs import Job, compare, reduce
from benchmarks.peers import numpy_source, scripts
from benchmarks.processes import python, scratch_folder
from benchmarks.referee import Referee
from benchmarks.rows import OURS, Row
from benchmarks.settings import Settings
from benchmarks.tensors import Tensor

BUDGET_S = 5
READ_BYTES = 1 << 23
SHARD_SHAPE = (32, 64)
SHARDS = 1000
HEADLINE = [
    reduce("mean,std", Tensor((32768, 8192)), 0),
    reduce("mean", Tensor((1024, 512, 512, 3), "uint8"), 0, 1, 2),
    reduce("l2", Tensor((524288, 768), "float16"), 1),
    reduce("max", Tensor((1024, 512, 512), "uint16", "gzip", "counts"), 0),
    reduce("sum", Tensor((1024, 512, 512), "uint16", "bitshuffle", "counts"), 0),
]
COMPARE = compare(Tensor((32768, 8192)))
COLD = reduce("sum", Tensor((32768, 8192)), 0)
TINY = reduce("sum", Tensor((10, 10)))


def run(settings: Settings) -> Iterator[Row]:
    for job in HEADLINE:
        if settings.selects(str(job)):
            yield _warm(job, settings)
    others: dict[str, Callable[[Settings], Row]] = {
        "compare two files": lambda settings: _warm(COMPARE, settings),
        "cold cache": _cold,
        "tiny file": _tiny,
        f"{SHARDS} shards joined": _joined_shards,
        f"{SHARDS} shards in turn": _shards_in_turn,
    }
    for title, measure in others.items():
        if settings.selects(title):
            row = measure(settings)
            row.case, row.in_mean = f"{title}: {row.case}", False
            yield row


def _warm(job: Job, settings: Settings) -> Row:
    with command_race.staged(job.shrunk(settings.shrink), settings) as stage:
        return command_race.race(stage, settings, BUDGET_S)


def _cold(settings: Settings) -> Row:
    job = COLD.shrunk(settings.shrink)
    row = Row(str(job), job.nbytes)
    if not hasattr(os, "posix_fadvise"):
        row.case += " (not measured: this system cannot evict a file from its cache)"
        return row
    read = f"import sys\nfile, buffer = open(sys.argv[1], 'rb', 0), bytearray({READ_BYTES})\n"
    read += "while file.readinto(buffer): pass"
    with command_race.staged(job, settings) as stage:
        if not stage.try_ours(stage.our_command(), row):
            return row
        path = stage.paths[0]
        peers = command_race.peer_commands(stage, settings)
        commands = {OURS: stage.our_command(), "sequential read": python(read, path)}
        commands |= {name: peers[name] for name in command_race.finalists(stage, peers, row)}
        # Pages that a process has mapped cannot be evicted, and the stage maps the input.
        del stage.referee, stage.arrays
        gc.collect()

        def after_eviction(command: list[str]) -> timing.Sampler:
            def sample() -> float:
                _evict(path)
                return stage.run(command).seconds

            return sample

        samplers = {name: after_eviction(command) for name, command in commands.items()}
        row.samples_s = timing.interleave(samplers, settings.rounds, BUDGET_S)
    row.figures["GB/s"] = job.nbytes / float(np.median(row.samples_s[OURS])) / 1e9
    return row


def _evict(path: Path) -> None:
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _tiny(settings: Settings) -> Row:
    with command_race.staged(TINY, settings) as stage:
        stage.parse_stdout = np.float32
        line = f"import numpy as np; x = np.load({str(stage.paths[0])!r}); print({numpy_source.reduction(TINY, 'sum')})"
        peers = {"NumPy one-liner": python(scripts.NO_BLAS_THREADS + line)}
        return command_race.race_commands(stage, stage.our_command(), peers, 5 * settings.rounds, BUDGET_S)


def _joined_shards(settings: Settings) -> Row:
    job = reduce("mean", Tensor((SHARDS * SHARD_SHAPE[0], SHARD_SHAPE[1])), 0)
    with scratch_folder(settings, job.nbytes) as folder:
        stage = _shard(job, folder)
        ending = f"result = {numpy_source.reduction(job, 'mean')}\n{scripts.save_result(job, stage.output)}"
        peers = _shard_loops(stage, lambda load: f"x = np.concatenate([{load} for path in sys.argv[1:]])\n{ending}")
        return command_race.race_commands(stage, stage.our_command("--concat", "0"), peers, settings.rounds, BUDGET_S)


def _shards_in_turn(settings: Settings) -> Row:
    each = reduce("mean", Tensor(SHARD_SHAPE))
    together = reduce("mean", Tensor((SHARDS, SHARD_SHAPE[0] * SHARD_SHAPE[1])), 1)
    with scratch_folder(settings, together.nbytes) as folder:
        stage = _shard(together, folder)
        stage.job = each
        stage.parse_stdout = lambda text: np.float32([json.loads(line)["values"] for line in text.splitlines()])
        report = f"print('{{\"values\": %s}}' % {numpy_source.reduction(each, 'mean')})"
        peers = _shard_loops(stage, lambda load: f"for path in sys.argv[1:]:\n    x = {load}\n    {report}")
        return command_race.race_commands(stage, stage.our_command("--json"), peers, settings.rounds, BUDGET_S)


def _shard_loops(stage: Stage, loop: Callable[[str], str]) -> dict[str, list[str]]:
    """A loop around each way to load `path`. Such small files leave no work for another library or thread."""
    header_bytes = np.load(stage.paths[0], mmap_mode="r").offset
    raw = f"np.ndarray({SHARD_SHAPE}, 'float32', open(path, 'rb', 0).read(), {header_bytes})"
    loads = {"NumPy loop, headers skipped": raw, "NumPy loop": "np.load(path)"}
    start = scripts.NO_BLAS_THREADS + "import sys, numpy as np\n"
    return {name: python(start + loop(load), *stage.paths) for name, load in loads.items()}


def _shard(job: Job, folder: Path) -> Stage:
    whole = job.x.array()
    paths = [folder / f"shard{index:04}.npy" for index in range(SHARDS)]
    for path, shard in zip(paths, whole.reshape(SHARDS, *SHARD_SHAPE), strict=True):
        np.save(path, shard)
    return Stage(job, paths, command_race.output_path(job, folder), Referee(job, [whole]))
