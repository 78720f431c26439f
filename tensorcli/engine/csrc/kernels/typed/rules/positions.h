/* The rule for where a group first has its pivot, or a NaN that is not skipped: the smallest position among the
 * elements that match. A pivot is an element's value, widened to the lane: a float for floats, an integer otherwise. */
#pragma once

#include "common.h"

#define POSITION_TYPE (SIZE == 8 ? TC_F64 : TC_F32)

INLINE vec nowhere(void) { return SIZE == 8 ? (vec)all_f64(INFINITY) : (vec)all_f32(INFINITY); }
INLINE vec_accumulator start_position(void) { return one_field(nowhere()); }
INLINE bool has_position(vec_accumulator total) { return any_bit(total.field[0] ^ nowhere()); }

INLINE vec_accumulator combine_positions(vec_accumulator a, vec_accumulator b) {
    return one_field(extreme(b.field[0], a.field[0], POSITION_TYPE, SMALLER));
}

INLINE vec equals_pivot(vec x, vec pivot) {
    if (FLOATING) return SIZE == 8 ? (vec)((f64v)x == (f64v)pivot) : (vec)((f32v)x == (f32v)pivot);
    return SIZE == 8 ? (vec)(x == pivot) : (vec)((u32v)x == (u32v)pivot);
}

INLINE vec_accumulator step_position(vec_accumulator total, struct sample sample) {
    vec x = FLOATING ? load_compared(sample.x) : load_integers(sample.x, SIZE_OF(POSITION_TYPE));
    vec matches = equals_pivot(x, sample.pivot);
    if (!sample.skip_nan) matches |= is_nan(x);
    /* Setting every bit of the other positions makes them NaNs, which `extreme` passes over. */
    return combine_positions(total, one_field(sample.position | ~matches));
}

static const struct rule POSITION = {
    .shape = {.type = POSITION_TYPE, .fields = 1},
    .start = start_position,
    .step = step_position,
    .combine = combine_positions,
    .is_decided = has_position,
    .has_pivot = true,
    .can_skip_nan = FLOATING,
};
#define POSITION_KERNELS (SIGNED && SIZE >= 4 ? SAME_AS_UNSIGNED : BASIC_LOOPS(POSITION))
