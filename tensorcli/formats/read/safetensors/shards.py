"""A sharded checkpoint, through its index: JSON whose `weight_map` gives each tensor's file."""

import json
import os
import stat
from collections.abc import Iterable
from contextlib import closing
from typing import NamedTuple

from tensorcli.errors import TensorError
from tensorcli.formats.metadata import Attributes
from tensorcli.formats.read import signatures
from tensorcli.formats.read.catalog import Kind, Member
from tensorcli.formats.read.collection import StoredArray
from tensorcli.formats.read.files import InputFile, unreadable
from tensorcli.formats.read.remembering import remembered
from tensorcli.formats.read.safetensors.container import Tensor, Tensors
from tensorcli.formats.read.safetensors.header import Header, read_header
from tensorcli.formats.read.table import HEAD_SIZE, SAFETENSORS
from tensorcli.formats.safetensors_format import MAX_HEADER_BYTES
from tensorcli.formats.source import Decoding, Origin, member_path
from tensorcli.names import natural_order


class _Index(NamedTuple):
    # Each tensor's shard, in the natural order of the tensors' names.
    shard_of: dict[str, str]
    # Each shard's tensors.
    names_in: dict[str, set[str]]
    # The headers that have been found to agree with the index, by their shards.
    checked: dict[str, Header]
    # All the shards, by the folder through which the index was reached.
    origins: dict[str, tuple[Origin, ...]]


@remembered
def _read_index(file: InputFile) -> _Index:
    if file.size > MAX_HEADER_BYTES:
        raise TensorError(
            f"{file.label} is too large for a checkpoint's index: the limit is {MAX_HEADER_BYTES:,} bytes"
        )
    try:
        weight_map = json.loads(file.read(0, file.size)).get("weight_map")
    except (ValueError, RecursionError) as error:
        raise TensorError(f"{file.label}: its JSON is truncated or damaged: {error}") from None
    if not isinstance(weight_map, dict) or not all(isinstance(shard, str) for shard in weight_map.values()):
        raise TensorError(f"{file.label} is JSON, but has no weight_map of file names, as a checkpoint's index does")
    names_in: dict[str, set[str]] = {}
    for name, shard in weight_map.items():
        names_in.setdefault(shard, set()).add(name)
    for shard in names_in:
        # Only the text counts. Hugging Face's cache makes every shard a symbolic link to another folder.
        if os.path.isabs(shard) or ".." in shard.split("/") or not shard.isprintable():
            raise TensorError(f"{file.label}: the shard {shard!r} is not a file in the index's folder")
    return _Index({name: weight_map[name] for name in sorted(weight_map, key=natural_order)}, names_in, {}, {})


class ShardedCheckpoint(Tensors):
    """A shard is opened only when one of its tensors is wanted."""

    def __init__(self, file: InputFile, head: bytes, decoding: Decoding) -> None:
        super().__init__(file.label, file.path, decoding)
        self._index = _read_index(file)
        self._folder = os.path.dirname(file.label)

    def find(self, name: str) -> StoredArray | None:
        shard = self._index.shard_of.get(name)
        if shard is None:
            return None
        file, header = self._opened(shard)
        return Tensor(self, name, file, header.places[name], self._origins())

    def arrays(self) -> Iterable[StoredArray]:
        return filter(None, map(self.find, self._index.shard_of))

    def members(self, name: str | None) -> list[Member]:
        """The index alone lists the whole checkpoint. What is wrong with a tensor shows when it is opened."""
        if member_path(name):
            return super().members(name)
        return [Member(each, Kind.DATA) for each in self._index.shard_of]

    def names(self) -> set[str]:
        return set(self._index.shard_of)

    def group_attributes(self, path: str) -> Attributes:
        """Those of a shard that is open, since writers give all of them the same."""
        headers = () if path else self._index.checked.values()
        return next((header.attributes for header in headers), {})

    def _origins(self) -> tuple[Origin, ...]:
        """Every shard, since losing any of them would ruin the checkpoint."""
        folder = os.path.join(os.getcwd(), self._folder)
        if folder not in self._index.origins:
            paths = (os.path.join(folder, shard) for shard in self._index.names_in)
            self._index.origins[folder] = tuple(Origin(path, None) for path in paths)
        return self._index.origins[folder]

    def _opened(self, shard: str) -> tuple[InputFile, Header]:
        with closing(self._shard_file(shard)) as file:
            head = file.read(0, HEAD_SIZE)
            if not SAFETENSORS.recognizes(head):
                raise signatures.not_a_shard(file.label, head)
            header = read_header(file)
        if self._index.checked.get(shard) is not header:
            self._check(shard, header)
            self._index.checked[shard] = header
        return file, header

    def _shard_file(self, shard: str) -> InputFile:
        path = os.path.join(self._folder, shard)
        try:
            status = os.stat(path)
        except FileNotFoundError:
            raise TensorError(f"{self.label}: the shard {path} is missing. Download or copy it too") from None
        except OSError as error:
            raise unreadable(path, error) from None
        if not stat.S_ISREG(status.st_mode):
            raise TensorError(f"{self.label}: the shard {path} is not a regular file")
        return InputFile.seen(path, status)

    def _check(self, shard: str, header: Header) -> None:
        advice = "They may be of different versions of the checkpoint"
        if lacking := self._index.names_in[shard] - header.places.keys():
            raise TensorError(f"{self.label} places {min(lacking)!r} in {shard}, which does not hold it. {advice}")
        if unlisted := [name for name in header.places if name not in self._index.shard_of]:
            raise TensorError(f"{self.label} does not list {unlisted[0]!r}, which {shard} holds. {advice}")
