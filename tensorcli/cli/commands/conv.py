from typing import Any

import click

from tensorcli.cli.batch import run_batch
from tensorcli.cli.parsing import with_examples
from tensorcli.cli.shared import (
    common_options,
    completing,
    dilation_option,
    flag,
    input_argument,
    inputs_argument,
    list_option,
    pad_option,
)


@with_examples(
    "conv",
    "x.npy weights.npy --bias b.npy --stride 2 --pad same -o y.npy",
    "x.npy model.h5:depthwise --groups 32 --pad 1 -o y.npy",
)
@inputs_argument
@input_argument("weights", "WEIGHTS")
@click.option("--bias", metavar="FILE", shell_complete=completing("inputs"), help="One value for each output channel.")
@list_option("--stride", metavar="STEPS", help="Distance between windows. Default: 1.")
@dilation_option
@pad_option
@click.option("--groups", metavar="G", help="Split the channels into G separate groups. Default: 1.")
@flag("--channels-last", help="INPUT and the result are (N, ..., C).")
@common_options()
def command(inputs: tuple[str, ...], weights: str, bias: str | None, **given: Any) -> int:
    """A neural network's convolution layer.

    INPUT is (N, C, ...) and WEIGHTS is (M, C / G, ...), as for Conv in ONNX. For a plain kernel, see filter.
    """
    return run_batch("conv", inputs, {"weights": weights} | ({} if bias is None else {"bias": bias}), given)
