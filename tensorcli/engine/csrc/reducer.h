/* A reducer turns tiles into states, merges states, and finishes them into results. Each op needs one or two
 * statistics; ops that need the same one share it. */
#pragma once

#include "tile.h"

enum statistic_kind {
    STATISTIC_PLAIN,        /* the fold's own lanes */
    STATISTIC_WIDE_INTEGER, /* a 128-bit sum: low, high */
    STATISTIC_PRECISE,      /* float64 sums, each with its rounding error, in units that keep them in range */
    STATISTIC_PRODUCT,
    STATISTIC_MOMENTS,
    STATISTIC_EXPONENTIALS,
    STATISTIC_EXTREME_INDEX,
    STATISTIC_KINDS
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

/* What a statistic is taken of: the data, or one of the things that a comparison finds (see `struct comparison`). */
enum subject { OF_DATA, OF_ERRORS, OF_SEVERITIES, OF_MISMATCHES, OF_X_NANS, OF_Y_NANS, SUBJECTS };

struct statistic {
    enum subject subject;
    enum statistic_kind kind;
    enum fold_name fold;
    enum tc_type type; /* of the subject */
    int fields, lane_size;
};

enum { MAX_STATISTICS = TC_MAX_OPS + 2 };

struct reducer {
    const struct tc_reduction *spec;
    bool skip_nan, needs_indices, compares;
    int passes; /* over each tile */
    int64_t bytes_per_group;
    int statistic_count;
    struct statistic statistics[MAX_STATISTICS];
    /* Places in `statistics`; -1 for none. */
    int of_op[TC_MAX_OPS], numbers;
};

struct state {
    struct lanes of[MAX_STATISTICS];
};

/* Where a tile's depth lies among the indices that argmax reports: `axes` unravel a position along `track`. */
struct numbering {
    int64_t first;
    const struct axes *axes;
    int track;
    const struct lanes *so_far; /* if given, what the tile will be merged into, one for each statistic */
};

struct statistic_methods {
    void (*measure)(struct worker *, const struct statistic *, const struct tile *, const struct numbering *,
                    const struct lanes *out);
    /* `out` may be `a`, and `b` may lie further along the same lanes. */
    void (*merge)(const struct statistic *, const struct lanes *out, const struct lanes *a, const struct lanes *b,
                  int64_t count);
};

/* What an op's finishing kernel works from. */
struct finishing {
    struct worker *worker;
    const struct reducer *reducer;
    const struct state *state;
    int op; /* place in the spec */
    int64_t count;
    const double *group_sizes; /* NULL when every group has the spec's size */
};

struct values {
    const void *data;
    enum tc_type type;
};

void build_reducer(struct reducer *, const struct tc_reduction *);
/* The type in which a tile should hold data that is stored as `stored`. */
INLINE enum tc_type operand_type(const struct reducer *reducer, enum tc_type stored) {
    return reducer->compares ? stored : reducer->spec->type;
}
/* The deepest tile that keeps the promised accuracy, when `chains` running sums share each group's elements. */
int64_t depth_limit(const struct reducer *, int chains);

/* States in scratch memory have slack, and only they may be measured, merged or finished. */
void take_state(struct worker *, const struct reducer *, int64_t groups, struct state *);
/* A packed state holds `groups` groups without gaps; this points at those from `first` on. */
void view_packed_state(const struct reducer *, const void *packed, int64_t groups, int64_t first, struct state *);
/* Points at the groups from `first` on. */
void advance_state(const struct reducer *, const struct state *, int64_t first, struct state *advanced);
void copy_state(const struct reducer *, const struct state *to, const struct state *from, int64_t groups);

void measure_tile(struct worker *, const struct reducer *, const struct tile *, const struct numbering *,
                  const struct state *out);
/* For tiles past the depth limit too, but not for ops that give indices. */
void measure_deep_tile(struct worker *, const struct reducer *, const struct tile *, const struct state *out);
void merge_states(const struct reducer *, const struct state *out, const struct state *a, const struct state *b,
                  int64_t groups);
/* Writes op number `op`'s results, and fails the task on a misfit. */
void finish_state(struct worker *, const struct reducer *, const struct state *, int op, const double *group_sizes,
                  void *results, int64_t groups);
