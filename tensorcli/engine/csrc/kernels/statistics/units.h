/* Units, which keep sums and squares within float64's range. A unit is a power of two that a group's elements were
 * divided by, and each accumulator records its own.
 *
 * Only float64 data can leave that range. A piece is first measured as it is, with a unit of 1. If a result comes out
 * near either end of the range, the piece is copied in a unit that suits each group, and measured again. */
#pragma once

#include "measuring.h"

/* Elements between this and its inverse can be squared and summed as they are. */
#define SAFE_ELEMENT 0x1p400
#define SAFE_SQUARE (SAFE_ELEMENT * SAFE_ELEMENT)
/* This unit brings any larger element close enough to that range, and its inverse any smaller one. */
#define LARGE_UNIT 0x1p600

/* Whether every value's size is from `low` to `high`, which a NaN's is not. */
static bool is_within(const void *field, int64_t count, double low, double high) {
    vec outside = {0};
    for (int64_t i = 0; i < count; i += F64_LANES) {
        f64v size = absolute_f64(lanes_at(field, i));
        outside |= ~(vec)((size >= low) & (size <= high)) & real_lanes(i, count);
    }
    return !any_bit(outside);
}

/* A group of zeros takes the smallest unit, so that whatever it is combined with keeps its own. */
INLINE double unit_for(double largest_magnitude) {
    if (largest_magnitude > SAFE_ELEMENT) return LARGE_UNIT;
    if (largest_magnitude < 1 / SAFE_ELEMENT) return 1 / LARGE_UNIT;
    return 1;
}

/* Chooses a unit for each group of `operand`. Returns whether dividing by them would change any element. */
static bool choose_units(struct worker *worker, const struct piece *piece, const struct operand *operand,
                         double *units) {
    struct piece alone = *piece;
    alone.x = *operand;
    alone.y = (struct operand){0};
    alone.skip_nan = true;
    fold_piece(worker, FOLD_MAGNITUDE, &alone, NULL, &(struct lanes){.field = {units}});
    bool changes = false;
    for (int64_t group = 0; group < group_count(piece); group++) {
        double largest = units[group];
        units[group] = unit_for(largest);
        changes |= units[group] != 1 && largest != 0;
    }
    return changes;
}

/* Fills in the units, and points `operand` at a copy in those units. Returns false if it needed no copy. */
static bool rescale(struct worker *worker, const struct piece *piece, struct operand *operand, double *units) {
    if (!choose_units(worker, piece, operand, units)) return false;
    double *copy = arena_alloc(worker, group_count(piece) * piece->depth * sizeof *copy);
    double *to = copy;
    for (int64_t slab = 0; slab < piece->slabs; slab++)
        for (int64_t row = 0; row < piece->depth; row++) {
            const any_f64 *x =
                (const void *)(operand->data + slab * operand->slab_stride + row * operand->depth_stride);
            for (int64_t column = 0; column < piece->width; column++) {
                *to = x[column] / units[slab * piece->width + column];
                to++;
            }
        }
    *operand = scratch_operand(copy, TC_F64, piece);
    return true;
}

/* ---- Combining accumulators `a` and `b`, one vector of groups at a time, from group `i` on ---- */

/* What to multiply each accumulator's values by, to bring them to a common scale. */
struct ratios {
    f64v a;
    f64v b;
};

INLINE struct ratios unscaled(void) { return (struct ratios){.a = all_f64(1), .b = all_f64(1)}; }

/* The ratios that convert to the larger of the two units in `field`. */
INLINE struct ratios to_larger_unit(int field, const struct lanes *a, const struct lanes *b, int64_t i) {
    f64v of_a = lanes_at(a->field[field], i);
    f64v of_b = lanes_at(b->field[field], i);
    f64v inverse = inverse_of_power(larger_f64(of_a, of_b));
    return (struct ratios){.a = of_a * inverse, .b = of_b * inverse};
}

/* Gives `out` the larger of the two units in `field`, and returns the ratios that convert to it. */
INLINE struct ratios combine_units(int field, const struct lanes *out, const struct lanes *a, const struct lanes *b,
                                   int64_t i) {
    struct ratios ratios = to_larger_unit(field, a, b, i);
    set_lanes(out->field[field], i, larger_f64(lanes_at(a->field[field], i), lanes_at(b->field[field], i)));
    return ratios;
}

/* Adding -0 changes no number, not even a zero's sign, so the compiler leaves the addition out. */
#define NO_EXTRA all_f64(-0.0)

/* Adds the two sums in `field`, and `extra`. The next field holds their rounding errors. A sum of products has a ratio
 * for each factor; they are applied one after the other, because their own product might underflow. */
INLINE void combine_sums(int field, const struct lanes *out, const struct lanes *a, const struct lanes *b, int64_t i,
                         struct ratios first, struct ratios second, f64v extra) {
    int error_field = field + 1;
    f64v sum_a = lanes_at(a->field[field], i) * first.a * second.a;
    f64v sum_b = lanes_at(b->field[field], i) * first.b * second.b + extra;
    f64v error_a = lanes_at(a->field[error_field], i) * first.a * second.a;
    f64v error_b = lanes_at(b->field[error_field], i) * first.b * second.b;
    f64v errors = error_a + error_b;
    f64v sum = sum_a + sum_b;
    set_lanes(out->field[field], i, sum);
    set_lanes(out->field[error_field], i, errors + rounding_error_f64(sum_a, sum_b, sum));
}
