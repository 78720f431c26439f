/* The routes of a convolution, and what they share. If a channel group has many output channels, vectors run across
 * those and each input value is broadcast: that is a matrix product, which Winograd's method shortens for 3 x 3
 * windows. If it has few, vectors run along the input and each weight is broadcast: that is a stencil. A filter has one
 * channel, and two more routes: a stencil for each factor of a separable kernel, and Fourier transforms for a large
 * kernel. */
#pragma once

#include "kernels/window_kernels.h"
#include "windows/windows.h"

/* The arithmetic of a call. */
struct convolution {
    enum tc_type type; /* TC_F32 or TC_F64, for the weights, the bias and the sums */
    int64_t channel_groups;
    const char *weights; /* dense */
    const char *bias;    /* dense, or NULL */
    bool is_separable;   /* the weights are the `factors` of `struct tc_windows` */
    bool refuse_overflow;
    bool skips_zeros; /* as in `struct tc_call` */
};

struct convolving {
    struct convolution convolution;
    struct windowing windowing; /* of every axis but the channels */
    const struct tc_array *to;
    struct axis in_channels;  /* of one channel group, with the stride on INPUT */
    struct axis out_channels; /* of one channel group, with the stride on RESULT */
    int channel_place;        /* how many of the windowing's axes are slower than the channels in the input */
    int64_t taps;             /* in one window of one channel */
    int64_t size;             /* of a value of the arithmetic's type, in bytes */
    /* Each output channel reads just its own input channel, and the channels come last. They then all count as one
     * channel group, and each lane of a product's vector has its own input value. */
    bool is_lanewise;
    /* A task computes one cell for this many output channels: whole channel groups in a stencil, and part of one in a
     * product. */
    int64_t channels_per_task;
    int64_t tasks_per_cell; /* in a product */
};

/* Each cuts the job into tasks, runs them, and returns a tc_status. */
int convolve_by_product(struct convolving *, int threads);
int convolve_by_winograd(struct convolving *, int threads);
int convolve_by_stencil(struct convolving *, int threads);
int convolve_separably(struct convolving *, int threads);
int convolve_by_transforms(struct convolving *, int64_t length, int threads);

/* For a job that suits a product: whether Winograd's method applies, and would be quicker. */
bool suits_winograd(const struct convolving *);
/* The length of transform that would do the job soonest, or 0 if a stencil would. It changes the grid's extents. */
int64_t transform_length(struct convolving *);

/* Returns `count` staged input elements in native byte order and the arithmetic's type. Can jump out of the task. */
const char *in_arithmetic_type(struct worker *, const struct convolving *, void *staged, int64_t count);
/* Writes a box of sums to the results at `offset`. The box has the sums' byte strides on FROM and the results' on TO,
 * and means nothing afterwards. Can jump out of the task, with TC_OVERFLOW if a sum does not fit. */
void write_sums(struct worker *, const struct convolving *, int64_t offset, struct axes *box, const void *sums);

/* The weights of one output channel. */
INLINE const char *weights_of(const struct convolving *job, int64_t channel) {
    return job->convolution.weights + channel * job->in_channels.length * job->taps * job->size;
}

/* The offset is in bytes. */
INLINE bool is_zero_weight(const struct convolving *job, int64_t offset) {
    const char *weight = job->convolution.weights + offset;
    if (job->convolution.type == TC_F32) return *(const float *)weight == 0;
    return *(const double *)weight == 0;
}

/* Rounds a distance between rows or planes up to an odd number of cache lines. Rows that lie a power of two apart would
 * compete for the same few places in the cache. Both distances count values of the arithmetic's type. */
INLINE int64_t odd_cache_lines(const struct convolving *job, int64_t distance) {
    int64_t per_cache_line = WIDEST_VECTOR / job->size;
    return (ceil_div(distance, per_cache_line) | 1) * per_cache_line;
}
