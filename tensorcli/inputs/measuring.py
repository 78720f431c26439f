"""`--weights area` and `--weights time` as a source."""

from collections.abc import Collection
from functools import partial, reduce

import numpy as np

from tensorcli.arrays import FLOAT64, Array
from tensorcli.engine.formula import Builder
from tensorcli.formats import read
from tensorcli.formats.conventions import measures
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.read.computed import Computed
from tensorcli.formats.source import Source

_MEASURES = {"area": measures.area, "time": measures.duration}


def cell_weights(data: Source, names: Collection[str]) -> Source:
    """The product of the named measures, with the data's rank. A cell whose measure is NaN has a missing weight."""
    found = [measure(data.metadata, data.label) for name, measure in _MEASURES.items() if name in names]
    label = ",".join(sorted(names))
    # Each measure is at most one map or one line. Their product would be as large as the data, so it is never stored.
    arrays = [reduce(np.multiply, (_with_rank(each, len(data.shape)) for each in measure.factors)) for measure in found]
    operands = [read.array_source(array, label) for array in arrays]
    weights = operands[0]
    if len(operands) > 1:
        builder = Builder()
        terms = [builder.cast(builder.operand(place, each.dtype), FLOAT64) for place, each in enumerate(operands)]
        weights = Computed(builder.finish(reduce(partial(builder.apply, "multiply"), terms)), operands)
    weights.marks_missing = any(np.isnan(array).any() for array in arrays)
    weights.metadata = Metadata(data.dims, attributes={"units": " ".join(measure.units for measure in found)})
    return weights


def _with_rank(factor: measures.Factor, rank: int) -> Array:
    values = np.asarray(factor.values, np.result_type(factor.values, np.float32))
    in_order = values.transpose(np.argsort(factor.axes).tolist())
    return np.expand_dims(in_order, [axis for axis in range(rank) if axis not in factor.axes])
