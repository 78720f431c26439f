"""NeXus files, written with h5py: the array that they stand for, and their detectors' masks."""

import h5py
import numpy as np
import pytest
from cli.running import refusal, succeeds
from formats.read.reading import assert_refused, assert_same, load, numbered

from tensorcli.formats.source import Decoding

FRAMES = numbered((4, 3, 4), "u4")
# Bits from 16 on describe a pixel without ruling it out.
MASK = np.array([[1, 0, 0, 0], [0, 1 << 15, 1 << 16, 0], [0, 0, 0, 1 << 31]], "u4")
MASKED = np.where(MASK & 0xFFFF, np.nan, FRAMES)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def group(parent, name, nx_class, **attributes):
    made = parent.create_group(name)
    made.attrs.update(NX_class=np.bytes_(nx_class), **attributes)
    return made


def save_nexus(**detectors):
    """Each keyword is a detector with its members."""
    with h5py.File("in.nxs", "w") as file:
        file.attrs["default"] = "entry"
        entry = group(file, "entry", "NXentry", default="plot")
        group(entry, "plot", "NXdata", signal="counts").update(counts=FRAMES, errors=FRAMES + 1)
        instrument = group(entry, "instrument", "NXinstrument")
        for name, members in detectors.items():
            group(instrument, name, "NXdetector").update(members)


def save_eiger(name="run"):
    """A master file that links to two files of frames."""
    with h5py.File(f"{name}_master.h5", "w") as master:
        entry = group(master, "entry", "NXentry")
        data = group(entry, "data", "NXdata")
        detector = group(group(entry, "instrument", "NXinstrument"), "detector", "NXdetector")
        detector.update({"detectorSpecific/pixel_mask": MASK, "detectorSpecific/flatfield": np.full((3, 4), 2.0)})
        for number, frames in enumerate(np.split(FRAMES, 2), 1):
            with h5py.File(f"{name}_data_{number:06}.h5", "w") as file:
                file.create_dataset("entry/data/data", data=frames, chunks=(1, 3, 4), compression="gzip")
            data[f"data_{number:06}"] = h5py.ExternalLink(f"{name}_data_{number:06}.h5", "/entry/data/data")


@pytest.mark.parametrize("spec", ["in.nxs", "in.nxs:entry", "in.nxs:entry/plot"])
def test_default_and_signal_lead_to_the_array(spec):
    save_nexus()
    assert_same(load(spec), FRAMES)


@pytest.mark.parametrize("default", ["absent", "."])
def test_a_default_that_leads_nowhere_is_passed_over(default):
    save_nexus()
    with h5py.File("in.nxs", "a") as file:
        file.attrs["default"] = default
    assert_refused("in.nxs", "holds 2 numeric arrays")


@pytest.mark.parametrize("name", ["pixel_mask", "pixel_mask_2", "detectorSpecific/pixel_mask"])
def test_the_low_bits_of_a_mask_mark_the_frames_alone(name):
    save_nexus(detector={name: MASK})
    assert_same(load("in.nxs"), MASKED)
    assert_same(load("in.nxs", decoding=Decoding(raw=True)), FRAMES)
    assert_same(load("in.nxs:entry/plot/errors"), FRAMES + 1)


def test_several_masks_add_up():
    save_nexus(detector={"pixel_mask": MASK, "pixel_mask_2": MASK[::-1]})
    assert_same(load("in.nxs"), np.where(MASK[::-1] & 0xFFFF, np.nan, MASKED))


def test_a_mask_of_another_shape_is_passed_over():
    save_nexus(detector={"pixel_mask": MASK.T})
    assert_same(load("in.nxs"), FRAMES)


def test_the_detector_that_holds_the_frames_gives_the_mask():
    save_nexus(near={"pixel_mask": MASK}, far={"pixel_mask": MASK[::-1]})
    assert_refused("in.nxs", "the masks of several detectors fit it")
    with h5py.File("in.nxs", "a") as file:
        file["entry/instrument/near/data"] = file["entry/plot/counts"]
    assert_same(load("in.nxs"), MASKED)


def test_a_copy_of_the_whole_file_keeps_the_stored_values():
    save_nexus(detector={"pixel_mask": MASK})
    succeeds("convert in.nxs -o copy.h5")
    with h5py.File("copy.h5") as file:
        assert_same(file["entry/plot/counts"][...], FRAMES)
    succeeds("compare in.nxs copy.h5")


def test_linked_frames_take_the_masters_mask_and_arrays():
    save_eiger()
    frames = "'run_master.h5:entry/data/data_*' --concat 0"
    succeeds(f"reduce max {frames} --axes 0 --missing 47 --expr 'x * flatfield' -o out.npy")
    assert_same(np.load("out.npy"), np.where(MASKED == 47, 0, MASKED).max(0) * 2)
    assert "is no uint32 value" in refusal(f"reduce max {frames} --missing -1")


def test_several_masters_may_repeat_an_array():
    save_eiger("a")
    save_eiger("b")
    succeeds("calc 'x * flatfield' ?_master.h5:entry/data/data_* --concat 0 -o out.npy")
    assert_same(np.load("out.npy"), np.concatenate([MASKED, MASKED]) * 2)
