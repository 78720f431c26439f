/* The rule for the sum of exp(x - pivot), where the pivot is the group's maximum. Short floats are summed in
 * float32 lanes, and all other types in float64. */
#pragma once

#include "common.h"

#define EXPONENTIALS_TYPE (SHORT_FLOAT ? TC_F32 : TC_F64)

/* Kahan's summation: what one addition lost joins the next term. No term is negative, so that is as accurate as
 * `add_compensated`, in fewer operations. */
INLINE vec_accumulator step_exponentials(vec_accumulator total, struct sample sample) {
    if (SHORT_FLOAT) {
        f32v term = decay_f32((f32v)load_compared(sample.x) - (f32v)sample.pivot) + (f32v)total.field[1];
        f32v before = (f32v)total.field[0];
        f32v sum = before + term;
        return two_fields((vec)sum, (vec)(term - (sum - before)));
    }
    f64v term = decay_f64(load_f64(sample.x) - (f64v)sample.pivot) + (f64v)total.field[1];
    f64v before = (f64v)total.field[0];
    f64v sum = before + term;
    return two_fields((vec)sum, (vec)(term - (sum - before)));
}

INLINE vec_accumulator combine_exponentials(vec_accumulator a, vec_accumulator b) {
    if (!SHORT_FLOAT) return combine_compensated(a, b);
    f32v of_a = (f32v)a.field[0];
    f32v of_b = (f32v)b.field[0];
    f32v sum = of_a + of_b;
    f32v error = (f32v)a.field[1] + (f32v)b.field[1] + rounding_error_f32(of_a, of_b, sum);
    return two_fields((vec)sum, (vec)error);
}

static const struct rule EXPONENTIALS = {
    .shape = {.type = EXPONENTIALS_TYPE, .fields = 2},
    .start = zeros,
    .step = step_exponentials,
    .combine = combine_exponentials,
    .has_pivot = true,
};
#define EXPONENTIALS_KERNELS BASIC_LOOPS(EXPONENTIALS)
