/* Convolves one block: chooses the arithmetic's type, brings the weights into it, and picks a route (see routes.h). */
#include "convolve.h"

#include "arithmetic.h"
#include "routes.h"

const char *in_arithmetic_type(struct worker *worker, const struct convolving *job, void *staged, int64_t count) {
    struct tc_array stored = *job->windowing.x;
    stored.data = staged;
    struct axes axes;
    axes.rank = 1;
    axes.axis[0] = (struct axis){.length = count, .stride = {[FROM] = SIZE_OF(stored.type)}};
    return densify(worker, &stored, 0, &axes, FROM, job->convolution.type);
}

void write_sums(struct worker *worker, const struct convolving *job, int64_t offset, struct axes *box,
                const void *sums) {
    enum tc_type type = job->convolution.type;
    if (job->to->type == type) {
        copy_box(address(job->to, offset), sums, box, job->size);
        return;
    }
    /* Converting needs dense values. Gathering them in the results' own order often lets it write them in place. */
    int mark = arena_mark(worker);
    struct tc_array computed = {.data = (char *)sums, .type = type};
    sort_axes(box, TO);
    const void *values = densify(worker, &computed, 0, box, FROM, type);
    write_dense(worker, job->to, offset, box, TO, values, type, job->convolution.refuse_overflow);
    arena_release(worker, mark);
}

/* Whether one value for each channel fills at least three quarters of a vector. */
static bool fills_vector(const struct convolving *job, int64_t channels) {
    return 4 * channels * job->size >= 3 * kernels->vector_bytes;
}

static int convolve(const struct tc_call *call, const struct convolution *convolution, int threads) {
    enum { DEEP_SUM = 16 }; /* terms */
    const struct tc_array *x = call->arrays;
    const struct tc_array *to = results_of(call);
    int axis = call->channel_axis;
    int64_t channel_groups = convolution->channel_groups;
    struct convolving job = {
        .convolution = *convolution,
        .to = to,
        .in_channels = {.length = x->shape[axis] / channel_groups, .stride = {[INPUT] = x->strides[axis]}},
        .out_channels = {.length = to->shape[axis] / channel_groups, .stride = {[RESULT] = to->strides[axis]}},
        .taps = 1,
        .size = SIZE_OF(convolution->type),
    };
    job.channel_place = set_up_windowing(&job.windowing, call->windows, to, x, axis);
    for (int i = 0; i < job.windowing.grid.axes.rank; i++) job.taps *= job.windowing.window[i].kernel;

    bool is_channels_last = job.channel_place == job.windowing.grid.axes.rank;
    bool is_depthwise = x->shape[axis] == channel_groups && to->shape[axis] == channel_groups;
    if (is_channels_last && is_depthwise && fills_vector(&job, channel_groups)) {
        job.is_lanewise = true;
        job.out_channels.length = channel_groups;
        job.convolution.channel_groups = 1;
    }
    /* A product's sums come out with the channels last. Transposing them pays only if each took enough work. */
    bool repays_product = is_channels_last || job.in_channels.length * job.taps >= DEEP_SUM;
    if (repays_product && fills_vector(&job, job.out_channels.length)) return convolve_by_product(&job, threads);
    return convolve_by_stencil(&job, threads);
}

int run_convolve(const struct tc_call *call, int threads) {
    struct convolution convolution = {
        .channel_groups = call->channel_groups,
        .refuse_overflow = call->refuse_overflow,
        .skips_zeros = call->skips_zeros,
    };
    int status = choose_arithmetic(call, threads, &convolution.type);
    if (status != TC_OK) return status;
    struct dense_weights dense = {0};
    status = load_weights(call, convolution.type, threads, &dense);
    convolution.weights = dense.weights;
    convolution.bias = dense.bias;
    if (status == TC_OK) status = convolve(call, &convolution, threads);
    free_weights(&dense);
    return status;
}
