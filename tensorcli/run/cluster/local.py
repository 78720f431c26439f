"""`--scheduler local`: a cluster on loopback, in processes that end when this one does.

It starts from a program of its own, since Dask's workers import the `__main__` of whoever starts them.

Every user of a machine can reach loopback, so the cluster takes only TLS connections, with a key made for this run.
The key reaches the client through the pipe that is the cluster's stdout.
"""

import json
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING, NoReturn

from tensorcli.errors import TensorError

if TYPE_CHECKING:
    from distributed import Security

_HOST = "127.0.0.1"
_START_WAIT_S = 180
_STOP_WAIT_S = 10
_CLIENT_CREDENTIALS = ("tls_ca_file", "tls_client_cert", "tls_client_key")


class LocalProcesses:
    def __init__(self, threads: int) -> None:
        if find_spec("cryptography") is None:
            raise TensorError(
                "--scheduler local needs cryptography, which is not installed: pip install 'tensorcli[cluster]'"
            )
        try:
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
        except OSError as error:
            raise _not_started(str(error)) from error

    def contact(self) -> tuple[str, Security]:
        """Waits until the workers are ready, and returns the scheduler's address and a client's credentials."""
        from distributed import Security

        assert self._process.stdout
        # Dask keeps trying when it has too few descriptors to accept its own workers.
        poller = select.poll()
        poller.register(self._process.stdout, select.POLLIN)
        if not poller.poll(1000 * _START_WAIT_S):
            raise _not_started(f"its workers were not ready after {_START_WAIT_S} s")
        for line in self._process.stdout:
            kind, _, text = line.rstrip().partition(" ")
            if kind == "ready:":
                address, credentials = json.loads(text)
                return address, Security(require_encryption=True, **credentials)
            if kind == "failure:":
                raise _not_started(text)
        raise _not_started("its process ended")

    def close(self) -> None:
        # This closes the cluster's stdin, and reads to the end of the stdout that all its processes share.
        try:
            self._process.communicate(timeout=_STOP_WAIT_S)
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.communicate()


def _not_started(cause: str) -> TensorError:
    return TensorError(
        f"the local cluster did not start: {cause.rstrip('.')}. "
        "Check your Dask settings, and the limits on open files, processes and memory (ulimit -a)"
    )


def _start(threads: int, folder: str) -> None:
    try:
        import dask.config
        from distributed import LocalCluster
        from distributed.deploy.utils import nprocesses_nthreads

        from tensorcli.run.cluster.tls import ClusterSecurity

        workers, threads_per_worker = nprocesses_nthreads(threads)
        # Dask always opens HTTP ports. These serve nothing, on loopback.
        dask.config.set({f"distributed.{node}.http.routes": [] for node in ("scheduler", "worker")})
        dask.config.set({"temporary-directory": folder, "distributed.worker.profile.enabled": False})
        security = ClusterSecurity.temporary()
        with LocalCluster(
            n_workers=workers,
            threads_per_worker=threads_per_worker,
            host=_HOST,
            security=security,
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": f"{_HOST}:0"},
            memory_limit=0,
        ) as cluster:
            credentials = {name: getattr(security, name) for name in _CLIENT_CREDENTIALS}
            print("ready:", json.dumps([cluster.scheduler_address, credentials]), flush=True)
            threading.Event().wait()
    except Exception as error:
        print("failure:", *str(error).split(), flush=True)


def _serve(threads: int) -> NoReturn:
    """Until stdin ends, which it does however the client dies. Nothing here is worth an orderly shutdown."""
    folder = tempfile.mkdtemp(prefix="tensorcli-cluster-")
    # Dask loads the key through temporary files, which this way are removed even if it is stopped halfway.
    tempfile.tempdir = os.environ["TMPDIR"] = folder
    threading.Thread(target=_start, args=(threads, folder), daemon=True).start()
    os.read(0, 1)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.killpg(os.getpid(), signal.SIGTERM)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
