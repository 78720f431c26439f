"""The commands as functions. Each has its definition's fields as parameters, and its docstring."""

import inspect
import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, overload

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
from tensorcli.commands.glance import glance_at
from tensorcli.commands.histogram import Histogram
from tensorcli.commands.info import Info
from tensorcli.commands.nearest import Nearest
from tensorcli.commands.pool import Pool
from tensorcli.commands.reduce import Reduce
from tensorcli.commands.writing import Writing
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.read.arrays import is_data_array
from tensorcli.formats.sink import Result, Sink
from tensorcli.inputs import naming
from tensorcli.inputs.joining import not_one_input
from tensorcli.jobs import Gatherer, Job, Recipient, open_executor, run_jobs
from tensorcli.repeated_calls import RepeatedCalls
from tensorcli.report import differences, listing
from tensorcli.report.calls import recorded_call
from tensorcli.report.records import ArrayInfo
from tensorcli.run.executor import ArraySink
from tensorcli.run.monitor import Monitor
from tensorcli.run.results import result_maker

# The keywords for an output, with the fields of `Writing` that they stand for.
_OF_TABLES = {"output": "output", "force": "force"}
_OF_ARRAYS = _OF_TABLES | {name: name for name in ("compress", "chunks", "labels", "log")} | {"range": "value_range"}


class Function[**Parameters, Returned](Protocol):
    """To a type checker: it takes its definition's fields, and with `output` any other keywords too."""

    @overload
    def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Returned: ...

    @overload
    def __call__(self, *args: Any, output: str | os.PathLike[str], **kwargs: Any) -> Any: ...


@dataclass(kw_only=True, eq=False, repr=False)
class _Writing(Writing):
    @classmethod
    def taken_from(cls, kwargs: dict[str, Any], keywords: dict[str, str]) -> tuple[_Writing, dict[str, Any]]:
        """Those of a call's keywords that are about its output, and the rest."""
        writing = cls(**{keywords[name]: value for name, value in kwargs.items() if name in keywords})
        if writing.output is not None:
            if not naming.is_file(writing.output):
                raise TensorError(f"output takes a path, not {type(writing.output).__name__}")
            writing.output = os.fspath(writing.output)
        return writing, {name: value for name, value in kwargs.items() if name not in keywords}


class _NewArrays(Recipient):
    """Takes the results as NumPy arrays, by their job's number."""

    def __init__(self) -> None:
        self.arrays: dict[int, list[Array]] = {}

    def open_sink(self, job: Job) -> Sink:
        arrays = [result_maker(result)() for result in job.results]
        self.arrays[job.number] = arrays
        return ArraySink(job.results, [Strided.of(array) for array in arrays])


class _Files(Recipient):
    def __init__(self, open_sink: Callable[[int, Sequence[Result]], Sink], has_stream: bool) -> None:
        self._open_sink = open_sink
        self._has_stream = has_stream

    def open_sink(self, job: Job) -> Sink:
        return self._open_sink(job.number, job.results)

    def can_take_back(self, job: Job) -> bool:
        return not self._has_stream


def _run(command: Command, jobs: Sequence[Job], recipient: Recipient) -> None:
    with closing(open_executor(command.threads, command.scheduler)) as executor:
        run_jobs(jobs, executor, recipient, Monitor())


def _array_function[**Parameters, Returned](
    definition: Callable[Parameters, ArrayCommand[Returned]],
) -> Function[Parameters, Returned]:
    repeated_calls = RepeatedCalls()
    make: Callable[..., ArrayCommand[Any]] = definition
    # A histogram's range is that of its bins.
    own = inspect.signature(definition).parameters
    keywords = {keyword: field for keyword, field in _OF_ARRAYS.items() if keyword not in own}

    def function(*args: Any, **kwargs: Any) -> Any:
        returned = repeated_calls.run(args, kwargs)
        if returned is not None:
            return returned
        if keywords.keys().isdisjoint(kwargs):
            command = make(*args, **kwargs)
        else:
            writing, rest = _Writing.taken_from(kwargs, keywords)
            command = make(*args, **rest)
            writing.refuse_unused()
            if writing.output is not None:
                return _write(command, writing, recorded_call(command.name, args, kwargs))
            if writing.labels:
                raise TensorError("--labels needs a file to write; add -o with a .csv name")
        return _compute(command, partial(repeated_calls.remember, args, kwargs, command))

    _describe(function, definition, keywords)
    return function


