"""A program that prints the GB/s and GFLOP/s that this machine reaches now, on a given number of threads."""

import sys

import numpy as np

from tensorcli.engine import probe

# Larger than the caches of most processors.
_BUFFER_BYTES = 256 << 20

if __name__ == "__main__":
    threads, buffer = int(sys.argv[1]), np.ones(_BUFFER_BYTES, np.uint8)
    print(buffer.nbytes / min(probe.read_seconds(buffer, threads) for _ in range(8)) / 1e9)
    print(max(probe.peak_flops(threads) for _ in range(3)) / 1e9)
