"""The engine beside guard pages, other threads and forks."""

import ctypes
import mmap
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from drawing import EXTENSION_TYPES, TYPES, same_bits
from oracles import OPS

import tensorcli


def between_guard_pages(values, at_end):
    """A copy that touches an unreadable page at one end."""
    size = -(-values.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, size + 2 * mmap.PAGESIZE), np.uint8)
    for offset in (0, mmap.PAGESIZE + size):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(pages.ctypes.data + offset), mmap.PAGESIZE, 0) == 0
    start = mmap.PAGESIZE + (size - values.nbytes if at_end else 0)
    guarded = pages[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    guarded[...] = values
    return guarded


def every_job(x):
    for axes in ([0], [1], [2], [0, 1], [1, 2], [0, 2], [0, 1, 2]):
        yield from tensorcli.reduce(x, OPS, axes, dtype="float64")
        yield tensorcli.reduce(x[..., ::2], "max", axes)
        yield tensorcli.histogram(x, 3, axes=axes).counts
        labels = np.indices([length if axis in axes else 1 for axis, length in enumerate(x.shape)]).sum(axis=0) % 3
        if labels.size > 1:
            yield from tensorcli.reduce(x, "mean,median", group_by=labels)
    for axis in range(3):
        yield tensorcli.cosine(x, x, axis)
        yield tensorcli.contrast(x, 1.5, channel_axis=axis)
        for op in ("max", "avg"):
            for kernel, stride in ((1, 1), (2, 1), (2, 2), (3, 2), (7, 5)):
                yield tensorcli.pool(x, op, min(kernel, x.shape[axis]), axes=axis, stride=stride)
    for op in ("min", "sum"):
        for stride in (1, 2, 3):
            yield tensorcli.pool(x, op, (3, 3), stride=stride, pad=1)
    yield tensorcli.filter(x, x[:1, :2, :3])
    yield tensorcli.filter(x, gaussian=(0.3, 1, 3), border="wrap")
    for size in (3, 5), (3, 3), (1, 5), (3, 3, 3):
        yield tensorcli.filter(x, median=size, axes=range(3 - len(size), 3))
        yield tensorcli.pool(x, "median", size, axes=range(3 - len(size), 3), stride=1, pad="same")
    yield tensorcli.conv(x, x)
    yield from tensorcli.nearest(x[-1], x.reshape(-1, x.shape[2]), 2)
    yield tensorcli.convert(x.T, dtype="float32")


@pytest.mark.parametrize("dtype", [*TYPES, *EXTENSION_TYPES], ids=str)
def test_nothing_is_read_outside_an_array(dtype, instruction_set):
    rng = np.random.default_rng(0)
    for shape in [(1, 1, 1), (2, 3, 5), (3, 67, 3), (9, 5, 71), (2, 40, 2), (1, 3, 1025), (5, 37, 4), (2, 70, 7)]:
        values = rng.integers(0, 2, shape).astype(dtype)
        wanted = list(every_job(values))
        for at_end in (False, True):
            assert all(map(same_bits, every_job(between_guard_pages(values, at_end)), wanted, strict=True))


def threaded_job(values):
    return tensorcli.reduce(values, "std", 0, threads=4)


def test_many_python_threads_share_the_engine():
    arrays = list(np.random.default_rng(0).standard_normal((6, 2000, 300)))
    wanted = list(map(threaded_job, arrays))
    with ThreadPoolExecutor(6) as pool:
        assert all(map(same_bits, pool.map(threaded_job, arrays * 10), wanted * 10, strict=True))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_during_a_job_can_run_its_own():
    values = np.random.default_rng(0).standard_normal((2000, 300))
    wanted = threaded_job(values)
    with ThreadPoolExecutor(1) as pool:
        for _ in range(5):
            running = pool.submit(lambda: [threaded_job(values) for _ in range(20)])
            if not (child := os.fork()):
                os._exit(0 if same_bits(threaded_job(values), wanted) else 1)
            assert os.waitpid(child, 0)[1] == 0
            assert all(same_bits(result, wanted) for result in running.result())


def test_sizes_and_indices_past_32_bits():
    """Untouched pages take no memory."""
    values = np.frombuffer(mmap.mmap(-1, 2**32 + 100, mmap.MAP_PRIVATE), np.uint8)
    values[2**32 + 7] = 9
    assert tensorcli.reduce(values, "argmax,sum", memory="8G") == (2**32 + 7, 9)
