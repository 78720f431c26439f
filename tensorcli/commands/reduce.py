"""`reduce`."""

import os
from collections import namedtuple
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache, partial
from math import prod
from typing import TYPE_CHECKING, Annotated, Any, cast

from tensorcli import options
from tensorcli.arrays import FLOAT32, FLOAT64, Array, DType
from tensorcli.commands.base import ArrayCommand
from tensorcli.commands.declarations import MIN_VALID, Argument, Completion, Data, Flag, Option, axes_option
from tensorcli.engine.reduction import OPS_THAT_SKIP_MARKERS, Reduction
from tensorcli.errors import TensorError
from tensorcli.formats.metadata import Metadata, as_identifier
from tensorcli.formats.source import Source
from tensorcli.inputs.naming import Input
from tensorcli.ops.reduce import ReducePlan, plan_reduction
from tensorcli.ops.reductions import RESULT_TYPES, narrowest_type, op_names, result_type
from tensorcli.run.plan import Plan

if TYPE_CHECKING:
    from tensorcli.inputs.date_keys import DateKey
    from tensorcli.inputs.groups import Groups
    from tensorcli.ops.groups import Labels

_WEIGHTED_OPS = ("sum", "mean", "var", "std")
# Beside the other percentiles.
_ROUNDING_OPS = ("median", "count")


