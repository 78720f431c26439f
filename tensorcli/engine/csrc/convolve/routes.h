/* Convolution, by one of two paths. With many output channels in a channel group, vectors run across those channels and
 * each input value is broadcast (a matrix product). With few, vectors run along the input (a stencil). */
#pragma once

#include "kernels/kernels.h"
#include "windows/windows.h"

/* The weights and the bias are dense and of the arithmetic's type. */
struct convolution {
    enum tc_type type;
    int64_t channel_groups;
    const char *weights, *bias;
    bool refuse_overflow, skips_zeros;
};

struct convolving {
    struct convolution convolution;
    struct windowing windowing;
    const struct tc_array *to;
    struct axis in_channels, out_channels; /* of one channel group, with their stride on their own cursor */
    int channel_place;                     /* among the windowing's axes, in the input's storage */
    int64_t taps, size;
    /* Depthwise with the channels last: all channels count as one channel group, in which each uses only its own input.
     */
    bool is_lanewise;
    /* A task is one cell, for `channels_per_task` output channels: whole channel groups, or part of one. */
    int64_t channels_per_task, tasks_per_cell;
};

int convolve_by_product(struct convolving *, int threads);
int convolve_by_stencil(struct convolving *, int threads);

/* Makes staged input native and of the arithmetic's type. */
const char *prepared(struct worker *, const struct convolving *, void *staged, int64_t count);
/* Writes sums whose place in `sums` is on cursor FROM of `box`, in bytes. */
void write_sums(struct worker *, const struct convolving *, int64_t offset, struct axes *box, const void *sums);

INLINE const char *weights_of(const struct convolving *job, int64_t channel) {
    return job->convolution.weights + channel * job->in_channels.length * job->taps * job->size;
}
