/* Pools straight from the input, one line of results at a time: down the rows of its windows, then along. Everything
 * in between stays in the nearest cache, and the arithmetic overlaps the wait for memory. */
#include "kernels/kernels.h"
#include "routes.h"

enum { MAX_ROWS = 32, MAX_OVERLAP = 16, MAX_KERNEL = 16, MAX_REACH = 1024, PREFETCH_BYTES = 2 * KIB };

static const struct fold *fold_for(const struct pooling *job) {
    return find_fold(job->reducer.reduction->type, job->reducer.statistics[0].fold);
}

/* Whether the lines themselves can turn sums into results. */
static bool finalizes_sums(const struct pooling *job) {
    const struct tc_reduction *reduction = job->reducer.reduction;
    bool is_usual_type = IS_SHORT_FLOAT(reduction->type) ? job->to->type == TC_F32 && !reduction->refuse_overflow
                                                         : reduction->type == TC_F64 && job->to->type == TC_F64;
    enum tc_op op = reduction->ops[0];
    return is_usual_type && (op == TC_SUM || op == TC_MEAN || op == TC_L2);
}

bool copies_extremes(const struct pooling *job) {
    enum tc_op op = job->reducer.reduction->ops[0];
    return (op == TC_MAX || op == TC_MIN) && job->to->type == fold_for(job)->lanes->type;
}

bool lines_write_results(const struct pooling *job, const struct window_cell *cell) {
    struct axis line = cell->results.axis[cell->results.rank - 1];
    return job->to && (copies_extremes(job) || finalizes_sums(job)) && line.stride[RESULT] == SIZE_OF(job->to->type) &&
           line.length * SIZE_OF(fold_for(job)->lanes->type) >= kernels->vector_bytes;
}

/* A line folds all its rows afresh, so windows that overlap along several axes are better taken one axis at a time. */
bool suits_lines(const struct pooling *job) {
    const struct windowing *windowing = &job->windowing;
    int last = windowing->grid.axes.rank - 1, size = SIZE_OF(windowing->x->type);
    if (last < 1 || !fold_for(job)->lines || windowing->x->swapped) return false;
    if (job->reducer.statistics[0].kind != STATISTIC_PLAIN && !finalizes_sums(job)) return false;
    int64_t rows = 1, distinct_rows = 1;
    for (int i = 0; i < last; i++) {
        rows *= windowing->window[i].kernel;
        distinct_rows *= min_i64(windowing->window[i].kernel, windowing->window[i].stride);
    }
    const struct tc_window_axis *window = &windowing->window[last];
    return rows <= min_i64(MAX_ROWS, MAX_OVERLAP * distinct_rows) && window->kernel <= MAX_KERNEL &&
           max_i64(reach(window), window->stride) <= MAX_REACH &&
           window->stride <= (rows > 1 ? 2 * window->kernel : 2) &&
           windowing->grid.axes.axis[last].stride[INPUT] == size &&
           windowing->block_length[last] * SIZE_OF(fold_for(job)->lanes->type) >= 2 * kernels->vector_bytes;
}

static double size_entry(const struct pooling *job, double size) {
    return IS_SHORT_FLOAT(job->reducer.reduction->type) ? 1.0 / size : size;
}

/* Past a stride of 2, the lines slide over every start. */
static const double *sizes_along(struct worker *worker, const struct pooling *job, const struct tc_window_axis *window,
                                 int64_t first_tap, int64_t results) {
    int64_t step = window->stride == 2 ? 2 : 1, count = (results - 1) * window->stride / step + 1;
    double *sizes = arena_alloc(worker, count * sizeof *sizes), whole = size_entry(job, window->kernel);
    count_taps_along(sizes, window, first_tap, step, count);
    for (int64_t i = 0; i < count; i++) sizes[i] = sizes[i] == window->kernel ? whole : size_entry(job, sizes[i]);
    return sizes;
}

struct walk {
    const struct pooling *job;
    const struct window_cell *cell;
    int64_t out_strides[TC_MAX_RANK];
    struct lines lines;
    bool is_in_range;
};

/* Goes through the results along `axis`. Windows that keep the same taps have the same rows, and go in one call. */
static void walk_axis(struct walk *walk, int axis, const char *values, char *out, const int64_t *row_offsets,
                      int64_t rows, int64_t counted_rows) {
    const struct windowing *windowing = &walk->job->windowing;
    const struct tc_window_axis *window = &windowing->window[axis];
    int64_t stride = windowing->grid.axes.axis[axis].stride[INPUT], length = walk->cell->results.axis[axis].length;
    int64_t start = window->block_start, end = start + windowing->block_length[axis], offsets[MAX_ROWS];
    bool is_innermost = axis == windowing->grid.axes.rank - 2;
    for (int64_t step = 0, count; step < length; step += count) {
        int64_t first = walk->cell->first_taps[axis] + step * window->stride;
        struct span taps = taps_within(window, first, start, end);
        count = is_innermost && taps.count == window->kernel
                    ? min_i64(length - step, (end - first - reach(window)) / window->stride + 1)
                    : 1;
        memcpy(offsets, row_offsets, rows * sizeof *offsets);
        int64_t listed = rows;
        spread_offsets(offsets, &listed, taps.count, window->dilation * stride);
        const char *first_row = listed ? values + (taps.first - start) * stride : values;
        char *target = out + step * walk->out_strides[axis];
        int64_t counted = counted_rows * counted_taps(window, first);
        if (!is_innermost) {
            walk_axis(walk, axis + 1, first_row, target, offsets, listed, counted);
            continue;
        }
        struct lines *lines = &walk->lines;
        lines->values = first_row, lines->row_offsets = offsets, lines->rows = listed, lines->count = count,
        lines->out = target;
        lines->row_size = size_entry(walk->job, counted);
        walk->is_in_range &= fold_for(walk->job)->lines(lines);
    }
}

