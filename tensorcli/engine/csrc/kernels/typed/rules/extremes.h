/* The rules for the largest element, the smallest, and the largest magnitude. They compare in lanes as wide as
 * COMPARED_TYPE, and a NaN that is not skipped becomes the result. */
#pragma once

#include "common.h"

/* The value that every element equals or beats. */
INLINE vec_accumulator start_extreme(enum which_extreme which) {
    if (FLOATING) {
        float infinity = which == LARGER ? -INFINITY : INFINITY;
        return one_field(SIZE == 8 ? (vec)all_f64(infinity) : (vec)all_f32(infinity));
    }
    element identity = which == LARGER ? (element)LOWEST : (element)HIGHEST;
    return one_field(broadcast(&identity, SIZE));
}

/* `extreme` passes over a NaN in `x`, and keeps one that is in the total. To take a NaN in, its mask is ORed into the
 * total: a float with every bit set is a NaN. */
INLINE vec_accumulator keep_extreme(vec_accumulator total, vec x, enum which_extreme which, bool skip_nan) {
    vec kept = extreme(x, total.field[0], COMPARED_TYPE, which);
    return one_field(skip_nan ? kept : kept | is_nan(x));
}

INLINE vec_accumulator step_extreme(vec_accumulator total, struct sample sample, enum which_extreme which) {
    vec x = load_compared(sample.x);
    if (!FLOATING && sample.skip_nan) x = choose(skipped_integers(sample.x, SKIP_NAN), total.field[0], x);
    return keep_extreme(total, x, which, sample.skip_nan);
}

/* ---- Maximum ---- */

INLINE vec_accumulator start_max(void) { return start_extreme(LARGER); }

INLINE vec_accumulator step_max(vec_accumulator total, struct sample sample) {
    return step_extreme(total, sample, LARGER);
}

INLINE vec_accumulator combine_max(vec_accumulator a, vec_accumulator b) {
    return keep_extreme(a, b.field[0], LARGER, KEEP_NAN);
}

static const struct rule MAX = {
    .shape = {.type = COMPARED_TYPE, .fields = 1},
    .start = start_max,
    .step = step_max,
    .combine = combine_max,
    .can_skip_nan = CAN_SKIP,
};
#define MAX_KERNELS WITH_POOLING_LOOPS(MAX)

/* ---- Minimum ---- */

INLINE vec_accumulator start_min(void) { return start_extreme(SMALLER); }

INLINE vec_accumulator step_min(vec_accumulator total, struct sample sample) {
    return step_extreme(total, sample, SMALLER);
}

INLINE vec_accumulator combine_min(vec_accumulator a, vec_accumulator b) {
    return keep_extreme(a, b.field[0], SMALLER, KEEP_NAN);
}

static const struct rule MIN = {
    .shape = {.type = COMPARED_TYPE, .fields = 1},
    .start = start_min,
    .step = step_min,
    .combine = combine_min,
    .can_skip_nan = CAN_SKIP,
};
#define MIN_KERNELS WITH_POOLING_LOOPS(MIN)

/* ---- Largest magnitude ---- */

/* The magnitude of the lowest signed integer fits only in the unsigned type. */
#define MAGNITUDE_TYPE (SIGNED ? UNSIGNED_TYPE : COMPARED_TYPE)

/* For floats and signed integers. The lowest integer negates to itself, which read as unsigned is its magnitude. */
INLINE vec magnitudes(vec x) {
    if (FLOATING) return SIZE == 8 ? x & ~SIGN_BIT : (vec)((u32v)x & ~SIGN_BIT_32);
    if (SIZE == 1) return extreme(x, (vec)(-(u8v)x), TC_I8, LARGER);
    if (SIZE == 2) return extreme(x, (vec)(-(u16v)x), TC_I16, LARGER);
    if (SIZE == 4) return extreme(x, (vec)(-(u32v)x), TC_I32, LARGER);
    vec negative = (vec)((i64v)x < 0);
    return negate_where(negative, x, SIZE);
}

/* Floats without a sign are in the same order as their bits, with NaNs above infinity. Comparing them as integers
 * therefore keeps a NaN at no extra cost. Float64 is left out, as few processors have a maximum of 64-bit integers. */
INLINE vec_accumulator combine_magnitudes(vec_accumulator a, vec_accumulator b) {
    if (TYPE == TC_F64) return combine_max(a, b);
    return one_field(extreme(b.field[0], a.field[0], FLOATING ? TC_I32 : MAGNITUDE_TYPE, LARGER));
}

INLINE vec_accumulator step_magnitude(vec_accumulator total, struct sample sample) {
    vec x = magnitudes(load_compared(sample.x)) & ~skipped_integers(sample.x, sample.skip_nan);
    if (FLOATING && sample.skip_nan) return keep_extreme(total, x, LARGER, SKIP_NAN);
    return combine_magnitudes(total, one_field(x));
}

static const struct rule MAGNITUDE = {
    .shape = {.type = MAGNITUDE_TYPE, .fields = 1},
    .start = zeros,
    .step = step_magnitude,
    .combine = combine_magnitudes,
    .can_skip_nan = CAN_SKIP,
};
/* An unsigned integer or a bool is its own magnitude. */
#define MAGNITUDE_KERNELS (FLOATING || SIGNED ? WITH_TUPLE_LOOP(MAGNITUDE) : MAX_KERNELS)
