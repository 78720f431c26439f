/* Fills in the request of a network (`struct median_network` in kernels/window_kernels.h). A window's rows are its
 * steps along the slowest of its axes, unless it has only one axis, and then it is a single row. */
#include "routes.h"

/* The type of the network that orders such values. 64-bit integers give one that has none. */
static enum tc_type network_type(enum tc_type type) {
    if (IS_NARROW_FLOAT(type)) return TC_F32;
    switch (type) {
    case TC_BOOL: return TC_U8;
    case TC_I8: return TC_I16;
    case TC_U32: return TC_F64;
    default: return type;
    }
}

/* NO_AXIS if the window is a single row. */
static int axis_of_rows(const struct windowing *windowing) {
    return windowed_axis_count(windowing) > 1 ? first_windowed_axis(windowing) : NO_AXIS;
}

static network_kernel *kernel_for(const struct medians *job) {
    int axis = axis_of_rows(&job->windowing);
    int64_t rows = axis == NO_AXIS ? 1 : job->windowing.window[axis].kernel;
    return kernels->windows->find_network(network_type(job->windowing.x->type), rows,
                                          job->reduction->group_size / rows);
}

bool suits_network(const struct medians *job) { return kernel_for(job) != NULL; }

/* `strides` are those of the values along each axis, in bytes. */
static void list_taps(struct median_network *network, const struct region *region, int row_axis,
                      const int64_t strides[]) {
    int64_t count = 1;
    network->tap_offsets[0] = 0;
    for (int i = 0; i < region->results.rank; i++) {
        if (i != row_axis) count = spread_offsets(network->tap_offsets, count, region->taps[i], strides[i]);
    }
}

/* Whether the kernel can read the region and write its results where they lie: as long rows along one other axis. */
static bool is_ready(const struct medians *job, const struct region *region, int down) {
    enum tc_type type = job->windowing.x->type;
    int last = region->results.rank - 1;
    const struct axis *row = &region->results.axis[last];
    bool has_type = type == network_type(type) && type == job->to->type && !region->swapped;
    bool has_dense_rows = row->stride[INPUT] == SIZE_OF(type) && row->stride[RESULT] == SIZE_OF(type);
    int64_t rows = down == NO_AXIS ? 1 : region->results.axis[down].length;
    return has_type && has_dense_rows && row->length * SIZE_OF(type) >= kernels->vector_bytes &&
           element_count(&region->results) == rows * row->length;
}

static bool take_in_place(const struct medians *job, const struct region *region, int row_axis, int down) {
    enum { CACHED_BYTES = 16 * MIB };
    const struct axes *results = &region->results;
    struct axis rows = down == NO_AXIS ? (struct axis){.length = 1} : results->axis[down];
    struct median_network network = {
        .values = region->values,
        .row_stride = rows.stride[INPUT],
        .out = address(job->to, region->offset),
        .out_stride = rows.stride[RESULT],
        .results_down = rows.length,
        .results_across = results->axis[results->rank - 1].length,
        .is_uncached = element_count(&job->windowing.grid.axes) * SIZE_OF(job->to->type) > CACHED_BYTES,
    };
    int64_t strides[TC_MAX_RANK];
    for (int i = 0; i < results->rank; i++) strides[i] = results->axis[i].stride[INPUT];
    list_taps(&network, region, row_axis, strides);
    return kernel_for(job)(&network);
}

/* A dense copy of any rank is one list of rows, if the medians that belong to no result are dropped afterwards. */
static bool take_copy(struct worker *worker, const struct medians *job, const struct region *region, int row_axis) {
    enum tc_type type = network_type(job->windowing.x->type);
    int64_t size = SIZE_OF(type);
    int64_t strides[TC_MAX_RANK];
    int64_t count;
    struct median_network network = {.values = copy_region(worker, job, region, type, strides, &count)};
    network.out = arena_alloc(worker, count * size);
    int64_t row_length = row_axis == NO_AXIS ? count : strides[row_axis];
    int64_t window_rows = row_axis == NO_AXIS ? 1 : region->taps[row_axis];
    struct axes box = region->results;
    for (int i = 0; i < box.rank; i++) {
        strides[i] *= size;
        box.axis[i].stride[FROM] = strides[i];
    }
    list_taps(&network, region, row_axis, strides);
    int64_t last_tap = network.tap_offsets[job->reduction->group_size / window_rows - 1] / size;
    network.row_stride = row_length * size;
    network.out_stride = row_length * size;
    network.results_down = count / row_length - (window_rows - 1);
    /* A row that fills no vector spills into the next, which is written later. */
    network.results_across = max_i64(row_length - last_tap, kernels->vector_bytes / size);
    if (!kernel_for(job)(&network)) return false;

    struct tc_array medians = {.data = network.out, .type = type};
    const void *dense = densify(worker, &medians, 0, &box, FROM, type);
    write_dense(worker, job->to, region->offset, &box, RESULT, dense, type, job->reduction->refuse_overflow);
    return true;
}

bool medians_by_network(struct worker *worker, const struct medians *job, const struct region *region) {
    int row_axis = axis_of_rows(&job->windowing);
    int down = row_axis == NO_AXIS ? region->results.rank - 2 : row_axis;
    if (is_ready(job, region, down)) return take_in_place(job, region, row_axis, down);
    return take_copy(worker, job, region, row_axis);
}
