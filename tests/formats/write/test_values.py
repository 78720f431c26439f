"""Each format, read back by its own library."""

import csv
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import h5py
import hdf5plugin  # noqa: F401
import numpy as np
import pytest
from formats.write.driving import assert_same, describe, feed, save
from formats.write.grids import quick, tiled_arrays
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.text import format_numbers
from tensorcli.formats.write import InCOrder, OutputRequest, Outputs, contiguous, ordering, storage
from tensorcli.formats.write.storage import COMPRESSIONS


@settings(quick, max_examples=300)
@given(tiled_arrays(), st.integers(1, 200))
def test_values_come_back_in_c_order_in_bounded_batches(tiled: Any, batch_bytes: int) -> None:
    array, layout = tiled
    result, batches = describe("x", array, **layout), []
    with closing(InCOrder(result, lambda values: batches.append(np.array(values)), batch_bytes=batch_bytes)) as sink:
        feed(sink, [result], [array])
    assert b"".join(batch.tobytes() for batch in batches) == array.tobytes()
    assert all(batch.nbytes <= max(batch_bytes, array.itemsize) for batch in batches)


def test_tiles_in_c_order_need_no_temporary_file() -> None:
    array = np.zeros((1, 3, 8))
    result = describe("x", array, cuts=([0, 1], [0, 1, 2, 3], [0, 5, 8]))
    with mock.patch.object(ordering, "open_scratch", side_effect=AssertionError):
        feed(InCOrder(result, lambda values: None), [result], [array])


@settings(quick, max_examples=200)
@given(tiled_arrays(), st.sampled_from([1, 16, 8192]), st.sampled_from([8, 40, 1 << 20]))
def test_npy(tiled: Any, shortest_run: int, batch_bytes: int) -> None:
    array, layout = tiled
    with (
        TemporaryDirectory() as folder,
        mock.patch.multiple(contiguous, SHORTEST_RUN_BYTES=shortest_run, BATCH_BYTES=batch_bytes),
    ):
        save(f"{folder}/x.npy", array, layout=layout)
        assert_same(np.load(f"{folder}/x.npy"), array)


def test_fortran_order_is_kept(tmp_path: Path) -> None:
    save(tmp_path / "x.npy", np.ones((2, 3)), layout={"order": (1, 0)})
    assert np.load(tmp_path / "x.npy").flags.fnc


@quick
@given(tiled_arrays(), st.sampled_from([None, "gzip"]))
def test_npz(tiled: Any, compress: str | None) -> None:
    array, layout = tiled
    arrays = {"scores": array.astype("f8"), "indices": array}
    with TemporaryDirectory() as folder:
        save(f"{folder}/x.npz", arrays, layout=layout, compress=compress)
        with np.load(f"{folder}/x.npz") as archive:
            assert archive.files == list(arrays)
            for name, expected in arrays.items():
                assert_same(archive[name], expected)


@settings(quick, max_examples=100)
@given(tiled_arrays(), st.sampled_from([None, *COMPRESSIONS]), st.sampled_from([24, 100, 1 << 20]), st.booleans())
def test_hdf5(tiled: Any, compress: str | None, chunk_bytes: int, exists: bool) -> None:
    array, layout = tiled
    arrays = {"mean": array, "std": array.astype("f4")}
    with TemporaryDirectory() as folder, mock.patch.object(storage, "DEFAULT_CHUNK_BYTES", chunk_bytes):
        if exists:
            with h5py.File(f"{folder}/x.h5", "w", userblock_size=512) as file:
                file["kept"] = 7
        save(f"{folder}/x.h5", arrays, layout=layout, compress=compress, threads=2)
        with h5py.File(f"{folder}/x.h5") as file:
            for name, expected in arrays.items():
                assert_same(file[name][()], expected)
            assert not exists or file["kept"][()] == 7


@pytest.mark.parametrize("compress", COMPRESSIONS)
def test_compression_over_many_blocks_and_chunks(tmp_path: Path, compress: str) -> None:
    array = np.random.default_rng(0).integers(0, 16, (1031, 1021), "u2")
    array[:40] = np.random.default_rng(1).integers(0, 1 << 16, (40, 1021))
    save(tmp_path / "x.h5", array, compress=compress, threads=2)
    with h5py.File(tmp_path / "x.h5") as file:
        assert_same(file["sum"][()], array)
    assert (tmp_path / "x.h5").stat().st_size < array.nbytes / 2


@quick
@given(tiled_arrays(max_rank=2, min_length=1))
def test_csv(tiled: Any) -> None:
    array, layout = tiled
    with TemporaryDirectory() as folder:
        save(f"{folder}/x.csv", array, layout=layout)
        rows = list(csv.reader(Path(folder, "x.csv").read_text().splitlines()))
    assert_same(np.array(rows, float), array.astype(float).reshape(len(np.atleast_1d(array)), -1))