@dataclass(eq=False, repr=False)
class Reduce(ArrayCommand[Any]):
    """Sums, means, extremes and more over any axes.

    A percentile is pN, as in p95 or p99.9. Like the median it is exact, and interpolates as NumPy does.

    Several ops, as in mean,std, share one read of the data.

    An input is FILE, FILE:NAME, or - for a .npy stream. Several are taken in turn, unless joined by --concat or
    --stack.
    """

    name = "reduce"
    examples = (
        "max scan.h5:/entry/frames --axes 0 -o projection.png",
        "mean,std 'train_*.npy' --concat 0 --keep-axes -1",
        "mean weather.nc --dataset t2m --axes time -o mean.h5",
        "mean era5.nc --resample time=month -o monthly.nc",
        "median,p95 frames.npy --group-by rings.npy -o r.npz",
        "l2 runs/*.npy --axes -1 -o 'norms/{stem}.npy'",
    )

    data: Annotated[Input, Data(), Argument("INPUT...")]
    op: Annotated[str | Sequence[str], Argument("OP[,OP...]", choices=RESULT_TYPES, is_list=True)]
    axes: Annotated[
        options.Axes | None, axes_option("Axes to reduce, by number or name. Default: all.", ("--axes", "--axis"))
    ] = None
    _: KW_ONLY
    # NumPy's name for `axes`.
    axis: options.Axes | None = None
    keep_axes: Annotated[options.Axes | None, axes_option("Axes to keep; the others are reduced.")] = None
    keepdims: Annotated[bool, Flag("Leave reduced axes in place, with length 1.")] = False
    noop_with_empty_axes: Annotated[bool, Flag("Without axes, reduce over none instead of all.")] = False
    to_end: Annotated[bool, Flag("Reduce from the one axis in --axes through the last.")] = False
    coeff: Annotated[options.Number | None, Option("C", "Multiply the result by C.")] = None
    ddof: Annotated[options.Number, Option("N", "var and std divide by the count less N.")] = 0
    weights: Annotated[
        Any,
        Option(
            "W",
            "For sum, mean, var and std: a file, an expression, area, time or area,time.",
            completion=Completion.INPUTS,
            only_once=True,
        ),
    ] = None
    min_valid: Annotated[options.Number | None, MIN_VALID] = None
    group_by: Annotated[
        Any,
        Option(
            "KEY",
            "A result for each time.month, .season, .year, .dayofyear or .hour, or each label in a file or expression.",
            completion=Completion.INPUTS,
            only_once=True,
        ),
    ] = None
    resample: Annotated[
        Any,
        Option("NAME=PERIOD", "A step for each hour, day, month, season or year, as in time=month.", only_once=True),
    ] = None

    def __post_init__(self) -> None:
        if self.axis is not None and self.axes is not None:
            raise TypeError("reduce() takes axes or axis, not both")
        if not isinstance(self.op, Sequence):
            raise TypeError(
                f'reduce() takes the data and then names, as in reduce(x, "sum"), not {type(self.op).__name__}'
            )
        # A wrong name is reported once, before any input is opened.
        ops = op_names(self.op)
        if self.weights is not None:
            if unweighted := [op for op in ops if op not in (*_WEIGHTED_OPS, "count")]:
                raise TensorError(
                    f"--weights is for sum, mean, var and std, not {unweighted[0]}; --where leaves cells out"
                )
            if options.number(self.ddof, "--ddof"):
                raise TensorError("--ddof has no one meaning for weights of any scale; leave out --ddof or --weights")
        if self.group_by is not None and self.resample is not None:
            raise TensorError("give --group-by or --resample, not both")

    def given_weights(self) -> Any:
        return self.weights

    def given_groups(self) -> Any:
        return None if self.date_key() else self.group_by

    def date_key(self) -> DateKey | None:
        if self.group_by is None and self.resample is None:
            return None
        from tensorcli.inputs.date_keys import grouping_key, resampling_key

        return grouping_key(self.group_by) if self.resample is None else resampling_key(self.resample)

    def sources_from(self, data: Source) -> list[Source]:
        key = self.date_key()
        if key is None:
            return []
        from tensorcli.inputs.date_groups import date_groups

        groups = date_groups(data, key)
        if not groups.labels.axes:
            raise TensorError(f"{data.label}: {key} needs an axis of dates, but its {key.name} is a single date")
        return [groups]

    def without_groups(self) -> ArrayCommand[Any]:
        if self.axes is None and self.axis is None and self.keep_axes is None:
            return super().without_groups()
        return replace(self, group_by=None, resample=None)

    def _inputs(self, sources: Sequence[Source]) -> tuple[Source, Source | None, Groups | None]:
        """The data, the weights and the groups."""
        weights = None if self.weights is None else sources[1]
        return sources[0], weights, cast("Groups", sources[-1]) if self.has_groups() else None

    def for_array(self, stored: Source, dims: Collection[str | None], is_whole_file: bool) -> ArrayCommand[Any]:
        command = super().for_array(stored, dims, is_whole_file)
        derivation = self.derivation()
        measures = derivation.weights if derivation else None
        if not isinstance(command, Reduce) or measures != frozenset(("area", "time")):
            return command
        # A fixed map, such as the height of the ground, has no time to be weighted by.
        places = [each for each in stored.metadata.coordinates if each.is_latitude or each.is_longitude]
        is_map = len({axis for each in places for axis in each.array_axes}) == len(dims) and not self.stack
        return replace(command, weights="area") if is_map else command

    def plan(self, sources: Sequence[Source], dtype: DType | None, memory: int) -> Plan:
        data, weights, groups = self._inputs(sources)
        labels = None if groups is None else groups.labels
        ops = op_names(self.op)
        axes = self._reduced_axes(data) if labels is None else self._axes_with(labels, data)
        group_size = prod(data.shape[axis] for axis in axes)
        for op in ops:
            if group_size == 0 and op in ("argmax", "argmin"):
                raise TensorError(f"{data.label}: {op} has no answer over an empty axis (shape {data.shape})")
        reduction = Reduction(
            ops=ops,
            dtype=narrowest_type(data, ops) if group_size else data.dtype,
            result_types=tuple(self._result_type(op, data) for op in ops),
            group_size=group_size,
            refuse_overflow=dtype is not None,
            skip_nan=bool(self.skip_nan) or self.skips_missing(*sources),
            has_missing_marker=data.has_missing_marker,
            min_valid=options.share(self.min_valid, "--min-valid"),
            # Adding zero drops the sign of -0.0, which caches cannot tell from 0.0.
            coeff=1.0 if self.coeff is None else options.number(self.coeff, "--coeff") + 0.0,
            ddof=options.number(self.ddof, "--ddof", lowest=0),
        )
        preparation = None
        if weights:
            from tensorcli.ops.pairing import weighted

            reduction, preparation = weighted(reduction, data, weights)
        if dtype is not None:
            reduction = reduction._replace(result_types=(dtype,) * len(ops))
        if labels is not None and 0 in labels.sizes:
            reduction = _with_empty_groups(reduction, ops, labels, dtype, data.label)
        return plan_reduction(
            sources,
            axes,
            reduction,
            keepdims=self.keepdims,
            memory=memory,
            names=ops,
            preparation=preparation,
            labels=labels,
        )

    def advice(self, sources: Sequence[Source], plan: ReducePlan) -> Iterator[str]:
        data, _, groups = self._inputs(sources)
        derivation = self.derivation()
        if groups is not None and derivation and derivation.computes_labels and groups.leaves_cells_out:
            yield "--group-by leaves out the cells whose label is negative or missing"
        may_have_latitudes = any(data.dims) or bool(data.metadata.coordinates)
        if not may_have_latitudes or self.weights is not None or "mean" not in op_names(self.op):
            return
        latitudes = [each.array_axes for each in data.metadata.coordinates if each.is_latitude and each.is_dimension]
        for axis in plan.axes:
            name = data.dims[axis] or ""
            if data.shape[axis] > 1 and (name.lower() in ("lat", "latitude") or [axis] in latitudes):
                yield f"the mean over {name} counts every cell alike; for a mean by area, add --weights area"

    def describe(self, sources: Sequence[Source], plan: ReducePlan) -> Sequence[Metadata]:
        from tensorcli.ops import describing

        data, weights, groups = self._inputs(sources)
        has_missing = data.marks_missing or plan.reduction.skip_nan
        if groups is None:
            metadata = describing.reduced(data.metadata, plan.axes, self.keepdims)
            axis_names = describing.method_names(data.metadata, plan.axes)
        else:
            labels = groups.labels
            metadata, axis_names = describing.grouped(
                data.metadata, plan.axes, self.keepdims, labels, groups.coordinate
            )
            has_missing |= 0 in labels.sizes
        computed = partial(
            describing.computed,
            has_missing=has_missing,
            axis_names=axis_names,
            coeff=plan.reduction.coeff,
        )
        described = [computed(metadata, result.name, result) for result in plan.results]
        for place, result in enumerate(plan.results):
            if weights and result.name == "sum":
                described[place] = describing.weighted_sum(described[place], weights.metadata)
        return described

    def _result_type(self, op: str, data: Source) -> DType:
        usual = result_type(op, data.dtype)
        # A bool cannot show that it is missing.
        if usual.kind == "b" and self.min_valid is not None and self.skips_missing(data):
            return FLOAT64
        if self.coeff is None:
            return usual
        if usual.kind != "f":
            return FLOAT64
        # A float8 has too few digits for a product, such as a scale for quantizing.
        return FLOAT32 if usual.itemsize == 1 else usual

    def _axes_with(self, labels: Labels, data: Source) -> Sequence[int]:
        """The axes that the labels span, and those that the options name."""
        axes = sorted({*labels.axes, *self._reduced_axes(data)})
        if any(name == labels.name for axis, name in enumerate(data.dims) if axis not in labels.axes):
            raise TensorError(f"{data.label} already has an axis named {labels.name}, which the groups would make")
        return axes

    def _reduced_axes(self, data: Source) -> Sequence[int]:
        every_axis = range(len(data.shape))
        axes = self.axes if self.axis is None else self.axis
        given = options.optional_axes(axes, data.dims, data.label)
        if axes is not None and self.keep_axes is not None:
            raise TensorError("give --axes or --keep-axes, not both")
        if self.to_end:
            if given is None or len(given) != 1:
                raise TensorError("--to-end needs exactly one axis in --axes, to start from")
            return every_axis[given[0] :]
        if self.keep_axes is not None:
            kept = options.axes(self.keep_axes, data.dims, data.label)
            return [axis for axis in every_axis if axis not in kept]
        if given is not None:
            return given
        return () if self.noop_with_empty_axes or self.has_groups() else every_axis

    def may_round_integers(self) -> bool:
        return not {"sum", "l1", "prod"}.isdisjoint(op_names(self.op))

    def tolerates_rounding(self) -> bool:
        # Rounding keeps the order of the values, and a percentile is a float anyway.
        ops = op_names(self.op)
        has_float_results = self.dtype is None and all(op not in RESULT_TYPES or op in _ROUNDING_OPS for op in ops)
        return has_float_results and not self.skips_missing_markers()

    def skips_missing_markers(self) -> bool:
        skips = self.skip_nan is None or self.skip_nan
        return skips and self.weights is None and all(op in OPS_THAT_SKIP_MARKERS for op in op_names(self.op))

    def packager(self) -> Callable[[Sequence[Array]], Any]:
        ops = op_names(self.op)
        return super().packager() if len(ops) == 1 else _named_tuple(ops)._make

    def ignored_options(self) -> Iterator[tuple[str, str]]:
        yield from super().ignored_options()
        if self.ddof != Reduce.ddof and not {"var", "std"} & set(op_names(self.op)):
            yield "--ddof", "only var and std use it"

    def typing_slip(self, has_output: bool) -> str | None:
        first = self.data[0]
        if _is_op(first) and not os.path.lexists(first):
            return f"put commas between ops, as in {self.op},{first}."
        return None


