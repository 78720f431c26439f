/* What pooling and convolution share: cutting the results into cells, and laying out the input that a cell needs with
 * its padding in place, so that no kernel has an edge case. */
#pragma once

#include "arrays/copy.h"

enum { RESULT, INPUT }; /* cursors */

/* Neighbouring axes without a window are joined where they can be. */
struct windowing {
    const struct tc_array *x;
    enum tc_border border;
    struct grid grid; /* over the results */
    struct tc_window_axis window[TC_MAX_RANK];
    int64_t block_length[TC_MAX_RANK];
};

struct window_cell {
    struct axes results;
    int64_t offset; /* of its first result */
    int64_t first_taps[TC_MAX_RANK];
};

/* Input positions along one axis. */
struct span {
    int64_t first, count, step;
};

INLINE int64_t reach(const struct tc_window_axis *window) { return (window->kernel - 1) * window->dilation + 1; }

/* How many input positions lie from the first tap of `results` windows through their last. */
INLINE int64_t footprint(const struct tc_window_axis *window, int64_t results) {
    return (results - 1) * window->stride + reach(window);
}

/* An axis without a window. */
INLINE struct tc_window_axis plain_window(int64_t length) {
    return (struct tc_window_axis){1, 1, 1, 0, 0, length, 0, length};
}
INLINE bool is_plain(const struct tc_window_axis *window, int64_t results, int64_t block_length) {
    return window->kernel == 1 && window->stride == 1 && window->first_tap == window->block_start &&
           results == block_length;
}

/* Leaves out `skipped_axis` (-1 for none), and returns how many of the remaining axes lie before it. */
int set_up_windowing(struct windowing *, const struct tc_windows *, const struct tc_array *to, const struct tc_array *x,
                     int skipped_axis);
/* Makes cells that each need about `budget` bytes of input, when an input position takes `bytes_per_position`. */
void cut_windows(struct windowing *, int64_t budget, int64_t bytes_per_position);
void locate_windows(const struct windowing *, int64_t number, struct window_cell *);

/* Those taps of the window at `first` that lie in [start, end). */
struct span taps_within(const struct tc_window_axis *, int64_t first, int64_t start, int64_t end);
/* Replaces each of `count` offsets with `steps` of them, `stride` apart. */
void spread_offsets(int64_t *offsets, int64_t *count, int64_t steps, int64_t stride);

/* Copies the spans' elements, in the input's own type and byte order, to `to` with the given strides. Positions outside
 * the input follow the border, or take `constant`. `extra` is one more axis of the copy, such as the channels. */
void stage_windows(const struct windowing *, int64_t input_offset, const struct span spans[], struct axis extra,
                   const void *constant, char *to, const int64_t to_strides[]);
