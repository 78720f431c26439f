"""Python's view of the engine's tables, against the oracle and against what the ops really do."""

import numpy as np
import oracles
import pytest

from tensorcli.arrays import BY_NAME, INT64, TYPES, UINT64
from tensorcli.engine import windows
from tensorcli.engine.reduction import OPS_THAT_SKIP_MARKERS, Reduction, missing_marker
from tensorcli.engine.strided import Strided
from tensorcli.engine.tables import OPS
from tensorcli.errors import TensorError
from tensorcli.ops.reductions import RESULT_TYPES


def reduce_all(op, values, **settings):
    dtype = BY_NAME[values.dtype.name]
    result_type = OPS[op].result_type(dtype)
    result = np.empty((), result_type)
    reduction = Reduction((op,), dtype, (result_type,), values.size, refuse_overflow=False, **settings)
    place = {"groups": 1, "reduced_axes": 1, "first_index": 0, "index_steps": [1]}
    reduction.accumulate([Strided.of(values)], [Strided.of(result)], **place).run(1)
    return result


def test_every_public_op_has_an_oracle_that_agrees_on_its_types():
    assert {*RESULT_TYPES, "p99.9"} == set(oracles.OPS)
    for op, result_type in RESULT_TYPES.items():
        for dtype in TYPES:
            like = np.dtype("f2" if dtype.is_extension else dtype)
            want = oracles.result_type(op, like).name
            assert result_type(dtype) == (dtype if want == "float16" else want), (op, dtype)


@pytest.mark.parametrize("dtype", [INT64, UINT64])
@pytest.mark.parametrize("op", OPS_THAT_SKIP_MARKERS)
def test_ops_that_claim_to_skip_the_marker_do(op, dtype, instruction_set):
    rng = np.random.default_rng(0)
    present = rng.integers(-1000 if dtype == INT64 else 0, 1000, 301).astype(dtype)
    marked = np.insert(present, rng.integers(0, 302, 50), missing_marker(dtype))
    got = reduce_all(op, marked, skip_nan=True, has_missing_marker=True)
    oracles.assert_close(got, *oracles.expected(op, present[None]))


@pytest.mark.parametrize("dtype", [INT64, UINT64])
def test_the_marker_is_a_number_in_data_that_has_none(dtype):
    values = np.array([1, missing_marker(dtype), 3], dtype)
    assert reduce_all("nan_count", values, has_missing_marker=True) == 1
    assert reduce_all("nan_count", values) == 0


def test_an_op_that_pooling_cannot_pad_for_is_refused():
    values, result = Strided.of(np.ones(4, INT64)), Strided.of(np.empty(3, INT64))
    reduction = Reduction(("prod",), INT64, (INT64,), 2, refuse_overflow=False)
    with pytest.raises(TensorError, match="prod cannot be pooled"):
        windows.pool(
            result, values, reduction, (windows.WindowAxis(2, 1, 1, 0, 0, 4, 0, 4),), "zero", is_filter=False
        ).run(1)
