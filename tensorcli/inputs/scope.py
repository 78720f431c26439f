"""What the names in an expression stand for: the input, `--let` arrays, constants, and the rest of the input's file."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property

from tensorcli.arrays import BY_DESCR
from tensorcli.errors import TensorError, did_you_mean
from tensorcli.expressions.parsing import CONSTANTS, FUNCTIONS, Reference
from tensorcli.formats import read
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.read.catalog import Kind, Member, listed
from tensorcli.formats.read.computed import Remembered
from tensorcli.formats.read.views import nan_as_missing
from tensorcli.formats.source import Decoding, Source, member_path
from tensorcli.inputs.date_keys import PARTS
from tensorcli.inputs.joining import Join, joined, open_parts
from tensorcli.inputs.naming import Input, is_file
from tensorcli.inputs.opening import open_input
from tensorcli.inputs.siblings import joined_like

INPUT = "x"
# A coordinate with more cells than this is read from the file block by block, like any other array.
_MAX_LOADED_CELLS = 1 << 21


def numeric_members(item: Input) -> list[Member]:
    """The arrays that an expression can name in an input's file."""
    members = read.list_members(read.split_spec(os.fspath(item))[0], None) if is_file(item) else []
    return [member for member in members if member.kind not in (Kind.GROUP, Kind.FOREIGN)]


def member_named(name: str, members: Sequence[Member], beside: str) -> Member | None:
    """The nearest, from the group of the array `beside` upwards; or else the only one of that name in the file."""
    from tensorcli.formats.conventions.references import paths_for

    by_path = {member.name.strip("/"): member for member in members}
    near = [by_path[path] for path in paths_for(name, beside) if path in by_path]
    anywhere = [member for path, member in by_path.items() if path.rpartition("/")[2] == name]
    return near[0] if near else anywhere[0] if len(anywhere) == 1 else None


def standing_in(items: Sequence[Input], names: Sequence[str]) -> list[Input] | None:
    """For an expression without `x`: the inputs, with the array of most axes among those that it names as their data.

    None if they name an array already, or there is none to name.
    """
    if not all(is_file(item) and read.split_spec(os.fspath(item))[1] is None for item in items):
        return None
    try:
        members = numeric_members(items[0])
    except TensorError:
        # The job will meet the same error, and report it as its own.
        return None
    names = [name for name in names if name not in CONSTANTS]
    named = [member for name in names if (member := member_named(name, members, ""))]
    if names and not named:
        # Any array will do for the job to report the unknown name.
        named = [member for member in members if member.kind is Kind.DATA]
    if not named:
        return None
    largest = max(named, key=lambda member: len(member.dims))
    return [f"{os.fspath(item)}:{largest.name}" for item in items]


