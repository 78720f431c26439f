"""Random expressions against long double and Python integers.

An expression is grown one operation at a time. Each new whole is computed from the arrays, and must be what the oracle
makes of its parts, which have been checked already. So no ill-conditioned step can widen the tolerance of the next.
"""

import operator
import re
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

import numpy as np
import pytest
from drawing import TYPES, draw_shape, draw_type, draw_values, in_some_layout, pick
from oracles import WIDE, as_groups, assert_close, expected, result_type

import tensorcli
from tensorcli import TensorError
from tensorcli.expressions.parsing import FUNCTIONS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

LOWEST, HIGHEST = -(2**63), 2**63 - 1
F4, F8 = np.dtype("f4"), np.dtype("f8")

# Each operation by its form. These always give floats.
IN_FLOATS = {
    **{f"{name}({{}})": getattr(np, name) for name in ("sqrt", "exp", "log", "log2", "log10", "log1p")},
    **{f"{name}({{}})": getattr(np, name) for name in ("sin", "cos", "tan", "tanh", "radians")},
    "arctan2({}, {})": np.arctan2,
    "hypot({}, {})": np.hypot,
    "({} / {})": np.divide,
}
# These keep integers: what they do to floats, and to Python's integers. None stands for an error.
ON_NUMBERS = {
    "({} + {})": (np.add, operator.add),
    "({} - {})": (np.subtract, operator.sub),
    "({} * {})": (np.multiply, operator.mul),
    "({} // {})": (np.floor_divide, lambda a, b: a // b if b else None),
    "({} % {})": (np.remainder, lambda a, b: a % b if b else None),
    "({} ** {})": (np.power, lambda a, b: None if b < 0 or (abs(a) > 1 and b > 64) else a**b),
    "(-{})": (np.negative, operator.neg),
    "(+{})": (np.positive, int),
    "abs({})": (np.abs, abs),
    "floor({})": (np.floor, int),
    "ceil({})": (np.ceil, int),
    "round({})": (np.rint, int),
    "minimum({}, {})": (np.minimum, min),
    "maximum({}, {})": (np.maximum, max),
    "clip({}, {}, {})": (lambda a, low, high: np.minimum(np.maximum(a, low), high), lambda a, b, c: min(max(a, b), c)),
}
ON_BITS = {"({} & {})": operator.and_, "({} | {})": operator.or_, "(~{})": operator.invert}
COMPARISONS = {
    "({} < {})": np.less,
    "({} <= {})": np.less_equal,
    "({} > {})": np.greater,
    "({} >= {})": np.greater_equal,
    "({} == {})": np.equal,
    "({} != {})": np.not_equal,
}
LOGIC = {"({} and {})": np.logical_and, "({} or {})": np.logical_or, "(not {})": np.logical_not}
TESTS = {"isnan({})": np.isnan, "isfinite({})": np.isfinite}
CHAIN, WHERE, POWER = "({} < {} <= {})", "where({}, {}, {})", "({} ** {})"
FORMS = [*IN_FLOATS, *ON_NUMBERS, *ON_BITS, *COMPARISONS, *LOGIC, *TESTS, CHAIN, WHERE]
EXTREMES = ("minimum({}, {})", "maximum({}, {})", "clip({}, {}, {})")
KEEPING_BOOLS = (*EXTREMES, *ON_BITS, "(+{})", "abs({})", "floor({})", "ceil({})", "round({})")

NUMBERS = [0, 1, 2, 2, 3, 4, -1, -2, 7, 255, 65536, 2**24 + 1, 2**31, -(2**31), 2**53 + 1, HIGHEST, LOWEST, True, False]
NUMBERS += [0.0, -0.0, 0.5, 0.1, 1.0, 2.0, 3.0, -2.5, 1000.3, 1e30, 1e300, 1e-300, np.inf, -np.inf, np.nan]


class Part(NamedTuple):
    """An expression, and all that is expected of it."""

    text: str
    # In long double, which holds every 64-bit integer. A missing cell is NaN.
    values: np.ndarray
    # "b", "i" or "f".
    kind: str
    is_wide: bool = False
    may_be_missing: bool = False
    # The cells whose computation is an error.
    faults: np.ndarray = np.False_
    is_number: bool = False
    is_float16: bool = False

    @property
    def missing(self):
        return np.isnan(self.values) & self.may_be_missing

    @property
    def dtype(self):
        if self.kind == "f":
            return F8 if self.is_wide else F4
        return F8 if self.may_be_missing else np.dtype("?" if self.kind == "b" else "i8")


def number(value):
    kind = {bool: "b", int: "i", float: "f"}[type(value)]
    return Part(f"({value!r})", np.asarray(WIDE(value)), kind, is_number=True)


def named(name, values, missing=None):
    wide = values.astype(WIDE) if missing is None else np.where(missing, np.nan, values.astype(WIDE))
    is_wide = values.dtype.itemsize > 2 and values.dtype != F4
    kind = values.dtype.kind.replace("u", "i")
    return Part(name, wide, kind, is_wide, missing is not None, is_float16=values.dtype == "f2")


def has_room(part, dtype):
    rounded = part.values.astype(dtype)
    return np.isfinite(rounded) == np.isfinite(part.values) and (rounded == 0) == (part.values == 0)


def float_type(parts):
    return F8 if any(part.is_wide or (part.is_number and not has_room(part, F4)) for part in parts) else F4


def rounded_to(dtype, parts):
    return [part.values.astype(dtype).astype(WIDE) for part in parts]


def either(masks):
    return reduce(np.logical_or, masks)


def compared(function, a, b):
    """Integers compare exactly, and a number takes a float array's type."""
    if "f" not in (a.kind, b.kind):
        return function(a.values, b.values)
    for array, other in (a, b), (b, a):
        if array.kind == "f" and not array.is_number and other.is_number:
            dtype = "f2" if array.is_float16 and has_room(other, "f2") else float_type([a, b])
            return function(*rounded_to(dtype, [a, b]))
    return function(*rounded_to(F8, [a, b]))


def in_integers(function, parts):
    """The exact results, and where there are none in int64."""
    columns = np.broadcast_arrays(*(np.nan_to_num(part.values) for part in parts))
    rows = zip(*(as_integers(column.ravel()) for column in columns), strict=True)
    results = [function(*row) for row in rows]
    fits = [result is not None and LOWEST <= result <= HIGHEST for result in results]
    values = np.array([result if fit else 0 for result, fit in zip(results, fits, strict=True)], "i8")
    return values.astype(WIDE).reshape(columns[0].shape), ~np.array(fits, bool).reshape(columns[0].shape)


def as_integers(values):
    return np.where(values < 0, values.astype("i8").astype(object), values.astype("u8").astype(object)).tolist()


def applied(form, parts):
    """The oracle for one operation."""
    kinds, last = {part.kind for part in parts}, parts[-1]
    missing, faults = either(part.missing for part in parts), either(part.faults for part in parts)
    is_wide, may_be_missing = any(part.is_wide for part in parts), any(part.may_be_missing for part in parts)
    kind = "b"
    if form == WHERE:
        condition, a, b = parts
        kind = "f" if "f" in (a.kind, b.kind) else "b" if a.kind == b.kind == "b" else "i"
        is_wide = float_type(parts) == F8 if kind == "f" else is_wide
        taken, missing = condition.values != 0, condition.missing
        values = np.where(taken, *rounded_to(float_type(parts) if kind == "f" else WIDE, [a, b]))
        faults = condition.faults | (np.where(taken, a.faults, b.faults) & ~missing)
    elif form in TESTS:
        values, missing, may_be_missing = TESTS[form](last.values), False, False
    elif form in LOGIC:
        values = LOGIC[form](*(part.values != 0 for part in parts))
    elif form in COMPARISONS:
        values = compared(COMPARISONS[form], *parts)
    elif form == CHAIN:
        values = compared(np.less, *parts[:2]) & compared(np.less_equal, *parts[1:])
    elif form == "(~{})" and kinds == {"b"}:
        values = last.values == 0
    elif form in IN_FLOATS or "f" in kinds or (form == POWER and last.is_number and last.values < 0):
        kind, is_wide = "f", float_type(parts) == F8
        operands = rounded_to(float_type(parts), parts)
        if form == POWER and last.is_number and last.values == 0.5:
            # As in NumPy. It differs from a power at -0 and -inf.
            values = np.sqrt(operands[0])
        else:
            values = (IN_FLOATS.get(form) or ON_NUMBERS[form][0])(*operands)
    else:
        kind = "b" if kinds == {"b"} and form in KEEPING_BOOLS else "i"
        values, is_wrong = in_integers(ON_BITS.get(form) or ON_NUMBERS[form][1], parts)
        faults = faults | (is_wrong & ~missing)
    values = np.where(missing, np.nan, np.asarray(values).astype(WIDE))
    text = form.format(*(part.text for part in parts))
    return Part(text, values, kind, is_wide, may_be_missing, np.broadcast_to(faults, values.shape))


def assert_within_2_ulp(got, want, context, *, signs_zeros=True):
    limits = np.finfo(got.dtype)
    rounded = want.astype(got.dtype)
    exponents = np.where(want == 0, limits.minexp, np.maximum(np.frexp(want)[1] - 1, limits.minexp))
    ulps = abs(got - want) / np.ldexp(WIDE(1), exponents - limits.nmant)
    right = (got == rounded) | (np.isnan(got) & np.isnan(want)) | ((ulps <= 2) & (want != 0))
    if signs_zeros:
        right &= (want != 0) | (np.signbit(got) == np.signbit(want))
    wrong = np.flatnonzero(~right)[:4]
    assert right.all(), f"{context}: at {wrong} got {got.ravel()[wrong]}, wanted {want.ravel()[wrong]}"


def largest_integer(part):
    return np.nan_to_num(abs(part.values)).max(initial=0) if part.kind == "i" else 0


def checked(form, parts, data, settings):
    """The operation, with the values that were computed for it. None if it is refused for the size of an integer."""
    whole = applied(form, parts)
    text, let = whole.text, settings["let"]
    context = (text, {name: (each.dtype, each.shape) for name, each in {"x": data, **let}.items()}, *settings)
    if whole.faults.any():
        with pytest.raises(TensorError, match=r"integer|int64"):
            tensorcli.calc(text, data, **settings)
            pytest.fail(f"no error for {context}")
        text, let = f"where(faults, False, {text})", {**let, "faults": whole.faults}
    try:
        got = tensorcli.calc(text, data, **settings | {"let": let})
    except TensorError as error:
        largest = max(map(largest_integer, [whole, *parts]))
        is_beside_missing = any(part.may_be_missing for part in parts) and re.search(r"2\^53|cannot hold", str(error))
        if (is_beside_missing and largest > 2**53) or ("uint64" in str(error) and largest > HIGHEST):
            return None
        raise AssertionError(context) from error
    assert (got.dtype, got.shape) == (whole.dtype, whole.values.shape), context
    want = np.where(whole.faults, 0, whole.values)
    if whole.kind == "f":
        assert_within_2_ulp(got, want, context, signs_zeros=form not in EXTREMES)
        return whole._replace(values=got.astype(WIDE))
    np.testing.assert_array_equal(got.astype(WIDE), want, err_msg=str(context))
    assert not np.signbit(got[want == 0]).any(), context
    return whole


def draw_operand(rng, shape, dtype):
    if dtype.kind in "iu" and rng.random() < 0.4:
        return np.asarray(rng.integers(-9 * (dtype.kind == "i"), 10, shape, dtype))
    values = np.asarray(draw_values(rng, shape, dtype))
    if dtype.kind == "f" and rng.random() < 0.4:
        common = np.array([each for each in NUMBERS if isinstance(each, float)]).astype(dtype)
        return np.where(rng.random(shape) < 0.5, rng.choice(common, shape), values)
    return values


def draw_mask(rng, shape):
    """At least one cell is true, if there is any."""
    draws = rng.random(shape)
    return np.asarray(draws <= max(pick(rng, [0.02, 0.3, 0.9]), np.min(draws, initial=1)))


def draw_arrays(rng, shape, types):
    """The input, the other settings of a call, and a part for each array."""
    arrays, parts, settings = {}, [], {}
    for name in "xabc":
        own = shape
        if name != "x" and rng.random() < 0.4:
            own = tuple(pick(rng, [1, length]) for length in shape)[rng.integers(len(shape) + 1) :]
        values = draw_operand(rng, own, pick(rng, types))
        marking = pick(rng, [None] * 5 + ["mask"] + ["missing"] * (name == "x")) if values.size else None
        if marking and values.dtype.kind in "iu" and values.dtype.itemsize == 8:
            values = np.asarray(values >> pick(rng, [11, 40]))
        if own and not marking and rng.random() < 0.1:
            arrays[name] = values = np.broadcast_to(values[:1], own)
        else:
            arrays[name] = in_some_layout(rng, values)
        missing = draw_mask(rng, own) if marking else None
        if marking == "mask":
            arrays[name] = np.ma.MaskedArray(arrays[name], in_some_layout(rng, missing))
        elif marking == "missing":
            marker = values.flat[0].item() + 0
            settings["missing"], missing = marker, values == marker
        parts.append(named(name, values, missing))
    if rng.random() < 0.25:
        settings["memory"] = max(16, int(np.prod(shape)) * pick(rng, [1, 4]))
    return arrays.pop("x"), {"let": arrays, **settings}, parts


def draw_arguments(rng, form, parts):
    """One is an array, and most often the newest part, so that expressions grow deep."""
    usable = [part for part in parts if len(part.text) < 400 and (part.kind != "f" or form not in ON_BITS)]
    numbers = [each for each in NUMBERS if not isinstance(each, float) or form not in ON_BITS]
    if not usable:
        return None
    arguments = [
        pick(rng, usable) if rng.random() < 0.65 else number(pick(rng, numbers)) for _ in range(form.count("{"))
    ]
    arguments[pick(rng, range(len(arguments))) if form != CHAIN else 1] = pick(rng, [usable[-1], pick(rng, usable)])
    return arguments


def check_reduction(rng, whole, data, settings):
    op = pick(rng, ["sum", "mean", "max", "min", "any"] + ["count"] * (not whole.faults.any()))
    axes = tuple(axis for axis in range(whole.values.ndim) if rng.random() < 0.6)
    groups = as_groups(whole.values.astype(whole.dtype), axes)
    want = expected(op, groups, skip_nan=whole.may_be_missing)
    settings = {**settings, "expr": whole.text, "noop_with_empty_axes": True}
    if want is None or whole.faults.any():
        with pytest.raises(TensorError):
            tensorcli.reduce(data, op, axes, **settings)
        return
    got = tensorcli.reduce(data, op, axes, **settings)
    context = (op, axes, whole.text, whole.dtype, whole.values.shape)
    assert (got.dtype, got.shape) == (result_type(op, whole.dtype), tuple(np.delete(whole.values.shape, axes))), context
    assert_close(got, *want, context)


def check_where(rng, whole, data, settings):
    """The cells that are left out are missing, and cannot be at fault."""
    left_out = draw_mask(rng, whole.values.shape) | whole.faults
    if largest_integer(whole._replace(values=np.where(left_out, 0, whole.values))) > 2**53:
        return
    got = tensorcli.calc(whole.text, data, where=in_some_layout(rng, np.asarray(~left_out)), **settings)
    want = np.where(left_out, np.nan, whole.values).astype(whole._replace(may_be_missing=True).dtype)
    np.testing.assert_array_equal(got, want, err_msg=whole.text, strict=True)


def grow_expressions(rng, shape, steps, forms=FORMS, types=(*TYPES, F4, F8)):
    data, settings, parts = draw_arrays(rng, shape, types)
    for _ in range(steps):
        form = pick(rng, [*forms, WHERE, WHERE])
        arguments = draw_arguments(rng, form, parts)
        if not (arguments and (whole := checked(form, arguments, data, settings))):
            continue
        # A uint64 beyond int64 is an error as a result, but abs or floor may pass it on to a float.
        if whole.kind != "i" or max(map(largest_integer, arguments)) <= HIGHEST:
            if rng.random() < 0.2:
                check_reduction(rng, whole, data, settings)
            if rng.random() < 0.2:
                check_where(rng, whole, data, settings)
            parts.append(whole)


def test_the_oracle_knows_every_function():
    assert {form.partition("(")[0] for form in FORMS} - {""} == set(FUNCTIONS)


def test_expressions_of_every_type_and_layout(instruction_set, seed):
    rng = np.random.default_rng([seed, len(instruction_set)])
    for _ in range(70):
        grow_expressions(rng, draw_shape(rng, pick(rng, [0, 1, 1, 2, 2, 3, 4]), 600), 12)


def test_integer_expressions_are_exact_or_errors(instruction_set, seed):
    rng = np.random.default_rng([seed, len(instruction_set), 1])
    forms = [*ON_NUMBERS, *ON_BITS, "({} < {})", "({} == {})", WHERE]
    for _ in range(50):
        grow_expressions(rng, draw_shape(rng, pick(rng, [1, 2]), 70), 12, forms, TYPES[:9])


@pytest.mark.parametrize("shape", [(20_011,), (7001, 3), (81, 255), (79, 257), (5, 3, 1400)])
def test_long_arrays_with_short_and_long_runs(shape, instruction_set, seed):
    grow_expressions(np.random.default_rng([seed, len(instruction_set), *shape]), shape, 8)


@pytest.mark.parametrize("shape", [(0,), (3, 0), (0, 300), (2, 0, 5)])
def test_empty_arrays(shape, seed):
    rng = np.random.default_rng([seed, *shape])
    for _ in range(3):
        grow_expressions(rng, shape, 10)


def special_values(dtype):
    limits = np.finfo(dtype)
    ends = [limits.smallest_subnormal, limits.tiny / 3, limits.tiny, limits.eps, limits.max / 2, limits.max]
    near_one = [1 - limits.epsneg, 1, 1 + limits.eps]
    turns = [np.pi / 4, np.pi / 2, np.pi, np.log(limits.max), np.log(limits.tiny), 2.0**limits.nmant + 1]
    sizes = np.array([0, 0.5, 1.5, 2, 2.5, 3, 10, np.inf, np.nan, *ends, *near_one, *turns], dtype)
    return np.concatenate([sizes, -sizes])


def spread_values(rng, dtype, count):
    """Any bits, moderate sizes, and the neighbours of 1 and of the multiples of a right angle."""
    drawn = [
        np.frombuffer(rng.bytes(count * dtype.itemsize), dtype),
        rng.standard_normal(count) * 2.0 ** rng.integers(-30, 30, count),
        rng.uniform(-4, 4, count),
        rng.uniform(-1.2, 1.2, count) * np.log(np.finfo(dtype).max),
        1 + rng.standard_normal(count) * 2.0 ** rng.integers(-50, 0, count),
        np.rint(rng.standard_normal(count) * 2.0 ** rng.integers(1, 30, count)) * (np.pi / 2),
        rng.integers(-40, 40, count) / 2,
    ]
    # Adding zero quiets the signalling NaNs.
    return np.concatenate([each.astype(dtype) + 0 for each in drawn])


@pytest.mark.parametrize("dtype", [F4, F8], ids=str)
@pytest.mark.parametrize("form", [form for form in (*IN_FLOATS, *ON_NUMBERS) if form.count("{") < 3])
def test_each_function_is_within_2_ulp(form, dtype, instruction_set, seed):
    rng = np.random.default_rng(seed)
    specials = np.meshgrid(special_values(dtype), special_values(dtype))
    x, a = (np.concatenate([each.ravel(), spread_values(rng, dtype, 600)]) for each in specials)
    if form.count("{") == 2:
        rng.shuffle(a[specials[0].size :])
    checked(form, [named("x", x), named("a", a)][: form.count("{")], x, {"let": {"a": a}})


@pytest.mark.parametrize("dtype", [F4, F8], ids=str)
@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 4, 5, -1, -2, 0.5, -0.5, 1 / 3, 2.0, 3.0])
def test_constant_powers_are_within_2_ulp(exponent, dtype, instruction_set, seed):
    x = np.concatenate([special_values(dtype), spread_values(np.random.default_rng(seed), dtype, 200)])
    checked(POWER, [named("x", x), number(exponent)], x, {"let": {}})


