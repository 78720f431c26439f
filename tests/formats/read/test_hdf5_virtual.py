import os
import pickle
import subprocess
import sys
from contextlib import closing

import h5py
import numpy as np
import pytest
from formats.read.reading import (
    assert_reads_as,
    assert_refused,
    assert_same,
    assert_survives_mutation,
    load,
    numbered,
    open_descriptors,
    overwrite,
    random_box,
    save_hdf5,
    values,
)
from h5py import h5d, h5p, h5s, h5t

from tensorcli.arrays import index
from tensorcli.errors import TensorError
from tensorcli.formats.read import list_arrays, open_source, sliced
from tensorcli.formats.read.files import InputFile
from tensorcli.formats.read.hdf5 import mappings, virtual
from tensorcli.formats.read.hdf5.chunked import ChunkedSource
from tensorcli.formats.read.hdf5.links import Navigator

PART = numbered((4, 6))
VIEW = h5py.VirtualSource("part.h5", "x", PART.shape)
UNLIMITED = h5s.UNLIMITED
# Between them, these give every version of object headers, layouts and selections.
FILE_OPTIONS = [{}, {"libver": "v110"}, {"libver": "latest"}, {"userblock_size": 512}]


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_virtual(path, shape, placed, dtype="f4"):
    layout = h5py.VirtualLayout(shape, dtype)
    for place, view in placed:
        layout[place] = view
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("x", layout, fillvalue=None if np.dtype(dtype).kind in "ub" else -1)
    return str(path)


def space_of(shape, *slabs):
    """The union of slabs (start, count, stride, block), or all of the shape."""
    space = h5s.create_simple(shape, (UNLIMITED,) * len(shape)) if shape else h5s.create(h5s.SCALAR)
    for number, slab in enumerate(slabs):
        space.select_hyperslab(*slab, op=h5s.SELECT_OR if number else h5s.SELECT_SET)
    return space


def save_mappings(path, shape, triples, dtype="f4", **file_options):
    """Each triple is the target's space, the source's file and the source's space."""
    properties = h5p.create(h5p.DATASET_CREATE)
    if not np.dtype(dtype).shape:
        properties.set_fill_value(np.full((), -1, dtype))
    for target, name, taken in triples:
        properties.set_virtual(target, os.fsencode(name), b"x", taken)
    with h5py.File(path, "w", **file_options) as file:
        h5d.create(file.id, b"x", h5t.py_create(np.dtype(dtype)), space_of(shape), properties)
    return path


def by_h5py(path):
    with h5py.File(path) as file:
        return file["x"][...]


def part_of(path, *selection):
    return values(sliced(open_source(path), selection))


@pytest.mark.parametrize(
    ("shape", "placed", "dtype"),
    [
        ((10, 6), [(np.s_[:4], VIEW), (np.s_[5:9], VIEW)], "f4"),
        ((3, 4, 6), [(0, VIEW), (2, VIEW)], "f4"),
        ((5, 5), [(np.s_[1:3, 2:], VIEW[::2, 1:4]), (np.s_[:4, 0], VIEW[:, 5])], "f4"),
        ((8, 6), [(np.s_[::2], VIEW), (np.s_[1::2], VIEW)], ">f4"),
        ((24,), [(np.s_[:], VIEW)], "f4"),
        ((4, 6), [(np.s_[:], VIEW)], "i2"),
        ((4, 6), [], "f4"),
    ],
    ids=["gaps", "stacked", "pieces", "interleaved", "reshaped", "converted", "unmapped"],
)
def test_matches_h5py(tmp_path, shape, placed, dtype):
    save_hdf5("part.h5", PART, chunks=(2, 3), compression="gzip")
    source = open_source(save_virtual("a.h5", shape, placed, dtype))
    assert ("parallel" in source.storage) == ((f"{tmp_path}/part.h5", "/x") in source.origins) == bool(placed)
    assert_reads_as(source, by_h5py("a.h5"))


