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

/* Whether every tap of every window counts in an average. */
bool has_whole_windows(const struct windowing *, const struct window_cell *);

/* Works for any job. */
void pool_by_passes(struct worker *, const struct pooling *, const struct window_cell *, struct state *out);

/* Quicker, for small windows over long dense rows. It may write the results themselves, and then returns false. */
bool suits_lines(const struct pooling *);
bool pool_by_lines(struct worker *, const struct pooling *, const struct window_cell *, struct state *out);