@pytest.mark.parametrize(
    ("text", "last", "problem"),
    [
        ("x + 1", HIGHEST, "overflows"),
        ("x - 1", LOWEST, "overflows"),
        ("x * x", 3037000500, "overflows"),
        ("-x", LOWEST, "overflows"),
        ("abs(x)", LOWEST, "overflows"),
        ("x // -1", LOWEST, "overflows"),
        ("2 ** x", 63, "overflows"),
        ("2 ** x", -1, "negative exponent"),
        ("7 // x", 0, "divided by zero"),
        ("7 % x", 0, "divided by zero"),
    ],
)
def test_one_bad_cell_is_an_error_unless_it_is_not_used(text, last, problem, instruction_set):
    x = np.ones(20_003, "i8")
    x[-1] = last
    is_bad, others = x != 1, tensorcli.calc(text, x[:1]).item()
    with pytest.raises(TensorError, match=problem):
        tensorcli.calc(text, x)
    with pytest.raises(TensorError, match=problem):
        tensorcli.reduce(x, "max", expr=text)
    np.testing.assert_array_equal(tensorcli.calc(f"where(x == 1, {text}, 5)", x), np.where(is_bad, 5, others))
    for data, settings in (np.ma.MaskedArray(x, is_bad), {}), (x, {"missing": last}), (x, {"where": "x == 1"}):
        np.testing.assert_array_equal(tensorcli.calc(text, data, **settings), np.where(is_bad, np.nan, others))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("value", [0.1, 1000.3, 2049, 2**24 + 1, 1e-7])
