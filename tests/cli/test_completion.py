"""What Tab offers, and what real shells make of it."""

import os
import pty
import select
import shutil
import subprocess
import sysconfig
from pathlib import Path

import h5py
import pytest
from cli.running import refusal, succeeds


@pytest.fixture(autouse=True)
def awkward_names(folder: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("HOME", str(folder))
    with h5py.File("quoted.h5", "w") as file:
        file["'a b"] = [1]
    with h5py.File("my scan.h5", "w") as file:
        for name in ("raw counts", "o'clock", "g$(date)!", "x\x1b[2J"):
            file[name] = [1]
        file["raw counts"].dims[0].label = "wave length"
        file["o'clock"].dims[0].label = "hour"


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("red", ["reduce"]),
        ("help red", ["reduce"]),
        ("reduce mean,s", ["mean,sum", "mean,sum_square", "mean,std"]),
        ("pool m", ["max", "min", "median"]),
        ("reduce sum named.h5 --dataset ", ["grid/t"]),
        ("reduce sum named.h5 --axes lat,", ["lat,time", "lat,lon"]),
        ("reduce sum 'my scan.h5' --dataset 'raw counts' --axes ", ["wave length"]),
        ("reduce sum 'my scan.h5':o\\'clock --axes ", ["hour"]),
        ("reduce sum a.npy --keep-axes ", ["0", "1", "2"]),
        ("histogram named.h5 --keep-axes l", ["lat", "lon"]),
        ("histogram a.npy --ran", ["--range"]),
        ("reduce sum missing.h5 --axes ", []),
        ("convert a.npy --dtype float", ["float16", "float32", "float64", "float8_e4m3fn", "float8_e5m2"]),
        ("filter a.npy b.npy --border r", ["reflect"]),
        ("info named.h5:/g", ["named.h5:/grid/t"]),
        ("info $HOME/named.h5:", ["$HOME/named.h5:grid/t"]),
        ("info 'my scan.h5:x", []),
    ],
)
def test_offers(line: str, offered: list[str], monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("_TENSORCLI_COMPLETE", "fish_complete")
    lines = succeeds("", f"tensorcli {line}").out.splitlines()
    assert [each.partition("\t")[0] for each in lines] == ["words", *offered]


def test_an_unknown_shell(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("_TENSORCLI_COMPLETE", "csh_source")
    assert "bash, zsh, fish" in refusal("")


SET_UP = {
    "bash --norc": 'eval "$(_TENSORCLI_COMPLETE=bash_source tensorcli)"',
    "zsh -f": 'eval "$(_TENSORCLI_COMPLETE=zsh_source tensorcli)"',
    "fish --no-config": "_TENSORCLI_COMPLETE=fish_source tensorcli | source",
}
COMPLETED = {
    "reduce mean,st": "mean,std",
    "info my": "my scan.h5",
    "info ~/named.h5:g": "{home}/named.h5:grid/t",
    "info my\\ scan.h5:r": "my scan.h5:raw counts",
    "info my\\ scan.h5:g": "my scan.h5:g$(date)!",
    "info 'my scan.h5:o": "my scan.h5:o'clock",
    'info "my scan.h5:g': "my scan.h5:g$(date)!",
    "info quoted.h5 --dataset '": "'a b",
    "reduce sum my\\ scan.h5 --axes=w": "--axes=wave length",
    "convert a.npy --output=nam": "--output=named.h5",
}


@pytest.mark.parametrize("shell", SET_UP)
def test_a_real_shell(shell: str, folder: Path) -> None:
    """Each line is completed, and then run with `printf` in front to show the words that the shell reads."""
    if not shutil.which(shell.split()[0]):
        pytest.skip("this shell is not installed")
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    keyboard, terminal = pty.openpty()

    def enter(keys: str) -> list[str]:
        done = Path("done")
        os.write(keyboard, f"{keys} > words; mv words done\n".encode())
        for _ in range(3000):
            if done.exists():
                break
            if select.select([keyboard], [], [], 0.01)[0] and b"\x1b[0c" in os.read(keyboard, 1 << 16):
                # Fish 4 waits for the terminal to identify itself.
                os.write(keyboard, b"\x1b[?1c")
        words = done.read_text().splitlines()
        done.unlink()
        return words

    with subprocess.Popen(
        shell.split(),
        env={"PATH": path, "HOME": str(folder), "TERM": "xterm"},
        preexec_fn=lambda: os.login_tty(terminal),
    ) as process:
        try:
            enter(f"{SET_UP[shell]}; true")
            # Ctrl-A and Ctrl-E go to the start and the end of the line.
            got = {line: enter(f"tensorcli {line}\t\x01printf '%s\\n' \x05")[-1] for line in COMPLETED}
        finally:
            process.kill()
            os.close(keyboard)
            os.close(terminal)
    assert got == {line: word.format(home=folder) for line, word in COMPLETED.items()}
