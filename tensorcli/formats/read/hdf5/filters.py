"""A data set's filter pipeline: its names, and whether libhdf5 can run it."""

from typing import NamedTuple

import h5py

from tensorcli.errors import TensorError
from tensorcli.formats.read.hdf5.links import text
from tensorcli.formats.read.hdf5.objects import Dataset

# Numbers from The HDF Group's register of filters.
_NAMES = {
    1: "gzip",
    2: "shuffle",
    3: "fletcher32",
    4: "szip",
    5: "nbit",
    6: "scaleoffset",
    305: "lzo",
    307: "bzip2",
    32000: "lzf",
    32001: "blosc",
    32004: "lz4",
    32008: "bitshuffle",
    32013: "zfp",
    32015: "zstd",
    32026: "blosc2",
}
_BUILT_IN = {"gzip", "shuffle", "fletcher32", "szip", "nbit", "scaleoffset", "lzf"}
# The position of the bitshuffle option that selects a compressor, and what its values mean. 0 is no compressor.
BITSHUFFLE_COMPRESSOR = 4
BITSHUFFLE_COMPRESSORS = {2: "lz4", 3: "zstd"}


class Filter(NamedTuple):
    number: int
    name: str
    options: tuple[int, ...]

    @property
    def registered_name(self) -> str | None:
        """The name that goes with its number; `name` may be whatever the file says."""
        return _NAMES.get(self.number)

    def option(self, position: int) -> int:
        return self.options[position] if position < len(self.options) else 0


def pipeline(dataset: h5py.Dataset) -> list[Filter]:
    """A data set's filters, in the order in which they were applied."""
    properties = dataset.properties if isinstance(dataset, Dataset) else dataset.id.get_create_plist()
    listed = map(properties.get_filter, range(properties.get_nfilters()))
    return [
        Filter(number, _NAMES.get(number) or text(name).split(";")[0] or f"filter {number}", options)
        for number, _, options, name in listed
    ]


def describe(filters: list[Filter]) -> str:
    names = []
    for each in filters:
        names.append(each.name)
        if each.name == "bitshuffle" and each.option(BITSHUFFLE_COMPRESSOR) in BITSHUFFLE_COMPRESSORS:
            names.append(BITSHUFFLE_COMPRESSORS[each.option(BITSHUFFLE_COMPRESSOR)])
    return "+".join(names)


def need_plugins(filters: list[Filter]) -> bool:
    return any(each.registered_name not in _BUILT_IN for each in filters)


def load_plugins() -> None:
    import hdf5plugin  # noqa: F401


def check_available(filters: list[Filter], label: str) -> None:
    if need_plugins(filters):
        load_plugins()
    for each in filters:
        if not h5py.h5z.filter_avail(each.number):
            raise TensorError(
                f"{label}: the HDF5 filter {each.name} (number {each.number}) is not available. "
                "Set HDF5_PLUGIN_PATH to a folder that holds it, or rewrite the file with gzip"
            )