def test_a_number_is_compared_in_the_type_of_a_float_array(value, dtype):
    x = np.array([0.1, 1000.3, 2049, 2**24 + 1, 1e-7]).astype(dtype)
    x = x[np.isfinite(x)]
    for form, function in COMPARISONS.items():
        np.testing.assert_array_equal(tensorcli.calc(form.format("x", value), x), function(x, value))
        np.testing.assert_array_equal(tensorcli.calc(form.format(value, "x"), x), function(value, x))


def test_the_type_of_a_result_does_not_depend_on_whether_any_integer_is_masked():
    some, none = (np.ma.MaskedArray(np.ones(2, "u1"), [is_masked, False]) for is_masked in (True, False))
    assert tensorcli.calc("x > 0", none).dtype == tensorcli.calc("x > 0", some).dtype


@pytest.mark.parametrize("text", ["clip(0.5, 0, x)", "clip(0.5, x, 1)", "clip(x, 0.5, 1)"])
def test_numbers_do_not_widen_a_clip(text):
    assert tensorcli.calc(text, np.ones(3, "f4")).dtype == "f4"


def test_bits_inside_a_chain_of_comparisons_need_parentheses():
    x = np.arange(4)
    assert tensorcli.calc("0 < (x & 3) < 3", x).tolist() == [False, True, True, False]
    for text in "x > 0 & x < 3", "x > (0) & (x) < 3":
        with pytest.raises(TensorError, match="come before comparisons"):
            tensorcli.calc(text, x)


