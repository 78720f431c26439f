"""`nearest` against brute force, on data that is hard for its estimates."""

import numpy as np
import pytest
from drawing import EXTENSION_TYPES, draw_type, draw_values, in_some_layout, pick, same_bits, tiny_or_default
from oracles import WIDE, assert_close, wide_cosine

from tensorcli import TensorError, nearest

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
each_metric = pytest.mark.parametrize("metric", ["cosine", "dot", "l2"])
nan, inf = np.nan, np.inf


def wide_scores(queries, corpus, metric):
    """The score of each query with each row, and how far float64 may be from that."""
    q, x = queries.astype("f8").astype(WIDE)[:, None], corpus.astype("f8").astype(WIDE)
    if metric == "cosine":
        scores = wide_cosine(q, x, 2)
        return scores, np.full(scores.shape, 1e-14)
    if metric == "dot":
        return (q * x).sum(2), 1e-14 * abs(q * x).sum(2) + 1e-320
    scores = np.sqrt(((q - x) ** 2).sum(2))
    return scores, 1e-14 * scores


def ranked(scores, metric):
    """Best first, with NaNs last and ties in the order of their indices."""
    return np.argsort(scores if metric == "l2" else -scores, axis=1, kind="stable")


def without_self(indices):
    return np.array([row[row != query][: len(row) - 1] for query, row in enumerate(indices)])


