/* Extremes over windows that overlap along several axes: by lines along the first of those axes, a few planes at a
 * time, and by lines again along the others. What lies between has the input's own type, and stays in the cache. */
#include "routes.h"

enum { BETWEEN_BYTES = 32 * KIB };

static int first_window_axis(const struct windowing *windowing) {
    int axis = 0;
    while (axis + 1 < windowing->grid.axes.rank && windowing->window[axis].kernel == 1) axis++;
    return axis;
}

/* Each stage keeps its own windows, and steps over every position along the other axes. */
static void split_windows(const struct pooling *job, int split, struct pooling stages[2]) {
    stages[0] = stages[1] = *job;
    for (int i = 0; i < job->windowing.grid.axes.rank; i++) {
        struct tc_window_axis *unused = &stages[i == split].windowing.window[i];
        unused->kernel = unused->stride = unused->dilation = 1;
    }
}

bool suits_stages(const struct pooling *job) {
    struct pooling stages[2];
    split_windows(job, first_window_axis(&job->windowing), stages);
    return copies_extremes(job) && job->to->type == job->windowing.x->type && suits_lines(&stages[0]) &&
           suits_lines(&stages[1]);
}

enum pooled pool_by_stages(struct worker *worker, const struct pooling *job, const struct window_cell *cell) {
    if (!lines_write_results(job, cell)) return NOT_POOLED;
    const struct windowing *windowing = &job->windowing;
    int split = first_window_axis(windowing), rank = cell->results.rank, size = SIZE_OF(job->to->type);
    struct pooling stages[2];
    struct window_cell first = *cell, second = *cell;
    split_windows(job, split, stages);
    struct windowing *later = &stages[1].windowing;

    /* The part of the block that the cell needs, widened where it would be too narrow for a line. */
    int64_t plane_bytes = size;
    for (int i = 0; i < rank; i++) {
        if (i == split) continue;
        const struct tc_window_axis *window = &windowing->window[i];
        int64_t length = windowing->block_length[i], fewest = i + 1 < rank ? 1 : min_i64(WIDEST_VECTOR / size, length);
        int64_t wanted = cell->first_taps[i] - window->block_start, start = clamp(wanted, 0, length - fewest);
        int64_t end = clamp(wanted + footprint(window, cell->results.axis[i].length), start + fewest, length);
        first.first_taps[i] = later->window[i].block_start = window->block_start + start;
        first.results.axis[i].length = later->block_length[i] = end - start;
        plane_bytes *= end - start;
    }
    struct tc_array between = {.type = job->to->type};
    stages[0].to = NULL, later->x = &between;
    second.first_taps[split] = later->window[split].block_start = 0;

    struct axis along = cell->results.axis[split];
    int64_t planes = ceil_div(BETWEEN_BYTES, plane_bytes);
    for (int64_t done = 0, before = arena_mark(worker); done < along.length;
         done += planes, arena_release(worker, before)) {
        int64_t count = later->block_length[split] = min_i64(planes, along.length - done);
        first.results.axis[split].length = second.results.axis[split].length = count;
        first.first_taps[split] = cell->first_taps[split] + done * windowing->window[split].stride;
        second.offset = cell->offset + done * along.stride[RESULT];
        for (int64_t i = rank, stride = size; i--; stride *= later->block_length[i])
            later->grid.axes.axis[i].stride[INPUT] = stride;
        struct accumulator accumulator;
        pool_by_lines(worker, &stages[0], &first, &accumulator);
        between.data = accumulator.of[0].field[0];
        pool_by_lines(worker, &stages[1], &second, &accumulator);
    }
    return POOLED_INTO_RESULTS;
}