def test_a_choice_between_uint64_and_negative_integers_beside_missing_cells():
    x = np.ma.MaskedArray([-5, 0, 1], [False, True, False], "i1")
    text = "where(x < 0, x, a) + 1"
    np.testing.assert_array_equal(tensorcli.calc(text, x, let={"a": np.array([7], "u8")}), [-4, np.nan, 8])
    with pytest.raises(TensorError, match="uint64"):
        tensorcli.calc(text, x, let={"a": np.ma.MaskedArray([2**63], [False], "u8")})


TOKENS = [
    *FUNCTIONS,
    *"x x x a b pi nan inf 0 1 2 -1 0.5 1e400 1e-400 1j 0x10 1_0 9223372036854775808 True None ... 'a' f'{x}'".split(),  # noqa: SIM905
    *"+ - * / // % ** < <= == != & | ~ ^ @ << and or not if else in is lambda for := = . , , : ; # \\".split(),  # noqa: SIM905
    *"((()))[]{}\n\0",
]
ATOMS = [
    *("x", "x", "a", "b", "pi", "nan", "inf", "True", "0", "1", "2", "-1", "63", "0.5", "-0.0", "1e39", "1e400"),
    *("9223372036854775807", "9223372036854775808", "18446744073709551616", "9" * 40, "9" * 400),
    *("x[0]", "x[9]", "x[::-1]", "x[::0]", "x[1:1]", "x[..., None]", "x[..., ...]", "x[0, 0, 0]", "pi[0]", "a[None]"),
    *(f"x[{'9' * 30}]", f"x[::{'9' * 30}]", f"x[-{'9' * 30}:]", f"x[{'None, ' * 70}]", "x[()]"),
]


