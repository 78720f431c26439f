/* Moving groups into and out of packed accumulators (see reducer.h), and into results. */
#pragma once

#include "reducer.h"

/* How many groups a task works on at a time, so that their accumulator stays in the first-level cache. */
enum { MAX_GROUPS = 2048 };

/* Where groups go once a call has no more to add to them. */
struct destination {
    const struct reducer *reducer;
    int64_t groups;                 /* in all */
    const struct tc_labels *labels; /* NULL, or those that have equal shares of the groups */
    void *accumulator;              /* a packed one, or NULL to finalize the groups into `results` */
    const struct tc_array *results; /* a dense array for each op */
};

/* Writes the accumulator's `count` groups as the destination's groups from `first` on. Can jump out of the task. */
void write_groups(struct worker *, const struct destination *, const struct accumulator *, int64_t first,
                  int64_t count);
/* Copies `count` groups, from `first` on, out of a packed accumulator that has the reducer and the groups of `shape`.
 */
void load_accumulator(const struct destination *shape, const void *packed, int64_t first, int64_t count,
                      const struct accumulator *);

/* Gives so many groups the statistics of no elements. Can jump out of the task. */
void measure_nothing(struct worker *, const struct reducer *, int64_t groups, const struct accumulator *out);

/* The last two run tasks of their own, and return a tc_status. */

/* Combines `count` packed accumulators, at least one, in order, and writes all the groups. */
int combine_packed(const struct destination *, const void *const *accumulators, int64_t count, int threads);
/* Writes all the groups with the statistics of no elements. */
int write_empty_groups(const struct destination *, int threads);
