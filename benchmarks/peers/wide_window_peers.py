"""Ways to slide a window over an image or a signal whose cost hardly grows with its size, in strips on threads."""

from collections.abc import Callable
from functools import partial

import bottleneck
import cv2
import numpy as np
from scipy import ndimage, signal

from benchmarks.peers.calling import BLOCK_CELLS, Calls, in_blocks

# With more, a direct sum is far behind the FFT.
MOST_DIRECT_TAPS = 512

# Gives a value for each window that lies wholly inside a strip.
StripFunction = Callable[[np.ndarray], np.ndarray]


def _in_strips(
    functions: dict[str, StripFunction], x: np.ndarray, size: int, border: str, dtype: np.dtype | str, threads: int
) -> Calls:
    """`border` is a mode of `numpy.pad`, or "" for no padding."""
    out = np.empty(x.shape if border else [length - size + 1 for length in x.shape], dtype)
    # Thinner strips would be mostly margin, and smaller ones are not worth a thread.
    cached_rows = BLOCK_CELLS * len(x) // x.size
    step = min(max(4 * size, cached_rows), max(-(-len(out) // threads), cached_rows // 4))

    def call(function: StripFunction) -> np.ndarray:
        def slide(part: slice) -> None:
            stop = min(part.stop, len(out))
            strip = _padded_rows(x, part.start, stop, size // 2, border) if border else x[part.start : stop + size - 1]
            out[part] = function(strip)

        cv2.setNumThreads(1)
        in_blocks(slide, len(out), step, threads)
        return out

    return {f"{name} in strips": partial(call, function) for name, function in functions.items()}


def _padded_rows(x: np.ndarray, start: int, stop: int, margin: int, border: str) -> np.ndarray:
    """The rows with a margin on every side, which is padding only where `x` ends."""
    widths = [(max(margin - start, 0), max(stop + margin - len(x), 0)), *[(margin, margin)] * (x.ndim - 1)]
    rows = x[max(start - margin, 0) : stop + margin]
    return np.pad(rows, widths, border) if any(map(any, widths)) else rows


def _inside(values: np.ndarray, strip: np.ndarray, size: int) -> np.ndarray:
    """From a value for each cell of the strip, those of the windows that lie wholly inside it."""
    return values.reshape(strip.shape)[*(slice(size // 2, length - size // 2) for length in strip.shape)]


def sliding_max(x: np.ndarray, size: int, threads: int) -> Calls:
    def by_doubling(strip: np.ndarray) -> np.ndarray:
        for axis in range(strip.ndim):
            others = (slice(None),) * axis
            covered = 1
            while covered < size:
                shift = min(covered, size - covered)
                strip = np.maximum(strip[*others, :-shift], strip[*others, shift:])
                covered += shift
        return strip

    return _in_strips({"NumPy doubling": by_doubling}, x, size, "edge", x.dtype, threads)


def sliding_mean(x: np.ndarray, size: int, threads: int) -> Calls:
    """With no padding."""
    box = (size, size if x.ndim == 2 else 1)

    def by_opencv(strip: np.ndarray) -> np.ndarray:
        return _inside(cv2.boxFilter(np.atleast_2d(strip), cv2.CV_32F, box), strip, size)

    def by_bottleneck(strip: np.ndarray) -> np.ndarray:
        strip = strip.astype("f4", copy=False)
        for axis in range(strip.ndim):
            strip = bottleneck.move_mean(strip, size, axis=axis)[*(slice(None),) * axis, size - 1 :]
        return strip

    return _in_strips({"OpenCV boxFilter": by_opencv, "bottleneck": by_bottleneck}, x, size, "", "f4", threads)


def running_median(x: np.ndarray, size: int, threads: int) -> Calls:
    """Of a signal, whose ends are repeated."""
    functions: dict[str, StripFunction] = {
        "bottleneck": lambda strip: bottleneck.move_median(strip.astype("f4", copy=False), size)[size - 1 :],
        "SciPy": lambda strip: _inside(ndimage.median_filter(strip, size), strip, size),
    }
    return _in_strips(functions, x, size, "edge", x.dtype, threads)


def correlation(x: np.ndarray, kernel: np.ndarray, threads: int) -> Calls:
    """With a reflected border."""
    size = len(kernel)

    def by_opencv(strip: np.ndarray) -> np.ndarray:
        return _inside(cv2.filter2D(np.atleast_2d(strip), cv2.CV_32F, np.atleast_2d(kernel)), strip, size)

    def by_row_filter(strip: np.ndarray) -> np.ndarray:
        row = strip.astype("f4", copy=False)[None]
        return _inside(cv2.sepFilter2D(row, cv2.CV_32F, kernel, np.ones(1, "f4")), strip, size)

    def by_fft(convolve: Callable[..., np.ndarray], strip: np.ndarray) -> np.ndarray:
        return convolve(strip.astype("f4", copy=False), np.flip(kernel), "valid")

    functions: dict[str, StripFunction] = {"SciPy FFT": partial(by_fft, signal.fftconvolve)}
    if x.ndim == 1:
        functions |= {"SciPy overlap-add": partial(by_fft, signal.oaconvolve), "OpenCV filter2D": by_opencv}
        if size <= MOST_DIRECT_TAPS:
            functions["OpenCV sepFilter2D"] = by_row_filter
    return _in_strips(functions, x, size, "symmetric", "f4", threads)
