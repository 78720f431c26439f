/* The statistic for integer sums that may outgrow a fold's lanes. It holds each sum exactly, in 128 bits: field 0 has
 * the low 64, and field 1 the high. */
#pragma once

#include "measuring.h"

/* Stores a + b. */
INLINE void set_wide_sum(const struct lanes *out, int64_t i, vec a_low, vec a_high, vec b_low, vec b_high) {
    vec low = a_low + b_low;
    set_lanes(out->field[0], i, (f64v)low);
    vec carries = (vec)(low < a_low); /* a mask, so subtracting it adds one */
    set_lanes(out->field[1], i, (f64v)(a_high + b_high - carries));
}

/* Within one piece, each field of the fold fits in an int64. For 64-bit elements there are two, the sums of their low
 * and of their high halves, and the total is low + 2^32 high. */
static void measure_wide_integer(struct worker *worker, const struct statistic *statistic, const struct piece *piece,
                                 const struct indexing *indexing, const struct lanes *out) {
    (void)indexing;
    int64_t count = group_count(piece);
    struct lanes sums = run_fold(worker, statistic, statistic->fold, piece, NULL);
    widen_lanes(out->field[0], TC_I64, statistic, statistic->fold, sums.field[0], count);
    for (int64_t i = 0; i < count; i += F64_LANES) {
        i64v low = (i64v)lanes_at(out->field[0], i);
        i64v high = sums.field[1] ? (i64v)lanes_at(sums.field[1], i) : (i64v){0};
        vec sign_extension = (vec)(low < 0);
        set_wide_sum(out, i, (vec)low, sign_extension, (vec)high << 32, (vec)(high >> 32));
    }
}

static void combine_wide_integer(const struct statistic *statistic, const struct lanes *out, const struct lanes *a,
                                 const struct lanes *b, int64_t count) {
    (void)statistic;
    for (int64_t i = 0; i < count; i += F64_LANES)
        set_wide_sum(out, i, (vec)lanes_at(a->field[0], i), (vec)lanes_at(a->field[1], i),
                     (vec)lanes_at(b->field[0], i), (vec)lanes_at(b->field[1], i));
}
