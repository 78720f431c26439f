import logging
import os
import struct
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tifffile
from formats.read.reading import (
    assert_reads_as,
    assert_refused,
    assert_same,
    assert_survives_mutation,
    load,
    numbered,
    open_descriptors,
    overwrite,
    values,
)
from PIL import Image

import tensorcli
from tensorcli.errors import TensorError
from tensorcli.formats.read import concatenated, list_arrays, open_source, remembering, stacked
from tensorcli.formats.source import Decoding

GREY = {"photometric": "minisblack"}


@pytest.fixture(autouse=True)
def quiet_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def noise(shape, dtype="u2"):
    return np.random.default_rng(0).integers(0, 2 if dtype == "?" else 120, shape).astype(dtype)


def write_each(path, frames, **options):
    with tifffile.TiffWriter(path) as writer:
        for frame in frames:
            writer.write(frame, **options)


def link_after(path, page):
    """Where the offset of the next directory lies."""
    with tifffile.TiffFile(path) as tiff:
        found = tiff.pages[page]
        return found.offset + 2 + 12 * len(found.tags)


@pytest.mark.parametrize("cutting", [{}, {"rowsperstrip": 7}, {"tile": (16, 32)}], ids=str)
@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("u2", {}),
        ("f8", {"byteorder": ">", "bigtiff": True}),
        ("i2", {"compression": "zlib", "predictor": True, "byteorder": ">"}),
        ("u4", {"compression": "zstd", "predictor": True}),
        ("u1", {"compression": "lzw", "predictor": True}),
        ("u2", {"compression": "lzw", "byteorder": ">"}),
        ("f4", {"compression": "zlib", "predictor": True, "byteorder": ">"}),
        ("f2", {"compression": "packbits"}),
        ("i8", {"compression": "lzma"}),
        ("u2", {"compression": "png"}),
        ("f4", {"compression": "lerc"}),
        ("?", {}),
        ("?", {"compression": "zlib"}),
    ],
    ids=str,
)
def test_codecs_and_types(dtype, options, cutting):
    want = noise((2, 3, 37, 45), dtype)
    tifffile.imwrite("a.tif", want, **GREY, **options, **cutting)
    assert_reads_as(open_source("a.tif"), want)


@pytest.mark.parametrize(
    "storage", [{}, {"rowsperstrip": 5, "compression": "zlib", "predictor": True}, {"tile": (16, 16)}]
)
@pytest.mark.parametrize(
    ("shape", "options", "dims"),
    [
        ((4, 20, 30, 3), {"photometric": "rgb"}, (None, "Y", "X", "S")),
        ((4, 3, 20, 30), {"photometric": "rgb", "planarconfig": "separate"}, (None, "S", "Y", "X")),
        ((20, 30, 5), {**GREY, "planarconfig": "contig"}, ("Y", "X", "S")),
        ((2, 1, 5, 20, 30, 1), GREY, (None, None, None, "Y", "X", None)),
        ((6, 1, 30), GREY, (None, "Y", "X")),
        ((2, 5, 2, 20, 30), {"imagej": True, "metadata": {"axes": "TZCYX"}}, tuple("TZCYX")),
        ((2, 5, 20, 30), {"ome": True, "metadata": {"axes": "CZYX"}}, tuple("CZYX")),
        ((5, 20, 30), {"metadata": None}, (None, "Y", "X")),
    ],
    ids=str,
)
def test_shapes_and_names(shape, options, dims, storage):
    want = noise(shape, "u1")
    tifffile.imwrite("a.tif", want, **options, **storage)
    source = open_source("a.tif")
    assert source.dims == dims
    assert_reads_as(source, want)


@pytest.mark.filterwarnings("ignore:.*zero-size")
@pytest.mark.parametrize("shape", [(), (1,), (9,), (0, 4)])
def test_shapes_that_are_no_picture(shape):
    tifffile.imwrite("a.tif", numbered(shape))
    assert_same(load("a.tif"), numbered(shape))


def test_tiles_with_depth():
    want = noise((20, 20, 40))
    tifffile.imwrite("a.tif", want, volumetric=True, tile=(8, 16, 16), compression="zstd")
    assert_reads_as(open_source("a.tif"), want)


