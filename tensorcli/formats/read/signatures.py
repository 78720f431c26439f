"""The errors for files that cannot be read, which name a format if the first bytes give it away."""

from tensorcli.errors import TensorError
from tensorcli.formats.read.table import FORMATS

_SAVE_AS_NPY = "Load it in Python and save the array with numpy.save"
UNPICKLE = "If you trust it, load it in Python and save its arrays as safetensors or with numpy.savez"
# Formats that users may try by mistake: the bytes that each can start with, and what to say about it.
_NEAR_MISSES: list[tuple[tuple[bytes, ...], str]] = [
    ((b"MATLAB 5.0",), "a MATLAB v5 file (as -v6 and -v7 write). Save it again with `save(..., '-v7.3')`"),
    ((b"MATLAB 7.3",), "a MATLAB v7.3 file that is truncated or damaged. Copy it again"),
    ((b"version https://git-lfs",), "a Git LFS pointer, not the data. Fetch that with `git lfs pull`"),
    ((b"/annex/objects/",), "a git-annex pointer, not the data. Fetch that with `git annex get`"),
    ((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"), f"a Python pickle, which is never loaded. {UNPICKLE}"),
    ((b"GGUF",), "a GGUF checkpoint. Use the model's safetensors files"),
    ((b"\x0e\x03\x13\x01",), "an HDF4 file. Convert it with `h4toh5`"),
    ((b"GRIB",), "a GRIB file. Convert it with `cdo -f nc4 copy IN OUT`"),
    ((b"\x1f\x8b",), "gzip-compressed. Unpack it, or pipe a .npy in: `gzip -dc FILE | tensorcli ... -`"),
    ((b"\x28\xb5\x2f\xfd",), "Zstandard-compressed. Unpack it, or pipe a .npy in: `zstd -dc FILE | tensorcli ... -`"),
    ((b"\x89PNG",), f"a PNG image. {_SAVE_AS_NPY}"),
    ((b"\xff\xd8\xff",), f"a JPEG image. {_SAVE_AS_NPY}"),
    ((b"SIMPLE  =",), f"a FITS file. {_SAVE_AS_NPY}"),
    ((b"PAR1",), f"a Parquet file. {_SAVE_AS_NPY}"),
    ((b"<!DOCTYPE", b"<!doctype", b"<html"), "a web page, perhaps from a download that failed. Fetch it again"),
]


def unsupported(label: str, head: bytes) -> TensorError:
    """The error for a file that cannot be read. It names the format if the first bytes, `head`, give that away."""
    if not head:
        return TensorError(f"{label} is empty. Check the step that should have written it")
    for magics, description in _NEAR_MISSES:
        if head.startswith(magics):
            return TensorError(f"{label} is {description}")
    return TensorError(f"{label} is not in a supported format: {', '.join(row.name for row in FORMATS)} or Zarr")


def not_a_shard(label: str, head: bytes) -> TensorError:
    """For a file that a checkpoint's index names. PyTorch's own shards are zip archives."""
    if any(row.recognizes(head) for row in FORMATS):
        return TensorError(f"{label} is not a safetensors file, and a pickled shard is never loaded. {UNPICKLE}")
    return unsupported(label, head)


def unsupported_stream(label: str, head: bytes) -> TensorError:
    if any(row.recognizes(head) for row in FORMATS):
        return TensorError(f"{label}: only .npy can be read from a stream. Give any other file by name")
    return unsupported(label, head)
