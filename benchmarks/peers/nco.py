"""NCO's commands for reductions of NetCDF files. They start far sooner than any script."""

import shutil
from pathlib import Path

from benchmarks.jobs import Job
from benchmarks.tensors import DATASET, part_name
from benchmarks.writers import dimension_name

OPERATIONS = {"mean": "avg", "sum": "ttl", "max": "max", "min": "min"}


def commands(job: Job, path: Path, output: Path) -> dict[str, list[str]]:
    if job.x.format != "netcdf" or job.command != "reduce" or job.op not in OPERATIONS or not shutil.which("ncra"):
        return {}
    paths = [part_name(str(path), number) for number in range(job.x.shape[0] if job.x.parts else 1)]
    arguments = ["-h", "-C", "-v", DATASET, "-y", OPERATIONS[job.op], *paths, str(output)]
    found = {}
    if job.axes == (0,):
        found["NCO ncra"] = ["ncra", *arguments]
    if not job.x.parts:
        found["NCO ncwa"] = ["ncwa", "-a", ",".join(map(dimension_name, job.axes)), *arguments]
    return found
