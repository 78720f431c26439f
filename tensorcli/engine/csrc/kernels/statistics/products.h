/* Products, as a mantissa and an exponent. */
#pragma once

#include <fenv.h>

#include "units.h"

/* The unscaled fold multiplies in the same order, so it gives the same bits unless it leaves float64's range. */
static void measure_product(struct worker *worker, const struct statistic *statistic, const struct piece *piece,
                            const struct indexing *indexing, const struct lanes *out) {
    (void)indexing;
    const int OUT_OF_RANGE = FE_OVERFLOW | FE_UNDERFLOW;
    void *mantissas = out->field[PRODUCT_MANTISSA], *wrapped = out->field[PRODUCT_WRAPPED];
    int64_t count = group_count(piece);
    if (fetestexcept(OUT_OF_RANGE)) feclearexcept(OUT_OF_RANGE);
    fold_piece(worker, FOLD_UNSCALED_PRODUCT, piece, NULL, out);
    bool is_in_range = !fetestexcept(OUT_OF_RANGE);
    if (!IS_FLOAT(statistic->type)) {
        /* An integer product only grows or becomes zero, so one that ends this small was exact all along. */
        if (is_within(mantissas, count, 0, 0x1p50))
            for (int64_t i = 0; i < count; i += F64_LANES)
                set_lanes(wrapped, i,
                          (f64v)((vec)(lanes_at(mantissas, i) + INTEGER_SHIFT) - (vec)all_f64(INTEGER_SHIFT)));
        else fold_piece(worker, FOLD_WRAPPED_PRODUCT, piece, NULL, &(struct lanes){{wrapped}});
    }
    if (!is_in_range) return fold_piece(worker, FOLD_PRODUCT, piece, NULL, out);
    for (int64_t i = 0; i < count; i += F64_LANES) {
        vec exponent = {0};
        set_lanes(mantissas, i, split_exponent(lanes_at(mantissas, i), &exponent));
        set_lanes(out->field[PRODUCT_EXPONENT], i, (f64v)exponent);
    }
}

static void combine_product(const struct statistic *statistic, const struct lanes *out, const struct lanes *a,
                            const struct lanes *b, int64_t count) {
    fold_of(statistic, FOLD_PRODUCT)->combine(out, a, b, count);
    if (IS_FLOAT(statistic->type)) return;
    const struct lanes wrapped[] = {
        {{out->field[PRODUCT_WRAPPED]}}, {{a->field[PRODUCT_WRAPPED]}}, {{b->field[PRODUCT_WRAPPED]}}};
    fold_of(statistic, FOLD_WRAPPED_PRODUCT)->combine(&wrapped[0], &wrapped[1], &wrapped[2], count);
}
