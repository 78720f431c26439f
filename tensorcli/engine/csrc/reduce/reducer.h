/* A reducer turns pieces into accumulators, combines accumulators, and finalizes them into results. Each op needs one
 * or two statistics; ops that need the same one share it. */
#pragma once

#include "piece.h"

enum statistic_kind {
    STATISTIC_PLAIN,        /* the fold's own lanes */
    STATISTIC_WIDE_INTEGER, /* a 128-bit sum: low, high */
    STATISTIC_PRECISE,      /* float64 sums, each with its rounding error, in units that keep them in range */
    STATISTIC_PRODUCT,
    STATISTIC_MOMENTS,
    STATISTIC_EXPONENTIALS,
    STATISTIC_EXTREME_INDEX,
};

/* The fields of each kind. A true value is the stored one times its unit, or for a square times the unit twice. */
enum { PRECISE_SUM, PRECISE_ERROR, PRECISE_UNIT, PRECISE_FIELDS };
enum { PAIR_XX = 0, PAIR_YY = PRECISE_FIELDS, PAIR_XY = 2 * PRECISE_FIELDS, PAIR_FIELDS = PAIR_XY + 2 };
/* The mean is the center plus the offset, which keeps its digits when it is far larger than the spread. */
enum { MOMENTS_SPREAD, MOMENTS_ERROR, MOMENTS_UNIT, MOMENTS_COUNT, MOMENTS_CENTER, MOMENTS_OFFSET, MOMENTS_FIELDS };
enum { EXPONENTIALS_SUM, EXPONENTIALS_ERROR, EXPONENTIALS_MAX, EXPONENTIALS_FIELDS };
/* Only integers have the last, their product modulo 2^64. */
enum { PRODUCT_MANTISSA, PRODUCT_EXPONENT, PRODUCT_WRAPPED };
/* Keys order as signed integers, the winner largest; the index is -1 where there is none. */
enum { EXTREME_KEY, EXTREME_INDEX, EXTREME_FIELDS };

struct statistic {
    enum subject subject;
    enum statistic_kind kind;
    enum fold_name fold;
    enum tc_type type; /* of the subject */
    int fields, lane_size;
};

enum { MAX_STATISTICS = TC_MAX_OPS + 2, NO_STATISTIC = -1 };

struct reducer {
    const struct tc_reduction *reduction;
    bool skip_nan, needs_indices, compares;
    int passes; /* over each piece */
    int64_t bytes_per_group;
    int statistic_count;
    struct statistic statistics[MAX_STATISTICS];
    /* Places in `statistics`. `count` is that of the elements that were not skipped, if an op needs it. A count has
     * NO_STATISTIC where nothing can be missing, since it is then the group's size. */
    int of_op[TC_MAX_OPS];
    int count;
};

struct accumulator {
    struct lanes of[MAX_STATISTICS];
};

/* Where a piece's depth lies among the indices that argmax reports: `axes` unravel a position along `cursor`. */
struct indexing {
    int64_t first;
    const struct axes *axes;
    int cursor;
    const struct lanes *so_far; /* if given, what the piece will be combined into, one for each statistic */
};

struct statistic_methods {
    void (*measure)(struct worker *, const struct statistic *, const struct piece *, const struct indexing *,
                    const struct lanes *out);
    /* `out` may be `a`, and `b` may lie further along the same lanes. */
    void (*combine)(const struct statistic *, const struct lanes *out, const struct lanes *a, const struct lanes *b,
                    int64_t count);
};

/* What an op's finalizing kernel works from. */
struct finalizing {
    struct worker *worker;
    const struct reducer *reducer;
    const struct accumulator *accumulator;
    int op; /* place in the reduction */
    int64_t count;
    const double *group_sizes; /* NULL when every group has the reduction's size */
};

struct values {
    const void *data;
    enum tc_type type;
};

void build_reducer(struct reducer *, const struct tc_reduction *);
/* The type in which a piece should hold data that is stored as `stored`. */
INLINE enum tc_type operand_type(const struct reducer *reducer, enum tc_type stored) {
    return reducer->compares ? stored : reducer->reduction->type;
}
/* The deepest piece that keeps the promised accuracy, when `chains` running sums share each group's elements. */
int64_t depth_limit(const struct reducer *, int chains);

/* Accumulators in scratch memory have slack, and only they may be measured, combined or finalized. */
void alloc_accumulator(struct worker *, const struct reducer *, int64_t groups, struct accumulator *);
/* A packed accumulator holds `groups` groups without gaps; this points at those from `first` on. */
void view_packed_accumulator(const struct reducer *, const void *packed, int64_t groups, int64_t first,
                             struct accumulator *);
/* Points at the groups from `first` on. */
void advance_accumulator(const struct reducer *, const struct accumulator *, int64_t first,
                         struct accumulator *advanced);
void copy_accumulator(const struct reducer *, const struct accumulator *to, const struct accumulator *from,
                      int64_t groups);

void measure_piece(struct worker *, const struct reducer *, const struct piece *, const struct indexing *,
                   const struct accumulator *out);
/* For pieces past the depth limit too, but not for ops that give indices. */
void measure_deep_piece(struct worker *, const struct reducer *, const struct piece *, const struct accumulator *out);
void combine_accumulators(const struct reducer *, const struct accumulator *out, const struct accumulator *a,
                          const struct accumulator *b, int64_t groups);
/* Writes op number `op`'s results, and fails the task on an overflow. */
void finalize_accumulator(struct worker *, const struct reducer *, const struct accumulator *, int op,
                          const double *group_sizes, void *results, int64_t groups);
