"""Every way in which a library can do a job: each formulation, whole and in each cut."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from benchmarks import peers
from benchmarks.jobs import Job, reduce
from benchmarks.peers import split, tiling
from benchmarks.peers.workers import PooledThreads, Workers
from benchmarks.tensors import Tensor


class Recipe(NamedTuple):
    library: str
    form: str
    """The name of one of the library's formulations."""
    cut: str = ""
    """The name of one of `tiling.cuts`, or "" for one call that uses the library's own threads."""
    transposed: bool = False
    """Whether an input in Fortran order is taken as its transpose, which is in C order."""
    means: Recipe | None = None
    """For `contrast` in two passes, the recipe of the first. The other fields then describe the second."""

    def __str__(self) -> str:
        name = ", ".join(filter(None, [self.form, self.cut, "transposed" if self.transposed else ""]))
        return f"{name} after {self.means}" if self.means else name

    def use_threads(self, threads: int) -> None:
        """Call this before running the recipe. Under our pool, a library's own threads would only compete."""
        for recipe in filter(None, [self.means, self]):
            peers.load(recipe.library).use_threads(1 if recipe.cut else threads)


def recipes(library: str, job: Job, arrays: Sequence[np.ndarray], threads: int) -> Iterator[Recipe]:
    module = peers.load(library)
    for form in module.formulations(job, arrays, threads):
        yield Recipe(library, form)
    if _is_transposable(job):
        for recipe in recipes(library, _transpose(job), arrays, threads):
            yield recipe._replace(transposed=True)
    elif module.SPLITS:
        for cut, shape in tiling.cuts(job, threads).items():
            for form in module.formulations(split.block_job(job, shape), arrays, 1):
                yield Recipe(library, form, cut)


def first_pass(job: Job) -> Job | None:
    """The means of a `contrast` job that cannot be split by images, and so has to be split in two passes."""
    return reduce("mean", job.x, *job.axes) if job.command == "contrast" and job.axes[0] == 0 else None


def second_pass(job: Job) -> Job:
    return Job("stretch", "", (job.x, Tensor(job.x.shape[-1:], "float64")), {"factor": job.options["factor"]})


def prepare(
    recipe: Recipe, job: Job, inputs: Sequence[Any], threads: int, workers: Workers | None = None
) -> Callable[[], Any]:
    """A ready call. Planning and adopting the inputs are done now, outside its time."""
    if recipe.means:
        return _in_two_passes(recipe, job, inputs[0], threads, workers)
    if recipe.transposed:
        flipped = [each.T for each in inputs]
        call = prepare(recipe._replace(transposed=False), _transpose(job), flipped, threads, workers)
        return lambda: [each.T for each in split.as_arrays(call())]
    module = peers.load(recipe.library)
    adopt = _adopter(module)
    if recipe.cut:

        def formulate(part: Job) -> Callable[..., Any]:
            found = module.formulations(part, inputs, 1)
            # A short last block may not suit the form of the others.
            return found.get(recipe.form) or next(iter(found.values()))

        shape = tiling.cuts(job, threads)[recipe.cut]
        return functools.partial(split.Split(job, shape, formulate, adopt, workers or PooledThreads(threads)), *inputs)

    function = module.formulations(job, inputs, threads)[recipe.form]
    if recipe.library == "NumPy" or all(_is_acceptable(module, array) for array in inputs):
        return functools.partial(function, *map(adopt, inputs))
    # Converting a layout that the library cannot take is part of the job.
    return lambda: function(*map(adopt, inputs))


def _in_two_passes(recipe: Recipe, job: Job, x: Any, threads: int, workers: Workers | None) -> Callable[[], Any]:
    means = np.zeros(job.x.shape[-1])
    measure = prepare(recipe.means, first_pass(job), [x], threads, workers)
    stretch = prepare(recipe._replace(means=None), second_pass(job), [x, means], threads, workers)

    def call() -> Any:
        (means[:],) = split.as_arrays(measure())
        return stretch()

    return call


def _is_acceptable(module: ModuleType, array: np.ndarray) -> bool:
    return array.dtype.isnative and (module.STRIDED or array.flags.c_contiguous)


def _adopter(module: ModuleType) -> Callable[[np.ndarray], Any]:
    if module is peers.load("NumPy"):
        return module.adopt

    def adopt(array: np.ndarray) -> Any:
        if not _is_acceptable(module, array):
            array = np.asarray(array, array.dtype.newbyteorder("="), order="K" if module.STRIDED else "C")
        return module.adopt(array)

    return adopt


def _is_transposable(job: Job) -> bool:
    if job.x.layout != "fortran" or job.command not in ("reduce", "cosine", "compare", "convert"):
        return False
    # An index into several axes counts in C order.
    return not (job.op.startswith("arg") and len(job.axes) > 1)


def _transpose(job: Job) -> Job:
    last = len(job.x.shape) - 1
    options = dict(job.options)
    if "axes" in options:
        options["axes"] = tuple(sorted(last - axis for axis in job.axes))
    if "axis" in options:
        options["axis"] = last - options["axis"]
    inputs = tuple(replace(tensor, shape=tensor.shape[::-1], layout="c") for tensor in job.inputs)
    return replace(job, inputs=inputs, options=options)
