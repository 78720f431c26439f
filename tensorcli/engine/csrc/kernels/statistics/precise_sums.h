/* Sums of float64 terms, squares or pairs that keep their rounding errors. */
#pragma once

#include "units.h"

static void measure_precise(struct worker *worker, const struct statistic *statistic, const struct tile *tile,
                            const struct numbering *numbering, const struct lanes *out) {
    (void)numbering;
    int64_t count = group_count(tile);
    bool is_pair = statistic->fold == FOLD_PAIR, is_square = is_pair || statistic->fold == FOLD_SQUARES;
    struct lanes sums =
        is_pair ? (struct lanes){{out->field[PAIR_XX], out->field[PAIR_YY], out->field[PAIR_XY]}} : *out;
    fold_tile(worker, statistic->fold, tile, NULL, &sums);
    for (int field = 0; is_square && field < statistic->fields; field += PRECISE_FIELDS)
        fill(out->field[field + PRECISE_ERROR], 0, count);

    struct tile scaled = *tile;
    bool is_scaled = false;
    for (int operand = 0; operand <= is_pair; operand++) {
        void *const *fields = out->field + operand * PRECISE_FIELDS;
        if (statistic->type != TC_F64 ||
            is_within(fields[PRECISE_SUM], count, is_square ? 1 / SAFE_SQUARE : 0, SAFE_SQUARE))
            fill(fields[PRECISE_UNIT], 1, count);
        else is_scaled |= rescale(worker, tile, operand ? &scaled.y : &scaled.x, fields[PRECISE_UNIT]);
    }
    if (is_scaled) fold_tile(worker, statistic->fold, &scaled, NULL, &sums);
}

static void merge_precise(const struct statistic *statistic, const struct lanes *to, const struct lanes *first,
                          const struct lanes *second, int64_t count) {
    const struct lanes out = *to, a = *first, b = *second;
    const struct ratios ones = {all_f64(1), all_f64(1)};
    const f64v nothing = all_f64(-0.0);
    for (int64_t i = 0; i < count; i += F64_LANES) {
        struct ratios x = merge_units(PRECISE_UNIT, &out, &a, &b, i);
        if (statistic->fold == FOLD_PAIR) {
            struct ratios y = merge_units(PAIR_YY + PRECISE_UNIT, &out, &a, &b, i);
            merge_sums(PAIR_YY, &out, &a, &b, i, y, y, nothing);
            merge_sums(PAIR_XY, &out, &a, &b, i, x, y, nothing);
        }
        /* A ratio can underflow to zero, and an infinity has the largest unit, so the two never meet. */
        merge_sums(PRECISE_SUM, &out, &a, &b, i, x,
                   statistic->fold == FOLD_SQUARES || statistic->fold == FOLD_PAIR ? x : ones, nothing);
    }
}
