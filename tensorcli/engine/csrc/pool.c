/* Pooling is a reduction of each window, with the reducer's own states and results. */
#include "pool.h"

#include "actions.h"

static int64_t counted_taps(const struct tc_window_axis *window, int64_t first) {
    return taps_within(window, first, window->counted_start, window->counted_end).count;
}

bool has_whole_windows(const struct windowing *windowing, const struct window_cell *cell) {
    for (int i = 0; i < cell->results.rank; i++) {
        const struct tc_window_axis *window = &windowing->window[i];
        int64_t first = cell->first_taps[i], last = first + (cell->results.axis[i].length - 1) * window->stride;
        if (least(counted_taps(window, first), counted_taps(window, last)) < window->kernel) return false;
    }
    return true;
}

/* How many positions count in each window; NULL if all of them do. */
static const double *window_sizes(struct worker *worker, const struct windowing *windowing,
                                  const struct window_cell *cell) {
    const struct axes *results = &cell->results;
    const int64_t *first_taps = cell->first_taps;
    if (has_whole_windows(windowing, cell)) return NULL;
    double *sizes = take(worker, element_count(results) * sizeof *sizes);
    sizes[0] = 1;
    for (int64_t i = results->rank, inner = 1; i--; inner *= results->axis[i].length) {
        const struct tc_window_axis *window = &windowing->window[i];
        const double *whole = NULL;
        for (int64_t step = results->axis[i].length; step--;) {
            double taps = counted_taps(window, first_taps[i] + step * window->stride), *part = sizes + step * inner;
            if (whole && taps == window->kernel && inner > 1) memcpy(part, whole, inner * sizeof *part);
            else
                for (int64_t j = 0; j < inner; j++) part[j] = sizes[j] * taps;
            if (taps == window->kernel) whole = part;
        }
    }
    return sizes;
}

static void pool_cell(const void *data, int64_t number, struct worker *worker) {
    const struct pooling *job = data;
    struct window_cell cell;
    struct state state;
    locate_windows(&job->windowing, number, &cell);
    if (!job->is_by_lines) pool_by_passes(worker, job, &cell, &state);
    else if (!pool_by_lines(worker, job, &cell, &state)) return;

    const double *sizes = job->reducer.spec->ops[0] == TC_MEAN ? window_sizes(worker, &job->windowing, &cell) : NULL;
    void *finished = place_for_dense(worker, job->to, cell.offset, &cell.results, RESULT, job->to->type);
    finish_state(worker, &job->reducer, &state, 0, sizes, finished, element_count(&cell.results));
    write_dense(worker, job->to, cell.offset, &cell.results, RESULT, finished, job->to->type, false);
}

int run_pool(const struct tc_call *call, int threads) {
    const struct tc_array *x = call->arrays, *to = results_of(call);
    enum { CELL_BYTES = 128 * KIB };
    struct pooling job = {.to = to};
    build_reducer(&job.reducer, call->reduction);
    set_up_windowing(&job.windowing, call->windows, to, x, -1);
    job.is_by_lines = suits_lines(&job);
    cut_windows(&job.windowing, CELL_BYTES, most(SIZE_OF(x->type), job.reducer.bytes_per_group));
    return run_tasks(pool_cell, &job, cell_count(&job.windowing.grid), threads);
}
