/* A filter whose kernel is a product of one factor for each axis, so that it costs the sum of their lengths and not the
 * product. A task stages a cell's input once. It then runs one stencil for each factor, from the slowest axis to the
 * fastest, and each pass reads the sums of the pass before while they are still in the cache. */
#include "stencil.h"

/* Makes `pass` the job of the factor along `axis`, whose weights start at `weights`. */
static void keep_one_factor(struct convolving *pass, const struct convolving *job, int axis, const char *weights) {
    for (int i = 0; i < job->windowing.grid.axes.rank; i++) {
        pass->windowing.window[i].kernel = i == axis ? job->windowing.window[i].kernel : 1;
    }
    pass->taps = job->windowing.window[axis].kernel;
    pass->convolution.weights = weights;
}

/* What the pass along `axis` computes: the cell's results as far as that axis, and beyond it all that the later passes
 * read. Only the last pass has strides in the results. */
static void box_of_pass(const struct convolving *job, const struct window_cell *cell, const struct planes *planes,
                        int axis, bool is_last, struct axes *box) {
    box->rank = cell->results.rank;
    for (int i = 0; i < box->rank; i++) {
        const struct axis *results = &cell->results.axis[i];
        box->axis[i] = (struct axis){
            .length = i <= axis ? results->length : planes->lengths[i],
            .stride = {[TO] = is_last ? results->stride[RESULT] : 0, [FROM] = planes->pitch[i] * job->size},
        };
    }
}

static void separable_task(const void *data, int64_t task, struct worker *worker) {
    static const uint64_t ZERO = 0;
    const struct convolving *job = data;
    struct window_cell cell;
    locate_windows(&job->windowing, task, &cell);
    struct planes planes;
    lay_out_planes(job, &cell, &planes);
    const char *values = stage_planes(worker, job, &cell, &planes, 0, 1);

    int passes_left = windowed_axis_count(&job->windowing);
    struct convolving pass = *job;
    const char *weights = job->convolution.weights;
    struct lookahead next_input;
    for (int axis = 0; passes_left > 0; axis++) {
        if (job->windowing.window[axis].kernel == 1) continue;
        keep_one_factor(&pass, job, axis, weights);
        struct axes box;
        box_of_pass(job, &cell, &planes, axis, passes_left == 1, &box);
        char *sums = arena_alloc(worker, planes.plane_pitch * job->size + SLACK);
        int mark = arena_mark(worker);
        struct stencil stencil = {.values = values, .weights = weights, .initial = &ZERO, .lookahead = &next_input};
        bool is_direct = plan_stencil(worker, &pass, &planes, &box, &stencil) == 0;
        if (weights == job->convolution.weights)
            next_input = plan_lookahead(job, task + 1, passes_left * stencil.count);
        stencil.sums = is_direct ? address(job->to, cell.offset) : sums;
        kernels->windows->apply_stencil(job->convolution.type, &stencil);
        arena_release(worker, mark);

        values = sums;
        weights += pass.taps * job->size;
        passes_left--;
        if (passes_left == 0 && !is_direct) write_sums(worker, job, cell.offset, &box, sums);
    }
}

int convolve_separably(struct convolving *job, int threads) {
    enum {
        WINDOWS_PER_CELL = 24, /* with fewer, much of a cell would be halo */
        SMALLEST_CELL_BYTES = 96 * KIB,
        LARGEST_CELL_BYTES = 512 * KIB,
    };
    struct windowing *windowing = &job->windowing;
    int64_t budget = clamp(WINDOWS_PER_CELL * job->taps * job->size, SMALLEST_CELL_BYTES, LARGEST_CELL_BYTES);
    cut_windows(windowing, budget, job->size);

    /* A cell should hold a whole number of each pass's patches. */
    struct grid *grid = &windowing->grid;
    for (int i = 0; i < grid->axes.rank; i++) {
        if (windowing->window[i].kernel == 1) continue;
        int64_t patch =
            i == grid->axes.rank - 1 ? STENCIL_VECTORS * kernels->vector_bytes / job->size : STENCIL_VECTORS;
        grid->extent[i] = min_i64(round_up(grid->extent[i], patch), grid->axes.axis[i].length);
    }
    job->channels_per_task = 1;
    return run_tasks(separable_task, job, cell_count(grid), threads);
}
