"""The command line as an output records it."""

import os
import shlex
from collections.abc import Collection, Sequence

from tensorcli.urls import without_secrets

_PLAIN_BYTES = set(range(32, 127)) - set(b"'\\")


def recorded_command(arguments: Sequence[str], unrecorded: Collection[str]) -> str:
    """The command line in printable characters, such that a shell reads it back as the same words, but for secrets."""
    words = [without_secrets(word) for word in arguments if word not in unrecorded]
    line = " ".join(map(_quoted, ["tensorcli", *words]))
    omitted = len(arguments) - len(words)
    return f"{line}  # and {omitted} more inputs" if omitted else line


def _quoted(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    escaped = "".join(chr(byte) if byte in _PLAIN_BYTES else f"\\{byte:03o}" for byte in os.fsencode(word))
    return f"$'{escaped}'"
