/* The rules for sums in which the second operand holds a float64 weight for each element. A skipped element takes its
 * weight with it, and a NaN weight its element. */
#pragma once

#include "sums_of_products.h"

struct weighted {
    f64v term;
    f64v weight;
};

/* The elements less `pivot`, with their weights. Both are zero where either is skipped. */
INLINE struct weighted load_weighted(struct sample sample, f64v pivot) {
    f64v x = load_f64(sample.x);
    f64v weight = (f64v)load(sample.y);
    if (!sample.skip_nan) return (struct weighted){.term = x - pivot, .weight = weight};
    i64v is_kept = (i64v)(x == x) & (i64v)(weight == weight);
    return (struct weighted){
        .term = choose_f64(is_kept, x - pivot, (f64v){0}),
        .weight = choose_f64(is_kept, weight, (f64v){0}),
    };
}

INLINE vec_accumulator step_weighted_sum(vec_accumulator total, struct sample sample) {
    struct weighted x = load_weighted(sample, (f64v){0});
    return two_fields(add_product(total.field[0], x.term, x.weight), (vec)((f64v)total.field[1] + x.weight));
}

INLINE vec_accumulator step_weighted_deviations(vec_accumulator total, struct sample sample) {
    struct weighted deviation = load_weighted(sample, (f64v)sample.pivot);
    f64v product = deviation.term * deviation.weight;
    return two_fields((vec)((f64v)total.field[0] + product), add_product(total.field[1], product, deviation.term));
}

/* Data of any other type is converted to a plain float first. */
enum { IS_PLAIN_FLOAT = TYPE == TC_F32 || TYPE == TC_F64, IS_SHORT_INTEGER = !FLOATING && SIZE <= 2 };

static const struct rule WEIGHTED_SUM = {
    .shape = {.type = TC_F64, .fields = 2},
    .start = zeros,
    .step = step_weighted_sum,
    .combine = add_fields,
    .accumulates_rounding_error = true,
    .has_y = true,
    .y_is_weights = true,
    .can_skip_nan = FLOATING,
};
#define WEIGHTED_SUM_KERNELS (IS_PLAIN_FLOAT || IS_SHORT_INTEGER ? BASIC_LOOPS(WEIGHTED_SUM) : NOT_NEEDED)

static const struct rule WEIGHTED_DEVIATIONS = {
    .shape = {.type = TC_F64, .fields = 2},
    .start = zeros,
    .step = step_weighted_deviations,
    .combine = add_fields,
    .accumulates_rounding_error = true,
    .has_pivot = true,
    .has_y = true,
    .y_is_weights = true,
    .can_skip_nan = true,
};
#define WEIGHTED_DEVIATIONS_KERNELS (IS_PLAIN_FLOAT ? BASIC_LOOPS(WEIGHTED_DEVIATIONS) : NOT_NEEDED)
