/* Prefetching that a kernel spreads over its work, so that memory delivers the next input while it computes. */
#pragma once

#include "engine.h"

/* Memory to prefetch a little at a time: evenly spaced runs of bytes. */
struct lookahead {
    const char *run; /* the current one */
    int64_t done;    /* bytes of it that have been prefetched */
    int64_t run_bytes;
    int64_t runs;           /* how many are left, with the current one */
    int64_t stride;         /* from one run to the next */
    int64_t lines_per_turn; /* cache lines */
};

/* Prefetches one turn's cache lines. */
INLINE void look_ahead(struct lookahead *ahead) {
    enum { FOR_READING = 0, INTO_SECOND_LEVEL_CACHE = 2 };
    for (int64_t line = 0; line < ahead->lines_per_turn && ahead->runs; line++) {
        __builtin_prefetch((const void *)((uintptr_t)ahead->run + ahead->done), FOR_READING, INTO_SECOND_LEVEL_CACHE);
        ahead->done += WIDEST_VECTOR;
        /* A run may start anywhere in a cache line, and so reach into one more. */
        if (ahead->done < ahead->run_bytes + (WIDEST_VECTOR - 1)) continue;
        ahead->done = 0;
        ahead->runs--;
        ahead->run = (const char *)((uintptr_t)ahead->run + ahead->stride);
    }
}