@pytest.mark.parametrize(
    ("mode", "compression"), [("1", "group4"), ("L", "tiff_lzw"), ("RGB", "jpeg"), ("RGB", "raw"), ("F", "tiff_lzw")]
)
def test_stacks_from_libtiff(mode, compression):
    if compression == "group4" and tifffile.COMPRESSION.CCITT_T6 not in tifffile.TIFF.DECOMPRESSORS:
        pytest.skip("this tifffile has no fax codecs")
    frames = [Image.fromarray(frame * 2).convert(mode) for frame in noise((3, 40, 50, 3), "u1")]
    frames[0].save("a.tif", save_all=True, append_images=frames[1:], compression=compression, strip_size=1000)
    assert_reads_as(open_source("a.tif"), tifffile.imread("a.tif"))


def test_packed_bits():
    want = noise((6, 8), "u1") % 16
    tifffile.imwrite("a.tif", want[:, ::2] << 4 | want[:, 1::2], metadata=None)
    with tifffile.TiffFile("a.tif", mode="r+") as tiff:
        tiff.pages[0].tags["BitsPerSample"].overwrite(4)
        tiff.pages[0].tags["ImageWidth"].overwrite(8)
    assert_reads_as(open_source("a.tif"), want)


@pytest.mark.parametrize("options", [{}, {"metadata": None}, {"compression": "zlib"}, {"byteorder": ">"}], ids=str)
@pytest.mark.parametrize("dtype", ["u1", "f8"])
def test_pages_written_one_by_one_are_a_stack(dtype, options):
    want = noise((9, 130, 131), dtype)
    for frame in want:
        tifffile.imwrite("a.tif", frame, append=True, **options)
    assert_reads_as(open_source("a.tif"), want)


def test_evenly_spaced_pages_are_mapped_and_others_are_read():
    want = noise((9, 130, 131), "f8")
    write_each("even.tif", want)
    assert "mapped" in open_source("even.tif").storage
    with tifffile.TiffWriter("uneven.tif", byteorder=">") as writer:
        for number, frame in enumerate(want):
            writer.write(frame, metadata={"note": "x" * 40 * number}, rowsperstrip=50)
    assert_reads_as(open_source("even.tif"), want)
    assert_reads_as(open_source("uneven.tif"), want)


def test_each_page_is_read_by_its_own_tags():
    """tifffile looks at pages 0, 1, 7 and the last, and takes the rest to be alike."""
    want = noise((10, 8, 9))
    with tifffile.TiffWriter("codecs.tif") as writer, tifffile.TiffWriter("types.tif") as other:
        for number, frame in enumerate(want):
            odd = {"compression": "zlib", "predictor": True, "rowsperstrip": 3} if number == 4 else {}
            writer.write(frame, metadata=None, **odd)
            other.write(frame.astype("f2" if number == 4 else "u2"), metadata=None)
    assert_reads_as(open_source("codecs.tif"), want)
    assert_refused("types.tif", "2 numeric arrays: series0, series1")
    assert_same(load("types.tif:series1"), want[4].astype("f2"))


@pytest.mark.parametrize("options", [{"imagej": True, "metadata": {"axes": "ZYX"}}, {}])
def test_one_directory_for_all_planes(options):
    want = noise((6, 20, 30))
    tifffile.imwrite("a.tif", want, truncate=True, **options)
    assert_reads_as(open_source("a.tif"), want)
    os.truncate("a.tif", os.path.getsize("a.tif") - 1)
    assert_refused("a.tif", "truncated")


def test_imagej_beyond_4_gb():
    tifffile.imwrite(
        "a.tif", shape=(1100, 2048, 1024), dtype="u2", imagej=True, truncate=True, metadata={"axes": "TYX"}
    )
    overwrite("a.tif", os.path.getsize("a.tif") - 2, b"\x07\x01")
    assert values(open_source("a.tif"), (range(1099, 1100), range(2047, 2048), range(1022, 1024))).tolist() == [
        [[0, 263]]
    ]


def test_imagej_whose_directories_follow_each_plane():
    want = noise((2, 20, 30), "u1")
    first, second = map(Image.fromarray, want)
    description = "ImageJ=1.11a\nimages=2\nslices=2\n"
    first.save("a.tif", save_all=True, append_images=[second], description=description)
    assert_reads_as(open_source("a.tif"), want)


