from typing import Any

import click

from tensorcli.cli.batch import run_batch
from tensorcli.cli.parsing import with_examples
from tensorcli.cli.shared import axes_option, common_options, completing, flag, inputs_argument
from tensorcli.jobs import factor_input


@with_examples(
    "contrast",
    "photos.npy --factor 1.5 --per-image -o vivid.npy",
    "nchw.npy --factor factors.npy --channel-axis 1 -o out.npy",
)
@inputs_argument
@click.option(
    "--factor",
    metavar="F",
    required=True,
    shell_complete=completing("inputs"),
    help="A number, or a file whose array broadcasts against INPUT.",
)
@flag("--per-image", help="Take the means within each image.")
@axes_option("--channel-axis", metavar="AXIS", help="Where the channels are. Default: last, and three of them.")
@common_options()
def command(inputs: tuple[str, ...], factor: str, **given: Any) -> int:
    """Scale each channel about its mean.

    Each value x becomes (x - mean) * F + mean, in the type of INPUT. Integers are rounded and clamped.
    """
    return run_batch("contrast", inputs, {"factor": factor_input(factor)}, given)
