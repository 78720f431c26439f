/* Pools max and min over windows that have too many rows for lines.c, by running that twice. The first stage pools
 * along the slowest axis that has a window, the split axis. The second pools those extremes along all the other axes. A
 * 5 x 5 x 5 window then folds 5 rows twice, and not 25 at once.
 *
 * The extremes between the stages have the input's own type. They are made a few planes (steps along the split axis) at
 * a time, so that they stay in the cache. */
#include "routes.h"

enum { BETWEEN_BYTES = 32 * KIB };
enum { FIRST, SECOND, STAGES };

static int split_axis(const struct windowing *windowing) {
    int axis = 0;
    while (axis + 1 < windowing->grid.axes.rank && windowing->window[axis].kernel == 1) axis++;
    return axis;
}

/* Makes a job for each stage. Along the axes that are the other stage's, it has a result for every position. */
static void make_stages(const struct pooling *job, int split, struct pooling stages[STAGES]) {
    stages[FIRST] = *job;
    stages[SECOND] = *job;
    for (int i = 0; i < job->windowing.grid.axes.rank; i++) {
        struct tc_window_axis *unused = &stages[i == split ? SECOND : FIRST].windowing.window[i];
        unused->kernel = 1;
        unused->stride = 1;
        unused->dilation = 1;
    }
}

bool suits_stages(const struct pooling *job) {
    if (!lanes_are_results(job) || job->to->type != job->windowing.x->type) return false;
    struct pooling stages[STAGES];
    make_stages(job, split_axis(&job->windowing), stages);
    return suits_lines(&stages[FIRST]) && suits_lines(&stages[SECOND]);
}

/* The positions along `axis` that the cell reads, clipped to the block. There is always at least one, and along the
 * last axis a vector's worth, as lines need. */
static struct span needed_positions(const struct windowing *windowing, const struct window_cell *cell, int axis) {
    const struct tc_window_axis *window = &windowing->window[axis];
    int64_t length = windowing->block_length[axis];
    bool is_last = axis == cell->results.rank - 1;
    int64_t fewest = is_last ? min_i64(WIDEST_VECTOR / SIZE_OF(windowing->x->type), length) : 1;
    int64_t first_tap = cell->first_taps[axis] - window->block_start;
    int64_t start = clamp(first_tap, 0, length - fewest);
    int64_t end = clamp(first_tap + footprint(window, cell->results.axis[axis].length), start + fewest, length);
    return (struct span){.first = window->block_start + start, .count = end - start, .step = 1};
}

static void set_dense_input_strides(struct windowing *windowing) {
    int64_t stride = SIZE_OF(windowing->x->type);
    for (int i = windowing->grid.axes.rank - 1; i >= 0; i--) {
        windowing->grid.axes.axis[i].stride[INPUT] = stride;
        stride *= windowing->block_length[i];
    }
}

enum pooled pool_by_stages(struct worker *worker, const struct pooling *job, const struct window_cell *cell) {
    if (!lines_write_results(job, cell)) return NOT_POOLED;
    const struct windowing *windowing = &job->windowing;
    int split = split_axis(windowing);
    struct pooling stages[STAGES];
    make_stages(job, split, stages);
    struct window_cell first_cell = *cell;
    struct window_cell second_cell = *cell;

    /* The first stage writes to an accumulator, which is then the second stage's whole block. */
    struct tc_array between = {.type = job->to->type};
    struct windowing *second = &stages[SECOND].windowing;
    stages[FIRST].to = NULL;
    second->x = &between;
    second->window[split].block_start = 0;
    second_cell.first_taps[split] = 0;
    int64_t plane_bytes = SIZE_OF(between.type);
    for (int i = 0; i < cell->results.rank; i++) {
        if (i == split) continue;
        struct span needed = needed_positions(windowing, cell, i);
        first_cell.first_taps[i] = needed.first;
        first_cell.results.axis[i].length = needed.count;
        second->window[i].block_start = needed.first;
        second->block_length[i] = needed.count;
        plane_bytes *= needed.count;
    }

    const struct axis *along = &cell->results.axis[split];
    int64_t planes_at_once = ceil_div(BETWEEN_BYTES, plane_bytes);
    int mark = arena_mark(worker);
    for (int64_t done = 0; done < along->length; done += planes_at_once) {
        int64_t planes = min_i64(planes_at_once, along->length - done);
        struct accumulator extremes;
        first_cell.results.axis[split].length = planes;
        first_cell.first_taps[split] = cell->first_taps[split] + done * windowing->window[split].stride;
        pool_by_lines(worker, &stages[FIRST], &first_cell, &extremes);

        between.data = extremes.of[0].field[0];
        second->block_length[split] = planes;
        set_dense_input_strides(second);
        second_cell.results.axis[split].length = planes;
        second_cell.offset = cell->offset + done * along->stride[RESULT];
        pool_by_lines(worker, &stages[SECOND], &second_cell, &extremes);
        arena_release(worker, mark);
    }
    return POOLED_INTO_RESULTS;
}
