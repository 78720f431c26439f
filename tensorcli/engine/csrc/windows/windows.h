/* What pooling and convolution share. A window is the set of input positions that make one result, and each of those
 * positions is a tap. The results are cut into cells (see arrays/axes.h). The input that a cell needs can be staged
 * with its padding in place, so that no kernel has a special case for the edges.
 *
 * Positions count from the start of the whole input, as in `struct tc_window_axis`. Nothing here allocates or jumps. */
#pragma once

#include "arrays/copy.h"
#include "windows_api.h"

enum { RESULT, INPUT }; /* the cursors: byte offsets in the result and in the input */

/* A block's windows, with as few axes as possible. An axis without a window is dropped if its length is 1, and is
 * joined to a neighbour without one if the layouts allow. The arrays below follow the grid's axes. */
struct windowing {
    const struct tc_array *x;
    enum tc_border border;
    /* The lengths are those of the results. A stride on INPUT is the step to the next element, not the next window. */
    struct grid grid;
    struct tc_window_axis window[TC_MAX_RANK];
    int64_t block_length[TC_MAX_RANK]; /* in elements of the input */
};

/* One cell of the results. */
struct window_cell {
    struct axes results;
    int64_t offset;                  /* of its first result, in bytes */
    int64_t first_taps[TC_MAX_RANK]; /* where that result's window starts along each axis */
};

/* Evenly spaced input positions along one axis. */
struct span {
    int64_t first;
    int64_t count;
    int64_t step;
};

/* How many input positions lie from a window's first tap through its last. */
INLINE int64_t reach(const struct tc_window_axis *window) { return (window->kernel - 1) * window->dilation + 1; }

/* The same for `results` consecutive windows together. */
INLINE int64_t footprint(const struct tc_window_axis *window, int64_t results) {
    return (results - 1) * window->stride + reach(window);
}

/* A plain axis has no window: each result reads just the input at its own position. */
INLINE struct tc_window_axis plain_window(int64_t length) {
    return (struct tc_window_axis){
        .kernel = 1,
        .stride = 1,
        .dilation = 1,
        .input_length = length,
        .counted_end = length,
    };
}
INLINE bool is_plain(const struct tc_window_axis *window, int64_t results, int64_t block_length) {
    return window->kernel == 1 && window->stride == 1 && window->first_tap == window->block_start &&
           results == block_length;
}

enum { NO_AXIS = -1 };

/* The slowest axis that has more than one tap, or NO_AXIS. */
INLINE int first_windowed_axis(const struct windowing *windowing) {
    for (int i = 0; i < windowing->grid.axes.rank; i++) {
        if (windowing->window[i].kernel > 1) return i;
    }
    return NO_AXIS;
}

/* How many axes have more than one tap. */
INLINE int windowed_axis_count(const struct windowing *windowing) {
    int count = 0;
    for (int i = 0; i < windowing->grid.axes.rank; i++) count += windowing->window[i].kernel > 1 ? 1 : 0;
    return count;
}

/* Sets everything but the grid's extents. It leaves out `skipped_axis`, which may be NO_AXIS, and returns how many of
 * the windowing's axes lie before that one. */
int set_up_windowing(struct windowing *, const struct tc_windows *, const struct tc_array *to, const struct tc_array *x,
                     int skipped_axis);
/* Sets the extents, so that a cell needs about `budget` bytes if each input position takes `bytes_per_position`. */
void cut_windows(struct windowing *, int64_t budget, int64_t bytes_per_position);
/* Sets the extents so that a cell has as many results as it can from at most `positions` of the input. Those must be
 * enough for one window. */
void fill_windows(struct windowing *, int64_t positions);
/* Describes the cell of that number. */
void locate_windows(const struct windowing *, int64_t number, struct window_cell *);

/* Those taps of the window at `first` that lie in [start, end). */
struct span taps_within(const struct tc_window_axis *, int64_t first, int64_t start, int64_t end);
/* Adds a faster axis to a list of `count` offsets, by replacing each with `steps` offsets that are `stride` apart. The
 * list must have room for them all. Returns the new count. */
int64_t spread_offsets(int64_t *offsets, int64_t count, int64_t steps, int64_t stride);

/* Turns the cell's `results` into the box of the block that it reads, and returns that box's offset in the input. */
int64_t clip_to_input(const struct windowing *, struct window_cell *);

/* Copies the box that has one span along each axis to `to`, keeping the input's type and byte order. Positions outside
 * the input follow the border; for TC_CONSTANT they take the element at `constant`. `extra` is one more axis to copy,
 * such as the channels, with its strides on TO and FROM, and `input_offset` is where it starts. Offsets and strides
 * are in bytes. */
void stage_windows(const struct windowing *, int64_t input_offset, const struct span spans[], struct axis extra,
                   const void *constant, char *to, const int64_t to_strides[]);
