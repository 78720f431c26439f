/* The steps of a matrix product's task, for the routes that are built on it. The top of product.c has the words. The
 * functions that take a worker can jump out of the task. */
#pragma once

#include "routes.h"

/* ---- Tasks ---- */

/* What one task computes: a cell, for some of one channel group's output channels. */
struct share {
    struct window_cell cell;
    int64_t first_input; /* the channel group's first input channel */
    int64_t first_channel;
    int64_t end_channel;
};

/* Cuts the output channels too, if the cells make too few tasks, and returns the number of tasks. That changes no sum,
 * so it may depend on the number of threads. */
int64_t share_out_channels(struct convolving *, int64_t wanted_tasks);
/* Tasks are numbered by cell, then by channel group, then by the part of that group's output channels. */
void locate_share(const struct convolving *, int64_t task, struct share *);
/* A `task_function` of a `struct convolving`. */
void product_task(const void *job, int64_t task, struct worker *);

/* ---- The input ---- */

/* How a cell's input is staged. Pitches count elements. */
struct layout {
    struct span spans[TC_MAX_RANK];
    int64_t pitch[TC_MAX_RANK];
    int64_t channel_pitch;
    int64_t elements; /* in all */
};

/* The axes keep the order that they have in the input, and `channel_place` of them are slower than the channels. */
void lay_out_input(const struct convolving *, const struct window_cell *, int64_t channels, int channel_place,
                   struct layout *);
/* Returns the input in the arithmetic's type. */
const char *stage_input(struct worker *, const struct convolving *, const struct layout *, int64_t first_channel,
                        int64_t channels);

/* ---- Panels ---- */

/* The output channels that are being computed, and the memory to pack their weights in. */
struct panel {
    int64_t first_channel;
    int64_t channels;
    int64_t row_bytes; /* one value for each channel, rounded up to whole vectors */
    int64_t max_taps;  /* that `weights` has room for */
    char *weights;     /* a row for each tap */
    char *bias;        /* one row */
};

/* Of the widest panel. */
INLINE int64_t panel_row_bytes(void) { return kernels->panel_vectors * kernels->vector_bytes; }
/* How many of a sum's `depth` terms to take at a time. */
int64_t taps_per_panel(int64_t depth);
/* Gives the panel as many of these channels as it can take. */
void place_panel(const struct convolving *, int64_t first_channel, int64_t end_channel, struct panel *);
/* Transposes the weights of `taps` taps into the panel. Lanes past its channels keep what they held. */
void pack_weights(const struct convolving *, const struct panel *, int64_t first_tap, int64_t taps);
void pack_bias(const struct convolving *, const struct panel *);
/* The sums have one of the panel's rows for each of `positions`, in C order. That box starts where the cell does, and
 * may reach further. */
void write_panel_sums(struct worker *, const struct convolving *, const struct window_cell *, const struct panel *,
                      const struct axes *positions, const void *sums);