def test_csv_drops_axes_of_length_one(tmp_path: Path) -> None:
    save(tmp_path / "x.csv", np.array([[[0.1, np.nan]], [[-np.inf, 2]]], "f4"))
    assert (tmp_path / "x.csv").read_text() == "0.1,nan\n-inf,2.0\n"


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i8", "u8"])
def test_numbers_read_back_exactly(dtype: str) -> None:
    values = np.frombuffer(np.random.default_rng(0).bytes(80_000), dtype)
    parse = float if dtype[0] == "f" else int
    assert_same(np.array(list(map(parse, format_numbers(Strided.of(values)))), dtype), values)


def test_float64_is_written_as_python_writes_it() -> None:
    rng = np.random.default_rng(0)
    groups = [
        np.frombuffer(rng.bytes(400_000), "f8"),
        np.ldexp(1.0, np.arange(-1074, 1024)),
        np.arange(1000).view("f8"),
        rng.integers(2**53, size=5000) / 8,
        np.array([float(f"{digits}e{power}") for digits in (1, -5, 123) for power in range(-324, 309)]),
    ]
    values = np.concatenate(groups)
    assert format_numbers(Strided.of(values)) == list(map(repr, values.tolist()))


@pytest.mark.parametrize(
    "values",
    [
        np.arange(0x7C00, dtype="u2").view("f2"),
        np.ldexp(np.float32(1), np.arange(-149, 128)),
        # The shortest decimal of the first is 7.038531e-26, which float64 takes to a tie that the second wins.
        np.array([0x15AE43FD, 0x15AE43FE], "u4").view("f4"),
    ],
)
def test_short_floats_read_back_through_float64(values: Any) -> None:
    assert_same(np.array(list(map(float, format_numbers(Strided.of(values)))), values.dtype), values)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_short_floats_take_numpys_digits(dtype: str) -> None:
    """A decimal exactly between two floats is passed over, where NumPy would count on ties going to even."""
    drawn = np.frombuffer(np.random.default_rng(1).bytes(80_000), dtype)
    values = np.concatenate([drawn[np.abs(drawn) < (2**11 if dtype == "f2" else 2**24)], np.array([0.1, 1e-7], dtype)])

    def digits(text: str) -> int:
        return len(text.partition("e")[0].replace(".", "").strip("-0"))

    assert list(map(digits, format_numbers(Strided.of(values)))) == [digits(str(value)) for value in values]


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        (np.array([3, 7], "u1"), [3, 7]),
        (np.array([True, True]), [255, 255]),
        (np.array([-128, -77, 127], "i1"), [0, 51, 255]),
        (np.array([2**62, 2**62 + 1, 2**62 + 5]), [0, 51, 255]),
        (np.array([-(2**63), 2**63 - 1]), [0, 255]),
        (np.array([np.nan, -np.inf, np.inf, 1, 2, 6], "f2"), [0, 0, 255, 0, 51, 255]),
        (np.array([-1.7e308, 1.7e308]), [0, 255]),
        (np.array([0, 5e-324]), [0, 255]),
        (np.array([4, 4, np.nan, np.inf]), [128, 128, 0, 255]),
        (np.array([np.nan]), [0]),
    ],
)
@pytest.mark.filterwarnings("error")
def test_png_levels(tmp_path: Path, values: Any, levels: list[int]) -> None:
    save(tmp_path / "x.png", values[None])
    with Image.open(tmp_path / "x.png") as picture:
        assert np.asarray(picture).tolist() == [levels]


@pytest.mark.parametrize("shape", [(400, 300, 3), (1, 400, 300, 3), (400, 300, 1)])
def test_png_shapes(tmp_path: Path, shape: tuple[int, ...]) -> None:
    array = np.random.default_rng(0).integers(0, 256, shape, "u1")
    save(tmp_path / "x.png", array, layout={"cuts": [sorted({0, length // 2, length}) for length in shape]})
    with Image.open(tmp_path / "x.png") as picture:
        assert_same(picture, array.squeeze())


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [
        ("x.csv", (2, 2, 2), "at most two axes"),
        ("x.png", (5,), "needs shape"),
        ("x.png", (2, 2, 4), "needs shape"),
        ("x.png", (0, 2), "holds 1 to"),
        ("x.png", (9000, 9000), "holds 1 to"),
        *((f"new/x.{extension}", (1 << 25, 1 << 25), "MiB free") for extension in ("npy", "npz", "h5", "csv")),
    ],
)
def test_results_that_do_not_fit_are_refused(tmp_path: Path, name: str, shape: tuple[int, ...], message: str) -> None:
    result = describe("sum", np.broadcast_to(np.float32(0), shape))
    with (
        closing(Outputs(str(tmp_path / name), [OutputRequest("in", ["sum"], [])])) as outputs,
        pytest.raises(TensorError, match=f"{name}: .*{message}"),
    ):
        outputs.open_sink(0, [result])
    assert not list(tmp_path.iterdir())
