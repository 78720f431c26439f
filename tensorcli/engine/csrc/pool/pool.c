/* Pooling is a reduction of each window, with the reducer's own accumulators and results. */
#include "pool.h"

#include "routes.h"

static bool has_whole_windows(const struct windowing *windowing, const struct window_cell *cell) {
    for (int i = 0; i < cell->results.rank; i++) {
        const struct tc_window_axis *window = &windowing->window[i];
        int64_t first = cell->first_taps[i], last = first + (cell->results.axis[i].length - 1) * window->stride;
        if (min_i64(counted_taps(window, first), counted_taps(window, last)) < window->kernel) return false;
    }
    return true;
}

void count_taps_along(double *taps, const struct tc_window_axis *window, int64_t first, int64_t step, int64_t count) {
    for (int64_t i = 0; i < count; i++) taps[i] = window->kernel;
    for (int64_t i = 0; i < count && first + i * step < window->counted_start; i++)
        taps[i] = counted_taps(window, first + i * step);
    for (int64_t i = count; i-- && first + i * step + reach(window) > window->counted_end;)
        taps[i] = counted_taps(window, first + i * step);
}

/* How many positions count in each window; NULL if all of them do. */
static const double *window_sizes(struct worker *worker, const struct windowing *windowing,
                                  const struct window_cell *cell) {
    const struct axes *results = &cell->results;
    const int64_t *first_taps = cell->first_taps;
    if (has_whole_windows(windowing, cell)) return NULL;
    double *sizes = arena_alloc(worker, element_count(results) * sizeof *sizes);
    for (int64_t i = results->rank, inner = 1; i--; inner *= results->axis[i].length) {
        const struct tc_window_axis *window = &windowing->window[i];
        if (i == results->rank - 1)
            count_taps_along(sizes, window, first_taps[i], window->stride, results->axis[i].length);
        else
            for (int64_t step = results->axis[i].length; step--;) {
                double taps = counted_taps(window, first_taps[i] + step * window->stride);
                for (int64_t j = 0; j < inner && (step || taps != 1); j++) sizes[step * inner + j] = sizes[j] * taps;
            }
    }
    return sizes;
}

static void pool_cell(const void *data, int64_t number, struct worker *worker) {
    const struct pooling *job = data;
    struct window_cell cell;
    struct accumulator accumulator;
    locate_windows(&job->windowing, number, &cell);
    enum pooled pooled = job->route == BY_LINES    ? pool_by_lines(worker, job, &cell, &accumulator)
                         : job->route == BY_STAGES ? pool_by_stages(worker, job, &cell)
                                                   : NOT_POOLED;
    if (pooled == POOLED_INTO_RESULTS) return;
    if (pooled == NOT_POOLED) arena_release(worker, 0), pool_by_passes(worker, job, &cell, &accumulator);

    const double *sizes =
        job->reducer.reduction->ops[0] == TC_MEAN ? window_sizes(worker, &job->windowing, &cell) : NULL;
    void *finalized = place_for_dense(worker, job->to, cell.offset, &cell.results, RESULT, job->to->type);
    finalize_accumulator(worker, &job->reducer, &accumulator, 0, sizes, finalized, element_count(&cell.results));
    write_dense(worker, job->to, cell.offset, &cell.results, RESULT, finalized, job->to->type, false);
}

/* Channels that come last join an axis of stride 1 before them, whose taps are then that many times further apart. A
 * lone axis becomes the one line of two axes. */
static void make_long_lines(struct windowing *windowing) {
    enum { MAX_JOINED = 128 };
    struct axes *axes = &windowing->grid.axes;
    int last = axes->rank - 1;
    if (last > 0 && is_plain(&windowing->window[last], axes->axis[last].length, windowing->block_length[last])) {
        struct axis *outer = &axes->axis[last - 1], inner = axes->axis[last];
        struct tc_window_axis *window = &windowing->window[last - 1];
        int64_t n = inner.length;
        if (window->stride == 1 && n <= MAX_JOINED && outer->stride[INPUT] == n * inner.stride[INPUT] &&
            outer->stride[RESULT] == n * inner.stride[RESULT]) {
            *window = (struct tc_window_axis){window->kernel,
                                              1,
                                              n * window->dilation,
                                              n * window->first_tap,
                                              n * window->block_start,
                                              n * window->input_length,
                                              n * window->counted_start,
                                              n * window->counted_end};
            inner.length *= outer->length;
            *outer = inner;
            windowing->block_length[last - 1] *= n;
            axes->rank--;
        }
    }
    if (axes->rank != 1) return;
    axes->axis[axes->rank++] = axes->axis[0], axes->axis[0] = (struct axis){.length = 1};
    windowing->window[1] = windowing->window[0], windowing->window[0] = plain_window(1);
    windowing->block_length[1] = windowing->block_length[0], windowing->block_length[0] = 1;
}

static void cut_cells(struct pooling *job) {
    enum { CELL_BYTES = 128 * KIB, LINE_BYTES = 64 * KIB };
    struct windowing *windowing = &job->windowing;
    int64_t accumulator_bytes =
        job->route == BY_PASSES ? job->reducer.bytes_per_group : job->reducer.statistics[0].lane_size;
    cut_windows(windowing, CELL_BYTES, max_i64(SIZE_OF(windowing->x->type), accumulator_bytes));
    if (job->route == BY_PASSES) return;
    int last = windowing->grid.axes.rank - 1;
    int64_t longest =
        min_i64(windowing->grid.extent[last], LINE_BYTES / (windowing->window[last].stride * accumulator_bytes));
    windowing->grid.extent[last] = even_part(windowing->grid.axes.axis[last].length, longest);
}

/* The routes pad with zeros or with an extreme's identity, and only a mean counts how many taps were not padding. */
static bool can_pool(enum tc_op op) {
    return op == TC_SUM || op == TC_MEAN || op == TC_L2 || op == TC_MAX || op == TC_MIN;
}

int run_pool(const struct tc_call *call, int threads) {
    if (!can_pool(call->reduction->ops[0])) return TC_UNUSABLE;
    struct pooling job = {.to = results_of(call)};
    build_reducer(&job.reducer, call->reduction);
    set_up_windowing(&job.windowing, call->windows, job.to, call->arrays, -1);
    make_long_lines(&job.windowing);
    job.route = suits_lines(&job) ? BY_LINES : suits_stages(&job) ? BY_STAGES : BY_PASSES;
    cut_cells(&job);
    return run_tasks(pool_cell, &job, cell_count(&job.windowing.grid), threads);
}
