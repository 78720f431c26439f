/* The element type that the files in typed/ are being compiled for, and how to load it into vectors. The build defines
 * TYPE as one of `enum tc_type`. All that follows from it is constant, so an `if` on it costs nothing. */
#pragma once

#include "kernels/vector_math.h"

typedef PASTE(TYPE, SCALAR) element UNALIGNED;

enum {
    SIZE = sizeof(element), /* in bytes */
    FLOATING = (enum type_kind)PASTE(TYPE, KIND) == KIND_FLOAT,
    SIGNED = (enum type_kind)PASTE(TYPE, KIND) == KIND_SIGNED, /* a signed integer: false for floats */
    SHORT_FLOAT = FLOATING && SIZE <= 4,
    NARROW_FLOAT = FLOATING && SIZE <= 2,
    BYTE_FLOAT = FLOATING && SIZE == 1,
};
#define COMPARED_TYPE ((enum tc_type)PASTE(TYPE, COMPARED_AS))
#define UNSIGNED_TYPE ((enum tc_type)PASTE(TYPE, AS_UNSIGNED))

/* The range of an integer type. */
#define VALUE_BITS (8 * SIZE - (SIGNED ? 1 : 0))
#define HIGHEST (TYPE == TC_BOOL ? 1 : UINT64_MAX >> (64 - VALUE_BITS))
#define LOWEST (SIGNED ? -(int64_t)(HIGHEST & INT64_MAX) - 1 : 0)

INLINE double from_bits(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

INLINE uint64_t to_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Fills a vector with integers, widened to `lane_size` bytes. A bool becomes 1 if its byte is anything but 0. */
INLINE vec load_integers(const void *from, int lane_size) {
    vec value = load_widened(from, SIZE, lane_size, SIGNED);
    return TYPE == TC_BOOL ? extreme(value, (vec)((u8v){0} + 1), TC_U8, SMALLER) : value;
}

/* Fills a vector with elements as COMPARED_TYPE. */
INLINE vec load_compared(const void *from) {
    if (TYPE == TC_F16) return (vec)load_f16_as_f32(from);
    if (TYPE == TC_BF16) return (vec)load_bf16_as_f32(from);
    if (BYTE_FLOAT) return (vec)load_f8_as_f32(from, TYPE);
    return load_integers(from, SIZE);
}

/* Fills a vector with elements as float64, which is exact for all but 64-bit integers. */
INLINE f64v load_f64(const void *from) {
    if (TYPE == TC_F64) return (f64v)load(from);
    if (TYPE == TC_F32) return load_f32_as_f64(from);
    if (TYPE == TC_F16) return load_f16_as_f64(from);
    if (TYPE == TC_BF16) return load_bf16_as_f64(from);
    if (BYTE_FLOAT) return load_f8_as_f64(from, TYPE);
    return SIZE == 8 ? integer_to_f64(load(from), SIGNED) : small_to_f64(load_integers(from, 8));
}

/* Whether there are elements to skip: NaNs in floats, or the missing marker in 64-bit integers. */
enum { CAN_SKIP = FLOATING || SIZE == 8 };

/* A mask of the 64-bit integers that are to be skipped. It is empty for any other type. */
INLINE vec skipped_integers(const void *from, bool skip_nan) {
    if (FLOATING || SIZE < 8 || !skip_nan) return (vec){0};
    return (vec)(load(from) == MISSING_MARKER(TYPE));
}

/* A mask of the NaNs among lanes of COMPARED_TYPE. */
INLINE vec is_nan(vec value) {
    if (!FLOATING) return (vec){0};
    return SIZE == 8 ? (vec)((f64v)value != (f64v)value) : (vec)((f32v)value != (f32v)value);
}
