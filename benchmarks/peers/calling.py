"""What the peers that are raced call by call have in common: blocks on threads, and JAX's compiled functions."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import jax
import numpy as np

Calls = dict[str, Callable[[], np.ndarray]]

# NumPy's temporaries stay in the cache if each call takes about this many cells.
BLOCK_CELLS = 1 << 17


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)


def in_blocks(function: Callable[[slice], object], length: int, step: int, threads: int) -> list:
    """Calls the function on consecutive slices. Each thread takes one stretch of them."""
    blocks = [slice(start, start + max(step, 1)) for start in range(0, length, max(step, 1))]
    if len(blocks) == 1:
        return [function(blocks[0])]
    share = -(-len(blocks) // threads)
    stretches = [blocks[start : start + share] for start in range(0, len(blocks), share)]
    done = _pool(threads).map(lambda stretch: [function(block) for block in stretch], stretches)
    return [result for stretch in done for result in stretch]


def jitted(function: Callable, *arrays: np.ndarray) -> Callable[[], np.ndarray]:
    """The arrays are handed to JAX beforehand, and compiling is not timed."""
    compiled = jax.jit(function)
    on_device = [jax.device_put(array) for array in arrays]
    return lambda: np.asarray(compiled(*on_device))


def as_rows(array: np.ndarray) -> np.ndarray:
    """With all axes but the first as one."""
    return array.reshape(len(array), -1)
