"""The .npz format: a zip archive of .npy files, stored or deflated."""

import errno
import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

from tensorcli.arrays import Box, DType, Shape
from tensorcli.engine.strided import Strided
from tensorcli.errors import TensorError
from tensorcli.formats.read import npy
from tensorcli.formats.read.catalog import Entry, Kind, Member, no_such_array, only_name
from tensorcli.formats.read.composites import Composites
from tensorcli.formats.read.contiguous import ContiguousSource
from tensorcli.formats.read.files import InputFile, truncated, unreadable
from tensorcli.formats.read.signatures import UNPICKLE
from tensorcli.formats.read.stream import StreamSource
from tensorcli.formats.source import Decoding, Origin, Source, member_path

_READ_BYTES = 1 << 18
# The signature, then the lengths of the name and the extra field that lie between this header and the data.
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_ENCRYPTED = 1
# Deflate cannot shrink anything by more than this factor, so a member that claims more is damaged.
_MAX_DEFLATE_RATIO = 1032
# From this size on, libdeflate's faster CRC saves more time than importing it takes.
_FAST_CRC_BYTES = 16 << 20


def _damaged(label: str, cause: object) -> TensorError:
    return TensorError(f"{label}: the archive is truncated or damaged ({cause}). Copy or write it again")


class _Member:
    """The bytes of one archived file."""

    def __init__(self, label: str, file: InputFile, info: zipfile.ZipInfo) -> None:
        if info.flag_bits & _ENCRYPTED or info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise TensorError(f"{label}: it is encrypted, or compressed other than by deflate. Unzip it first")
        local = file.read(max(0, info.header_offset), _LOCAL_HEADER.size)
        if len(local) < _LOCAL_HEADER.size or not local.startswith(b"PK\x03\x04"):
            raise _damaged(label, "the member is not where the directory says")
        _signature, name_size, extra_size = _LOCAL_HEADER.unpack(local)
        self.label = label
        self.file = file.copy()
        # Where the stored bytes start in the archive.
        self.offset: int = info.header_offset + len(local) + name_size + extra_size
        self.deflated = info.compress_type == zipfile.ZIP_DEFLATED
        self.size = info.file_size
        self._stored_size = info.compress_size
        self._crc = info.CRC
        if self.offset + self._stored_size > file.size:
            raise truncated(label, self.offset + self._stored_size, file.size)
        if self.size > self._stored_size * (_MAX_DEFLATE_RATIO if self.deflated else 1):
            raise _damaged(label, f"{self._stored_size:,} stored bytes cannot hold {self.size:,}")

    def contents(self, read_size: int) -> Iterator[bytes]:
        """Yields the member's bytes, inflated if need be, reading `read_size` stored bytes at a time."""
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        end = self.offset + self._stored_size
        try:
            for offset in range(self.offset, end, read_size):
                stored = self.file.read(offset, min(read_size, end - offset))
                if not self.deflated:
                    yield stored
                    continue
                while not inflater.eof:
                    inflated = inflater.decompress(stored, 4 * read_size)
                    if not inflated:
                        break
                    yield inflated
                    stored = inflater.unconsumed_tail
        except zlib.error as error:
            raise _damaged(self.label, error) from None

    def head(self) -> bytes:
        """Enough bytes to hold the .npy header, if the member has one."""
        head = b""
        for data in self.contents(1024):
            head += data
            if len(head) < npy.PREFIX_SIZE:
                continue
            if not head.startswith(npy.MAGIC) or len(head) >= npy.header_size(head, self.label):
                break
        self.file.close()
        return head

    def extend_crc(self, crc: int, data: Any) -> int:
        if self.size < _FAST_CRC_BYTES:
            return zlib.crc32(data, crc)
        import imagecodecs

        return imagecodecs.deflate_crc32(data, crc)

    def check_crc(self, crc: int) -> None:
        if crc != self._crc:
            # If the file has changed, that is the cause to report.
            self.file.verify()
            raise _damaged(self.label, "the CRC-32 checksum does not match")


class _InflatingFeed:
    """A `Feed` of the values in a deflated member. It skips the .npy header, and checks the CRC at the end."""

    def __init__(self, member: _Member, header_size: int) -> None:
        self._member = member
        self._header_size = header_size

    def buffers(self) -> Iterator[memoryview]:
        crc = 0
        position = 0
        for data in self._member.contents(_READ_BYTES):
            self._member.file.verify()
            crc = self._member.extend_crc(crc, data)
            yield memoryview(data)[max(0, self._header_size - position) :]
            position += len(data)
            if position > self._member.size:
                break
        self._member.check_crc(crc)

    def close(self) -> None:
        self._member.file.close()


class _StoredSource(ContiguousSource):
    """An uncompressed member. Its CRC is checked only if the reads cover it from start to end, in order."""

    def __init__(self, member: _Member, header: bytes, shape: Shape, dtype: DType) -> None:
        super().__init__(member.label, member.file, member.offset + len(header), shape, dtype)
        self._member = member
        # The CRC of the member's bytes up to the offset `_checked` in the archive.
        self._crc = zlib.crc32(header)
        self._checked = self._layout.offset

    def read(self, box: Box, threads: int) -> Strided:
        values = super().read(box, threads)
        layout = self._layout.part(box)
        start = layout.offset
        end = start + layout.nbytes
        if start <= self._checked < end and layout.span == layout.nbytes:
            crc = self._member.extend_crc(self._crc, values.bytes()[self._checked - start :])
            if end == self._member.offset + self._member.size:
                self._member.check_crc(crc)
            self._crc = crc
            self._checked = end
        return values


