"""`launcher.py TIMEOUT COMMAND...`: run a command, and end stderr with its wall time and peak resident bytes.

A child inherits its parent's peak memory across exec, so commands are started from this small process.
"""

import os
import signal
import sys
import time


def main(timeout_s: float, command: list[str]) -> int:
    start = time.perf_counter()
    child = os.posix_spawnp(command[0], command, os.environ)

    def stop(*_: object) -> None:
        print(f"stopped after {timeout_s:.2f} s", file=sys.stderr)
        os.kill(child, signal.SIGKILL)

    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, timeout_s)
    _, status, usage = os.wait4(child, 0)
    seconds = time.perf_counter() - start
    signal.setitimer(signal.ITIMER_REAL, 0)
    print(f"\n{seconds} {usage.ru_maxrss * (1 if sys.platform == 'darwin' else 1024)}", file=sys.stderr)
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]), sys.argv[2:]))
