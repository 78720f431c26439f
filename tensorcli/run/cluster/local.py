"""`--scheduler local`: a cluster on loopback, in processes that end when this one does.

It starts from a program of its own, since Dask's workers import the `__main__` of whoever starts them.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from typing import NoReturn

from tensorcli.errors import TensorError

_HOST = "127.0.0.1"
_STOP_WAIT_S = 10


class LocalProcesses:
    def __init__(self, threads: int) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(threads)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            text=True,
            # Ctrl-C is for the client alone, and the cluster's processes can be signalled as one group.
            start_new_session=True,
        )

    def address(self) -> str:
        """Waits until the workers are ready."""
        assert self._process.stdout
        for line in self._process.stdout:
            kind, _, text = line.rstrip().partition(" ")
            if kind == "address:":
                return text
            if kind == "failure:":
                raise TensorError(f"the local cluster did not start: {text}. Check your Dask settings")
        raise TensorError("the local cluster ended as it started. Check that `dask scheduler` runs on this machine")

    def close(self) -> None:
        # This closes the cluster's stdin, and reads to the end of the stdout that all its processes share.
        try:
            self._process.communicate(timeout=_STOP_WAIT_S)
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.communicate()


def _start(threads: int, folder: str) -> None:
    try:
        import dask.config
        from distributed import LocalCluster
        from distributed.deploy.utils import nprocesses_nthreads

        workers, threads_per_worker = nprocesses_nthreads(threads)
        # Dask always opens HTTP ports. These serve nothing, on loopback.
        dask.config.set({f"distributed.{node}.http.routes": [] for node in ("scheduler", "worker")})
        dask.config.set({"temporary-directory": folder, "distributed.worker.profile.enabled": False})
        with LocalCluster(
            n_workers=workers,
            threads_per_worker=threads_per_worker,
            host=_HOST,
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": f"{_HOST}:0"},
            memory_limit=0,
        ) as cluster:
            print("address:", cluster.scheduler_address, flush=True)
            threading.Event().wait()
    except Exception as error:
        print("failure:", *str(error).split(), flush=True)


def _serve(threads: int) -> NoReturn:
    """Until stdin ends, which it does however the client dies. Nothing here is worth an orderly shutdown."""
    folder = tempfile.mkdtemp(prefix="tensorcli-cluster-")
    threading.Thread(target=_start, args=(threads, folder), daemon=True).start()
    os.read(0, 1)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.killpg(os.getpid(), signal.SIGTERM)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
