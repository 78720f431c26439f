/* The steps of a stencil's task, for the routes that are built on it. The top of stencil.c has the words. The functions
 * that take a worker can jump out of the task. */
#pragma once

#include "routes.h"

/* How a cell's input is laid out: by channel, then by phase, then along the axes. Pitches count elements. */
struct planes {
    int64_t phases[TC_MAX_RANK];      /* how many each axis has */
    int64_t lengths[TC_MAX_RANK];     /* a plane's shape */
    int64_t pitch[TC_MAX_RANK];       /* of a step along each axis, within a plane */
    int64_t plane_pitch;              /* from one plane to the next */
    int64_t phase_pitch[TC_MAX_RANK]; /* from one phase of each axis to the next */
    int64_t channel_pitch;
};

void lay_out_planes(const struct convolving *, const struct window_cell *, struct planes *);
/* Returns the planes of `channels` input channels, in the arithmetic's type. */
const char *stage_planes(struct worker *, const struct convolving *, const struct window_cell *, const struct planes *,
                         int64_t first_channel, int64_t channels);

/* Sets the stencil's chains and patches for a box of `results`, which has the planes' byte strides on FROM and the
 * results' on TO. Returns 0 if the sums can go straight to the results. Otherwise they are laid out like a plane, and
 * it returns the bytes that one channel's sums need. */
int64_t plan_stencil(struct worker *, const struct convolving *, const struct planes *, const struct axes *results,
                     struct stencil *);

/* `lookahead_over` a task's input. The plan is empty if there is no such task. */
struct lookahead plan_lookahead(const struct convolving *, int64_t task, int64_t turns);

/* A `task_function` of a `struct convolving`. With one channel, a task's number is that of its cell. */
void stencil_task(const void *job, int64_t task, struct worker *);
