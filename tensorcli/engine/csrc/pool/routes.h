/* The five routes, or ways to pool one cell of results. A job picks one, but lines and stages may decline a cell,
 * which then goes by passes. The functions that take a worker can jump out of the task. */
#pragma once

#include "reduce/reducer.h"
#include "windows/windows.h"

enum pooling_route { BY_PASSES, BY_LINES, BY_STAGES, BY_SWEEP, BY_BOXES };

struct pooling {
    struct reducer reducer; /* of one op, with one statistic, and a count if it skips NaNs */
    struct windowing windowing;
    const struct tc_array *to; /* the results; NULL makes `pool_by_lines` give an accumulator */
    enum pooling_route route;
};

/* What a route did with a cell. An accumulator lies in the arena and has a group for each result, in C order. */
enum pooled { POOLED_INTO_ACCUMULATOR, POOLED_INTO_RESULTS, NOT_POOLED };

INLINE enum tc_op pooled_op(const struct pooling *job) { return job->reducer.reduction->ops[0]; }

/* How many taps of the window at `first` count towards a mean's divisor. */
INLINE int64_t counted_taps(const struct tc_window_axis *window, int64_t first) {
    return taps_within(window, first, window->counted_start, window->counted_end).count;
}
/* Writes the same for `count` windows that start `step` apart. */
void count_taps_along(double *taps, const struct tc_window_axis *, int64_t first, int64_t step, int64_t count);

/* The part of each row that a cell's windows need along the last axis. It is clipped to the block, but is at least
 * `fewest` elements wide, as the block must be. */
struct row_part {
    int64_t start; /* within the block */
    int64_t width;
    int64_t needed; /* how many positions the windows cover, padding included */
    int64_t lead;   /* the part's place among those; at least -fewest */
};
struct row_part part_to_read(const struct windowing *, const struct window_cell *, int64_t fewest);

/* Writes a cell's results from their accumulator. */
void finalize_cell(struct worker *, const struct pooling *, const struct window_cell *, const struct accumulator *);

/* ---- passes.c: for any job ---- */

/* Always pools into an accumulator, which it allocates. */
void pool_by_passes(struct worker *, const struct pooling *, const struct window_cell *, struct accumulator *out);

/* ---- sweep.c: for windows that are long on their slowest axis ---- */

bool suits_sweep(const struct pooling *);
/* The next two are for a job that suits a sweep. The first sets the extents, and the second writes a cell's results. */
void cut_sweeps(struct pooling *);
void pool_by_sweep(struct worker *, const struct pooling *, const struct window_cell *);

/* ---- boxes.c: for sums and means over large windows along the last two axes ---- */

bool suits_boxes(const struct pooling *);
/* The next two are for a job that suits boxes. The first sets the extents, and the second writes a cell's results. */
void cut_boxes(struct pooling *);
void pool_by_boxes(struct worker *, const struct pooling *, const struct window_cell *);

/* ---- lines.c: for small windows over long dense rows ---- */

bool suits_lines(const struct pooling *);
/* For a job that suits lines. It writes the results itself where it can, and otherwise allocates `out`. It declines a
 * cell whose sums need more range than float64 has, or whose statistic needs more than the fold's own lanes. */
enum pooled pool_by_lines(struct worker *, const struct pooling *, const struct window_cell *, struct accumulator *out);
/* Whether the op is max or min, and its fold's lanes already have the results' type. */
bool lanes_are_results(const struct pooling *);
/* Whether `pool_by_lines` can write this cell's results itself. */
bool lines_write_results(const struct pooling *, const struct window_cell *);

/* ---- stages.c: for max and min over windows that have too many rows for lines ---- */

bool suits_stages(const struct pooling *);
/* For a job that suits stages. It either writes the results or declines the cell. */
enum pooled pool_by_stages(struct worker *, const struct pooling *, const struct window_cell *);
