from typing import Any

import click

from tensorcli.cli.batch import run_batch
from tensorcli.cli.parsing import with_examples
from tensorcli.cli.shared import common_options, input_argument


@with_examples("nearest", "queries.npy corpus.npy --top-k 5 -o hits.npz", "queries.npy shard_*.npy --concat 0 --json")
@input_argument("queries", "QUERIES")
@input_argument("inputs", "CORPUS...", many=True)
@click.option("-k", "--top-k", metavar="K", help="Matches for each query. Default: 10.")
@common_options()
def command(queries: str, inputs: tuple[str, ...], **given: Any) -> int:
    """Exact nearest rows by cosine similarity.

    The results, indices and scores, have a row for each row of QUERIES, with the best match in CORPUS first.
    """
    return run_batch("nearest", inputs, {"queries": queries}, given)
