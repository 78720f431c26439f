"""`local`, TLS, and the caller's own Dask."""

import asyncio
import copy
import errno
import shutil
import ssl
import subprocess
import sys
import threading
from contextlib import closing
from unittest import mock

import dask.config
import numpy as np
import psutil
import pytest
from cluster.clusters import DEADLINE_S, HOST, Cluster, until
from distributed import Client, Security, default_client
from distributed.comm import connect

import tensorcli
from tensorcli import TensorError
from tensorcli.run.cluster import ClusterExecutor
from tensorcli.run.cluster.connection import Connection
from tensorcli.run.cluster.local import LocalProcesses


def have_ended(processes):
    def has_ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(has_ended, processes))


def test_local_needs_no_main_guard_and_says_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    script = tmp_path / "script.py"
    script.write_text("import tensorcli\nprint(tensorcli.reduce([1, 2, 3], 'sum', scheduler='local', threads=1))")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=DEADLINE_S)
    assert (done.returncode, done.stdout, done.stderr) == (0, "6\n", "")
    assert list(tmp_path.iterdir()) == [script]


def test_local_is_on_loopback_and_dies_with_its_client():
    script = (
        "from tensorcli.jobs import open_executor\n"
        "executor = open_executor(2, 'local')\n"
        "print(executor.facts()['workers'], flush=True)\n"
        "input()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        try:
            assert client.stdout.readline() == b"2\n"
            processes = psutil.Process(client.pid).children(recursive=True)
            assert {socket.laddr.ip for process in processes for socket in process.net_connections()} == {HOST}
        finally:
            client.kill()
    until(lambda: have_ended(processes))


def test_local_keeps_its_connections_when_others_end():
    async def come_and_go(client):
        workers = await client.nthreads()
        for address in (client.scheduler.address, *workers):
            # All are opened first, since a handshake clears the error that an end leaves.
            comms = [await connect(address, **client.connection_args) for _ in range(10)]
            while comms:
                leaving = comms.pop()
                await leaving.write({"op": "echo", "data": 7})
                await leaving.close()
                for comm in comms:
                    await comm.write({"op": "echo", "data": 7})
                    assert await comm.read() == 7

    with closing(LocalProcesses(1)) as local, closing(Connection(*local.contact())) as ours:
        ours.call(come_and_go(ours.client))


def test_local_stops_on_close():
    before = set(psutil.Process().children(recursive=True))
    with closing(ClusterExecutor("local", 1)):
        processes = set(psutil.Process().children(recursive=True)) - before
    assert processes
    until(lambda: have_ended(processes))


@pytest.mark.parametrize("stranger", ["plain", "no certificate", "another key"])
def test_local_turns_strangers_away(stranger):
    async def greet(address, **arguments):
        comm = await connect(address, timeout=1, **arguments)
        await comm.close()

    with closing(LocalProcesses(1)) as local:
        scheduler, security = local.contact()
        with Client(scheduler, security=security, set_as_default=False) as ours:
            nannies = ours.run(lambda dask_worker: dask_worker.nanny)
        # These strangers trust the cluster, so that it is the cluster that refuses.
        context = ssl.create_default_context(cadata=security.tls_ca_file)
        context.check_hostname = False
        if stranger == "another key":
            theirs = Security.temporary()
            theirs.tls_ca_file = security.tls_ca_file
            context = theirs.get_connection_args("client")["ssl_context"]
        for address in [scheduler, *nannies, *nannies.values()]:
            assert address.startswith(f"tls://{HOST}:")
            if stranger == "plain":
                address = address.replace("tls://", "tcp://")
            with pytest.raises(OSError):
                asyncio.run(greet(address, ssl_context=context))


def test_locals_key_is_in_no_argument_variable_or_file(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    before = set(psutil.Process().children(recursive=True))
    with closing(LocalProcesses(1)) as local:
        secret = local.contact()[1].tls_client_key.splitlines()[5]
        processes = set(psutil.Process().children(recursive=True)) - before
        assert processes
        for process in processes:
            assert secret not in repr((process.cmdline(), process.environ()))
        assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o700]
        assert not [path for path in tmp_path.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]


def test_local_names_what_it_lacks():
    with mock.patch.dict(sys.modules, cryptography=None), pytest.raises(TensorError, match="needs cryptography"):
        LocalProcesses(1)
    with (
        mock.patch("subprocess.Popen", side_effect=OSError(errno.EMFILE, "Too many open files")),
        pytest.raises(TensorError, match=r"did not start: .*Too many open files"),
    ):
        LocalProcesses(1)


def test_local_is_not_awaited_for_ever(monkeypatch):
    silent = [sys.executable, "-c", "import sys; sys.stdin.read()"]
    monkeypatch.setattr("tensorcli.run.cluster.local._START_WAIT_S", 0)
    monkeypatch.setattr(subprocess, "Popen", lambda _, start=subprocess.Popen, **options: start(silent, **options))
    with closing(LocalProcesses(1)) as local, pytest.raises(TensorError, match="not ready after"):
        local.contact()


def test_callers_client_and_settings_are_left_alone(cluster):
    with Client(cluster.address) as theirs:
        settings = copy.deepcopy(dask.config.config)
        assert tensorcli.reduce(np.ones(3), "sum", scheduler=cluster.address) == 3
        assert dask.config.config == settings
        assert default_client() is theirs
        assert theirs.submit(abs, -1).result() == 1
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("tensorcli")]


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_tls_from_dasks_own_settings(tmp_path):
    key, certificate = str(tmp_path / "key.pem"), str(tmp_path / "certificate.pem")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=test"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    settings = {"distributed.comm.require-encryption": True, "distributed.comm.tls.ca-file": certificate}
    for role in ("scheduler", "worker", "client"):
        settings |= {f"distributed.comm.tls.{role}.key": key, f"distributed.comm.tls.{role}.cert": certificate}
    environment = {
        f"DASK_{name.upper().replace('.', '__').replace('-', '_')}": str(settings[name]) for name in settings
    }

    with closing(Cluster(tmp_path, "--protocol", "tls", environment=environment)) as cluster:
        cluster.start_worker()
        with dask.config.set(settings):
            cluster.connect()
            assert cluster.address.startswith("tls://")
            assert tensorcli.reduce(np.ones(3), "sum", scheduler=str(cluster.file)) == 3
        with pytest.raises(TensorError, match=r"no certificate is set\. .* distributed\.comm\.tls"):
            ClusterExecutor(cluster.address, None)
