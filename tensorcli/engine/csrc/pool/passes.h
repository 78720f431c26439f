/* The steps of pooling by passes, for the routes that are built on them. The top of passes.c has the method. The
 * functions that take a worker can jump out of the task. */
#pragma once

#include "routes.h"

/* One axis's windows over a sequence of items, which are elements in the first pass and accumulators afterwards. */
struct pass {
    int64_t kernel;
    int64_t stride;   /* in steps */
    int64_t dilation; /* in steps */
    int64_t inner;    /* the items in one step along the axis */
    int64_t count;    /* the items in the whole sequence */
};

struct cell_plan {
    struct span spans[TC_MAX_RANK];  /* the input positions that are laid out along each axis */
    struct pass passes[TC_MAX_RANK]; /* for each axis, still without its `count` */
    int64_t elements;                /* in the spans' box */
    int first_axis;                  /* the slowest with more than one tap, or the rank if there is none */
    struct axes results;             /* the copy that picks the real results out of the last pass's output */
};

void plan_cell(const struct windowing *, const struct window_cell *, struct cell_plan *);

/* The first pass. It pools the input along `axis`, or with NO_AXIS makes an accumulator of each element. */
void measure_cell(struct worker *, const struct pooling *, const struct cell_plan *, int axis,
                  const struct accumulator *out);
/* The other passes, after a first along `measured_axis` that has filled the first of the two accumulators. Overwrites
 * both, and returns the one that holds the results. */
const struct accumulator *combine_cell(struct worker *, const struct reducer *, const struct cell_plan *,
                                       int measured_axis, const struct accumulator accumulators[2]);
