"""OpenCV's ways to do the jobs of the `filters` suite. Each function gives its calls by name."""

from collections.abc import Callable

import cv2
import numpy as np

from benchmarks.peers.workers import PooledThreads

Calls = dict[str, Callable[[], np.ndarray]]
# A function of an image and the image to write.
ImageFunction = Callable[[np.ndarray, np.ndarray], object]


def _whole_and_in_strips(
    name: str, function: ImageFunction, x: np.ndarray, out: np.ndarray, halo: int, threads: int
) -> Calls:
    """Some of OpenCV's filters use one thread, so each is also run on a strip of rows for each thread.

    A strip is filtered straight into the result, which spares it a copy. The `halo` rows on each side of a seam then
    come out wrong, and are filtered again.
    """
    seams = [len(x) * strip // threads for strip in range(threads + 1)]

    def whole() -> np.ndarray:
        cv2.setNumThreads(threads)
        function(x, out)
        return out

    def filter_strip(strip: int) -> None:
        start, stop = seams[strip : strip + 2]
        function(x[start:stop], out[start:stop])
        for seam in {start, stop} - {0, len(x)}:
            first = max(seam - 2 * halo, 0)
            around = x[first : seam + 2 * halo]
            mended = np.empty(around.shape, out.dtype)
            function(around, mended)
            wrong = range(seam, seam + halo) if seam == start else range(seam - halo, seam)
            out[wrong.start : wrong.stop] = mended[wrong.start - first : wrong.stop - first]

    def in_strips() -> np.ndarray:
        cv2.setNumThreads(1)
        PooledThreads(threads).run(filter_strip)
        return out

    return {f"OpenCV {name}": whole, f"OpenCV {name} on strips": in_strips}


def gaussian(x: np.ndarray, sigma: float, threads: int) -> Calls:
    radius = int(4 * sigma + 0.5)
    size = 2 * radius + 1
    weights = cv2.getGaussianKernel(size, sigma, cv2.CV_32F)
    out = np.empty(x.shape, "f4")

    def separable(image: np.ndarray, to: np.ndarray) -> None:
        cv2.sepFilter2D(image, cv2.CV_32F, weights, weights, to, borderType=cv2.BORDER_REFLECT)

    def blur(image: np.ndarray, to: np.ndarray) -> None:
        cv2.GaussianBlur(image.astype("f4", copy=False), (size, size), sigma, to, borderType=cv2.BORDER_REFLECT)

    return {
        **_whole_and_in_strips("sepFilter2D", separable, x, out, radius, threads),
        **_whole_and_in_strips("GaussianBlur", blur, x, out, radius, threads),
    }


def median(x: np.ndarray, size: int, threads: int) -> Calls:
    """Its border repeats the edge."""
    out = np.empty_like(x)
    return _whole_and_in_strips(
        "medianBlur", lambda image, to: cv2.medianBlur(image, size, to), x, out, size // 2, threads
    )


def correlation(x: np.ndarray, kernel: np.ndarray, threads: int) -> Calls:
    def correlate(image: np.ndarray, to: np.ndarray) -> None:
        cv2.filter2D(image, cv2.CV_32F, kernel, to, borderType=cv2.BORDER_REFLECT)

    return _whole_and_in_strips("filter2D", correlate, x, np.empty(x.shape, "f4"), len(kernel) // 2, threads)


def sliding_max(x: np.ndarray, size: int, threads: int) -> Calls:
    box = np.ones((size, size), "u1")
    out = np.empty_like(x)
    return _whole_and_in_strips("dilate", lambda image, to: cv2.dilate(image, box, to), x, out, size // 2, threads)
