from typing import Any

import click

from tensorcli.cli.batch import run_batch
from tensorcli.cli.parsing import with_examples
from tensorcli.cli.shared import axes_option, common_options, input_argument


@with_examples("cosine", "a.npy b.npy --axis 1 -o similarity.npy", "embeddings.npy query.npy --axis -1")
@input_argument("inputs", "A...", many=True)
@input_argument("second", "B")
@axes_option("--axis", metavar="AXIS", help="The axis that holds the vectors. Default: 1, or 0 at rank 1.")
@click.option("--eps", metavar="E", help="Add E to the product of the squared norms.")
@common_options()
def command(inputs: tuple[str, ...], second: str, **given: Any) -> int:
    """Cosine similarity along one axis.

    A and B broadcast against each other. A zero vector gives 0.
    """
    return run_batch("cosine", inputs, {"second input": second}, given)
