/* The `contrast` kernel: (x - mean) * factor + mean, computed in float64 and then rounded to the element type. A factor
 * of 1 must give x itself, whatever the mean, which the formula alone does not. */
#pragma once

#include "byte_contrast.h"
#include "conversions.h"
#include "kernels/kernels.h"

/* Names for the values of `has_ones`, which says whether to look for factors of 1. */
enum { IGNORE_ONES = false, CHECK_FOR_ONES = true };

INLINE f64v stretch(f64v value, f64v mean, f64v factor) {
    /* Not fused, so that a value near a tie rounds to the same integer as it does in the plain formula. */
    if (!FLOATING) return (value - mean) * factor + mean;
    f64v result = multiply_add_f64(value - mean, factor, mean);
    /* The distance from the mean can overflow where the result does not, but half of it cannot. */
    if (TYPE == TC_F64 && any_bit(~(vec)is_finite(result))) {
        f64v by_halves = multiply_add_f64(value * 0.5 - mean * 0.5, factor, mean * 0.5) * 2;
        result = choose_f64(is_finite(result), result, by_halves);
    }
    return result;
}

/* Takes NARROWED_ELEMENTS elements. */
INLINE void contrast_vectors(element *to, const element *x, const any_f64 *means, const any_f64 *factors,
                             bool has_ones) {
    f64v results[NARROWED_VECTORS];
    UNROLLED_FOR (int v = 0; v < NARROWED_VECTORS; v++) {
        int i = v * F64_LANES;
        f64v value = load_f64(x + i);
        f64v mean = (f64v)in_register((vec)lanes_at(means, i));
        f64v factor = lanes_at(factors, i);
        results[v] = stretch(value, mean, factor);
        if (has_ones) results[v] = choose_f64((i64v)(factor == 1), value, results[v]);
    }
    store_nearest(to, results);
}

/* Takes fewer than NARROWED_ELEMENTS elements, through copies that are padded with zeros. */
INLINE void contrast_few(element *to, const element *x, const any_f64 *means, const any_f64 *factors, int64_t count) {
    enum { RESULTS, VALUES, MEANS, FACTORS, COPIES };
    double copies[COPIES][NARROWED_ELEMENTS] = {0};
    memcpy(copies[FACTORS], factors, count * sizeof(double));
    memcpy(copies[MEANS], means, count * sizeof(double));
    memcpy(copies[VALUES], x, count * SIZE);
    contrast_vectors((element *)copies[RESULTS], (element *)copies[VALUES], copies[MEANS], copies[FACTORS],
                     CHECK_FOR_ONES);
    memcpy(to, copies[RESULTS], count * SIZE);
}

INLINE void prefetch_both(const void *to, const void *x, int bytes) {
    enum { READ_AHEAD_BYTES = 2 * KIB, WRITE_AHEAD_BYTES = KIB };
    UNROLLED_FOR (int line = 0; line < bytes; line += CACHE_LINE_BYTES) {
        fetch_ahead(x, line + READ_AHEAD_BYTES);
        claim_ahead(to, line + WRITE_AHEAD_BYTES);
    }
}

/* The last vectors may overlap those before them. */
INLINE void contrast_by_vectors(element *to, const element *x, const any_f64 *means, const any_f64 *factors,
                                int64_t count, bool has_ones) {
    if (count < NARROWED_ELEMENTS) {
        contrast_few(to, x, means, factors, count);
        return;
    }
    for (int64_t next = 0; next < count; next += NARROWED_ELEMENTS) {
        int64_t i = min_i64(next, count - NARROWED_ELEMENTS);
        prefetch_both(to + i, x + i, NARROWED_ELEMENTS * SIZE);
        contrast_vectors(to + i, x + i, means + i, factors + i, has_ones);
    }
}

INLINE void contrast_wide_integers(element *to, const element *x, const any_f64 *means, const any_f64 *factors,
                                   int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        double mean = means[i];
        double factor = factors[i];
        element value = element_at(x, i);
        element stretched = nearest_element((value - mean) * factor + mean);
        to[i] = SIZE == 8 && factor == 1 ? value : stretched;
    }
}

/* Integers of up to 32 bits need no check for a factor of 1: rounding to an integer removes the formula's error. */
static void contrast_exactly(void *restrict to, const void *restrict x, const void *means, const void *factors,
                             int64_t count, bool has_ones) {
    if (FLOATING && has_ones) contrast_by_vectors(to, x, means, factors, count, CHECK_FOR_ONES);
    else if (FLOATING || SIZE <= 2) contrast_by_vectors(to, x, means, factors, count, IGNORE_ONES);
    else contrast_wide_integers(to, x, means, factors, count);
}

/* Takes `count` elements of the period that starts at `period_start`, from its place `first` on. */
INLINE void contrast_part(const struct stretching *job, int64_t period_start, int64_t first, int64_t count) {
    int64_t offset = (period_start + first) * SIZE;
    const any_f64 *means = job->means;
    const any_f64 *factors = job->factors;
    contrast_exactly(job->to + offset, job->x + offset, means + first, factors + first, count, job->has_ones);
}

/* Takes as many whole periods of bytes as estimates suit, and returns the number of elements in them. */
INLINE int64_t contrast_bytes(const struct stretching *stretching) {
    enum { PERIODS_THAT_REPAY_FITTING = 16 };
    const struct stretching job = *stretching;
    if (job.period > MAX_ESTIMATED_PERIOD || job.count <= PERIODS_THAT_REPAY_FITTING * job.period) return 0;
    struct byte_lines lines[MAX_ESTIMATED_PERIOD / VECTOR_BYTES];
    int64_t vectors = job.period / VECTOR_BYTES;
    int64_t left_over = job.period % VECTOR_BYTES;
    int margin = fit_byte_lines(lines, vectors, job.means, job.factors);
    if (margin == 0) return 0;
    int64_t start = 0;
    /* Where the mean and the factor make ties common, estimates only add to the work. */
    int64_t doubted = 0;
    for (; start + job.period <= job.count && 2 * doubted <= start; start += job.period) {
        for (int64_t v = 0; v < vectors; v++) {
            int64_t at = start + v * VECTOR_BYTES;
            prefetch_both(job.to + at, job.x + at, VECTOR_BYTES);
            bool is_certain = estimate_bytes(job.to + at, job.x + at, &lines[v], margin);
            if (USUALLY(is_certain)) continue;
            contrast_part(stretching, start, v * VECTOR_BYTES, VECTOR_BYTES);
            doubted += VECTOR_BYTES;
        }
        if (left_over > 0) contrast_part(stretching, start, job.period - left_over, left_over);
    }
    return start;
}

static void contrast(const struct stretching *job) {
    int64_t start = TYPE == TC_U8 || TYPE == TC_I8 ? contrast_bytes(job) : 0;
    for (; start < job->count; start += job->period)
        contrast_part(job, start, 0, min_i64(job->period, job->count - start));
}