def _is_op(word: str) -> bool:
    """A file's name is told from an op without an error, whose suggestion would slow every start."""
    return word.lower() in RESULT_TYPES or (word[:1] in "pP" and word[1:].replace(".", "", 1).isdigit())


def _with_empty_groups(
    reduction: Reduction, ops: Sequence[str], labels: Labels, dtype: DType | None, label: str
) -> Reduction:
    """A group of no cells has no extremes, and a gap in a series has only a count of 0 and an index of -1."""
    types = list(reduction.result_types)
    for place, op in enumerate(ops):
        is_missing = op not in ("count", "argmax", "argmin") if labels.marks_gaps else op in ("max", "min", "absmax")
        if is_missing and types[place].kind != "f":
            if dtype is not None:
                raise TensorError(
                    f"{label}: a group has no cells, so its {op} is missing, which {dtype} cannot show; "
                    "use --dtype float64"
                )
            types[place] = FLOAT64
    return reduction._replace(result_types=tuple(types))


@cache
def _named_tuple(ops: tuple[str, ...]) -> Any:
    # Pickle cannot find a class made here by its name, and multiprocessing returns results through pickle.
    members = {"__slots__": (), "__reduce__": lambda self: (_unpickled, (ops, *self))}
    return type("Results", (namedtuple("Results", map(as_identifier, ops)),), members)


def _unpickled(ops: tuple[str, ...], *arrays: Array) -> Any:
    return _named_tuple(ops)(*arrays)
