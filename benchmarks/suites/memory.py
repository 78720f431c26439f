"""Peak resident memory and time as the input grows tenfold, with the default budget."""

from collections.abc import Iterator

from benchmarks import command_race
from benchmarks.jobs import Job, compare, pool, reduce
from benchmarks.rows import OURS, Row
from benchmarks.settings import Settings
from benchmarks.tensors import Tensor

FRAMES_PER_GB = 512
RUNS = 3


def _frames(gigabytes: int) -> Tensor:
    return Tensor((gigabytes * FRAMES_PER_GB, 1024, 1024), "uint16")


CASES = [
    *((size, reduce("mean,std", _frames(size), 0)) for size in (1, 10)),
    *((size, reduce("median", _frames(size), *axes)) for axes in ([0], [0, 1, 2]) for size in (1, 10)),
    *((size, pool("sum", _frames(size), (2, 2))) for size in (1, 10)),
    (1, compare(Tensor((32768, 8192)))),
]


def run(settings: Settings) -> Iterator[Row]:
    for gigabytes, job in CASES:
        if settings.selects(f"{gigabytes} GB: {job}"):
            yield _measure(job.shrunk(settings.shrink), settings)


def _measure(job: Job, settings: Settings) -> Row:
    row = Row(f"{job.x.nbytes / 2**30:.3g} GB: {job}", job.nbytes, in_mean=False)
    with command_race.staged(job, settings) as stage:
        first = stage.try_ours(stage.our_command(), row)
        if first is None:
            return row
        runs = [first]
        for _ in range(RUNS - 1):
            if job.command == "pool":
                # The sums take as many bytes as the frames.
                copy = stage.run(["cp", str(stage.paths[0]), str(stage.output)])
                row.samples_s.setdefault("cp", []).append(copy.seconds)
            runs.append(stage.run(stage.our_command()))
    row.samples_s[OURS] = [run.seconds for run in runs]
    row.figures["MiB peak"] = max(run.peak_bytes for run in runs) / 2**20
    row.figures["s per GB"] = sorted(row.samples_s[OURS])[RUNS // 2] / (job.nbytes / 2**30)
    return row
