"""`histogram`."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, NamedTuple

from tensorcli import options
from tensorcli.arrays import Array, DType
from tensorcli.commands.base import ArrayCommand
from tensorcli.commands.declarations import Argument, Data, Option, axes_option
from tensorcli.errors import TensorError
from tensorcli.formats.metadata import Metadata, has_scaling
from tensorcli.formats.source import Source
from tensorcli.inputs.naming import Input
from tensorcli.ops.histogram import MAX_BINS, HistogramPlan, plan_histogram
from tensorcli.run.plan import Plan


class Binned(NamedTuple):
    """What `numpy.histogram` returns."""

    counts: Array
    edges: Array


@dataclass(eq=False, repr=False)
class Histogram(ArrayCommand[Binned]):
    """Count the values in equal bins.

    The results are counts, with the bins as their last axis, and edges, as numpy.histogram gives them. Missing cells,
    NaNs and values outside the range are left out. A terminal shows bars, and a .csv file gets a row for each bin.
    """

    name = "histogram"
    gives_table = True
    examples = (
        "scan.h5",
        "activations.npy --bins 2048 --range -8:8 -o histogram.npz",
        "photos.npy --keep-axes -1 --range 0:256 -o 'rgb_{op}.npy'",
    )

    data: Annotated[Input, Data(), Argument("INPUT...")]
    bins: Annotated[int | str, Option("N", "How many bins.")] = 256
    range: Annotated[
        Any, Option("A:B", "The first and the last edge. Default: the lowest and highest finite value.", only_once=True)
    ] = None
    _: KW_ONLY
    axes: Annotated[options.Axes | None, axes_option("Axes to count over. Default: all.", ("--axes", "--axis"))] = None
    # NumPy's name for `axes`.
    axis: options.Axes | None = None
    keep_axes: Annotated[options.Axes | None, axes_option("Axes to keep; each position gets a histogram.")] = None

    def __post_init__(self) -> None:
        if self.axis is not None:
            if self.axes is not None:
                raise TypeError("histogram() takes axes or axis, not both")
            self.axes, self.axis = self.axis, None
        # A wrong option is reported once, before any input is opened.
        self._bin_count()
        options.value_range(self.range, "--range")
        if self.axes is not None and self.keep_axes is not None:
            raise TensorError("give --axes or --keep-axes, not both")

    def _bin_count(self) -> int:
        return options.integer(self.bins, "--bins", highest=MAX_BINS)

    def plan(self, sources: Sequence[Source], dtype: DType | None, memory: int) -> Plan:
        [data] = sources
        axes = options.optional_axes(self.axes, data.dims, data.label)
        if axes is None:
            kept = () if self.keep_axes is None else options.axes(self.keep_axes, data.dims, data.label)
            axes = tuple(axis for axis, _ in enumerate(data.shape) if axis not in kept)
        value_range = options.value_range(self.range, "--range")
        return plan_histogram(data, axes, self._bin_count(), value_range, dtype=dtype, memory=memory)

    def describe(self, sources: Sequence[Source], plan: HistogramPlan) -> Sequence[Metadata]:
        from tensorcli.formats.conventions.units import MEANING
        from tensorcli.ops import describing

        [data] = sources
        counts, edges = plan.results
        of_groups = describing.reduced(data.metadata, plan.grouping.axes, keepdims=False)
        # Values that are still packed are not in those units.
        attributes = {} if has_scaling(data.metadata.attributes) else data.metadata.attributes
        meaning = {name: value for name, value in attributes.items() if name in MEANING}
        return [
            describing.computed(of_groups, "histogram", counts, has_missing=False),
            of_groups._replace(
                dims=edges.dims, attributes=meaning, coordinates=(), has_default_fill=False, is_whole=False
            ),
        ]

    def may_round_integers(self) -> bool:
        return False

    def tolerates_rounding(self) -> bool:
        # The edges are floats.
        return True

    def packager(self) -> Callable[[Sequence[Array]], Binned]:
        return Binned._make
