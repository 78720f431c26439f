"""Option values as people type them, or as Python gives them. The command line and the API both come through here."""

import math
import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from types import EllipsisType
from typing import Any

from tensorcli.arrays import BY_NAME, Dims, DType, element_type
from tensorcli.errors import TensorError, did_you_mean

Axis = int | str
Axes = Axis | Sequence[Axis]
Number = float | str
Integers = int | str | Sequence[int]
Selection = tuple[int | slice | EllipsisType | None, ...]
# An index or a slice for each of some axes, by name.
NamedSelection = dict[str, int | slice]

DEFAULT_MEMORY = 256 * 2**20
MAX_THREADS = 256
# The engine multiplies a few such sizes in 64 bits.
MAX_SETTING = 2**31 - 1
# Documents and chat programs turn a typed minus into these.
_DASHES = str.maketrans("\N{MINUS SIGN}\N{EN DASH}", "--")


def _unbracketed(text: str) -> str:
    text = text.strip()
    return text[1:-1].strip() if text[:1] + text[-1:] in ("()", "[]") else text


def items(value: Any, names: Iterable[str | None] = ()) -> list[Any]:
    """The members of `0,2`, `0 2`, `(0, 2)`, `3x3`, a sequence, or one value alone. Any of `names` is kept whole."""
    if not isinstance(value, str):
        try:
            return list(value)
        except TypeError:
            return [value]
    if value in names:
        return [value]
    members: list[str] = []
    text = _unbracketed(value).removesuffix(",")
    for part in text.split(",") if text else ():
        part = part.strip().strip("'\"")
        members += [part] if part in names else re.split(r"(?<=\d)\s*[xX×]\s*(?=\d)|(?<!:)\s+(?![\s:])", part)
    return members


def _as_integer(value: Any) -> int | None:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    try:
        return int(value.translate(_DASHES)) if isinstance(value, str) else operator.index(value)
    except TypeError, ValueError:
        return None


def is_name(value: Any) -> bool:
    """Whether an axis is given by name, and not by number."""
    return _as_integer(value) is None


def names_among(axes: Any) -> list[str]:
    return [] if axes is None else [item for item in items(axes) if is_name(item) and item not in ("...", ...)]


def integer(value: Any, option: str, lowest: int = 1, highest: int = MAX_SETTING) -> int:
    parsed = _as_integer(value)
    if parsed is None or not lowest <= parsed <= highest:
        raise TensorError(f"{option} takes whole numbers from {lowest} to {highest}, not {value!r}")
    return parsed


def integers(value: Integers, option: str) -> tuple[int, ...]:
    return tuple(integer(item, option) for item in items(value) or [value])


def as_number(value: Any) -> float | None:
    try:
        return float(value.translate(_DASHES) if isinstance(value, str) else value)
    except TypeError, ValueError, OverflowError:
        return None


def exact_number(value: Any) -> int | float | None:
    """An integer stays one, however large. None if the value is no number."""
    whole = None if isinstance(value, float) else _as_integer(value)
    return as_number(value) if whole is None else whole


def stored_values(value: Any, option: str) -> tuple[float, ...]:
    """Numbers as a file may hold them. Hexadecimal suits a detector's, as in 0xffffffff."""
    found = []
    words = re.split(r"[\s,]+", _unbracketed(value).removesuffix(",")) if isinstance(value, str) else items(value)
    for word in words:
        is_hexadecimal = isinstance(word, str) and re.fullmatch(r"0[xX][\da-fA-F]+", word)
        parsed = int(word, 16) if is_hexadecimal else exact_number(word)
        if parsed is None:
            raise TensorError(f"{option} takes numbers, such as -999 or 65534,65535, not {word!r}")
        found.append(parsed)
    return tuple(found)


def share(value: Any, option: str) -> float:
    """From 0 to 1, or as a percentage with its sign. None is 0."""
    is_percentage = isinstance(value, str) and value.strip().endswith("%")
    parsed = 0.0 if value is None else as_number(value.strip()[:-1] if is_percentage else value)
    if parsed is None or not 0 <= parsed <= (100 if is_percentage else 1):
        raise TensorError(f"{option} takes a share from 0 to 1, such as 0.5, not {value!r}")
    return parsed / 100 if is_percentage else parsed


def number(value: Any, option: str, lowest: float = -math.inf) -> float:
    parsed = as_number(value)
    if parsed is None or not math.isfinite(parsed) or parsed < lowest:
        bound = f" of at least {lowest:g}" if lowest > -math.inf else ""
        raise TensorError(f"{option} takes a finite number{bound}, such as 1.5, not {value!r}")
    return parsed


