/* The rules for the product of a group's elements. statistics/products.h says when each of the three is used. */
#pragma once

#include "common.h"

/* ---- As a mantissa and an exponent, which never leave their range ---- */

/* Unless the exponent's zero is spelled out, GCC keeps these accumulators in memory. */
INLINE vec_accumulator start_product(void) { return two_fields((vec)all_f64(1), (vec){0}); }

INLINE vec_accumulator combine_products(vec_accumulator a, vec_accumulator b) {
    vec exponent = a.field[1] + b.field[1];
    f64v mantissa = split_exponent((f64v)a.field[0] * (f64v)b.field[0], &exponent);
    return two_fields((vec)mantissa, exponent);
}

/* Only a float64 element must be split first. A mantissa times an element of any other type stays in range. */
INLINE vec_accumulator step_product(vec_accumulator total, struct sample sample) {
    vec exponent = {0};
    f64v x = load_number(sample, 1);
    if (TYPE == TC_F64) x = split_exponent(x, &exponent);
    return combine_products(total, two_fields((vec)x, exponent));
}

static const struct rule PRODUCT = {
    .shape = {.type = TC_F64, .fields = 2},
    .start = start_product,
    .step = step_product,
    .combine = combine_products,
    .can_skip_nan = FLOATING,
};
#define PRODUCT_KERNELS BASIC_LOOPS(PRODUCT)

/* ---- As a plain float64 ---- */

INLINE vec_accumulator combine_unscaled_products(vec_accumulator a, vec_accumulator b) {
    return one_field((vec)((f64v)a.field[0] * (f64v)b.field[0]));
}

INLINE vec_accumulator step_unscaled_product(vec_accumulator total, struct sample sample) {
    return combine_unscaled_products(total, one_field((vec)load_number(sample, 1)));
}

static const struct rule UNSCALED_PRODUCT = {
    .shape = {.type = TC_F64, .fields = 1},
    .start = start_product,
    .step = step_unscaled_product,
    .combine = combine_unscaled_products,
    .can_skip_nan = FLOATING,
};
#define UNSCALED_PRODUCT_KERNELS BASIC_LOOPS(UNSCALED_PRODUCT)

/* ---- As an integer modulo 2^64 ---- */

INLINE vec_accumulator start_wrapped_product(void) { return one_field((vec){0} + 1); }

INLINE vec_accumulator combine_wrapped_products(vec_accumulator a, vec_accumulator b) {
    return one_field(a.field[0] * b.field[0]);
}

INLINE vec_accumulator step_wrapped_product(vec_accumulator total, struct sample sample) {
    return one_field(total.field[0] * load_integers(sample.x, 8));
}

static const struct rule WRAPPED_PRODUCT = {
    .shape = {.type = TC_U64, .fields = 1},
    .start = start_wrapped_product,
    .step = step_wrapped_product,
    .combine = combine_wrapped_products,
};
#define INTEGER_PRODUCT_KERNELS (TYPE == TC_I64 ? SAME_AS_UNSIGNED : BASIC_LOOPS(WRAPPED_PRODUCT))
#define WRAPPED_PRODUCT_KERNELS (FLOATING ? NOT_NEEDED : INTEGER_PRODUCT_KERNELS)