def test_several_series():
    first, second = noise((5, 8, 9)), noise((6, 7), "f4")
    with tifffile.TiffWriter("a.tif", ome=True) as named, tifffile.TiffWriter("b.tif") as unnamed:
        for name, array in ("cells", first), ("flat", second):
            named.write(array, metadata={"Name": name})
            unnamed.write(array)
    assert_refused("a.tif", "2 numeric arrays: cells, flat")
    assert_same(load("a.tif:flat"), second)
    assert_same(load("b.tif:series0"), first)
    assert_refused("b.tif:pages", "differ in shape")


@pytest.mark.parametrize("form", ["ome", "shaped", "plain", "overviews"])
def test_a_pyramid_stands_for_its_full_resolution(form):
    want = noise((2, 64, 96))
    options = {"tile": (16, 16), "compression": "zlib", "metadata": {} if form in ("ome", "shaped") else None}
    with tifffile.TiffWriter("a.tif", ome=form == "ome") as writer:
        writer.write(want, subifds=None if form == "overviews" else 2, **options)
        for step in 2, 4:
            writer.write(want[:, ::step, ::step], subfiletype=1, **options)
    assert_reads_as(open_source("a.tif"), want)
    for entry, step in zip(list_arrays("a.tif"), (1, 2, 4), strict=True):
        assert_same(load(f"a.tif:{entry.name}"), want[:, ::step, ::step])


def write_ome_set(planes):
    """A file for each plane, and in each the description of all."""
    count, length, width = planes.shape
    data = "".join(
        f'<TiffData FirstZ="{z}" PlaneCount="1"><UUID FileName="z{z}.ome.tif">urn:uuid:{z}</UUID></TiffData>'
        for z in range(count)
    )
    for z, plane in enumerate(planes):
        xml = (
            f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{z}">'
            f'<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint16" SizeX="{width}" '
            f'SizeY="{length}" SizeZ="{count}" SizeC="1" SizeT="1">{data}</Pixels></Image></OME>'
        )
        storage = {"byteorder": ">", "compression": "zlib"} if z == 2 else {}
        tifffile.imwrite(f"z{z}.ome.tif", plane, description=xml, metadata=None, **storage)


def test_ome_in_several_files():
    want = noise((5, 8, 9))
    write_ome_set(want)
    before = open_descriptors()
    source = open_source("z1.ome.tif")
    assert source.dims == tuple("ZYX")
    assert sorted(Path(origin.path).name for origin in source.origins) == sorted(os.listdir())
    values(source)
    assert open_descriptors() <= before + 1
    assert_reads_as(source, want)
    os.utime("z3.ome.tif", ns=(0, 0))
    with pytest.raises(TensorError, match=r"z3.ome.tif: the file changed"):
        values(source)
    os.remove("z3.ome.tif")
    assert_refused("z1.ome.tif", r"z3.ome.tif.*z1.ome.tif:pages")
    assert_same(load("z1.ome.tif:pages"), want[1])


def test_a_set_is_not_joined_to_itself():
    want = noise((3, 8, 9))
    write_ome_set(want)
    with pytest.raises(TensorError, match="same files"):
        tensorcli.reduce("z*.ome.tif", "sum", stack=True)
    assert_same(tensorcli.convert("z*.ome.tif", stack=True, dataset="pages"), want)


@pytest.mark.parametrize(
    ("dtype", "text", "nodata"), [("i2", "-9999", -9999), ("f4", "-3.40282346638529e+38", np.finfo("f4").min)]
)
def test_sparse_tiles_and_nodata(dtype, text, nodata):
    tile = noise((16, 16), dtype)
    tile[0, 0] = nodata
    layout = {"shape": (16, 32), "dtype": dtype, "tile": (16, 16), "compression": "zlib"}
    tifffile.imwrite("zeros.tif", iter([tile, None]), **layout)
    tifffile.imwrite("gdal.tif", iter([tile, None]), extratags=[(42113, "s", 0, text)], **layout)
    assert_same(load("zeros.tif"), np.hstack([tile, 0 * tile]))
    stored = np.hstack([tile, np.full_like(tile, nodata)])
    assert_same(load("gdal.tif", decoding=Decoding(raw=True)), stored)
    np.testing.assert_array_equal(load("gdal.tif"), np.where(stored == nodata, np.nan, stored))


