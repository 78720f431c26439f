"""Ops in the engine that give one value for each element. Their arrays share a shape and may have any layouts."""

from tensorcli.arrays import Array
from tensorcli.engine._native import lib
from tensorcli.engine.core import check, describe


def convert(to: Array, values: Array, threads: int) -> None:
    check(lib.tc_convert(describe(to), describe(values), threads))


def contrast(to: Array, values: Array, mean: Array, factor: Array, refuse_overflow: bool, threads: int) -> None:
    """The mean and the factor broadcast against the values."""
    arrays = describe(to), describe(values), describe(mean, to.shape), describe(factor, to.shape)
    check(lib.tc_contrast(*arrays, refuse_overflow, threads))
