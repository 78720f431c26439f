"""Sources whose values are a formula of other sources' values."""

from collections.abc import Iterator, Sequence
from math import prod

from tensorcli.arrays import Box, Shape, box_shape, broadcast_box, broadcast_shape
from tensorcli.engine.formula import Formula, Step, Term, pruned
from tensorcli.engine.program import Deferred, Values, applied
from tensorcli.engine.strided import Strided
from tensorcli.formats.read.layout import Scratch, check_shape
from tensorcli.formats.read.views import Rearranged, View
from tensorcli.formats.source import Source

# These take so long that it pays to compute them apart, once, where their arguments are broadcast.
_COSTLY = frozenset(
    ("power", "exp", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "tanh", "arctan2", "hypot", "remainder")
)
_WORTHWHILE_REPEATS = 4
# A broadcast operand with fewer cells than this takes too little of a block to count towards the memory budget.
_SMALL_CELLS = 1 << 16


class Computed(View):
    """The operands all have one rank, and broadcast. The first, `inner`, gives the label, the metadata and the order.

    Reading computes a block. A plan that takes deferred values has them computed inside its own kernel instead.
    """

    def __init__(self, formula: Formula, operands: Sequence[Source]) -> None:
        shape = broadcast_shape([operand.shape for operand in operands])
        super().__init__(operands[0], shape, formula.types[0])
        check_shape(shape, self.label)
        self._formula, operands = _hoisted(formula, operands, shape)
        self._operands = [each if each.shape == shape else Remembered(each) for each in operands]
        self._block = Scratch()
        self.value_type = self.dtype
        self.origins = tuple(dict.fromkeys(origin for operand in operands for origin in operand.origins))
        self.in_memory = False
        self.forward_only = any(operand.forward_only for operand in operands)
        # Following the operand with the largest chunks decodes the fewest of them twice.
        whole = [operand for operand in operands if operand.shape == shape] or [self.inner]
        chunked = min(whole, key=lambda operand: prod(len(positions) - 1 for positions in operand.cuts))
        self.cuts = tuple(
            positions if positions[-1] == length else range(length + 1)
            for positions, length in zip(chunked.cuts, shape, strict=True)
        )
        self.seams = self.inner.seams if self.inner.shape == shape else {}

    @property
    def is_pipe(self) -> bool:
        return any(operand.is_pipe for operand in self._operands)

    def cell_bytes(self, is_deferred: bool = False) -> int:
        large = [each for each in self._operands if each.shape == self.shape or prod(each.shape) > _SMALL_CELLS]
        return sum(each.cell_bytes(is_deferred=True) for each in large) + (0 if is_deferred else self.dtype.itemsize)

    def steps(self) -> Iterator[str]:
        for operand in self._operands:
            yield from operand.steps()
        yield from self._formula.listing([operand.label for operand in self._operands])

    def defer(self, box: Box, threads: int) -> Deferred:
        shape = box_shape(box)
        inputs = [each.defer(broadcast_box(box, each.shape), threads).broadcast(shape) for each in self._operands]
        return applied(self._formula, inputs)

    def read(self, box: Box, threads: int) -> Strided:
        block = self._block.values(box_shape(box), self.dtype, self.order)
        if block.size:
            self.defer(box, threads).writing(block).run(threads)
        return block

    def verify(self) -> None:
        for operand in self._operands:
            operand.verify()

    def close(self) -> None:
        self._block.release()
        for operand in self._operands:
            operand.close()


class Remembered(Rearranged):
    """Reads a box once if it is asked for several times in a row: because it is broadcast, or has several users."""

    def __init__(self, inner: Source) -> None:
        super().__init__(inner, inner.shape, inner.dtype)
        self._latest: tuple[Box, Values] | None = None

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_latest": None}

    def defer(self, box: Box, threads: int) -> Values:
        if self._latest is None or self._latest[0] != box:
            # The old values go first, so that two blocks are never in memory together.
            self._latest = None
            self._latest = box, self.inner.defer(box, threads)
        return self._latest[1]

    def read(self, box: Box, threads: int) -> Strided:
        values = self.defer(box, threads)
        if isinstance(values, Strided):
            return values
        block = Strided.empty(values.shape, self.dtype, self.order)
        values.writing(block).run(threads)
        return block

    def close(self) -> None:
        self._latest = None
        super().close()


class _Stored(View):
    """Gives values that have been computed, even to a reader that could take them deferred."""

    def read(self, box: Box, threads: int) -> Strided:
        return self.inner.read(box, threads)


def _hoisted(formula: Formula, operands: Sequence[Source], shape: Shape) -> tuple[Formula, list[Source]]:
    """Makes an operand of each costly step that has far fewer cells than the result, as in cos(lat)."""
    if not any(step.operation in _COSTLY for step in formula.steps):
        return formula, list(operands)
    steps = list(formula.steps)
    # The numbers of the operands that each step depends on.
    sources: list[set[int]] = []
    for step in steps:
        own = {step.detail} if step.operation == "operand" else set()
        sources.append(own.union(*(sources[term] for term in step.arguments)))

    # An operand may now serve two formulas.
    shared: list[Source] = [each if each.shape == shape else Remembered(each) for each in operands]
    for term, step in enumerate(formula.steps):
        if step.operation in _COSTLY and sources[term]:
            size = prod(broadcast_shape([operands[number].shape for number in sources[term]]))
            if 0 < size * _WORTHWHILE_REPEATS <= prod(shape):
                part = _part(formula, term, sorted(sources[term]), shared)
                steps[term] = Step("operand", step.dtype, detail=len(shared))
                shared.append(_Stored(part, part.shape, part.dtype))
    return _with_used_operands(pruned(steps, formula.outputs, with_checks=True), shared, always=len(operands))


def _part(formula: Formula, term: Term, numbers: Sequence[int], operands: Sequence[Source]) -> Source:
    part = pruned(formula.steps, [term], with_checks=False)
    source = Computed(_renumbered(part, numbers), [operands[number] for number in numbers])
    source.label = f"<{formula.steps[term].operation}>"
    return source


def _with_used_operands(formula: Formula, operands: Sequence[Source], always: int) -> tuple[Formula, list[Source]]:
    """Without those after the first `always` that only another hoisted step needed."""
    used = sorted({*range(always), *(step.detail for step in formula.steps if step.operation == "operand")})
    return _renumbered(formula, used), [operands[number] for number in used]


def _renumbered(formula: Formula, numbers: Sequence[int]) -> Formula:
    steps = (
        step._replace(detail=numbers.index(step.detail)) if step.operation == "operand" else step
        for step in formula.steps
    )
    return formula._replace(steps=tuple(steps))
