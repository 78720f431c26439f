/* The `rows` kernel, for a piece of width 1: each slab is one row of adjacent elements, which folds into one group.
 * The lanes of a vector take turns at the row's elements, and are combined at its end. The chains either share one row
 * (`fold_row`) or each take a row of their own (`fold_rows_side_by_side`). */
#pragma once

#include "rule.h"

_Static_assert(CHAINS == 4, "`combine_chains` and `fold_row` name each chain");

INLINE vec_accumulator combine_chains(const struct rule *rule, const vec_accumulator chains[CHAINS]) {
    return rule->combine(rule->combine(chains[0], chains[1]), rule->combine(chains[2], chains[3]));
}

/* Combines all lanes into the first. Each round combines the upper half of the remaining lanes into the lower. */
INLINE vec_accumulator combine_lanes(const struct rule *rule, vec_accumulator total) {
    UNROLLED_FOR (int round = 1; round <= exact_log2(lane_count(rule)); round++) {
        vec_accumulator upper = total;
        UNROLLED_FOR (int f = 0; f < rule->shape.fields; f++)
            upper.field[f] = upper_bytes(total.field[f], VECTOR_BYTES >> round);
        total = rule->combine(total, upper);
    }
    return total;
}

/* Takes the last `left` elements of a row, which are too few to fill a vector. */
INLINE vec_accumulator step_partly(const struct rule *rule, vec_accumulator total, struct sample sample,
                                   const struct piece *piece, int64_t left) {
    return leading_lanes(rule, step_near_end(rule, total, sample, piece), total, left);
}

INLINE struct sample row_start(const struct rule *rule, const struct piece *piece, const char *pivots, int64_t row,
                               bool skip_nan) {
    struct sample sample = slab_start(rule, piece, row, skip_nan);
    sample.position = first_positions(rule);
    if (rule->has_pivot) sample.pivot = broadcast(pivots + row * lane_size(rule), lane_size(rule));
    return sample;
}

/* Combines a row's lanes, and stores that as the accumulator of its group. */
INLINE void store_row(const struct rule *rule, const struct lanes *out, int64_t row, vec_accumulator lanes) {
    vec_accumulator total = combine_lanes(rule, lanes);
    UNROLLED_FOR (int f = 0; f < rule->shape.fields; f++)
        store_first_lane((char *)out->field[f] + row * lane_size(rule), total.field[f], lane_size(rule));
}

/* ---- One row at a time ---- */

/* Whether to read a row as one stream for each chain, which memory serves faster than a single stream. A rule with a
 * pivot mostly finds the row in the cache, one that can stop early must go in order, and a pair is two streams. */
INLINE bool suits_quarters(const struct rule *rule, int64_t length) {
    enum { SHORTEST_QUARTER_BYTES = 8 * KIB };
    return !rule->has_pivot && !rule->is_decided && !rule->has_y && length * SIZE >= CHAINS * SHORTEST_QUARTER_BYTES;
}

/* Each chain takes `quarter` adjacent elements, a whole number of vectors. */
INLINE void fold_quarters(const struct rule *rule, vec_accumulator chains[CHAINS], struct sample sample,
                          int64_t quarter) {
    for (int64_t at = 0; at < quarter; at += lane_count(rule))
        UNROLLED_FOR (int i = 0; i < CHAINS; i++)
            chains[i] = rule->step(chains[i], along_row(rule, sample, i * quarter + at));
}

/* Folds the row that starts at `sample` into the lanes of one vector: the bulk of it by a sweep or in chains, then any
 * whole vectors that are left, then the last few elements. */
INLINE vec_accumulator fold_row(const struct rule *rule, const struct piece *piece, struct sample sample) {
    const int lanes = lane_count(rule);
    int64_t left = piece->depth;
    vec_accumulator total = rule->start();
    if (rule->sweep) {
        total = rule->sweep(sample, left * SIZE / VECTOR_BYTES);
        int64_t swept = left - left % (VECTOR_BYTES / SIZE);
        left -= swept;
        sample = along_row(rule, sample, swept);
    } else if (left >= CHAINS * lanes) {
        vec_accumulator chains[CHAINS] = {total, total, total, total};
        if (suits_quarters(rule, left)) {
            int64_t quarter = left / (CHAINS * lanes) * lanes;
            fold_quarters(rule, chains, sample, quarter);
            left -= CHAINS * quarter;
            sample = along_row(rule, sample, CHAINS * quarter);
        }
        while (left >= CHAINS * lanes) {
            /* A pass with a pivot follows the one that found the pivot, so it can fetch the next piece instead. */
            prefetch(rule, sample, rule->has_pivot && piece->next ? piece->next : PREFETCH_BYTES);
            UNROLLED_FOR (int i = 0; i < CHAINS; i++)
                chains[i] = rule->step(chains[i], along_row(rule, sample, i * lanes));
            if (rule->is_decided && rule->is_decided(combine_chains(rule, chains))) return combine_chains(rule, chains);
            left -= CHAINS * lanes;
            sample = along_row(rule, sample, CHAINS * lanes);
        }
        total = combine_chains(rule, chains);
    }
    while (left >= lanes) {
        total = rule->step(total, sample);
        left -= lanes;
        sample = along_row(rule, sample, lanes);
    }
    return left ? step_partly(rule, total, sample, piece, left) : total;
}

