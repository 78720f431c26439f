import os
from typing import Any

import click

from tensorcli.cli import specs
from tensorcli.cli.batch import run_batch
from tensorcli.cli.parsing import with_examples
from tensorcli.cli.shared import common_options, inputs_argument
from tensorcli.formats.read import split_spec


def _is_new_file(spec: str) -> bool:
    return spec != "-" and specs.expanded([spec]) == [spec] and not os.path.lexists(split_spec(spec)[0])


@with_examples(
    "convert",
    "scan.h5 --slice '::10, 16:48' --dtype float32 -o part.npy",
    "shard_*.npy --concat 0 -o all.h5:images --compress zstd",
    "scan.h5 --slice '0, :4, :4'",
)
@inputs_argument
@common_options()
def command(inputs: tuple[str, ...], **given: Any) -> int:
    """Copy, slice, join or print arrays, in any format.

    INPUT is FILE, FILE:NAME, or - for a .npy stream.
    """
    # As a batch, `convert IN OUT` would print all of IN before it found OUT missing.
    if len(inputs) == 2 and given["output"] is None and _is_new_file(inputs[1]):
        raise click.UsageError(f"{inputs[1]}: no such file. If it is the output, write -o {inputs[1]}")
    return run_batch("convert", inputs, {}, given)
