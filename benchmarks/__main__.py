"""Time tensorcli beside its fastest peers. The status is 1 if a result of ours is wrong or missing."""

import argparse
import importlib
import os
import sys
from pathlib import Path

from benchmarks import allocator
from benchmarks.settings import QUICK_SHRINK, Settings

IN_MEMORY = ("reduce", "reduce-odd", "windows", "windows-odd", "large-windows", "dense", "pairs", "pairs-odd")
CALLS = ("expressions", "percentiles", "groups", "filters")
WHOLE_JOBS = ("files", "climate", "analyses", "detector", "corners")
FORMATS = ("stores", "stacks", "checkpoints")
SUITES = (*IN_MEMORY, *CALLS, *WHOLE_JOBS, *FORMATS, "memory", "cluster", "sweep", "chart")
DEFAULT_SUITES = ("reduce", "windows", "large-windows", "dense", "pairs", *CALLS, *WHOLE_JOBS, *FORMATS)
COMMANDS = ("reduce", "pool", "conv", "filter", "contrast", "cosine", "nearest", "compare", "convert")
COMMANDS += ("calc", "histogram")
# These would hold OpenBLAS to slow kernels, or make every command compile its modules afresh.
HANDICAPS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")


def byte_count(text: str) -> int:
    shift = {"K": 10, "M": 20, "G": 30}.get(text[-1:].upper())
    return int(float(text[:-1]) * (1 << shift)) if shift else int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)} (default: {' '.join(DEFAULT_SUITES)})")
    add("-k", dest="select", default="", metavar="TEXT", help="only the cases whose description contains TEXT")
    add("--quick", action="store_true", help=f"inputs {QUICK_SHRINK} times smaller, and fewer rounds")
    add("-v", "--verbose", action="store_true", help="show every peer's time, or why it does not count")
    add("--no-screening", dest="screening", action="store_false", help="try even hopeless peers at full size")
    add("--threads", type=int, help="confine every contender to this many CPUs (Linux)")
    add("--scratch", type=Path, help="folder for input files; on a disk, for the cold-cache run")
    add("--chart", type=Path, default=Path("docs/speed.svg"), help="where `chart` draws (default: %(default)s)")
    add = parser.add_argument_group("sweep").add_argument
    add("--seed", type=int, default=0)
    add("--jobs", type=int, default=200, help="how many jobs to draw (default: %(default)s)")
    add("--max-size", type=byte_count, default="1G", help="the largest input (default: %(default)s)")
    add("--only", choices=COMMANDS, help="run only the drawn jobs of this command")
    add("--job", type=int, metavar="K", help="run only job K")
    arguments = parser.parse_args()
    for suite in arguments.suites:
        if suite not in SUITES:
            parser.error(f"no suite is named {suite!r}; choose from {', '.join(SUITES)}")
    return arguments


def claim_cpus(wanted: int | None) -> int:
    """Set the thread count through affinity: the one control that every library and child process obeys."""
    if sys.platform != "linux":
        return os.cpu_count() or 1
    cpus = sorted(os.sched_getaffinity(0))[:wanted]
    os.sched_setaffinity(0, cpus)
    return len(cpus)


def main() -> int:
    options = vars(parse_arguments())
    suites, chart_path = options.pop("suites") or DEFAULT_SUITES, options.pop("chart")
    for name in HANDICAPS:
        os.environ.pop(name, None)
    settings = Settings(threads=claim_cpus(options.pop("threads")), **options)
    allocator.keep_freed_pages()

    # NumPy reads the environment and the affinity when it loads, so it is imported only now.
    from benchmarks import report

    passed = True
    for suite in suites:
        if suite == "chart":
            importlib.import_module("benchmarks.chart").draw(chart_path)
        elif suite in IN_MEMORY:
            rows = importlib.import_module("benchmarks.suites.in_memory").run(suite, settings)
            passed &= report.publish(suite, rows, settings)
        else:
            rows = importlib.import_module(f"benchmarks.suites.{suite}").run(settings)
            passed &= report.publish(suite, rows, settings)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
