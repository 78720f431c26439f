/* The ways to pool a cell of results. */
#pragma once

#include "reduce/reducer.h"
#include "windows/windows.h"

struct pooling {
    struct reducer reducer;
    struct windowing windowing;
    const struct tc_array *to; /* NULL if only accumulators are wanted */
    enum { BY_PASSES, BY_LINES, BY_STAGES } route;
};

/* How many taps of the window at `first` count in an average. */
INLINE int64_t counted_taps(const struct tc_window_axis *window, int64_t first) {
    return taps_within(window, first, window->counted_start, window->counted_end).count;
}

/* The same for `count` windows that start `step` apart. */
void count_taps_along(double *taps, const struct tc_window_axis *, int64_t first, int64_t step, int64_t count);

/* Works for any job. */
void pool_by_passes(struct worker *, const struct pooling *, const struct window_cell *, struct accumulator *out);

/* Quicker, for small windows over long dense rows. It may write the results themselves, or give up. */
enum pooled { POOLED_INTO_ACCUMULATOR, POOLED_INTO_RESULTS, NOT_POOLED };
bool suits_lines(const struct pooling *);
enum pooled pool_by_lines(struct worker *, const struct pooling *, const struct window_cell *, struct accumulator *out);
/* Whether the lines' extremes are of the results' type, and whether a cell's lines can write the results themselves. */
bool copies_extremes(const struct pooling *);
bool lines_write_results(const struct pooling *, const struct window_cell *);

/* For extremes whose windows have too many rows for lines. */
bool suits_stages(const struct pooling *);
enum pooled pool_by_stages(struct worker *, const struct pooling *, const struct window_cell *);
