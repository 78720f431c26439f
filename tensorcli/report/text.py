"""Words and figures for people, and messages on stderr."""

import io
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress

from tensorcli.errors import TensorError, shortage
from tensorcli.formats.standard_streams import waiting_stream
from tensorcli.urls import censored


def prepare_streams() -> None:
    """Makes stdout and stderr accept any text, and wait for a slow reader.

    A standard stream that is closed is opened on /dev/null, so that no output file can be given its descriptor.
    """
    for name, flags in (("stdin", os.O_RDONLY), ("stdout", os.O_RDONLY), ("stderr", os.O_WRONLY)):
        if getattr(sys, name) is None:
            # Read-only for stdout, so that printing a result fails as it should.
            descriptor = os.open(os.devnull, flags)
            setattr(sys, name, open(descriptor, "r" if name == "stdin" else "w", closefd=False))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout = waiting_stream(sys.stdout)
    if isinstance(sys.stderr, io.TextIOWrapper):
        sys.stderr = waiting_stream(sys.stderr)


def printable(text: str) -> str:
    """`text` with control characters and undecodable bytes spelled as escapes, so that it cannot drive a terminal."""
    return text if text.isprintable() else "".join(map(_spelled, text))


def _spelled(letter: str) -> str:
    if "\udc80" <= letter <= "\udcff":
        return f"\\x{ord(letter) - 0xDC00:02x}"
    return letter if letter.isprintable() else letter.encode("unicode_escape").decode()


def say(text: str) -> None:
    """Writes to stderr. A failure is ignored: there is nowhere left to report it, and the work is unharmed."""
    with suppress(OSError):
        sys.stderr.write(_printable_lines(text))


def complain(message: str) -> None:
    say(_complaint(message))


def complaint_bytes(message: str) -> bytes:
    """The bytes that `complain` would write, for the crash guard to write when Python can no longer run."""
    return _printable_lines(_complaint(message)).encode(sys.stderr.encoding, "backslashreplace")


def _complaint(message: str) -> str:
    # The indent keeps a name with a line break in it from passing for a message of its own.
    return "tensorcli: " + censored(message).replace("\n", "\n  ")


def _printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n"))) + "\n"


def describe_failure(error: Exception) -> str:
    lack = None if isinstance(error, TensorError) else shortage(error)
    if lack:
        return lack
    if isinstance(error, OSError) and error.strerror:
        # Inputs and output files raise TensorError, so an OSError without a file name comes from printing.
        return f"{error.filename or 'cannot print the result'}: {error.strerror.lower()}"
    return str(error)


def print_rows(rows: Iterable[Sequence[str]]) -> None:
    for row in rows:
        sys.stdout.write("\t".join(map(printable, row)) + "\n")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def shape_text(shape: Sequence[int], dims: Sequence[str | None] = ()) -> str:
    names = dims or [None] * len(shape)
    lengths = (f"{name}={length}" if name else str(length) for name, length in zip(names, shape, strict=True))
    return f"({', '.join(lengths)})"


def array_text(dtype: object, shape: Sequence[int], dims: Sequence[str | None] = ()) -> str:
    return f"{dtype} {shape_text(shape, dims) if shape else 'scalar'}"


def value_text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value)) or "none"
    return f"{value:,}" if isinstance(value, int) else str(value)


def range_text(low: float, high: float) -> str:
    """As `--range` takes it. It has six digits, or as many more as give the distance between its ends three."""
    for digits in range(6, 18):
        if max(abs(low), abs(high)) <= (high - low) * 10 ** (digits - 3):
            break
    return ":".join(str(end) if isinstance(end, int) else f"{end:.{digits}g}" for end in (low, high))


def size_text(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB", "PiB"):
        if size < 1000 or unit == "PiB":
            break
        size /= 1024
    decimals = 1 if size < 100 and unit != "B" else 0
    return f"{size:.{decimals}f} {unit}"


def duration_text(seconds: float) -> str:
    """Three significant digits, or whole seconds. Each limit is where rounding would carry into the next form."""
    if seconds >= 99.95:
        return f"{seconds:.0f} s"
    if seconds >= 0.9995:
        return f"{seconds:.3g} s"
    if seconds >= 0.9995e-3:
        return f"{seconds * 1e3:.3g} ms"
    return f"{seconds * 1e6:.3g} us"
