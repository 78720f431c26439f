import os

import numpy as np
import pytest
from formats.read.reading import assert_reads_as, assert_same, numbered, open_descriptors, save_hdf5, save_npy, values

from tensorcli.errors import TensorError
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.read import array_source, concatenated, open_source, sliced, spooled, stacked
from tensorcli.formats.source import Decoding


def in_memory(*arrays):
    return [array_source(array, f"part{number}") for number, array in enumerate(arrays)]


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_mixed_formats_and_types(tmp_path, axis):
    lengths = {"u1": 3, ">i2": 0, "f2": 5, "i1": 4}
    arrays = [np.moveaxis(numbered((length, 4, 5), dtype), 0, axis) for dtype, length in lengths.items()]
    np.savez_compressed(tmp_path / "d.npz", arrays[3])
    paths = [save_npy(tmp_path / "a", np.asfortranarray(arrays[0])), save_npy(tmp_path / "b", arrays[1])]
    paths += [save_hdf5(tmp_path / "c", arrays[2], chunks=(2, 2, 2)), f"{tmp_path}/d.npz"]
    source = concatenated([open_source(path) for path in paths], axis)
    assert list(source.seams[axis % 3]) == [0, 3, 8, 12]
    assert list(source.cuts[axis]) == [0, 1, 2, 3, 5, 7, 8, 9, 10, 11, 12]
    assert [origin.path for origin in source.origins] == paths
    assert_reads_as(source, np.concatenate(arrays, axis), boxes=30)


@pytest.mark.parametrize("shape", [(), (0,), (3, 4)])
def test_stacked(shape):
    arrays = [np.asarray(numbered(shape) + number) for number in range(3)]
    assert_reads_as(stacked(in_memory(*arrays)), np.stack(arrays))


def test_a_box_inside_one_part_is_not_copied():
    arrays = [numbered((3, 4)), numbered((3, 4))]
    assert np.shares_memory(concatenated(in_memory(*arrays), 0).read((range(3, 5), range(4)), 1), arrays[1])


@pytest.mark.parametrize("inexact", [np.int64(2**53 + 1), np.int64(2**63 - 1), np.uint64(2**64 - 1)])
def test_promotion_never_rounds(inexact):
    exact = in_memory(np.array([-(2**63), 2**60]), np.array([2**63], "u8"))
    assert_same(values(concatenated(exact, 0)), np.array([-(2.0**63), 2.0**60, 2.0**63]))
    with pytest.raises(TensorError, match=f"part1: float64 cannot hold the {inexact.dtype} {inexact}"):
        values(concatenated(in_memory(np.ones(1, "f4"), inexact[None]), 0))


def test_each_file_is_decoded_by_its_own_attributes(tmp_path):
    paths = [
        save_hdf5(tmp_path / name, np.array([2, -9], "i2"), {"scale_factor": scale, "_FillValue": np.int16(-9)})
        for name, scale in [("a", 0.5), ("b", 2.0)]
    ]
    source = concatenated([open_source(path) for path in paths], 0)
    assert source.marks_missing
    assert_same(values(source), np.array([1, np.nan, 4, np.nan]))


def test_mismatches_show_both_sides():
    parts = in_memory(np.zeros((2, 3)), np.zeros((2, 4)))
    for join in (stacked, lambda sources: concatenated(sources, 0)):
        with pytest.raises(TensorError, match=r"part0, of shape \(2, 3\), and part1, of shape \(2, 4\)"):
            join(parts)
    with pytest.raises(TensorError, match="no axis 2"):
        concatenated(parts, 2)
    parts[0].metadata, parts[1].metadata = Metadata(("y", None)), Metadata((None, "x"))
    assert concatenated(parts, 1).dims == ("y", "x")
    parts[1].metadata = Metadata(("x", "y"))
    with pytest.raises(TensorError, match=r"\(y, -\).*\(x, y\)"):
        concatenated(parts, 1)


def test_many_files_hold_few_descriptors(tmp_path):
    array, before = numbered((300, 4)), open_descriptors()
    source = stacked([open_source(save_npy(tmp_path / str(number), row)) for number, row in enumerate(array)])
    assert open_descriptors() <= before
    for box in [(range(300), range(4)), *((range(row, row + 1), range(4)) for row in range(300))]:
        assert_same(values(source, box), array[box[0]])
        assert open_descriptors() <= before + 16
    source.close()
    assert open_descriptors() <= before
    os.truncate(tmp_path / "200", 130)
    with pytest.raises(TensorError, match="200: the file shrank"):
        values(source)


def test_units_survive_a_join_that_is_read_as_a_stream(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", np.arange(3.0))
    paths = [f"{tmp_path}/a.npz", save_hdf5(tmp_path / "b", np.arange(4.0), {"units": "K"})]
    joined = concatenated([open_source(path) for path in paths], 0)
    assert joined.forward_only
    for source in sliced(joined, (slice(1, 6),)), sliced(joined, (slice(None, None, -1),)), spooled(joined):
        assert source.metadata.units == "K"


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_a_plain_value_is_not_taken_for_the_missing_cell_of_another_part(dtype):
    masked = np.ma.array([2**60 + 1, 0], dtype, mask=[False, True])
    marked = array_source(masked, "marked", Decoding(exact_integers=True))
    marker = values(marked)[1]
    plain = array_source(np.array([7, marker], dtype), "plain")
    joined = concatenated([marked, plain], 0)
    assert joined.has_missing_marker
    assert joined.read((range(3),), 1).numpy().tolist() == [2**60 + 1, marker, 7]
    with pytest.raises(TensorError, match=f"plain: it holds {marker}, which is reserved"):
        values(joined)
