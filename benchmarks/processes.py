"""Whole commands, timed, and the scratch folder that they work in."""

import contextlib
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.settings import Settings

TENSORCLI = str(Path(sys.executable).with_name("tensorcli"))
LAUNCHER = str(Path(__file__).with_name("launcher.py"))
DISK_MARGIN = 1 << 30


class CommandError(Exception):
    """A command ended with a status other than 0."""


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_bytes: int
    stdout: str


def execute(command: Sequence[str], timeout_s: float = 0) -> Finished:
    """Run a command to its end, or for a timeout other than 0."""
    launch = [sys.executable, "-I", "-S", LAUNCHER, str(timeout_s), *command]
    process = subprocess.run(launch, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    messages, _, measurements = process.stderr.rstrip().rpartition("\n")
    if process.returncode:
        raise CommandError(f"status {process.returncode}: {(messages.strip() or process.stdout)[-250:]}")
    seconds, peak_bytes = measurements.split()
    return Finished(float(seconds), int(peak_bytes), process.stdout)


def python(script: str, *arguments: object) -> list[str]:
    return [sys.executable, "-c", script, *map(str, arguments)]


@contextlib.contextmanager
def scratch_folder(settings: Settings, needed_bytes: int) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="tensorcli-bench-", dir=settings.scratch) as name:
        if shutil.disk_usage(name).free < needed_bytes + DISK_MARGIN:
            wanted = (needed_bytes + DISK_MARGIN) / 1e9
            raise SystemExit(f"{Path(name).parent} has less than {wanted:.1f} GB free; name another with --scratch")
        yield Path(name).resolve()
