"""Ways to run the command line: in this process, on a pretended terminal, and as a real process."""

import io
import json
import os
import shlex
import signal
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import Any, NamedTuple

from tensorcli.cli.program import run

PROGRAM = [sys.executable, "-m", "tensorcli"]


class Ended(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def objects(self) -> list[dict[str, Any]]:
        def refuse(constant: str) -> None:
            raise AssertionError(f"{constant} is not strict JSON")

        return [json.loads(line, parse_constant=refuse) for line in self.out.splitlines()]


class Terminal(io.StringIO):
    def isatty(self) -> bool:
        return True


def tensorcli(line: str, *words: str, terminal: bool = False) -> Ended:
    out, err = (Terminal(), Terminal()) if terminal else (io.StringIO(), io.StringIO())
    with redirect_stdout(out), redirect_stderr(err):
        status = run([*shlex.split(line), *words])
    return Ended(status, out.getvalue(), err.getvalue())


def succeeds(line: str, *words: str, terminal: bool = False) -> Ended:
    ended = tensorcli(line, *words, terminal=terminal)
    assert ended.status == 0, ended.err
    return ended


def refusal(line: str, *words: str) -> str:
    """The message of a command that fails and prints no result."""
    ended = tensorcli(line, *words)
    assert (ended.status, ended.out) == (2, "")
    return ended.err


def start(line: str, *words: str, setup: str = "", **options: Any) -> subprocess.Popen[bytes]:
    """A real process, which runs the Python statements in `setup` first."""
    program = [sys.executable, "-c", f"{setup}\nimport sys, tensorcli.__main__ as m; sys.exit(m.main())"]
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    return subprocess.Popen(
        [*(program if setup else PROGRAM), *shlex.split(line), *words],
        env=environment | options.pop("env", {}),
        # The tests may themselves run where Ctrl-C is ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **(streams | options),
    )


def finish(process: subprocess.Popen[bytes], stdin: bytes | None = None) -> Ended:
    with process:
        try:
            out, err = process.communicate(stdin, timeout=120)
        finally:
            process.kill()
    return Ended(process.returncode, (out or b"").decode("latin-1"), err.decode())
