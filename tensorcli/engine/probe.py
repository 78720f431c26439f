"""This machine's limits, measured now, to hold timings against."""

from time import perf_counter

from tensorcli.arrays import Array
from tensorcli.engine._native import ffi, lib
from tensorcli.engine.core import check


def read_seconds(array: Array, threads: int) -> float:
    """The time of one plain vector read of a contiguous array."""
    data = ffi.from_buffer(array.ravel("K"))
    start = perf_counter()
    check(lib.tc_read_memory(data, len(data), threads))
    return perf_counter() - start


def peak_flops(threads: int) -> float:
    """Float32 operations per second from multiply-adds that touch no memory."""
    start = perf_counter()
    operations = lib.tc_multiply_add(5_000_000, threads)
    return operations / (perf_counter() - start)
