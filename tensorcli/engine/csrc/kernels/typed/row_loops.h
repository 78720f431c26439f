/* Folding rows whose elements are adjacent, each into one group. */
#pragma once

#include "rule.h"

INLINE vec_accumulator combine_chains(const struct rule *rule, const vec_accumulator chains[CHAINS]) {
    return rule->combine(rule->combine(chains[0], chains[1]), rule->combine(chains[2], chains[3]));
}

/* Leaves the combination of all lanes in the first. */
INLINE vec_accumulator combine_lanes(const struct rule *rule, vec_accumulator total) {
    UNROLLED_FOR (int round = 1; round <= __builtin_ctz(lane_count(rule)); round++) {
        vec_accumulator upper = total;
        UNROLLED_FOR (int f = 0; f < rule->shape.fields; f++)
            upper.field[f] = upper_bytes(total.field[f], VECTOR_BYTES >> round);
        total = rule->combine(total, upper);
    }
    return total;
}

/* Takes the last `left` elements of a row, which fill no vector. */
INLINE vec_accumulator step_partly(const struct rule *rule, vec_accumulator total, struct sample sample,
                                   const struct piece *piece, int64_t left) {
    return leading_lanes(rule, step_near_end(rule, total, sample, piece), total, left);
}

INLINE vec_accumulator fold_row(const struct rule *rule, const struct piece *piece, struct sample sample) {
    const int lanes = lane_count(rule);
    int64_t left = piece->depth;
    vec_accumulator total = rule->start();
    if (rule->sweep) {
        total = rule->sweep(sample, left * SIZE / VECTOR_BYTES);
        int64_t swept = left - left % (VECTOR_BYTES / SIZE);
        left -= swept, sample = along_row(rule, sample, swept);
    } else if (left >= CHAINS * lanes) {
        vec_accumulator chains[CHAINS] = {total, total, total, total};
        /* A long row is several streams, one for each chain. */
        if (!rule->has_pivot && !rule->is_decided && !rule->has_y && left * SIZE >= CHAINS * STREAM_BYTES) {
            int64_t quarter = left / (CHAINS * lanes) * lanes;
            for (int64_t at = 0; at < quarter; at += lanes)
                UNROLLED_FOR (int i = 0; i < CHAINS; i++)
                    chains[i] = rule->step(chains[i], along_row(rule, sample, i * quarter + at));
            left -= CHAINS * quarter, sample = along_row(rule, sample, CHAINS * quarter);
        }
        for (; left >= CHAINS * lanes; left -= CHAINS * lanes, sample = along_row(rule, sample, CHAINS * lanes)) {
            prefetch(rule, sample, rule->has_pivot && piece->next ? piece->next : PREFETCH_BYTES);
            UNROLLED_FOR (int i = 0; i < CHAINS; i++)
                chains[i] = rule->step(chains[i], along_row(rule, sample, i * lanes));
            if (rule->is_decided && rule->is_decided(combine_chains(rule, chains))) return combine_chains(rule, chains);
        }
        total = combine_chains(rule, chains);
    }
    for (; left >= lanes; left -= lanes, sample = along_row(rule, sample, lanes)) total = rule->step(total, sample);
    return left ? step_partly(rule, total, sample, piece, left) : total;
}

INLINE struct sample row_start(const struct rule *rule, const struct piece *piece, const char *pivots, int64_t row,
                               bool skip_nan) {
    struct sample sample = slab_start(rule, piece, row, skip_nan);
    sample.position = first_positions(rule);
    if (rule->has_pivot) sample.pivot = broadcast(pivots + row * lane_size(rule), lane_size(rule));
    return sample;
}

INLINE void store_row(const struct rule *rule, const struct lanes *out, int64_t row, vec_accumulator lanes) {
    vec_accumulator total = combine_lanes(rule, lanes);
    UNROLLED_FOR (int f = 0; f < rule->shape.fields; f++)
        store_first_lane((char *)out->field[f] + row * lane_size(rule), total.field[f], lane_size(rule));
}

/* Each chain takes the rows of one quarter of the piece, so it reads one long stream and needs no combining with the
 * others. Chains that run out of rows take the last again. */
INLINE void fold_rows_side_by_side(const struct rule *rule, const struct piece *piece, const char *pivots,
                                   const struct lanes *out, bool skip_nan) {
    const int lanes = lane_count(rule), per_line = max_i64(64 / (lanes * SIZE), 1);
    int64_t quarter = ceil_div(piece->slabs, CHAINS);
    for (int64_t step = 0; step < quarter; step++) {
        struct sample starts[CHAINS];
        vec_accumulator totals[CHAINS];
        UNROLLED_FOR (int i = 0; i < CHAINS; i++) {
            starts[i] = row_start(rule, piece, pivots, min_i64(step + i * quarter, piece->slabs - 1), skip_nan);
            totals[i] = rule->start();
        }
        int64_t at = 0;
        for (; at + per_line * lanes <= piece->depth; at += per_line * lanes)
            UNROLLED_FOR (int i = 0; i < CHAINS; i++) {
                if (rule->has_pivot) fetch_ahead(starts[i].x, at * SIZE + piece->next);
                UNROLLED_FOR (int v = 0; v < per_line; v++)
                    totals[i] = rule->step(totals[i], along_row(rule, starts[i], at + v * lanes));
            }
        for (; per_line > 1 && at + lanes <= piece->depth; at += lanes)
            UNROLLED_FOR (int i = 0; i < CHAINS; i++) totals[i] = rule->step(totals[i], along_row(rule, starts[i], at));
        UNROLLED_FOR (int i = 0; i < CHAINS; i++) {
            if (at < piece->depth)
                totals[i] = step_partly(rule, totals[i], along_row(rule, starts[i], at), piece, piece->depth - at);
            store_row(rule, out, min_i64(step + i * quarter, piece->slabs - 1), totals[i]);
        }
    }
}

/* A pair's route must not depend on the other rows, since the search for nearest rows relies on equal rows tying. */
INLINE bool suits_side_by_side(const struct rule *rule, const struct piece *piece) {
    enum { LONGEST_PAIR = 4096, LONGEST_UNDECIDED_BYTES = 256 };
    if (rule->sweep || (rule->is_decided && piece->depth * SIZE > LONGEST_UNDECIDED_BYTES)) return false;
    if (rule->accumulates_rounding_error && rounds_at_result_precision(TYPE) && piece->depth > ROUNDINGS_PER_CHAIN * 4)
        return false;
    return rule->has_y ? piece->depth <= LONGEST_PAIR : 3 * round_up(piece->slabs, CHAINS) <= 4 * piece->slabs;
}

INLINE void fold_rows(const struct rule *rule, const struct piece piece, const char *pivots, const struct lanes out,
                      bool skip_nan) {
    if (suits_side_by_side(rule, &piece)) return fold_rows_side_by_side(rule, &piece, pivots, &out, skip_nan);
    for (int64_t step = 0; step < piece.slabs; step++) {
        int64_t row = rule->has_pivot || piece.depth * SIZE > LONG_ROW_BYTES ? step : in_streams(step, piece.slabs);
        store_row(rule, &out, row, fold_row(rule, &piece, row_start(rule, &piece, pivots, row, skip_nan)));
    }
}
