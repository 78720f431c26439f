"""Runs plans on `dask.distributed`, which is imported only once a `ClusterExecutor` is made."""

from tensorcli.run.cluster.executor import ClusterExecutor
from tensorcli.run.cluster.tasks import task_count

__all__ = ["ClusterExecutor", "task_count"]
