"""Values that are yet to be computed, and the programs that have the engine compute them piece by piece."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from tensorcli.arrays import Box, DType, Shape
from tensorcli.engine._native import ffi, lib
from tensorcli.engine.call import Call
from tensorcli.engine.formula import Builder, Fault, Formula, Step, Term
from tensorcli.engine.strided import Strided
from tensorcli.engine.tables import type_code
from tensorcli.errors import TensorError

_OPERATIONS = {ffi.string(lib.tc_operation_name(code)).decode().lower(): code for code in range(lib.TC_OPERATIONS)}
_ARGUMENTS = 3


class Deferred(NamedTuple):
    """A formula with its operands, which all have its shape. It can be viewed in the same ways as a `Strided`."""

    formula: Formula
    operands: tuple[Strided, ...]

    @property
    def shape(self) -> Shape:
        return self.operands[0].shape

    @property
    def dtype(self) -> DType:
        return self.formula.types[0]

    def _viewed(self, view: Callable[[Strided], Strided]) -> Deferred:
        return Deferred(self.formula, tuple(map(view, self.operands)))

    def transpose(self, order: Sequence[int]) -> Deferred:
        return self._viewed(lambda operand: operand.transpose(order))

    def part(self, box: Box) -> Deferred:
        return self._viewed(lambda operand: operand.part(box))

    def broadcast(self, shape: Shape) -> Deferred:
        return self._viewed(lambda operand: operand.broadcast(shape))

    def with_unit_axes(self, shape: Shape) -> Deferred:
        return self._viewed(lambda operand: operand.with_unit_axes(shape))

    def call_fields(self) -> dict[str, Any]:
        """What a `Call` on the operands needs to run the formula."""
        program = _compiled(self.formula, len(self.operands))
        return {"program": program.struct, "faults": program.faults, "keeps_alive": program}

    def writing(self, to: Strided) -> Call:
        """The call that computes the one output into `to`, of any type and layout."""
        return Call(lib.TC_CONVERT, self.operands, [to], **self.call_fields())


type Values = Strided | Deferred


def applied(formula: Formula, inputs: Sequence[Values]) -> Deferred:
    """The formula of inputs that have one shape. The steps of those that are deferred become part of it."""
    operands: dict[tuple[Any, ...], Strided] = {}
    # For each input, its own formula or else its type, and the places of its operands among all.
    layout = []
    for values in inputs:
        places = []
        for operand in values.operands if isinstance(values, Deferred) else (values,):
            key = operand.address, operand.strides, operand.dtype
            operands.setdefault(key, operand)
            places.append(list(operands).index(key))
        layout.append((values.formula if isinstance(values, Deferred) else values.dtype.native, tuple(places)))
    if len(operands) > lib.TC_MAX_OPERANDS:
        raise TensorError(f"the job reads {len(operands)} arrays and masks at once; the limit is {lib.TC_MAX_OPERANDS}")
    types = tuple(operand.dtype.native for operand in operands.values())
    return Deferred(_composed(formula, tuple(layout), types), tuple(operands.values()))


@lru_cache(maxsize=64)
def _composed(
    formula: Formula, layout: tuple[tuple[Formula | DType, tuple[int, ...]], ...], types: tuple[DType, ...]
) -> Formula:
    builder = Builder()
    inputs = []
    for inner, places in layout:
        terms = [builder.operand(place, types[place]) for place in places]
        inputs += builder.include(inner, terms) if isinstance(inner, Formula) else terms
    return builder.finish(*builder.include(formula, inputs))


@lru_cache(maxsize=64)
def casting(given: tuple[DType, ...], wanted: tuple[DType, ...]) -> Formula:
    """The formula that has each of its operands as an output, in the wanted type."""
    builder = Builder()
    operands = map(builder.operand, range(len(given)), given, strict=True)
    return builder.finish(*map(builder.cast, operands, wanted, strict=True))


# ---- Compiling ----


class _Program(NamedTuple):
    # A `struct tc_program`, and the arrays that it points to.
    struct: Any
    arrays: tuple[Any, ...]
    faults: tuple[Fault, ...]


class _Registers:
    """Hands out slots, and takes them back for reuse, so that few registers have to stay in the cache."""

    def __init__(self, first: int) -> None:
        self.first = first
        self.end = first
        self._free: list[int] = []

    def take(self) -> int:
        if self._free:
            return self._free.pop()
        self.end += 1
        return self.end - 1

    def release(self, slot: int) -> None:
        if slot >= self.first:
            self._free.append(slot)


def _with_own_outputs(formula: Formula) -> tuple[list[Step], list[Term]]:
    """An output is written by a step, so one that is an operand, a constant or an earlier output gets a copy."""
    steps = list(formula.steps)
    outputs: list[Term] = []
    for term in formula.outputs:
        if steps[term].arguments and term not in outputs:
            outputs.append(term)
        else:
            outputs.append(len(steps))
            steps.append(Step("cast", steps[term].dtype, (term,)))
    return steps, outputs


@lru_cache(maxsize=64)
def _compiled(formula: Formula, operand_count: int) -> _Program:
    steps, outputs = _with_own_outputs(formula)
    constants = [term for term, step in enumerate(steps) if step.operation == "constant"]
    slots = {term: step.detail for term, step in enumerate(steps) if step.operation == "operand"}
    slots |= {term: slot for slot, term in enumerate([*outputs, *constants], operand_count)}
    registers = _Registers(first=operand_count + len(outputs) + len(constants))
    last_users = {argument: term for term, step in enumerate(steps) for argument in step.arguments}

    faults: list[Fault] = []
    instructions = []
    for term, step in enumerate(steps):
        if not step.arguments:
            continue
        if step.operation == "check":
            slots[term] = len(faults)
            faults.append(step.detail)
        elif term not in slots:
            slots[term] = registers.take()
        instructions.append(_instruction(step, steps, slots[term], [slots[each] for each in step.arguments]))
        # The arguments are released only now, so that the result is never one of them.
        for argument in set(step.arguments):
            if last_users[argument] == term:
                registers.release(slots[argument])

    constant_fields = [
        (type_code(steps[term].dtype), int.from_bytes(steps[term].detail, "little")) for term in constants
    ]
    arrays = ffi.new("struct tc_step[]", instructions), ffi.new("struct tc_constant[]", constant_fields)
    fields = {
        "operand_count": operand_count,
        "output_count": len(outputs),
        "register_count": registers.end - operand_count - len(outputs),
        "constant_count": len(constants),
        "step_count": len(instructions),
        "output_types": [type_code(dtype) for dtype in formula.types],
        "steps": arrays[0],
        "constants": arrays[1],
    }
    return _Program(ffi.new("struct tc_program *", fields), arrays, tuple(faults))


def _instruction(step: Step, steps: Sequence[Step], result: int, arguments: list[int]) -> dict[str, Any]:
    """The fields of a `struct tc_step`. A kernel goes by the type of its first argument, unless that is a condition."""
    element_type = step.dtype if step.operation == "select" else steps[step.arguments[0]].dtype
    return {
        "operation": _OPERATIONS[step.operation],
        "type": type_code(element_type),
        "result_type": type_code(step.dtype),
        "result": result,
        "arguments": arguments + arguments[-1:] * (_ARGUMENTS - len(arguments)),
    }