def _composites(entries: list[Entry], name: str | None) -> Composites:
    return Composites((str(entry.name) for entry in entries), member_path(name))


class NpzFile:
    """A .npz file as a container of arrays. Each is named after its member, without the ".npy"."""

    def __init__(self, file: InputFile, head: bytes, decoding: Decoding) -> None:
        self._file = file
        try:
            with open(file.open(), "rb", closefd=False) as stream, zipfile.ZipFile(stream) as archive:
                members = [info for info in archive.infolist() if not info.filename.endswith("/")]
        except (zipfile.BadZipFile, NotImplementedError, ValueError, OverflowError, OSError) as error:
            # A seek to a place that a damaged directory names fails with EINVAL. Any other error is the system's.
            if isinstance(error, OSError) and error.errno != errno.EINVAL:
                raise unreadable(file.label, error) from None
            # The directory comes last, so an archive that is still being written has none.
            raise TensorError(
                f"{file.label}: the archive is truncated: it has no usable directory ({error}). "
                "Its writer is not done, or stopped early"
            ) from None
        self._members = {info.filename.removesuffix(".npy"): info for info in members}
        if any(name.endswith("/data.pkl") for name in self._members):
            raise TensorError(f"{file.label} is a PyTorch checkpoint, a pickle that is never loaded. {UNPICKLE}")
        if any(name in self._members for name in ("zarr.json", ".zarray", ".zgroup")):
            raise TensorError(f"{file.label} is a Zarr store in a zip file. Unzip it first")

    def source(self, name: str | None) -> Source:
        entries = self._stored_entries(name)
        label = self._file.label
        numeric = [str(entry.name) for entry in entries if entry.source]
        # A member too damaged to show its type may be the one that was meant.
        numeric += [str(entry.name) for entry in entries if not entry.source and self._may_be_numeric(entry)]
        _composites(entries, name).refuse_choice(label, numeric)
        chosen = only_name(label, label, numeric, [str(entry.name) for entry in entries])
        return next(entry for entry in entries if entry.name == chosen).opened(f"{label}:{chosen}")

    def _may_be_numeric(self, entry: Entry) -> bool:
        is_npy = self._members[str(entry.name)].filename.endswith(".npy")
        return is_npy and (not entry.dtype or entry.dtype.startswith(("bool", "int", "uint", "float")))

    def entries(self, name: str | None) -> list[Entry]:
        entries = self._stored_entries(name)
        return _composites(entries, name).entries(entries)

    def members(self, name: str | None) -> list[Member]:
        entries = self._stored_entries(name)
        return _composites(entries, name).members(list(map(self._member, entries)))

    def names(self) -> set[str]:
        return set(self._members)

    def _stored_entries(self, name: str | None) -> list[Entry]:
        return [self._entry(each) for each in self._selected(name or "")]

    def _member(self, entry: Entry) -> Member:
        if entry.source:
            return Member(str(entry.name), Kind.DATA, entry.dims)
        kind = Kind.BROKEN if self._may_be_numeric(entry) else Kind.FOREIGN
        return Member(str(entry.name), kind, problem=str(entry.problem))

    def _selected(self, name: str) -> list[str]:
        """The member called `name`, or else all those in the folder called `name`.

        An exact match wins. Failing that, stray slashes and a ".npy" ending are ignored.
        """
        if name in self._members:
            return [name]
        path = member_path(name)
        if not path:
            return list(self._members)
        paths = {each: member_path(each) for each in self._members}
        selected = [each for each in paths if paths[each] in (path, path.removesuffix(".npy"))]
        selected = selected or [each for each in paths if paths[each].startswith(f"{path}/")]
        if not selected:
            raise no_such_array(self._file.label, name, Composites(self._members).names(self._members))
        return selected

    def _entry(self, name: str) -> Entry:
        info = self._members[name]
        label = f"{self._file.label}:{name}"
        try:
            member = _Member(label, self._file, info)
            head = member.head()
            if not head.startswith(npy.MAGIC):
                raise TensorError(f"{label}: it is not a .npy array")
            header = npy.parse_header(head, label)
        except TensorError as error:
            return Entry(name, stored_nbytes=info.compress_size).refused(label, error)

        def open_stored(shape: Shape, dtype: DType) -> Source:
            if header.size + header.nbytes > member.size:
                raise truncated(label, header.size + header.nbytes, member.size)
            source: Source
            if member.deflated:
                feed = _InflatingFeed(member, header.size)
                source = StreamSource(label, feed, shape, dtype, "deflated, read as a stream")
            else:
                source = _StoredSource(member, head[: header.size], shape, dtype)
            source.origins = (Origin(self._file.path, name),)
            source.metadata = source.metadata._replace(name=member_path(name))
            return source

        entry = header.entry(name, label, open_stored)
        return entry._replace(codec="deflate", stored_nbytes=info.compress_size) if member.deflated else entry
