/* Exact percentiles of the groups of one piece, inside a task. All of these can jump out of it.
 *
 * A piece here has a depth of at least 1, and is either one slab of columns, no deeper than MAX_STRIP_DEPTH, or dense
 * rows of any length. The reduction gives `skip_nan` and `min_valid`, which takes the piece's depth as a group's size.
 * The lookahead may be empty, and takes about `selection_turns` turns. */
#pragma once

#include "kernels/distribution_kernels.h"

/* Where a percentile lies among the sorted elements of a group. */
struct order_position {
    int64_t rank;
    double fraction; /* of the way to the next rank; NaN if the result is NaN, and then the rank is 0 */
};

/* For a group of `size` elements, of which `nans` are NaN. */
struct order_position position_of_percentile(const struct tc_reduction *, double percent, int64_t size, int64_t nans);

/* Writes the results of the percentile at place `op` for `count` groups, from the keys on either side of each. With no
 * `fractions` there is no need for `next` either. The three inputs need slack. */
void write_percentiles(struct worker *, const struct tc_reduction *, int op, const void *keys, const void *next,
                       const double *fractions, int64_t count, void *results);

int64_t selection_turns(const struct piece *);
/* Writes the dense results of each percentile among the reduction's ops to `results[op]`. They need no slack. */
void select_percentiles(struct worker *, const struct tc_reduction *, const struct piece *, void *const results[],
                        struct lookahead *);
/* Gives each group's element at the percentile or, where that lies between two, the higher one. The values have the
 * piece's type, and need slack. The depth must be at most MAX_STRIP_DEPTH. */
void select_elements(struct worker *, const struct tc_reduction *, const struct piece *, double percent, void *values,
                     struct lookahead *);
