/* Pools windows that are long on their slowest axis, at a cost that does not depend on that length (the method of van
 * Herk, Gil and Werman). It sweeps along that axis a plane at a time, where a plane is one step's worth of the cell.
 *
 * The planes are taken in runs as long as the window. A window is then a suffix of one run and a prefix of the next, so
 * it takes one combination to make, and two to keep up the prefixes and the suffixes. Nothing is ever subtracted. Each
 * plane of windows is pooled along the other axes by passes, while it is still in the first-level cache. */
#include "kernels/lookahead.h"
#include "passes.h"

bool suits_sweep(const struct pooling *job) {
    enum {
        FEWEST_STRIDES_PER_WINDOW = 9,
        SMALLEST_PLANE_BYTES = KIB, /* of accumulators; a smaller plane does not repay the calls that it takes */
    };
    const struct windowing *windowing = &job->windowing;
    int axis = first_windowed_axis(windowing);
    if (axis == NO_AXIS) return false;
    int64_t plane_bytes = job->reducer.bytes_per_group;
    for (int i = axis + 1; i < windowing->grid.axes.rank; i++) plane_bytes *= windowing->block_length[i];
    const struct tc_window_axis *window = &windowing->window[axis];
    bool is_long = window->dilation == 1 && window->kernel >= FEWEST_STRIDES_PER_WINDOW * window->stride;
    return is_long && axis + 1 < windowing->grid.axes.rank && plane_bytes >= SMALLEST_PLANE_BYTES;
}

void cut_sweeps(struct pooling *job) {
    enum {
        RUN_BYTES = 512 * KIB,
        SMALLEST_PLANE_BYTES = 4 * KIB,
        LARGEST_PLANE_BYTES = 12 * KIB,
        RUNS_PER_CELL = 4, /* one more has to be read before the first result */
        FEWEST_PLANES = 64,
    };
    struct windowing *windowing = &job->windowing;
    struct grid *grid = &windowing->grid;
    int axis = first_windowed_axis(windowing);
    const struct tc_window_axis *window = &windowing->window[axis];

    struct windowing plane = *windowing;
    for (int i = 0; i <= axis; i++) {
        plane.window[i] = plain_window(1);
        plane.grid.axes.axis[i].length = 1;
    }
    int64_t plane_bytes = clamp(RUN_BYTES / window->kernel, SMALLEST_PLANE_BYTES, LARGEST_PLANE_BYTES);
    cut_windows(&plane, plane_bytes, job->reducer.bytes_per_group);
    for (int i = 0; i < grid->axes.rank; i++) grid->extent[i] = plane.grid.extent[i];
    int64_t planes = max_i64(RUNS_PER_CELL * window->kernel, FEWEST_PLANES);
    grid->extent[axis] = even_part(grid->axes.axis[axis].length, planes / window->stride);
}

/* The planes of one run. Up to the latest that was measured they are the present run's own planes, and after it they
 * are the suffixes of the run before. */
struct run {
    const struct reducer *reducer;
    struct accumulator planes;
    int64_t items; /* in a plane */
    int64_t pitch; /* from one plane to the next, which leaves room for whole vectors */
};

static void plane_of(const struct run *run, int64_t place, struct accumulator *plane) {
    advance_accumulator(run->reducer, &run->planes, place * run->pitch, plane);
}

/* The suffix from the first plane on is a whole window, which the prefix has given already. */
static void turn_into_suffixes(const struct run *run, int64_t length) {
    for (int64_t place = length - 2; place > 0; place--) {
        struct accumulator plane;
        struct accumulator later;
        plane_of(run, place, &plane);
        plane_of(run, place + 1, &later);
        combine_accumulators(run->reducer, &plane, &plane, &later, run->items);
    }
}

/* Plans to prefetch what `plane` would read at the block's first position along the swept axis. */
static struct lookahead plan_lookahead(const struct windowing *within_plane, struct window_cell plane, int axis) {
    enum { TURNS_PER_PLANE = 4 };
    plane.first_taps[axis] = within_plane->window[axis].block_start;
    int64_t offset = clip_to_input(within_plane, &plane);
    const struct tc_array *x = within_plane->x;
    return lookahead_over(&plane.results, INPUT, address(x, offset), SIZE_OF(x->type), TURNS_PER_PLANE);
}

/* The same at another position, or nothing if that lies outside the block. */
static struct lookahead moved_to_plane(struct lookahead ahead, const struct windowing *windowing, int axis,
                                       int64_t position) {
    position -= windowing->window[axis].block_start;
    if (!ahead.runs || position < 0 || position >= windowing->block_length[axis]) return (struct lookahead){0};
    ahead.run += position * windowing->grid.axes.axis[axis].stride[INPUT];
    return ahead;
}

void pool_by_sweep(struct worker *worker, const struct pooling *job, const struct window_cell *cell) {
    const struct reducer *reducer = &job->reducer;
    int axis = first_windowed_axis(&job->windowing);
    const struct tc_window_axis *window = &job->windowing.window[axis];

    /* The passes see one plane, with no window along the swept axis. */
    struct windowing within_plane = job->windowing;
    within_plane.window[axis].kernel = 1;
    struct window_cell results = *cell;
    results.results.axis[axis].length = 1;
    struct cell_plan plan;
    plan_cell(&within_plane, &results, &plan);

    struct run run = {.reducer = reducer, .items = plan.elements};
    run.pitch = round_up(run.items, WIDEST_VECTOR) + WIDEST_VECTOR;
    struct accumulator prefix;
    struct accumulator windows[2];
    alloc_accumulator(worker, reducer, window->kernel * run.pitch, &run.planes);
    alloc_accumulator(worker, reducer, run.items, &prefix);
    alloc_accumulator(worker, reducer, run.items, &windows[0]);
    alloc_accumulator(worker, reducer, run.items, &windows[1]);

    struct lookahead first_plane = plan_lookahead(&within_plane, results, axis);

    int mark = arena_mark(worker);
    for (int64_t step = 0; step < footprint(window, cell->results.axis[axis].length); step++) {
        int64_t place = step % window->kernel;
        bool ends_run = place == window->kernel - 1;
        struct lookahead ahead = moved_to_plane(first_plane, &job->windowing, axis, cell->first_taps[axis] + step + 1);
        struct accumulator plane;
        plane_of(&run, place, &plane);
        plan.spans[axis].first = cell->first_taps[axis] + step;
        measure_cell(worker, job, &plan, NO_AXIS, &plane);
        look_ahead(&ahead);
        if (place == 0) copy_accumulator(reducer, &prefix, &plane, run.items);
        else combine_accumulators(reducer, &prefix, &prefix, &plane, run.items);
        look_ahead(&ahead);

        int64_t start = step + 1 - window->kernel; /* of the window that ends here */
        if (start >= 0 && start % window->stride == 0) {
            if (ends_run) {
                copy_accumulator(reducer, &windows[0], &prefix, run.items);
            } else {
                struct accumulator suffix;
                plane_of(&run, place + 1, &suffix);
                combine_accumulators(reducer, &windows[0], &suffix, &prefix, run.items);
            }
            look_ahead(&ahead);
            const struct accumulator *pooled = combine_cell(worker, reducer, &plan, NO_AXIS, windows);
            look_ahead(&ahead);
            finalize_cell(worker, job, &results, pooled);
            results.first_taps[axis] += window->stride;
            results.offset += results.results.axis[axis].stride[RESULT];
        }
        if (ends_run) turn_into_suffixes(&run, window->kernel);
        arena_release(worker, mark);
    }
}
