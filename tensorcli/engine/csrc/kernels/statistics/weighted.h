/* The statistics of elements that have weights, which are a piece's second operand. Unlike the other float64 sums they
 * are not rescaled, so each product must be within float64's range. */
#pragma once

#include "moments.h"

static void measure_weighted_sums(struct worker *worker, const struct statistic *statistic, const struct piece *piece,
                                  const struct indexing *indexing, const struct lanes *out) {
    (void)statistic;
    (void)indexing;
    struct lanes sums = {.field = {out->field[WEIGHTED_TOTAL], out->field[WEIGHTS_TOTAL]}};
    fold_piece(worker, FOLD_WEIGHTED_SUM, piece, NULL, &sums);
    fill(out->field[WEIGHTED_ERROR], 0, group_count(piece));
    fill(out->field[WEIGHTS_ERROR], 0, group_count(piece));
}

static void combine_weighted_sums(const struct statistic *statistic, const struct lanes *to, const struct lanes *first,
                                  const struct lanes *second, int64_t count) {
    (void)statistic;
    const struct lanes out = *to;
    const struct lanes a = *first;
    const struct lanes b = *second;
    for (int64_t i = 0; i < count; i += F64_LANES) {
        combine_sums(WEIGHTED_TOTAL, &out, &a, &b, i, unscaled(), unscaled(), NO_EXTRA);
        combine_sums(WEIGHTS_TOTAL, &out, &a, &b, i, unscaled(), unscaled(), NO_EXTRA);
    }
}

/* Moments whose count is the total weight, which `combine_moments` takes like any others. The center is the weighted
 * mean, from a pass of its own: any one element may have no weight, and lie arbitrarily far from the rest. */
static void measure_weighted_moments(struct worker *worker, const struct statistic *statistic,
                                     const struct piece *piece, const struct indexing *indexing,
                                     const struct lanes *out) {
    (void)statistic;
    (void)indexing;
    int64_t count = group_count(piece);
    void *centers = out->field[MOMENTS_CENTER];
    void *weights = out->field[MOMENTS_COUNT];
    fold_piece(worker, FOLD_WEIGHTED_SUM, piece, NULL, &(struct lanes){.field = {centers, weights}});
    for (int64_t i = 0; i < count; i += F64_LANES)
        set_lanes(centers, i, lanes_at(centers, i) / unless_zero(lanes_at(weights, i)));
    measure_around_centers(worker, FOLD_WEIGHTED_DEVIATIONS, piece, out);
    fill(out->field[MOMENTS_ERROR], 0, count);
    fill(out->field[MOMENTS_UNIT], 1, count);
}
