"""The time mean of a Zarr store as a whole command: in a folder, and on a server that answers late."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numcodecs
import numpy as np
import xarray as xr
from zarr.codecs import BloscCodec

from benchmarks.processes import python, scratch_folder
from benchmarks.rows import Row
from benchmarks.settings import Settings
from benchmarks.suites.climate import DAYS, GRID, temperatures
from benchmarks.whole_jobs import Race, measure

DELAY_S = 0.03
# By their titles: the version of Zarr, and xarray's encoding.
LAYOUTS = {
    "zstd": (3, {"chunks": (20, *GRID)}),
    "Zarr 2, Blosc": (2, {"chunks": (73, 91, 180), "compressors": numcodecs.Blosc("lz4", 5, 1)}),
    "shards": (3, {"chunks": (5, 91, 90), "shards": (365, 182, 360), "compressors": BloscCodec(shuffle="shuffle")}),
}
REMOTE_LAYOUT = 3, {"chunks": (4, *GRID)}

# Each script gets the array's folder, the output and the threads. It defines `count`, `step` and `total(start)`.
START = """
import os
os.environ["OPENBLAS_NUM_THREADS"] = "1"
import sys, numpy as np
from concurrent.futures import ThreadPoolExecutor
path, output, threads = sys.argv[1], sys.argv[2], int(sys.argv[3])
"""
END = """
with ThreadPoolExecutor(threads) as pool:
    np.save(output, sum(pool.map(total, range(0, count, step))) / count)
"""
ZARR = """
import zarr
{}
array = zarr.open_array(path)
count = array.shape[0]
step = array.chunks[0] * -(-60 // array.chunks[0])
def total(start):
    return array[start : start + step].sum(0)
"""
ZARRS = 'zarr.config.set({"codec_pipeline.path": "zarrs.ZarrsCodecPipeline"})'
TENSORSTORE = """
import tensorstore
driver = "zarr" if os.path.exists(path + "/.zarray") else "zarr3"
array = tensorstore.open({"driver": driver, "kvstore": "file://" + path}).result()
count = array.shape[0]
step = array.chunk_layout.read_chunk.shape[0]
step *= -(-60 // step)
def total(start):
    return array[start : min(start + step, count)].read().result().sum(0)
"""
# It knows the layout beforehand, and so needs no Zarr library.
BY_HAND = """
import itertools, threading, imagecodecs
(count, height, width), (step, rows, columns) = {shape}, {chunks}
own = threading.local()
def total(start):
    chunk = own.__dict__.setdefault("chunk", np.empty((step, rows, columns), "f4"))
    sums = np.empty((height, width), "f4")
    for y, x in itertools.product(range(0, height, rows), range(0, width, columns)):
        with open(path + "/" + {key!r}.format(start // step, y // rows, x // columns), "rb") as file:
            imagecodecs.{codec}_decode(file.read(), out=chunk.reshape(-1).view("u1"))
        sums[y : y + rows, x : x + columns] = chunk[: count - start].sum(0)[: height - y, : width - x]
    return sums
"""
XARRAY = """
import sys, warnings, numpy as np, xarray as xr
warnings.simplefilter("ignore")
mean = xr.open_zarr(sys.argv[1]{}).tas.mean("time")
np.save(sys.argv[2], mean.compute(scheduler="threads", num_workers=int(sys.argv[3])))
"""
SERVER = """
import http.server, sys, time
class Late(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    def do_GET(self):
        time.sleep(float(sys.argv[2]))
        super().do_GET()
    def copyfile(self, source, output):
        self.connection.sendfile(source)
    def log_message(self, *message):
        pass
class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 256
server = Server(("127.0.0.1", 0), lambda *request: Late(*request, directory=sys.argv[1]))
print(server.server_port, flush=True)
server.serve_forever()
"""


def run(settings: Settings) -> Iterator[Row]:
    layouts = {f"time mean of a store, {name}": layout for name, layout in LAYOUTS.items()}
    remote_title = f"time mean of a store, {DELAY_S * 1e3:.0f} ms away"
    for title, (version, encoding) in (layouts | {remote_title: REMOTE_LAYOUT}).items():
        if not settings.selects(title):
            continue
        values = temperatures(DAYS // settings.shrink, GRID)
        with scratch_folder(settings, values.nbytes) as folder:
            store = folder / "in.zarr"
            xr.Dataset({"tas": (("time", "lat", "lon"), values)}).to_zarr(
                store, zarr_format=version, encoding={"tas": encoding}
            )
            os.sync()
            output = folder / "mean.npy"
            if title == remote_title:
                with _served(folder) as url:
                    peers = _remote_peers(f"{url}/in.zarr", output, settings)
                    yield measure(title, _race(f"{url}/in.zarr", peers, output, values, in_mean=False), settings)
            else:
                peers = _local_peers(store, version, encoding, values.shape, output, settings)
                yield measure(title, _race(str(store), peers, output, values, in_mean=True), settings)


def _race(store: str, peers: dict[str, list[str]], output: Path, values: np.ndarray, in_mean: bool) -> Race:
    expected = values.mean(0, "f8")
    ours = ["reduce", "mean", f"{store}:tas", "--axes", "time", "-o", str(output)]
    return Race(ours, peers, output, lambda: np.allclose(np.load(output), expected, rtol=1e-4), values.nbytes, in_mean)


def _local_peers(
    store: Path, version: int, encoding: dict, shape: tuple[int, ...], output: Path, settings: Settings
) -> dict[str, list[str]]:
    scripts = {"zarr": ZARR.format(""), "zarrs": ZARR.format(ZARRS), "TensorStore": TENSORSTORE}
    if "shards" not in encoding:
        key, codec = ("c/{}/{}/{}", "zstd") if version == 3 else ("{}.{}.{}", "blosc")
        scripts["chunks by hand"] = BY_HAND.format(shape=shape, chunks=encoding["chunks"], key=key, codec=codec)
    peers = {
        name: python(START + script + END, store / "tas", output, settings.threads) for name, script in scripts.items()
    }
    return peers | {"xarray on Dask": python(XARRAY.format(""), store, output, settings.threads)}


def _remote_peers(url: str, output: Path, settings: Settings) -> dict[str, list[str]]:
    """Waiting takes no core, so Dask may have more threads, or tasks of several chunks that are fetched together."""
    return {
        "xarray on Dask": python(XARRAY.format(""), url, output, settings.threads),
        "xarray on Dask, 32 threads": python(XARRAY.format(""), url, output, 32),
        "xarray on Dask, larger tasks": python(XARRAY.format(", chunks={'time': 40}"), url, output, 8),
    }


@contextmanager
def _served(folder: Path) -> Iterator[str]:
    with subprocess.Popen(python(SERVER, folder, DELAY_S), stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f"http://127.0.0.1:{server.stdout.readline().strip()}"
        finally:
            server.kill()
