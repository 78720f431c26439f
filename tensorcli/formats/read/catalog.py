"""What a file holds, and the errors for asking it for the wrong thing."""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from tensorcli.arrays import Dims, DType, NumpyType, Shape, supported_type
from tensorcli.errors import ShortageError, TensorError, did_you_mean
from tensorcli.formats.source import Source

if TYPE_CHECKING:
    from tensorcli.formats.read.cells import Cells

_MAX_LISTED = 20
_KIND_NAMES = {"S": "string", "U": "string", "T": "string", "V": "compound"}


class Entry(NamedTuple):
    """One array in a file's listing, described from metadata alone.

    A usable array has a `source` and an unusable one a `problem`. It has both if only some cells can be read.
    """

    # The path inside the file, with no leading slash; None for .npy.
    name: str | None
    # None if the shape is unknown, as for a dangling link.
    shape: Shape | None = None
    # The stored type; `source.dtype` is the type after decoding.
    dtype: str = ""
    dims: Dims = ()
    chunks: Shape | None = None
    # The filters in the order they were applied, such as "shuffle+gzip"; empty if none.
    codec: str = ""
    nbytes: int = 0
    stored_nbytes: int = 0
    # Why it cannot be used, without the name of the file or the array.
    problem: str | None = None
    source: Source | None = None
    # Set if the only problem is a type that the engine cannot compute with. It opens the array for `compare`.
    open_cells: Callable[[], Cells] | None = None
    # Whether it is a dimension scale, or another array of the listing names it among its `coordinates`.
    is_coordinate: bool = False
    # The arrays that it is stored as, if it is a sparse matrix or a table. Only `compare` reads them.
    parts: tuple[Entry, ...] = ()

    def refused(self, label: str, error: TensorError) -> Entry:
        """This entry with `error` as its problem. A shortage is not the array's fault, so it is raised instead."""
        if isinstance(error, ShortageError):
            raise error
        return self._replace(problem=str(error).removeprefix(f"{label}: "))

    def opened(self, label: str) -> Source:
        """Returns the source, or raises the problem if there is none."""
        if self.source is None:
            raise TensorError(f"{label}: {self.problem}")
        return self.source


class Kind(Enum):
    """What a member is to a command on its whole file."""

    # An array of real numbers to work on.
    DATA = auto()
    # Another name for an earlier one of those.
    ALIAS = auto()
    # It describes some of the data, and travels with that.
    COORDINATE = auto()
    # Text, or a coordinate that nothing uses. It can only be copied.
    COMPANION = auto()
    GROUP = auto()
    # Its values would mean nothing in another file, or no output takes their type.
    FOREIGN = auto()
    # It cannot be read, so it may be data.
    BROKEN = auto()


class Member(NamedTuple):
    """One thing in a file. Listing these sets up no array for reading, and so is quicker than listing entries."""

    name: str
    kind: Kind
    dims: Dims = ()
    # Why it is broken.
    problem: str = ""
    # Whether some data names it among its `coordinates`.
    is_auxiliary: bool = False
    # Whether NeXus attributes name it as the array that the listed file or group stands for.
    is_signal: bool = False
    # The names of an `Entry`'s parts.
    parts: tuple[str, ...] = ()

    @property
    def is_coordinate(self) -> bool:
        return self.kind is Kind.COORDINATE


def is_group(item: object) -> bool:
    """Whether a Python object holds arrays by name. Zarr's groups are no mappings."""
    return isinstance(item, Mapping) or hasattr(type(item), "array_keys")


def type_name(dtype: DType | NumpyType) -> str:
    """What a listing calls a stored type, supported or not."""
    supported = supported_type(dtype)
    return supported.name if supported else _KIND_NAMES.get(dtype.kind) or dtype.name


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MAX_LISTED} more (`tensorcli info` lists them)" if len(names) > _MAX_LISTED else ""
    return ", ".join(names[:_MAX_LISTED]) + more


def no_such_array(file_label: str, name: str, names: Sequence[str]) -> TensorError:
    """The error for a name that the file lacks, with a guess at what was meant."""
    same_leaf = [each for each in names if each.endswith(f"/{name}")]
    hint = f" Did you mean {same_leaf[0]!r}?" if same_leaf else did_you_mean(name, names)
    return TensorError(f"{file_label} has no array named {name!r}.{hint} It holds: {listed(names) or 'nothing'}")


def only_name(label: str, file_label: str, numeric: Sequence[str], others: Sequence[str]) -> str:
    """Chooses the array to read when the user names none: the file's only numeric array.

    If the file's only array is not numeric, that one is chosen, so that opening it reports what is wrong with it.
    """
    candidates = numeric or others
    if len(candidates) == 1:
        return candidates[0]
    if numeric:
        raise TensorError(
            f"{label} holds {len(numeric)} numeric arrays: {listed(numeric)}. "
            f"Name one, as in {file_label}:{numeric[0]}, or use --dataset"
        )
    raise TensorError(f"{label} holds no numeric array" + (f", only: {listed(others)}" if others else ""))
