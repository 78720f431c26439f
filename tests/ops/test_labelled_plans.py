"""The plan for labels, with every op, against one plain oracle for each label."""

from array import array
from math import prod

import numpy as np
from drawing import draw_shape, draw_type, draw_values, in_some_layout, pick, same_bits
from oracles import OPS, as_groups, assert_close, expected, result_type

from tensorcli.arrays import BY_NAME
from tensorcli.engine.reduction import Reduction
from tensorcli.formats.read import array_source
from tensorcli.ops.groups import Labels
from tensorcli.ops.reduce import plan_reduction
from tensorcli.run.executor import ArraySink, Executor
from tensorcli.run.monitor import Monitor

# Sums and products of random integers overflow, which other tests cover.
SAFE_OPS = [op for op in OPS if op not in ("sum", "prod", "l1")]


def draw_labels(rng, shape, axes):
    count = pick(rng, [1, 2, 5, 12, 40])
    size = prod(shape[axis] for axis in axes)
    match pick(rng, ["scattered", "rising", "cyclic"]):
        case "scattered":
            labels = rng.integers(-1, count, size)
        case "rising":
            labels = np.sort(rng.integers(-1, count, size))
        case _:
            labels = np.arange(size) // pick(rng, [1, 3, 30]) % count
    labels[-1] = max(labels[-1], 0)
    return labels.astype("i4").reshape([length if axis in axes else 1 for axis, length in enumerate(shape)])


def reduced(values, labels, label_axes, axes, ops, skip_nan, memory, threads=2):
    sizes = np.bincount(labels[labels >= 0]).tolist()
    line = labels.ravel().tolist() if len(label_axes) == 1 else None
    reduction = Reduction(
        ops=tuple(ops),
        dtype=BY_NAME[values.dtype.name],
        result_types=tuple(BY_NAME[result_type(op, values.dtype).name] for op in ops),
        group_size=prod(values.shape[axis] for axis in axes),
        refuse_overflow=False,
        skip_nan=skip_nan,
    )
    sources = [array_source(values, "x"), array_source(labels, "labels")]
    described = Labels(label_axes, "label", array("q", sizes), line, marks_gaps=False)
    plan = plan_reduction(sources, axes, reduction, keepdims=False, memory=memory, labels=described)
    sink = ArraySink(plan.results)
    Executor(threads).run(plan, sources, sink, Monitor())
    return [np.moveaxis(sink.arrays[op].numpy(), plan.label_place, 0) for op in ops]


def check(rng, values, label_axes, axes, ops, memory):
    labels = draw_labels(rng, values.shape, label_axes)
    skip_nan = rng.random() < 0.5
    values = in_some_layout(rng, values)
    results = reduced(values, in_some_layout(rng, labels), label_axes, axes, ops, skip_nan, memory)
    groups = as_groups(values, axes)
    of_elements = as_groups(np.broadcast_to(labels, values.shape), axes)[0]
    for op, result in zip(ops, results, strict=True):
        assert len(result) == labels.max() + 1
        for label, got in enumerate(result):
            [members] = np.nonzero(of_elements == label)
            context = op, label, values.dtype, values.shape, values.strides, label_axes, axes, skip_nan, memory
            if op.startswith("arg"):
                within = expected(op, groups[:, members], skip_nan)[0] if members.size else np.full(len(groups), -1)
                assert_close(got, np.append(members, -1)[within], 0, context)
            elif not members.size and op in ("max", "min", "absmax") and got.dtype.kind == "f":
                assert np.isnan(got).all()
            else:
                assert_close(got, *expected(op, groups[:, members], skip_nan), context)


def test_random_jobs(instruction_set, seed):
    rng = np.random.default_rng(seed)
    for _ in range(160):
        rank = pick(rng, [1, 2, 2, 3, 3, 4])
        values = draw_values(rng, draw_shape(rng, rank, pick(rng, [500, 5000, 20_000])), draw_type(rng))
        label_axes = tuple(sorted(rng.choice(rank, min(rank, pick(rng, [1, 1, 2])), replace=False).tolist()))
        axes = tuple(axis for axis in range(rank) if axis in label_axes or rng.random() < 0.25)
        ops = list(rng.choice(SAFE_OPS, 2, replace=False)) + pick(rng, [[], ["p25"]])
        check(rng, values, label_axes, axes, ops, pick(rng, [2**28, max(2000, values.nbytes // 20)]))


def test_large_groups(instruction_set, seed):
    rng = np.random.default_rng(seed)
    jobs = [((9, 190, 210), (1, 2), (1, 2)), ((150_000,), (0,), (0,)), ((60, 50, 41), (0,), (0, 1, 2))]
    for shape, label_axes, axes in jobs:
        for memory in 2**28, 2**14:
            values = draw_values(rng, shape, pick(rng, ["u2", "f4", "f8"]))
            check(rng, values, label_axes, axes, ["mean", "argmax", "median"], memory)


def test_bits_do_not_depend_on_threads(seed):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((3, 700, 900))
    labels = rng.integers(0, 9, (1, 700, 900), "i4")
    alone, shared = (
        reduced(values, labels, (1, 2), (1, 2), ["sum", "std"], False, 2**28, threads) for threads in (1, 5)
    )
    assert all(map(same_bits, alone, shared, strict=True))