def draw_text(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return pick(rng, ATOMS)
    form = pick(rng, FORMS)
    return form.format(*(draw_text(rng, depth - 1) for _ in range(form.count("{"))))


def assert_result_or_refusal(rng, text):
    x, a, b = (draw_values(rng, shape, draw_type(rng)) for shape in [(2, 3), (3,), (2, 1)])
    let = {"a": a, "b": np.ma.MaskedArray(b, [[True], [False]])}
    try:
        with suppress(TensorError):
            assert isinstance(tensorcli.calc(text, x, let=let), np.ndarray)
    except Exception as error:
        raise AssertionError((text[:300], x.dtype, a.dtype, b.dtype)) from error


def test_any_text_gives_a_result_or_a_refusal(seed):
    rng = np.random.default_rng(seed)
    for _ in range(400):
        valid = draw_text(rng, pick(rng, [1, 1, 2, 3]))
        soup = pick(rng, ["", " "]).join(pick(rng, TOKENS) for _ in range(rng.integers(1, 7)))
        letters = "".join(map(chr, rng.integers(pick(rng, [0x80, 0x800, 0x10000, 0x110000]), size=rng.integers(1, 5))))
        cut = rng.integers(len(valid) + 1)
        for text in valid, soup, letters, valid[:cut] + pick(rng, [soup, letters]) + valid[cut:]:
            assert_result_or_refusal(rng, text)


@pytest.mark.parametrize(
    "form",
    [
        *("({})", "-{}", "not {}", "{}+x", "x**{}", "{}<x", "{} or b", "abs({})", "x[{}]", "[{}]", "{}9"),
        *("where(b,{},x)", "where(x,a//x,{})", "where({},b,1)", "(0<{}<b)", "clip({},b,x)", "({}*b)//a"),
    ],
)
def test_deep_and_long_text_gives_a_result_or_a_refusal(form):
    rng = np.random.default_rng(0)
    before, after = form.split("{}")
    for count in 70, 149, 199, 9990 // len(before + after), 20_000:
        assert_result_or_refusal(rng, f"{before * count}x{after * count}")
