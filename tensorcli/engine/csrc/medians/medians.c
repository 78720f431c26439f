/* Picks a route (see routes.h) and cuts the results into cells, one for each task. A task divides its cell into regions
 * in which no window crosses an end of the input. A filter's windows are made whole, by staging the input with its
 * border. A pooled window only loses its taps in the padding. */
#include "medians.h"

#include "routes.h"

static void take_region(struct worker *worker, const struct medians *job, const struct region *region) {
    if (element_count(&region->results) == 0) return;
    int mark = arena_mark(worker);
    bool has_whole_windows = taps_per_window(region) == job->reduction->group_size;
    switch (has_whole_windows ? job->route : BY_SELECTION) {
    case BY_NETWORK:
        if (!medians_by_network(worker, job, region)) medians_by_selection(worker, job, region);
        break;
    case BY_COUNTS: medians_by_counts(worker, job, region); break;
    case BY_RANKS: medians_by_ranks(worker, job, region); break;
    case BY_SELECTION: medians_by_selection(worker, job, region); break;
    }
    arena_release(worker, mark);
}

/* How many of `count` consecutive windows, from the one at `first`, lie wholly inside the block. */
static int64_t whole_windows(const struct windowing *windowing, int axis, int64_t first, int64_t count) {
    const struct tc_window_axis *window = &windowing->window[axis];
    int64_t room = window->block_start + windowing->block_length[axis] - first - reach(window);
    if (first < window->block_start || room < 0) return 0;
    return min_i64(count, room / window->stride + 1);
}

/* ---- Pooling ---- */

/* Divides the cell along `axis`, and each part along the faster axes. `region` is complete for the slower ones. */
static void take_clipped_regions(struct worker *worker, const struct medians *job, const struct window_cell *cell,
                                 int axis, struct region *region) {
    if (axis == cell->results.rank) {
        take_region(worker, job, region);
        return;
    }
    const struct tc_window_axis *window = &job->windowing.window[axis];
    const struct axis *along = &cell->results.axis[axis];
    int64_t block_end = window->block_start + job->windowing.block_length[axis];
    const char *values = region->values;
    int64_t offset = region->offset;
    int64_t done = 0;
    while (done < along->length) {
        int64_t first = cell->first_taps[axis] + done * window->stride;
        struct span taps = taps_within(window, first, window->block_start, block_end);
        int64_t count = max_i64(whole_windows(&job->windowing, axis, first, along->length - done), 1);
        region->values = values;
        if (taps.count > 0) region->values += (taps.first - window->block_start) * along->stride[INPUT];
        region->offset = offset + done * along->stride[RESULT];
        region->results.axis[axis].length = count;
        region->taps[axis] = taps.count;
        take_clipped_regions(worker, job, cell, axis + 1, region);
        done += count;
    }
}

/* ---- Filtering ---- */

static bool lies_inside(const struct windowing *windowing, const struct window_cell *cell, int axis) {
    int64_t length = cell->results.axis[axis].length;
    return whole_windows(windowing, axis, cell->first_taps[axis], length) == length;
}

/* Takes the cell as one region, which is staged if it needs the border. */
static void take_bordered_region(struct worker *worker, const struct medians *job, const struct window_cell *cell) {
    static const uint64_t ZERO = 0;
    const struct windowing *windowing = &job->windowing;
    struct region region = {.swapped = windowing->x->swapped, .offset = cell->offset, .results = cell->results};
    struct span spans[TC_MAX_RANK];
    int64_t dense_strides[TC_MAX_RANK];
    int64_t bytes = SIZE_OF(windowing->x->type);
    int64_t input_offset = 0;
    bool is_inside = true;
    for (int i = cell->results.rank - 1; i >= 0; i--) {
        const struct tc_window_axis *window = &windowing->window[i];
        int64_t count = footprint(window, cell->results.axis[i].length);
        region.taps[i] = window->kernel;
        spans[i] = (struct span){.first = cell->first_taps[i], .count = count, .step = 1};
        dense_strides[i] = bytes;
        bytes *= count;
        input_offset += (cell->first_taps[i] - window->block_start) * cell->results.axis[i].stride[INPUT];
        if (!lies_inside(windowing, cell, i)) is_inside = false;
    }
    int mark = arena_mark(worker);
    if (is_inside) {
        region.values = address(windowing->x, input_offset);
    } else {
        char *staged = arena_alloc(worker, bytes);
        stage_windows(windowing, 0, spans, (struct axis){.length = 1}, &ZERO, staged, dense_strides);
        region.values = staged;
        for (int i = 0; i < cell->results.rank; i++) region.results.axis[i].stride[INPUT] = dense_strides[i];
    }
    take_region(worker, job, &region);
    arena_release(worker, mark);
}

