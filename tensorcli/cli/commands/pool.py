from typing import Any

from tensorcli.cli.batch import run_batch
from tensorcli.cli.parsing import with_examples
from tensorcli.cli.shared import (
    axes_option,
    common_options,
    dilation_option,
    flag,
    inputs_argument,
    list_option,
    note_ignored,
    op_argument,
    pad_option,
)


@with_examples(
    "pool",
    "sum scan.h5 --kernel 2,2 -o binned.h5 --compress gzip",
    "max nhwc.npy --kernel 3 --axes 1,2 --stride 2 --pad 1 -o y.npy",
    "avg features.npy --global",
)
@op_argument("OP", "pool_ops")
@inputs_argument
@list_option("--kernel", metavar="SIZES", help="The window, such as 3x3, over the last axes or --axes.")
@list_option("--stride", metavar="STEPS", help="Distance between windows. Default: the kernel.")
@dilation_option
@pad_option
@axes_option("--axes", help="The axes that the window covers.")
@flag("--ceil-mode", help="Keep a last window that runs over the end.")
@flag("--count-pad", help="Count padding in an average.")
@flag("--global", "global_pool", help="One window over --axes, or all axes after the first two.")
@common_options()
def command(inputs: tuple[str, ...], **given: Any) -> int:
    """Reduce each window: binning and pooling.

    OP is max, min, avg (or mean), sum or l2. Where a list has one number, it holds for every window axis.
    """
    if given["count_pad"] and given["op"].lower() in ("max", "min", "sum", "l2"):
        note_ignored("--count-pad", "only avg uses it", given["quiet"])
    return run_batch("pool", inputs, {}, given)
