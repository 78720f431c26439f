"""`nearest`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, NamedTuple

from tensorcli import options
from tensorcli.arrays import Array, DType
from tensorcli.commands.base import ArrayCommand
from tensorcli.commands.declarations import Argument, Data, Flag, Operand, Option
from tensorcli.engine.ranking import METRICS, Ranking
from tensorcli.errors import TensorError
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.source import Source
from tensorcli.inputs.naming import Input
from tensorcli.ops.nearest import plan_nearest
from tensorcli.run.plan import Plan

_METRIC_ALIASES = {"cos": "cosine", "ip": "dot", "innerproduct": "dot", "euclidean": "l2"}


class Neighbours(NamedTuple):
    indices: Array
    scores: Array


@dataclass(eq=False, repr=False)
class Nearest(ArrayCommand[Neighbours]):
    """Exact nearest rows by cosine, dot product or distance.

    The results, indices and scores, have a row for each query, with its best match in the corpus first.
    """

    name = "nearest"
    examples = (
        "queries.npy corpus.npy --top-k 5 -o hits.npz",
        "queries.npy 'shard_*.npy' --concat 0 --json",
        "points.npy points.npy --metric l2 --exclude-self -k 3",
    )

    queries: Annotated[Input, Operand("queries", is_measured=True), Argument("QUERIES")]
    corpus: Annotated[Input, Data(), Argument("CORPUS...")]
    top_k: Annotated[int | str, Option("K", "Matches for each query.", ("-k", "--top-k"))] = 10
    _: KW_ONLY
    metric: Annotated[
        str, Option("NAME", "cosine, dot, or l2 for distances, smallest first.", choices=tuple(METRICS))
    ] = "cosine"
    exclude_self: Annotated[bool, Flag("Leave row i of the corpus out of query i's matches.")] = False

    def __post_init__(self) -> None:
        self.metric = options.choice(self.metric, METRICS, "--metric", _METRIC_ALIASES)

    def plan(self, sources: Sequence[Source], dtype: DType | None, memory: int) -> Plan:
        corpus, queries = sources
        if len(corpus.shape) != 2:
            raise TensorError(
                f"{corpus.label}: the corpus needs two axes, rows and features, but has shape {corpus.shape}"
            )
        if len(queries.shape) not in (1, 2) or queries.shape[-1] != corpus.shape[1]:
            raise TensorError(
                f"nearest takes rows of one length, but {queries.label} has shape {queries.shape} "
                f"and {corpus.label} has shape {corpus.shape}"
            )
        eligible_rows = max(corpus.shape[0] - 1, 0) if self.exclude_self else corpus.shape[0]
        ranking = Ranking(
            metric=self.metric,
            top_k=min(options.integer(self.top_k, "--top-k", highest=2**63), eligible_rows),
            excludes_self=bool(self.exclude_self),
            refuse_overflow=dtype is not None,
        )
        return plan_nearest(corpus, queries, ranking, dtype=dtype, memory=memory)

    def advice(self, sources: Sequence[Source], plan: Plan) -> Iterator[str]:
        if self.exclude_self and self.subset() is not None:
            yield "--exclude-self counts the corpus's rows after slicing, but the queries are not sliced"

    def describe(self, sources: Sequence[Source], plan: Plan) -> Sequence[Metadata]:
        from tensorcli.ops import describing

        queries = sources[1]
        metadata = describing.without_axis(queries.metadata, len(queries.shape) - 1)._replace(attributes={})
        return [metadata._replace(dims=result.dims, has_default_fill=False, is_whole=False) for result in plan.results]

    def packager(self) -> Callable[[Sequence[Array]], Neighbours]:
        return Neighbours._make
