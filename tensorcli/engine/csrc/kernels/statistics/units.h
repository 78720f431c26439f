/* Only float64 data can take a sum or a square out of float64's range. A piece is measured as it is, with a unit of 1;
 * if that comes out near either end of the range, it is measured again in a unit that suits each group. */
#pragma once

#include "measuring.h"

#define SAFE_ELEMENT 0x1p400
#define SAFE_SQUARE 0x1p800
#define LARGE_UNIT 0x1p600

static bool is_within(const void *field, int64_t count, double low, double high) {
    vec outside = {0};
    for (int64_t i = 0; i < count; i += F64_LANES) {
        f64v size = absolute_f64(lanes_at(field, i));
        outside |= ~(vec)((size >= low) & (size <= high)) & leading_mask(8 * min_i64(count - i, F64_LANES));
    }
    return !any_bit(outside);
}

/* Sets the units for `operand`, and points it at a copy in those units unless that would change nothing. A group of
 * zeros takes the smallest unit, so that it never coarsens one that it is combined with. */
static bool rescale(struct worker *worker, const struct piece *piece, struct operand *operand, double *units) {
    struct piece alone = *piece;
    alone.x = *operand, alone.y = (struct operand){0};
    alone.skip_nan = true;
    fold_piece(worker, FOLD_MAGNITUDE, &alone, NULL, &(struct lanes){{units}});
    bool changes = false;
    for (int64_t group = 0; group < group_count(piece); group++) {
        double largest = units[group];
        units[group] = largest > SAFE_ELEMENT ? LARGE_UNIT : largest < 1 / SAFE_ELEMENT ? 1 / LARGE_UNIT : 1;
        changes |= units[group] != 1 && largest != 0;
    }
    if (!changes) return false;
    double *copy = arena_alloc(worker, group_count(piece) * piece->depth * sizeof *copy), *next = copy;
    for (int64_t slab = 0; slab < piece->slabs; slab++)
        for (int64_t row = 0; row < piece->depth; row++) {
            const any_f64 *x =
                (const void *)(operand->data + slab * operand->slab_stride + row * operand->depth_stride);
            for (int64_t column = 0; column < piece->width; column++)
                *next++ = x[column] / units[slab * piece->width + column];
        }
    *operand = scratch_operand(copy, TC_F64, piece);
    return true;
}

/* Brings two accumulators to the larger of their units; `a` and `b` are what to multiply each one's values by. */
struct ratios {
    f64v a, b;
};

INLINE struct ratios combine_units(int field, const struct lanes *out, const struct lanes *a, const struct lanes *b,
                                   int64_t i) {
    f64v of_a = lanes_at(a->field[field], i), of_b = lanes_at(b->field[field], i), unit = larger_f64(of_a, of_b);
    f64v inverse = (f64v)((0x7feull << 52) - (vec)unit);
    set_lanes(out->field[field], i, unit);
    return (struct ratios){of_a * inverse, of_b * inverse};
}

/* Adds the sums in `field`, whose errors follow them, and `extra`; each is scaled by two ratios in turn, as their
 * product might underflow. */
INLINE void combine_sums(int field, const struct lanes *out, const struct lanes *a, const struct lanes *b, int64_t i,
                         struct ratios first, struct ratios second, f64v extra) {
    f64v p = lanes_at(a->field[field], i) * first.a * second.a,
         q = lanes_at(b->field[field], i) * first.b * second.b + extra;
    f64v errors =
        lanes_at(a->field[field + 1], i) * first.a * second.a + lanes_at(b->field[field + 1], i) * first.b * second.b;
    f64v sum = p + q;
    set_lanes(out->field[field], i, sum);
    set_lanes(out->field[field + 1], i, errors + rounding_error_f64(p, q, sum));
}
