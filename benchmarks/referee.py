"""Decides whether our result is right, and whether a peer's is good enough to count."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks import oracle
from benchmarks.jobs import Job

# By the result's item size, relative to the largest expected value (or to 1).
TOLERANCES = {2: 2e-3, 4: 2e-5, 8: 1e-9}
# A peer this close to the oracle at the sampled positions is a witness for all the others.
WITNESS_ERROR = 1e-5
WITNESS_TOLERANCE = 5e-3
# A peer further off than this is wrong, not imprecise.
PEER_TOLERANCE = 0.05
BLOCK = 1 << 18

Results = list[np.ndarray]


def as_results(returned: Any) -> Results:
    return [np.asarray(each) for each in (returned if isinstance(returned, tuple | list) else [returned])]


class Referee:
    def __init__(self, job: Job, arrays: Sequence[np.ndarray]) -> None:
        self._job = job
        self._arrays = arrays
        self._positions = oracle.sample_positions(job)
        self._expected = oracle.expected_values(job, arrays, self._positions)
        self._witness: Results | None = None

    def admit_peer(self, returned: Any) -> str:
        """Why a peer does not count, or "". Imprecision is forgiven; overflow, wrapping and nonsense are not."""
        results = as_results(returned)
        if fault := self._shape_fault(results):
            return fault
        error = self.error(results)
        if not np.isfinite(error):
            return "overflows"
        # The integers of `contrast` are rounded from floats, so they may be merely imprecise.
        if error > 0 and self._values(results)[0].dtype.kind != "f" and self._job.command != "contrast":
            return "wraps or truncates"
        if error > PEER_TOLERANCE:
            return f"off the float64 oracle by {error:.2g}"
        if self._witness is None and error <= WITNESS_ERROR and results[-1].dtype != np.float16:
            self._witness = results
        return ""

    def judge_ours(self, returned: Any) -> str:
        """What is wrong with our result, or ""."""
        results = as_results(returned)
        if fault := self._shape_fault(results):
            return fault
        values = self._values(results)
        tolerance = max(TOLERANCES[each.itemsize] if each.dtype.kind == "f" else 0 for each in values)
        if not (error := self.error(results)) <= tolerance:
            return f"off the float64 oracle by {error:.2g}"
        if self._job.command == "nearest" and not self._indices_match_scores(*results):
            return "indices do not belong to their scores"
        if self._witness is not None:
            for ours, theirs in zip(values, self._values(self._witness), strict=True):
                if not (error := self._distance(ours, theirs)) <= max(tolerance, WITNESS_TOLERANCE):
                    return f"off an accurate peer by {error:.2g}"
        return ""

    def error(self, results: Results) -> float:
        sampled = [np.array([values[at] for at in self._positions]) for values in self._values(results)]
        return float(np.max([self._distance(*pair) for pair in zip(sampled, self._expected, strict=True)]))

    def _values(self, results: Results) -> Results:
        """Near ties make indices differ between right answers, so `nearest` is compared by its scores."""
        return results[1:] if self._job.command == "nearest" else results

    def _shape_fault(self, results: Results) -> str:
        shapes, wanted = [each.shape for each in results], [self._job.result_shape] * len(self._job.result_names)
        return "" if shapes == wanted else f"shapes {shapes} instead of {wanted}"

    def _distance(self, actual: np.ndarray, expected: np.ndarray) -> float:
        # An integer pixel next to a tie may round either way.
        slack = 1 if self._job.command == "contrast" and self._job.x.kind != "f" else 0
        actual, expected = actual.reshape(-1), expected.reshape(-1)
        gaps, scale = [0.0], 1.0
        for start in range(0, actual.size, BLOCK):
            reference = expected[start : start + BLOCK].astype(np.float64)
            gaps.append(np.abs(actual[start : start + BLOCK] - reference).max() - slack)
            scale = max(scale, np.abs(reference).max())
        return float(np.max(gaps) / scale)

    def _indices_match_scores(self, indices: np.ndarray, scores: np.ndarray) -> bool:
        queries, corpus = self._arrays
        metric = self._job.metric
        wanted = [oracle.pair_scores(metric, queries[at[0]], corpus[indices[at]]) for at in self._positions]
        return self._distance(np.array([scores[at] for at in self._positions]), np.array(wanted)) <= TOLERANCES[4]
