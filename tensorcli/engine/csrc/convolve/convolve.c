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

    if (convolution->is_separable && windowed_axis_count(&job.windowing) > 1) return convolve_separably(&job, threads);
    int64_t length = transform_length(&job);
    if (length) return convolve_by_transforms(&job, length, threads);

    bool is_channels_last = job.channel_place == job.windowing.grid.axes.rank;
    bool is_depthwise = x->shape[axis] == channel_groups && to->shape[axis] == channel_groups;
    if (is_channels_last && is_depthwise && fills_vector(&job, channel_groups)) {
        job.is_lanewise = true;
        job.out_channels.length = channel_groups;
        job.convolution.channel_groups = 1;
    }
    /* A product's sums come out with the channels last. Transposing them pays only if each took enough work. */
    bool repays_product = is_channels_last || job.in_channels.length * job.taps >= DEEP_SUM;
    if (!repays_product || !fills_vector(&job, job.out_channels.length)) return convolve_by_stencil(&job, threads);
    return suits_winograd(&job) ? convolve_by_winograd(&job, threads) : convolve_by_product(&job, threads);
}

/* ---- Separable kernels ---- */

/* A window too large for the cache is taken a factor at a time, each over the whole block. This applies the slowest
 * axis's factor, and leaves the others to a call of its own. */
static int convolve_by_factors(const struct tc_call *call, const struct convolution *convolution, int threads) {
    enum { MOST_CACHED_TAPS = 1 << 16 };
    const struct tc_array *x = call->arrays;
    const struct tc_array *to = results_of(call);
    int axis = NO_AXIS;
    int64_t taps = 1;
    for (int i = x->rank - 1; i >= 0; i--) {
        if (call->windows->axis[i].kernel > 1) axis = i;
        taps *= call->windows->axis[i].kernel;
    }
    if (taps <= MOST_CACHED_TAPS || taps == call->windows->axis[axis].kernel) {
        return convolve(call, convolution, threads);
    }

    struct tc_array between = {.type = convolution->type, .rank = x->rank};
    struct tc_windows first_windows = *call->windows;
    struct tc_windows later_windows = *call->windows;
    int64_t bytes = SIZE_OF(between.type);
    for (int i = x->rank - 1; i >= 0; i--) {
        between.shape[i] = i == axis ? to->shape[i] : x->shape[i];
        between.strides[i] = bytes;
        bytes *= between.shape[i];
        struct tc_windows *without_window = i == axis ? &later_windows : &first_windows;
        without_window->axis[i] = plain_window(between.shape[i]);
    }
    between.data = malloc(bytes);
    if (!between.data) return TC_OUT_OF_MEMORY;

    const struct tc_array arrays[] = {*x, between, *to};
    struct tc_call part = *call;
    part.arrays = arrays;
    part.windows = &first_windows;
    int status = convolve(&part, convolution, threads);
    part.arrays = arrays + 1;
    part.windows = &later_windows;
    struct convolution later = *convolution;
    later.weights += call->windows->axis[axis].kernel * SIZE_OF(later.type);
    if (status == TC_OK) status = convolve_by_factors(&part, &later, threads);
    free(between.data);
    return status;
}

static int run_separable(const struct tc_call *call, int threads) {
    static const double ONLY_WEIGHT = 1; /* of a kernel that has no factors */
    int64_t count = 0;
    for (int i = 0; i < call->arrays->rank; i++) {
        if (call->windows->axis[i].kernel > 1) count += call->windows->axis[i].kernel;
    }
    const double *factors = count > 0 ? call->windows->factors : &ONLY_WEIGHT;
    count = max_i64(count, 1);
    char *weights = malloc(count * SIZE_OF(call->arithmetic));
    if (!weights) return TC_OUT_OF_MEMORY;
    convert(weights, call->arithmetic, factors, TC_F64, count, ALLOW_OVERFLOW);
    struct convolution convolution = {
        .type = call->arithmetic,
        .channel_groups = 1,
        .weights = weights,
        .is_separable = true,
        .refuse_overflow = call->refuse_overflow,
    };
    int status = convolve_by_factors(call, &convolution, threads);
    free(weights);
    return status;
}

int run_convolve(const struct tc_call *call, int threads) {
    if (call->windows->factors) return run_separable(call, threads);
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
