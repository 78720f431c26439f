/* (x - mean) * factor + mean in float64, rounded once. A factor of 1 must give x itself, whatever the mean. */
#pragma once

#include "conversions.h"

/* An integer result is not fused, so that it falls on the side of a tie that the plain formula does. */
INLINE void contrast_vectors(element *to, const element *x, const any_f64 *means, const any_f64 *factors,
                             bool has_ones) {
    f64v results[NARROWED_VECTORS];
    UNROLLED_FOR (int v = 0, i = 0; v < NARROWED_VECTORS; v++, i += F64_LANES) {
        f64v value = load_f64(x + i), mean = (f64v)in_register((vec)lanes_at(means, i)), factor = lanes_at(factors, i);
        results[v] = FLOATING ? multiply_add_f64(value - mean, factor, mean) : (value - mean) * factor + mean;
        /* The distance from the mean can overflow where the result does not, but half of it cannot. */
        if (TYPE == TC_F64 && any_bit(~(vec)is_finite(results[v])))
            results[v] = choose_f64(is_finite(results[v]), results[v],
                                    multiply_add_f64(value * 0.5 - mean * 0.5, factor, mean * 0.5) * 2);
        if (has_ones) results[v] = choose_f64((i64v)(factor == 1), value, results[v]);
    }
    store_nearest(to, results);
}

/* The last vectors overlap those before, or if there are none go through copies. */
INLINE void apply_contrast(element *to, const element *x, const any_f64 *means, const any_f64 *factors, int64_t count,
                           bool has_ones) {
    for (int64_t next = 0; next < count && count >= NARROWED_ELEMENTS; next += NARROWED_ELEMENTS) {
        int64_t i = min_i64(next, count - NARROWED_ELEMENTS);
        UNROLLED_FOR (int line = 0; line < NARROWED_ELEMENTS * SIZE; line += 64) {
            fetch_ahead(x + i, line + KIB);
            claim_ahead(to + i, line + KIB);
        }
        contrast_vectors(to + i, x + i, means + i, factors + i, has_ones);
    }
    if (count >= NARROWED_ELEMENTS) return;
    double copies[4][NARROWED_ELEMENTS] = {0};
    contrast_vectors((element *)copies[0], memcpy(copies[1], x, count * SIZE), memcpy(copies[2], means, count * 8),
                     memcpy(copies[3], factors, count * 8), true);
    memcpy(to, copies[0], count * SIZE);
}

static void contrast(void *restrict to, const void *restrict x, const void *means, const void *factors, int64_t count,
                     bool has_ones) {
    /* Integers that float64 holds come back from a factor of 1 by rounding alone. */
    if (FLOATING && has_ones) return apply_contrast(to, x, means, factors, count, true);
    if (FLOATING || SIZE <= 2) return apply_contrast(to, x, means, factors, count, false);
    for (int64_t i = 0; i < count; i++) {
        double mean = ((const any_f64 *)means)[i], factor = ((const any_f64 *)factors)[i];
        element value = element_at(x, i), stretched = nearest_element((value - mean) * factor + mean);
        ((element *)to)[i] = SIZE == 8 && factor == 1 ? value : stretched;
    }
}
