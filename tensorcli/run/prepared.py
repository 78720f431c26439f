"""A plan of one block as a ready engine call, which runs on any NumPy arrays of the same layouts."""

from collections.abc import Sequence
from operator import call

from tensorcli.arrays import Array
from tensorcli.engine.call import Call, pointer_getter
from tensorcli.engine.strided import Strided
from tensorcli.formats.source import Source
from tensorcli.run.cpus import thread_count
from tensorcli.run.grid import hold_no_memory
from tensorcli.run.plan import Plan
from tensorcli.run.results import result_maker

# Up to both of these, counting the CPUs takes longer than sharing the work among them could save.
_SMALL_BYTES = 2**17
_SMALL_FLOPS = 2**18


def prepared(
    plan: Plan, sources: Sequence[Source], arrays: Sequence[Array], threads: int | str | None
) -> PreparedCall | None:
    """None unless the plan is one call that reads each of `arrays` where it lies, and nothing else but given numbers.

    Any other array has been copied, or has shaped the plan by its values, and a later call's would be passed over.
    """
    if not plan.is_one_call or not hold_no_memory(sources, plan.takes_deferred):
        return None
    tile = plan.tiles.cell(0)
    block = [plan.fetch(source, box, 1) for source, box in zip(sources, plan.reads(tile, 0), strict=True)]
    work = plan.call(tile, 0, block, _result_layouts(plan))
    if not isinstance(work, Call):
        return None
    numbers = [source.read((), 1).numpy() for source in sources if source.in_memory and not source.shape]
    inputs: list[int | Array] = []
    for view in work.inputs:
        same_number = [number for number in numbers if number.ctypes.data == view.address]
        if (place := _place_of(view.owner, arrays)) is not None:
            inputs.append(place)
        elif same_number:
            inputs.append(same_number[0])
        else:
            return None
    if len({each for each in inputs if isinstance(each, int)}) < len(arrays):
        return None
    return PreparedCall(plan, work, inputs, arrays, threads)


def _result_layouts(plan: Plan) -> list[Strided]:
    """They start at address 0, so their addresses in a call are offsets from any results."""
    return [result.view_at(0) for result in plan.results]


def _place_of(owner: Array, arrays: Sequence[Array]) -> int | None:
    """A `numpy.memmap`, or an array of an extension type, is read through a plain view of it."""
    for wanted in owner, getattr(owner, "base", None):
        for place, array in enumerate(arrays):
            if array is wanted:
                return place
    return None


class PreparedCall:
    """`inputs` has, for each input of `work`, its place among the arrays, or a number. It keeps no array alive."""

    def __init__(
        self, plan: Plan, work: Call, inputs: Sequence[int | Array], arrays: Sequence[Array], threads: int | str | None
    ) -> None:
        self._work = work
        self._inputs = inputs
        self._result_makers = [result_maker(result) for result in plan.results]
        layouts = [Strided.of(arrays[each] if isinstance(each, int) else each) for each in inputs]
        self._run_at = work.relocatable([layout.address for layout in layouts])
        self._pointer_getters = [pointer_getter(layout) for layout in (*layouts, *_result_layouts(plan))]
        # None to count the CPUs at each run, as their number may change.
        self._threads: int | None = None
        if threads is not None:
            self._threads = thread_count(threads)
        elif plan.working_bytes <= _SMALL_BYTES and plan.flops <= _SMALL_FLOPS:
            self._threads = 1

    def run(self, arrays: Sequence[Array]) -> list[Array] | None:
        """The results, or None if the engine fails."""
        inputs = [arrays[each] if isinstance(each, int) else each for each in self._inputs]
        # On a small array these lines are most of the time, and `map` is quicker than a comprehension.
        results = list(map(call, self._result_makers))
        pointers = list(map(call, self._pointer_getters, (*inputs, *results), strict=True))
        status = self._run_at(pointers, self._threads or thread_count(None))
        return None if status else results
