"""Drives the outputs as the executor does."""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import numpy as np

from tensorcli.arrays import Array, Box, Cuts, Dims, element_type, index
from tensorcli.engine.strided import Strided
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.sink import Result, Sink
from tensorcli.formats.source import Origin
from tensorcli.formats.write import OutputRequest, Outputs


def describe(
    name: str, array: Array, cuts: Cuts | None = None, order: Sequence[int] | None = None, dims: Dims | None = None
) -> Result:
    cuts = cuts or tuple(sorted({0, length}) for length in array.shape)
    return Result(
        name,
        array.shape,
        element_type(array.dtype, name),
        Metadata(dims or (None,) * array.ndim),
        cuts,
        tuple(order or range(array.ndim)),
    )


def tiles(result: Result) -> Iterator[Box]:
    for ends in product(*(pairwise(result.cuts[axis]) for axis in result.order)):
        yield tuple(range(*ends[result.order.index(axis)]) for axis in range(len(ends)))


def feed(sink: Sink, results: Sequence[Result], arrays: Sequence[Array]) -> None:
    """Interleaves the tiles of results that share a grid, and spoils each tile after its turn."""
    for box in tiles(results[0]):
        for result, array in zip(results, arrays, strict=True):
            tile = Strided.empty(array[index(box)].shape, result.dtype, result.order)
            tile.numpy()[...] = array[index(box)]
            sink.write(result.name, box, tile)
            tile.numpy()[...] = 1


def run_job(outputs: Outputs, job: int, arrays: dict[str, Any], **layout: Any) -> None:
    values = [np.asarray(array) for array in arrays.values()]
    results = [describe(name, array, **layout) for name, array in zip(arrays, values, strict=True)]
    with closing(outputs.open_sink(job, results)) as sink:
        feed(sink, results, values)
        sink.commit()


def save(
    template: Path | str, arrays: Any, origins: Sequence[Origin] = (), layout: Any = None, **options: Any
) -> dict[str, str]:
    """Writes one job's arrays by name, or one array called "sum"."""
    arrays = arrays if isinstance(arrays, dict) else {"sum": arrays}
    with closing(Outputs(str(template), [OutputRequest("in", list(arrays), origins)], **options)) as outputs:
        run_job(outputs, 0, arrays, **(layout or {}))
        outputs.finish()
        return outputs.labels(0)


def assert_same(found: Any, expected: Array) -> None:
    np.testing.assert_array_equal(np.asarray(found), expected, strict=True)


def start_python(code: str, folder: Path, **streams: Any) -> subprocess.Popen[bytes]:
    """Runs `code` in a process of its own, with these helpers at hand."""
    prelude = "import sys, numpy as np\nfrom formats.write.driving import *\n"
    search_path = os.pathsep.join([str(Path(__file__).parents[2]), *sys.path])
    environment = {**os.environ, "PYTHONPATH": search_path, "OPENBLAS_NUM_THREADS": "1"}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-c", prelude + code], cwd=folder, env=environment, **pipes | streams)
