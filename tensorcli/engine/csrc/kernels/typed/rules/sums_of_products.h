/* The rules for sums of squares, of the products of two operands, and of deviations from a pivot. All multiply and add
 * in float64 lanes. Rows of bytes have a sweep that does so in integers, many more to a vector. */
#pragma once

#include "common.h"

INLINE vec add_product(vec total, f64v a, f64v b) { return (vec)multiply_add_f64(a, b, (f64v)total); }

INLINE vec_accumulator step_squares(vec_accumulator total, struct sample sample) {
    f64v x = load_number(sample, 0);
    return one_field(add_product(total.field[0], x, x));
}

/* Gives the fields of FOLD_PAIR_AND_SUMS, of which FOLD_PAIR uses the first three. Where x is skipped, y is too. */
INLINE vec_accumulator step_pair(vec_accumulator total, struct sample sample) {
    f64v x = load_number(sample, 0);
    f64v y = or_if_skipped(load_f64(sample.y), load_f64(sample.x), 0, sample);
    vec xx = add_product(total.field[0], x, x);
    vec yy = add_product(total.field[1], y, y);
    vec xy = add_product(total.field[2], x, y);
    vec sum_of_x = (vec)((f64v)total.field[3] + x);
    vec sum_of_y = (vec)((f64v)total.field[4] + y);
    return (vec_accumulator){.field = {xx, yy, xy, sum_of_x, sum_of_y}};
}

INLINE vec_accumulator step_deviations(vec_accumulator total, struct sample sample) {
    f64v x = load_f64(sample.x);
    f64v pivot = (f64v)sample.pivot;
    f64v deviation = or_if_skipped(x - pivot, x, 0, sample);
    if (!FLOATING && SIZE == 8) {
        /* Float64 cannot hold every such integer. Subtracting the pivot from the high half first keeps the low bits. */
        deviation = (high_half_f64(load(sample.x), SIGNED) - pivot) + low_half_f64(load(sample.x));
        deviation = (f64v)((vec)deviation & ~skipped_integers(sample.x, sample.skip_nan));
    }
    vec sum = (vec)((f64v)total.field[0] + deviation);
    return two_fields(sum, add_product(total.field[1], deviation, deviation));
}

/* ---- Sweeps over bytes ---- */

/* An int32 lane holds the products of the deepest piece exactly. Bools are left out: any byte but 0 stands for 1. */
enum { HAS_BYTE_PRODUCTS = TYPE == TC_I8 || TYPE == TC_U8 };

/* The lower and the upper byte of each 16-bit lane, widened to that lane. */
INLINE vec even_bytes(vec x) { return SIGNED ? (vec)((i16v)((u16v)x << 8) >> 8) : (vec)((u16v)x & UINT8_MAX); }
INLINE vec odd_bytes(vec x) { return SIGNED ? (vec)((i16v)x >> 8) : (vec)((u16v)x >> 8); }
INLINE vec add_byte_pairs(vec x) { return (vec)((i16v)even_bytes(x) + (i16v)odd_bytes(x)); }

INLINE vec add_byte_products(vec total, vec a, vec b) {
    total = multiply_add_i16_pairs(odd_bytes(a), odd_bytes(b), total);
    return multiply_add_i16_pairs(even_bytes(a), even_bytes(b), total);
}

/* Adds each two int32 lanes into one float64 lane. Flipping their sign bits makes them unsigned and each too large by
 * 2^31, so that they widen without sign extension. */
INLINE f64v add_i32_pairs(vec lanes) {
    vec biased = (vec)((u32v)lanes ^ SIGN_BIT_32);
    return small_to_f64((biased >> 32) + (biased & LOW_HALF_BITS)) - 2.0 * SIGN_BIT_32;
}

/* Gives the fields of FOLD_PAIR_AND_SUMS. The compiler drops those that a rule does not use. */
INLINE vec_accumulator sweep_bytes(const char *x_bytes, const char *y_bytes, int64_t vectors, int operands) {
    const vec ones = (vec)((i16v){0} + 1);
    vec_accumulator sums = zeros();
    for (int64_t at = 0; at < vectors * VECTOR_BYTES; at += VECTOR_BYTES) {
        vec x = load(x_bytes + at);
        vec y = operands == 2 ? load(y_bytes + at) : x;
        fetch_ahead(x_bytes, at + PREFETCH_BYTES);
        if (operands == 2) fetch_ahead(y_bytes, at + PREFETCH_BYTES);
        sums.field[0] = add_byte_products(sums.field[0], x, x);
        sums.field[1] = add_byte_products(sums.field[1], y, y);
        sums.field[2] = add_byte_products(sums.field[2], x, y);
        sums.field[3] = multiply_add_i16_pairs(add_byte_pairs(x), ones, sums.field[3]);
        sums.field[4] = multiply_add_i16_pairs(add_byte_pairs(y), ones, sums.field[4]);
    }
    UNROLLED_FOR (int f = 0; f < MAX_RULE_FIELDS; f++) sums.field[f] = (vec)add_i32_pairs(sums.field[f]);
    return sums;
}

