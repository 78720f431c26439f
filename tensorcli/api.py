"""The commands as functions. Each has its definition's fields as parameters, and its docstring."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, ParamSpec, TypeVar

from tensorcli.arrays import Array
from tensorcli.commands.base import ArrayCommand, Command
from tensorcli.commands.batch import Batch
from tensorcli.commands.calc import Calc
from tensorcli.commands.compare.definition import Compare
from tensorcli.commands.compare.records import Comparisons
from tensorcli.commands.contrast import Contrast
from tensorcli.commands.conv import Conv
from tensorcli.commands.convert import Convert
from tensorcli.commands.cosine import Cosine
from tensorcli.commands.filter import Filter
from tensorcli.commands.histogram import Histogram
from tensorcli.commands.nearest import Nearest
from tensorcli.commands.pool import Pool
from tensorcli.commands.reduce import Reduce
from tensorcli.engine.strided import Strided
from tensorcli.formats.sink import Sink
from tensorcli.inputs.joining import not_one_input
from tensorcli.jobs import Gatherer, Job, Recipient, open_executor, run_jobs
from tensorcli.repeated_calls import RepeatedCalls
from tensorcli.run.executor import ArraySink
from tensorcli.run.monitor import Monitor
from tensorcli.run.results import result_maker

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")


class _NewArrays(Recipient):
    """Takes the results as NumPy arrays, by their job's number."""

    def __init__(self) -> None:
        self.arrays: dict[int, list[Array]] = {}

    def open_sink(self, job: Job) -> Sink:
        arrays = [result_maker(result)() for result in job.results]
        self.arrays[job.number] = arrays
        return ArraySink(job.results, [Strided.of(array) for array in arrays])


def _run(command: Command, jobs: Sequence[Job], recipient: Recipient) -> None:
    with closing(open_executor(command.threads, command.scheduler)) as executor:
        run_jobs(jobs, executor, recipient, Monitor())


def _array_function(definition: Callable[Parameters, ArrayCommand[Returned]]) -> Callable[Parameters, Returned]:
    repeated_calls = RepeatedCalls()

    def function(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Returned:
        returned = repeated_calls.run(args, kwargs)
        if returned is not None:
            return returned
        command = definition(*args, **kwargs)
        batch = Batch(command)
        names = [choice.name for choice in batch.choices]
        if len(names) != 1 and (None in names or len(set(names)) < max(len(names), 1)):
            raise not_one_input(len(names))
        jobs = [batch.job(number) for number in range(len(names))]
        results = _NewArrays()
        _run(command, jobs, results)
        if names == [None]:
            repeated_calls.remember(args, kwargs, command, jobs[0].plan)
            return command.packager()(results.arrays[0])
        # An array that lacks the named axes is copied, and so has one result whatever the command.
        by_name: Any = {
            name: arrays[0] if len(arrays) == 1 else command.packager()(arrays)
            for name, arrays in zip(names, results.arrays.values(), strict=True)
        }
        return by_name

    _describe(function, definition)
    return function


def _compare_function(definition: Callable[Parameters, Compare]) -> Callable[Parameters, Comparisons]:
    def function(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Comparisons:
        command = definition(*args, **kwargs)
        pairing = command.pairing(*command.named_inputs())
        gatherer = Gatherer()
        _run(command, pairing.jobs, gatherer)
        return command.listed(command.comparisons(pairing, gatherer.outcomes))

    _describe(function, definition)
    return function


def _describe(function: Any, definition: Any) -> None:
    """Gives a function what `help`, editors and pickle look for."""
    function.__name__ = function.__qualname__ = definition.name
    function.__doc__ = definition.__doc__
    parameters = inspect.signature(definition).parameters.values()
    # The annotations' markers are for the command line, and would bury the names.
    function.__signature__ = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])


reduce = _array_function(Reduce)
histogram = _array_function(Histogram)
pool = _array_function(Pool)
conv = _array_function(Conv)
filter = _array_function(Filter)
contrast = _array_function(Contrast)
cosine = _array_function(Cosine)
nearest = _array_function(Nearest)
convert = _array_function(Convert)
calc = _array_function(Calc)
compare = _compare_function(Compare)
