"""Random arrays with random tile grids."""

from typing import Any

import numpy as np
from drawing import TYPES
from hypothesis import settings
from hypothesis import strategies as st

from tensorcli.arrays import Array

quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)


@st.composite
def tiled_arrays(draw: st.DrawFn, max_rank: int = 4, min_length: int = 0) -> tuple[Array, dict[str, Any]]:
    shape = draw(st.lists(st.sampled_from([3, 5, 2, 1, 6, 4, min_length]), max_size=max_rank))
    dtype = draw(st.sampled_from(TYPES))
    array = np.random.default_rng(0).integers(0, 2 if dtype.kind == "b" else 120, shape).astype(dtype)
    cuts = tuple(sorted({0, length} | draw(st.sets(st.integers(0, length)))) for length in shape)
    return array, {"cuts": cuts, "order": draw(st.permutations(range(len(shape))))}