def test_only_the_tiles_of_a_box_are_decoded():
    want = noise((2, 32, 32))
    tifffile.imwrite("a.tif", want, tile=(16, 16), compression="zlib")
    with tifffile.TiffFile("a.tif") as tiff:
        overwrite("a.tif", tiff.pages[1].dataoffsets[3] + 20, bytes(20))
    assert_same(values(open_source("a.tif"), (range(2), range(32), range(16))), want[..., :16])
    assert_refused("a.tif", r"tile at byte [\d,]+ cannot be decoded")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metadata": None},
        {"imagej": True},
        {"ome": True},
        {"compression": "lzw"},
        {"tile": (16, 16), "bigtiff": True},
    ],
    ids=str,
)
def test_a_file_cut_anywhere_is_refused_or_whole(options, caplog):
    want = noise((5, 12, 14))
    tifffile.imwrite("a.tif", want, **options)
    whole = os.path.getsize("a.tif")
    for size in range(whole - 1, 3, -37):
        os.truncate("a.tif", size)
        try:
            assert_same(load("a.tif"), want)
        except TensorError as error:
            assert "truncated" in str(error)
        else:
            # Only tags that mean nothing to us are lost.
            assert size > whole - 40
    assert not caplog.records


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"ome": True}], ids=str)
def test_fewer_pages_than_described(options):
    want = noise((5, 12, 14))
    tifffile.imwrite("a.tif", want, compression="zlib", **options)
    overwrite("a.tif", link_after("a.tif", 2), bytes(4))
    assert_refused("a.tif", "do not match its description.*a.tif:pages")
    assert_same(load("a.tif:pages"), want[:3])


def test_a_writer_that_was_stopped_leaves_no_sparse_file():
    def tiles():
        yield from noise((3, 32, 32))
        raise InterruptedError

    layout = {"shape": (64, 64), "dtype": "u2", "tile": (32, 32), "compression": "zlib", "maxworkers": 1}
    with pytest.raises(InterruptedError):
        tifffile.imwrite("stopped.tif", tiles(), **layout)
    assert_refused("stopped.tif", "truncated")
    tifffile.imwrite("blank.tif", iter([b""] * 4), **layout)
    assert_same(load("blank.tif"), np.zeros((64, 64), "u2"))


def test_a_loop_of_pages():
    tifffile.imwrite("a.tif", noise((150, 2, 2)), metadata=None)
    overwrite("a.tif", link_after("a.tif", 149), struct.pack("<I", 8))
    assert_refused("a.tif", "loop")


def test_what_is_not_supported_is_named():
    tifffile.imwrite("complex.tif", noise((4, 5), "c8"))
    assert_refused("complex.tif", "complex data")
    tifffile.imwrite("codec.tif", noise((4, 5)), compression="zlib")
    with tifffile.TiffFile("codec.tif", mode="r+") as tiff:
        tiff.pages[0].tags["Compression"].overwrite(12345)
    assert_refused("codec.tif", "codec 12345, is not supported")


@pytest.mark.parametrize(
    "options", [{"compression": "lzw", "rowsperstrip": 5}, {"imagej": True}, {"ome": True}], ids=str
)
def test_mutations(options, caplog):
    tifffile.imwrite("a.tif", noise((2, 12, 14)), **options)
    assert_survives_mutation("a.tif", [(0, 300), (0, os.path.getsize("a.tif"))], rounds=150)
    assert not caplog.records


def test_a_hosts_own_calls_still_log(caplog):
    tifffile.imwrite("a.tif", noise((4, 5)))
    load("a.tif")
    logging.getLogger("tifffile").warning("the host's")
    assert caplog.messages == ["the host's"]


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_file_that_changes(compression):
    tifffile.imwrite("a.tif", noise((5, 8, 9)), compression=compression)
    source = open_source("a.tif")
    values(source)
    os.truncate("a.tif", 300)
    with pytest.raises(TensorError, match="shrank"):
        values(source)


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_many_frames_hold_few_descriptors(compression, monkeypatch):
    want = noise((60, 8, 9))
    for number, frame in enumerate(want):
        tifffile.imwrite(f"frame_{number}.tif", frame, compression=compression)
    counts = [open_descriptors()]
    real_open = os.open
    monkeypatch.setattr(os, "open", lambda *args: counts.append(open_descriptors()) or real_open(*args))
    assert_same(tensorcli.convert("frame_*.tif", stack=True), want)
    assert max(counts) <= counts[0] + 24


