"""A real `dask scheduler` and `dask worker` processes, on loopback."""

import os
import subprocess
import sys
import time
from pathlib import Path

from distributed import Client
from planning import job_of_command, results_of

from tensorcli.commands.reduce import Reduce

HOST = "127.0.0.1"
PATIENCE = "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT"
# Long enough for any load: only a test that fails waits this long.
DEADLINE_S = 120
TENSORCLI = [sys.executable, "-m", "tensorcli"]


def until(condition):
    deadline = time.monotonic() + DEADLINE_S
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


class Cluster:
    """`client` is the test's own window on it."""

    def __init__(self, folder: Path, *options, environment=None):
        self.folder, self.file = folder, folder / "scheduler.json"
        self._environment = {**os.environ, "DASK_TEMPORARY_DIRECTORY": str(folder), **(environment or {})}
        self._processes = []
        self.client = None
        self.scheduler = self._start("scheduler", "--port", "0", *options)

    def connect(self):
        until(lambda: self.file.exists() or self.scheduler.poll() is not None)
        assert self.file.exists(), (self.folder / "log").read_text()
        self.client = Client(scheduler_file=str(self.file), set_as_default=False, timeout=DEADLINE_S)
        self.address = self.client.scheduler.address

    def _start(self, role, *options):
        common = ["--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0", "--scheduler-file", self.file]
        with open(self.folder / "log", "a") as log:
            command = [sys.executable, "-m", "dask", role, *common, *options]
            self._processes.append(subprocess.Popen(command, env=self._environment, stdout=log, stderr=log))
        return self._processes[-1]

    def start_worker(self, threads=1):
        return self._start("worker", "--no-nanny", "--nthreads", str(threads), "--memory-limit", "0")

    def await_workers(self, count):
        until(lambda: len(self.client.nthreads()) == count)

    def task_keys(self):
        return self.client.run_on_scheduler(lambda dask_scheduler: [str(key) for key in dask_scheduler.tasks])

    def close(self):
        if self.client:
            self.client.close()
        for process in self._processes:
            process.kill()
            process.wait()


def job_of(op, data, *, memory="1M", **options):
    return job_of_command(Reduce(data, op, memory=memory, as_given=True, **options))


def bits(executor, job, on_progress=None):
    return [values.tobytes() for values in results_of(executor, job, on_progress).values()]
