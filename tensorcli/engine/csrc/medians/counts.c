/* Fills in the request to count bytes (`struct byte_windows` in kernels/window_kernels.h), for each plane of a region.
 */
#include "routes.h"

/* The windows' two axes: the slower, and then the faster. */
static int axis_down(const struct windowing *windowing) { return first_windowed_axis(windowing); }

static int axis_across(const struct windowing *windowing) {
    int axis = windowing->grid.axes.rank - 1;
    while (windowing->window[axis].kernel == 1) axis--;
    return axis;
}

bool suits_counts(const struct medians *job) {
    enum { FEWEST_TAPS = 48 }; /* with fewer, selection is quicker */
    const struct windowing *windowing = &job->windowing;
    int64_t taps = job->reduction->group_size;
    bool gives_an_element = job->is_filter || taps % 2 == 1;
    bool has_bytes = SIZE_OF(windowing->x->type) == 1 && !IS_FLOAT(windowing->x->type);
    if (!has_bytes || windowed_axis_count(windowing) != 2 || !gives_an_element) return false;
    return taps >= FEWEST_TAPS && taps <= INT16_MAX && windowing->window[axis_down(windowing)].kernel <= INT8_MAX;
}

void medians_by_counts(struct worker *worker, const struct medians *job, const struct region *region) {
    const struct axes *results = &region->results;
    enum tc_type type = IS_SIGNED(job->windowing.x->type) ? TC_I8 : TC_U8;
    int64_t pitches[TC_MAX_RANK];
    int64_t count;
    const uint8_t *values = (const uint8_t *)copy_region(worker, job, region, type, pitches, &count);
    uint8_t *medians = arena_alloc(worker, element_count(results));

    /* The other axes make a grid whose cells are the planes. */
    struct byte_windows windows = {.sign = type == TC_I8 ? (uint8_t)INT8_MIN : 0};
    struct grid planes;
    planes.axes.rank = results->rank;
    int64_t out_step = 1;
    for (int i = results->rank - 1; i >= 0; i--) {
        int64_t length = results->axis[i].length;
        planes.axes.axis[i] = (struct axis){.length = length, .stride = {[TO] = out_step, [FROM] = pitches[i]}};
        planes.extent[i] = region->taps[i] > 1 ? length : 1;
        struct byte_axis along = {
            .results = length, .kernel = region->taps[i], .step = pitches[i], .out_step = out_step};
        if (i == axis_down(&job->windowing)) windows.down = along;
        if (i == axis_across(&job->windowing)) windows.across = along;
        out_step *= length;
    }
    int mark = arena_mark(worker);
    for (int64_t plane = 0; plane < cell_count(&planes); plane++) {
        int64_t offsets[CURSORS] = {0};
        struct axes box;
        locate_cell(&planes, plane, offsets, &box);
        windows.values = values + offsets[FROM];
        windows.out = medians + offsets[TO];
        kernels->windows->count_bytes(worker, &windows);
        arena_release(worker, mark);
    }
    write_dense(worker, job->to, region->offset, results, RESULT, medians, type, job->reduction->refuse_overflow);
}
