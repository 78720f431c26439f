"""The options that only the command line has: where results go, and what is said about the run."""

import sys
from dataclasses import dataclass
from typing import Annotated

from tensorcli.commands.declarations import Completion, Flag, Option


@dataclass(kw_only=True, eq=False, repr=False)
class Reporting:
    """Its fields are declared as a command's are."""

    output: Annotated[
        str | None,
        Option(
            "OUT",
            "Write to .npy, .npz, .h5[:NAME], .nc, .zarr, .safetensors, .csv, .png, or - for a .npy stream; "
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
        str | None,
        Option(
            "LENGTHS",
            "The chunks in .h5, .nc or .zarr, as in time=-1,lat=16 or 1,512,512.",
            is_list=True,
            takes_assignments=True,
        ),
    ] = None
    value_range: Annotated[
        str | None,
        Option(
            "A:B",
            "The values that are black and white in a .png. Default: the 0.1 and 99.9 percentiles.",
            ("--range",),
            only_once=True,
        ),
    ] = None
    log: Annotated[bool, Flag("Scale a .png, or a histogram's bars, logarithmically.")] = False
    labels: Annotated[bool, Flag("In .csv or a pipe, give each cell a row that starts with its coordinates.")] = False
    explain: Annotated[bool, Flag("Show the plan and read no data.")] = False
    time: Annotated[bool, Flag("Show on stderr where the time went.")] = False
    bench: Annotated[bool, Flag("Time repeated runs against this machine's limits.")] = False
    repeat: Annotated[str | None, Option("N", "Number of timed runs; implies --bench.")] = None
    json: Annotated[bool, Flag("Print one JSON object a line.")] = False
    force: Annotated[bool, Flag("Allow replacing an input, or an HDF5 data set that another program wrote.")] = False
    quiet: Annotated[bool, Flag("Show no progress or summary.", ("-q", "--quiet"))] = False

    @property
    def shows_previews(self) -> bool:
        """Whether the results are drawn on a terminal."""
        return self.output is None and sys.stdout.isatty() and not (self.json or self.explain)

    @property
    def benchmarks(self) -> bool:
        return self.bench or self.repeat is not None
