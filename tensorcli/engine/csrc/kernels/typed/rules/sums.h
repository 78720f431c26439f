/* The rules for sums of elements and of their absolute values. Elements of up to 4 bytes are summed in wider lanes.
 * No lane is wider than 8 bytes, so float64 takes a compensated sum, and 64-bit integers sum their two halves apart. */
#pragma once

#include "common.h"

enum { SUM_LANE_SIZE = !FLOATING && SIZE <= 2 ? 4 : 8, SUM_FIELDS = SIZE == 8 ? 2 : 1 };
#define SIGNED_SUM_TYPE (SUM_LANE_SIZE == 4 ? TC_I32 : TC_I64)
#define UNSIGNED_SUM_TYPE (SUM_LANE_SIZE == 4 ? TC_U32 : TC_U64)
#define INTEGER_SUM_TYPE (SIGNED ? SIGNED_SUM_TYPE : UNSIGNED_SUM_TYPE)
#define SUM_TYPE (FLOATING ? TC_F64 : INTEGER_SUM_TYPE)

INLINE vec_accumulator combine_sums(vec_accumulator a, vec_accumulator b) {
    if (!FLOATING) return two_fields(add_integers(a.field[0], b.field[0], SUM_LANE_SIZE), a.field[1] + b.field[1]);
    return SIZE == 8 ? combine_compensated(a, b) : add_fields(a, b);
}

INLINE vec_accumulator add_floats(vec_accumulator total, f64v x) {
    return SIZE == 8 ? add_compensated(total, x) : add_fields(total, one_field((vec)x));
}

/* The sample's integers in the sum's lanes, with zeros in place of skipped ones. */
INLINE vec load_terms(struct sample sample) {
    return load_integers(sample.x, SUM_LANE_SIZE) & ~skipped_integers(sample.x, sample.skip_nan);
}

/* A mask of the terms that are below zero. */
INLINE vec negative_terms(vec x) {
    if (!SIGNED) return (vec){0};
    return SUM_LANE_SIZE == 4 ? (vec)((i32v)x >> 31) : (vec)((i64v)x < 0);
}

INLINE vec_accumulator step_sum(vec_accumulator total, struct sample sample) {
    if (FLOATING) return add_floats(total, load_number(sample, 0));
    vec x = load_terms(sample);
    if (SIZE < 8) return combine_sums(total, one_field(x));
    /* The high half keeps the sign. AVX2 has no signed shift of 64-bit lanes. */
    vec sign_extension = negative_terms(x) << 32;
    return combine_sums(total, two_fields(x & LOW_HALF_BITS, x >> 32 | sign_extension));
}

INLINE vec_accumulator step_absolute_sum(vec_accumulator total, struct sample sample) {
    if (FLOATING) return add_floats(total, absolute_f64(load_number(sample, 0)));
    vec x = load_terms(sample);
    x = negate_where(negative_terms(x), x, SUM_LANE_SIZE);
    if (SIZE < 8) return combine_sums(total, one_field(x));
    return combine_sums(total, two_fields(x & LOW_HALF_BITS, x >> 32));
}

static const struct rule SUM = {
    .shape = {.type = SUM_TYPE, .fields = SUM_FIELDS},
    .start = zeros,
    .step = step_sum,
    .combine = combine_sums,
    .can_skip_nan = CAN_SKIP,
};
#define SUM_KERNELS (SIZE < 8 || FLOATING ? WITH_POOLING_LOOPS(SUM) : BASIC_LOOPS(SUM))

static const struct rule ABSOLUTE_SUM = {
    .shape = {.type = SUM_TYPE, .fields = SUM_FIELDS},
    .start = zeros,
    .step = step_absolute_sum,
    .combine = combine_sums,
    .can_skip_nan = CAN_SKIP,
};
#define ABSOLUTE_SUM_KERNELS (FLOATING || SIGNED ? BASIC_LOOPS(ABSOLUTE_SUM) : SUM_KERNELS)
