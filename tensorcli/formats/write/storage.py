"""`--compress` and `--chunks`: how a result's values are to be stored."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

from tensorcli import options
from tensorcli.arrays import Shape, ceil_div, slab_shape
from tensorcli.errors import TensorError, did_you_mean
from tensorcli.formats.sink import Result

# Each codec with the levels that it takes.
COMPRESSIONS = {"gzip": range(1, 10), "zstd": range(1, 23), "bitshuffle": range(0)}
_DEFAULT_LEVELS = {"gzip": 4, "zstd": 3}
# At this level of its own, ISA-L is two to five times as fast as libdeflate at level 1, and about as tight as zlib.
_ISAL_LEVEL = 2
DEFAULT_CHUNK_BYTES = 1 << 20
# Axes that `--chunks` does not name are whole, as far as a chunk stays within this.
_FILLED_CHUNK_BYTES = 16 << 20
_MAX_CHUNK_BYTES = 1 << 30
_MAX_CHUNKS = 10_000_000
_WHOLE_AXIS = -1


class Compression(NamedTuple):
    codec: str
    # None for the format's default.
    level: int | None = None

    @property
    def level_or_default(self) -> int:
        return self.level or _DEFAULT_LEVELS[self.codec]

    def encode(self, data: Any, has_gzip_header: bool = False) -> Any:
        """For gzip and zstd. Without its own header, gzip has zlib's. The libraries release the GIL."""
        import imagecodecs

        level = self.level_or_default
        if self.codec == "zstd":
            return imagecodecs.zstd_encode(data, level=level)
        if level == 1:
            return imagecodecs.isal_encode(data, level=_ISAL_LEVEL, gzip=has_gzip_header)
        encode = imagecodecs.gzip_encode if has_gzip_header else imagecodecs.deflate_encode
        return encode(data, level=level)

    @classmethod
    def of(cls, text: str) -> Compression:
        """From `CODEC` or `CODEC:LEVEL`."""
        name, colon, level = str(text).partition(":")
        codec = options.choice(name, COMPRESSIONS, "compression")
        if not colon:
            return cls(codec)
        levels = COMPRESSIONS[codec]
        if not levels:
            raise TensorError(f"--compress {text}: {codec} has no levels")
        return cls(codec, options.integer(level, f"--compress {codec}:LEVEL", levels[0], levels[-1]))


class Chunking(NamedTuple):
    """Lengths by the axes' names, or else one for each axis."""

    by_name: dict[str, int]
    by_position: tuple[int, ...]

    @classmethod
    def of(cls, text: Any) -> Chunking:
        """In Python it may be a mapping or a sequence too."""
        if not isinstance(text, Mapping) and "=" not in str(text):
            return cls({}, tuple(map(_length, options.items(text) or [text])))
        given = options.assignments(text, "--chunks", "time=-1,lat=16")
        return cls({name: _length(length) for name, length in given.items()}, ())

    def check(self, results: Sequence[Result]) -> None:
        """An array passes over what does not apply to it, but each part of the option must apply to some array."""
        names = list(dict.fromkeys(dim for result in results for dim in result.dims if dim))
        for name in self.by_name:
            if name not in names:
                known = f"Its axes are {', '.join(names)}" if names else "It has no axis names; give a length for each"
                raise TensorError(f"--chunks: the result has no axis {name!r}.{did_you_mean(name, names)} {known}")
        if self.by_position and all(len(result.shape) != len(self.by_position) for result in results):
            raise TensorError(
                f"--chunks has {len(self.by_position)} lengths, but the result's shape is {results[0].shape}"
            )
        for result in results:
            self.chunk_shape(result)

    def chunk_shape(self, result: Result) -> Shape | None:
        """None if the option says nothing of this result."""
        given = [self.by_name.get(dim or "") for dim in result.dims]
        if len(self.by_position) == len(result.shape):
            given = list(self.by_position)
        if not any(given) or 0 in result.shape:
            return None
        fixed = {
            axis: result.shape[axis] if length == _WHOLE_AXIS else min(length, result.shape[axis])
            for axis, length in enumerate(given)
            if length
        }
        room = _FILLED_CHUNK_BYTES // (prod(fixed.values()) * result.dtype.itemsize)
        free = slab_shape(
            tuple(1 if axis in fixed else length for axis, length in enumerate(result.shape)), max(room, 1)
        )
        chunks = tuple(fixed.get(axis, length) for axis, length in enumerate(free))
        if prod(chunks) * result.dtype.itemsize > _MAX_CHUNK_BYTES:
            raise TensorError(f"--chunks: a chunk of {chunks} is above the limit of 1 GiB; give shorter lengths")
        if (count := prod(map(ceil_div, result.shape, chunks, strict=True))) > _MAX_CHUNKS:
            raise TensorError(
                f"--chunks: shape {result.shape} would have {count:,} chunks of {chunks}, and the limit is "
                f"{_MAX_CHUNKS:,}; give longer lengths"
            )
        return chunks


def _length(value: Any) -> int:
    if options.as_number(value) == _WHOLE_AXIS:
        return _WHOLE_AXIS
    try:
        return options.integer(value, "--chunks")
    except TensorError:
        raise TensorError(f"--chunks takes lengths from 1 up, or -1 for a whole axis, not {value!r}") from None


def default_chunk_shape(shape: Shape, itemsize: int, chunk_bytes: int = DEFAULT_CHUNK_BYTES) -> Shape:
    """Slabs, so that values in C order fill one chunk after another."""
    return slab_shape(tuple(max(length, 1) for length in shape), max(chunk_bytes // itemsize, 1))
