"""The reductions in long double and Python integers, with the error that each result may have."""

from math import prod

import numpy as np

WIDE = np.longdouble
OPS = [
    *("sum", "mean", "max", "min", "prod", "sum_square", "l1", "l2", "log_sum", "log_sum_exp"),
    *("all", "any", "var", "std", "argmax", "argmin", "count", "absmax", "median", "p99.9"),
]
EPS = np.finfo("f8").eps


def result_type(op, dtype):
    if op == "absmax" and dtype.kind == "i":
        return np.dtype(f"u{dtype.itemsize}")
    if op in ("max", "min", "absmax"):
        return np.dtype(dtype.name)
    if op in ("all", "any"):
        return np.dtype(bool)
    if op in ("argmax", "argmin", "count"):
        return np.dtype("i8")
    if dtype.kind == "f":
        return np.dtype("f8" if dtype.itemsize == 8 else "f4")
    return np.dtype(("u8" if dtype.kind == "u" else "i8") if op in ("sum", "prod", "l1") else "f8")


def as_groups(values, axes):
    """One row for each group."""
    kept = [axis for axis in range(values.ndim) if axis not in axes]
    sizes = (prod(values.shape[axis] for axis in part) for part in (kept, axes))
    return values.transpose(*kept, *sorted(axes)).reshape(*sizes).astype(values.dtype.name)


def exact_totals(op, groups):
    if op != "prod":
        integers = groups.astype(np.int64 if groups.dtype.itemsize < 8 else object)
        return (abs(integers) if op == "l1" else integers).sum(axis=1).tolist()
    # More than 64 factors beyond -1, 0 and 1 overflow whatever they are.
    return [
        0 if 0 in row else prod(sorted(row, key=abs)[-65:]) * (-1) ** sorted(row, key=abs)[:-65].count(-1)
        for row in groups.tolist()
    ]


def first_extreme(op, groups, skip_nan):
    if not (skip_nan and groups.dtype.kind == "f"):
        return getattr(np, op)(groups, axis=1)
    best = (np.fmax if op == "argmax" else np.fmin).reduce(groups, axis=1, keepdims=True)
    return np.where(np.isnan(best[:, 0]), -1, (groups == best).argmax(axis=1))


def percentile(x, percent, skip_nan):
    """By sorting each row. An infinity wins over a finite neighbour."""
    if not x.size:
        return np.full(len(x), np.nan), 0
    count = (x == x).sum(axis=1)
    position = np.maximum(count - 1, 0) * percent / 100
    ranks = np.stack([np.floor(position), np.ceil(position)], axis=1).astype(int)
    low, high = np.take_along_axis(np.sort(x, axis=1), ranks, axis=1).T
    fraction = (position - ranks[:, 0]).astype(WIDE)
    value = np.where(fraction == 0, low, low * (1 - fraction) + high * fraction)
    error = np.where(fraction == 0, 0, np.maximum(abs(low), abs(high)) * 2 * EPS)
    return np.where(skip_nan | (count == x.shape[1]), value, np.nan), error


