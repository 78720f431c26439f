/* Counts, means and spreads. */
#pragma once

#include "units.h"

/* Sums the deviations from the centers; false if cancellation left too few digits of some group's spread. */
static bool measure_around_centers(struct worker *worker, const struct piece *piece, const struct lanes *out) {
    void *offsets = out->field[MOMENTS_OFFSET], *spreads = out->field[MOMENTS_SPREAD];
    fold_piece(worker, FOLD_DEVIATIONS, piece, out->field[MOMENTS_CENTER], &(struct lanes){{offsets, spreads}});
    double tolerated_loss = IS_SHORT_FLOAT(piece->x.type) ? 0x1p16 : 0x1p5;
    vec cancelled = {0};
    for (int64_t i = 0, count = group_count(piece); i < count; i += F64_LANES) {
        f64v sum = lanes_at(offsets, i), squares = lanes_at(spreads, i);
        f64v offset = sum / larger_f64(lanes_at(out->field[MOMENTS_COUNT], i), all_f64(1));
        f64v spread = larger_f64((f64v){0}, squares - sum * offset);
        cancelled |= (vec)(squares > spread * tolerated_loss) & leading_mask(8 * min_i64(count - i, F64_LANES));
        set_lanes(offsets, i, offset);
        set_lanes(spreads, i, spread);
    }
    return !any_bit(cancelled);
}

/* A group's first element is nearly always close enough to its mean to be the center; if not, the mean is next. */
static void measure_spread(struct worker *worker, const struct piece *piece, const struct lanes *out) {
    void *centers = out->field[MOMENTS_CENTER], *zeros = out->field[MOMENTS_ERROR];
    struct piece first_row = *piece;
    first_row.depth = min_i64(piece->depth, 1);
    fold_piece(worker, FOLD_DEVIATIONS, &first_row, zeros, &(struct lanes){{centers, out->field[MOMENTS_SPREAD]}});
    if (measure_around_centers(worker, piece, out)) return;
    for (int64_t i = 0; i < group_count(piece); i += F64_LANES)
        set_lanes(centers, i, lanes_at(centers, i) + lanes_at(out->field[MOMENTS_OFFSET], i));
    measure_around_centers(worker, piece, out);
}

static void measure_moments(struct worker *worker, const struct statistic *statistic, const struct piece *piece,
                            const struct indexing *indexing, const struct lanes *out) {
    (void)indexing;
    int64_t count = group_count(piece);
    if (piece->skip_nan)
        widen_lanes(out->field[MOMENTS_COUNT], TC_F64, statistic, FOLD_COUNT,
                    folded(worker, statistic, FOLD_COUNT, piece, NULL).field[0], count);
    else fill(out->field[MOMENTS_COUNT], piece->depth, count);
    fill(out->field[MOMENTS_ERROR], 0, count);
    measure_spread(worker, piece, out);

    double *units = out->field[MOMENTS_UNIT];
    if (statistic->type == TC_F64) {
        for (int64_t i = 0; i < count; i += F64_LANES) {
            f64v center = lanes_at(out->field[MOMENTS_CENTER], i);
            set_lanes(units, i, center * center + lanes_at(out->field[MOMENTS_SPREAD], i));
        }
        if (!is_within(units, count, 1 / SAFE_SQUARE, SAFE_SQUARE)) {
            struct piece scaled = *piece;
            if (rescale(worker, piece, &scaled.x, units)) measure_spread(worker, &scaled, out);
            return;
        }
    }
    fill(units, 1, count);
}

/* Chan's update, on the distance between two means that are each a center and an offset. */
static void combine_moments(const struct statistic *statistic, const struct lanes *to, const struct lanes *first,
                            const struct lanes *second, int64_t count) {
    (void)statistic;
    const struct lanes out = *to, a = *first, b = *second;
    for (int64_t i = 0; i < count; i += F64_LANES) {
        struct ratios ratio = combine_units(MOMENTS_UNIT, &out, &a, &b, i);
        f64v in_a = lanes_at(a.field[MOMENTS_COUNT], i), in_b = lanes_at(b.field[MOMENTS_COUNT], i);
        f64v center_b = lanes_at(b.field[MOMENTS_CENTER], i) * ratio.b;
        f64v center = choose_f64((i64v)(in_a == 0), center_b, lanes_at(a.field[MOMENTS_CENTER], i) * ratio.a);
        f64v offset = lanes_at(a.field[MOMENTS_OFFSET], i) * ratio.a;
        f64v distance = (center_b - center) + (lanes_at(b.field[MOMENTS_OFFSET], i) * ratio.b - offset);
        f64v shift = distance * (in_b / larger_f64(in_a + in_b, all_f64(1)));
        combine_sums(MOMENTS_SPREAD, &out, &a, &b, i, ratio, ratio, distance * shift * in_a);
        /* The center follows the mean, so that the offset stays small and its roundings do not add up. */
        f64v moved = center + (offset + shift);
        set_lanes(out.field[MOMENTS_COUNT], i, in_a + in_b);
        set_lanes(out.field[MOMENTS_CENTER], i, moved);
        set_lanes(out.field[MOMENTS_OFFSET], i, rounding_error_f64(center, offset + shift, moved));
    }
}