class Scope:
    """For one job, whose data is `items`, opened and joined. Each array is opened when it is first named."""

    def __init__(
        self,
        data: Source,
        items: Sequence[Input],
        *,
        lets: Mapping[str, Input],
        join: Join | None,
        dataset: str | None,
        decoding: Decoding,
        skip_nan: bool,
        as_given: bool,
        threads: int | str | None,
        memory: int | str | None,
    ) -> None:
        """`threads` and `memory` are those options, for counting labels."""
        self.threads = threads
        self.memory = memory
        self.checks_coordinates = not as_given
        self._items = items
        self._lets = lets
        self._join = join
        self._dataset = dataset
        self.decoding = decoding._replace(companions=())
        self._skip_nan = skip_nan
        self.whole_data = data
        self._narrow: Callable[[Source], Source] = lambda source: source
        self._look_up: Callable[[Source], Source] | None = None
        self.data = self._prepared(data)
        self._opened: dict[str, Source | float] = {}

    def narrow(self, data: Source, cut: Callable[[Source], Source]) -> None:
        """From now on the data is this part of it, and every other array is passed through `cut`."""
        self._narrow = cut
        self._look_up = None
        self.data = self._prepared(data)
        self._opened = {}

    def look_up_with(self, look_up: Callable[[Source], Source]) -> None:
        """From now on every array but the input is passed through `look_up`, after any index."""
        self._look_up = look_up

    def spool(self) -> None:
        """From now on the data, which is a stream, comes from a temporary copy."""
        self.data = Remembered(read.spooled(self.data))

    def resolve(self, reference: Reference, is_data: bool) -> Source | float:
        """`is_data` says that an array of the input's file is being computed on, so that `--missing` applies to it."""
        if self._names_the_data(reference):
            return self.data
        if reference.key not in self._opened:
            found = self._open(reference, is_data)
            if isinstance(found, Source):
                found = self._prepared(self._indexed(self._narrow(found), reference))
            elif reference.selection is not None:
                reference.place.refuse(f"{reference.name} is a number, which has no index")
            self._opened[reference.key] = found
        found = self._opened[reference.key]
        if self._look_up is not None and isinstance(found, Source) and reference.name != INPUT:
            return self._look_up(found)
        return found

    def has_other_array_along(self, dims: Collection[str | None]) -> bool:
        """Whether some data in the input's file has all these axes."""
        return any(each.kind is Kind.DATA and set(dims).issubset(each.dims) for each in self._members)

    def _names_the_data(self, reference: Reference) -> bool:
        is_taken = reference.name in self._lets or reference.name in CONSTANTS
        return reference.key == INPUT or (reference.key == self.whole_data.metadata.leaf and not is_taken)

    def _prepared(self, source: Source) -> Source:
        """The data and the weights may both read it."""
        source = read.refusing_markers(source)
        return Remembered(nan_as_missing(source) if self._skip_nan else source)

    def _indexed(self, source: Source, reference: Reference) -> Source:
        try:
            return source if reference.selection is None else read.sliced(source, reference.selection)
        except TensorError as error:
            reference.place.refuse(str(error))

    def _open(self, reference: Reference, is_data: bool) -> Source | float:
        """Each index of a name gets a source of its own, since a read may overwrite the values of the one before."""
        name = reference.name
        plain = self.decoding._replace(missing=())
        if reference.place.option == "--group-by":
            # Float64 is exact for any label, and has NaN for a missing one.
            plain = plain._replace(exact_integers=False)
        if name in self._lets:
            item = self._lets[name]
            return item if isinstance(item, int | float) else open_input(item, name, self._dataset_in(item), plain)
        if name == INPUT:
            if self.whole_data.is_pipe:
                reference.place.refuse("a stream can be read only once, so it takes no index here; use --slice")
            return self._from_files(self.whole_data.metadata.name, self.decoding, reference)
        if name in CONSTANTS:
            return CONSTANTS[name]
        if (coordinate := self._coordinate(name)) is not None:
            return coordinate
        member = member_named(name, self._members, self.whole_data.metadata.name or "")
        if member is None:
            reference.place.refuse(self._unknown(reference))
        takes_missing = is_data and not member.is_coordinate
        decoding = self.decoding._replace(missing_must_fit=False) if takes_missing else plain
        return self._from_files(member.name, decoding, reference)

    def _dataset_in(self, item: Input) -> str | None:
        """A file that lacks the array of the data's name, as a mask's does, still stands for its only one."""
        if self._dataset is None or not is_file(item) or read.split_spec(os.fspath(item))[1] is not None:
            return self._dataset
        members = numeric_members(item)
        has_it = any(f"{member_path(each.name)}/".startswith(f"{member_path(self._dataset)}/") for each in members)
        has_one = sum(each.kind is Kind.DATA for each in members) == 1 or any(each.is_signal for each in members)
        return None if has_one and not has_it else self._dataset

    def _from_files(self, member: str | None, decoding: Decoding, reference: Reference) -> Source:
        """That array of each input, joined as the data is."""
        items = self._items
        is_one_array = len({read.split_spec(os.fspath(item))[1] for item in items if is_file(item)}) == 1
        if member is not None and (is_one_array or member != self.whole_data.metadata.name):
            paths = [read.split_spec(os.fspath(item))[0] for item in items]
            items = [f"{path}:{member}" for path in (paths if is_one_array else dict.fromkeys(paths))]
        join = self._join
        if join is None or reference.name == INPUT:
            return joined(open_parts(items, join, self._dataset, decoding), join, is_lenient=True)
        return joined_like(self.whole_data, join, items, len(self._items), decoding, reference.selection)

    def _coordinate(self, name: str) -> Source | None:
        """One of the data's own, which are already joined and in its order."""
        metadata = self.whole_data.metadata
        found = next((each for each in metadata.coordinates if each.leaf == name and each.is_numeric), None)
        if found is None or not found.gives_places or found.stored.size > _MAX_LOADED_CELLS:
            return None
        values = found.values.load()
        dims = tuple(metadata.dims[axis] for axis in found.array_axes)
        if values.dtype.str not in BY_DESCR or len(dims) != values.ndim or None in dims:
            return None
        source = read.array_source(values, name)
        source.metadata = Metadata(dims, name)
        return source

    @cached_property
    def _members(self) -> list[Member]:
        return numeric_members(self._items[0])

    def _unknown(self, reference: Reference) -> str:
        name = reference.name
        if reference.place.option == "--weights" and name.lower() in ("area", "areas", "time", "times"):
            return f"there is no {name!r}. For weights from the coordinates, give just area, time or area,time"
        if reference.place.option == "--group-by" and name.lower() in PARTS:
            return f"there is no {name!r}. For a part of the dates, name them too, as in time.{name.lower()}"
        if name in FUNCTIONS:
            return f"{name} is a function; write {name}(...)"
        in_file = [member.name.rpartition("/")[2] for member in self._members]
        if in_file.count(name) > 1:
            return f"the file has several arrays named {name}; give one with --let {name}=FILE:NAME"
        known = list(dict.fromkeys([INPUT, *filter(str.isidentifier, [*self._lets, *in_file])]))
        return f"there is no {name!r}.{did_you_mean(name, known)} The names are {listed(known)}, and --let adds others"
