/* Prefetching that a kernel spreads over its work, so that memory delivers the next input while it computes. */
#pragma once

#include "arrays/axes.h"

/* Memory to prefetch a little at a time: evenly spaced runs of bytes. */
struct lookahead {
    const char *run; /* the current one */
    int64_t done;    /* bytes of it that have been prefetched */
    int64_t run_bytes;
    int64_t runs;           /* how many are left, with the current one */
    int64_t stride;         /* from one run to the next */
    int64_t lines_per_turn; /* cache lines */
};

/* Plans to prefetch a box of items of `size` bytes in equal turns, as far as its two fastest axes cover it. The plan is
 * empty if it has no dense runs. The box must have strides on `cursor` only, and is sorted by those. */
INLINE struct lookahead lookahead_over(struct axes *box, int cursor, const char *start, int64_t size, int64_t turns) {
    sort_axes(box, cursor);
    struct axis run = from_the_end(box, 0);
    struct axis runs = from_the_end(box, 1);
    if (element_count(box) == 0 || run.stride[cursor] != size) return (struct lookahead){0};
    /* A run that is not aligned touches one more cache line. */
    int64_t cache_lines = runs.length * (ceil_div(run.length * size, WIDEST_VECTOR) + 1);
    return (struct lookahead){
        .run = start,
        .run_bytes = run.length * size,
        .runs = runs.length,
        .stride = runs.stride[cursor],
        .lines_per_turn = ceil_div(cache_lines, turns),
    };
}

/* Prefetches one turn's cache lines. */
INLINE void look_ahead(struct lookahead *ahead) {
    enum { FOR_READING = 0, INTO_SECOND_LEVEL_CACHE = 2 };
    /* A run may start anywhere in a cache line, and so reach into one more. */
    int64_t run_end = ahead->run_bytes + (WIDEST_VECTOR - 1);
    for (int64_t left = ahead->lines_per_turn * WIDEST_VECTOR; left > 0 && ahead->runs > 0;) {
        uintptr_t run = (uintptr_t)ahead->run;
        int64_t done = ahead->done;
        for (int64_t end = min_i64(done + left, run_end); done < end; done += WIDEST_VECTOR) {
            __builtin_prefetch((const void *)(run + done), FOR_READING, INTO_SECOND_LEVEL_CACHE);
        }
        left -= done - ahead->done;
        ahead->done = done;
        if (done < run_end) return;
        ahead->done = 0;
        ahead->runs--;
        ahead->run = (const char *)(run + ahead->stride);
    }
}