INLINE vec_accumulator sweep_squares(struct sample sample, int64_t vectors) {
    return sweep_bytes(sample.x, NULL, vectors, 1);
}

INLINE vec_accumulator sweep_pair(struct sample sample, int64_t vectors) {
    return sweep_bytes(sample.x, sample.y, vectors, 2);
}

/* ---- A sweep over float16, which is slow to convert to float64 ---- */

/* The square of a float16 is exact in float32. Shifted into place, its bits are those of a float64 that is too small by
 * the difference of the two biases, so the squares are summed at that scale. An infinity or a NaN becomes a number that
 * no sum of squares comes near, and then the row is taken again by steps. */
INLINE vec_accumulator sweep_half_squares(struct sample sample, int64_t vectors) {
    enum { EXTRA_DIGITS = F64_MANTISSA_WIDTH - F32_MANTISSA_WIDTH, HALVES = 2 };
    const double SCALE = 0x1p896;
    const double BEYOND_ANY_SUM = 0x1p100;
    f64v of_even[HALVES] = {0};
    f64v of_odd[HALVES] = {0};
    for (int64_t at = 0; at < vectors * VECTOR_BYTES; at += VECTOR_BYTES) {
        fetch_ahead(sample.x, at + PREFETCH_BYTES);
        UNROLLED_FOR (int half = 0; half < HALVES; half++) {
            f32v x = load_f16_as_f32(sample.x + at + half * VECTOR_BYTES / HALVES);
            vec squares = (vec)(x * x);
            of_even[half] += (f64v)((squares & LOW_HALF_BITS) << EXTRA_DIGITS);
            of_odd[half] += (f64v)((squares & ~(uint64_t)LOW_HALF_BITS) >> (32 - EXTRA_DIGITS));
        }
    }
    f64v sums = ((of_even[0] + of_odd[0]) + (of_even[1] + of_odd[1])) * SCALE;
    if (USUALLY(!any_bit((vec)(sums > BEYOND_ANY_SUM)))) return one_field((vec)sums);

    vec_accumulator total = zeros();
    for (const char *end = sample.x + vectors * VECTOR_BYTES; sample.x < end; sample.x += F64_LANES * SIZE)
        total = step_squares(total, sample);
    return total;
}

/* ---- Rules ---- */

static const struct rule SQUARES = {
    .shape = {.type = TC_F64, .fields = 1},
    .start = zeros,
    .step = step_squares,
    .combine = add_fields,
    .sweep = HAS_BYTE_PRODUCTS ? sweep_squares
             : TYPE == TC_F16  ? sweep_half_squares
                               : NULL,
    .accumulates_rounding_error = true,
    .can_skip_nan = FLOATING,
};
#define SQUARES_KERNELS (SIZE < 8 || FLOATING ? WITH_POOLING_LOOPS(SQUARES) : BASIC_LOOPS(SQUARES))

static const struct rule PAIR = {
    .shape = {.type = TC_F64, .fields = 3},
    .start = zeros,
    .step = step_pair,
    .combine = add_fields,
    .sweep = HAS_BYTE_PRODUCTS ? sweep_pair : NULL,
    .accumulates_rounding_error = true,
    .has_y = true,
    .can_skip_nan = TYPE == TC_F32 || TYPE == TC_F64,
};
#define PAIR_KERNELS BASIC_LOOPS(PAIR)

static const struct rule PAIR_AND_SUMS = {
    .shape = {.type = TC_F64, .fields = 5},
    .start = zeros,
    .step = step_pair,
    .combine = add_fields,
    .sweep = HAS_BYTE_PRODUCTS ? sweep_pair : NULL,
    .accumulates_rounding_error = true,
    .has_y = true,
    .can_skip_nan = TYPE == TC_F32 || TYPE == TC_F64,
};
#define PAIR_AND_SUMS_KERNELS BASIC_LOOPS(PAIR_AND_SUMS)

static const struct rule DEVIATIONS = {
    .shape = {.type = TC_F64, .fields = 2},
    .start = zeros,
    .step = step_deviations,
    .combine = add_fields,
    .accumulates_rounding_error = true,
    .has_pivot = true,
    .can_skip_nan = CAN_SKIP,
};
#define DEVIATIONS_KERNELS BASIC_LOOPS(DEVIATIONS)