/* A network takes about as long as staging does. So if its cell has long rows, only their ends are staged. */
static void filter_cell(struct worker *worker, const struct medians *job, const struct window_cell *cell) {
    enum { ENDS_PER_LONG_ROW = 12 };
    int last = cell->results.rank - 1;
    int64_t end = max_i64(WIDEST_VECTOR / SIZE_OF(job->windowing.x->type), MOST_NETWORK_TAPS);
    if (job->route != BY_NETWORK || cell->results.axis[last].length < ENDS_PER_LONG_ROW * end) {
        take_bordered_region(worker, job, cell);
        return;
    }
    const struct axis *row = &cell->results.axis[last];
    bool starts_inside = whole_windows(&job->windowing, last, cell->first_taps[last], 1) > 0;
    bool ends_inside = whole_windows(&job->windowing, last, cell->first_taps[last] + row->length - 1, 1) > 0;
    const int64_t cuts[] = {0, starts_inside ? 0 : end, row->length - (ends_inside ? 0 : end), row->length};
    struct window_cell part = *cell;
    for (size_t i = 0; i + 1 < sizeof cuts / sizeof *cuts; i++) {
        part.first_taps[last] = cell->first_taps[last] + cuts[i];
        part.offset = cell->offset + cuts[i] * row->stride[RESULT];
        part.results.axis[last].length = cuts[i + 1] - cuts[i];
        if (cuts[i + 1] > cuts[i]) take_bordered_region(worker, job, &part);
    }
}

/* ---- Tasks ---- */

static void medians_task(const void *data, int64_t task, struct worker *worker) {
    const struct medians *job = data;
    const struct tc_array *x = job->windowing.x;
    struct window_cell cell;
    locate_windows(&job->windowing, task, &cell);
    if (job->is_filter) {
        filter_cell(worker, job, &cell);
        return;
    }
    struct region region = {.values = x->data, .swapped = x->swapped, .offset = cell.offset, .results = cell.results};
    take_clipped_regions(worker, job, &cell, 0, &region);
}

static enum median_route choose_route(const struct medians *job) {
    for (int i = 0; i < job->windowing.grid.axes.rank; i++) {
        const struct tc_window_axis *window = &job->windowing.window[i];
        if (window->stride > 1 || (window->dilation > 1 && window->kernel > 1)) return BY_SELECTION;
    }
    if (suits_network(job)) return BY_NETWORK;
    if (suits_counts(job)) return BY_COUNTS;
    return suits_ranks(job) ? BY_RANKS : BY_SELECTION;
}

static void cut_cells(struct medians *job) {
    enum { NETWORK_CELL_BYTES = 192 * KIB, OTHER_CELL_BYTES = 64 * KIB };
    struct windowing *windowing = &job->windowing;
    int size = SIZE_OF(windowing->x->type);
    if (job->route == BY_RANKS) fill_windows(windowing, positions_for_ranks(job));
    else cut_windows(windowing, job->route == BY_NETWORK ? NETWORK_CELL_BYTES : OTHER_CELL_BYTES, size);
    if (job->route != BY_NETWORK) return;

    /* The cells of a row should be a whole number of cache lines apart. */
    struct grid *grid = &windowing->grid;
    int last = grid->axes.rank - 1;
    grid->extent[last] = min_i64(round_up(grid->extent[last], WIDEST_VECTOR / size), grid->axes.axis[last].length);
}

int run_medians(const struct tc_call *call, int threads) {
    const struct tc_array *x = call->arrays;
    struct medians job = {
        .reduction = call->reduction,
        .is_filter = call->windows->is_filter,
        .skip_nan = call->reduction->skip_nan && IS_FLOAT(x->type),
        .to = results_of(call),
    };
    set_up_windowing(&job.windowing, call->windows, job.to, x, NO_AXIS);
    job.route = choose_route(&job);
    cut_cells(&job);
    return run_tasks(medians_task, &job, cell_count(&job.windowing.grid), threads);
}
