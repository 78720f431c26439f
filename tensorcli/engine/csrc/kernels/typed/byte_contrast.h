/* Contrast of bytes by estimates in float32, which have twice the lanes of float64. An estimate is a fixed-point number
 * with a known bound on its error. Unless that leaves its rounding in doubt, it gives the exact formula's result.
 *
 * Each 32-bit lane of the input holds four bytes. They are taken out by masks and put back by shifts, so no shuffle is
 * needed. Signed bytes have their sign bits flipped, which adds 128 to each and makes them unsigned. */
#pragma once

#include "element.h"

enum {
    BYTES_PER_LANE = 4,
    FRACTION_WIDTH = 16, /* in bits; an estimate's whole part is the upper half of its lane */
    BYTE_BIAS = SIGNED ? 128 : 0,
    MAX_ESTIMATED_PERIOD = 1024,
};

/* For one vector of bytes. The estimate for byte b of a lane is that byte times slopes[b], plus intercepts[b]. */
struct byte_lines {
    f32v slopes[BYTES_PER_LANE];
    f32v intercepts[BYTES_PER_LANE];
};

/* Fills in `vectors` lines, and returns the most that an estimate is off by, in units of its last place. Returns 0 if
 * the terms are too large for estimates to be of use.
 *
 * The intercepts include 1/2 and that margin. So the whole part of an estimate is the rounded result, unless its
 * fraction is within twice the margin of zero. */
INLINE int fit_byte_lines(struct byte_lines *lines, int64_t vectors, const any_f64 *means, const any_f64 *factors) {
    enum { LARGEST_TERMS = 4096 };
    /* The slope, the intercept, the product and the sum are each rounded to float32. */
    const double RELATIVE_ERROR = 4 * 0x1p-24;
    const double ONE = 1 << FRACTION_WIDTH;
    f64v steepest = {0};
    for (int64_t i = 0; i < vectors * VECTOR_BYTES; i += F64_LANES)
        steepest = larger_f64(steepest, absolute_f64(lanes_at(factors, i)));
    double slope = 0;
    UNROLLED_FOR (int lane = 0; lane < F64_LANES; lane++) slope = steepest[lane] > slope ? steepest[lane] : slope;
    /* A mean of bytes is in their range. */
    double terms = (UINT8_MAX + 1) * (2 * slope + 1);
    if (terms > LARGEST_TERMS) return 0;
    /* One unit is for dropping the estimate's own fraction, and one for rounding this down. */
    int margin = terms * RELATIVE_ERROR * ONE + 2;

    for (int64_t v = 0; v < vectors; v++)
        UNROLLED_FOR (int byte = 0; byte < BYTES_PER_LANE; byte++)
            for (int lane = 0; lane < F32_LANES; lane++) {
                int64_t i = v * VECTOR_BYTES + lane * BYTES_PER_LANE + byte;
                lines[v].slopes[byte][lane] = factors[i] * ONE;
                lines[v].intercepts[byte][lane] = ((means[i] + BYTE_BIAS) * (1 - factors[i]) + 0.5) * ONE + margin;
            }
    return margin;
}

/* The whole parts of two vectors of estimates, clamped to a byte, in the lower and the upper half of each lane. */
INLINE u16v whole_parts(vec lower, vec upper) {
    vec halves = (vec)((u32v)lower >> FRACTION_WIDTH | ((u32v)upper & ~(uint32_t)UINT16_MAX));
    halves = extreme(halves, (vec){0}, TC_I16, LARGER);
    return (u16v)extreme(halves, (vec)((i16v){0} + UINT8_MAX), TC_I16, SMALLER);
}

/* Takes one vector of bytes. Returns false if a result is in doubt. */
INLINE bool estimate_bytes(void *to, const void *x, const struct byte_lines *lines, int margin) {
    u32v bytes = (u32v)((u8v)load(x) ^ (uint8_t)BYTE_BIAS);
    vec estimates[BYTES_PER_LANE];
    vec least = ~(vec){0};
    UNROLLED_FOR (int byte = 0; byte < BYTES_PER_LANE; byte++) {
        f32v value = __builtin_convertvector((i32v)(bytes >> 8 * byte & UINT8_MAX), f32v);
        f32v estimate = multiply_add_f32(value, lines->slopes[byte], lines->intercepts[byte]);
        estimates[byte] = (vec) __builtin_convertvector(estimate, i32v);
        least = extreme(least, estimates[byte], TC_U16, SMALLER);
    }
    u16v results = whole_parts(estimates[0], estimates[2]) | whole_parts(estimates[1], estimates[3]) << 8;
    store(to, (vec)((u8v)results ^ (uint8_t)BYTE_BIAS));
    i32v least_fraction = (i32v)least & UINT16_MAX;
    return !any_bit((vec)(least_fraction <= 2 * margin));
}
