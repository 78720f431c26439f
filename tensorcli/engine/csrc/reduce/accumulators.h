/* Packed accumulators, which outlive a task or a call, and the ways in and out of them. */
#pragma once

#include "reducer.h"

enum { MAX_GROUPS = 2048 }; /* at a time, so that their accumulator stays in the first-level cache */

/* Where finalized groups go: into a packed accumulator, or as results. */
struct destination {
    const struct reducer *reducer;
    int64_t groups;
    void *accumulator;
    const struct tc_array *results; /* dense */
};

void write_groups(struct worker *, const struct destination *, const struct accumulator *, int64_t first,
                  int64_t count);
/* Copies groups out of a packed accumulator that has the destination's shape. */
void load_accumulator(const struct destination *shape, const void *packed, int64_t first, int64_t count,
                      const struct accumulator *);
int combine_packed(const struct destination *, const void *const *accumulators, int64_t count, int threads);
int write_empty_groups(const struct destination *, int threads);
