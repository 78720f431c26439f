"""Ops in the engine that give one value for each element. Their arrays share a shape and may have any layouts."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tensorcli.arrays import Array, DType
from tensorcli.engine._native import lib
from tensorcli.engine.call import Call
from tensorcli.engine.reduction import Reduction, as_struct
from tensorcli.engine.strided import Strided

if TYPE_CHECKING:
    from tensorcli.engine.program import Values


def conversion(to: Strided, values: Strided, saturates: bool = False) -> Call:
    return Call(lib.TC_SATURATE if saturates else lib.TC_CONVERT, [values], [to])


def copy(to: Strided, values: Strided, threads: int = 1) -> Strided:
    """Returns `to`, which is in native byte order."""
    conversion(to, values).run(threads)
    return to


def stored(values: Values, dtype: DType, order: Sequence[int] | None = None) -> Strided:
    """A dense copy, for which any deferred values are computed."""
    to = Strided.empty(values.shape, dtype, order)
    if to.size:
        call = conversion(to, values) if isinstance(values, Strided) else values.writing(to)
        call.run(threads=1)
    return to


def in_c_order(values: Strided, dtype: DType) -> Strided:
    """The values along one axis, copied only if they lie otherwise."""
    if values.dtype != dtype or not values.is_dense():
        values = copy(Strided.empty(values.shape, dtype), values)
    return values if len(values.shape) == 1 else values.flat()


def for_numpy(values: Strided) -> Array:
    """The values in a type that NumPy can compute with. They are copied only if their own is an extension type."""
    return (stored(values, values.dtype.in_numpy) if values.dtype.is_extension else values).numpy()


def contrast(to: Strided, inputs: Sequence[Strided], mean: Reduction, reduced_axes: int, refuse_overflow: bool) -> Call:
    """The inputs are the values, the factors, and the means; without those, `mean` takes them over `reduced_axes`."""
    means = {} if len(inputs) > 2 else {"reduction": as_struct(mean), "reduced_axes": reduced_axes}
    unusable = f"--factor holds a NaN or an infinity, which gives no {to.dtype} result"
    return Call(lib.TC_CONTRAST, inputs, [to], if_unusable=unusable, refuse_overflow=refuse_overflow, **means)
