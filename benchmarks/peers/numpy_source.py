"""NumPy's formulations, as source text, so that the same lines run in this process and in a stand-alone script.

Each is the body of a function of `x` and, for two inputs, `y`.
"""

import math
import textwrap

import numpy as np

from benchmarks.jobs import Job
from benchmarks.peers.result_types import result_types


def define(job: Job, body: str, name: str = "run") -> str:
    return f"def {name}({'x, y' if len(job.inputs) == 2 else 'x'}):\n{textwrap.indent(body, '    ')}\n"


def bodies(job: Job) -> dict[str, str]:
    match job.command:
        case "reduce":
            return _reduce(job)
        case "pool":
            return {"NumPy": _pool(job)}
        case "conv":
            return {"NumPy": _conv(job)}
        case "filter":
            return {"SciPy": _filter(job), "SciPy FFT": _filter_by_fft(job)}
        case "contrast":
            return {"NumPy": _contrast(job)}
        case "cosine":
            return {"NumPy": _cosine(job)}
        case "nearest":
            return {"NumPy": _nearest(job)}
        case "compare":
            close = f"np.allclose(x, y, rtol={job.options['rtol']}, atol={job.options['atol']})"
            return {"NumPy": f"return {close}", "NumPy equal first": f"return (x == y).all() or {close}"}
    return {"NumPy": f"return x.astype({job.options['dtype']!r}, copy=False)"}


def reduction(job: Job, op: str) -> str:
    """One reduction of `x`, as an expression."""
    axis = f"axis={job.axes}"
    widened = f"{axis}, dtype='float32'" if job.x.dtype == "float16" else axis
    real = _real(job, "x")
    match op:
        case "sum" | "mean" | "prod" | "var" | "std":
            return f"x.{op}({widened})"
        case "argmax" | "argmin":
            return f"x.{op}({job.axes[0] if len(job.axes) == 1 else ''})"
        case "l1":
            return f"np.abs(x).sum({widened})"
        case "sum_square":
            return _dot(job, "x", "x")
        case "l2":
            return f"np.sqrt({_dot(job, 'x', 'x')})"
        case "log_sum":
            return f"np.log(x.sum({widened}))"
        case "log_sum_exp":
            peak = f"(peak := x.max({axis}, keepdims=True))"
            return f"np.log(np.exp({real} - {peak}).sum({axis})) + peak.squeeze({job.axes})"
    return f"x.{op}({axis})"


def _reduce(job: Job) -> dict[str, str]:
    body = "return " + ", ".join(reduction(job, op) for op in job.ops)
    found = {"NumPy": body}
    if job.op in ("l2", "sum_square") and job.axes == (len(job.x.shape) - 1,):
        squares = "np.vecdot(x, x)" if job.op == "sum_square" else "np.sqrt(np.vecdot(x, x))"
        found["NumPy vecdot"] = f"x = {_real(job, 'x')}\nreturn {squares}"
    return found


def _real(job: Job, name: str) -> str:
    return name if job.x.dtype == job.x.real_dtype else f"{name}.astype({job.x.real_dtype!r})"


def _dot(job: Job, left: str, right: str) -> str:
    letters = "abcdefgh"[: len(job.x.shape)]
    kept = "".join(letter for axis, letter in enumerate(letters) if axis not in job.axes)
    types = f"dtype={job.x.real_dtype!r}, casting='unsafe'"
    return f"np.einsum('{letters},{letters}->{kept}', {left}, {right}, {types})"


def _padding(job: Job) -> list[tuple[int, int]]:
    pads = dict(zip(job.axes, job.pad, strict=True))
    return [(pads.get(axis, 0),) * 2 for axis in range(len(job.x.shape))]


def _pool(job: Job) -> str:
    """One axis at a time over shifted slices, which is far faster than reducing a reshaped or windowed view."""
    extreme = job.op in ("max", "min")
    combine = f"np.{job.op}imum" if extreme else "np.add"
    (dtype,) = result_types(job)
    lines = [f"x = np.square(x, dtype={dtype!r})"] if job.op == "l2" else []
    if any(job.pad):
        # Repeating the edge changes no extreme.
        lines.append(f"x = np.pad(x, {_padding(job)}, {'edge' if extreme else 'constant'!r})")
    for axis, kernel, stride in zip(job.axes, job.kernel, job.stride, strict=True):
        span = (job.result_shape[axis] - 1) * stride + 1
        taps = [f"x[{':, ' * axis}{tap}:{tap + span}:{stride}]" for tap in range(kernel)]
        lines.append(f"out = {combine}({taps[0]}, {taps[1]}, dtype={dtype!r})")
        lines += [f"{combine}(out, {tap}, out=out)" for tap in taps[2:]]
        lines.append("x = out")
    if job.op == "avg" and any(job.pad):
        for axis, kernel, stride, pad in zip(job.axes, job.kernel, job.stride, job.pad, strict=True):
            inside = f"np.convolve(np.pad(np.ones({job.x.shape[axis]}), {pad}), np.ones({kernel}), 'valid')[::{stride}]"
            lines.append(f"x /= {inside}.astype(x.dtype).reshape(-1{', 1' * (len(job.x.shape) - axis - 1)})")
    elif job.op == "avg":
        lines.append(f"x /= {math.prod(job.kernel)}")
    return "\n".join([*lines, "return np.sqrt(x, out=x)" if job.op == "l2" else "return x"])