/* Aims at the last rows of a later line's windows, which no earlier window has read. */
static void plan_prefetch(const struct windowing *windowing, struct lines *lines) {
    int down = windowing->grid.axes.rank - 2;
    const struct tc_window_axis *window = &windowing->window[down];
    int64_t row_stride = windowing->grid.axes.axis[down].stride[INPUT];
    bool rows_touch =
        window->dilation == 1 && row_stride <= lines->width * SIZE_OF(windowing->x->type) + 2 * WIDEST_VECTOR;
    lines->prefetched_rows = rows_touch ? min_i64(window->kernel, window->stride) : 1;
    lines->prefetch_offset = lines->line_stride * ceil_div(PREFETCH_BYTES, max_i64(llabs(lines->line_stride), 1)) -
                             (lines->prefetched_rows - 1) * row_stride;
    for (int i = 0; i <= down; i++)
        lines->prefetch_offset += (reach(&windowing->window[i]) - 1) * windowing->grid.axes.axis[i].stride[INPUT];
}

enum pooled pool_by_lines(struct worker *worker, const struct pooling *job, const struct window_cell *cell,
                          struct accumulator *out) {
    const struct windowing *windowing = &job->windowing;
    const struct fold *fold = fold_for(job);
    const struct axes *results = &cell->results;
    int last = results->rank - 1;
    const struct tc_window_axis *window = &windowing->window[last];
    int64_t lane_size = SIZE_OF(fold->lanes->type), lanes = kernels->vector_bytes / lane_size,
            count = results->axis[last].length;

    /* The part of a row that the cell needs, widened within the block to a whole vector. */
    int64_t first = cell->first_taps[last] - window->block_start, needed = footprint(window, count);
    int64_t start = clamp(first, 0, windowing->block_length[last] - lanes);
    int64_t width = clamp(first + needed - start, lanes, windowing->block_length[last] - start);
    int64_t line_stride = windowing->grid.axes.axis[last - 1].stride[INPUT] * windowing->window[last - 1].stride;
    struct walk walk = {job, cell, .is_in_range = true,
                        .lines = {
                            .line_stride = line_stride,
                            .width = width,
                            .lead = clamp(start - first, -width, needed),
                            .results = count,
                            .kernel = window->kernel,
                            .stride = window->stride,
                            .dilation = window->dilation,
                        }};
    plan_prefetch(windowing, &walk.lines);

    /* Whatever the rows do not fill is padding. A fold over no rows leaves the identity there. */
    int64_t lead = walk.lines.lead, margin = round_up(max_i64(-lead, 0), lanes);
    int64_t buffer_lanes = margin + max_i64(lead + width, needed) + 2 * lanes;
    struct lanes buffers = alloc_lanes(worker, 3 * fold->lanes->fields, buffer_lanes, lane_size);
    walk.lines.field_pitch = fold->lanes->fields > 1 ? (char *)buffers.field[3] - (char *)buffers.field[0] : 0;
    for (int i = 0; i < 3; i++) {
        int64_t aligning = (lanes - lead % lanes) % lanes;
        char *buffer = walk.lines.buffers[i] = (char *)buffers.field[i] + (margin + aligning) * lane_size;
        struct piece nothing = {1, 0, needed, .x.data = buffers.field[i]};
        bool has_padding = start != first || width < needed;
        if (i < 2 && has_padding)
            fold->columns(&nothing, NULL, &(struct lanes){{buffer, buffer + walk.lines.field_pitch}});
    }

    enum tc_op op = walk.lines.op = job->reducer.reduction->ops[0];
    bool is_final = lines_write_results(job, cell);
    if (!is_final && job->reducer.statistics[0].kind != STATISTIC_PLAIN) return NOT_POOLED;
    walk.lines.finalizes = is_final && finalizes_sums(job);
    if (walk.lines.finalizes && op == TC_MEAN)
        walk.lines.sizes = sizes_along(worker, job, window, cell->first_taps[last], count);
    if (!is_final) alloc_accumulator(worker, &job->reducer, element_count(results), out);
    for (int64_t i = last, dense = lane_size; i >= 0; dense *= results->axis[i--].length)
        walk.out_strides[i] = is_final ? results->axis[i].stride[RESULT] : dense;
    walk.lines.out_stride = walk.out_strides[last - 1];
    walk_axis(&walk, 0, address(windowing->x, start * SIZE_OF(windowing->x->type)),
              is_final ? address(job->to, cell->offset) : out->of[0].field[0], (int64_t[]){0}, 1, 1);
    return !walk.is_in_range ? NOT_POOLED : is_final ? POOLED_INTO_RESULTS : POOLED_INTO_ACCUMULATOR;
}
