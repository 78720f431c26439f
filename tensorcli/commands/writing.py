"""The options that say where results go and in what form. In Python they are keywords beside a command's own."""

import os
from dataclasses import dataclass
from typing import Annotated, Any

from tensorcli import options
from tensorcli.commands.declarations import Completion, Flag, Option
from tensorcli.errors import TensorError


@dataclass(kw_only=True, init=False, eq=False, repr=False)
class Writing:
    """Its fields are declared as a command's are."""

    output: Annotated[
        str | None,
        Option(
            "OUT",
            "Write to .npy, .npz, .h5[:NAME], .nc, .zarr, .tif, .safetensors, .csv, .png, or - for a .npy stream; "
            "{stem}, {name} and {op} are filled in. A table goes to .csv only. Default: print.",
            ("-o", "--output"),
            completion=Completion.FILES,
            only_once=True,
        ),
    ] = None
    compress: Annotated[
        str | None,
        Option("CODEC", "gzip, zstd or bitshuffle, or with a level, as in gzip:6.", completion=Completion.CODECS),
    ] = None
    chunks: Annotated[
        Any,
        Option(
            "LENGTHS",
            "The chunks in .h5, .nc or .zarr, as in time=-1,lat=16 or 1,512,512.",
            is_list=True,
            takes_assignments=True,
        ),
    ] = None
    value_range: Annotated[
        Any,
        Option(
            "A:B",
            "The values that are black and white in a .png. Default: the 0.1 and 99.9 percentiles.",
            ("--range",),
            only_once=True,
        ),
    ] = None
    log: Annotated[bool, Flag("Scale a .png, or a histogram's bars, logarithmically.")] = False
    labels: Annotated[bool, Flag("In .csv or a pipe, give each cell a row that starts with its coordinates.")] = False
    force: Annotated[bool, Flag("Allow replacing an input, or an HDF5 data set that another program wrote.")] = False

    @property
    def is_picture(self) -> bool:
        return self.output is not None and self.output.lower().endswith(".png")

    def refuse_unused(self) -> None:
        """For a command whose results are arrays: the options of a file or a picture are errors without one."""
        value_range = options.value_range(self.value_range, "--range")
        if (value_range or self.log) and not self.is_picture and self.output != os.devnull:
            option = "--range" if value_range else "--log"
            raise TensorError(f"{option} scales a picture; give -o with a .png name, or change the values with --expr")
        for option, value in ("--compress", self.compress), ("--chunks", self.chunks):
            if value is not None and self.output is None:
                raise TensorError(f"{option} needs a file to write; add -o with a .h5 or .nc name")
