"""The narrowest types in which a peer may fairly hold a result."""

import math

import numpy as np

from benchmarks.jobs import Job


def largest_magnitude(dtype: str) -> int:
    if dtype == "bool":
        return 1
    return max(np.iinfo(dtype).max, -np.iinfo(dtype).min)


def sum_type(dtype: str, count: int) -> str:
    """A type that adds `count` values of `dtype`; for integers, exactly whatever the values are."""
    kind = np.dtype(dtype).kind
    if kind == "f":
        return "float64" if dtype == "float64" else "float32"
    family = "int" if kind == "i" else "uint"
    for bits in (8, 16, 32):
        if count * largest_magnitude(dtype) <= np.iinfo(f"{family}{bits}").max:
            return f"{family}{bits}"
    return f"{family}64"


def float_sum_type(dtype: str, count: int) -> str:
    """As `sum_type`, for a library that adds only floats."""
    if np.dtype(dtype).kind == "f":
        return sum_type(dtype, count)
    return "float32" if count * largest_magnitude(dtype) <= 1 << 24 else "float64"


def result_types(job: Job) -> list[str]:
    """One for each of the job's results."""
    match job.command:
        case "reduce":
            return [_reduced_type(job, op, job.group_size) for op in job.ops]
        case "pool":
            return [_reduced_type(job, job.op, math.prod(job.kernel))]
        case "contrast" | "stretch":
            return [job.x.dtype]
        case "nearest":
            return ["int64", job.x.real_dtype]
        case "compare":
            return ["bool"]
        case "convert":
            return [job.options["dtype"]]
    return [job.x.real_dtype]


def _reduced_type(job: Job, op: str, count: int) -> str:
    match op:
        case "sum" | "l1":
            return sum_type(job.x.dtype, count)
        case "prod" if job.x.kind != "f":
            return "int64"
        case "max" | "min":
            return job.x.dtype
        case "all" | "any":
            return "bool"
        case "argmax" | "argmin":
            return "int64"
    return job.x.real_dtype
