/* Pools one block. Pooling is a reduction in which each window is a group, so it uses the statistics and the finalizers
 * of `reduce`. `run_pool` picks a route (see routes.h) and cuts the results into cells. Each cell is one task, in which
 * the route either writes the results or makes an accumulator that is finalized here. */
#include "pool.h"

#include "kernels/kernels.h"
#include "kernels/lookahead.h"
#include "medians/medians.h"
#include "routes.h"

/* ---- The divisors of a mean ---- */

void count_taps_along(double *taps, const struct tc_window_axis *window, int64_t first, int64_t step, int64_t count) {
    /* Only the windows at the two ends can have fewer taps than the kernel. */
    for (int64_t i = 0; i < count; i++) taps[i] = window->kernel;
    for (int64_t i = 0; i < count; i++) {
        int64_t start = first + i * step;
        if (start >= window->counted_start) break;
        taps[i] = counted_taps(window, start);
    }
    for (int64_t i = count - 1; i >= 0; i--) {
        int64_t start = first + i * step;
        if (start + reach(window) <= window->counted_end) break;
        taps[i] = counted_taps(window, start);
    }
}

/* Whether every tap of every window in the cell counts. It is enough to look at the two ends of each axis. */
static bool has_whole_windows(const struct windowing *windowing, const struct window_cell *cell) {
    for (int i = 0; i < cell->results.rank; i++) {
        const struct tc_window_axis *window = &windowing->window[i];
        int64_t first = cell->first_taps[i];
        int64_t last = first + (cell->results.axis[i].length - 1) * window->stride;
        if (min_i64(counted_taps(window, first), counted_taps(window, last)) < window->kernel) return false;
    }
    return true;
}

/* How many taps count in each of the cell's windows, in C order; NULL if all of them do. A window's count is the
 * product of its counts along the axes, so the table starts with the fastest axis and grows by one axis at a time. */
static const double *window_sizes(struct worker *worker, const struct windowing *windowing,
                                  const struct window_cell *cell) {
    if (has_whole_windows(windowing, cell)) return NULL;
    const struct axes *results = &cell->results;
    double *sizes = arena_alloc(worker, element_count(results) * sizeof *sizes);
    int last = results->rank - 1;
    int64_t filled = results->axis[last].length;
    count_taps_along(sizes, &windowing->window[last], cell->first_taps[last], windowing->window[last].stride, filled);
    for (int i = last - 1; i >= 0; i--) {
        const struct tc_window_axis *window = &windowing->window[i];
        /* Step 0 overwrites the entries that the other steps read, so it goes last. */
        for (int64_t step = results->axis[i].length - 1; step >= 0; step--) {
            double taps = counted_taps(window, cell->first_taps[i] + step * window->stride);
            if (step == 0 && taps == 1) continue;
            for (int64_t j = 0; j < filled; j++) sizes[step * filled + j] = sizes[j] * taps;
        }
        filled *= results->axis[i].length;
    }
    return sizes;
}

/* ---- Tasks ---- */

struct row_part part_to_read(const struct windowing *windowing, const struct window_cell *cell, int64_t fewest) {
    int last = cell->results.rank - 1;
    const struct tc_window_axis *window = &windowing->window[last];
    int64_t row_length = windowing->block_length[last];
    int64_t first_tap = cell->first_taps[last] - window->block_start;
    struct row_part part = {.needed = footprint(window, cell->results.axis[last].length)};
    part.start = clamp(first_tap, 0, row_length - fewest);
    part.width = clamp(first_tap + part.needed - part.start, fewest, row_length - part.start);
    /* If the windows lie wholly in the padding, the row only has to land outside them. The clamp keeps it close. */
    part.lead = clamp(part.start - first_tap, -part.width, part.needed);
    return part;
}

enum { ONLY_OP = 0 };

/* The sizes that the op's finalizer takes. */
static const double *sizes_to_finalize(struct worker *worker, const struct pooling *job,
                                       const struct window_cell *cell) {
    bool needs_sizes = pooled_op(job) == TC_MEAN || job->reducer.skip_nan;
    return needs_sizes ? window_sizes(worker, &job->windowing, cell) : NULL;
}

void finalize_cell(struct worker *worker, const struct pooling *job, const struct window_cell *cell,
                   const struct accumulator *accumulator) {
    const struct tc_array *to = job->to;
    const double *sizes = sizes_to_finalize(worker, job, cell);
    void *results = place_for_dense(worker, to, cell->offset, &cell->results, RESULT, to->type);
    finalize_accumulator(worker, &job->reducer, accumulator, ONLY_OP, sizes, results, element_count(&cell->results));
    /* The results have their final type already, and any overflow has been reported. */
    write_dense(worker, to, cell->offset, &cell->results, RESULT, results, to->type, ALLOW_OVERFLOW);
}

