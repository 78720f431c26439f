/* The statistic behind prod. It holds a product as a mantissa and an exponent, so that no partial product overflows or
 * underflows. For integers it also holds the product modulo 2^64, which is the exact result if that fits. */
#pragma once

#include <fenv.h>

#include "units.h"

/* Leaves plain float64 products in the field of mantissas. Returns false if the processor's flags show that a partial
 * product left float64's range. */
INLINE bool multiply_unscaled(struct worker *worker, const struct piece *piece, const struct lanes *out) {
    const int OUT_OF_RANGE = FE_OVERFLOW | FE_UNDERFLOW;
    if (fetestexcept(OUT_OF_RANGE)) feclearexcept(OUT_OF_RANGE);
    fold_piece(worker, FOLD_UNSCALED_PRODUCT, piece, NULL, out);
    return !fetestexcept(OUT_OF_RANGE);
}

/* A product of integers only grows in size or becomes zero. If its float64 ends up small, it was therefore exact all
 * along, and needs no second pass. */
INLINE void measure_wrapped_product(struct worker *worker, const struct piece *piece, const void *unscaled_products,
                                    void *wrapped) {
    const double SURELY_EXACT = 0x1p50;
    int64_t count = group_count(piece);
    if (!is_within(unscaled_products, count, 0, SURELY_EXACT)) {
        fold_piece(worker, FOLD_WRAPPED_PRODUCT, piece, NULL, &(struct lanes){.field = {wrapped}});
        return;
    }
    for (int64_t i = 0; i < count; i += F64_LANES) {
        vec integers = (vec)(lanes_at(unscaled_products, i) + INTEGER_SHIFT) - (vec)all_f64(INTEGER_SHIFT);
        set_lanes(wrapped, i, (f64v)integers);
    }
}

/* The quick unscaled fold goes first. It multiplies in the same order as FOLD_PRODUCT, and so gives the same digits
 * whenever it stays in range. */
static void measure_product(struct worker *worker, const struct statistic *statistic, const struct piece *piece,
                            const struct indexing *indexing, const struct lanes *out) {
    (void)indexing;
    void *mantissas = out->field[PRODUCT_MANTISSA];
    int64_t count = group_count(piece);
    bool is_in_range = multiply_unscaled(worker, piece, out);
    if (!IS_FLOAT(statistic->type)) measure_wrapped_product(worker, piece, mantissas, out->field[PRODUCT_WRAPPED]);
    if (!is_in_range) {
        fold_piece(worker, FOLD_PRODUCT, piece, NULL, out);
        return;
    }
    for (int64_t i = 0; i < count; i += F64_LANES) {
        vec exponent = {0};
        f64v mantissa = split_exponent(lanes_at(mantissas, i), &exponent);
        set_lanes(mantissas, i, mantissa);
        set_lanes(out->field[PRODUCT_EXPONENT], i, (f64v)exponent);
    }
}

static void combine_product(const struct statistic *statistic, const struct lanes *out, const struct lanes *a,
                            const struct lanes *b, int64_t count) {
    fold_of(statistic, FOLD_PRODUCT)->combine(out, a, b, count);
    if (IS_FLOAT(statistic->type)) return;
    const struct lanes wrapped_out = {.field = {out->field[PRODUCT_WRAPPED]}};
    const struct lanes wrapped_a = {.field = {a->field[PRODUCT_WRAPPED]}};
    const struct lanes wrapped_b = {.field = {b->field[PRODUCT_WRAPPED]}};
    fold_of(statistic, FOLD_WRAPPED_PRODUCT)->combine(&wrapped_out, &wrapped_a, &wrapped_b, count);
}
