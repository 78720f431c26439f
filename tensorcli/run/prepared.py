"""A plan of one block as a ready engine call, which runs on any NumPy arrays of the same layouts."""

from collections.abc import Sequence
from operator import call

from tensorcli.arrays import Array, dense_strides
from tensorcli.engine.call import Call, pointer_getter
from tensorcli.engine.strided import Strided
from tensorcli.run.cpus import thread_count
from tensorcli.run.plan import Plan
from tensorcli.run.results import result_maker

# Up to both of these, counting the CPUs takes longer than sharing the work among them could save.
_SMALL_BYTES = 2**17
_SMALL_FLOPS = 2**18


class PreparedCall:
    def __init__(self, plan: Plan, inputs: Sequence[Array], threads: int | str | None) -> None:
        """`inputs` are the plan's sources. Only their layouts are kept."""
        tile = plan.tiles.cell(0)
        # These views start at address 0, so the call's addresses are offsets from the arrays that `run` is given.
        input_views = [Strided(None, 0, view.dtype, view.shape, view.strides) for view in map(Strided.of, inputs)]
        result_views = [
            Strided(
                None, 0, result.dtype, result.shape, dense_strides(result.shape, result.dtype.itemsize, result.order)
            )
            for result in plan.results
        ]
        block = [view.part(box) for view, box in zip(input_views, plan.reads(tile, 0), strict=True)]
        self._call = plan.call(tile, 0, block, result_views)
        assert isinstance(self._call, Call)
        self._run_at = self._call.relocatable()
        self._pointer_getters = [pointer_getter(view) for view in (*input_views, *result_views)]
        self._result_makers = [result_maker(result) for result in plan.results]
        # None to count the CPUs at each run, as their number may change.
        self._threads: int | None = None
        if threads is not None:
            self._threads = thread_count(threads)
        elif plan.working_bytes <= _SMALL_BYTES and plan.flops <= _SMALL_FLOPS:
            self._threads = 1

    def run(self, inputs: Sequence[Array]) -> list[Array] | None:
        """The results, or None if the engine fails."""
        # On a small array these lines are most of the time, and `map` is quicker than a comprehension.
        results = list(map(call, self._result_makers))
        pointers = list(map(call, self._pointer_getters, (*inputs, *results), strict=True))
        status = self._run_at(pointers, self._threads or thread_count(None))
        return None if status else results
