/* The rules for whether all of a group's elements are true, or any. An element is true unless it is zero, so a NaN is
 * true. The accumulator is a mask. */
#pragma once

#include "common.h"

#define FLOAT_MASK_TYPE (SIZE == 8 ? TC_U64 : TC_U32)
#define TRUTH_TYPE (FLOATING ? FLOAT_MASK_TYPE : UNSIGNED_TYPE)

INLINE vec load_tested(const void *from) { return FLOATING ? load_compared(from) : load(from); }

INLINE vec is_true(vec x) {
    if (FLOATING) return SIZE == 8 ? (vec)((f64v)x != 0) : (vec)((f32v)x != 0);
    if (SIZE == 1) return (vec)((u8v)x != 0);
    if (SIZE == 2) return (vec)((u16v)x != 0);
    if (SIZE == 4) return (vec)((u32v)x != 0);
    return (vec)(x != 0);
}

/* ---- All ---- */

INLINE vec_accumulator start_all(void) { return one_field(~(vec){0}); }
INLINE vec_accumulator combine_all(vec_accumulator a, vec_accumulator b) { return one_field(a.field[0] & b.field[0]); }
INLINE bool has_false(vec_accumulator total) { return any_bit(~total.field[0]); }

/* A NaN is true, so skipping it would change nothing. */
INLINE vec_accumulator step_all(vec_accumulator total, struct sample sample) {
    return combine_all(total, one_field(is_true(load_tested(sample.x))));
}

static const struct rule ALL = {
    .shape = {.type = TRUTH_TYPE, .fields = 1},
    .start = start_all,
    .step = step_all,
    .combine = combine_all,
    .is_decided = has_false,
};
#define ALL_KERNELS (FLOATING || TYPE == UNSIGNED_TYPE ? WITH_TUPLE_LOOP(ALL) : SAME_AS_UNSIGNED)

/* ---- Any ---- */

INLINE vec_accumulator combine_any(vec_accumulator a, vec_accumulator b) { return one_field(a.field[0] | b.field[0]); }
INLINE bool has_true(vec_accumulator total) { return any_bit(total.field[0]); }

INLINE vec_accumulator step_any(vec_accumulator total, struct sample sample) {
    vec x = load_tested(sample.x);
    return combine_any(total, one_field(sample.skip_nan ? is_true(x) & ~is_nan(x) : is_true(x)));
}

static const struct rule ANY = {
    .shape = {.type = TRUTH_TYPE, .fields = 1},
    .start = zeros,
    .step = step_any,
    .combine = combine_any,
    .is_decided = has_true,
    .can_skip_nan = FLOATING,
};
#define ANY_KERNELS (FLOATING || TYPE == UNSIGNED_TYPE ? WITH_TUPLE_LOOP(ANY) : SAME_AS_UNSIGNED)