/* `lookahead_over` a task's input. The plan is empty if there is no such task. */
static struct lookahead plan_lookahead(const struct windowing *windowing, int64_t task, int64_t turns) {
    if (task >= cell_count(&windowing->grid)) return (struct lookahead){0};
    struct window_cell cell;
    locate_windows(windowing, task, &cell);
    int64_t offset = clip_to_input(windowing, &cell);
    return lookahead_over(&cell.results, INPUT, address(windowing->x, offset), SIZE_OF(windowing->x->type), turns);
}

/* Lines wait mostly for memory, so it matters how their results get there if no cache can hold them all. */
static bool suits_streaming(const struct pooling *job, const struct window_cell *cell) {
    enum { CACHED_BYTES = 32 * MIB };
    int size = SIZE_OF(job->to->type);
    bool is_large = element_count(&job->windowing.grid.axes) * size > CACHED_BYTES;
    return job->route == BY_LINES && is_large && is_dense(&cell->results, RESULT, size);
}

/* As `finalize_cell`, but it writes past the caches, and meanwhile fetches the next task's input. */
static void stream_cell(struct worker *worker, const struct pooling *job, int64_t task, const struct window_cell *cell,
                        const struct accumulator *accumulator) {
    enum { PORTION = 256 }; /* results */
    int64_t size = SIZE_OF(job->to->type);
    int64_t results = element_count(&cell->results);
    const double *sizes = sizes_to_finalize(worker, job, cell);
    struct lookahead next_input = plan_lookahead(&job->windowing, task + 1, ceil_div(results, PORTION));
    char *values = arena_alloc(worker, PORTION * size);
    for (int64_t first = 0; first < results;) {
        char *to = address(job->to, cell->offset + first * size);
        /* A portion that ends with a cache line lets the later ones stream whole lines only. */
        int64_t count = min_i64(PORTION - (uintptr_t)to % WIDEST_VECTOR / size, results - first);
        struct accumulator portion;
        advance_accumulator(&job->reducer, accumulator, first, &portion);
        look_ahead(&next_input);
        finalize_accumulator(worker, &job->reducer, &portion, ONLY_OP, sizes ? sizes + first : NULL, values, count);
        first += count;
        kernels->stream_out(to, values, count * size, first == results);
    }
}

/* Where no element can be NaN, a window's count follows from its place alone. */
static void write_window_sizes(struct worker *worker, const struct pooling *job, const struct window_cell *cell) {
    const double *sizes = window_sizes(worker, &job->windowing, cell);
    if (!sizes) {
        int64_t count = element_count(&cell->results);
        double *whole = arena_alloc(worker, count * sizeof *whole);
        for (int64_t i = 0; i < count; i++) whole[i] = job->reducer.reduction->group_size;
        sizes = whole;
    }
    write_dense(worker, job->to, cell->offset, &cell->results, RESULT, sizes, TC_F64, REFUSE_OVERFLOW);
}

static void pool_task(const void *data, int64_t task, struct worker *worker) {
    const struct pooling *job = data;
    struct window_cell cell;
    locate_windows(&job->windowing, task, &cell);
    if (job->reducer.statistic_count == 0) {
        write_window_sizes(worker, job, &cell);
        return;
    }
    if (job->route == BY_SWEEP) {
        pool_by_sweep(worker, job, &cell);
        return;
    }
    if (job->route == BY_BOXES) {
        pool_by_boxes(worker, job, &cell);
        return;
    }

    struct accumulator accumulator;
    enum pooled pooled = NOT_POOLED;
    if (job->route == BY_LINES) pooled = pool_by_lines(worker, job, &cell, &accumulator);
    else if (job->route == BY_STAGES) pooled = pool_by_stages(worker, job, &cell);
    if (pooled == POOLED_INTO_RESULTS) return;
    if (pooled == NOT_POOLED) {
        arena_release(worker, EMPTY_ARENA);
        pool_by_passes(worker, job, &cell, &accumulator);
    }
    if (suits_streaming(job, &cell)) stream_cell(worker, job, task, &cell, &accumulator);
    else finalize_cell(worker, job, &cell, &accumulator);
}

/* ---- Planning ---- */

/* A short last axis without a window, such as RGB, would make short lines. If the windows along the axis before it have
 * a stride of 1, the two can be one long axis, along which the taps lie `channels` times as far apart. */