/* ---- Several rows at a time ---- */

/* Steps each chain through all the whole vectors of its row, a cache line at a time while that is possible. Returns
 * how many elements of each row it took. */
INLINE int64_t fold_whole_vectors(const struct rule *rule, const struct piece *piece,
                                  const struct sample starts[CHAINS], vec_accumulator totals[CHAINS]) {
    const int lanes = lane_count(rule);
    const int steps_per_line = max_i64(CACHE_LINE_BYTES / (lanes * SIZE), 1);
    int64_t at = 0;
    for (; at + steps_per_line * lanes <= piece->depth; at += steps_per_line * lanes)
        UNROLLED_FOR (int i = 0; i < CHAINS; i++) {
            if (rule->has_pivot) fetch_ahead(starts[i].x, at * SIZE + piece->next);
            UNROLLED_FOR (int v = 0; v < steps_per_line; v++)
                totals[i] = rule->step(totals[i], along_row(rule, starts[i], at + v * lanes));
        }
    if (steps_per_line == 1) return at;
    for (; at + lanes <= piece->depth; at += lanes)
        UNROLLED_FOR (int i = 0; i < CHAINS; i++) totals[i] = rule->step(totals[i], along_row(rule, starts[i], at));
    return at;
}

/* Each chain takes the rows of one quarter of the piece, so it reads one long stream and is never combined with the
 * others. A chain that runs out of rows folds the piece's last row again, which stores the same result. */
INLINE void fold_rows_side_by_side(const struct rule *rule, const struct piece *piece, const char *pivots,
                                   const struct lanes *out, bool skip_nan) {
    int64_t quarter = ceil_div(piece->slabs, CHAINS);
    for (int64_t turn = 0; turn < quarter; turn++) {
        struct sample starts[CHAINS];
        vec_accumulator totals[CHAINS];
        UNROLLED_FOR (int i = 0; i < CHAINS; i++) {
            starts[i] = row_start(rule, piece, pivots, min_i64(turn + i * quarter, piece->slabs - 1), skip_nan);
            totals[i] = rule->start();
        }
        int64_t at = fold_whole_vectors(rule, piece, starts, totals);
        UNROLLED_FOR (int i = 0; i < CHAINS; i++) {
            if (at < piece->depth)
                totals[i] = step_partly(rule, totals[i], along_row(rule, starts[i], at), piece, piece->depth - at);
            store_row(rule, out, min_i64(turn + i * quarter, piece->slabs - 1), totals[i]);
        }
    }
}

INLINE bool suits_side_by_side(const struct rule *rule, const struct piece *piece) {
    enum { LONGEST_PAIR = 4096, LONGEST_UNDECIDED_BYTES = 256, SHORTEST_SWEPT_FLOATS = 128, USUAL_F64_LANES = 4 };
    /* Only `fold_row` can sweep, or stop early. A sweep of floats gains less, and does not repay a short row. */
    bool sweeps = rule->sweep && (!FLOATING || piece->depth >= SHORTEST_SWEPT_FLOATS);
    if (sweeps || (rule->is_decided && piece->depth * SIZE > LONGEST_UNDECIDED_BYTES)) return false;
    /* A row that has a single chain takes more roundings in each lane. */
    if (rule->accumulates_rounding_error && rounds_at_result_precision(TYPE) &&
        piece->depth > ROUNDINGS_PER_CHAIN * USUAL_F64_LANES)
        return false;
    /* The two routes round differently. The search for nearest rows needs equal rows to tie, so the route of a pair
     * must not depend on how many rows the piece has. */
    if (rule->has_y && !rule->y_is_weights) return piece->depth <= LONGEST_PAIR;
    /* At most a quarter of the work may go into repeating the last row. */
    return 3 * round_up(piece->slabs, CHAINS) <= 4 * piece->slabs;
}

INLINE void fold_rows(const struct rule *rule, const struct piece piece, const char *pivots, const struct lanes out,
                      bool skip_nan) {
    if (suits_side_by_side(rule, &piece)) {
        fold_rows_side_by_side(rule, &piece, pivots, &out, skip_nan);
        return;
    }
    for (int64_t turn = 0; turn < piece.slabs; turn++) {
        int64_t row = rule->has_pivot || piece.depth * SIZE > LONG_ROW_BYTES ? turn : in_streams(turn, piece.slabs);
        store_row(rule, &out, row, fold_row(rule, &piece, row_start(rule, &piece, pivots, row, skip_nan)));
    }
}
