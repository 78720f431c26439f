"""A Dask client on a thread of its own, which leaves the caller's clients, settings and logs as they are."""

import asyncio
import json
import logging
import os
import threading
import warnings
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import dask.config
from dask.utils import parse_timedelta
from distributed import Client, Security

from tensorcli.errors import TensorError
from tensorcli.run.cluster.tls import allow_abrupt_ends

_THREAD_NAME = "tensorcli-dask"
_TIMEOUT_SETTING = "distributed.comm.timeouts.connect"
_PATIENCE_S = 5.0


def scheduler_address(scheduler: str) -> str:
    """The address itself, or the one in a scheduler file. Dask would wait for ever for a file that is missing."""
    if not os.path.exists(scheduler) and scheduler.rstrip("/").rpartition(":")[2].isdigit() and ":" in scheduler:
        return scheduler.rstrip("/")
    try:
        with open(scheduler, "rb") as file:
            return str(json.loads(file.read(1 << 24))["address"])
    except FileNotFoundError:
        raise TensorError(
            f"--scheduler {scheduler!r} is neither an address with a port nor a file. "
            "Give tcp://HOST:8786, the file that `dask scheduler --scheduler-file` wrote, or local"
        ) from None
    except OSError as error:
        raise TensorError(f"{scheduler}: the scheduler file cannot be read: {error.strerror}") from None
    except ValueError, LookupError, TypeError:
        raise TensorError(
            f"{scheduler}: it holds no address. Give the file that `dask scheduler --scheduler-file` wrote"
        ) from None


class Connection:
    """`client` is asynchronous, and is used only by coroutines that are given to `call`."""

    def __init__(self, address: str, security: Security | None = None) -> None:
        """Without `security`, Dask's own settings supply any certificates."""
        self.address = address
        self._security = security
        self.patience_s = _patience_s()
        _mute_our_thread()
        self._loop = asyncio.new_event_loop()
        self._client: Any = None
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(target=self._serve, name=_THREAD_NAME, daemon=True)
        try:
            self._thread.start()
        except RuntimeError as error:
            self._loop.close()
            raise TensorError(
                "cannot start a thread to talk to the scheduler; "
                "raise the limits on processes and memory (ulimit -u, ulimit -v)"
            ) from error
        try:
            with without_dask_warnings():
                self.call(self._connect())
        except BaseException:
            self.close()
            raise

    @property
    def client(self) -> Any:
        self.check()
        return self._client

    def check(self) -> None:
        if self._client.status != "running":
            raise self.lost()

    def lost(self) -> TensorError:
        return TensorError(f"the connection to the scheduler at {self.address} was lost. See its log, and run again")

    def call[Value](self, coroutine: Coroutine[Any, Any, Value]) -> Value:
        """Waits for the coroutine on the client's thread. Ctrl-C cancels it."""
        future = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        try:
            return future.result()
        except OSError:
            raise self.lost() from None
        finally:
            future.cancel()

    def close(self) -> None:
        """The scheduler drops the tasks of a client that leaves."""
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stopping.set)
            self._thread.join()

    def _serve(self) -> None:
        async def until_stopped() -> None:
            await self._stopping.wait()
            if self._client is not None:
                with suppress(Exception):
                    await self._client.close(timeout=self.patience_s)

        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(until_stopped())

    async def _connect(self) -> None:
        try:
            # Dask's own timeout does not cover a port that accepts and then says nothing.
            async with asyncio.timeout(2 * self.patience_s):
                self._client = Client(
                    self.address,
                    security=self._security,
                    asynchronous=True,
                    set_as_default=False,
                    timeout=self.patience_s,
                )
                allow_abrupt_ends(self._client.connection_args)
                await self._client
        except Exception as error:
            raise _unreachable(self.address, error) from None
        # Whatever other people's tasks print or warn would be shown here.
        for topic in ("print", "warn"):
            self._client.unsubscribe_topic(topic)


@contextmanager
def without_dask_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"(dask|distributed)\b")
        yield


def _patience_s() -> float:
    """Dask's connection timeout if someone has set it. Its default is long to wait on a mistyped address."""
    setting = dask.config.get(_TIMEOUT_SETTING)
    default = dask.config.get(_TIMEOUT_SETTING, config=dask.config.merge(*dask.config.defaults))
    return _PATIENCE_S if setting == default else parse_timedelta(setting)


def _is_from_another_thread(record: logging.LogRecord) -> bool:
    return record.threadName != _THREAD_NAME


def _mute_our_thread() -> None:
    # A logger's filter does not see the records of the loggers under it.
    for name in list(logging.root.manager.loggerDict):
        if name.partition(".")[0] in ("asyncio", "dask", "distributed", "tornado"):
            logging.getLogger(name).addFilter(_is_from_another_thread)


def _unreachable(address: str, error: BaseException) -> TensorError:
    while error.__cause__ is not None and not isinstance(error, TimeoutError):
        error = error.__cause__
    cause = getattr(error, "strerror", None) or str(error) or "no answer"
    if "ssl_context" in cause:
        cause = "no certificate is set"
    fix = (
        "Check the address, and the certificates in Dask's distributed.comm.tls settings"
        if address.startswith("tls://")
        else "Check the address, that `dask scheduler` runs there, and whether it needs tls://"
    )
    return TensorError(f"cannot reach a Dask scheduler at {address}: {cause.rstrip('.')}. {fix}")
