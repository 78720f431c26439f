/* The arithmetic of a reduction, apart from how a block is cut. It has three steps: measure a piece into an
 * accumulator, combine accumulators, and finalize an accumulator into results.
 *
 * A statistic is what must be kept for each group so that pieces can be combined, such as a sum with its rounding
 * error. Each op needs one or two, and ops that need the same one share it. A reducer lists the statistics of a
 * reduction, and an accumulator holds their values for some groups.
 *
 * The functions that take a worker can jump out of the task (see runtime/arena.h). The others cannot fail. */
#pragma once

#include "piece.h"

/* How a statistic is stored and combined. kernels/statistics.c leads to the kernels of each kind. */
enum statistic_kind {
    STATISTIC_PLAIN,            /* the fold's own lanes */
    STATISTIC_WIDE_INTEGER,     /* a 128-bit sum: its low half, then its high half */
    STATISTIC_PRECISE,          /* float64 sums, each with its rounding error, in units that keep them in range */
    STATISTIC_PRODUCT,          /* a mantissa and an exponent, so that no partial product leaves the range */
    STATISTIC_MOMENTS,          /* the count, the mean, and the sum of squared deviations from it */
    STATISTIC_COMOMENT,         /* the sum of the products of a pair's deviations, with its rounding error */
    STATISTIC_OPERAND_MOMENTS,  /* as STATISTIC_MOMENTS, of one operand of a comoment, which measures them */
    STATISTIC_WEIGHTED_SUMS,    /* of the weighted elements and of the weights, each with its rounding error */
    STATISTIC_WEIGHTED_MOMENTS, /* as STATISTIC_MOMENTS, with the sum of the weights as the count */
    STATISTIC_EXPONENTIALS,     /* the maximum, and the sum of exp(x - maximum) */
    STATISTIC_EXTREME_INDEX,    /* an extreme, and where it first occurs */
};

/* The fields of each kind follow. Where there is a unit, the true value is the stored one times the unit, or for a sum
 * of squares times the unit twice. */
enum { PRECISE_SUM, PRECISE_ERROR, PRECISE_UNIT, PRECISE_FIELDS };
/* FOLD_PAIR has three precise sums, which start at these fields. x.y has no unit of its own: it uses the other two. */
enum { PAIR_XX = 0, PAIR_YY = PRECISE_FIELDS, PAIR_XY = 2 * PRECISE_FIELDS, PAIR_FIELDS = PAIR_XY + 2 };
/* The spread is the sum of squared deviations. The mean is kept in two parts, center + offset, so that it keeps enough
 * digits even when it is far larger than the deviations. */
enum { MOMENTS_SPREAD, MOMENTS_ERROR, MOMENTS_UNIT, MOMENTS_COUNT, MOMENTS_CENTER, MOMENTS_OFFSET, MOMENTS_FIELDS };
enum { COMOMENT_SUM, COMOMENT_ERROR, COMOMENT_FIELDS };
/* A comoment uses the means and units of its operands' moments, which lie so many places after it in the reducer. */
enum { X_MOMENTS = 1, Y_MOMENTS };
enum { WEIGHTED_TOTAL, WEIGHTED_ERROR, WEIGHTS_TOTAL, WEIGHTS_ERROR, WEIGHTED_FIELDS };
enum { EXPONENTIALS_SUM, EXPONENTIALS_ERROR, EXPONENTIALS_MAX, EXPONENTIALS_FIELDS };
/* Only integers have the last field, which is their product modulo 2^64. */
enum { PRODUCT_MANTISSA, PRODUCT_EXPONENT, PRODUCT_WRAPPED };
/* The key is the extreme, recoded as an int64 such that the larger key wins. The index is -1 if there is none. */
enum { EXTREME_KEY, EXTREME_INDEX, EXTREME_FIELDS };

struct statistic {
    enum subject subject;
    enum statistic_kind kind;
    enum fold_name fold;
    enum tc_type type; /* of the subject */
    int fields;        /* in the accumulator */
    int lane_size;     /* in bytes, the same for every field */
};

/* Of the ops that can share a reduction, fewer than this differ in their statistics. */
enum { MAX_STATISTICS = 22, NO_STATISTIC = -1 };

struct reducer {
    const struct tc_reduction *reduction;
    bool skip_nan;           /* the reduction asks for it, and the data can hold a NaN or the missing marker */
    bool needs_indices;      /* some op reports where an element lies */
    bool compares;           /* some op's subject is what a comparison of x and y finds */
    bool has_weights;        /* y holds the weights of x */
    bool has_labels;         /* groups differ in size, and unlike windows at an edge are not padded to one size */
    int passes;              /* how many times the statistics, all together, read each piece */
    int64_t bytes_per_group; /* in an accumulator */
    int statistic_count;
    struct statistic statistics[MAX_STATISTICS];
    /* The last two are places in `statistics`. Where nothing can be missing, a count of elements is the group's size
     * and needs no statistic, so its place is NO_STATISTIC. */
    int of_op[TC_MAX_OPS]; /* each op's own statistic */
    int count;             /* the number of elements that were not skipped, if an op needs that as well */
};

