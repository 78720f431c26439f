"""A scheduler's workers: how many there are, and whether they can run our tasks."""

import asyncio
from pkgutil import resolve_name
from time import monotonic
from typing import Any

from distributed.comm.core import connect

from tensorcli.errors import TensorError
from tensorcli.run.cluster.connection import Connection
from tensorcli.run.cluster.packed_job import version_error
from tensorcli.run.cluster.task_runner import abilities
from tensorcli.version import __version__

# Asked for through the standard library, so that a process with any tensorcli, or none, can answer.
_VERSION = "tensorcli:__version__"
_RECOUNT_S = 1.0
_DIAL_S = 1.0
# Workers get this many times the connection's patience to import tensorcli, or to come back once all have died.
_GRACE = 6


class Workers:
    """A slot is one thread of one worker, and runs one task at a time."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._slots: dict[str, int] = {}
        self._counted_at = 0.0
        # Dask's setting, which is None unless someone has made it.
        self._in_reach: bool | None = connection.client.direct_to_workers
        found = connection.call(self._inspect())
        self.cpus_per_slot = max(1, min((cpus // self._slots[name] for name, (cpus, _) in found.items()), default=1))
        self.instruction_sets = sorted({kernels for _, kernels in found.values()})

    @property
    def count(self) -> int:
        return len(self._slots)

    @property
    def slots(self) -> int:
        return sum(self._slots.values())

    def slot_addresses(self) -> list[str]:
        """The worker of each slot, with every worker's first slot before any second one."""
        most_threads = max(self._slots.values())
        return [address for slot in range(most_threads) for address, threads in self._slots.items() if slot < threads]

    async def watch(self) -> None:
        """Follows workers as they come and go, and ends only by raising. Dask would wait for ever for a new one."""
        while True:
            await asyncio.sleep(self._counted_at + _RECOUNT_S - monotonic())
            if not await self._count(_GRACE * self._connection.patience_s):
                raise TensorError(
                    f"the scheduler at {self._connection.address} has lost all its workers. "
                    "See their logs, start them again, and run again"
                )

    async def in_reach(self) -> bool:
        """Whether this process can dial the workers, which a firewall or a tunnel to the scheduler may prevent."""
        if self._in_reach is None:
            arguments = self._connection.client.connection_args
            try:
                async with asyncio.timeout(2 * _DIAL_S):
                    await (await connect(next(iter(self._slots)), timeout=_DIAL_S, **arguments)).close()
                self._in_reach = True
            except OSError:
                self._in_reach = False
        return self._in_reach

    async def _count(self, wait_s: float) -> bool:
        deadline = monotonic() + wait_s
        while not (slots := await self._connection.client.nthreads()):
            if monotonic() > deadline:
                return False
            await asyncio.sleep(0.1)
        self._slots, self._counted_at = slots, monotonic()
        return True

    async def _inspect(self) -> dict[str, tuple[int, str]]:
        address, patience_s = self._connection.address, self._connection.patience_s
        if not await self._count(patience_s):
            raise TensorError(f"the scheduler at {address} has no workers. Start some with `dask worker {address}`")
        try:
            async with asyncio.timeout(_GRACE * patience_s):
                await self._check_scheduler()
                for name, version in (await self._ask(resolve_name, _VERSION)).items():
                    if version != __version__:
                        raise version_error(f"the worker at {name}", version, __version__)
                return await self._ask(abilities)
        except TimeoutError:
            raise TensorError(f"some workers of {address} do not answer. See their logs, and restart them") from None

    async def _check_scheduler(self) -> None:
        """It unpickles the tasks that it hands out."""
        process = f"the scheduler at {self._connection.address}"
        try:
            version = await self._connection.client.run_on_scheduler(resolve_name, _VERSION)
        except (ImportError, AttributeError) as error:
            raise _unfit(process, error) from None
        if version != __version__:
            raise version_error(process, version, __version__)

    async def _ask(self, *call: Any) -> dict[str, Any]:
        """Each worker's answer, but for those that have left since they were counted."""
        answers = await self._connection.client.run(*call, workers=list(self._slots), on_error="return")
        for name, answer in answers.items():
            if isinstance(answer, Exception) and not isinstance(answer, OSError):
                raise _unfit(f"the worker at {name}", answer)
        return {name: answer for name, answer in answers.items() if not isinstance(answer, OSError)}


def _unfit(process: str, error: Exception) -> TensorError:
    return TensorError(
        f"{process} cannot load tensorcli: {error}. Install tensorcli {__version__} there and restart it"
    )
