"""The one error that users see, and telling a lack of resources from other failures."""

import errno
import os
from collections.abc import Iterable

from tensorcli.urls import censored


class TensorError(ValueError):
    """Bad input, or a job that cannot be done. The message names the cause and, where there is one, the fix."""

    def __init__(self, message: str) -> None:
        super().__init__(censored(message))


class IntegerFormError(TensorError):
    """A value needs the other setting of `exact_integers`: float64 would round it, or it is a marker out of place."""


class ShortageError(TensorError):
    """The process ran out of descriptors, threads or memory, so nothing is known to be wrong with any input."""


_NO_DESCRIPTORS = "too many open files; raise the limit with `ulimit -n`"
_NO_THREADS = "cannot start a thread; raise the limits of `ulimit -u` and `ulimit -v`, or lower --threads"
_NO_MEMORY = "out of memory; raise the limit of `ulimit -v` or of the job, or lower --memory or --threads"
_SHORTAGE_BY_NUMBER = {errno.EMFILE: _NO_DESCRIPTORS, errno.ENFILE: _NO_DESCRIPTORS, errno.ENOMEM: _NO_MEMORY}
# Python's threads, the dynamic loader and libhdf5 tell the cause only in words.
_SHORTAGE_BY_PHRASE = {
    "too many open files": _NO_DESCRIPTORS,
    "can't start new thread": _NO_THREADS,
    "cannot allocate memory": _NO_MEMORY,
    "failed to map segment": _NO_MEMORY,
    "cannot map zero-fill pages": _NO_MEMORY,
    "memory allocation failed": _NO_MEMORY,
}
_SPARE_BYTES = 32 << 20


def shortage(error: BaseException | None) -> str | None:
    """What ran out and how to get more, if `error`, or one that led to it, shows a lack of a resource."""
    while error is not None:
        if isinstance(error, MemoryError):
            return _NO_MEMORY
        if isinstance(error, OSError) and error.errno in _SHORTAGE_BY_NUMBER:
            return _SHORTAGE_BY_NUMBER[error.errno]
        for phrase, message in _SHORTAGE_BY_PHRASE.items():
            if phrase in str(error).lower():
                return message
        error = error.__cause__ or error.__context__
    return None


def has_room_for(size: int) -> bool:
    """Whether the process may take this many more bytes of address space."""
    try:
        import mmap

        mmap.mmap(-1, size, mmap.MAP_PRIVATE).close()
    except (OSError, MemoryError, ImportError) as error:
        return shortage(error) != _NO_MEMORY
    return True


def present_shortage() -> str | None:
    """What is about to run out. It explains a failure in a library that does not say why it failed."""
    try:
        os.close(os.open(os.devnull, os.O_RDONLY))
    except OSError as error:
        return shortage(error)
    return None if has_room_for(_SPARE_BYTES) else _NO_MEMORY


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence, with its leading space, that offers the choice nearest to `word`; empty if none is near."""
    import difflib

    spelled = {choice.lower(): choice for choice in choices}
    near = difflib.get_close_matches(word.lower(), spelled, n=1)
    return f" Did you mean {spelled[near[0]]!r}?" if near else ""
