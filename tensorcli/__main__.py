"""The process around the command line: what must happen before any library loads, signals, and the exit."""

import gc
import os
import signal
import sys
import time
from typing import NoReturn

from tensorcli.cli.status import FAILED
from tensorcli.errors import TensorError, has_room_for, present_shortage, shortage

_OBJECTS_PER_COLLECTION = 100_000
# The address space that loading NumPy takes.
_NUMPY_BYTES = 88 << 20
_CLEANUP_SECONDS = 1.0
_BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def _on_stop_signals(handler: signal._HANDLER) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # nohup and background jobs ignore some of these on purpose.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handler)


class _Interruption:
    """Turns every signal to stop into KeyboardInterrupt, so that they all unwind through the same cleanup."""

    def __init__(self) -> None:
        self.status = 0
        self._cleanup_deadline = 0.0
        _on_stop_signals(self._unwind)
        sys.unraisablehook = self._retry

    def _unwind(self, number: int, _frame: object) -> None:
        # An impatient second Ctrl-C would break off the cleanup. A later one may, in case that is stuck.
        if number != signal.SIGALRM and time.monotonic() < self._cleanup_deadline:
            return
        self._cleanup_deadline = time.monotonic() + _CLEANUP_SECONDS
        self.status = self.status or 128 + number
        raise KeyboardInterrupt

    def _retry(self, lost: sys.UnraisableHookArgs) -> None:
        """Python drops an exception that lands in a finalizer, so the interruption is raised again a moment later."""
        if lost.exc_type is KeyboardInterrupt:
            signal.signal(signal.SIGALRM, self._unwind)
            signal.setitimer(signal.ITIMER_REAL, 0.01)
        else:
            sys.__unraisablehook__(lost)


class _RoomForNumpy:
    """An import hook that fails before NumPy's OpenBLAS can, which exits with status 1 if it lacks memory to load."""

    @staticmethod
    def find_spec(name: str, *_: object, **__: object) -> None:
        if name == "numpy" and not has_room_for(_NUMPY_BYTES):
            raise MemoryError


def main() -> NoReturn:
    # There is nothing to clean up yet, and an exception inside an extension's import comes out as something else.
    _on_stop_signals(lambda number, _frame: os._exit(128 + number))
    # No job uses BLAS, and starting its threads takes longer than a small job does.
    os.environ.update(dict.fromkeys(_BLAS_THREADS, "1"))
    sys.meta_path.insert(0, _RoomForNumpy())
    # Imports make many objects and no garbage.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        from tensorcli.cli.program import run
        from tensorcli.report.text import complain, complaint_bytes, prepare_streams
    except Exception as error:
        if not (lack := shortage(error) or present_shortage()):
            raise
        os.write(2, f"tensorcli: {lack}\n".encode())
        os._exit(FAILED)

    prepare_streams()
    interruption = _Interruption()
    try:
        from tensorcli.formats.read.hdf5 import watchdog

        watchdog.enable(complaint_bytes, FAILED)
        status = run(sys.argv[1:])
    except TensorError as error:
        complain(str(error))
        status = FAILED
    except (Exception, KeyboardInterrupt) as error:
        if sys.flags.dev_mode:
            raise
        if not interruption.status:
            bug = f"unexpected {type(error).__name__}: {error}. This is a bug; PYTHONDEVMODE=1 shows where"
            complain(shortage(error) or present_shortage() or bug)
        status = FAILED
    _on_stop_signals(signal.SIG_IGN)
    signal.signal(signal.SIGALRM, signal.SIG_IGN)
    # What stdout still holds is part of a result that could not be delivered, and flushing it could block or fail.
    # Closing it first leaves a descriptor free, even at the limit.
    os.close(1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    # Python's last collections would search every module for garbage, which takes longer than a small job does.
    gc.freeze()
    sys.exit(interruption.status or status)


if __name__ == "__main__":
    main()
