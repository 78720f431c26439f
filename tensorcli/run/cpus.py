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


def _read(path: str) -> str:
    try:
        with open(path, errors="surrogateescape") as file:
            return file.read()
    except OSError:
        return ""


@cache
def cgroup_cpus(membership: str = "/proc/self/cgroup", root: str = "/sys/fs/cgroup") -> int:
    """The tightest CPU quota on this process's control group or any above it, in either cgroup version."""
    cpus = options.MAX_THREADS
    for line in _read(membership).splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers:
            mounts = [root]
            files = ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mounts = _cpu_mounts(root)
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        for mount in mounts:
            for folder in _group_folders(mount, group):
                quota = [word for name in files for word in _read(f"{folder}/{name}").split()]
                if len(quota) == 2 and quota[0].isdigit():
                    cpus = min(cpus, math.ceil(int(quota[0]) / int(quota[1])))
    return cpus


def _cpu_mounts(root: str) -> list[str]:
    """In version 1 a mount is named for its controllers, but not always all of them or in the kernel's order."""
    try:
        return [f"{root}/{name}" for name in os.listdir(root) if "cpu" in name.split(",")]
    except OSError:
        return []


def _group_folders(mount: str, group: str) -> list[str]:
    """The folders of a group and of those above it.

    A container mounts only its own part of the tree, so the first steps of the group's path may be missing.
    """
    steps = [step for step in group.split("/") if step]
    while steps and not os.path.isdir("/".join([mount, *steps])):
        del steps[0]
    return ["/".join([mount, *steps[:depth]]) for depth in range(len(steps) + 1)]
