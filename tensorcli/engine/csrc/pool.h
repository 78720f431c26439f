/* The two ways to pool a cell of results into states. */
#pragma once

#include "reducer.h"
#include "windows.h"

struct pooling {
    struct reducer reducer;
    struct windowing windowing;
    const struct tc_array *to;
    bool is_by_lines;
};

/* How many taps of the window at `first` count in an average. */
INLINE int64_t counted_taps(const struct tc_window_axis *window, int64_t first) {
    return taps_within(window, first, window->counted_start, window->counted_end).count;
}

/* Works for any job. */
void pool_by_passes(struct worker *, const struct pooling *, const struct window_cell *, struct state *out);

/* Quicker, for small windows over long dense rows. It may write the results themselves, or give up. */
enum pooled { POOLED_INTO_STATE, POOLED_INTO_RESULTS, NOT_POOLED };
bool suits_lines(const struct pooling *);
enum pooled pool_by_lines(struct worker *, const struct pooling *, const struct window_cell *, struct state *out);