def random_slab(lengths, rng):
    """A regular slab with these numbers of positions, and a shape that holds it."""
    axes = []
    for length in lengths:
        block = rng.choice([each for each in range(1, length + 1) if length % each == 0])
        axes.append((rng.integers(3), length // block, block + rng.choice([0, 0, 1, 3]), block))
    slab = tuple(tuple(map(int, column)) for column in zip(*axes, strict=True))
    return slab, tuple(int(start + count * stride) for start, count, stride, _ in axes)


def mask_of(shape, slabs):
    mask = np.zeros(shape, bool)
    for slab in slabs:
        axes = [
            [start + each * stride + offset for each in range(count) for offset in range(block)]
            for start, count, stride, block in zip(*slab, strict=True)
        ]
        mask[np.ix_(*axes)] = True
    return mask


def random_source_selection(target_lengths, rng):
    """A shape, and slabs in it that hold as many cells as these lengths do."""
    size = int(np.prod(target_lengths))
    lengths = list(target_lengths)
    if rng.random() < 0.6:
        lengths, rest = [], size
        for _ in range(rng.integers(3)):
            lengths.append(int(rng.choice([each for each in range(1, rest + 1) if rest % each == 0])))
            rest //= lengths[-1]
        lengths.append(rest)
    kind = rng.choice(["all", "regular", "scattered"], p=[0.3, 0.5, 0.2])
    if kind == "all":
        return tuple(lengths), []
    slab, shape = random_slab(lengths, rng)
    if kind == "regular" or size > 100:
        return shape, [slab]
    cells = np.transpose(np.unravel_index(rng.choice(np.prod(shape), size, replace=False), shape))
    return shape, [(tuple(cell), *[(1,) * len(shape)] * 3) for cell in cells.tolist()]


@pytest.mark.parametrize("small_limits", [False, True])
@pytest.mark.parametrize("case", range(60))
def test_random_mappings(seed, case, small_limits, monkeypatch):
    if small_limits:
        monkeypatch.setattr(mappings, "_MAX_LISTED_CELLS", 40)
        monkeypatch.setattr(virtual, "_SLACK_BYTES", 0)
        monkeypatch.setattr(virtual, "_STAGING_BYTES", 100)
    rng = np.random.default_rng([seed, case])
    rank = rng.integers(1, 4)
    targets = [
        [random_slab(rng.choice([1, 2, 3, 4, 6], rank), rng) for _ in range(rng.choice([1, 1, 1, 2, 3]))]
        for _ in range(rng.integers(1, 5))
    ]
    shape = tuple(np.max([needed for target in targets for _, needed in target], axis=0).tolist())
    want = np.full(shape, -1, "f4")
    missing = np.zeros(shape, bool)
    triples = []
    for number, target in enumerate(targets):
        slabs = [slab for slab, _ in target]
        mask = mask_of(shape, slabs)
        lengths = np.multiply(slabs[0][1], slabs[0][3]).tolist() if len(slabs) == 1 else [int(mask.sum())]
        source_shape, taken = random_source_selection(lengths, rng)
        stored = numbered(source_shape, rng.choice(["f4", ">f4", "i4", "f8"]))
        stored += 10_000 * number
        save_hdf5(f"{number}.h5", stored, chunks=tuple(min(2, n) for n in source_shape) if number % 2 else None)
        # Assigning through a mask goes in C order, as HDF5 pairs the cells.
        want[mask] = stored[mask_of(source_shape, taken)] if taken else stored.ravel()
        missing[mask] = number == 0
        triples.append((space_of(shape, *slabs), f"{number}.h5", space_of(source_shape, *taken)))
    save_mappings("a.h5", shape, triples, **FILE_OPTIONS[case % len(FILE_OPTIONS)])
    # Where mappings overlap, libhdf5 may leave out the fill.
    assert_same(by_h5py("a.h5")[want >= 0], want[want >= 0])
    assert_reads_as(open_source("a.h5"), want)

    os.remove("0.h5")
    source = open_source("a.h5")
    for _ in range(8):
        box = random_box(shape, rng)
        if missing[index(box)].any():
            with pytest.raises(TensorError, match=r"0\.h5, which is missing"):
                values(source, box)
        else:
            assert_same(values(source, box), want[index(box)])


@pytest.mark.parametrize("case", range(30))
def test_random_unlimited_mappings(seed, case):
    """Writers take turns to supply blocks along an axis, and each of their own axes has stripes too."""
    rng = np.random.default_rng([seed, case])
    writers, block, total, axis, source_axis = (
        int(rng.integers(*ends)) for ends in [(1, 4), (1, 4), (1, 20), (2,), (2,)]
    )

    def on(axis, unlimited, other):
        return (other, unlimited) if axis else (unlimited, other)

    triples = []
    for writer in range(writers):
        owned = sum(position // block % writers == writer for position in range(total))
        step = int(rng.integers(1, 3))
        stored = numbered(on(source_axis, owned * step, 3)) + 1000 * writer
        save_hdf5(f"{writer}.h5", stored, maxshape=(None, None))
        target = on(axis, writer * block, 0), on(axis, UNLIMITED, 1), on(axis, writers * block, 1), on(axis, block, 3)
        taken = (0, 0), on(source_axis, UNLIMITED, 1), on(source_axis, step, 1), on(source_axis, 1, 3)
        triples.append((space_of(on(axis, 0, 4), target), f"{writer}.h5", space_of(stored.shape, taken)))
    save_mappings("a.h5", on(axis, 0, 4), triples, **FILE_OPTIONS[case % len(FILE_OPTIONS)])
    source = open_source("a.h5")
    assert virtual.absent_values(source) is None
    assert source.shape == on(axis, total, 4)
    assert_reads_as(source, by_h5py("a.h5"), boxes=4)


def test_scalars():
    save_hdf5("scalar.h5", np.float32(7))
    save_hdf5("part.h5", PART)
    cell = space_of((4, 6), ((1, 2), (1, 1)))
    assert_reads_as(
        open_source(save_mappings("a.h5", (), [(space_of(()), "scalar.h5", space_of(()))])), np.array(7, "f4")
    )
    assert_same(load(save_mappings("a.h5", (), [(space_of(()), "part.h5", cell)], "f8")), np.array(8.0))
    want = np.where(PART == 8, np.float32(7), np.float32(-1))
    assert_reads_as(open_source(save_mappings("a.h5", (4, 6), [(cell, "scalar.h5", space_of(()))])), want)
    assert_refused(save_mappings("a.h5", (), [(space_of(()), "gone.h5", space_of(()))]), "missing")


def test_array_type():
    dtype = np.dtype(("f4", (6,)))
    with h5py.File("part.h5", "w") as file:
        file.create_dataset("x", (4,), dtype)[...] = PART
    save_mappings("a.h5", (8,), [(space_of((8,), ((1,), (4,), (2,))), "part.h5", space_of((4,)))], dtype)
    assert_reads_as(open_source("a.h5"), by_h5py("a.h5"))
    save_hdf5("part.h5", PART[:, 0])
    assert_refused("a.h5", "cannot be converted")


@pytest.mark.parametrize(
    ("stored_type", "dtype", "fits", "misfit"),
    [
        ("i4", "i2", -32768, 40000),
        ("i1", "u1", 127, -1),
        ("u8", "i8", 2**63 - 1, 2**63),
        ("i8", "u8", 2**63 - 1, -1),
        ("i8", "f8", 2**53, 2**53 + 1),
        ("i8", "f8", -(2**63), 2**63 - 1),
        ("u4", "f4", 2**24, 2**24 + 1),
        ("i4", "f2", 2048, -(2**31)),
        ("f8", "i8", -(2.0**63), 2.0**63),
        ("f4", "i4", 3, 1.5),
        ("f4", "u1", 255, np.nan),
        ("f8", "f4", 0.1, 1e300),
        ("f8", "f2", np.inf, 70000),
        ("u1", "?", 1, 2),
    ],
)
def test_a_value_that_the_type_cannot_hold(stored_type, dtype, fits, misfit):
    save_hdf5("part.h5", np.array([fits, misfit, 0], stored_type))
    save_virtual("a.h5", (3,), [(np.s_[:], h5py.VirtualSource("part.h5", "x", (3,)))], dtype)
    assert_refused("a.h5", "cannot hold the value")
    assert_same(part_of("a.h5", slice(None, None, 2)), np.array([fits, 0], dtype))


def test_missing_short_and_circular_sources(tmp_path):
    save_virtual("a.h5", PART.shape, [(np.s_[:], VIEW)])
    assert_refused("a.h5", r"part\.h5, which is missing")
    assert "which is missing" in virtual.absent_values(open_source("a.h5"))
    (tmp_path / "part.h5").write_bytes(b"anything else")
    assert_refused("a.h5", r"part\.h5: HDF5 cannot read it")
    assert f"{tmp_path}/part.h5" in dict(open_source("a.h5").origins)
    h5py.File("part.h5", "w").close()
    assert_refused("a.h5", r"part\.h5:x, which is missing")
    for shape in (4, 5), (5, 6), (0, 6):
        save_hdf5("part.h5", numbered(shape))
        with pytest.raises(TensorError, match="does not have all the values"):
            part_of("a.h5", 0)
    save_virtual("part.h5", PART.shape, [(row, h5py.VirtualSource("a.h5", "x", PART.shape)[row]) for row in range(4)])
    assert_refused("a.h5", "cycle")


@pytest.mark.parametrize("view", [VIEW, VIEW[:4, :]], ids=["whole", "slab"])
def test_a_slice_needs_only_what_it_covers(view):
    save_hdf5("part.h5", PART[:3])
    save_virtual("a.h5", (9, 6), [(np.s_[:4], view), (np.s_[5:], h5py.VirtualSource("gone.h5", "x", PART.shape))])
    assert_same(part_of("a.h5", slice(3)), PART[:3])
    assert_same(part_of("a.h5", slice(0, 5, 2), 1), np.float32([1, 13, -1]))
    with pytest.raises(TensorError, match=r"of shape \(3, 6\), does not have"):
        part_of("a.h5", slice(4))


def test_nested_data_set_is_not_asked_for_cells_between_those_wanted():
    save_hdf5("part.h5", PART)
    gone = h5py.VirtualSource("gone.h5", "x", (6,))
    save_virtual("inner.h5", (4, 6), [(np.s_[:], VIEW), (2, gone)])
    inner = h5py.VirtualSource("inner.h5", "x", PART.shape)
    assert_same(load(save_virtual("a.h5", (3, 6), [(np.s_[:], inner[[0, 1, 3]])], "f8")), PART[[0, 1, 3]].astype("f8"))
    assert_refused(save_virtual("a.h5", (4, 6), [(np.s_[:], inner)]), r"gone\.h5")
    assert "gone.h5" in virtual.absent_values(open_source("a.h5"))


def save_interleaved(writers):
    taken = space_of((0, 6), ((0, 0), (1, 1), (1, 1), (UNLIMITED, 6)))
    slabs = [((writer, 0), (UNLIMITED, 1), (writers, 1), (1, 6)) for writer in range(writers)]
    return save_mappings("a.h5", (0, 6), [(space_of((0, 6), slab), f"{n}.h5", taken) for n, slab in enumerate(slabs)])


def test_unlimited_mappings_with_a_short_or_missing_source():
    save_interleaved(2)
    assert_refused("a.h5", r"0\.h5, which is missing")
    save_hdf5("0.h5", PART[:1])
    assert_refused("a.h5", r"1\.h5, which is missing")
    save_hdf5("0.h5", PART)
    save_hdf5("1.h5", -PART[:1])
    assert_refused("a.h5", r"1\.h5:/x, of shape \(1, 6\)")
    assert_same(part_of("a.h5", slice(3)), np.stack([PART[0], -PART[0], PART[1]]))
    assert_same(part_of("a.h5", slice(None, None, 2)), PART)


def test_numbered_series():
    target = space_of((0, 6), ((0, 0), (UNLIMITED, 1), (4, 1), (4, 6)))
    save_mappings("a.h5", (0, 6), [(target, "100%%_%b.h5", space_of(PART.shape))])
    assert_refused("a.h5", r"100%_0\.h5, which is missing")
    for number in range(2):
        save_hdf5(f"100%_{number}.h5", PART + number)
    assert_reads_as(open_source("a.h5"), by_h5py("a.h5"))
    save_hdf5("100%_3.h5", PART + 3)
    assert_refused("a.h5", r"100%_2\.h5, which is missing")
    assert_same(part_of("a.h5", slice(12, None)), PART + 3)


def test_many_sources_hold_few_descriptors():
    for number in range(40):
        save_hdf5(f"{number}.h5", PART + number, chunks=(1, 6))
    save_interleaved(40)
    script = (
        "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (16, 16))\n"
        "import tensorcli; print(tensorcli.reduce('a.h5', 'sum'))"
    )
    want = (PART[:, None] + numbered((40, 1))).reshape(160, 6)
    assert float(subprocess.check_output([sys.executable, "-c", script])) == want.sum()
    before = open_descriptors()
    (entry,) = list_arrays("a.h5")
    assert_same(values(entry.source), want)
    assert open_descriptors() <= before + 4


@pytest.mark.parametrize("by_frame", [False, True])
def test_interleaved_frames_share_their_reads(by_frame, monkeypatch):
    frames = numbered((1000, 6))
    placed = []
    for number in range(2):
        view = h5py.VirtualSource(save_hdf5(f"{number}.h5", frames[number::2], chunks=(100, 6)), "x", (500, 6))
        placed += [(2 * row + number, view[row]) for row in range(500)] if by_frame else [(np.s_[number::2], view)]
    boxes, read = [], ChunkedSource.read
    monkeypatch.setattr(ChunkedSource, "read", lambda self, box, threads: boxes.append(box) or read(self, box, threads))
    assert_same(load(save_virtual("a.h5", frames.shape, placed)), frames)
    assert len(boxes) == 2


def test_a_copy_finds_its_sources_from_another_folder(monkeypatch):
    os.mkdir("elsewhere")
    save_hdf5("part.h5", PART)
    copy = pickle.dumps(open_source(save_virtual("elsewhere/a.h5", (24,), [(np.s_[:], VIEW)], "f8")))
    monkeypatch.chdir("/")
    assert_same(values(pickle.loads(copy)), PART.ravel().astype("f8"))


@pytest.mark.parametrize(
    "prefix", ["data/raw", "nowhere::data/raw:data", "${ORIGIN}/raw", "nowhere:${ORIGIN}/../data/raw"]
)
def test_prefix_variables(prefix, monkeypatch):
    os.makedirs("data/raw")
    save_hdf5("data/raw/part.h5", PART)
    save_hdf5("data/part.h5", -PART)
    with h5py.File(save_virtual("data/a.h5", PART.shape, [(np.s_[:], VIEW)]), "a") as file:
        file["link"] = h5py.ExternalLink("/moved/part.h5", "x")
    for variable, obeys, ignores in ("HDF5_VDS_PREFIX", "x", "link"), ("HDF5_EXT_PREFIX", "link", "x"):
        monkeypatch.setenv(variable, prefix)
        assert_same(load(f"data/a.h5:{obeys}"), PART)
        assert_same(load(f"data/a.h5:{ignores}"), -PART)
        monkeypatch.delenv(variable)


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("track_order", [False, True])
def test_shared_names_and_long_headers(libver, track_order):
    with h5py.File("part.h5", "w") as file:
        file["x"], file["y"] = PART, -PART
    layout = h5py.VirtualLayout((6, 4, 6), "f4")
    for place, (name, member) in enumerate([("part.h5", "x"), ("part.h5", "y"), (".", "/a/long/name/of/its/own")] * 2):
        layout[place] = h5py.VirtualSource(name, member, PART.shape)
    with h5py.File("a.h5", "w", libver=libver, track_order=track_order) as file:
        for name in "x", "group/y":
            dataset = file.create_virtual_dataset(name, layout)
            file.require_dataset("a/long/name/of/its/own", PART.shape, "f4", data=2 * PART)
            dataset.attrs.update({f"note{number}": np.arange(100) for number in range(6)})
            dataset.dims[0].label = "frame"
    entries = {entry.name: entry for entry in list_arrays("a.h5")}
    for name in "x", "group/y":
        assert entries[name].dims == ("frame", None, None)
        assert_same(values(entries[name].source), np.stack([PART, -PART, 2 * PART] * 2))


def test_libhdf5_never_decodes_the_mappings():
    """It would take quadratic time over the stripes of an interleave."""
    save_virtual("a.h5", (8, 6), [(np.s_[::2], VIEW)])
    with closing(Navigator()) as navigator:
        top = navigator.open(InputFile.seen("a.h5", os.stat("a.h5"))).top
        dataset = navigator.find(top, "x", "a.h5:x").item
        assert (dataset.is_virtual, dataset.shape, dataset.virtual_sources()) == (True, (8, 6), [])


def test_damaged_layout(tmp_path):
    save_hdf5("part.h5", PART)
    save_virtual("a.h5", PART.shape, [(np.s_[::2], VIEW[:2])])
    original = (tmp_path / "a.h5").read_bytes()
    heap = original.index(b"GCOL")
    # libhdf5 makes no progress over a heap object with the number 0 and the size 0.
    overwrite("a.h5", heap + 16, bytes(16))
    assert "virtual layout" in list_arrays("a.h5")[0].problem
    overwrite("a.h5", 0, original)
    overwrite("a.h5", original.index(b"part.h5"), b"d")
    assert_refused("a.h5", "checksum")
    overwrite("a.h5", 0, original)
    assert_survives_mutation("a.h5", [(heap, 32), (heap, 200)], 60)
