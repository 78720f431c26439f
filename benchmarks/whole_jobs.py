"""A command of ours against other programs' commands, each of which writes the same file."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks import timing
from benchmarks.processes import TENSORCLI, CommandError, execute
from benchmarks.rows import OURS, Row, describe_error, format_seconds
from benchmarks.settings import Settings

BUDGET_S = 20
TIMEOUT_S = 120


@dataclass(frozen=True)
class Race:
    ours: list[str]
    peers: dict[str, list[str]]
    output: Path
    # Checks the output.
    is_right: Callable[[], bool]
    nbytes: int
    in_mean: bool = True


def measure(title: str, race: Race, settings: Settings) -> Row:
    row = Row(title, race.nbytes, in_mean=race.in_mean)
    commands = {OURS: [TENSORCLI, *race.ours]} | {
        name: each for name, each in race.peers.items() if shutil.which(each[0])
    }

    def seconds_of(command: list[str]) -> float:
        race.output.unlink(missing_ok=True)
        finished = execute(command, TIMEOUT_S)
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
    if not row.failure:
        samplers = {name: lambda name=name: seconds_of(commands[name]) for name in (OURS, *timing.finalists(trials))}
        row.samples_s = timing.interleave(samplers, settings.rounds, BUDGET_S)
    return row
