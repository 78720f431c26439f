"""Inputs as typed: patterns that the shell left alone, stems, and streams."""

import os
from collections.abc import Collection, Iterable, Sequence

from tensorcli.errors import TensorError
from tensorcli.formats.read import split_spec
from tensorcli.formats.source import Origin


def expanded(specs: Iterable[str]) -> list[str]:
    """Expands patterns, as no shell does for `*.h5:name`. A path that exists as typed is not a pattern."""
    return [match for spec in specs for match in _matches(spec)]


def _matches(spec: str) -> list[str]:
    if "*" not in spec and "?" not in spec and "[" not in spec:
        return [spec]
    import glob

    pattern, name = split_spec(spec)
    if os.path.lexists(pattern) or glob.escape(pattern) == pattern or "://" in pattern:
        return [spec]
    paths = sorted(glob.glob(pattern, recursive=True))
    if not paths:
        raise TensorError(f"{pattern}: no file matches this pattern")
    return [f"{path}:{name}" if name else path for path in paths]


def single(spec: str, role: str) -> str:
    matches = _matches(spec)
    if len(matches) > 1:
        raise TensorError(f"{spec} matches {len(matches)} files, but the {role} must be one")
    return matches[0]


def stem(spec: str) -> str:
    path = split_spec(spec)[0]
    return "stdin" if path == "-" else os.path.splitext(os.path.basename(path))[0]


def whole_files(specs: Iterable[str]) -> list[Origin]:
    """What to protect from overwriting when it is not known which arrays the inputs stand for."""
    return [Origin(split_spec(spec)[0], None) for spec in specs]


def refuse_streams(specs: Iterable[str], reason: str) -> None:
    for spec in specs:
        if spec == "-" or (os.path.exists(spec) and not os.path.isfile(spec) and not os.path.isdir(spec)):
            label = "standard input" if spec == "-" else spec
            raise TensorError(f"{label} can be read only once, and {reason}. Save it to a file first")


def check_streams(specs: Sequence[str], benchmarks: bool) -> None:
    if specs.count("-") > 1:
        refuse_streams("-", "it is given twice")
    if benchmarks:
        refuse_streams(specs, "--bench repeats the job")


def recorded_command(arguments: Sequence[str], unrecorded: Collection[str]) -> str:
    """The command line in printable characters, such that a shell reads it back as the same words."""
    import shlex

    def quoted(word: str) -> str:
        if word.isprintable():
            return shlex.quote(word)
        plain = set(range(32, 127)) - set(b"'\\")
        return "$'" + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in os.fsencode(word)) + "'"

    words = [word for word in arguments if word not in unrecorded]
    omitted = len(arguments) - len(words)
    return " ".join(map(quoted, ["tensorcli", *words])) + f"  # and {omitted} more inputs" * bool(omitted)
