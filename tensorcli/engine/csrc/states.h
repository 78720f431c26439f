/* Packed states, which outlive a task or a call, and the ways in and out of them. */
#pragma once

#include "reducer.h"

enum { MAX_GROUPS = 2048 }; /* at a time, so that their state stays in the first-level cache */

/* Where finished groups go: into a packed state, or as results. */
struct destination {
    const struct reducer *reducer;
    int64_t groups;
    void *state;
    const struct tc_array *results; /* dense */
};

void deliver(struct worker *, const struct destination *, const struct state *, int64_t first, int64_t count);
/* Copies groups out of a packed state that has the destination's shape. */
void load_state(const struct destination *shape, const void *packed, int64_t first, int64_t count,
                const struct state *);
int merge_packed(const struct destination *, const void *const *states, int64_t count, int threads);
int deliver_empty_groups(const struct destination *, int threads);
