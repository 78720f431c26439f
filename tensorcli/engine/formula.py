"""Formulas: typed steps that compute values from operands, element by element. `program.py` compiles them."""

import struct
from collections.abc import Iterator, Sequence
from math import frexp, inf, ldexp
from typing import Any, NamedTuple

from tensorcli.arrays import BOOL, FLOAT32, FLOAT64, FLOAT_LAYOUTS, INT32, DType, holds_all

# The value of a step, as that step's place in its formula.
Term = int

# The type of what a comparison gives: 0 or 1.
TRUTH = INT32
_TESTS = ("less", "less_equal", "equal", "not_equal", "rounds_as_float64")
_RESULT_TYPES = {"to_bool": BOOL, "mark_as_float32": FLOAT32, "mark_as_float64": FLOAT64}
_STRUCT_CODES = {"b": "?", "i": "bhiq", "u": "BHIQ", "f": "  fd"}


class Fault(NamedTuple):
    """The error for a check that fails."""

    message: str
    kind: type[Exception]


class Step(NamedTuple):
    # A row of csrc/tables/operations.h in lower case, or else "operand" or "constant".
    operation: str
    # Of its value.
    dtype: DType
    arguments: tuple[Term, ...] = ()
    # An operand's number, a constant's bytes, or a check's `Fault`.
    detail: Any = None


class Formula(NamedTuple):
    """Each step comes after its arguments, and is needed by an output or a check."""

    steps: tuple[Step, ...]
    outputs: tuple[Term, ...]

    @property
    def types(self) -> tuple[DType, ...]:
        return tuple(self.steps[term].dtype for term in self.outputs)

    def listing(self, names: Sequence[str]) -> Iterator[str]:
        """A line for each step that computes something. `names` are those of the operands."""
        texts: list[str] = []
        computed = 0
        for step in self.steps:
            call = f"{step.operation}({', '.join(texts[term] for term in step.arguments)})"
            if step.operation == "operand":
                texts.append(names[step.detail])
            elif step.operation == "constant":
                texts.append(f"{_unpacked(step):.9g}" if step.dtype == FLOAT32 else str(_unpacked(step)))
            elif step.operation == "check":
                texts.append("")
                yield call
            else:
                computed += 1
                texts.append(f"%{computed}")
                yield f"%{computed} = {call} as {step.dtype}"


def _struct_format(dtype: DType) -> str:
    return "<" + _STRUCT_CODES[dtype.kind][dtype.itemsize.bit_length() - 1]


def _unpacked(constant: Step) -> Any:
    return struct.unpack(_struct_format(constant.dtype), constant.detail)[0]


def rounded(number: float, dtype: DType) -> float | None:
    """The nearest value of a float type. None if the number is too large or too small to have one."""
    layout = FLOAT_LAYOUTS[dtype.name]
    if number == 0 or number != number or (abs(number) == inf and layout.has_infinity):
        return float(number)
    try:
        # Denormals are as far apart as the smallest normal numbers.
        exponent = max(frexp(number)[1] - 1, 1 - layout.bias) - layout.mantissa
        nearest = ldexp(round(ldexp(number, -exponent)), exponent)
    except OverflowError:
        return None
    return nearest if 0 < abs(nearest) <= layout.highest else None


