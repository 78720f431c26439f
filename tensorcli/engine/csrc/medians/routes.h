/* The four routes to the medians of a region. A job picks one, but only selection takes every region, and the others
 * leave it those that they decline. The functions that take a worker can jump out of the task. */
#pragma once

#include "kernels/window_kernels.h"
#include "windows/windows.h"

enum median_route { BY_SELECTION, BY_NETWORK, BY_COUNTS, BY_RANKS };

struct medians {
    const struct tc_reduction *reduction;
    bool is_filter; /* as in `struct tc_windows` */
    bool skip_nan;  /* the reduction asks for it, and the data can hold a NaN */
    struct windowing windowing;
    const struct tc_array *to;
    enum median_route route;
};

/* Results whose windows all have the same taps, and all of those in memory. It has the windowing's axes. */
struct region {
    const char *values; /* the first tap of the first window, in the input's type */
    bool swapped;
    int64_t offset; /* of the first result, in bytes */
    /* As in the windowing's grid, a stride on INPUT is the step to the next element, and not to the next window. */
    struct axes results;
    int64_t taps[TC_MAX_RANK];
};

/* ---- regions.c ---- */

int64_t taps_per_window(const struct region *);
/* For windows with a stride and a dilation of 1. Copies all that they cover into the arena as `type`, densely, and
 * gives the pitch along each axis, in elements. A vector of zeros follows. Returns the copy, and sets `count`. */
char *copy_region(struct worker *, const struct medians *, const struct region *, enum tc_type type, int64_t pitches[],
                  int64_t *count);
/* The place of a window's own cell among its taps along one axis. */
INLINE int64_t center_tap(int64_t taps) { return taps / 2; }

/* ---- selection.c: gathers each window, and selects from it ---- */

void medians_by_selection(struct worker *, const struct medians *, const struct region *);

/* The other routes take only regions of whole windows, with a stride and a dilation of 1. */

/* ---- networks.c: for the commonest small windows ---- */

bool suits_network(const struct medians *);
/* Returns false if the region holds a NaN, and may then have written wrong results. */
bool medians_by_network(struct worker *, const struct medians *, const struct region *);

/* ---- counts.c: for larger windows of two axes over bytes ---- */

bool suits_counts(const struct medians *);
void medians_by_counts(struct worker *, const struct medians *, const struct region *);

/* ---- ranks.c: for any large windows ---- */

bool suits_ranks(const struct medians *);
/* How many input positions a cell should have. */
int64_t positions_for_ranks(const struct medians *);
void medians_by_ranks(struct worker *, const struct medians *, const struct region *);