static void join_trailing_channels(struct windowing *windowing) {
    enum { MAX_CHANNELS = 128 };
    struct axes *axes = &windowing->grid.axes;
    int last = axes->rank - 1;
    if (last < 1 || !is_plain(&windowing->window[last], axes->axis[last].length, windowing->block_length[last])) return;
    const struct axis *inner = &axes->axis[last];
    struct axis *outer = &axes->axis[last - 1];
    struct tc_window_axis *window = &windowing->window[last - 1];
    int64_t channels = inner->length;
    bool has_no_gaps = outer->stride[INPUT] == channels * inner->stride[INPUT] &&
                       outer->stride[RESULT] == channels * inner->stride[RESULT];
    if (window->stride != 1 || channels > MAX_CHANNELS || !has_no_gaps) return;

    window->dilation *= channels;
    window->first_tap *= channels;
    window->block_start *= channels;
    window->input_length *= channels;
    window->counted_start *= channels;
    window->counted_end *= channels;
    windowing->block_length[last - 1] *= channels;
    outer->length *= channels;
    outer->stride[INPUT] = inner->stride[INPUT];
    outer->stride[RESULT] = inner->stride[RESULT];
    axes->rank--;
}

/* Lines need two axes, so this puts a plain axis of length 1 before a lone one. */
static void add_leading_axis(struct windowing *windowing) {
    struct axes *axes = &windowing->grid.axes;
    axes->rank = 2;
    axes->axis[1] = axes->axis[0];
    windowing->window[1] = windowing->window[0];
    windowing->block_length[1] = windowing->block_length[0];
    axes->axis[0] = (struct axis){.length = 1};
    windowing->window[0] = plain_window(1);
    windowing->block_length[0] = 1;
}

static enum pooling_route choose_route(const struct pooling *job) {
    if (job->reducer.statistic_count == 0) return BY_PASSES;
    /* Boxes and lines keep no count beside the op's own statistic. */
    if (!job->reducer.skip_nan && suits_boxes(job)) return BY_BOXES;
    if (!job->reducer.skip_nan && suits_lines(job)) return BY_LINES;
    if (!job->reducer.skip_nan && suits_stages(job)) return BY_STAGES;
    return suits_sweep(job) ? BY_SWEEP : BY_PASSES;
}

static void cut_cells(struct pooling *job) {
    enum {
        CELL_BYTES = 128 * KIB, /* of a cell's input, or of accumulators for it if those are larger */
        LINE_BYTES = 64 * KIB,  /* of the buffer that one line's rows are folded into */
    };
    struct windowing *windowing = &job->windowing;
    int64_t accumulator_bytes =
        job->route == BY_PASSES ? job->reducer.bytes_per_group : job->reducer.statistics[0].lane_size;
    if (job->reducer.statistic_count == 0) accumulator_bytes = sizeof(double);
    cut_windows(windowing, CELL_BYTES, max_i64(SIZE_OF(windowing->x->type), accumulator_bytes));
    if (job->route == BY_PASSES) return;

    int last = windowing->grid.axes.rank - 1;
    int64_t longest_line = LINE_BYTES / (windowing->window[last].stride * accumulator_bytes);
    int64_t limit = min_i64(windowing->grid.extent[last], longest_line);
    windowing->grid.extent[last] = even_part(windowing->grid.axes.axis[last].length, limit);
}

/* The routes fold the padding along with the data. That is right only for ops with a value that changes nothing: zero
 * for a sum, NaN for a count, or one that never wins for an extreme. A mean corrects its divisor afterwards, and
 * moments correct their counts. */
static bool can_pool(enum tc_op op) {
    return op == TC_SUM || op == TC_MEAN || op == TC_L2 || op == TC_MAX || op == TC_MIN || op == TC_VAR ||
           op == TC_STD || op == TC_COUNT;
}

int run_pool(const struct tc_call *call, int threads) {
    if (call->reduction->ops[0] == TC_PERCENTILE) return run_medians(call, threads);
    if (!can_pool(call->reduction->ops[0])) return TC_UNUSABLE;
    struct pooling job = {.to = results_of(call)};
    build_reducer(&job.reducer, call->reduction);
    set_up_windowing(&job.windowing, call->windows, job.to, call->arrays, NO_AXIS);
    join_trailing_channels(&job.windowing);
    if (job.windowing.grid.axes.rank == 1) add_leading_axis(&job.windowing);
    job.route = choose_route(&job);
    if (job.route == BY_SWEEP) cut_sweeps(&job);
    else if (job.route == BY_BOXES) cut_boxes(&job);
    else cut_cells(&job);
    return run_tasks(pool_task, &job, cell_count(&job.windowing.grid), threads);
}
