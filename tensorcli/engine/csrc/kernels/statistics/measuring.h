/* What every kind of statistic is measured with. */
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

/* Runs a fold into scratch memory. */
static struct lanes folded(struct worker *worker, const struct statistic *statistic, enum fold_name name,
                           const struct piece *piece, const void *pivots) {
    const struct lane_shape *shape = fold_of(statistic, name)->lanes;
    struct lanes lanes = alloc_lanes(worker, shape->fields, group_count(piece), SIZE_OF(shape->type));
    fold_piece(worker, name, piece, pivots, &lanes);
    return lanes;
}

/* Converts one of a fold's fields to a type that holds its values. */
static void widen_lanes(void *to, enum tc_type type, const struct statistic *statistic, enum fold_name name,
                        const void *field, int64_t count) {
    convert(to, type, field, fold_of(statistic, name)->lanes->type, count, false);
}
