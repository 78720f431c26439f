from typing import Any

from tensorcli.cli.batch import run_batch
from tensorcli.cli.parsing import with_examples
from tensorcli.cli.shared import common_options, inputs_argument


@with_examples(
    "convert",
    "scan.h5 --slice '::10, 100:200' --dtype float32 -o part.npy",
    "shard_*.npy --concat 0 -o all.h5:images --compress zstd",
    "scan.h5 --slice '0, :4, :4'",
)
@inputs_argument
@common_options()
def command(inputs: tuple[str, ...], **given: Any) -> int:
    """Copy, slice, join or print arrays, in any format.

    INPUT is FILE, FILE:NAME, or - for a .npy stream.
    """
    return run_batch("convert", inputs, {}, given)