def _conv(job: Job) -> str:
    rank = len(job.kernel)
    places, taps = "hij"[:rank], "pqr"[:rank]
    last = job.options.get("channels_last")
    steps = ", ".join(f"::{stride}" for stride in job.stride)
    return f"""\
x = np.pad({_real(job, "x")}, {_padding(job)})
x = np.lib.stride_tricks.sliding_window_view({"np.moveaxis(x, -1, 1)" if last else "x"}, {job.kernel}, \
{tuple(range(2, 2 + rank))})[:, :, {steps}]
x = x.reshape(len(x), {job.groups}, -1, *x.shape[2:])
y = y.reshape({job.groups}, -1, *y.shape[1:])
out = np.einsum('ngc{places}{taps},gmc{taps}->{f"n{places}gm" if last else f"ngm{places}"}', x, y, optimize=True)
return out.reshape({job.result_shape})"""


def _filter(job: Job) -> str:
    mode = job.options["border"].replace("zero", "constant")
    source = _real(job, "x") if job.x.dtype == "float16" else "x"
    return f"""\
from scipy import ndimage
return ndimage.correlate({source}, y, output={job.x.real_dtype!r}, mode={mode!r}, axes={job.axes})"""


def _filter_by_fft(job: Job) -> str:
    mode = {"zero": "constant", "reflect": "symmetric", "nearest": "edge"}[job.options["border"]]
    kernel_shape = (1,) * job.axes[0] + job.kernel
    return f"""\
from scipy import signal
x = np.pad({_real(job, "x")}, {_padding(job)}, {mode!r})
return signal.oaconvolve(x, np.flip(y).reshape({kernel_shape}), 'valid', {job.axes})"""


def _contrast(job: Job) -> str:
    factor, real = job.options["factor"], job.x.real_dtype
    lines = [
        f"mean = x.mean(axis={job.axes}, keepdims=True, dtype='float64')",
        f"out = np.multiply(x, {factor}, dtype={real!r})",
        f"out += (mean * {1 - factor}).astype({real!r})",
    ]
    if job.x.kind != "f":
        limits = np.iinfo(job.x.dtype)
        lines.append(f"np.rint(out, out=out).clip({limits.min}, {limits.max}, out=out)")
    return "\n".join([*lines, f"return out.astype({job.x.dtype!r}, copy=False)"])


def _cosine(job: Job) -> str:
    pairs = (("x", "y"), ("x", "x"), ("y", "y"))
    if job.axes == (len(job.x.shape) - 1,) and job.x.shape[-1] >= 32:
        dot, left, right = (f"np.vecdot({a}, {b})" for a, b in pairs)
    else:
        dot, left, right = (_dot(job, a, b) for a, b in pairs)
    return f"x, y = {_real(job, 'x')}, {_real(job, 'y')}\nreturn {dot} / np.sqrt({left} * {right}).clip(1e-30)"


def _nearest(job: Job) -> str:
    top_k = job.options["top_k"]
    scoring = {
        "cosine": "scores = (x / np.sqrt(np.vecdot(x, x))[:, None]) @ y.T\nscores /= np.sqrt(np.vecdot(y, y))",
        "dot": "scores = x @ y.T",
        "l2": "scores = (2 * x) @ y.T\nscores -= np.vecdot(y, y)",
    }[job.metric]
    best = "np.take_along_axis(scores, order, 1)"
    if job.metric == "l2":
        best = f"np.sqrt((np.vecdot(x, x)[:, None] - {best}).clip(0))"
    return f"""\
x, y = {_real(job, "x")}, {_real(job, "y")}
{scoring}
indices = np.argpartition(scores, -{top_k}, axis=1)[:, -{top_k}:]
scores = np.take_along_axis(scores, indices, 1)
order = np.argsort(-scores, axis=1)
return np.take_along_axis(indices, order, 1), {best}"""