def wide_result(op, groups, skip_nan, ddof):
    """The result for each row, and the absolute error allowed before its final rounding."""
    x = groups.astype(WIDE)
    present = ~np.isnan(x) if skip_nan else np.ones(x.shape, bool)
    count = present.sum(axis=1)

    def total(values):
        return np.where(present, values, 0).sum(axis=1)

    # Long double's own rounding is all that a compensated float64 sum is allowed.
    slack = total(abs(x)) * EPS * (1 / 16 if groups.dtype.itemsize == 8 else 256 * (groups.dtype.kind == "f"))
    error = 0
    if op in ("max", "min"):
        neutral = -np.inf if op == "max" else np.inf
        value = getattr(np, op)(np.where(present, x, neutral), axis=1, initial=neutral)
    elif op == "median" or (op[0] == "p" and op[1].isdigit()):
        value, error = percentile(x, 50 if op == "median" else float(op[1:]), skip_nan)
    elif op == "absmax":
        value = np.max(np.where(present, abs(x), 0), axis=1, initial=0)
    elif op in ("sum", "mean"):
        value, error = (total(x), slack) if op == "sum" else (total(x) / count, slack / count)
    elif op == "log_sum":
        value, error = np.log(total(x)), slack / abs(total(x)) + EPS
    elif op == "prod":
        mantissas, exponents = np.frexp(np.where(present, x, 1))
        exponent = exponents.sum(axis=1)
        while mantissas.shape[1] > 1000:
            mantissas, exponents = np.frexp(np.multiply.reduceat(mantissas, range(0, mantissas.shape[1], 1000), axis=1))
            exponent += exponents.sum(axis=1)
        value = np.ldexp(mantissas.prod(axis=1), exponent)
        error = abs(value) * count * EPS
    elif op == "log_sum_exp":
        top = np.max(np.where(present, x, -np.inf), axis=1, initial=-np.inf)
        value = np.where(np.isfinite(top), top + np.log(total(np.exp(x - top[:, None]))), top)
        error = np.maximum(1, abs(value)) * (1e-14 if result_type(op, groups.dtype) == "f8" else 9e-7)
    elif op in ("var", "std"):
        centered = x - (total(x) / count)[:, None]
        centered -= (total(centered) / count)[:, None]
        value = np.where(count > ddof, total(centered**2) / (count - ddof), np.nan)
        value = np.sqrt(value) if op == "std" else value
        error = value * (1e-13 if result_type(op, groups.dtype) == "f8" else 1e-8)
    else:
        value = {"l1": total(abs(x)), "sum_square": total(x * x), "l2": np.sqrt(total(x * x))}[op]
        error = value * 64 * EPS
    return np.where((count == 0) & (skip_nan and groups.dtype.kind == "f"), np.nan, value), error


def expected(op, groups, skip_nan=False, ddof=0):
    """The result for each row and its allowed error; None if an integer result does not fit."""
    dtype = result_type(op, groups.dtype)
    if op in ("argmax", "argmin"):
        return first_extreme(op, groups, skip_nan), 0
    if op in ("all", "any"):
        return (groups != 0).all(axis=1) if op == "all" else (
            (groups != 0) & ((groups == groups) | (not skip_nan))
        ).any(axis=1), 0
    if op == "count":
        return (groups == groups).sum(axis=1), 0
    if dtype.kind == "f":
        with np.errstate(all="ignore"):
            return wide_result(op, groups, skip_nan, ddof)
    if op in ("max", "min"):
        low, high = (False, True) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return getattr(np, op)(groups, axis=1, initial=low if op == "max" else high), 0
    if op == "absmax":
        return np.array([max(map(abs, row), default=0) for row in groups.tolist()], dtype), 0
    totals = exact_totals(op, groups)
    return (
        (np.array(totals, dtype), 0)
        if all(np.iinfo(dtype).min <= total <= np.iinfo(dtype).max for total in totals)
        else None
    )


def assert_close(got, want, error, context=""):
    """Within `error` of `want`, and one rounding."""
    got, want = np.ravel(got), np.ravel(want)
    if got.dtype.kind != "f":
        np.testing.assert_array_equal(got, want, err_msg=str(context))
        return
    limits = np.finfo(got.dtype)
    with np.errstate(all="ignore"):
        allowed = (
            np.ravel(error) + abs(want) * limits.eps * (2 if got.dtype == "f8" else 0.5) + limits.smallest_subnormal
        )
        rounded = want.astype(got.dtype)
        right = (got == rounded) | (np.isnan(got) & np.isnan(want)) | (np.isfinite(want) & (abs(got - want) <= allowed))
    assert right.all(), f"{context}: at {np.flatnonzero(~right)[:4]} got {got[~right][:4]}, wanted {want[~right][:4]}"


def wide_cosine(a, b, axis, eps=0):
    a, b = np.broadcast_arrays(a.astype(WIDE), b.astype(WIDE))
    norms = (a * a).sum(axis) * (b * b).sum(axis)
    return np.where(norms == 0, 0, (a * b).sum(axis) / np.sqrt(norms + eps))
