"""A TIFF file as a collection of arrays."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import pairwise

import tifffile

from tensorcli.arrays import dense_strides
from tensorcli.errors import TensorError
from tensorcli.formats.metadata import Metadata
from tensorcli.formats.read.collection import Collection, StoredArray
from tensorcli.formats.read.contiguous import ContiguousSource
from tensorcli.formats.read.files import InputFile
from tensorcli.formats.read.remembering import remembered
from tensorcli.formats.read.tiff import frames
from tensorcli.formats.read.tiff.axes import AxisReader, Described, with_positions
from tensorcli.formats.read.tiff.library import damaged, first_complaint, guarded
from tensorcli.formats.read.tiff.parsing import ParsedFile
from tensorcli.formats.read.tiff.segments import SegmentSource, chunk_shape_of, page_axes
from tensorcli.formats.read.tiff.stacks import Inconsistency, Stack, by_shape, stacks_of
from tensorcli.formats.source import Decoding, Origin, Source

# The name, which no listing has, for the file's own pages whatever its description says.
_PAGES = "pages"


class _Array(StoredArray):
    def __init__(self, collection: TiffFile, name: str, described: Described) -> None:
        stack = described.stack
        layout = stack.pages[0].layout
        super().__init__(collection, name, stack.shape, layout.dtype)
        self.stack = stack
        self.dims = described.dims
        self.steps = described.steps
        self._main_path = collection.file.path
        self.codec = layout.codec
        if layout.nodata is not None:
            self.all_attributes = {"_FillValue": layout.nodata}
        if not layout.is_raw and 0 not in stack.shape:
            self.chunks = chunk_shape_of(stack)

    def open(self) -> Source:
        stack = self.stack
        first = stack.pages[0]
        layout = first.layout
        if 0 in stack.shape:
            return ContiguousSource(self.label, first.file.copy(), 0, stack.shape, layout.dtype)
        source: Source
        if (strides := _strides(stack)) is not None:
            start = first.offsets[0]
            source = ContiguousSource(self.label, first.file.copy(), start, stack.shape, layout.stored_type, strides)
        else:
            source = SegmentSource(self.label, stack)
        paths = dict.fromkeys(page.file.path for page in stack.pages)
        source.origins = tuple(Origin(path, None) for path in paths if path != self._main_path)
        return source

    def stored_nbytes(self) -> int:
        if self.chunks is None:
            return super().stored_nbytes()
        return sum(sum(page.sizes) for page in self.stack.pages)


class TiffFile(Collection):
    def __init__(self, file: InputFile, head: bytes, decoding: Decoding) -> None:
        super().__init__(file.label, file.path, decoding)
        self.file = file
        self._head = head

    def find(self, name: str) -> StoredArray | None:
        if name != _PAGES:
            described = self._described.get(name)
            return described and _Array(self, name, described)
        main = [
            each for each in _parsed(self.file, lambda file: by_shape(file, {})).values() if not each.stack.is_accessory
        ]
        if len(main) != 1:
            raise TensorError(f"{self.label_of(name)}: the pages differ in shape or type, so they are no one array")
        return _Array(self, "", main[0])

    def arrays(self) -> Iterable[StoredArray]:
        return [_Array(self, name, described) for name, described in self._described.items()]

    def signal(self, group: str) -> str | None:
        """The full resolution, if all else in the file only goes with that."""
        main = [name for name, array in self._described.items() if not array.stack.is_accessory]
        return main[0] if len(main) == 1 and not group else None

    @cached_property
    def _described(self) -> dict[str, Described]:
        frame = frames.Frame.of(self.file, self._head)
        if frame and (known := frames.recall(frame)):
            return {"": known}
        found = _arrays_in(self.file)
        if frame and "" in found:
            frames.remember(frame, found[""])
        return found

    def _with_coordinates(self, array: StoredArray, metadata: Metadata) -> Metadata:
        assert isinstance(array, _Array)
        return with_positions(metadata, array.shape, array.steps)


def _parsed(file: InputFile, arrange: Callable[[ParsedFile], list[Stack]] = stacks_of) -> dict[str, Described]:
    with guarded(file) as records, tifffile.TiffFile(file.path) as tiff:
        main = ParsedFile(file, tiff)
        try:
            stacks = _named(arrange(main))
        except Inconsistency as finding:
            raise _inconsistent(file, first_complaint(records) or str(finding)) from None
        if complaint := first_complaint(records):
            raise _inconsistent(file, complaint) if "series" in complaint else damaged(file.label, complaint)
        main.check_finished(page for stack in stacks.values() for page in stack.pages)
        file.verify()
        axes = AxisReader(tiff)
        return {name: axes.described(stack) for name, stack in stacks.items()}


def _are_several_in_one_file(arrays: dict[str, Described]) -> bool:
    """Each may then have a job. Another file of a set could change while this one does not."""
    return len(arrays) > 1 and len({page.file.path for each in arrays.values() for page in each.stack.pages}) == 1


_arrays_in = remembered(_parsed, _are_several_in_one_file)


def _inconsistent(file: InputFile, cause: str) -> TensorError:
    return TensorError(
        f"{file.label}: its pages do not match its description: {cause}. It may be truncated, or lack a file of "
        f"its set. To read just the pages that it has, give {file.label}:{_PAGES}"
    )


def _named(stacks: Sequence[Stack]) -> dict[str, Stack]:
    """By their titles if those can tell them apart, and else by number. An only array has no name."""
    if len(stacks) == 1 and not stacks[0].levels:
        return {"": stacks[0]}
    names = [str(stack.title).replace("/", "_").strip() for stack in stacks]
    is_usable = all(name not in ("", ".", "..", _PAGES) and "_level" not in name for name in names)
    if len(set(names)) < len(names) or not is_usable:
        names = [f"series{number}" for number in range(len(stacks))]
    named = {}
    for name, stack in zip(names, stacks, strict=True):
        named[name] = stack
        for number, level in enumerate(stack.levels, 1):
            named[f"{name}_level{number}"] = level._replace(is_accessory=True)
    return named


def _strides(stack: Stack) -> tuple[int, ...] | None:
    """In bytes, if the pages are uncompressed and evenly spaced in one file."""
    first = stack.pages[0].layout
    if not all(page.is_contiguous for page in stack.pages):
        return None
    if any(page.file is not stack.pages[0].file for page in stack.pages):
        return None
    gaps = {later.offsets[0] - earlier.offsets[0] for earlier, later in pairwise(stack.pages)} or {first.nbytes}
    spacing = gaps.pop()
    if gaps or spacing < first.nbytes:
        return None
    outer_rank = min((axis for axis in page_axes(stack) if axis is not None), default=len(stack.shape))
    outer = dense_strides(stack.shape[:outer_rank], spacing)
    return outer + dense_strides(stack.shape[outer_rank:], first.dtype.itemsize)
