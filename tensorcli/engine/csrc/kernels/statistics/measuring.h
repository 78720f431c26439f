/* Helpers for measuring any kind of statistic.
 *
 * The loops in statistics/ work in whole vectors, and so rely on the slack that follows each field of an accumulator.
 * Those that combine first copy their `struct lanes`: no store can alias a local copy, so it stays in registers. */
#pragma once

#include "arrays/copy.h"
#include "kernels/exports.h"
#include "kernels/vector_math.h"

static const struct fold *fold_of(const struct statistic *statistic, enum fold_name name) {
    return find_fold(statistic->type, name);
}

static void fill(void *field, double value, int64_t count) {
    for (int64_t i = 0; i < count; i += F64_LANES) set_lanes(field, i, all_f64(value));
}

/* Runs a fold over the piece, and returns its fields in memory from the arena. */
static struct lanes run_fold(struct worker *worker, const struct statistic *statistic, enum fold_name name,
                             const struct piece *piece, const void *pivots) {
    const struct lane_shape *shape = fold_of(statistic, name)->lanes;
    struct lanes lanes = alloc_lanes(worker, shape->fields, group_count(piece), SIZE_OF(shape->type));
    fold_piece(worker, name, piece, pivots, &lanes);
    return lanes;
}

/* Converts one field of the fold `name` to a type that holds its values. */
static void widen_lanes(void *to, enum tc_type type, const struct statistic *statistic, enum fold_name name,
                        const void *field, int64_t count) {
    convert(to, type, field, fold_of(statistic, name)->lanes->type, count, ALLOW_OVERFLOW);
}

/* A mask of the lanes that hold real groups, and not slack, in the vector that starts at group `i` of `count`. */
INLINE vec real_lanes(int64_t i, int64_t count) { return leading_mask(8 * min_i64(count - i, F64_LANES)); }
