"""Planning and running a command's job without the command line or the API around it."""

from types import SimpleNamespace

from tensorcli.commands.batch import Batch
from tensorcli.run.executor import ArraySink
from tensorcli.run.monitor import Monitor


def job_of_command(command):
    return Batch(command).job(0)


def results_of(executor, job, on_blocks=None):
    """`on_blocks` is called with the blocks done and the blocks expected."""
    sink = ArraySink(job.plan.results)
    executor.run(job.plan, job.sources, sink, Monitor(on_blocks and SimpleNamespace(on_blocks=on_blocks)))
    return {name: values.numpy() for name, values in sink.arrays.items()}