def _compute(command: ArrayCommand[Any], remember: Callable[[Job], None]) -> Any:
    batch = Batch(command)
    names = [choice.name for choice in batch.choices]
    if len(names) != 1 and (None in names or len(set(names)) < max(len(names), 1)):
        raise not_one_input(len(names))
    gives_data_arrays = any(map(is_data_array, batch.measurements()))
    if gives_data_arrays:
        batch.describe_results()
    jobs = [batch.job(number) for number in range(len(names))]
    results = _NewArrays()
    _run(command, jobs, results)
    by_job = list(results.arrays.values())
    if gives_data_arrays:
        by_job = [_as_data_arrays(command, job, arrays) for job, arrays in zip(jobs, by_job, strict=True)]
    if names == [None]:
        remember(jobs[0])
        return command.packager()(by_job[0])
    # An array that lacks the named axes is copied, and so has one result whatever the command.
    return {
        name: arrays[0] if len(arrays) == 1 else command.packager()(arrays)
        for name, arrays in zip(names, by_job, strict=True)
    }


def _as_data_arrays(command: ArrayCommand[Any], job: Job, arrays: Sequence[Array]) -> list[Any]:
    from tensorcli.formats.write.data_array import data_array

    key = command.date_key()
    labelled = partial(data_array, is_one_of_several=len(arrays) > 1, is_resampled=key is not None and key.resamples)
    return list(map(labelled, arrays, job.results, strict=True))


def _write(command: ArrayCommand[Any], writing: Writing, recorded: str) -> None:
    from tensorcli.commands.outputs import OutputPlanner

    planner = OutputPlanner(command, writing)
    batch = Batch(planner.command, planner.target)
    if not batch.choices:
        raise not_one_input(0)
    # Every input is opened first, so that no output can land on one that a later job reads.
    jobs = [batch.job(number) for number in range(len(batch.choices))]
    with closing(planner.outputs(batch, jobs, recorded)) as outputs:
        _run(command, jobs, _Files(outputs.open_sink, outputs.has_stream))
        outputs.finish()
    for note in dict.fromkeys([*batch.notes, *outputs.notes]):
        warnings.warn(note, stacklevel=3)


def _table_writer(command: Command, writing: Writing, inputs: Iterable[Any]) -> Callable[[Iterable[list[str]]], None]:
    """It checks the output now, and does nothing later if there is none."""
    if writing.output is None:
        return lambda rows: None
    from tensorcli.formats.write.table import TableFile

    files = naming.whole_files(os.fspath(item) for item in inputs if naming.is_file(item))
    return TableFile(writing.output, command.name, files, writing.force).write


def _table_function[**Parameters, Definition: Command, Returned](
    definition: Callable[Parameters, Definition], perform: Callable[[Definition, Writing], Returned]
) -> Function[Parameters, Returned]:
    make: Callable[..., Definition] = definition

    def function(*args: Any, **kwargs: Any) -> Any:
        writing, rest = _Writing.taken_from(kwargs, _OF_TABLES)
        return perform(make(*args, **rest), writing)

    _describe(function, definition, _OF_TABLES)
    return function


def _compare(command: Compare, writing: Writing) -> Comparisons:
    first, second = command.named_inputs()
    pairing = command.pairing(first, second)
    write = _table_writer(command, writing, [*first, second])
    gatherer = Gatherer()
    _run(command, pairing.jobs, gatherer)
    comparisons = command.listed(command.comparisons(pairing, gatherer.outcomes))
    write(differences.rows(comparisons))
    return comparisons


def _info(command: Info, writing: Writing) -> list[ArrayInfo]:
    items = naming.data_items(command.files, is_joined=True)
    if not all(map(naming.is_file, items)):
        raise TensorError("info lists files, so it takes their names and not arrays")
    files = list(map(os.fspath, items))
    write = _table_writer(command, writing, files)
    listed = [listing.Listed(spec, entry, glance_at(entry)) for spec in files for entry in command.entries(spec)]
    if command.stats:
        usable = [(number, item) for number, item in enumerate(listed) if item.entry.problem is None]
        gatherer = Gatherer()
        _run(command, [command.stats_job(number, item.spec, item.entry) for number, item in usable], gatherer)
        for number, outcome in gatherer.outcomes.items():
            if isinstance(outcome, Exception):
                raise outcome
            listed[number] = listed[number]._replace(stats=outcome)
    write(listing.rows(listed, command.stats))
    return list(map(ArrayInfo.of, listed))


def _describe(function: Any, definition: Any, keywords: dict[str, str]) -> None:
    """Gives a function what `help`, editors and pickle look for."""
    function.__name__ = function.__qualname__ = definition.name
    function.__doc__ = definition.__doc__
    of_output = inspect.signature(_Writing).parameters
    parameters = [
        *inspect.signature(definition).parameters.values(),
        *(of_output[field].replace(name=keyword) for keyword, field in keywords.items()),
    ]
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
compare = _table_function(Compare, _compare)
info = _table_function(Info, _info)
