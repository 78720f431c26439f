"""`convert`."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Annotated, Any, ClassVar

from tensorcli import options
from tensorcli.arrays import Array, DType
from tensorcli.commands.base import ArrayCommand
from tensorcli.commands.declarations import Argument, Data, Flag, axes_option
from tensorcli.formats.metadata import Metadata, has_scaling
from tensorcli.formats.read import split_spec
from tensorcli.formats.read.views import transposed
from tensorcli.formats.source import Source
from tensorcli.inputs.naming import Input, matches
from tensorcli.ops.elementwise import plan_convert
from tensorcli.run.plan import Plan
from tensorcli.urls import is_url


@dataclass(eq=False, repr=False)
class Convert(ArrayCommand[Array]):
    """Copy, slice, join or print arrays, in any format.

    An input is FILE, FILE:NAME, or - for a .npy stream. Into .nc, .h5, .npz, .zarr or .safetensors, a FILE of several
    arrays is copied whole.
    """

    name = "convert"
    examples: ClassVar[tuple[str, ...]] = (
        "scan.h5 --slice '::10, 16:48' --dtype float32 -o part.npy",
        "'shard_*.npy' --concat 0 -o all.h5:images --compress zstd",
        "scan.h5 --slice '0, :4, :4'",
        "era5.nc --chunks time=-1,lat=8,lon=8 -o series.nc",
    )

    data: Annotated[Input, Data(), Argument("INPUT...")]
    _: KW_ONLY
    transpose: Annotated[
        options.Axes | None, axes_option("The result's axes, in order; ... stands for those that are left out.")
    ] = None
    saturate: Annotated[bool, Flag("Clamp values to the range of --dtype.")] = False

    def arranged(self, data: Source) -> Source:
        if self.transpose is None or not options.items(self.transpose):
            return data
        return transposed(data, options.permutation(self.transpose, data.dims, data.label))

    def plan(self, sources: Sequence[Source], dtype: DType | None, memory: int) -> Plan:
        [data] = sources
        # Without C order a transposed .npy file would hold the same bytes, under a header that says Fortran order.
        in_c_order = self.transpose is not None
        return plan_convert(
            data, dtype=dtype or data.dtype, saturates=self.saturate, in_c_order=in_c_order, memory=memory
        )

    def describe(self, sources: Sequence[Source], plan: Plan) -> Sequence[Metadata]:
        from tensorcli.ops import describing

        [data] = sources
        [result] = plan.results
        changes_type = result.dtype != data.dtype
        return [describing.copied(data.metadata, result, has_missing=data.marks_missing, changes_type=changes_type)]

    def for_array(self, stored: Source, dims: Collection[str | None], is_whole_file: bool) -> ArrayCommand[Any]:
        """A float type for a whole file is meant for its measurements, and would round dates and identifiers."""
        command = super().for_array(stored, dims, is_whole_file)
        dtype = options.dtype(command.dtype)
        is_scaled = has_scaling(stored.metadata.attributes)
        is_exact = (stored.dtype.kind != "f" and not is_scaled) or " since " in stored.metadata.units
        return replace(command, dtype=None) if is_whole_file and dtype and dtype.kind == "f" and is_exact else command

    def is_copy(self) -> bool:
        return True

    def ignored_options(self) -> Iterator[tuple[str, str]]:
        yield from super().ignored_options()
        if self.saturate and self.dtype is None:
            yield "--saturate", "without --dtype every value fits"

    def typing_slip(self, has_output: bool) -> str | None:
        # As a batch, `convert IN OUT` would print all of IN before it found OUT missing.
        if len(self.data) == 2 and not has_output and _is_new_file(self.data[1]):
            return f"{self.data[1]}: no such file. If it is the output, write -o {self.data[1]}"
        return None


def _is_new_file(spec: str) -> bool:
    return spec != "-" and not is_url(spec) and matches(spec) == [spec] and not os.path.lexists(split_spec(spec)[0])
