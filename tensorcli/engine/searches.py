"""The engine's searches for the percentiles of groups that are too large to select from at once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tensorcli.arrays import UINT8
from tensorcli.engine._native import ffi, lib
from tensorcli.engine.call import Accumulator, Call
from tensorcli.engine.reduction import Reduction, as_struct
from tensorcli.engine.strided import Strided

# The deepest block whose percentiles need no search: if a group's elements are adjacent, and in any case.
MAX_SELECTED_ROW: int = lib.TC_MAX_SELECTED_ROW
MAX_SELECTED_COLUMN: int = lib.TC_MAX_SELECTED_COLUMN
_STATE_BYTES = ffi.sizeof("struct tc_search")


def search_bytes(reduction: Reduction, group_size: int, max_keys: int) -> int:
    """The memory that the searches of one group take."""
    return reduction.percentile_count * lib.tc_search_bytes(as_struct(reduction), group_size, max_keys)


class Searches(NamedTuple):
    """Those of one tile, between two rounds. A round is one pass over all its blocks."""

    reduction: Reduction
    # Opaque bytes. A round's result is the next of these.
    states: Strided
    accumulator_bytes: int

    @classmethod
    def start(cls, reduction: Reduction, groups: int, labels: Any, max_keys: int) -> Searches:
        """`groups` counts those of all labels, and `labels` is None or what `labels_struct` gives."""
        states = Strided.empty((groups * reduction.percentile_count * _STATE_BYTES,), UINT8)
        groups_per_label = groups // labels.count if labels else groups
        size = lib.tc_start_searches(
            _as_states(states), as_struct(reduction), labels or ffi.NULL, groups_per_label, max_keys
        )
        return cls(reduction, states, size)

    def struct(self) -> Any:
        """The `searches` of a call. It does not keep the states alive."""
        return ffi.new("struct tc_searches *", (self.states.size // _STATE_BYTES, _as_states(self.states)))

    def are_over(self) -> bool:
        return lib.tc_searches_are_over(self.struct())

    def tally(self, operands: Sequence[Strided], next_states: Strided | None, **fields: Any) -> Call:
        """Takes a block into the round, like `Reduction.accumulate`. The last block comes with `next_states`."""
        return self._call(lib.TC_TALLY, operands, [next_states] if next_states else None, fields)

    def combine(self, accumulators: Sequence[Accumulator], next_states: Strided | None) -> Call:
        return self._call(lib.TC_COMBINE_TALLIES, accumulators, [next_states] if next_states else None, {})

    def end(self, results: Sequence[Strided]) -> Call:
        """Once they are over, this writes the percentiles among the results of all the reduction's ops."""
        return self._call(lib.TC_END_SEARCHES, [], results, {"groups": results[0].size})

    def _call(
        self, action: int, inputs: Sequence[Strided], results: Sequence[Strided] | None, fields: dict[str, Any]
    ) -> Call:
        fields |= {"reduction": as_struct(self.reduction), "searches": self.struct()}
        fields["keeps_alive"] = self.states, fields.get("keeps_alive")
        return Call(action, inputs, results, accumulator_bytes=self.accumulator_bytes, **fields)


def _as_states(states: Strided) -> Any:
    return ffi.cast("struct tc_search *", states.pointer)