/* Points at the lanes of each statistic. It owns no memory, and `const` on it does not protect the lanes. */
struct accumulator {
    struct lanes of[MAX_STATISTICS];
};

/* How to turn a position along a piece's depth into the index that argmax reports. */
struct indexing {
    int64_t first;            /* the index of position 0 */
    const struct axes *axes;  /* the reduced axes that make up the depth */
    int cursor;               /* the one on which their strides are steps of the index */
    const int32_t *positions; /* NULL, or where each of the piece's positions lies among those of `axes` */
    /* NULL, or the lanes that the piece will be combined into. A piece that cannot beat them need not look for its
     * extremes' positions. `measure_piece` takes those of all statistics, and gives each statistic its own. */
    const struct lanes *so_far;
};

/* The kernels of one kind of statistic. Both write whole vectors, so `out` needs slack. */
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
    int op;                    /* its place in the reduction's `ops` */
    int64_t count;             /* of groups */
    const double *group_sizes; /* NULL when every group has the reduction's size */
};

/* What that kernel returns: one dense value for each group, not yet converted to the result's type. */
struct values {
    const void *data;
    enum tc_type type;
};

/* Chooses the statistics for the reduction's ops. The reduction must outlive the reducer. */
void build_reducer(struct reducer *, const struct tc_reduction *);
/* Whether the op at that place has no statistic, because its result is selected from the elements themselves. */
INLINE bool is_percentile(const struct tc_reduction *reduction, int op) { return reduction->ops[op] == TC_PERCENTILE; }
INLINE int percentile_count(const struct tc_reduction *reduction) {
    int count = 0;
    for (int op = 0; op < reduction->op_count; op++) count += is_percentile(reduction, op);
    return count;
}
/* Whether a group with `left` of its `size` elements falls short of `min_valid`. In binary, 0.7 times 10 may come out
 * just above 7, hence the tolerance. It is a macro so that it serves vectors too. */
#define HAS_TOO_FEW(reduction, left, size) ((left) < (size) * ((reduction)->min_valid * (1 - 0x1p-50)))
/* Whether the op gives a missing result for a group with too few elements left, and so needs their count. */
INLINE bool marks_sparse_groups(const struct reducer *reducer, const struct op *op) {
    bool has_minimum = reducer->reduction->min_valid > 0 && op->fold != FOLD_COUNT;
    return reducer->skip_nan && (op->is_nan_when_all_skipped || has_minimum);
}
/* The type in which a piece should hold data that is stored as `stored`. A comparison converts its own operands. */
INLINE enum tc_type operand_type(const struct reducer *reducer, enum tc_type stored, bool is_y) {
    if (reducer->has_weights && is_y) return TC_F64;
    return reducer->compares ? stored : reducer->reduction->type;
}

/* How many chains (running sums) to count on for each group: along a row the elements are shared among the lanes of
 * several vectors, but down a column they all go to one lane. */
enum { CHAINS_PER_ROW = 16, CHAINS_PER_COLUMN = 1 };
/* The deepest piece that keeps the promised accuracy, when `chains` running sums share each group's elements. */
int64_t depth_limit(const struct reducer *, int chains);

/* Allocates lanes for `groups` groups from the arena, with slack and without a starting value. Kernels need the slack,
 * so only such an accumulator may be measured into, combined or finalized. */
void alloc_accumulator(struct worker *, const struct reducer *, int64_t groups, struct accumulator *);
/* A packed accumulator is the form that outlives a task: all fields of `groups` groups, end to end with no slack. This
 * points at its groups from `first` on, so that they can be copied in or out. */
void view_packed_accumulator(const struct reducer *, const void *packed, int64_t groups, int64_t first,
                             struct accumulator *);
/* Points `advanced` at the groups from `first` on. */
void advance_accumulator(const struct reducer *, const struct accumulator *, int64_t first,
                         struct accumulator *advanced);
/* Copies the lanes of exactly `groups` groups, so either side may be packed. */
void copy_accumulator(const struct reducer *, const struct accumulator *to, const struct accumulator *from,
                      int64_t groups);

/* Overwrites `out` with every statistic of a piece that is within `depth_limit`. The indexing may be NULL unless the
 * reducer `needs_indices`. */
void measure_piece(struct worker *, const struct reducer *, const struct piece *, const struct indexing *,
                   const struct accumulator *out);
/* The same for a piece of any depth, which it measures in parts. The reducer must not need indices. */
void measure_deep_piece(struct worker *, const struct reducer *, const struct piece *, const struct accumulator *out);
/* Combines each group of `a` with the same group of `b`. `out` may be `a`, and `b` may be `a` advanced. */
void combine_accumulators(const struct reducer *, const struct accumulator *out, const struct accumulator *a,
                          const struct accumulator *b, int64_t groups);
/* Writes the dense results of the op at place `op`; they need no slack. `group_sizes` is as in `struct finalizing`.
 * Fails the task with TC_OVERFLOW + op if a result does not fit its type. */
void finalize_accumulator(struct worker *, const struct reducer *, const struct accumulator *, int op,
                          const double *group_sizes, void *results, int64_t groups);
