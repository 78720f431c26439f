/* Sums of float64 terms, squares or pairs that keep their rounding errors. */
#pragma once

#include "units.h"

static void measure_precise(struct worker *worker, const struct statistic *statistic, const struct piece *piece,
                            const struct indexing *indexing, const struct lanes *out) {
    (void)indexing;
    int64_t count = group_count(piece);
    bool is_pair = statistic->fold == FOLD_PAIR, is_square = is_pair || statistic->fold == FOLD_SQUARES;
    struct lanes sums =
        is_pair ? (struct lanes){{out->field[PAIR_XX], out->field[PAIR_YY], out->field[PAIR_XY]}} : *out;
    fold_piece(worker, statistic->fold, piece, NULL, &sums);
    for (int field = 0; is_square && field < statistic->fields; field += PRECISE_FIELDS)
        fill(out->field[field + PRECISE_ERROR], 0, count);

    struct piece scaled = *piece;
    bool is_scaled = false;
    for (int operand = 0; operand <= is_pair; operand++) {
        void *const *fields = out->field + operand * PRECISE_FIELDS;
        if (statistic->type != TC_F64 ||
            is_within(fields[PRECISE_SUM], count, is_square ? 1 / SAFE_SQUARE : 0, SAFE_SQUARE))
            fill(fields[PRECISE_UNIT], 1, count);
        else is_scaled |= rescale(worker, piece, operand ? &scaled.y : &scaled.x, fields[PRECISE_UNIT]);
    }
    if (is_scaled) fold_piece(worker, statistic->fold, &scaled, NULL, &sums);
}

static void combine_precise(const struct statistic *statistic, const struct lanes *to, const struct lanes *first,
                            const struct lanes *second, int64_t count) {
    const struct lanes out = *to, a = *first, b = *second;
    const struct ratios ones = {all_f64(1), all_f64(1)};
    const f64v nothing = all_f64(-0.0);
    for (int64_t i = 0; i < count; i += F64_LANES) {
        struct ratios x = combine_units(PRECISE_UNIT, &out, &a, &b, i);
        if (statistic->fold == FOLD_PAIR) {
            struct ratios y = combine_units(PAIR_YY + PRECISE_UNIT, &out, &a, &b, i);
            combine_sums(PAIR_YY, &out, &a, &b, i, y, y, nothing);
            combine_sums(PAIR_XY, &out, &a, &b, i, x, y, nothing);
        }
        /* A ratio can underflow to zero, and an infinity has the largest unit, so the two never meet. */
        combine_sums(PRECISE_SUM, &out, &a, &b, i, x,
                     statistic->fold == FOLD_SQUARES || statistic->fold == FOLD_PAIR ? x : ones, nothing);
    }
}
