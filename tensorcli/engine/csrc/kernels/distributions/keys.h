/* From elements to keys and back (see distribution_kernels.h). */
#pragma once

#include "kernels/distribution_kernels.h"
#include "kernels/exports.h"
#include "kernels/simd/unsigned_lanes.h"

/* The types that share a kernel. It is a constant wherever the functions below are inlined. */
struct family {
    int stored_size;
    int size; /* of a key */
    bool is_float;
};

/* Calls `function` with the family of `type`, and then the other arguments. */
#define CALL_FOR_FAMILY(type, function, ...)                                                                           \
    do {                                                                                                               \
        switch (IS_FLOAT(type) ? -SIZE_OF(type) : SIZE_OF(type)) {                                                     \
        case 1: function((struct family){1, 2, false}, __VA_ARGS__); break;                                            \
        case 2: function((struct family){2, 2, false}, __VA_ARGS__); break;                                            \
        case 4: function((struct family){4, 4, false}, __VA_ARGS__); break;                                            \
        case 8: function((struct family){8, 8, false}, __VA_ARGS__); break;                                            \
        case -1: function((struct family){1, 2, true}, __VA_ARGS__); break;                                            \
        case -2: function((struct family){2, 2, true}, __VA_ARGS__); break;                                            \
        case -4: function((struct family){4, 4, true}, __VA_ARGS__); break;                                            \
        case -8: function((struct family){8, 8, true}, __VA_ARGS__); break;                                            \
        default: abort();                                                                                              \
        }                                                                                                              \
    } while (0)

/* A float8 moves to the top of its key, where the wider floats have their signs. */
INLINE int shift_of(struct family family) { return family.is_float ? 8 * (family.size - family.stored_size) : 0; }

/* What tells the types of a family apart. */
struct encoding {
    vec sign;    /* the sign bit; none for unsigned types */
    vec largest; /* of a float, the highest magnitude that is not a NaN; of a byte, its highest key */
};

INLINE struct encoding encoding_of(struct family family, enum tc_type type) {
    uint64_t sign = IS_SIGNED(type) || IS_FLOAT(type) ? 1ull << (8 * family.stored_size - 1) : 0;
    uint64_t largest = type == TC_BOOL ? 1 : UINT8_MAX;
    if (family.is_float) largest = highest_number_bits(type);
    sign <<= shift_of(family);
    largest <<= shift_of(family);
    return (struct encoding){.sign = all_lanes(sign, family.size), .largest = all_lanes(largest, family.size)};
}

typedef uint8_t half_of_bytes __attribute__((vector_size(VECTOR_BYTES / 2), aligned(1), may_alias));

/* Fills a vector with keys. A signed integer's is its bits with the sign flipped. So is a positive float's, while a
 * negative one has all its bits flipped, since a larger magnitude makes it lower. */
INLINE vec load_keys(struct family family, struct encoding encoding, const char *from) {
    int size = family.size;
    vec bits;
    if (family.stored_size == 1) {
        bits = (vec)(__builtin_convertvector(*(const half_of_bytes *)from, u16v) << shift_of(family));
        if (!family.is_float) return lower(bits ^ encoding.sign, encoding.largest, size);
    } else {
        bits = load(from);
    }
    if (!family.is_float) return bits ^ encoding.sign;
    vec is_nan = top_bits(minus(encoding.largest, bits & ~encoding.sign, size), size);
    return (bits ^ (top_bits(bits, size) | encoding.sign)) | is_nan;
}

/* The same for `count` elements, which may be fewer than the lanes, or none. The other lanes are unspecified. */
INLINE vec load_some_keys(struct family family, struct encoding encoding, const char *from, int64_t count,
                          const char *end) {
    if (USUALLY(end - from >= VECTOR_BYTES)) return load_keys(family, encoding, from);
    vec copy = {0};
    memcpy(&copy, from, clamp(count * family.stored_size, 0, VECTOR_BYTES));
    return load_keys(family, encoding, (const char *)&copy);
}

/* A mask of the first `count` keys of a vector. The count may be any number. */
INLINE vec first_keys(int64_t count, int size) { return leading_mask(clamp(count * size, 0, VECTOR_BYTES)); }

INLINE void decode_keys_of(struct family family, char *to, const char *keys, int64_t count, enum tc_type type) {
    struct encoding encoding = encoding_of(family, type);
    int size = family.size;
    for (int64_t i = 0; i < count; i += VECTOR_BYTES / size) {
        vec key = load(keys + i * size);
        vec bits = key ^ (family.is_float ? ~top_bits(key, size) | encoding.sign : encoding.sign);
        if (family.stored_size == 1)
            *(half_of_bytes *)(to + i) = __builtin_convertvector((u16v)bits >> shift_of(family), half_of_bytes);
        else store(to + i * size, bits);
    }
}

static void decode_keys(void *to, const void *keys, int64_t count, enum tc_type type) {
    CALL_FOR_FAMILY(type, decode_keys_of, to, keys, count, type);
}