@pytest.mark.parametrize("options", [{"rowsperstrip": 50, "predictor": True}, {"tile": (128, 128)}], ids=str)
def test_a_wrong_checksum(options):
    want = np.random.default_rng(0).poisson(200, (7, 190, 256)).astype("u2")
    tifffile.imwrite("a.tif", want, compression="zlib", **options)
    assert_reads_as(open_source("a.tif"), want)
    with tifffile.TiffFile("a.tif") as tiff:
        page = tiff.pages[0]
        overwrite("a.tif", page.dataoffsets[0] + page.databytecounts[0] - 4, bytes(4))
    assert_refused("a.tif", "cannot be decoded")


def test_joined_frames_may_differ():
    want = noise((7, 30, 40))
    forms = [{}, {}, {"byteorder": ">"}, {"predictor": True}, {"predictor": True}, {"compression": "png"}, {}]
    for number, form in enumerate(forms):
        tifffile.imwrite(f"{number}.tif", want[number], **{"compression": "zlib", **form})
    tifffile.imwrite("stack.tif", want, compression="zlib")

    def frames():
        return [open_source(f"{number}.tif") for number in range(7)]

    assert_reads_as(stacked(frames()), want)
    for axis in 0, 1:
        assert_reads_as(concatenated(frames(), axis), np.concatenate(want, axis))
    assert_reads_as(concatenated([open_source("stack.tif")] * 2, 0), np.concatenate([want, want]))
    joined = stacked(frames())
    os.truncate("1.tif", os.path.getsize("1.tif") - 1)
    with pytest.raises(TensorError, match=r"1.tif: the file shrank"):
        values(joined)
    load("0.tif")
    assert_refused("1.tif", "truncated")
    tifffile.imwrite("1.tif", want[1].view("i2"), compression="zlib")
    assert_reads_as(stacked(frames()), want.astype("i4"))


@pytest.mark.parametrize("options", [{"compression": "lzw"}, {"compression": "packbits"}, {"tile": (64, 64)}], ids=str)
def test_a_short_segment_is_not_padded(options):
    tifffile.imwrite("a.tif", noise((64, 64)), **options)
    with tifffile.TiffFile("a.tif", mode="r+") as tiff:
        sizes = tiff.pages[0].tags["TileByteCounts" if "tile" in options else "StripByteCounts"]
        sizes.overwrite(sizes.value[0] // 2)
    assert_refused("a.tif", "cannot be decoded")


@pytest.mark.parametrize("step", [1, 2])
def test_uncompressed_series_in_subifds(step):
    first = noise((5, 12, 14))
    second = first[:, ::step, ::step] + 1
    with tifffile.TiffWriter("a.tif") as file:
        file.write(first, subifds=1)
        file.write(second, subfiletype=step - 1)
    entries = tensorcli.info("a.tif")
    assert_same(load(f"a.tif:{entries[0].name}"), first)
    assert_same(load(f"a.tif:{entries[1].name}"), second)


def test_a_host_s_logging_cannot_hide_damage():
    tifffile.imwrite("a.tif", noise((2, 5, 12, 14)), compression="zlib")
    overwrite("a.tif", link_after("a.tif", 2), bytes(4))
    logging.disable()
    try:
        assert_refused("a.tif", "do not match its description")
    finally:
        logging.disable(logging.NOTSET)


def test_a_cut_stack_with_one_directory():
    tifffile.imwrite("a.tif", noise((9, 12, 14)), imagej=True, truncate=True)
    os.truncate("a.tif", os.path.getsize("a.tif") - 500)
    assert_refused("a.tif", "truncated: it needs")


def test_many_images_are_parsed_once(monkeypatch):
    with tifffile.TiffWriter("a.ome.tif") as file:
        for number in range(9):
            file.write(np.full((2, 5, 6), number, "u2"))
    monkeypatch.setattr(remembering, "_TICK_NS", -1)
    with mock.patch.object(tifffile, "TiffFile", wraps=tifffile.TiffFile) as opened:
        assert list(tensorcli.reduce("a.ome.tif:*", "max").values()) == list(range(9))
    assert opened.call_count == 1
