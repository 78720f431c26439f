"""One input, whatever it is given as, as a source."""

import os
import struct

from tensorcli.arrays import FLOAT64
from tensorcli.engine.strided import Strided
from tensorcli.formats import read
from tensorcli.formats.source import Decoding, Source
from tensorcli.inputs.naming import Input, is_file, may_name_several


def open_input(item: Input, label: str, dataset: str | None, decoding: Decoding) -> Source:
    """`label` is what messages call an input that has no file name."""
    if isinstance(item, Source):
        return item
    if decoding.missing:
        return with_missing(open_input(item, label, dataset, before_missing(decoding)), decoding)
    if is_file(item):
        source = read.open_source(os.fspath(item), dataset=dataset, decoding=decoding)
        if source.metadata.coordinates:
            from tensorcli.formats.conventions.spelling import with_spelled_axes

            source.metadata = with_spelled_axes(source.metadata)
        return source
    # A number from the command line must not cost the import of NumPy.
    if isinstance(item, float):
        return read.MemorySource(Strided.over(struct.pack("d", item), (), FLOAT64), label)
    return read.array_source(item, label, decoding)


def before_missing(decoding: Decoding) -> Decoding:
    """How to open an array for `with_missing`. `--missing` names stored values, in any format."""
    return decoding._replace(raw=True, missing=()) if decoding.missing else decoding


def with_missing(source: Source, decoding: Decoding) -> Source:
    if not decoding.missing:
        return source
    from tensorcli.formats.read.unpacking import unpacked

    return unpacked(source, decoding)


def list_named(spec: str, dataset: str | None, decoding: Decoding) -> list[read.Entry]:
    """The arrays that an input names, whether as one, as a group, or by a list or a pattern."""
    specs = [spec]
    if may_name_several(spec, dataset):
        from tensorcli.inputs.choosing import expanded

        specs = expanded(specs, dataset)
    return [entry for each in specs for entry in read.list_arrays(each, dataset=dataset, decoding=decoding)]
