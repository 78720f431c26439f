"""`cosine`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from tensorcli import options
from tensorcli.arrays import Array, DType, Shape, promoted
from tensorcli.commands.base import ArrayCommand
from tensorcli.commands.declarations import MIN_VALID, Argument, Data, Flag, Operand, Option, axes_option
from tensorcli.engine.reduction import Reduction
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.source import Source
from tensorcli.inputs.naming import Input
from tensorcli.ops.reduce import ReducePlan, broadcast_axes, plan_reduction
from tensorcli.ops.reductions import float_type
from tensorcli.run.plan import Plan


@dataclass(eq=False, repr=False)
class Cosine(ArrayCommand[Array]):
    """Cosine similarity along one axis.

    A and B broadcast against each other. A zero vector gives 0, as a constant one does with --center.
    """

    name = "cosine"
    examples = (
        "a.npy b.npy --axis 1 -o similarity.npy",
        "embeddings.npy query.npy --axis -1",
        "model.nc observed.nc --axis time --center -o r.nc",
    )

    a: Annotated[Input, Data(), Argument("A...")]
    b: Annotated[Input, Operand("second input", broadcasts=True, is_measured=True), Argument("B")]
    axis: Annotated[
        options.Axis | None, axes_option("The axis that holds the vectors. Default: 1, or 0 at rank 1.", metavar="AXIS")
    ] = None
    _: KW_ONLY
    center: Annotated[bool, Flag("Subtract each vector's mean first, which gives Pearson's correlation.")] = False
    eps: Annotated[options.Number, Option("E", "Add E to the product of the squared norms.")] = 0
    min_valid: Annotated[options.Number | None, MIN_VALID] = None

    def plan(self, sources: Sequence[Source], dtype: DType | None, memory: int) -> Plan:
        a, b = sources
        shape, dims = broadcast_axes(sources)
        default_axis = 1 if len(shape) > 1 else 0
        axis = options.axis(default_axis if self.axis is None else self.axis, dims, a.label)
        common_type = promoted(a.dtype, b.dtype)
        preparation = None
        if self.skips_missing(a, b):
            from tensorcli.ops.pairing import missing_together

            preparation = missing_together(a, b)
        reduction = Reduction(
            ops=("correlation" if self.center else "cosine",),
            dtype=preparation.types[0] if preparation else common_type,
            skip_nan=preparation is not None,
            min_valid=options.share(self.min_valid, "--min-valid"),
            result_types=(dtype or float_type(common_type),),
            group_size=shape[axis],
            refuse_overflow=False,
            eps=options.number(self.eps, "--eps", lowest=0),
        )
        return plan_reduction(sources, [axis], reduction, keepdims=False, memory=memory, preparation=preparation)

    def describe(self, sources: Sequence[Source], plan: ReducePlan) -> Sequence[Metadata]:
        from tensorcli.ops import describing

        [result] = plan.results
        # The coordinates are those of the first input that was not stretched.
        metadata = next((each.metadata for each in sources if each.shape == plan.shape), None)
        metadata = metadata or _of_stretched(sources, plan.shape)
        metadata = describing.reduced(metadata, plan.axes, keepdims=False)
        return [
            describing.computed(metadata, "cosine", result, has_missing=any(each.marks_missing for each in sources))
        ]


def _of_stretched(sources: Sequence[Source], shape: Shape) -> Metadata:
    """For every vector of one input against every vector of the other. Each gives the coordinates along its axes."""
    found = {
        coordinate.leaf: coordinate
        for source in reversed(sources)
        for coordinate in source.metadata.coordinates
        if len(source.shape) == len(shape)
        and coordinate.array_axes
        and all(source.shape[axis] == shape[axis] for axis in coordinate.array_axes)
    }
    return Metadata(broadcast_axes(sources)[1], coordinates=tuple(found.values()))
