/* The rules that count elements: those that are neither NaN nor the missing marker, and those that are infinite. Only
 * the types that can hold such values have them. */
#pragma once

#include "common.h"

#define COUNT_TYPE (SIZE == 8 ? TC_U64 : TC_U32)

INLINE vec_accumulator combine_counts(vec_accumulator a, vec_accumulator b) {
    return one_field(add_integers(a.field[0], b.field[0], SIZE_OF(COUNT_TYPE)));
}

/* A set lane of a mask is -1, so subtracting it counts one. */
INLINE vec_accumulator count_set(vec_accumulator total, vec mask) {
    return one_field(SIZE == 8 ? total.field[0] - mask : (vec)((u32v)total.field[0] - (u32v)mask));
}

INLINE vec_accumulator step_count(vec_accumulator total, struct sample sample) {
    return count_set(total, ~(is_nan(load_compared(sample.x)) | skipped_integers(sample.x, SKIP_NAN)));
}

/* An infinity has every bit of the exponent and none of the mantissa. The shift drops the sign. */
INLINE vec is_infinite(vec x) {
    return SIZE == 8 ? (vec)(x << 1 == EXPONENT_BITS << 1) : (vec)((u32v)x << 1 == F32_EXPONENT_BITS << 1);
}

INLINE vec_accumulator step_infinities(vec_accumulator total, struct sample sample) {
    return count_set(total, is_infinite(load_compared(sample.x)));
}

static const struct rule COUNT = {
    .shape = {.type = COUNT_TYPE, .fields = 1},
    .start = zeros,
    .step = step_count,
    .combine = combine_counts,
};
#define COUNT_KERNELS (CAN_SKIP ? BASIC_LOOPS(COUNT) : NOT_NEEDED)

static const struct rule INFINITIES = {
    .shape = {.type = COUNT_TYPE, .fields = 1},
    .start = zeros,
    .step = step_infinities,
    .combine = combine_counts,
};
#define INFINITIES_KERNELS (FLOATING ? BASIC_LOOPS(INFINITIES) : NOT_NEEDED)