class Builder:
    """Makes a formula. A step that is asked for twice is made once."""

    def __init__(self) -> None:
        self._steps: list[Step] = []
        self._terms: dict[Step, Term] = {}

    def _add(self, step: Step) -> Term:
        if step not in self._terms:
            self._terms[step] = len(self._steps)
            self._steps.append(step)
        return self._terms[step]

    def type_of(self, term: Term) -> DType:
        return self._steps[term].dtype

    def operand(self, number: int, dtype: DType) -> Term:
        return self._add(Step("operand", dtype, detail=number))

    def constant(self, number: float, dtype: DType) -> Term:
        """The number must be within the type's range."""
        return self._add(Step("constant", dtype, detail=struct.pack(_struct_format(dtype), number)))

    def apply(self, operation: str, *arguments: Term) -> Term:
        """The arguments must have the types that the operation's row takes."""
        is_test = operation in _TESTS or operation.endswith("_overflows")
        dtype = TRUTH if is_test else _RESULT_TYPES.get(operation, self.type_of(arguments[-1]))
        return self._add(Step(operation, dtype, arguments))

    def against(self, operation: str, term: Term, number: float) -> Term:
        """`apply` to a term and a number of that term's type."""
        return self.apply(operation, term, self.constant(number, self.type_of(term)))

    def cast(self, term: Term, dtype: DType) -> Term:
        """To a float type, or to one that holds the value. A widening that went before is undone, and not repeated."""
        step = self._steps[term]
        if step.dtype == dtype:
            return term
        if step.operation == "cast" and holds_all(step.dtype, self.type_of(step.arguments[0])):
            return self.cast(step.arguments[0], dtype)
        if step.operation == "to_bool":
            return self.cast(step.arguments[0], dtype)
        if dtype in (FLOAT32, FLOAT64) and self._is_sum_of_short_integers(step):
            # Float32 holds such a sum exactly, and the terms then need converting only once.
            return self.apply(step.operation, *(self.cast(each, dtype) for each in step.arguments))
        if step.dtype == TRUTH and dtype == BOOL:
            return self.apply("to_bool", term)
        return self._add(Step("cast", dtype, (term,)))

    def _is_sum_of_short_integers(self, step: Step) -> bool:
        if step.operation not in ("add", "subtract") or step.dtype != INT32:
            return False
        terms = [self._steps[term] for term in step.arguments]
        return all(each.operation == "cast" and self.type_of(each.arguments[0]).itemsize <= 2 for each in terms)

    def reinterpret(self, term: Term, dtype: DType) -> Term:
        return term if self.type_of(term) == dtype else self._add(Step("reinterpret", dtype, (term,)))

    def is_nan(self, term: Term) -> Term:
        return self.apply("not_equal", term, term)

    def negation(self, truth: Term) -> Term:
        return self.against("xor", truth, 1)

    def union(self, truths: Sequence[Term]) -> Term | None:
        """Whether any is true. None if there are none."""
        total = None
        for truth in dict.fromkeys(truths):
            total = truth if total is None else self.apply("or", total, truth)
        return total

    def replace_where(self, truth: Term | None, number: float, term: Term) -> Term:
        """`term`, but `number` where `truth` holds. None holds nowhere."""
        return term if truth is None else self.apply("select", truth, self.constant(number, self.type_of(term)), term)

    def check(self, truth: Term, fault: Fault) -> None:
        """Makes it an error for `truth` to hold anywhere."""
        self._add(Step("check", TRUTH, (truth,), fault))

    def include(self, formula: Formula, operands: Sequence[Term]) -> list[Term]:
        """Adds another formula's steps, with these terms as its operands, and returns its outputs."""
        terms: list[Term] = []
        for step in formula.steps:
            arguments = tuple(terms[term] for term in step.arguments)
            if step.operation == "operand":
                terms.append(operands[step.detail])
            elif step.operation == "cast":
                terms.append(self.cast(arguments[0], step.dtype))
            else:
                terms.append(self._add(step._replace(arguments=arguments)))
        return [terms[term] for term in formula.outputs]

    def finish(self, *outputs: Term) -> Formula:
        return pruned(self._steps, outputs, with_checks=True)


def pruned(steps: Sequence[Step], outputs: Sequence[Term], with_checks: bool) -> Formula:
    """The formula of just the steps that lead to the outputs, and perhaps to the checks."""
    needed = set(outputs)
    for term in reversed(range(len(steps))):
        if term in needed or (with_checks and steps[term].operation == "check"):
            needed.update((term, *steps[term].arguments))
    places = {term: place for place, term in enumerate(sorted(needed))}
    kept = (steps[term]._replace(arguments=tuple(map(places.__getitem__, steps[term].arguments))) for term in places)
    return Formula(tuple(kept), tuple(places[term] for term in outputs))
