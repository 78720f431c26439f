"""Keeps what was parsed from a file. Each job opens its input anew, and a checkpoint can have thousands of jobs."""

import time
from collections.abc import Callable
from typing import Any

from tensorcli.formats.read.files import InputFile

# More than the shards of any checkpoint, whose jobs may take them in any order.
_MAX_FILES = 1024
# A file's times move in ticks of the system's clock, so one that is this fresh could change again and keep them.
_TICK_NS = 20_000_000


def remembered[Parsed](
    parse: Callable[[InputFile], Parsed], is_worth_keeping: Callable[[Parsed], bool] = lambda parsed: True
) -> Callable[[InputFile], Parsed]:
    """Makes `parse` run once for each version of a file."""
    by_path: dict[str, tuple[Any, Parsed]] = {}

    def parse_once(file: InputFile) -> Parsed:
        status = file.status()
        version = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        known = by_path.get(file.path)
        if known is not None and known[0] == version:
            return known[1]
        is_settled = abs(time.time_ns() - status.st_ctime_ns) > _TICK_NS
        parsed = parse(file)
        file.verify()
        if len(by_path) >= _MAX_FILES:
            by_path.clear()
        if is_settled and is_worth_keeping(parsed):
            by_path[file.path] = version, parsed
        return parsed

    return parse_once
