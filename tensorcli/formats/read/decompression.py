"""Undoes one compression, into a buffer of the size that is expected. The libraries release the GIL.

Damaged data raises one of DAMAGE.
"""

import struct

DAMAGE = (ValueError, RuntimeError, struct.error)
# The decoded size, the block size and the stored size.
_BLOSC_HEADER = struct.Struct("<4xIII")


def expect_size(size: int, expected: int) -> None:
    if size != expected:
        raise ValueError(f"it holds {size:,} bytes instead of {expected:,}")


def decompress(codec: str, data: memoryview | bytes, out: memoryview, **options: int) -> None:
    """`codec` is as imagecodecs names it."""
    import imagecodecs

    if codec == "blosc":
        # Its library trusts the header's sizes.
        size, _block_size, stored_size = _BLOSC_HEADER.unpack_from(data)
        expect_size(size, len(out))
        if not _BLOSC_HEADER.size <= stored_size <= len(data):
            raise ValueError("its Blosc header is wrong")
        data = data[:stored_size]
        options["numthreads"] = 1
    expect_size(len(getattr(imagecodecs, f"{codec}_decode")(data, out=out, **options)), len(out))
