"""The inflater is held against zlib, and the LZW decoder against an encoder that follows TIFF 6.0."""

import zlib

import numpy as np
import pytest
from drawing import between_guard_pages

from tensorcli.engine import storage


def samples(rng):
    size = int(rng.integers(1, 40_000))
    noisy = rng.poisson(rng.choice([0.1, 3, 200]), size).astype("u2")
    repeating = np.resize(rng.integers(0, 256, rng.integers(1, 40), "u1"), size)
    # Rare bytes get long codes.
    skewed = rng.geometric(0.3, size).astype("u1")
    kinds = [noisy.tobytes(), repeating.tobytes(), skewed.tobytes(), rng.bytes(size), bytes(size % 70)]
    return [*kinds, b"".join(kinds[each] for each in rng.permutation(5))]


def deflated(data, rng):
    strategy = rng.choice(
        [zlib.Z_DEFAULT_STRATEGY, zlib.Z_DEFAULT_STRATEGY, zlib.Z_FIXED, zlib.Z_RLE, zlib.Z_HUFFMAN_ONLY]
    )
    encoder = zlib.compressobj(rng.choice([0, 1, 6]), wbits=-15, memLevel=rng.integers(1, 10), strategy=strategy)
    cut = rng.integers(len(data) + 1)
    return (
        encoder.compress(data[:cut]) + encoder.flush(zlib.Z_SYNC_FLUSH) + encoder.compress(data[cut:]) + encoder.flush()
    )


def lzw_encoded(data, rng):
    clear, end = 256, 257
    bits = [f"{clear:09b}"]
    table = {}

    def put(code):
        bits.append(f"{code:0{(258 + len(table)).bit_length()}b}")

    string = None
    for byte in data:
        if string is None:
            string = byte
        elif (string, byte) in table:
            string = table[string, byte]
        else:
            put(string)
            table[string, byte] = 258 + len(table)
            string = byte
            if 258 + len(table) == 4094:
                put(clear)
                table.clear()
    put(end if string is None else string)
    text = "".join(bits)
    return int(text + "0" * (-len(text) % 8), 2).to_bytes(-(-len(text) // 8), "big")


both_codecs = pytest.mark.parametrize(
    ("encode", "decode"), [(deflated, storage.inflate), (lzw_encoded, storage.decode_lzw)], ids=["deflate", "lzw"]
)


def guarded(data, at_end):
    return between_guard_pages(np.frombuffer(data, "u1"), at_end).data


@both_codecs
def test_streams_of_every_kind(encode, decode, seed):
    rng = np.random.default_rng(seed)
    for count in 1, 2, 3, 4, 5, 6, 6, 6:
        wanted = [samples(rng)[each] for each in rng.permutation(6)[:count]]
        streams = [(guarded(encode(data, rng), True), guarded(bytes(len(data)), count % 2)) for data in wanted]
        assert all(decode(streams))
        assert [bytes(out) for _, out in streams] == wanted


@both_codecs
def test_damaged_streams_stay_within_their_buffers(encode, decode, seed):
    rng = np.random.default_rng(seed)
    wanted = samples(rng)
    encoded = [encode(data, rng) for data in wanted]
    for turn in range(100):
        streams = []
        for data, code in zip(wanted, encoded, strict=True):
            damaged = bytearray(code)
            damaged[rng.integers(min(len(code), rng.choice([20, 1 << 20])))] ^= 1 << rng.integers(8)
            room = max(len(data) + rng.choice([0, 0, -300, 300]), 0)
            streams.append((guarded(damaged, True), guarded(bytes(room), turn % 2)))
        decode(streams)


@both_codecs
def test_a_stream_that_ends_early_is_not_decoded(encode, decode):
    rng = np.random.default_rng(0)
    data = rng.poisson(50, 5000).astype("u2").tobytes()
    code = encode(data, rng)
    cut = [(guarded(code[:size], True), guarded(data, True)) for size in (0, 1, 9, len(code) // 2, len(code) - 2)]
    assert not any(decode([*cut, (guarded(code, True), guarded(data + b"\0", True))]))
