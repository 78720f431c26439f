/* The rules for the largest element, the smallest, and the largest magnitude. They compare in lanes of COMPARED_TYPE,
 * and a NaN that is not skipped becomes the result. */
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

INLINE vec_accumulator step_magnitude(vec_accumulator total, struct sample sample) {
    return keep_extreme(total, (vec)absolute_f64(load_f64(sample.x)), LARGER, sample.skip_nan);
}

static const struct rule MAGNITUDE = {
    .shape = {.type = TC_F64, .fields = 1},
    .start = zeros,
    .step = step_magnitude,
    .combine = combine_max,
    .can_skip_nan = FLOATING,
};
#define MAGNITUDE_KERNELS (TYPE == TC_F64 ? BASIC_LOOPS(MAGNITUDE) : NOT_NEEDED)
