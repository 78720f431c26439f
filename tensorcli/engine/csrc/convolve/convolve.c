#include "convolve.h"

#include "arithmetic.h"
#include "routes.h"

const char *prepared(struct worker *worker, const struct convolving *job, void *staged, int64_t count) {
    struct tc_array line = *job->windowing.x;
    line.data = staged;
    struct axes axes;
    axes.rank = 1, axes.axis[0] = (struct axis){count, {SIZE_OF(line.type)}};
    return densify(worker, &line, 0, &axes, 0, job->convolution.type);
}

void write_sums(struct worker *worker, const struct convolving *job, int64_t offset, struct axes *box,
                const void *sums) {
    if (job->to->type == job->convolution.type) return copy_box(address(job->to, offset), sums, box, job->size);
    int before = arena_mark(worker);
    struct tc_array computed = {.data = (char *)sums, .type = job->convolution.type};
    sort_axes(box, TO);
    const void *values = densify(worker, &computed, 0, box, FROM, job->convolution.type);
    write_dense(worker, job->to, offset, box, TO, values, job->convolution.type, job->convolution.refuse_overflow);
    arena_release(worker, before);
}

static int convolve(const struct tc_call *call, const struct convolution *convolution, int threads) {
    const struct tc_array *x = call->arrays, *to = results_of(call);
    int axis = call->channel_axis;
    struct convolving job = {
        .convolution = *convolution,
        .to = to,
        .in_channels = {x->shape[axis] / convolution->channel_groups, {[INPUT] = x->strides[axis]}},
        .out_channels = {to->shape[axis] / convolution->channel_groups, {[RESULT] = to->strides[axis]}},
        .taps = 1,
        .size = SIZE_OF(convolution->type),
    };
    job.channel_place = set_up_windowing(&job.windowing, call->windows, to, x, axis);
    for (int i = 0; i < job.windowing.grid.axes.rank; i++) job.taps *= job.windowing.window[i].kernel;
    bool is_channels_last = job.channel_place == job.windowing.grid.axes.rank;
    job.is_lanewise = is_channels_last && x->shape[axis] == convolution->channel_groups &&
                      to->shape[axis] == convolution->channel_groups &&
                      convolution->channel_groups * job.size * 4 >= kernels->vector_bytes * 3;
    if (job.is_lanewise) job.out_channels.length = convolution->channel_groups, job.convolution.channel_groups = 1;
    bool fills_vectors = job.out_channels.length * job.size * 4 >= kernels->vector_bytes * 3;
    bool is_deep = job.in_channels.length * job.taps >= 16 || is_channels_last;
    return fills_vectors && is_deep ? convolve_by_product(&job, threads) : convolve_by_stencil(&job, threads);
}

int run_convolve(const struct tc_call *call, int threads) {
    struct convolution convolution = {
        .channel_groups = call->channel_groups,
        .refuse_overflow = call->refuse_overflow,
        .skips_zeros = call->skips_zeros,
    };
    struct dense_weights dense = {0};
    int status = choose_arithmetic(call, threads, &convolution.type);
    if (status == TC_OK) status = load_weights(call, convolution.type, threads, &dense);
    convolution.weights = dense.weights;
    convolution.bias = dense.bias;
    if (status == TC_OK) status = convolve(call, &convolution, threads);
    free_weights(&dense);
    return status;
}