def value_range(value: Any, option: str) -> tuple[float, float] | None:
    """From `A:B`, `A,B` or a pair. The numbers are finite, and the first is the lower."""
    if value is None:
        return None
    ends = _unbracketed(value).split(":") if isinstance(value, str) and ":" in value else items(value)
    if len(ends) != 2 or None in map(as_number, ends):
        raise TensorError(f"{option} takes two numbers, as in {option} 0:255, not {value!r}")
    low, high = (number(end, option) for end in ends)
    if low >= high:
        cause = "is empty" if low == high else f"is reversed; write {high:g}:{low:g}"
        raise TensorError(f"{option} {low:g}:{high:g} {cause}")
    return low, high


def choice(value: Any, choices: Iterable[str], what: str, aliases: dict[str, str] | None = None) -> str:
    """The one of `choices` that `value` spells, whatever its case, hyphens and underscores."""

    def letters(name: str) -> str:
        return re.sub(r"[-_]", "", name.strip().lower())

    choices = list(choices)
    known = {letters(name): name for name in choices} | (aliases or {})
    if (found := known.get(letters(str(value)))) is None:
        hint = did_you_mean(str(value), choices)
        raise TensorError(f"unknown {what} {value!r}.{hint} Choose from: {', '.join(choices)}")
    return found


def axes(value: Axes, dims: Dims, label: str) -> tuple[int, ...]:
    """Positions from 0, in the order given, of axes given by number or by name."""
    found: list[int] = []
    for item in items(value, dims):
        position = _as_integer(item)
        if position is None:
            position = _named_axis(item, dims, label)
        elif not -len(dims) <= position < len(dims):
            valid = f"its axes are 0 to {len(dims) - 1}" if dims else "it is a scalar"
            raise TensorError(f"{label} has no axis {position}: {valid}")
        if position % len(dims) in found:
            raise TensorError(f"{label}: axis {position % len(dims)} is given twice in {value!r}")
        found.append(position % len(dims))
    return tuple(found)


def optional_axes(value: Axes | None, dims: Dims, label: str) -> tuple[int, ...] | None:
    """None if no axes are given, as by a script's empty variable. Python's empty sequence gives no axes at all."""
    if value is None or (isinstance(value, str) and not items(value, dims)):
        return None
    return axes(value, dims, label)


def _named_axis(name: Any, dims: Dims, label: str) -> int:
    names = [dim for dim in dims if dim]
    if names.count(name) > 1:
        raise TensorError(f"{label} has several axes named {name!r}; give the axis by number")
    if name not in names:
        known = f"Its axes are {', '.join(names)}" if names else "It has no axis names; give axes by number"
        raise TensorError(f"{label} has no axis {name!r}.{did_you_mean(str(name), names)} {known}")
    return dims.index(name)


def axis(value: Axis, dims: Dims, label: str) -> int:
    found = axes(value, dims, label)
    if len(found) != 1:
        raise TensorError(f"{label}: give exactly one axis, not {value!r}")
    return found[0]


def permutation(value: Axes, dims: Dims, label: str) -> tuple[int, ...]:
    """Every axis once, in the order given. `...` stands for those that are not given."""
    given = [... if item == "..." else item for item in items(value, dims)]
    order = axes([item for item in given if item is not ...], dims, label)
    others = tuple(each for each in range(len(dims)) if each not in order)
    if others and ... not in given:
        missing = ", ".join(dims[each] or str(each) for each in others)
        raise TensorError(f"{label}: --transpose leaves out {missing}; give every axis, or ... for the rest")
    gap = given.index(...) if others else 0
    return order[:gap] + others + order[gap:]


# As safetensors files and their tools call the extension types.
_TYPE_ALIASES = {"bf16": "bfloat16", "f8_e4m3": "float8_e4m3fn", "f8_e5m2": "float8_e5m2"}


def dtype(value: Any) -> DType | None:
    if value is None:
        return None
    if type(value).__module__ == "torch":
        value = str(value)
    if isinstance(value, str):
        value = value.strip().lower().removeprefix("np.").removeprefix("numpy.").removeprefix("torch.")
        # NumPy counts bytes in `u8` and `i8`, where most other programs count bits.
        if value in ("u8", "i8"):
            full = {"u": "uint", "i": "int"}[value[0]]
            raise TensorError(f"--dtype {value} is ambiguous: write {full}8 or {full}64")
        if value in ("float8", "fp8"):
            raise TensorError(f"--dtype {value} is ambiguous: write float8_e4m3fn or float8_e5m2")
        short = re.fullmatch(r"(u|i|f|fp)(16|32|64)", value)
        if short:
            value = {"u": "uint", "i": "int"}.get(short[1], "float") + short[2]
        value = _TYPE_ALIASES.get(value, value)
        if value in BY_NAME:
            return BY_NAME[value]
    import numpy as np

    try:
        parsed = np.dtype(value)
    except TypeError, ValueError, SyntaxError:
        return BY_NAME[choice(value, BY_NAME, "--dtype")]
    return element_type(parsed, "--dtype")


