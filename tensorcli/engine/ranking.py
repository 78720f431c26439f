"""The search for nearest rows in the engine."""

from typing import Any, NamedTuple

import numpy as np

from tensorcli.arrays import Array
from tensorcli.engine._native import ffi, lib
from tensorcli.engine.core import check, describe
from tensorcli.engine.reduction import Reduction, as_struct


class Ranking(NamedTuple):
    """Each query's best rows so far, in no useful order until `sort`."""

    indices: Array
    scores: Array

    @classmethod
    def empty(cls, queries: int, k: int) -> "Ranking":
        return cls(np.full((queries, k), -1, np.int64), np.zeros((queries, k)))

    def offer(self, cosine: Reduction, queries: Array, corpus: Array, first_index: int, threads: int) -> None:
        arrays = describe(queries), describe(corpus)
        check(lib.tc_rank_rows(self._struct(), as_struct(cosine), *arrays, first_index, threads))

    def absorb(self, other: "Ranking") -> None:
        lib.tc_merge_rankings(self._struct(), other._struct())

    def sort(self, threads: int) -> None:
        check(lib.tc_sort_ranking(self._struct(), threads))

    def _struct(self) -> Any:
        pointers = ffi.from_buffer("double[]", self.scores), ffi.from_buffer("int64_t[]", self.indices)
        return ffi.new("struct tc_ranking *", (*self.indices.shape, *pointers))
