"""`calc`."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Annotated, Any

from tensorcli.commands.convert import Convert
from tensorcli.commands.declarations import Argument, Completion, Option
from tensorcli.formats.read import split_spec
from tensorcli.formats.source import Source

if TYPE_CHECKING:
    from tensorcli.inputs.date_keys import DateKey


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
        "'x - c' tas.nc --let c=normal.nc --group-by time.month",
        "'where(x > 0, log(x), nan)' counts.npy -o logs.npy",
    )

    # An explicit field keeps it from inheriting the option's default.
    expr: Annotated[str, Argument("EXPR", is_expression=True)] = field()
    _: KW_ONLY
    group_by: Annotated[
        Any,
        Option(
            "KEY",
            "Look up arrays of groups, as reduce gives, by time.month and so on, or by labels.",
            completion=Completion.INPUTS,
            only_once=True,
        ),
    ] = None

    def given_groups(self) -> Any:
        return self.group_by

    def looks_up_groups(self) -> bool:
        return True

    def date_key(self) -> DateKey | None:
        if self.group_by is None:
            return None
        from tensorcli.inputs.date_keys import grouping_key

        return grouping_key(self.group_by)

    def advice(self, sources: Sequence[Source], plan: Any) -> Iterator[str]:
        from tensorcli.inputs.date_keys import PARTS

        dims = sources[0].dims
        if self.group_by is None and "time" in dims:
            for part in set(PARTS).intersection(dims):
                yield f"the result has both time and {part}; to look each step up, add --group-by time.{part}"

    def typing_slip(self, has_output: bool) -> str | None:
        path = split_spec(self.expr)[0]
        if "." in path and os.path.isfile(path):
            return f"the expression comes first, as in calc 'x + 1' {self.expr}."
        return super().typing_slip(has_output)
