"""What the executor needs of an input."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tensorcli.arrays import Box, Cuts, Dims, DType, Shape
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError


class Origin(NamedTuple):
    """A stored array that a source reads; outputs are checked against these before they replace anything."""

    path: str
    member: str | None


class Decoding(NamedTuple):
    """How stored values become the values that a job sees."""

    # The stored values themselves.
    raw: bool = False
    # Whether cells outside a valid range are missing.
    valid_range: bool = True
    # Whether 64-bit integers that can have missing cells stay integers, in place of becoming float64.
    exact_integers: bool = False


DEFAULT_DECODING = Decoding()


class RoundingError(TensorError):
    """A 64-bit integer was to become a float64 that is not equal to it."""


def member_path(name: str | None) -> str:
    """A name within an HDF5 file, without the slashes and dots that change nothing."""
    return "/".join(part for part in (name or "").split("/") if part not in ("", "."))


class Source(ABC):
    """An array that is read box by box. Making one reads metadata only.

    A source over files can be pickled: the copy opens them again and refuses a file that has changed.
    """

    def __init__(self, label: str, shape: Shape, dtype: DType) -> None:
        self.label = label
        self.shape = shape
        # The type of the values after any decoding: a member of TYPES.
        self.dtype = dtype
        self.dims: Dims = (None,) * len(shape)
        # The axes as stored, slowest first.
        self.order: tuple[int, ...] = tuple(range(len(shape)))
        # Boxes that start and end here decode no stored chunk twice.
        self.cuts: Cuts = tuple(range(length + 1) for length in shape)
        # Where joined files meet, by axis, ends included: a box across a seam costs a copy.
        self.seams: Mapping[int, Sequence[int]] = {}
        self.origins: tuple[Origin, ...] = ()
        # The attributes that say what the values mean, by name: `units` and `calendar`, where the array has them.
        self.meaning: Mapping[str, str] = {}
        # NaN stands for a missing cell, which `reduce` skips by default. See also `has_missing_marker`.
        self.marks_missing = False
        # A stream: in storage order, each box must start no earlier than the one before it.
        self.forward_only = False
        # The values are in the caller's memory already, so a read costs nothing.
        self.in_memory = False
        # How the values are stored and reached, in a few words, for `--explain`.
        self.storage = ""

    @property
    def has_missing_marker(self) -> bool:
        """Whether the values are 64-bit integers among which the engine's `missing_marker` stands for NaN."""
        return self.marks_missing and self.dtype.kind != "f"

    @abstractmethod
    def read(self, box: Box, threads: int) -> Strided:
        """The values in `box`, with any strides and in either byte order, valid until the next read.

        It holds about the box's own size in memory, mapped pages included, and at most twice that plus one chunk
        per thread.
        """

    def verify(self) -> None:  # noqa: B027
        """Raises if what was read can no longer be trusted. Called once the values of each read have been used."""

    def close(self) -> None:  # noqa: B027
        """Gives back descriptors and buffers. A later read of a file opens it again."""
