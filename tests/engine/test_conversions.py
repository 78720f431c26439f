"""Every pair of types: the value NumPy gives, or an error where it would wrap or overflow."""

import numpy as np
import pytest
from drawing import TYPES

import tensorcli

EDGES = [
    0,
    1,
    -1,
    2,
    0.5,
    -0.5,
    1.5,
    2.5,
    255.5,
    -128.5,
    65504,
    65519,
    65520,
    2**-25,
    3e-8,
    3.4028235e38,
    3.5e38,
    1e300,
]
EDGES += [
    sign * 2**bits + step for bits in (7, 8, 15, 16, 31, 32, 53, 63, 64) for step in (-1, 0, 1) for sign in (1, -1)
]
EDGES += [2**60 + 2**36 + 1, np.inf, -np.inf, np.nan]


def integer_range(dtype):
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def values_of(dtype):
    if dtype.kind == "f":
        return np.array([float(edge) for edge in EDGES]).astype(dtype)
    low, high = integer_range(dtype)
    return np.array([edge for edge in EDGES if isinstance(edge, int) and low <= edge <= high], dtype)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("source", TYPES, ids=str)
def test_edge_values(source, instruction_set):
    for target in TYPES:
        for value in values_of(source):
            if target.kind == "f":
                want = value.astype(target)
                fits = np.isfinite(want) or not np.isfinite(value)
            else:
                want = round(value.item()) if np.isfinite(value) else None
                fits = want is not None and integer_range(target)[0] <= want <= integer_range(target)[1]
            values = np.full(37, value)
            if fits:
                np.testing.assert_array_equal(
                    tensorcli.convert(values, dtype=target), np.full(37, want, target), strict=True
                )
            else:
                with pytest.raises(tensorcli.TensorError, match=f"does not fit {target}"):
                    tensorcli.convert(values, dtype=target)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("source", TYPES, ids=str)
def test_saturation(source, instruction_set):
    values = values_of(source)
    for target in TYPES:
        if target.kind == "f":
            highest = np.finfo(target).max
            rounded = values.astype(target)
            want = np.where(np.isfinite(values), np.clip(rounded, -highest, highest), rounded)
            given = values
        else:
            low, high = integer_range(target)
            given = values[values == values]
            want = np.array([round(min(max(value, low), high)) for value in given.tolist()], target)
        got = tensorcli.convert(np.tile(given, 3)[::-1], dtype=target, saturate=True)
        np.testing.assert_array_equal(got, np.tile(want, 3)[::-1], strict=True)


def test_nan_saturates_to_no_integer():
    with pytest.raises(tensorcli.TensorError, match="does not fit uint8"):
        tensorcli.convert(np.float32([1, np.nan]), dtype="uint8", saturate=True)


def test_every_float16_and_the_ties_between_them(instruction_set):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    for dtype in ("f4", "f8"):
        np.testing.assert_array_equal(tensorcli.convert(halves, dtype=dtype), halves.astype(dtype))
    finite = np.sort(halves[np.isfinite(halves)]).astype("f8")
    ties = (finite[1:] + finite[:-1]) / 2
    near = np.concatenate([finite, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
    assert tensorcli.convert(near, dtype="f2").tobytes() == near.astype("f2").tobytes()


def test_any_byte_but_zero_is_true(instruction_set):
    values = np.arange(256, dtype=np.uint8).view(bool)
    assert tensorcli.convert(values).view(np.uint8).tolist() == [0] + [1] * 255
    assert tensorcli.reduce(values, "sum,argmax,l2") == (255, 1, np.sqrt(255))
    assert tensorcli.reduce(values, "max").view(np.uint8) == 1
