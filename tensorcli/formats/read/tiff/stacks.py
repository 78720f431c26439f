"""Arranges a file's pages into arrays."""

import json
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

import tifffile

from tensorcli.arrays import NumpyType, Shape
from tensorcli.errors import TensorError
from tensorcli.formats.read.files import truncated
from tensorcli.formats.read.tiff.pages import Page
from tensorcli.formats.read.tiff.parsing import Parsed, ParsedFile

# The conventions by which tifffile arranges pages, other than its own.
_CONVENTIONS = (
    *("ome", "imagej", "lsm", "mmstack", "ndtiff", "fluoview", "stk", "sis", "scanimage", "eer", "mdgel"),
    *("svs", "scn", "qpi", "ndpi", "bif", "avs", "philips"),
)


class Inconsistency(Exception):
    """The file's pages are not what its description says."""


class Stack(NamedTuple):
    shape: Shape
    # tifffile's letter for each axis.
    axes: str
    # In C order. If one page stands for several, their values follow its own in the file.
    pages: Sequence[Page]
    # What the file calls it, if anything.
    title: str = ""
    # tifffile's word for the convention that describes it.
    kind: str = ""
    # tifffile's own description of it, if it has one.
    description: dict[str, Any] = {}  # noqa: RUF012
    # Whether it is a thumbnail, a mask, or a label on a slide.
    is_accessory: bool = False
    # Its copies at lower resolutions, where a convention ties them to it.
    levels: Sequence[Stack] = ()


def stacks_of(main: ParsedFile) -> list[Stack]:
    tiff = main.tiff
    # A description that the end of the file has cut off must not pass for none.
    main.directories.descriptions(main.chain[0])
    if tiff.is_shaped:
        description = _of_each_page(main)
        return _series(main) if description is None else by_shape(main, description)
    return _series(main) if any(getattr(tiff, f"is_{name}", False) for name in _CONVENTIONS) else by_shape(main, {})


def by_shape(main: ParsedFile, description: dict[str, Any]) -> list[Stack]:
    """A stack for each shape and type of page. `description` is tifffile's own, of the first page alone."""
    groups: dict[tuple[bool, Shape, NumpyType], list[Page]] = {}
    for page, is_accessory in _all_pages(main):
        groups.setdefault((is_accessory, page.layout.shape, page.layout.dtype), []).append(page)
    stacks: list[Stack] = []
    for (is_accessory, *_), pages in groups.items():
        layout = pages[0].layout
        own = {} if stacks else description
        shape = tuple(own.get("shape", layout.short_shape))
        axes = own.get("axes") or _axes_of(shape, pages[0])
        if len(pages) > 1:
            shape = (len(pages), *shape)
            axes = "I" + axes
        stacks.append(_checked(Stack(shape, axes, pages, description=own, is_accessory=is_accessory)))
    return stacks


def _all_pages(main: ParsedFile) -> Iterator[tuple[Page, bool]]:
    """Those in SubIFDs too, each with whether it is an accessory."""
    for offset in main.chain:
        parsed = main.parsed_at(offset)
        page = main.page(parsed)
        yield page, page.layout.is_accessory
        for child_offset in filter(None, parsed.subifds or ()):
            child = main.page(main.parsed_at(child_offset))
            yield child, child.layout.is_accessory or child.layout.nbytes < page.layout.nbytes


def _axes_of(shape: Shape, page: Page) -> str:
    """For a shape that differs from the page's only in axes of length 1."""
    layout = page.layout
    added = len(shape) - len(layout.short_shape)
    return "Q" * added + layout.axes if shape[max(added, 0) :] == layout.short_shape else "Q" * len(shape)


def _of_each_page(main: ParsedFile) -> dict[str, Any] | None:
    """The first page's description, if the pages were written one by one, each with a description of only itself.

    tifffile would make a series of each.
    """
    first = _description(main.tiff.pages.first)
    if "shape" not in first or prod(first["shape"]) != main.tiff.pages.first.size:
        return None
    later = [offset for offset in main.chain[1:] if not main.layout_at(offset).is_accessory]
    texts = {text for offset in later for text in main.directories.descriptions(offset)}
    for other in (json.loads(text) for text in texts if text.startswith(b"{") and b'"shape":' in text):
        if any(other.get(key) != first.get(key) for key in ("shape", "axes", "name")):
            return None
    return first


def _description(page: tifffile.TiffPage) -> dict[str, Any]:
    text = page.shaped_description or ""
    return json.loads(text) if text.startswith("{") else {}


