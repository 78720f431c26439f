"""What Python's `info` returns."""

from typing import NamedTuple

from tensorcli.arrays import Dims, Shape
from tensorcli.engine.numbers import as_numbers
from tensorcli.engine.strided import Strided
from tensorcli.report.listing import Listed


class ArrayInfo(NamedTuple):
    """One array, with the fields of `info --json`."""

    input: str
    name: str | None
    shape: Shape | None
    dtype: str
    decoded_dtype: str | None
    dims: Dims
    chunks: Shape | None
    codec: str
    nbytes: int
    stored_nbytes: int
    # Why it cannot be used.
    problem: str | None
    units: str | None
    range: tuple[str, ...] | None
    value: str | None
    # These are None without `stats`, and for an array that cannot be used.
    min: float | None
    max: float | None
    mean: float | None
    std: float | None
    nan_count: int | None
    inf_count: int | None

    @classmethod
    def of(cls, listed: Listed) -> ArrayInfo:
        fields = listed.fields(with_stats=True)
        numbers = {name: as_numbers(value)[0] for name, value in fields.items() if isinstance(value, Strided)}
        return cls(**fields | numbers)