def memory(value: int | str | None) -> int:
    """Bytes, from a number of them or a size such as `256M`, `1.5 GiB` or `2gb`; units are powers of 1024."""
    if value is None:
        return DEFAULT_MEMORY
    match = re.fullmatch(r"(\d{1,20}(?:\.\d*)?|\.\d+)\s*(?:([kmgt])i?)?b?", str(value).strip().lower())
    size = int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " ")) if match else 0
    if size < 1:
        raise TensorError(f"--memory takes a size such as 256M or 2G, not {value!r}")
    if isinstance(value, str) and value.strip()[-1].isdigit() and size < 2**16:
        raise TensorError(f"--memory {value} needs a unit, as in {value}M or {value}G")
    return size


def assignments(value: Any, option: str, example: str) -> dict[str, Any]:
    """The values by name, from a mapping, from text such as `lat=30:60,lon=5`, or from several such texts."""
    if isinstance(value, Mapping):
        return {str(name): each for name, each in value.items()}
    found = {}
    for text in value if isinstance(value, list | tuple) else [value]:
        # A comma or a space starts the next one only if a name and an equals sign follow it.
        for part in re.split(r"[,;](?=[^,=]+=)|(?<=[\d:])\s+(?=\w+\s*=)", str(text).strip().removesuffix(",")):
            name, equals, given = (each.strip() for each in part.partition("="))
            if not (name and equals and given):
                raise TensorError(f"{option} takes NAME=VALUE, as in {option} {example}, not {part!r}")
            if name in found:
                raise TensorError(f"{option} has {name} twice")
            found[name] = given
    return found


def criteria(value: Any) -> dict[str, str]:
    """What `--sel` asks of each coordinate, as text. In Python a range may be a slice or a pair."""
    texts = {}
    for name, given in assignments(value or {}, "--sel", "lat=30:60,time=2001").items():
        if isinstance(given, slice) and given.step is None:
            given = given.start, given.stop
        if isinstance(given, tuple) and len(given) == 2:
            given = ":".join("" if end is None else _value_text(end) for end in given)
        texts[name] = _value_text(given).translate(_DASHES)
    return texts


def _value_text(value: Any) -> str:
    """One element of an xarray coordinate would print its labels too."""
    return str(value.values if hasattr(value, "coords") else value)


def selection(value: Any) -> Selection | NamedSelection:
    """NumPy basic indexing, or indices by the axes' names, as in `time=0:12,lat=::2`."""
    if not isinstance(value, Mapping) and not (isinstance(value, str) and "=" in value):
        return _indexing(value)
    named: NamedSelection = {}
    for name, given in assignments(value, "--slice", "time=0:12,lat=::2").items():
        item, *more = _indexing(given)
        if more or not isinstance(item, int | slice):
            raise TensorError(f"--slice takes one index or slice for {name}, not {given!r}")
        named[name] = item
    return named


def _indexing(value: Any) -> Selection:
    """From text such as `..., 10:20:2` (parsed, never evaluated) or as `numpy.s_` gives it."""
    if isinstance(value, str):
        parts = [_parse_index(part.strip(), value) for part in _unbracketed(value).removesuffix(",").split(",")]
    else:
        parts = list(value) if isinstance(value, tuple) else [value]
    for part in parts:
        bounds = (part.start, part.stop, part.step) if isinstance(part, slice) else () if part is ... else (part,)
        if any(
            bound is not None and (isinstance(bound, bool | float | str) or _as_integer(bound) is None)
            for bound in bounds
        ):
            raise TensorError(f"--slice takes integers, slices and '...', not {part!r}")
        if isinstance(part, slice) and part.step == 0:
            raise TensorError(f"--slice {value!r}: a step cannot be zero")
    return tuple(part if part is None or part is ... or isinstance(part, slice) else int(part) for part in parts)


def _parse_index(part: str, text: str) -> int | slice | EllipsisType | None:
    if part in ("...", "\N{HORIZONTAL ELLIPSIS}"):
        return ...
    if part in ("None", "newaxis", "np.newaxis"):
        return None
    fields = [field.strip() for field in part.split(":")]
    bounds = [_as_integer(field) for field in fields]
    if not part or len(fields) > 3 or any(field and bound is None for field, bound in zip(fields, bounds, strict=True)):
        raise TensorError(f"--slice {text!r}: cannot read {part!r}; write indices as in NumPy, such as '0, 10:20, ::2'")
    return bounds[0] if len(bounds) == 1 else slice(*bounds)
