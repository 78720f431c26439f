"""How many threads to use."""

import math
import os
from functools import cache

from tensorcli import options


def thread_count(requested: int | str | None) -> int:
    if requested is not None:
        return options.integer(requested, "--threads", highest=options.MAX_THREADS)
    if setting := os.environ.get("TENSORCLI_THREADS"):
        return options.integer(setting, "TENSORCLI_THREADS", highest=options.MAX_THREADS)
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, cgroup_cpus())


def _words(path: str) -> list[str]:
    try:
        with open(path, errors="surrogateescape") as file:
            return file.read().split()
    except OSError:
        return []


@cache
def cgroup_cpus(membership: str = "/proc/self/cgroup", root: str = "/sys/fs/cgroup") -> int:
    """The tightest CPU quota on this process's control group or any above it, in either cgroup version."""
    cpus = options.MAX_THREADS
    for line in _words(membership):
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        steps = group.split("/")
        for depth in range(1, len(steps) + 1):
            folder = "/".join([root, controllers, *steps[:depth]])
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            quota = [word for name in files for word in _words(f"{folder}/{name}")]
            if len(quota) == 2 and quota[0].isdigit():
                cpus = min(cpus, math.ceil(int(quota[0]) / int(quota[1])))
    return cpus
