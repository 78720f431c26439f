"""Jobs as ONNX models."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from benchmarks.jobs import Job, Shape

OPSET = 18
IR_VERSION = 9
REDUCERS = {
    "sum": "ReduceSum",
    "mean": "ReduceMean",
    "max": "ReduceMax",
    "min": "ReduceMin",
    "prod": "ReduceProd",
    "sum_square": "ReduceSumSquare",
    "l1": "ReduceL1",
    "l2": "ReduceL2",
    "log_sum": "ReduceLogSum",
    "log_sum_exp": "ReduceLogSumExp",
}


class Graph:
    """A graph of one input, named "x", built node by node."""

    def __init__(self, job: Job) -> None:
        self._x = job.x
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def node(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"value{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def constant(self, values: Any) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def input_as(self, dtype: str) -> str:
        return "x" if dtype == self._x.dtype else self.node("Cast", "x", to=_element_type(dtype))

    def reshape(self, value: str, shape: Shape) -> str:
        return self.node("Reshape", value, self.constant(shape))

    def serialize(self, outputs: list[str]) -> bytes:
        source = helper.make_tensor_value_info("x", _element_type(self._x.dtype), self._x.shape)
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self._nodes, "job", [source], results, self._constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)
        return model.SerializeToString()


def model(job: Job, arrays: Sequence[np.ndarray]) -> bytes:
    graph = Graph(job)
    if job.command == "reduce":
        outputs = [_reduction(graph, job, op) for op in job.ops]
    else:
        outputs = [_window_op(graph, job, arrays)]
    return graph.serialize(outputs)


def _element_type(dtype: str) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _reduction(graph: Graph, job: Job, op: str) -> str:
    if op in ("argmax", "argmin"):
        x, axis = ("x", job.axes[0]) if len(job.axes) == 1 else (graph.reshape("x", (-1,)), 0)
        return graph.node("ArgMax" if op == "argmax" else "ArgMin", x, axis=axis, keepdims=0)
    dtype = job.x.real_dtype
    if op in ("max", "min"):
        dtype = job.x.dtype
    elif op in ("sum", "prod", "l1") and job.x.kind != "f":
        dtype = "int64"
    x, axes = graph.input_as(dtype), graph.constant(job.axes)
    if op in REDUCERS:
        return graph.node(REDUCERS[op], x, axes, keepdims=0)
    deviations = graph.node("Sub", x, graph.node("ReduceMean", x, axes))
    variance = graph.node("ReduceMean", graph.node("Mul", deviations, deviations), axes, keepdims=0)
    return variance if op == "var" else graph.node("Sqrt", variance)


def _window_op(graph: Graph, job: Job, arrays: Sequence[np.ndarray]) -> str:
    shape, rank = job.x.shape, len(job.kernel)
    channels_last = job.axes[-1] != len(shape) - 1
    is_batch = job.command != "filter" and len(shape) == rank + 2
    x = graph.input_as(job.x.dtype if job.op == "max" and job.x.dtype in ("int8", "uint8") else job.x.real_dtype)
    if channels_last:
        x = graph.node("Transpose", x, perm=[0, rank + 1, *job.axes])
    elif not is_batch:
        x = graph.reshape(x, (-1, 1, *shape[-rank:]))

    geometry = {"kernel_shape": job.kernel, "strides": job.stride, "pads": job.pad * 2}
    match job.op or job.command:
        case "conv":
            out = graph.node("Conv", x, graph.constant(arrays[1]), group=job.groups, **geometry)
        case "filter":
            out = graph.node("Conv", x, graph.constant(arrays[1][None, None]), **geometry)
        case "max":
            out = graph.node("MaxPool", x, **geometry)
        case "min":
            out = graph.node("Neg", graph.node("MaxPool", graph.node("Neg", x), **geometry))
        case "avg":
            out = graph.node("AveragePool", x, **geometry)
        case "sum":
            taps = graph.constant(np.array(math.prod(job.kernel), job.x.real_dtype))
            out = graph.node("Mul", graph.node("AveragePool", x, count_include_pad=1, **geometry), taps)
            out = out if job.x.kind == "f" else graph.node("Round", out)
        case _:
            out = graph.node("LpPool", x, p=2, **geometry)

    if channels_last:
        return graph.node("Transpose", out, perm=[0, *range(2, rank + 2), 1])
    return out if is_batch else graph.reshape(out, job.result_shape)
