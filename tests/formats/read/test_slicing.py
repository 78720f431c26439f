import h5py
import numpy as np
import pytest
from formats.read.reading import assert_reads_as, numbered, save_hdf5, save_npy
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

from tensorcli.errors import TensorError
from tensorcli.formats.read import array_source, concatenated, open_source, sliced

ARRAY = numbered((7, 10, 9))


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    save_npy(folder / "fortran", np.asfortranarray(ARRAY))
    save_hdf5(folder / "chunked", ARRAY, chunks=(2, 4, 3), compression="gzip")
    with (folder / "deflated").open("wb") as file:
        np.savez_compressed(file, np.asfortranarray(ARRAY))
    return folder


@pytest.mark.parametrize("kind", ["fortran", "chunked", "deflated"])
@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(basic_indices(ARRAY.shape, allow_newaxis=True))
def test_matches_numpy(stored, kind, selection):
    selection = selection if isinstance(selection, tuple) else (selection,)
    assert_reads_as(sliced(open_source(str(stored / kind)), selection), np.asarray(ARRAY[selection]), boxes=2)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.slices(40), st.slices(20))
def test_cuts_and_seams_fall_where_the_chunk_or_file_changes(stored, first, second):
    def changes(numbers):
        return sorted({0, len(numbers), *(np.flatnonzero(np.diff(numbers)) + 1).tolist()})

    joined = concatenated([open_source(str(stored / "chunked"))] * 4, 1)
    source = sliced(sliced(joined, (0, first)), (second,))
    files, rows = np.divmod(np.arange(40)[first][second], 10)
    assert list(source.cuts[0]) == changes(files * 3 + rows // 4)
    assert list(source.seams[0]) == changes(files)


def test_names_and_order_carry_over(tmp_path, stored):
    with h5py.File(save_hdf5(tmp_path / "a", ARRAY), "a") as file:
        for axis, name in zip(file["x"].dims, "zyx", strict=True):
            axis.label = name
    assert sliced(open_source(str(tmp_path / "a")), (..., 0, None, slice(2))).dims == ("z", None, "x")
    assert sliced(open_source(str(stored / "fortran")), (slice(None), 0)).order == (1, 0)


def test_a_corner_of_a_vast_array_is_quick(tmp_path):
    source = open_source(save_hdf5(tmp_path / "a", shape=(10**14 + 1,), dtype="u1", chunks=(100,), fillvalue=7))
    assert_reads_as(sliced(sliced(source, (slice(None, None, -2),)), (slice(5),)), np.full(5, 7, "u1"))


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ((0, -11), "index -11 is outside axis 1, of length 10"),
        ((..., slice(0, 1, 0)), "step of 0 on axis 2"),
        ((0, 0, 0, 0), r"4 axes, but shape \(7, 10, 9\)"),
        ((..., ...), "only one"),
        ((None,) * 30, "rank 33"),
    ],
)
def test_errors(selection, message):
    with pytest.raises(TensorError, match=message):
        sliced(array_source(ARRAY, "x"), selection)
