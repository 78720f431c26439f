/* The rules for sums in which the second operand holds a weight for each element. A skipped element takes its weight
 * with it. Only float32 and float64 have them: a program brings other data into one of those. */
#pragma once

#include "sums_of_products.h"

INLINE f64v load_weight(struct sample sample) {
    return or_if_skipped(load_f64(sample.y), load_f64(sample.x), 0, sample);
}

INLINE vec_accumulator step_weighted_sum(vec_accumulator total, struct sample sample) {
    f64v weight = load_weight(sample);
    return two_fields(add_product(total.field[0], load_number(sample, 0), weight),
                      (vec)((f64v)total.field[1] + weight));
}

INLINE vec_accumulator step_weighted_deviations(vec_accumulator total, struct sample sample) {
    f64v x = load_f64(sample.x);
    f64v deviation = or_if_skipped(x - (f64v)sample.pivot, x, 0, sample);
    f64v weighted = deviation * load_weight(sample);
    return two_fields((vec)((f64v)total.field[0] + weighted), add_product(total.field[1], weighted, deviation));
}

enum { TAKES_WEIGHTS = TYPE == TC_F32 || TYPE == TC_F64 };

static const struct rule WEIGHTED_SUM = {
    .shape = {.type = TC_F64, .fields = 2},
    .start = zeros,
    .step = step_weighted_sum,
    .combine = add_fields,
    .accumulates_rounding_error = true,
    .has_y = true,
    .can_skip_nan = true,
};
#define WEIGHTED_SUM_KERNELS (TAKES_WEIGHTS ? BASIC_LOOPS(WEIGHTED_SUM) : NOT_NEEDED)

static const struct rule WEIGHTED_DEVIATIONS = {
    .shape = {.type = TC_F64, .fields = 2},
    .start = zeros,
    .step = step_weighted_deviations,
    .combine = add_fields,
    .accumulates_rounding_error = true,
    .has_pivot = true,
    .has_y = true,
    .can_skip_nan = true,
};
#define WEIGHTED_DEVIATIONS_KERNELS (TAKES_WEIGHTS ? BASIC_LOOPS(WEIGHTED_DEVIATIONS) : NOT_NEEDED)
