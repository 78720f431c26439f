"""What each operator and function does to values of each kind, as steps of a formula."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from tensorcli.arrays import FLOAT32, FLOAT64, INT64, UINT64, DType, float_holding
from tensorcli.engine.formula import TRUTH, Builder, Fault, Term, rounded
from tensorcli.errors import IntegerFormError, TensorError
from tensorcli.expressions.parsing import Place
from tensorcli.expressions.ranges import RANGES
from tensorcli.expressions.values import (
    FLOAT64_INTEGERS,
    HIGHEST_INT64,
    LOWEST_INT64,
    Value,
    derived,
    exact_float_type,
    fits,
    float_type,
    integer_type,
)

_ZERO = Value.of_number(0)
_FLOAT_FUNCTIONS = ("divide", "sqrt", "exp", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "tanh", "arctan2")
# On floats that hold integers, these are exact wherever the result is, and pass a NaN on.
_EXACT_IN_FLOATS = ("add", "subtract", "multiply", "minimum", "maximum")
_BEYOND_INT64 = "a uint64 value does not fit int64; make it a float first"
_OVERFLOW = "an integer overflows int64 here; make one side a float, as in x * 1.0"


class Arithmetic:
    """Its `operations` take values and give one. Set `place` first, for the errors that they may raise or plan."""

    place: Place

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        # Where any of these holds, the value that is being computed will not be used, and so cannot be at fault.
        self._unused_where: list[Term] = []
        self.operations: dict[str, Callable[..., Value]] = {
            **{name: partial(self._in_floats, name) for name in _FLOAT_FUNCTIONS},
            **{name: partial(self._on_numbers, name) for name in (*_EXACT_IN_FLOATS, "floor_divide", "remainder")},
            **{name: partial(self._rounding, name) for name in ("floor", "ceil", "round")},
            **{name: partial(self._comparison, name) for name in ("less", "less_equal", "equal", "not_equal")},
            "greater": lambda a, b: self._comparison("less", b, a),
            "greater_equal": lambda a, b: self._comparison("less_equal", b, a),
            "power": self._power,
            "hypot": partial(self._where_present, partial(self._in_floats, "hypot")),
            "radians": lambda a: self._in_floats("multiply", a, Value.of_number(math.pi / 180)),
            "clip": self._clip,
            "positive": lambda a: a._replace(narrow_float=None),
            "negative": self._negative,
            "abs": self._absolute,
            "bitwise_and": partial(self._bitwise, "and"),
            "bitwise_or": partial(self._bitwise, "or"),
            "invert": self._invert,
            "logical_and": partial(self._logical, "and"),
            "logical_or": partial(self._logical, "or"),
            "logical_not": lambda a: self._comparison("equal", a, _ZERO),
            "isnan": self._is_nan,
            "isfinite": self._is_finite,
            "where": self._where,
        }

    # ---- Terms ----

    def term(self, value: Value, dtype: DType) -> Term:
        """The value in a float type, or in an integer type that holds it."""
        builder = self.builder
        if value.term is None:
            if dtype.kind != "f" and not fits(value.lowest, value.highest, dtype):
                self.place.refuse("a whole number must fit int64; write it with a decimal point")
            if dtype.kind == "f" and rounded(value.number, dtype) is None:
                self.place.refuse(f"a number is too large for {dtype}")
            return builder.constant(value.number, dtype)
        if builder.type_of(value.term) == UINT64 and dtype.kind == "i":
            signed = builder.reinterpret(value.term, INT64)
            self._check(builder.against("less", signed, 0), _BEYOND_INT64)
            return builder.cast(signed, dtype)
        return builder.cast(value.term, dtype)

    def _exact_term(self, value: Value) -> Term:
        """In a type that programs compute in, and that loses nothing."""
        assert value.term is not None
        stored = self.builder.type_of(value.term)
        if value.kind == "f":
            return self.term(value, float_holding(stored))
        if value.may_be_missing:
            return self.term(value, exact_float_type(value.magnitude))
        return value.term if stored == UINT64 else self.term(value, integer_type((value.lowest, value.highest)))

    def is_missing(self, values: Sequence[Value]) -> Term | None:
        """Whether any of them is. None if none can be."""
        return self.builder.union(
            [self.builder.is_nan(self._exact_term(each)) for each in values if each.may_be_missing]
        )

    def truth(self, value: Value) -> Term:
        """Whether it is other than zero. That says nothing where it is missing."""
        if value.term is None:
            return self.builder.constant(value.number != 0, TRUTH)
        if value.kind == "b" and not value.may_be_missing:
            return self.term(value, TRUTH)
        return self.builder.against("not_equal", self._exact_term(value), 0)

    # ---- Faults and missing cells ----

    @contextmanager
    def unused_where(self, truth: Term | None) -> Iterator[None]:
        """Within this, no check fails in the cells where `truth` holds."""
        outer = self._unused_where
        self._unused_where = outer if truth is None else [*outer, truth]
        try:
            yield
        finally:
            self._unused_where = outer

    def _check(self, is_wrong: Term, problem: str, kind: type[Exception] = TensorError) -> None:
        is_wrong = self.builder.replace_where(self.builder.union(self._unused_where), 0, is_wrong)
        self.builder.check(is_wrong, Fault(self.place.message(problem), kind))

    def _where_present(self, operation: Callable[..., Value], *values: Value) -> Value:
        """For an operation that would not pass on a NaN by itself."""
        missing = self.is_missing(values)
        if missing is None:
            return operation(*values)
        with self.unused_where(missing):
            result = operation(*map(self._without_missing, values))
            return self._with_missing(result, missing)

    def _without_missing(self, value: Value) -> Value:
        """An integer goes back into an integer type, with a value of its range in the missing cells."""
        if not value.may_be_missing or value.kind == "f":
            return value._replace(may_be_missing=False)
        stand_in = min(max(value.lowest, 0), value.highest)
        filled = self.builder.replace_where(self.is_missing([value]), stand_in, self._exact_term(value))
        dtype = integer_type((value.lowest, value.highest))
        if value.highest > HIGHEST_INT64 and value.lowest >= 0:
            dtype = UINT64
        elif value.highest > HIGHEST_INT64:
            # A `where` has chosen between uint64 and signed values.
            self._check(self.builder.negation(self.builder.against("less", filled, -LOWEST_INT64)), _BEYOND_INT64)
        return value._replace(term=self.builder.cast(filled, dtype), may_be_missing=False)

    def _as_exact_float(self, value: Value) -> Value:
        """An integer in the form that can have missing cells."""
        if value.kind == "f" or value.may_be_missing:
            return value
        if value.magnitude > FLOAT64_INTEGERS:
            problem = "an integer beyond 2^53 cannot stand beside missing cells; make it a float, as in x * 1.0"
            self._check(self.builder.apply("rounds_as_float64", self.term(value, INT64)), problem, IntegerFormError)
        return value._replace(term=self.term(value, exact_float_type(value.magnitude)), may_be_missing=True)

    def _with_missing(self, value: Value, missing: Term | None) -> Value:
        if missing is None:
            return value
        value = self._as_exact_float(value)
        term = self.term(value, FLOAT64) if value.term is None else self._exact_term(value)
        return value._replace(term=self.builder.replace_where(missing, math.nan, term), may_be_missing=True)

    # ---- Numbers ----

    def _in_floats(self, operation: str, *values: Value) -> Value:
        dtype = float_type(values)
        result = derived(self.builder.apply(operation, *(self.term(each, dtype) for each in values)), "f", values)
        return result._replace(is_wide=dtype == FLOAT64)

    def _on_numbers(self, operation: str, a: Value, b: Value) -> Value:
        if "f" in (a.kind, b.kind):
            return self._in_floats(operation, a, b)
        bounds = RANGES[operation]((a.lowest, a.highest), (b.lowest, b.highest))
        magnitude = max(-bounds[0], bounds[1], a.magnitude, b.magnitude)
        if (a.may_be_missing or b.may_be_missing) and operation in _EXACT_IN_FLOATS and magnitude <= FLOAT64_INTEGERS:
            dtype = exact_float_type(magnitude)
            term = self.builder.apply(operation, self.term(a, dtype), self.term(b, dtype))
            if operation == "multiply" and min(a.lowest, b.lowest) < 0:
                # No integer is -0.
                term = self.builder.against("add", term, 0)
            result = derived(term, "i", (a, b), bounds)
        else:
            result = self._where_present(partial(self._in_integers, operation), a, b)
        stays_bool = a.kind == b.kind == "b" and operation in ("minimum", "maximum", "and", "or")
        return result._replace(kind="b") if stays_bool else result

    def _in_integers(self, operation: str, a: Value, b: Value) -> Value:
        """Where the ranges leave room for a wrong result, the program checks for one."""
        builder = self.builder
        ranges = [(max(each.lowest, LOWEST_INT64), min(each.highest, HIGHEST_INT64)) for each in (a, b)]
        lowest, highest = RANGES[operation](*ranges)
        divides = operation in ("floor_divide", "remainder")
        # A remainder is computed from the quotient.
        dtype = integer_type(*ranges, (lowest, highest), RANGES["floor_divide"](*ranges) if divides else (0, 0))
        left = self.term(a, dtype)
        right = self.term(b, dtype)
        if divides and b.lowest <= 0 <= b.highest:
            self._check(builder.against("equal", right, 0), "an integer is divided by zero here")
        if operation == "power" and b.lowest < 0:
            self._check(builder.against("less", right, 0), "an integer has a negative exponent here; make it a float")
        if not fits(lowest, highest, INT64):
            if divides:
                is_lowest = builder.against("equal", left, LOWEST_INT64)
                self._check(builder.apply("and", is_lowest, builder.against("equal", right, -1)), _OVERFLOW)
            else:
                self._check(builder.apply(f"{operation}_overflows", left, right), _OVERFLOW)
            # Cells that are not used may have wrapped around to any value.
            lowest, highest = LOWEST_INT64, HIGHEST_INT64
        return derived(builder.apply(operation, left, right), "i", (a, b), (lowest, highest))

    def _power(self, base: Value, exponent: Value) -> Value:
        is_constant = exponent.term is None
        if "f" not in (base.kind, exponent.kind) and not (is_constant and exponent.number < 0):
            if is_constant and exponent.number == 2:
                return self._on_numbers("multiply", base, base)
            return self._on_numbers("power", base, exponent)
        if is_constant and exponent.number == 2:
            return self._in_floats("multiply", base, base)
        if is_constant and exponent.number == 0.5:
            return self._in_floats("sqrt", base)
        if is_constant and exponent.number in (3, 4) and float_type([base]) == FLOAT32:
            # In float64 the products lose nothing that float32 would show.
            wide = self.term(base, FLOAT64)
            square = self.builder.apply("multiply", wide, wide)
            product = self.builder.apply("multiply", square, wide if exponent.number == 3 else square)
            return derived(self.builder.cast(product, FLOAT32), "f", [base])
        return self._where_present(partial(self._in_floats, "power"), base, exponent)

    def _clip(self, a: Value, low: Value, high: Value) -> Value:
        values = a, low, high
        if all(each.kind != "f" for each in values):
            return self._on_numbers("minimum", self._on_numbers("maximum", a, low), high)
        # All three decide the type, or else two numbers would make it float64 between them.
        dtype = float_type(values)
        raised = self.builder.apply("maximum", self.term(a, dtype), self.term(low, dtype))
        result = derived(self.builder.apply("minimum", raised, self.term(high, dtype)), "f", values)
        return result._replace(is_wide=dtype == FLOAT64)

    def _negative(self, a: Value) -> Value:
        if a.term is None:
            return Value.of_number(-a.number)
        return self._in_floats("negative", a) if a.kind == "f" else self._on_numbers("subtract", _ZERO, a)

    def _absolute(self, a: Value) -> Value:
        if a.kind == "f":
            return self._in_floats("abs", a)
        return a if a.lowest >= 0 else self._on_numbers("maximum", a, self._negative(a))

    def _rounding(self, operation: str, a: Value) -> Value:
        return self._in_floats(operation, a) if a.kind == "f" else a

    # ---- Truth values and bits ----

    def _comparison(self, operation: str, a: Value, b: Value) -> Value:
        a, b = _as_compared_with(a, b), _as_compared_with(b, a)
        dtype = _comparison_type(a, b)
        if dtype is None:
            return self._where_present(partial(self._comparison, operation), a, b)
        truth = self.builder.apply(operation, self.term(a, dtype), self.term(b, dtype))
        result = derived(truth, "b", (a, b))._replace(may_be_missing=False)
        return self._with_missing(result, self.is_missing((a, b)))

    def _logical(self, operation: str, a: Value, b: Value) -> Value:
        truth = self.builder.apply(operation, self.truth(a), self.truth(b))
        return self._with_missing(derived(truth, "b", (a, b))._replace(may_be_missing=False), self.is_missing((a, b)))

    def _bitwise(self, operation: str, a: Value, b: Value) -> Value:
        self._refuse_floats(a, b)
        return self._logical(operation, a, b) if a.kind == b.kind == "b" else self._on_numbers(operation, a, b)

    def _invert(self, a: Value) -> Value:
        self._refuse_floats(a)
        if a.kind == "b":
            return self._comparison("equal", a, _ZERO)
        return self._on_numbers("subtract", Value.of_number(-1), a)

    def _refuse_floats(self, *values: Value) -> None:
        if any(value.kind == "f" for value in values):
            self.place.refuse("&, | and ~ take no floats; put each comparison in parentheses, as in (a > 0) & (b < 1)")

    def _is_nan(self, a: Value) -> Value:
        """It is true of a missing cell, which is how an expression finds those."""
        truth = self.builder.is_nan(self.term(a, FLOAT64) if a.term is None else self._exact_term(a))
        return derived(truth, "b", [a])._replace(may_be_missing=False)

    def _is_finite(self, a: Value) -> Value:
        size = self.builder.apply("abs", self.term(a, float_type([a])))
        return derived(self.builder.against("less", size, math.inf), "b", [a])._replace(may_be_missing=False)

    def _where(self, condition: Value, a: Value, b: Value) -> Value:
        values = condition, a, b
        truth = self.truth(condition)
        missing = self.is_missing([condition])
        bounds = min(a.lowest, b.lowest), max(a.highest, b.highest)
        kind = "f" if "f" in (a.kind, b.kind) else "b" if a.kind == b.kind == "b" else "i"
        may_be_missing = any(each.may_be_missing for each in values)
        if kind == "f":
            dtype = float_type(values)
        else:
            dtype = exact_float_type(max(-bounds[0], bounds[1])) if may_be_missing else integer_type(bounds)

        branches = []
        for branch, is_passed_over in (a, self.builder.negation(truth)), (b, truth):
            with self.unused_where(missing), self.unused_where(is_passed_over):
                is_exact_float = kind != "f" and may_be_missing
                branches.append(self.term(self._as_exact_float(branch) if is_exact_float else branch, dtype))
        chosen = self.builder.replace_where(missing, math.nan, self.builder.apply("select", truth, *branches))
        result = derived(chosen, kind, values, bounds)
        return result._replace(is_wide=dtype == FLOAT64) if kind == "f" else result


def _as_compared_with(value: Value, other: Value) -> Value:
    """Programs do not compute in narrow floats, so a number beside such an array is rounded beforehand."""
    nearest = rounded(value.number, other.narrow_float) if value.term is None and other.narrow_float else None
    return value if nearest is None else Value.of_number(nearest)


def _comparison_type(a: Value, b: Value) -> DType | None:
    """As in NumPy, a number is rounded to the type of a float array. None if integers must first leave their floats."""
    if any(each.kind == "f" and each.term is not None for each in (a, b)):
        integers = [each for each in (a, b) if each.kind != "f" and each.term is not None]
        is_exact = all(exact_float_type(each.magnitude) == FLOAT32 for each in integers)
        return float_type((a, b)) if is_exact else FLOAT64
    magnitude = max(a.magnitude, b.magnitude)
    if "f" in (a.kind, b.kind):
        numbers = [each.number for each in (a, b) if each.kind == "f"]
        return exact_float_type(magnitude) if all(rounded(each, FLOAT32) == each for each in numbers) else FLOAT64
    if a.may_be_missing or b.may_be_missing:
        return exact_float_type(magnitude) if magnitude <= FLOAT64_INTEGERS else None
    if magnitude > HIGHEST_INT64 and min(a.lowest, b.lowest) >= 0:
        return UINT64
    return integer_type((a.lowest, a.highest), (b.lowest, b.highest))
