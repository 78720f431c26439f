"""Calls to tifffile, whose failures become errors about the file and whose log stays off stderr."""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import tifffile

from tensorcli.errors import TensorError
from tensorcli.formats.read.files import InputFile, unreadable

# tifffile logs these and goes on, with fewer pages or with zeros.
_LOST_PAGES = r"(shaped|generic|ImageJ|OME|MMStack) (series|is missing)|incompletely written"
# A tag that cannot be parsed is left out. Those that matter are checked apart.
_ABOUT_A_TAG = "TiffTag"
_LONGEST_CAUSE = 160

_current = threading.local()


class _Recorder(logging.Logger):
    """It belongs to no hierarchy, so a host program's levels and `logging.disable` cannot silence it."""

    def isEnabledFor(self, level: int) -> bool:
        return True

    def handle(self, record: logging.LogRecord) -> None:
        _current.records.append(record)


def _logger() -> logging.Logger:
    """A host program's own calls of tifffile log in their usual way."""
    return _usual_logger() if getattr(_current, "records", None) is None else _recorder


_recorder = _Recorder("tifffile")
_usual_logger = tifffile.tifffile.logger
# Its log is tifffile's only way of saying that it has made up pages or values.
tifffile.tifffile.logger = _logger
logging.getLogger("imagecodecs").addFilter(lambda record: getattr(_current, "records", None) is None)


def damaged(label: str, cause: str) -> TensorError:
    return TensorError(f"{label}: the TIFF is truncated or damaged: {cause}. Copy or write it again")


def cause_of(complaint: object) -> str:
    """What the library says, without the objects that it names and what it would do next."""
    text = re.sub(
        r"<tifffile\.[^>]*> ?|,? raised .*|\. Missing data are .*| padded$", "", str(complaint), flags=re.DOTALL
    )
    return text[:_LONGEST_CAUSE].strip() or type(complaint).__name__


@contextmanager
def captured_log() -> Iterator[list[logging.LogRecord]]:
    """Gives the list of what tifffile logs on this thread meanwhile."""
    outer = getattr(_current, "records", None)
    _current.records = []
    try:
        yield _current.records
    finally:
        _current.records = outer


@contextmanager
def guarded(file: InputFile) -> Iterator[list[logging.LogRecord]]:
    """Like `captured_log`, for parsing `file`."""
    try:
        with captured_log() as records:
            yield records
    except TensorError, MemoryError:
        file.verify()
        raise
    except Exception as error:
        # On a damaged file, tifffile fails with whatever its code runs into.
        file.verify()
        if isinstance(error, OSError) and error.filename:
            raise unreadable(file.label, error) from None
        raise damaged(file.label, cause_of(error)) from None


def first_complaint(records: list[logging.LogRecord]) -> str | None:
    """Of those which mean that pages or values would be wrong or missing."""
    for record in records:
        message = record.getMessage()
        is_grave = record.levelno >= logging.ERROR and _ABOUT_A_TAG not in message
        if is_grave or (record.levelno >= logging.WARNING and re.search(_LOST_PAGES, message)):
            return cause_of(message)
    return None


def page_at(tiff: tifffile.TiffFile, offset: int) -> tifffile.TiffPage:
    """Parses all of the directory at `offset`. tifffile keeps the other files of a series closed."""
    handle = tiff.filehandle
    was_closed = handle.closed
    handle.open()
    try:
        handle.seek(offset)
        return tifffile.TiffPage(tiff, index=int(offset != tiff.pages.first.offset))
    finally:
        if was_closed:
            handle.close()