def draw_hard_rows(rng, count, depth):
    """Floats that lie far from the origin, in tight clusters, or at any scale, with some copies and special rows."""
    dtype = np.dtype(pick(rng, ["f4", "f8"]))
    extremes = [1e-300, 1e-160, 1e160, 1e300] if dtype == "f8" else [1e-40, 1e30]
    rows = rng.standard_normal((count, depth))
    match pick(rng, ["plain", "far", "far", "clusters", "norms", "line"]):
        case "far":
            rows += pick(rng, [5, 1e3, 1e6, 1e8, 1e14]) * pick(rng, [1, rng.standard_normal(depth)])
        case "clusters":
            rows = rows[rng.integers(3, size=count) % count] + rows * pick(rng, [1e-2, 1e-4, 1e-7, 1e-15])
        case "norms":
            rows *= pick(rng, [2, 10]) ** rng.uniform(-15, 15, (count, 1))
        case "line":
            rows = 1 + rows[0] * np.linspace(0, 1, count)[:, None]
    rows *= pick(rng, [1, 1, 1, 1, 1e-12, 1e17, pick(rng, extremes)])
    rows[rng.integers(count, size=count // 5)] = rows[rng.integers(count, size=count // 5)]
    for factor in [0, -1, 1e4, nan, inf, *extremes]:
        rows[rng.random(count) < pick(rng, [0, 0, 0, 0.05])] *= factor
    rows[rng.random(rows.shape) < pick(rng, [0, 0, 0, 0.002])] = pick(rng, [nan, inf, -inf])
    return rows.astype(dtype)


def draw_inputs(rng, most_products):
    depth, count = pick(rng, [0, 1, 2, 3, 8, 17, 64, 129, 1100]), pick(rng, [1, 2, 5, 9, 20, 70])
    rows = min(pick(rng, [1, 7, 100, 900, 5000]), most_products // (max(depth, 1) * count) + 1)
    if rng.random() < 0.25:
        corpus = draw_values(rng, (rows, depth), draw_type(rng), specials=False)
        return draw_values(rng, (count, depth), pick(rng, [corpus.dtype, draw_type(rng)]), specials=False), corpus
    both = draw_hard_rows(rng, rows + count, depth)
    queries = pick(rng, [both[rows:], both[:count], both[:count], draw_hard_rows(rng, count, depth)])
    return queries, both[:rows]


@each_metric
def test_every_row_is_scored_and_sorted(instruction_set, seed, metric):
    rng = np.random.default_rng(seed)
    for _ in range(50):
        queries, corpus = draw_inputs(rng, 30_000)
        indices, scores = nearest(queries, corpus, len(corpus), metric=metric, dtype="float64")
        exact, errors = (np.take_along_axis(each, indices, 1) for each in wide_scores(queries, corpus, metric))
        assert_close(scores, exact, errors)
        by_row = np.take_along_axis(scores, indices.argsort(1), 1)
        np.testing.assert_array_equal(indices, ranked(by_row, metric))


@each_metric
def test_estimates_rule_out_no_winner(instruction_set, seed, metric):
    rng = np.random.default_rng(seed)
    for _ in range(100):
        queries, corpus = draw_inputs(rng, 1_000_000)
        # With k as large as the corpus no row is ruled out.
        everything = nearest(queries, corpus, len(corpus), metric=metric, dtype="float64", threads=1)
        k, exclude_self = pick(rng, [1, 3, 10, 60, 400]), pick(rng, [False, True])
        indices, scores = nearest(
            in_some_layout(rng, queries),
            in_some_layout(rng, corpus),
            k,
            metric=metric,
            exclude_self=exclude_self,
            dtype="float64",
            memory=pick(rng, [None, tiny_or_default(rng, corpus)]),
            threads=pick(rng, [1, 3]),
        )
        wanted = without_self(everything.indices) if exclude_self else everything.indices
        np.testing.assert_array_equal(indices, wanted[:, :k])
        by_row = np.take_along_axis(everything.scores, everything.indices.argsort(1), 1)
        assert same_bits(scores, np.take_along_axis(by_row, indices, 1))


@each_metric
@pytest.mark.parametrize("offset", [0, 1e3, 1e6])
def test_the_winners_are_those_of_brute_force(metric, offset):
    if metric == "cosine" and offset > 1e3:
        offset = 1e4  # Further out, float64 cannot tell the cosines apart.
    x = (offset + np.random.default_rng(0).standard_normal((3000, 16))).astype("f4")
    wanted = without_self(ranked(wide_scores(x[:20], x, metric)[0], metric))
    np.testing.assert_array_equal(nearest(x[:20], x, 7, metric=metric, exclude_self=True).indices, wanted[:, :7])


@each_metric
@pytest.mark.parametrize("dtype", EXTENSION_TYPES)
def test_narrow_floats_are_searched_by_their_values(metric, dtype):
    x = np.random.default_rng(0).standard_normal((500, 40)).astype(dtype)
    for count in 1, 30:
        got = nearest(x[:count], x, metric=metric)
        wanted = nearest(x[:count].astype("f4"), x.astype("f4"), metric=metric)
        assert all(map(same_bits, got, wanted, strict=True))


def test_copies_are_at_distance_zero_in_the_order_of_their_indices():
    x = np.tile(1e6 + np.random.default_rng(0).standard_normal((100, 33)), (3, 1))
    indices, scores = nearest(x, x, 2, metric="l2", exclude_self=True)
    assert indices[[5, 105, 205]].tolist() == [[105, 205], [5, 205], [5, 105]]
    assert same_bits(scores, np.zeros((300, 2)))


@pytest.mark.parametrize(
    ("metric", "indices", "scores"),
    [
        ("cosine", [3, 4, 0, 1, 2], [1, 0, nan, nan, nan]),
        ("dot", [2, 3, 4, 1, 0], [inf, 25, 0, -inf, nan]),
        ("l2", [3, 4, 1, 2, 0], [0, 5, inf, inf, nan]),
    ],
)
def test_rows_that_are_not_finite(metric, indices, scores):
    got = nearest([3, 4], [[nan, 1], [-inf, 1], [inf, 1], [3, 4], [0, 0]], metric=metric)
    np.testing.assert_array_equal(got, [indices, scores])


def test_a_score_past_its_type_is_infinite_unless_the_type_was_asked_for():
    x = np.array([[1e30], [2e30]], "f4")
    np.testing.assert_array_equal(nearest(x[0], x, metric="dot"), [[1, 0], [inf, inf]])
    with pytest.raises(TensorError, match="float32"):
        nearest(x[0], x, metric="dot", dtype="float32")


def test_exclude_self_leaves_one_row_fewer():
    x = np.array([[0], [1], [3], [7]])

    def matches(queries, corpus, **options):
        return nearest(queries, corpus, metric="l2", exclude_self=True, **options).indices.tolist()

    assert matches(x[:2], x) == [[1, 2, 3], [0, 2, 3]]
    assert matches(x, x[:2]) == matches(x, x, slice=":2") == [[1], [0], [1], [1]]
    assert matches(x, [x[:1], x[1:]], concat=0) == matches(x, x)
    assert matches(x[0], x) == [1, 2, 3]
    assert matches(x[:2], x[:1]) == matches(x[:2], x[:0]) == [[], []]


def test_an_unknown_metric_is_refused():
    with pytest.raises(TensorError, match="cosine, dot, l2"):
        nearest([1], [[1]], metric="l1")
