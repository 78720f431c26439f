"""Sources: the interface through which the executor reads inputs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from math import prod
from typing import TYPE_CHECKING, NamedTuple

from tensorcli.arrays import Box, Cuts, Dims, DType, Shape, free_cuts
from tensorcli.engine.strided import Strided
from tensorcli.formats.metadata import Metadata

if TYPE_CHECKING:
    from tensorcli.engine.program import Values


class Origin(NamedTuple):
    """Where a source's values are stored.

    Outputs are checked against origins, so that they do not overwrite an input.
    """

    path: str
    # The array's name inside the file, or None if the file is a single array.
    member: str | None


# Of another library's lazy array that names no file. Any store may be behind it.
UNKNOWN_ORIGIN = Origin("", None)


class Decoding(NamedTuple):
    """How stored values become the values that a job sees, and what is read along with them."""

    # Give the stored values as they are, with no scale, offset or missing cells.
    raw: bool = False
    # Stored values that mean missing, beside any that the file names. They apply even to raw values.
    missing: tuple[float, ...] = ()
    # Whether it is an error that the stored type cannot hold one of those.
    missing_must_fit: bool = True
    # Whether to look for the masks of the detector that recorded the array. Unless `raw`, their cells are missing.
    finds_masks: bool = True
    # Whether cells outside a valid range are missing.
    valid_range: bool = True
    # Integers that can have missing cells become 64-bit ones with a marker. By default they become float64, for NaN.
    exact_integers: bool = False
    # Whether to read all attributes and the coordinates, which a job that only computes has no use for.
    labelled: bool = False
    # The names of other variables and groups in the file that are to travel with the array.
    companions: tuple[str, ...] = ()
    # The names of the coordinates of its file's other arrays. Those along its own axes select and order it too.
    neighbours: tuple[str, ...] = ()
    # Set for a later part of a join, with the axes on which it adds to the first. Of everything else that describes it,
    # only as much is read as it takes to check it.
    follows_along: tuple[int, ...] | None = None


DEFAULT_DECODING = Decoding()


def member_path(name: str | None) -> str:
    """Normalizes a path inside a file: "/a/./b/" becomes "a/b", and None becomes ""."""
    return "/".join(part for part in (name or "").split("/") if part not in ("", "."))


class Source(ABC):
    """An array that is read box by box. Constructing one reads only metadata.

    A subclass implements `read`, and overrides those of the defaults in `__init__` that do not fit it. A source that
    reads files can be pickled: the copy opens them again, and refuses a file that has changed.
    """

    def __init__(self, label: str, shape: Shape, dtype: DType) -> None:
        # The name that messages use for this input.
        self.label = label
        self.shape = shape
        # The type of the values after any decoding: a member of TYPES.
        self.dtype = dtype
        # A type that holds every value that is not missing. It is narrower than `dtype` for integers that were widened,
        # to make room for missing cells or by an expression.
        self.value_type = dtype
        self.metadata = Metadata(dims=(None,) * len(shape))
        # The order of the axes in storage, slowest first.
        self.order: tuple[int, ...] = tuple(range(len(shape)))
        # The edges of the stored chunks. If boxes start and end on these, no chunk is decoded twice.
        self.cuts: Cuts = free_cuts(shape)
        # For each axis along which files are joined, the positions where they meet, with 0 and the axis's length.
        # Reading a box that crosses a seam costs an extra copy.
        self.seams: Mapping[int, Sequence[int]] = {}
        self.origins: tuple[Origin, ...] = ()
        # Whether NaN stands for a missing cell, which commands leave out by default. See also `has_missing_marker`.
        self.marks_missing = False
        # On stored values, the masks of the detector that recorded them, with their rank. Decoding applies these.
        self.pixel_masks: tuple[Source, ...] = ()
        # Whether this is a stream. If so, each box must start, in storage order, no earlier than the box before it.
        self.forward_only = False
        # Whether the values are already in the caller's memory, so that a read needs neither time nor a buffer.
        self.in_memory = False
        # How the values are stored and reached, in a few words, for `--explain`.
        self.storage = ""

    @property
    def dims(self) -> Dims:
        return self.metadata.dims

    @property
    def is_pipe(self) -> bool:
        """Whether the values can be read only once, since they are a stream with no file behind it."""
        return self.forward_only and not self.origins

    @property
    def is_chunked(self) -> bool:
        """Whether reading one cell may mean decoding others too."""
        return any(len(positions) <= length for positions, length in zip(self.cuts, self.shape, strict=True))

    @property
    def has_missing_marker(self) -> bool:
        """Whether missing cells hold the engine's `missing_marker`, because the values are integers and have no NaN."""
        return self.marks_missing and self.dtype.kind != "f"

    @abstractmethod
    def read(self, box: Box, threads: int) -> Strided:
        """Returns the values in `box`, with any strides and in either byte order. They are valid until the next read.

        The executor budgets memory on this promise: a read holds about the box's own size, mapped pages included, and
        at most twice that plus one chunk for each thread.
        """

    def defer(self, box: Box, threads: int) -> Values:
        """Like `read`, but values that are computed may come as their formula and its operands."""
        return self.read(box, threads)

    def cell_bytes(self, is_deferred: bool = False) -> int:
        """The memory that `read`, or `defer`, holds for each cell of its box."""
        return 0 if self.in_memory else self.dtype.itemsize

    def stored_bytes(self) -> int:
        """What reading all of it goes through, after any decompression and before anything is computed."""
        return prod(self.shape) * self.dtype.itemsize

    def steps(self) -> Iterator[str]:
        """What is computed as the values are read, for `--explain`."""
        return iter(())

    def merged(self, parts: Sequence[Source], shape: Shape) -> Source | None:
        """One source for the values of `parts`, of which this is the first, one after another in C order.

        It is for a join of many small files, if that is quicker than reading each by itself. Otherwise it is None.
        """
        return None

    def through_copy(self, copy: Callable[[Source], Source]) -> Source:
        """The same values, read from what `copy` makes of them. A view that is more than its values overrides this."""
        return copy(self)

    def verify(self) -> None:  # noqa: B027
        """Raises if the input changed while it was being read.

        Call it after using the values of each read, not before: mapped values are fetched only when they are used.
        """

    def close(self) -> None:  # noqa: B027
        """Releases descriptors and buffers. The source stays usable: a later read opens its file again."""
