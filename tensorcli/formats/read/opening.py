"""Opens an input that is given as `FILE`, `FILE:NAME` or `-`. A format's module is imported only when needed."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from typing import cast

from tensorcli.errors import TensorError, did_you_mean
from tensorcli.formats.read import signatures
from tensorcli.formats.read.catalog import Entry, Member
from tensorcli.formats.read.files import InputFile, unreadable
from tensorcli.formats.read.table import HEAD_SIZE, NPY, Container, format_of
from tensorcli.formats.source import DEFAULT_DECODING, Decoding, Source
from tensorcli.urls import is_url, split_url


class _Pipe:
    """A .npy stream as a container of one array. If the pipe is `owned`, closing the source closes it."""

    def __init__(self, label: str, pipe: BufferedReader, owned: bool) -> None:
        from tensorcli.formats.read.pipes import pipe_entry

        self._label = label
        self._entry = pipe_entry(label, pipe, owned)

    def source(self, name: str | None) -> Source:
        return self._entry.opened(self._label)

    def entries(self, name: str | None) -> list[Entry]:
        return [self._entry]

    def members(self, name: str | None) -> list[Member]:
        return []

    def names(self) -> set[str]:
        return set()


def open_source(spec: str, *, dataset: str | None = None, decoding: Decoding = DEFAULT_DECODING) -> Source:
    """Opens the array that `spec` names. If it names only a file, opens `dataset` or else the only numeric array."""
    path, name = split_spec(spec)
    with _opened(path, name, decoding) as container:
        return container.source(name or dataset)


def list_arrays(spec: str, *, dataset: str | None = None, decoding: Decoding = DEFAULT_DECODING) -> list[Entry]:
    """Lists the array or group that `spec` names. If it names only a file, lists `dataset` or else every array."""
    path, name = split_spec(spec)
    with _opened(path, name, decoding) as container:
        return container.entries(name or dataset)


def list_members(path: str, group: str | None) -> list[Member]:
    """What a file, or a group in it, holds. It is empty for a .npy file, and for a stream, which is left unread."""
    if _is_stream(path):
        return []
    with _opened(path, None, DEFAULT_DECODING) as container:
        return container.members(group)


def list_names(path: str) -> set[str]:
    if _is_stream(path):
        return set()
    with _opened(path, None, DEFAULT_DECODING) as container:
        return container.names()


def _is_stream(path: str) -> bool:
    return path == "-" or (os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path))


def split_spec(spec: str) -> tuple[str, str | None]:
    """Splits `FILE:NAME` into the path and the name. Either may hold colons, so the longest path that exists wins."""
    if is_url(spec):
        return split_url(spec)
    end = len(spec) if ":" in spec else 0
    while end > 0:
        if os.path.exists(spec[:end]):
            return spec[:end], spec[end + 1 :] or None
        end = spec.rfind(":", 0, end)
    # No such file exists. Guess at the split, so that the error names the right path.
    path, colon, name = spec.rpartition(":")
    return (path, name or None) if colon and path else (spec, None)


@contextmanager
def _opened(path: str, name: str | None, decoding: Decoding) -> Iterator[Container]:
    container, file = _open(path, name, decoding)
    try:
        yield container
    finally:
        if file:
            file.close()


def _open(path: str, name: str | None, decoding: Decoding) -> tuple[Container, InputFile | None]:
    """Returns the container, and the file to close afterwards unless the input is a stream."""
    if path == "-":
        if sys.stdin is None:
            raise TensorError("standard input is closed. Pipe a .npy stream in, or name a file")
        _refuse_name("standard input", name)
        return _Pipe("standard input", cast(BufferedReader, sys.stdin.buffer), owned=False), None
    if is_url(path):
        return _store(path, decoding), None
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            return _store(path, decoding), None
        if not stat.S_ISREG(status.st_mode):
            _refuse_name(path, name)
            return _Pipe(path, open(path, "rb"), owned=True), None
    except FileNotFoundError:
        raise _missing(path) from None
    except OSError as error:
        raise unreadable(path, error) from None
    file = InputFile.seen(path, status)
    try:
        return _container(file, name, decoding), file
    except TensorError:
        file.close()
        raise


def _container(file: InputFile, name: str | None, decoding: Decoding) -> Container:
    head = file.read(0, HEAD_SIZE)
    row = format_of(file, head)
    if row is None:
        raise signatures.unsupported(file.label, head)
    if row is NPY:
        _refuse_name(file.label, name)
    return row.opened(file, head, decoding)


def _refuse_name(label: str, name: str | None) -> None:
    if name:
        raise TensorError(f"{label}: .npy data is one array with no name, so leave out ':{name}'")


def _store(path: str, decoding: Decoding) -> Container:
    """Zarr is the one format that is a folder or a URL."""
    from tensorcli.formats.read.zarr.stores import is_store

    if not is_url(path) and not is_store(path):
        if path.rstrip("/").lower().endswith(".zarr"):
            raise TensorError(f"{path} is no whole Zarr store: it has no zarr.json, .zarray or .zgroup at its top")
        raise TensorError(f"{path} is a directory. Name the files in it, as in {os.path.join(path, _example_in(path))}")
    from tensorcli.formats.read.zarr.container import ZarrStore

    return ZarrStore(path, decoding)


def _example_in(folder: str) -> str:
    """A checkpoint's index, or else a pattern for the first kind of array file that the folder has."""
    import glob

    patterns = ["*.index.json", "*.safetensors", "*.npy", "*.npz", "*.nc", "*.h5", "*.tif", "*.tiff", "*.zarr"]
    return next((pattern for pattern in patterns if glob.glob(pattern, root_dir=folder)), "*.npy")


def _missing(path: str) -> TensorError:
    if not path:
        return TensorError("an input's name is empty, so there is no such file. Check the variable that should hold it")
    folder = os.path.dirname(path)
    try:
        neighbours = [os.path.join(folder, each) for each in os.listdir(folder or ".")]
    except OSError:
        neighbours = []
    if path in neighbours:
        return TensorError(f"{path}: no such file: it is a symbolic link to {os.readlink(path)}, which is missing")
    return TensorError(f"{path}: no such file.{did_you_mean(path, neighbours)}".removesuffix("."))
