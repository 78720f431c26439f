/* Walking several strided arrays together. */
#pragma once

#include "engine.h"

enum { CURSORS = 4, MAX_AXES = 2 * TC_MAX_RANK };

/* One step along an axis moves each cursor (an offset into an array, or a running index) by its stride. */
struct axis {
    int64_t length, stride[CURSORS];
};

struct axes {
    int rank;
    struct axis axis[MAX_AXES]; /* slowest first */
};

/* Appends a faster axis. One of length 1 is dropped, and one that continues the last on every cursor joins it. */
void push_axis(struct axes *, struct axis);
/* Orders the axes by falling stride on `cursor`, joining those that then continue each other. */
void sort_axes(struct axes *, int cursor);
/* The fastest axis is at place 0; past the slowest, each has length 1. */
INLINE struct axis from_the_end(const struct axes *axes, int place) {
    return place < axes->rank ? axes->axis[axes->rank - 1 - place] : (struct axis){.length = 1};
}
int64_t element_count(const struct axes *);
/* Whether `cursor` walks items of `size` bytes that follow each other without gaps. */
bool is_dense(const struct axes *, int cursor, int size);

/* A grid cuts axes into cells of one extent per axis, numbered in C order. */
struct grid {
    struct axes axes;
    int64_t extent[MAX_AXES];
};

/* Chooses cells of at most `budget` elements, as long as they can be along the fastest axes. */
void fill_cells(struct grid *, int64_t budget);
int64_t cell_count(const struct grid *);
int64_t cell_size(const struct grid *);
/* Adds the cell's position to `offset`, and gives its axes, clipped at the grid's end and none of them dropped. */
void locate_cell(const struct grid *, int64_t cell, int64_t offset[CURSORS], struct axes *clipped);
