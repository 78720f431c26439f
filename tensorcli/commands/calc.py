"""`calc`."""

import os
from dataclasses import dataclass, field
from typing import Annotated

from tensorcli.commands.convert import Convert
from tensorcli.commands.declarations import Argument
from tensorcli.formats.read import split_spec


@dataclass(eq=False, repr=False)
class Calc(Convert):
    """Compute an expression of arrays, cell by cell.

    x is the input. Other names are those of --let, and of the arrays and coordinates in the input's file. Operators are
    Python's, and functions have NumPy's names: sqrt, log, where, clip and so on.
    """

    name = "calc"
    examples = (
        "'x - dark' scan.h5 --let dark=dark.npy -o corrected.h5",
        "'hypot(u10, v10)' era5.nc -o speed.nc",
        "'x - 273.15' era5.nc:t2m --sel time=2001 -o celsius.nc",
        "'where(x > 0, log(x), nan)' counts.npy -o logs.npy",
    )

    # An explicit field keeps it from inheriting the option's default.
    expr: Annotated[str, Argument("EXPR", is_expression=True)] = field()

    def typing_slip(self, has_output: bool) -> str | None:
        path = split_spec(self.expr)[0]
        if "." in path and os.path.isfile(path):
            return f"the expression comes first, as in calc 'x + 1' {self.expr}."
        return super().typing_slip(has_output)
