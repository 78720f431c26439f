/* The statistic for float64 sums that have no digits to spare: sums of elements, of squares, or of a pair's products.
 * Each sum keeps what was lost in rounding it, and each operand has a unit (see units.h). */
#pragma once

#include "units.h"

INLINE bool sums_products(const struct statistic *statistic) {
    return statistic->fold == FOLD_SQUARES || statistic->fold == FOLD_PAIR;
}

/* Sets the units of one operand, given its sum in `fields`. Returns whether it had to point `operand` at a copy. */
INLINE bool set_units(struct worker *worker, const struct statistic *statistic, const struct piece *piece,
                      void *const *fields, struct operand *operand) {
    int64_t count = group_count(piece);
    /* Products lose digits when they underflow, but additions do not. */
    double lowest = sums_products(statistic) ? 1 / SAFE_SQUARE : 0;
    if (statistic->type == TC_F64 && !is_within(fields[PRECISE_SUM], count, lowest, SAFE_SQUARE))
        return rescale(worker, piece, operand, fields[PRECISE_UNIT]);
    fill(fields[PRECISE_UNIT], 1, count);
    return false;
}

static void measure_precise(struct worker *worker, const struct statistic *statistic, const struct piece *piece,
                            const struct indexing *indexing, const struct lanes *out) {
    (void)indexing;
    bool is_pair = statistic->fold == FOLD_PAIR;
    struct lanes sums = *out;
    if (is_pair) sums = (struct lanes){.field = {out->field[PAIR_XX], out->field[PAIR_YY], out->field[PAIR_XY]}};
    fold_piece(worker, statistic->fold, piece, NULL, &sums);
    /* The folds of products do not track their errors; only combining adds any. */
    if (sums_products(statistic))
        for (int field = 0; field < statistic->fields; field += PRECISE_FIELDS)
            fill(out->field[field + PRECISE_ERROR], 0, group_count(piece));

    struct piece scaled = *piece;
    bool x_is_scaled = set_units(worker, statistic, piece, out->field, &scaled.x);
    bool y_is_scaled = false;
    if (is_pair) y_is_scaled = set_units(worker, statistic, piece, out->field + PAIR_YY, &scaled.y);
    if (x_is_scaled || y_is_scaled) fold_piece(worker, statistic->fold, &scaled, NULL, &sums);
}

static void combine_precise(const struct statistic *statistic, const struct lanes *to, const struct lanes *first,
                            const struct lanes *second, int64_t count) {
    const struct lanes out = *to;
    const struct lanes a = *first;
    const struct lanes b = *second;
    for (int64_t i = 0; i < count; i += F64_LANES) {
        struct ratios x = combine_units(PRECISE_UNIT, &out, &a, &b, i);
        if (statistic->fold == FOLD_PAIR) {
            struct ratios y = combine_units(PAIR_YY + PRECISE_UNIT, &out, &a, &b, i);
            combine_sums(PAIR_YY, &out, &a, &b, i, y, y, NO_EXTRA);
            combine_sums(PAIR_XY, &out, &a, &b, i, x, y, NO_EXTRA);
        }
        /* A ratio can underflow to 0, but never multiplies an infinity, whose group has the largest unit. */
        combine_sums(PRECISE_SUM, &out, &a, &b, i, x, sums_products(statistic) ? x : unscaled(), NO_EXTRA);
    }
}
