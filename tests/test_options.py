from collections.abc import Callable
from typing import Any

import numpy as np
import pytest

from tensorcli import TensorError, options

DIMS = ("time", "sea level", None)


def axes(value: Any) -> tuple[int, ...]:
    return options.axes(value, DIMS, "x")


def kernel(value: Any) -> tuple[int, ...]:
    return options.integers(value, "--kernel")


def coeff(value: Any) -> float:
    return options.number(value, "--coeff")


def op(value: Any) -> str:
    return options.choice(value, ["log_sum_exp", "l1"], "op", {"asum": "l1"})


@pytest.mark.parametrize(
    ("parse", "spellings", "meaning"),
    [
        (
            axes,
            ["0,2", "0, 2", "0 2", "(0,2)", "[0, 2]", "0,2,", "time,-1", "0,\N{MINUS SIGN}1", np.array([0, 2])],
            (0, 2),
        ),
        (axes, ["sea level", "('sea level',)", 1, np.int8(-2)], (1,)),
        (axes, ["", "()", []], ()),
        (kernel, ["3x2", "3 X 2", "3×2", (3, 2)], (3, 2)),
        (coeff, ["-1.5", "\N{EN DASH}15e-1", np.float32(-1.5)], -1.5),
        (op, ["LogSumExp", "log-sum-exp", " log_sum_exp"], "log_sum_exp"),
        (op, ["ASum"], "l1"),
        (options.dtype, ["float32", "F32", "fp32", "f4", "np.float32", ">f4", np.float32], "float32"),
        (options.memory, ["1.5G", "1536m", "1.5 GiB", "1.5gb", "1610612736", 3 << 29], 3 << 29),
        (options.selection, ["..., 1:-1:2, 0", "[...,1 : -1 : 2,0,]", np.s_[..., 1:-1:2, 0]], np.s_[..., 1:-1:2, 0]),
        (options.selection, ["None, ::-1"], np.s_[None, ::-1]),
    ],
)
def test_spellings(parse: Callable[[Any], Any], spellings: list[Any], meaning: Any) -> None:
    assert [parse(spelling) for spelling in spellings] == [meaning] * len(spellings)


@pytest.mark.parametrize(
    ("parse", "value", "words"),
    [
        (axes, "3", "axes are 0 to 2"),
        (axes, "0,-3", "twice"),
        (axes, "tiem", "Did you mean 'time'"),
        (axes, "0,,1", "no axis ''"),
        (axes, 1.5, "no axis"),
        (kernel, "", "whole numbers"),
        (kernel, "0", "whole numbers"),
        (kernel, "2.5", "whole numbers"),
        (coeff, "nan", "finite"),
        (op, "l11", "Did you mean 'l1'"),
        (options.dtype, "u8", "ambiguous"),
        (options.dtype, "complex64", "complex"),
        (options.dtype, "flaot32", "Did you mean 'float32'"),
        (options.memory, "512", "needs a unit"),
        (options.memory, "-1G", "such as 256M"),
        (options.selection, "::0", "zero"),
        (options.selection, "1+1", "cannot read"),
        (options.selection, "1:2:3:4", "cannot read"),
        (options.selection, ([0, 1],), "integers, slices"),
    ],
)
def test_refusals(parse: Callable[[Any], Any], value: Any, words: str) -> None:
    with pytest.raises(TensorError, match=words):
        parse(value)


def test_a_name_in_the_wrong_case_is_suggested() -> None:
    with pytest.raises(TensorError, match="Did you mean 'lat'"):
        options.axes("LAT", ("time", "lat"), "x")
