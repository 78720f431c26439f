/* The statistic behind var and std: a group's count, its mean, and its spread, which is the sum of squared deviations
 * from that mean. One pass sums the deviations from a center, which is a guess at the mean, and their squares. The mean
 * deviation is the offset from the center to the true mean, and corrects the squares. */
#pragma once

#include "units.h"

/* A count to divide by. That of an empty group becomes 1, which leaves its sums at zero. */
INLINE f64v unless_zero(f64v count) { return choose_f64((i64v)(count == 0), all_f64(1), count); }

/* How many times the spread the squares may be. A float32 result leaves float64 many more digits to spare. */
INLINE double tolerated_loss_of(enum tc_type type) { return IS_SHORT_FLOAT(type) ? 0x1p16 : 0x1p5; }

/* Finds the offsets and spreads. Returns false if some group's center was so far from its mean that the correction
 * cancelled too many digits of the spread. */
static bool measure_around_centers(struct worker *worker, enum fold_name fold, const struct piece *piece,
                                   const struct lanes *out) {
    const double tolerated_loss = tolerated_loss_of(piece->x.type);
    void *offsets = out->field[MOMENTS_OFFSET];
    void *spreads = out->field[MOMENTS_SPREAD];
    fold_piece(worker, fold, piece, out->field[MOMENTS_CENTER], &(struct lanes){.field = {offsets, spreads}});
    int64_t count = group_count(piece);
    vec cancelled = {0};
    for (int64_t i = 0; i < count; i += F64_LANES) {
        f64v sum = lanes_at(offsets, i);
        f64v squares = lanes_at(spreads, i);
        f64v offset = sum / unless_zero(lanes_at(out->field[MOMENTS_COUNT], i));
        f64v spread = larger_f64((f64v){0}, squares - sum * offset);
        cancelled |= (vec)(squares > spread * tolerated_loss) & real_lanes(i, count);
        set_lanes(offsets, i, offset);
        set_lanes(spreads, i, spread);
    }
    return !any_bit(cancelled);
}

/* A group's first element is nearly always close enough to its mean to be the center. If one is not, the piece is
 * measured again around the means that the first pass found. The counts must be set, and the errors zero. */
static void measure_spread(struct worker *worker, const struct piece *piece, const struct lanes *out) {
    void *centers = out->field[MOMENTS_CENTER];
    void *zeros = out->field[MOMENTS_ERROR];
    /* The first row's deviations from zero are its elements as float64, with 0 for any that is skipped. */
    struct piece first_row = *piece;
    first_row.depth = min_i64(piece->depth, 1);
    fold_piece(worker, FOLD_DEVIATIONS, &first_row, zeros,
               &(struct lanes){.field = {centers, out->field[MOMENTS_SPREAD]}});
    if (measure_around_centers(worker, FOLD_DEVIATIONS, piece, out)) return;
    for (int64_t i = 0; i < group_count(piece); i += F64_LANES)
        set_lanes(centers, i, lanes_at(centers, i) + lanes_at(out->field[MOMENTS_OFFSET], i));
    measure_around_centers(worker, FOLD_DEVIATIONS, piece, out);
}

/* Whether the squares of the centers, and the spreads, are all well inside float64's range. Overwrites the units. */
INLINE bool moments_are_in_range(const struct lanes *out, int64_t count) {
    double *sizes = out->field[MOMENTS_UNIT];
    for (int64_t i = 0; i < count; i += F64_LANES) {
        f64v center = lanes_at(out->field[MOMENTS_CENTER], i);
        set_lanes(sizes, i, center * center + lanes_at(out->field[MOMENTS_SPREAD], i));
    }
    return is_within(sizes, count, 1 / SAFE_SQUARE, SAFE_SQUARE);
}

/* Writes how many of each group's elements are not skipped, as float64. */
static void count_elements(struct worker *worker, const struct statistic *statistic, const struct piece *piece,
                           void *to) {
    if (piece->skip_nan) {
        void *counts = run_fold(worker, statistic, FOLD_COUNT, piece, NULL).field[0];
        widen_lanes(to, TC_F64, statistic, FOLD_COUNT, counts, group_count(piece));
    } else {
        fill(to, piece->depth, group_count(piece));
    }
}

static void measure_moments(struct worker *worker, const struct statistic *statistic, const struct piece *piece,
                            const struct indexing *indexing, const struct lanes *out) {
    (void)indexing;
    int64_t count = group_count(piece);
    count_elements(worker, statistic, piece, out->field[MOMENTS_COUNT]);
    fill(out->field[MOMENTS_ERROR], 0, count);
    measure_spread(worker, piece, out);

    double *units = out->field[MOMENTS_UNIT];
    if (statistic->type != TC_F64 || moments_are_in_range(out, count)) {
        fill(units, 1, count);
        return;
    }
    struct piece scaled = *piece;
    bool is_scaled = rescale(worker, piece, &scaled.x, units);
    if (is_scaled) measure_spread(worker, &scaled, out);
}

/* The mean of one accumulator, as center + offset, and the distance from it to the mean of another. */
struct means {
    f64v center;
    f64v offset;
    f64v distance;
};

/* Centers and offsets are subtracted apart, which keeps the digits of a small distance. */
INLINE struct means compare_means(const struct lanes *a, const struct lanes *b, int64_t i, struct ratios ratio) {
    i64v a_is_empty = (i64v)(lanes_at(a->field[MOMENTS_COUNT], i) == 0);
    f64v center_b = lanes_at(b->field[MOMENTS_CENTER], i) * ratio.b;
    f64v center = choose_f64(a_is_empty, center_b, lanes_at(a->field[MOMENTS_CENTER], i) * ratio.a);
    f64v offset = lanes_at(a->field[MOMENTS_OFFSET], i) * ratio.a;
    f64v distance = (center_b - center) + (lanes_at(b->field[MOMENTS_OFFSET], i) * ratio.b - offset);
    return (struct means){.center = center, .offset = offset, .distance = distance};
}

/* The update of Chan, Golub and LeVeque: the spreads add up, along with the squared distance between the means times
 * in_a * in_b / (in_a + in_b). */
static void combine_moments(const struct statistic *statistic, const struct lanes *to, const struct lanes *first,
                            const struct lanes *second, int64_t count) {
    (void)statistic;
    const struct lanes out = *to;
    const struct lanes a = *first;
    const struct lanes b = *second;
    for (int64_t i = 0; i < count; i += F64_LANES) {
        struct ratios ratio = combine_units(MOMENTS_UNIT, &out, &a, &b, i);
        f64v in_a = lanes_at(a.field[MOMENTS_COUNT], i);
        f64v in_b = lanes_at(b.field[MOMENTS_COUNT], i);
        struct means means = compare_means(&a, &b, i, ratio);
        f64v shift = means.distance * (in_b / unless_zero(in_a + in_b));
        combine_sums(MOMENTS_SPREAD, &out, &a, &b, i, ratio, ratio, means.distance * shift * in_a);
        /* The center follows the mean, so that the offset stays small and its roundings do not add up. */
        f64v moved = means.center + (means.offset + shift);
        set_lanes(out.field[MOMENTS_COUNT], i, in_a + in_b);
        set_lanes(out.field[MOMENTS_CENTER], i, moved);
        set_lanes(out.field[MOMENTS_OFFSET], i, rounding_error_f64(means.center, means.offset + shift, moved));
    }
}
