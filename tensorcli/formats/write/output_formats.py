"""The formats that can be written. A new one is a row here, and a module with a `FileSink` or a `WholeOutput`."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

from tensorcli.arrays import DType


class OutputFormat(NamedTuple):
    # The first is the usual one.
    endings: tuple[str, ...]
    # The module under `formats.write`, which is imported only on use, and the class in it.
    module: str
    class_name: str
    # Whether that class is a `WholeOutput`, which several jobs can share. Otherwise it is a `FileSink`.
    is_whole_file: bool = False
    is_folder: bool = False
    # Whether each result has a name in it.
    has_members: bool = False
    # Whether `FILE:NAME` may give that name.
    takes_names: bool = False
    # Whether it has groups, attributes, coordinates and chunks.
    has_groups: bool = False
    # Whether it has room for the coordinates and the text of a file that is taken whole.
    has_companions: bool = False
    # Whether it holds variables that keep their inputs' names, as xarray and NetCDF's tools expect.
    has_variables: bool = False
    # Whether a copy of an array keeps that array's name, where any other result has its op's.
    keeps_copied_names: bool = False
    # Whether it names bfloat16 and the float8 types, or stores no types. Any other holds them as float32.
    takes_extension_types: bool = False
    # Whether, though it has no groups, it records a mark for missing cells and the spacing of coordinates.
    is_calibrated: bool = False
    # Those of `--compress`.
    codecs: tuple[str, ...] = ()

    def stored_type(self, dtype: DType) -> DType:
        """The type in which it holds a result, with no change of value."""
        return dtype if self.takes_extension_types else dtype.in_numpy

    def writer(self) -> Any:
        return getattr(import_module(f"{__package__}.{self.module}"), self.class_name)


OUTPUT_FORMATS = {
    "npy": OutputFormat((".npy",), "npy", "NpySink"),
    "npz": OutputFormat(
        (".npz",), "npz", "NpzFile", is_whole_file=True, has_members=True, has_companions=True, codecs=("gzip",)
    ),
    "hdf5": OutputFormat(
        (".h5", ".hdf5"),
        "hdf5.output",
        "Hdf5Sink",
        has_members=True,
        takes_names=True,
        has_groups=True,
        has_companions=True,
        codecs=("gzip", "zstd", "bitshuffle"),
    ),
    # NetCDF's library has no bitshuffle filter.
    "netcdf": OutputFormat(
        (".nc", ".nc4"),
        "netcdf",
        "NetcdfFile",
        is_whole_file=True,
        has_members=True,
        takes_names=True,
        has_groups=True,
        has_companions=True,
        has_variables=True,
        codecs=("gzip", "zstd"),
    ),
    "zarr": OutputFormat(
        (".zarr",),
        "zarr.output",
        "ZarrOutput",
        is_whole_file=True,
        is_folder=True,
        has_members=True,
        takes_names=True,
        has_groups=True,
        has_companions=True,
        has_variables=True,
        codecs=("gzip", "zstd", "bitshuffle"),
    ),
    "safetensors": OutputFormat(
        (".safetensors",),
        "safetensors",
        "SafetensorsFile",
        is_whole_file=True,
        has_members=True,
        takes_names=True,
        has_companions=True,
        keeps_copied_names=True,
        takes_extension_types=True,
    ),
    "csv": OutputFormat((".csv",), "csv", "CsvSink", takes_extension_types=True),
    "png": OutputFormat((".png",), "png", "PngSink", takes_extension_types=True),
    "tiff": OutputFormat((".tif", ".tiff"), "tiff", "TiffSink", is_calibrated=True, codecs=("gzip", "zstd")),
    # No ending chooses the rest. A table is a CSV file with `--labels`, whose columns have the results' names.
    "table": OutputFormat(
        (),
        "labelled_table",
        "LabelledCsv",
        is_whole_file=True,
        has_members=True,
        keeps_copied_names=True,
        takes_extension_types=True,
    ),
    # A .npy that goes to a pipe or a device.
    "stream": OutputFormat((), "npy", "NpyStreamSink"),
    "null": OutputFormat((), "", "", takes_extension_types=True),
}
BY_ENDING = {ending: name for name, row in OUTPUT_FORMATS.items() for ending in row.endings}


def endings_of(is_wanted: Callable[[OutputFormat], object]) -> str:
    """For a message, as in ".h5 or .nc"."""
    *others, last = [row.endings[0] for row in OUTPUT_FORMATS.values() if row.endings and is_wanted(row)]
    return f"{', '.join(others)} or {last}" if others else last
