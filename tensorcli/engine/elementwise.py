"""Ops in the engine that give one value for each element. Their arrays share a shape and may have any layouts."""

from tensorcli.arrays import Array
from tensorcli.engine._native import lib
from tensorcli.engine.core import check, describe


def convert(to: Array, values: Array, threads: int) -> None:
    check(lib.tc_convert(describe(to), describe(values), threads))
