/* Exact scores of rows. Any function here that takes a worker uses the arena, and so can jump out of the task. */
#pragma once

#include "kernels/nearest_kernels.h"
#include "runtime/arena.h"

/* Consecutive rows of a matrix, dense, in a type that holds their values. */
struct rows {
    const char *data;
    enum tc_type type; /* TC_F32 or TC_F64 */
    int64_t count;
    int64_t depth; /* the length of a row */
    int64_t ahead; /* bytes to the next such rows, if those are worth prefetching; else 0 */
};

struct query {
    const double *values;
    double squares; /* their sum */
};

/* Computes scores. A higher one is better, so a distance is negated. */
struct scorer {
    struct worker *worker;
    enum tc_metric metric;
    bool has_float64; /* an input has that type, and so may have squares that are out of its range */
};

INLINE enum tc_type scored_type(enum tc_type type) { return SIZE_OF(type) < 4 || type == TC_F32 ? TC_F32 : TC_F64; }
INLINE int64_t row_bytes(const struct rows *rows) { return rows->depth * SIZE_OF(rows->type); }
INLINE struct rows one_row(const double *values, int64_t depth) {
    return (struct rows){.data = (const char *)values, .type = TC_F64, .count = 1, .depth = depth};
}

/* Whether a float64 sum of squares has neither overflowed nor lost digits to underflow, and nor will the product of
 * two. It is true of NaN, which comes only from values that give NaN in any case. */
INLINE bool is_in_range(double squares) { return !((squares < 0x1p-500) | (squares > 0x1p500)); }

/* Rows of a matrix, as `densify` gives them. */
struct rows dense_rows(struct worker *, const struct tc_array *, int64_t first, int64_t count, enum tc_type);
void *alloc_zeros(struct worker *, int64_t bytes);
/* An array of `count` multiples of `stride`, from 0. */
const int64_t *evenly_spaced(struct worker *, int64_t count, int64_t stride);

/* Each row's sum of squares, in a new array. It is not rescaled, and so may be out of range. */
const double *sums_of_squares(struct worker *, const struct rows *);
/* Scores the `count` rows that lie at `starts` bytes into `rows`. The scores must have slack. */
void score_rows(const struct scorer *, struct query, const struct rows *, const int64_t *starts, int64_t count,
                double *scores);
/* The score of one row of float64. */
double score_pair(const struct scorer *, struct query, const double *row, int64_t depth);
/* No row has a higher score for this query. It is NaN if all have that. */
double highest_score(enum tc_metric, struct query, int64_t depth);

/* The most by which rounding changes a sum in a score, as a share of the sum of its terms' sizes. */
double summing_error(int64_t depth);
