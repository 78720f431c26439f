/* The statistic behind log_sum_exp: a group's maximum, and the sum of exp(x - maximum). No term exceeds 1, so the sum
 * cannot overflow. It takes two passes over a piece, the first for the maximum. */
#pragma once

#include "units.h"

static void measure_exponentials(struct worker *worker, const struct statistic *statistic, const struct piece *piece,
                                 const struct indexing *indexing, const struct lanes *out) {
    (void)indexing;
    int64_t count = group_count(piece);
    void *maxima = run_fold(worker, statistic, FOLD_MAX, piece, NULL).field[0];
    widen_lanes(out->field[EXPONENTIALS_MAX], TC_F64, statistic, FOLD_MAX, maxima, count);
    if (!IS_SHORT_FLOAT(statistic->type)) {
        fold_piece(worker, FOLD_EXPONENTIALS, piece, out->field[EXPONENTIALS_MAX], out);
        return;
    }
    /* These types fold in float32 lanes. */
    struct lanes sums = run_fold(worker, statistic, FOLD_EXPONENTIALS, piece, maxima);
    for (int field = EXPONENTIALS_SUM; field <= EXPONENTIALS_ERROR; field++)
        widen_lanes(out->field[field], TC_F64, statistic, FOLD_EXPONENTIALS, sums.field[field], count);
}

/* The sum that has the smaller maximum is scaled down to the larger. A maximum that is not finite will be the result
 * itself, so the sum beside it does not matter. */
static void combine_exponentials(const struct statistic *statistic, const struct lanes *to, const struct lanes *first,
                                 const struct lanes *second, int64_t count) {
    (void)statistic;
    const struct lanes out = *to;
    const struct lanes a = *first;
    const struct lanes b = *second;
    for (int64_t i = 0; i < count; i += F64_LANES) {
        f64v max_a = lanes_at(a.field[EXPONENTIALS_MAX], i);
        f64v max_b = lanes_at(b.field[EXPONENTIALS_MAX], i);
        f64v decayed = decay_f64(-absolute_f64(max_a - max_b));
        i64v b_leads = (i64v)(max_b > max_a) | (i64v)(max_b != max_b);
        struct ratios ratio = {
            .a = choose_f64(b_leads, decayed, all_f64(1)),
            .b = choose_f64(b_leads, all_f64(1), decayed),
        };
        combine_sums(EXPONENTIALS_SUM, &out, &a, &b, i, ratio, unscaled(), NO_EXTRA);
        set_lanes(out.field[EXPONENTIALS_MAX], i, choose_f64(b_leads, max_b, max_a));
    }
}
