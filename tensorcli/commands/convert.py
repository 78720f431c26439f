"""`convert`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from tensorcli.arrays import Array, DType
from tensorcli.commands.base import ArrayCommand
from tensorcli.commands.declarations import Argument, Data
from tensorcli.formats.read import split_spec
from tensorcli.formats.source import Source
from tensorcli.inputs.naming import Input, matches
from tensorcli.ops.elementwise import plan_convert
from tensorcli.run.plan import Plan


@dataclass(eq=False, repr=False)
class Convert(ArrayCommand[Array]):
    """Copy, slice, join or print arrays, in any format.

    An input is FILE, FILE:NAME, or - for a .npy stream.
    """

    name = "convert"
    examples = (
        "scan.h5 --slice '::10, 16:48' --dtype float32 -o part.npy",
        "'shard_*.npy' --concat 0 -o all.h5:images --compress zstd",
        "scan.h5 --slice '0, :4, :4'",
    )

    data: Annotated[Input, Data(), Argument("INPUT...")]

    def plan(self, sources: Sequence[Source], dtype: DType | None, memory: int) -> Plan:
        [data] = sources
        return plan_convert(data, dtype=dtype or data.dtype, memory=memory)

    def typing_slip(self, has_output: bool) -> str | None:
        # As a batch, `convert IN OUT` would print all of IN before it found OUT missing.
        if len(self.data) == 2 and not has_output and _is_new_file(self.data[1]):
            return f"{self.data[1]}: no such file. If it is the output, write -o {self.data[1]}"
        return None


def _is_new_file(spec: str) -> bool:
    return spec != "-" and matches(spec) == [spec] and not os.path.lexists(split_spec(spec)[0])
