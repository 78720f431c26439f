"""The guards against lost pages and crashes, in real processes beside their hosts' own signal handlers."""

import os
import signal
import subprocess
import sys
from textwrap import dedent

import pytest

PRELUDE = """
import ctypes, faulthandler, mmap, os, resource, signal, tempfile, threading
from tensorcli.engine import crash_guard
from tensorcli.engine.storage import MappingGuard

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

def mapping_of_emptied_file():
    with tempfile.TemporaryFile(dir=".") as file:
        file.truncate(mmap.PAGESIZE)
        mapping = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        file.truncate(0)
    return mapping

def read_guarded():
    mapping = mapping_of_emptied_file()
    guard = MappingGuard(mapping)
    print(mapping[0], guard.tripped, flush=True)

def read_unguarded():
    mapping_of_emptied_file()[0]

def arm(name="file"):
    crash_guard.arm(on_crash=f"{name} crashed\\n".encode(), on_alarm=f"{name} hung\\n".encode(), status=2)
"""
SURVIVED = "0 True\n"


@pytest.fixture
def run(tmp_path):
    # In a checking build, the sanitizer would be the host of these signals.
    options = "detect_leaks=0:handle_segv=0:handle_sigbus=0:handle_sigfpe=0"
    environment = {**os.environ, "ASAN_OPTIONS": options, "UBSAN_OPTIONS": options, "PYTHONFAULTHANDLER": ""}

    def run(script):
        command = [sys.executable, "-c", PRELUDE + dedent(script)]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=60)

    return run


def test_a_fault_outside_guarded_mappings_still_kills(run):
    ended = run("read_guarded(); read_unguarded()")
    assert (ended.returncode, ended.stdout) == (-signal.SIGBUS, SURVIVED)


@pytest.mark.parametrize(
    "steps",
    [
        "faulthandler.enable(); read_guarded()",
        "read_guarded(); faulthandler.enable()",
        "read_guarded(); faulthandler.enable(); read_guarded()",
        "for _ in range(20): faulthandler.disable(); read_guarded(); faulthandler.enable(); read_guarded()",
    ],
)
def test_faulthandler_hears_of_other_faults_only(steps, run):
    ended = run(f"{steps}\nread_unguarded()")
    assert ended.returncode == -signal.SIGBUS
    assert set(ended.stdout.splitlines(keepends=True)) == {SURVIVED}
    assert ended.stderr.count("Fatal Python error: Bus error") == 1
    assert "read_unguarded" in ended.stderr


def test_a_handler_that_the_host_removed_stays_removed(run):
    ended = run("read_guarded(); faulthandler.enable(); read_guarded(); faulthandler.disable(); read_unguarded()")
    assert (ended.returncode, ended.stdout, ended.stderr) == (-signal.SIGBUS, SURVIVED * 2, "")


@pytest.mark.parametrize(("handler", "heard"), [("lambda *_: print('host')", "host\n"), ("signal.SIG_IGN", "")])
def test_a_signal_that_the_host_survives_leaves_the_guard_in_place(handler, heard, run):
    ended = run(f"""
        signal.signal(signal.SIGBUS, {handler})
        mapping = mapping_of_emptied_file()
        guard = MappingGuard(mapping)
        signal.raise_signal(signal.SIGBUS)
        print(mapping[0], guard.tripped)
        signal.raise_signal(signal.SIGBUS)
    """)
    assert (ended.returncode, ended.stdout) == (0, heard + SURVIVED + heard)


@pytest.mark.parametrize("crash", ["ctypes.string_at(8)", "os.abort()", "signal.raise_signal(signal.SIGFPE)"])
def test_a_crash_gives_the_latest_message(crash, run):
    ended = run(f"arm('outer'); arm('größe'); {crash}")
    assert (ended.returncode, ended.stderr) == (2, "größe crashed\n")


def test_endless_recursion_gives_the_message(run):
    ended = run("""
        threading.stack_size(2**20)
        threading.Thread(target=lambda: (arm(), faulthandler._stack_overflow())).start()
    """)
    assert (ended.returncode, ended.stderr) == (2, "file crashed\n")


def test_the_alarm_ends_a_loop_that_never_returns_to_python(run):
    ended = run("arm(); signal.setitimer(signal.ITIMER_VIRTUAL, 0.01); sum(range(10**15))")
    assert (ended.returncode, ended.stderr) == (2, "file hung\n")


def test_a_long_message_is_cut_and_goes_to_its_descriptor(run):
    ended = run("crash_guard.arm(on_crash=b'x' * 10**5, on_alarm=b'', status=7, descriptor=1); os.abort()")
    assert (ended.returncode, ended.stdout) == (7, "x" * 2**14)


@pytest.mark.parametrize("has_host_handler", [False, True])
def test_a_disarmed_guard_leaves_a_crash_to_the_host(has_host_handler, run):
    ended = run("faulthandler.enable();" * has_host_handler + "arm(); crash_guard.disarm(); ctypes.string_at(8)")
    assert ended.returncode == -signal.SIGSEGV
    assert "crashed" not in ended.stderr
    assert ("Fatal Python error: Segmentation fault" in ended.stderr) == has_host_handler
