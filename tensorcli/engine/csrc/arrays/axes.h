/* Walking several strided arrays together, and cutting such a walk into cells. Nothing here allocates or jumps.
 *
 * A cursor is one of the quantities that change during a walk: usually a byte offset into an array, sometimes a running
 * index. Each user numbers its cursors with an enum of its own, such as TO and FROM for a copy. */
#pragma once

#include "engine.h"

enum {
    CURSORS = 4,
    MAX_AXES = 2 * TC_MAX_RANK,
};

struct axis {
    int64_t length;
    int64_t stride[CURSORS]; /* what one step along the axis adds to each cursor */
};

/* A box of elements. The struct takes almost 3 KiB, so hot code sets `rank` and the axes in use, and does not zero the
 * rest with an initializer. */
struct axes {
    int rank;
    struct axis axis[MAX_AXES]; /* slowest first */
};

/* Appends an axis as the new fastest, keeping the walk as simple as it can be. An axis of length 1 is dropped. If on
 * every cursor a step along the previous axis equals the whole length of the new one, the two become one axis. */
void push_axis(struct axes *, struct axis);
/* Orders the axes from the largest absolute stride on `cursor` to the smallest, then drops and joins as `push_axis`. */
void sort_axes(struct axes *, int cursor);
/* The fastest axis for place 0, the next for place 1, and so on. Past the slowest, it gives an axis of length 1. */
INLINE struct axis from_the_end(const struct axes *axes, int place) {
    return place < axes->rank ? axes->axis[axes->rank - 1 - place] : (struct axis){.length = 1};
}
/* The product of the lengths. */
int64_t element_count(const struct axes *);
/* Whether the walk is dense on `cursor`: it meets items of `size` bytes in rising order and without gaps. */
bool is_dense(const struct axes *, int cursor, int size);

/* A grid cuts a box into smaller boxes, its cells, which are numbered in C order. */
struct grid {
    struct axes axes;
    int64_t extent[MAX_AXES]; /* a cell's length along each axis; the last cell along an axis may be shorter */
};

/* Sets the extents so that a cell has at most `budget` elements (but at least one), filling the fastest axes first. */
void fill_cells(struct grid *, int64_t budget);
int64_t cell_count(const struct grid *);
/* The number of elements in a cell that is not cut short by the grid's end. */
int64_t cell_size(const struct grid *);
/* Adds the position of the cell's first element to each cursor in `offset`, and writes the cell's box to `clipped`.
 * That has all of the grid's axes, even those along which the cell has length 1. */
void locate_cell(const struct grid *, int64_t cell, int64_t offset[CURSORS], struct axes *clipped);
