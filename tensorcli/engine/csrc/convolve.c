#include "convolve.h"

#include "actions.h"
#include "convolve_arithmetic.h"

const char *prepared(struct worker *worker, const struct convolving *job, void *staged, int64_t count) {
    struct tc_array line = *job->windowing.x;
    line.data = staged;
    struct axes axes;
    axes.rank = 1, axes.axis[0] = (struct axis){count, {SIZE_OF(line.type)}};
    return densify(worker, &line, 0, &axes, 0, job->spec.type);
}

void write_sums(struct worker *worker, const struct convolving *job, int64_t offset, struct axes *box,
                const void *sums) {
    if (job->to->type == job->spec.type) return copy_box(address(job->to, offset), sums, box, job->size);
    int before = mark(worker);
    struct tc_array computed = {.data = (char *)sums, .type = job->spec.type};
    sort_axes(box, TO);
    const void *values = densify(worker, &computed, 0, box, FROM, job->spec.type);
    write_dense(worker, job->to, offset, box, TO, values, job->spec.type, job->spec.refuse_overflow);
    release(worker, before);
}

static int convolve(const struct tc_call *call, const struct convolution *spec, int threads) {
    const struct tc_array *x = call->arrays, *to = results_of(call);
    int axis = call->channel_axis;
    struct convolving job = {
        .spec = *spec,
        .to = to,
        .in_channels = {x->shape[axis] / spec->groups, {[INPUT] = x->strides[axis]}},
        .out_channels = {to->shape[axis] / spec->groups, {[RESULT] = to->strides[axis]}},
        .taps = 1,
        .size = SIZE_OF(spec->type),
    };
    job.channel_place = set_up_windowing(&job.windowing, call->windows, to, x, axis);
    for (int i = 0; i < job.windowing.grid.axes.rank; i++) job.taps *= job.windowing.window[i].kernel;
    bool is_channels_last = job.channel_place == job.windowing.grid.axes.rank;
    job.is_lanewise = is_channels_last && x->shape[axis] == spec->groups && to->shape[axis] == spec->groups &&
                      spec->groups * job.size * 4 >= kernels->vector_bytes * 3;
    if (job.is_lanewise) job.out_channels.length = spec->groups, job.spec.groups = 1;
    bool fills_vectors = job.out_channels.length * job.size * 4 >= kernels->vector_bytes * 3;
    bool is_deep = job.in_channels.length * job.taps >= 16 || is_channels_last;
    return fills_vectors && is_deep ? convolve_by_product(&job, threads) : convolve_by_stencil(&job, threads);
}

int run_convolve(const struct tc_call *call, int threads) {
    struct convolution spec = {
        .groups = call->groups,
        .refuse_overflow = call->refuse_overflow,
        .skips_zeros = call->skips_zeros,
    };
    struct dense_weights dense = {0};
    int status = choose_arithmetic(call, threads, &spec.type);
    if (status == TC_OK) status = load_weights(call, spec.type, threads, &dense);
    spec.weights = dense.weights;
    spec.bias = dense.bias;
    if (status == TC_OK) status = convolve(call, &spec, threads);
    free_weights(&dense);
    return status;
}
