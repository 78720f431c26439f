"""Fixed cases through the Python API. The odd suites guard against tuning for round shapes."""

from collections.abc import Iterator

from benchmarks import api_race
from benchmarks.jobs import contrast, conv, correlate, cosine, nearest, pool, reduce
from benchmarks.rows import Row
from benchmarks.settings import Settings
from benchmarks.tensors import Tensor

BUDGET_S = 1.5


def f32(*shape: int) -> Tensor:
    return Tensor(shape)


CASES = {
    "reduce": [
        reduce("sum", f32(8192, 8192), 1),
        reduce("sum", f32(8192, 8192), 0),
        reduce("max", f32(8192, 8192), 1),
        reduce("std", f32(8192, 8192), 0),
        reduce("mean", f32(64, 64, 128, 128), 0, 2, 3),
        reduce("mean", f32(64, 592, 592, 3), 0, 1, 2),
        reduce("mean", Tensor((256, 592, 592, 3), "uint8"), 0, 1, 2),
        reduce("max", Tensor((512, 512, 512), "uint16"), 0),
        reduce("sum", f32(16777216, 4), 1),
        reduce("l2", Tensor((174762, 768), "float16"), 1),
        reduce("log_sum_exp", f32(2048, 32000), 1),
        reduce("sum", f32(32, 32, 32, 32, 64), 1, 3),
    ],
    "reduce-odd": [
        reduce("sum", f32(8191, 8209), 1),
        reduce("sum", f32(9001, 7451), 0),
        reduce("max", f32(13001, 5153), 1),
        reduce("std", f32(7919, 8467), 0),
        reduce("mean", f32(61, 67, 127, 129), 0, 2, 3),
        reduce("mean", f32(63, 587, 601, 3), 0, 1, 2),
        reduce("mean", Tensor((251, 599, 593, 3), "uint8"), 0, 1, 2),
        reduce("max", Tensor((509, 515, 511), "uint16"), 0),
        reduce("sum", f32(13421771, 5), 1),
        reduce("l2", Tensor((173627, 773), "float16"), 1),
        reduce("log_sum_exp", f32(1303, 50257), 1),
        reduce("sum", f32(31, 33, 29, 35, 63), 1, 3),
    ],
    "windows": [
        pool("max", f32(32, 64, 160, 160), (3, 3), stride=2, pad=1),
        pool("avg", f32(32, 64, 160, 160), (2, 2)),
        pool("max", f32(384, 384, 384), (5, 5, 5), stride=1),
        pool("sum", Tensor((128, 1024, 1024), "uint16"), (2, 2)),
        conv(f32(8, 128, 112, 112), (128, 1, 3, 3), pad=1, groups=128),
        correlate(f32(4096, 4096), (7, 7)),
    ],
    "windows-odd": [
        pool("max", f32(31, 61, 157, 163), (3, 3), stride=1, pad=1),
        pool("max", f32(31, 61, 157, 163), (5, 5), stride=3, pad=2),
        pool("max", f32(31, 61, 157, 163), (2, 2)),
        pool("avg", f32(31, 61, 157, 163), (3, 3), stride=2, pad=1),
        pool("avg", f32(31, 61, 157, 163), (3, 3)),
        pool("max", f32(301, 317, 331), (3, 3, 3), stride=1),
        pool("sum", Tensor((113, 1065, 1031), "uint16"), (3, 3)),
        pool("sum", Tensor((113, 1065, 1031), "uint16"), (4, 4)),
        conv(f32(7, 120, 109, 115), (120, 1, 5, 5), pad=2, groups=120),
        conv(f32(7, 144, 113, 111), (144, 1, 3, 3), stride=2, pad=1, groups=144),
        correlate(f32(4093, 4099), (5, 5)),
        correlate(f32(3001, 5003), (9, 9), "reflect"),
    ],
    "large-windows": [
        pool("avg", f32(4096, 4096), (251, 251), stride=1, pad=125),
        correlate(f32(4096, 4096), (85, 85)),
        correlate(f32(16777216), (10001,)),
    ],
    "dense": [
        conv(f32(8, 64, 56, 56), (64, 64, 3, 3), pad=1),
        conv(f32(8, 256, 56, 56), (64, 256, 1, 1)),
        conv(f32(8, 3, 224, 224), (64, 3, 7, 7), stride=2, pad=3),
    ],
    "pairs": [
        cosine(f32(87381, 384), 1),
        cosine(f32(8, 256, 128, 128), 1),
        contrast(f32(64, 512, 512, 3)),
        contrast(Tensor((64, 512, 512, 3), "uint8")),
        nearest(256, f32(200000, 384), 10),
        nearest(256, f32(200000, 384), 10, "dot"),
        nearest(256, f32(200000, 384), 10, "l2"),
        nearest(1, f32(200000, 384), 10, "dot"),
        nearest(None, f32(16384, 16), 10, "l2"),
        nearest(128, f32(16384, 4096), 10, "l2"),
        nearest(256, f32(50000, 384), 5000),
        nearest(256, Tensor((60000, 384), fill="near-duplicates"), 10),
    ],
    "pairs-odd": [
        cosine(f32(43391, 773), 1),
        cosine(f32(7, 251, 131, 127), 1),
        contrast(f32(61, 509, 523, 3), per_image=True),
        contrast(Tensor((37, 719, 643, 3), "uint8")),
        nearest(101, f32(150001, 301), 25),
        nearest(1, f32(600011, 101), 25, "l2"),
        nearest(7, f32(300007, 201), 5, "l2"),
        nearest(1001, f32(100003, 3), 5, "l2"),
        nearest(None, f32(10007, 131), 5, "dot"),
        nearest(201, Tensor((50021, 301), fill="near-one"), 10),
    ],
}


def run(suite: str, settings: Settings) -> Iterator[Row]:
    for job in CASES[suite]:
        if settings.selects(str(job)):
            yield api_race.race(job.shrunk(settings.shrink), settings, BUDGET_S)
