"""How plans cut their work: within the budget, along stored chunks, and from metadata alone."""

import pickle
from collections import Counter
from itertools import product
from math import prod

import numpy as np
import pytest
from planning import job_of_command

from tensorcli import TensorError
from tensorcli.arrays import box_size
from tensorcli.commands.contrast import Contrast
from tensorcli.commands.conv import Conv
from tensorcli.commands.convert import Convert
from tensorcli.commands.cosine import Cosine
from tensorcli.commands.filter import Filter
from tensorcli.commands.nearest import Nearest
from tensorcli.commands.pool import Pool
from tensorcli.commands.reduce import Reduce
from tensorcli.formats.source import Source
from tensorcli.run.cpus import cgroup_cpus, thread_count

MIB = 2**20


class Unreadable(Source):
    def __init__(self, shape, dtype="f4", chunks=None):
        super().__init__("huge", shape, np.dtype(dtype))
        if chunks:
            self.cuts = tuple([*range(0, length, chunk), length] for length, chunk in zip(shape, chunks, strict=True))

    def read(self, box, threads):
        raise AssertionError("planning must not read")


def plan_for(definition, source, operand_shapes=(), **options):
    operands = [Unreadable(shape) for shape in operand_shapes]
    inputs = [*operands, source] if definition is Nearest else [source, *operands]
    return job_of_command(definition(*inputs, **options)).plan


def data_reads(plan):
    for number, block in product(range(plan.tiles.count), range(plan.blocks_per_tile)):
        yield plan.tiles.cell(number), plan.reads(plan.tiles.cell(number), block)[0]


@pytest.mark.parametrize(
    ("command", "shape", "others", "settings"),
    [
        (Reduce, (10**9,), (), {"op": "sum"}),
        (Reduce, (3, 10**9), (), {"op": "mean,std,argmax", "axes": 0}),
        (Reduce, (10**9, 3), (), {"op": "std", "axes": 1}),
        (Convert, (50_000, 50_000), (), {}),
        (Pool, (50_000, 50_000), (), {"op": "max", "kernel": 3, "stride": 1}),
        (Pool, (2048,) * 3, (), {"op": "avg", "kernel": "5,5,5", "stride": 2, "pad": 2}),
        (Filter, (3, 10**9), [(3, 101)], {}),
        (Filter, (50_000, 50_000), (), {"gaussian": 2, "border": "wrap"}),
        (Filter, (2048,) * 3, (), {"median": "3,5,5", "border": "wrap"}),
        (Conv, (1, 3, 20_000, 20_000), [(64, 3, 3, 3)], {}),
        (Contrast, (30_000, 30_000, 3), [()], {}),
        (Contrast, (10**8, 2, 2, 3), [()], {"per_image": True}),
        (Cosine, (10**7, 384), [(384,)], {}),
        (Nearest, (10**7, 384), [(5000, 384)], {}),
    ],
)
def test_blocks_and_tiles_fit_the_default_budget(command, shape, others, settings):
    plan = pickle.loads(pickle.dumps(plan_for(command, Unreadable(shape), others, **settings)))
    assert plan.working_bytes <= 128 * MIB
    reads = 0
    for tile, box in data_reads(plan):
        assert box_size(box) * 4 <= 64 * MIB
        assert box_size(tile) * sum(result.dtype.itemsize for result in plan.results) <= 33 * MIB
        reads += box_size(box)
    assert reads <= prod(shape) * {Nearest: 3, Conv: 2}.get(command, 1.5)


@pytest.mark.parametrize("chunks", [(1, 1500, 2100), (700, 16, 16), (33, 100, 70)])
@pytest.mark.parametrize(
    ("command", "settings"),
    [
        (Reduce, {"op": "std", "axes": 0}),
        (Reduce, {"op": "max", "axes": (1, 2)}),
        (Convert, {}),
        (Pool, {"op": "sum", "kernel": (2, 2)}),
    ],
)
def test_each_stored_chunk_is_read_once(chunks, command, settings):
    shape, decoded = (700, 1500, 2100), Counter()
    for _, box in data_reads(plan_for(command, Unreadable(shape, "u2", chunks), **settings)):
        decoded.update(
            product(*(range(span[0] // size, span[-1] // size + 1) for span, size in zip(box, chunks, strict=True)))
        )
    assert set(decoded.values()) == {1}
    assert len(decoded) == prod(-(-length // size) for length, size in zip(shape, chunks, strict=True))


def test_an_absurd_shape_is_refused_before_it_is_cut():
    with pytest.raises(TensorError, match="the limit is"):
        plan_for(Reduce, Unreadable((2**30, 2**30)), op="sum")


@pytest.mark.parametrize(
    ("membership", "files", "cpus"),
    [
        ("0::/job/step", {"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000"}, 3),
        (
            "3:cpu,cpuacct:/a\n2:memory:/b",
            {"cpu,cpuacct/a/cpu.cfs_quota_us": "50000", "cpu,cpuacct/a/cpu.cfs_period_us": "100000"},
            1,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 256),
    ],
)
def test_the_tightest_cpu_quota_counts(tmp_path, membership, files, cpus):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cgroup_cpus(str(tmp_path / "membership"), str(tmp_path)) == cpus


def test_an_explicit_thread_count_beats_the_environment(monkeypatch):
    monkeypatch.setenv("TENSORCLI_THREADS", "7")
    assert (thread_count(None), thread_count("3")) == (7, 3)
