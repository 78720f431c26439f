"""Sources whose values are a formula of other sources' values."""

from collections.abc import Iterator, Sequence
from math import prod

from tensorcli.arrays import Box, Shape, box_shape, broadcast_box, broadcast_shape
from tensorcli.engine.formula import Formula, Step, pruned
from tensorcli.engine.program import Deferred, Values, applied
from tensorcli.engine.strided import Strided
from tensorcli.formats.read.layout import Scratch, check_shape
from tensorcli.formats.read.views import Rearranged, View
from tensorcli.formats.source import Source

# Steps whose values repeat this often are computed apart, once.
_WORTHWHILE_REPEATS = 8
# Below this many cells, one more call of the engine costs more than it saves.
_WORTHWHILE_CELLS = 1 << 14
# Each takes one of the engine's operands.
_MAX_HOISTED = 4
# A broadcast operand that holds less than this, all together, does not count towards the memory budget.
SMALL_BYTES = 8 << 20


class Computed(View):
    """The operands all have one rank, and broadcast. The first, `inner`, gives the label, the metadata and the order.

    Reading computes a block. A plan that takes deferred values has them computed inside its own kernel instead.
    """

    def __init__(self, formula: Formula, operands: Sequence[Source]) -> None:
        shape = broadcast_shape([operand.shape for operand in operands])
        super().__init__(operands[0], shape, formula.types[0])
        check_shape(shape, self.label)
        self._stored_bytes = sum(operand.stored_bytes() for operand in operands)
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
        self.seams = _all_seams([operand for operand in operands if operand.shape == shape])

    @property
    def is_pipe(self) -> bool:
        return any(operand.is_pipe for operand in self._operands)

    def cell_bytes(self, is_deferred: bool = False) -> int:
        total = 0 if is_deferred else self.dtype.itemsize
        for operand in self._operands:
            held = operand.cell_bytes(is_deferred=True)
            if operand.shape == self.shape or held * prod(operand.shape) > SMALL_BYTES:
                total += held
        return total

    def stored_bytes(self) -> int:
        return self._stored_bytes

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


class Stored(View):
    """Gives values that have been computed, even to a reader that could take them deferred."""

    def __init__(self, inner: Source) -> None:
        super().__init__(inner, inner.shape, inner.dtype)

    def read(self, box: Box, threads: int) -> Strided:
        return self.inner.read(box, threads)


def _all_seams(sources: Sequence[Source]) -> dict[int, Sequence[int]]:
    seams: dict[int, Sequence[int]] = {}
    for source in sources:
        for axis, positions in source.seams.items():
            seams[axis] = sorted({*seams[axis], *positions}) if axis in seams else positions
    return seams


def _hoisted(formula: Formula, operands: Sequence[Source], shape: Shape) -> tuple[Formula, list[Source]]:
    """Makes an operand of each value that is broadcast and computed, such as cos(lat) or flat - dark."""
    if prod(shape) < _WORTHWHILE_CELLS or all(each.shape == shape for each in operands):
        return formula, list(operands)
    # The numbers of the operands that each step depends on, and whether its values repeat.
    sources: list[set[int]] = []
    repeats = []
    for step in formula.steps:
        own = {step.detail} if step.operation == "operand" else set()
        sources.append(own.union(*(sources[term] for term in step.arguments)))
        size = prod(broadcast_shape([operands[number].shape for number in sources[-1]]))
        repeats.append(size * _WORTHWHILE_REPEATS <= prod(shape))
    used_in_full = {term for user, step in enumerate(formula.steps) if not repeats[user] for term in step.arguments}
    hoisted = [
        term for term in sorted(used_in_full) if repeats[term] and sources[term] and formula.steps[term].arguments
    ]

    # An operand may now serve several formulas.
    shared: list[Source] = [each if each.shape == shape else Remembered(each) for each in operands]
    steps = list(formula.steps)
    for term in hoisted[:_MAX_HOISTED]:
        numbers = sorted(sources[term])
        part = _renumbered(pruned(formula.steps, [term], with_checks=False), numbers)
        computed = Computed(part, [shared[number] for number in numbers])
        computed.label = f"(the {steps[term].operation} of {', '.join(operands[number].label for number in numbers)})"
        steps[term] = Step("operand", computed.dtype, detail=len(shared))
        shared.append(Stored(computed))
    return _with_used_operands(pruned(steps, formula.outputs, with_checks=True), shared)


def _with_used_operands(formula: Formula, operands: Sequence[Source]) -> tuple[Formula, list[Source]]:
    """Without those that only the hoisted steps needed."""
    used = sorted({step.detail for step in formula.steps if step.operation == "operand"} or {0})
    return _renumbered(formula, used), [operands[number] for number in used]


def _renumbered(formula: Formula, numbers: Sequence[int]) -> Formula:
    steps = (
        step._replace(detail=numbers.index(step.detail)) if step.operation == "operand" else step
        for step in formula.steps
    )
    return formula._replace(steps=tuple(steps))