def _series(main: ParsedFile) -> list[Stack]:
    tiff = main.tiff
    files = {tiff: main}

    def pages_of(every: Iterable[Parsed | None]) -> Iterator[Page]:
        latest = main
        for parsed in every:
            if parsed is None:
                raise Inconsistency("some of its planes are missing")
            if parsed.parent not in files:
                files[parsed.parent] = ParsedFile.beside(main.file, parsed.parent)
            if files[parsed.parent] is not latest:
                # A series can have more files than a process may have open.
                latest.file.close()
                latest = files[parsed.parent]
            yield latest.page(parsed)
        latest.file.close()

    def stack_of(series: tifffile.TiffPageSeries) -> Stack:
        if series.transform is not None:
            raise Inconsistency("its values are stored on a scale that is not supported")
        is_one_stretch = _is_one_stretch(series, main)
        if series.parent is series.keyframe.parent is tiff and not series.keyframe.is_subifd:
            # A series may have left its later pages unparsed. They are then parsed only as far as they differ.
            tiff.pages.set_keyframe(series.keyframe.index)
            tiff.pages.useframes = True
        stack = Stack(
            tuple(map(int, series.shape)),
            series.axes,
            list(pages_of([series[0]] if is_one_stretch else _parsed_pages(series, main))),
            series.name,
            series.kind,
            _description(series.keyframe),
            series.keyframe.is_reduced or series.keyframe.is_mask or series.name in ("Thumbnail", "Label", "Macro"),
            [stack_of(level) for level in series.levels[1:]],
        )
        if is_one_stretch:
            _check_stretch(stack, main)
        return _checked(stack, is_one_stretch)

    try:
        found = tiff.series
    except RuntimeError:
        raise Inconsistency("they differ in shape or in their strips") from None
    if found[0].kind in ("generic", "uniform"):
        if tiff.is_imagej and len(main.chain) == 1:
            _check_imagej_stretch(main)
        if tiff.is_imagej or tiff.is_shaped:
            raise Inconsistency("it describes more planes than there are, or others")
        return by_shape(main, {})
    stacks = list(map(stack_of, found))
    if found[0].kind == "imagej" and len(main.chain) not in (1, _page_count(stacks[0])):
        raise _miscounted(stacks[0], main)
    return stacks


def _parsed_pages(series: tifffile.TiffPageSeries, main: ParsedFile) -> Iterable[Parsed | None]:
    """For its own series in SubIFDs, tifffile may list the pages above them."""
    keyframe = series.keyframe
    if series.kind != "shaped" or not keyframe.is_subifd:
        return series
    first, child = keyframe.treeindex
    parents = map(main.parsed_at, main.chain[first : first + len(series)])
    return [main.parsed_at(children[child]) if (children := parent.subifds) else None for parent in parents]


def _is_one_stretch(series: tifffile.TiffPageSeries, main: ParsedFile) -> bool:
    """Whether only its first plane has a page, as in ImageJ's files of over 4 GB."""
    keyframe = series.keyframe
    if series.size <= keyframe.size or series.is_multifile:
        return False
    return series.is_truncated or (series.kind in ("shaped", "imagej") and _overruns(series, main))


def _overruns(series: tifffile.TiffPageSeries, main: ParsedFile) -> bool:
    return not series.keyframe.is_subifd and series.keyframe.index + len(series) > len(main.chain)


def _check_imagej_stretch(main: ParsedFile) -> None:
    """Planes that have no pages of their own cannot be read as `pages`, so that must not be the advice."""
    page = main.page(main.tiff.pages.first)
    count = (main.tiff.imagej_metadata or {}).get("images")
    if page.is_contiguous and isinstance(count, int):
        end = page.offsets[0] + count * page.layout.nbytes
        if main.file.size > page.offsets[0] + 2 * page.layout.nbytes and end > main.file.size:
            raise truncated(main.file.label, end, main.file.size)


def _miscounted(stack: Stack, main: ParsedFile) -> Inconsistency:
    return Inconsistency(f"it describes {_page_count(stack):,} planes and has {len(main.chain):,} pages")


def _check_stretch(stack: Stack, main: ParsedFile) -> None:
    page = stack.pages[0]
    if not page.is_contiguous:
        raise _miscounted(stack, main)
    start = page.offsets[0]
    end = start + prod(stack.shape) * page.layout.dtype.itemsize
    directories = sorted(main.chain)
    if bisect_left(directories, start) != bisect_left(directories, end):
        raise _miscounted(stack, main)
    if end > main.file.size:
        raise truncated(main.file.label, end, main.file.size)


def ends_in(shape: Shape, page_shape: Shape) -> bool:
    """Whether its last axes are the page's, if those of length 1 are left out of both."""
    in_page = [length for length in page_shape if length != 1]
    in_stack = [length for length in shape if length != 1]
    return in_stack[len(in_stack) - len(in_page) :] == in_page


def _page_count(stack: Stack) -> int:
    return prod(stack.shape) // max(prod(stack.pages[0].layout.shape), 1)


def _checked(stack: Stack, is_one_stretch: bool = False) -> Stack:
    first = stack.pages[0].layout
    layouts = {page.layout for page in stack.pages}
    if any((each.shape, each.dtype) != (first.shape, first.dtype) for each in layouts):
        raise Inconsistency("they differ in shape or type")
    if any(each.nodata is not None and str(each.nodata) != str(first.nodata) for each in layouts):
        raise TensorError(f"{stack.pages[0].file.label}: its pages differ in GDAL_NODATA. Split it with `tiffsplit`")
    if len(stack.axes) != len(stack.shape) or not all(type(length) is int and length >= 0 for length in stack.shape):
        raise Inconsistency(f"it gives the shape {stack.shape} and the axes {stack.axes!r}")
    if not first.nbytes and 0 in stack.shape:
        return stack
    has_all_pages = is_one_stretch or _page_count(stack) == len(stack.pages)
    if not ends_in(stack.shape, first.shape) or not has_all_pages:
        raise Inconsistency(f"it gives the shape {stack.shape} to {len(stack.pages):,} pages of {first.short_shape}")
    return stack
