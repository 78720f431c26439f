from typing import Any

import click

from tensorcli.cli.batch import run_batch
from tensorcli.cli.parsing import with_examples
from tensorcli.cli.shared import axes_option, common_options, completing, flag, input_argument, inputs_argument


@with_examples(
    "filter",
    "stack.npy psf.npy --flip -o blurred.npy",
    "photo.npy edges.npy --axes 0,1 --border nearest -o edges.png",
)
@inputs_argument
@input_argument("kernel", "KERNEL")
@axes_option("--axes", help="The axes that KERNEL slides over. Default: the last ones.")
@click.option(
    "--border",
    metavar="MODE",
    shell_complete=completing("borders"),
    help="Beyond the edges: reflect (the default), nearest or zero.",
)
@flag("--flip", help="Convolve, instead of correlating.")
@common_options()
def command(inputs: tuple[str, ...], kernel: str, **given: Any) -> int:
    """Slide a kernel over an array, keeping its shape.

    The result is that of scipy.ndimage.correlate, in floating point.
    """
    return run_batch("filter", inputs, {"kernel": kernel}, given)
