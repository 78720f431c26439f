/* Ops that give one result for each element, over arrays of one shape and any layouts. */
#include "copy.h"
#include "kernels.h"

enum { CELL_ELEMENTS = 4096, CELLS_PER_TASK = 16, TRANSPOSED_SIDE = 64 };

struct elementwise {
    const struct tc_array *array[TRACKS]; /* the output first, which sets the order of the walk */
    struct grid grid;
    int64_t cells;
};

/* An input that runs fastest along another axis gets square cells, so that both sides use whole cache lines. */
static void cut_cells(struct elementwise *job) {
    struct axes *axes = &job->grid.axes;
    axes->rank = 0;
    for (int i = 0; i < job->array[0]->rank; i++) {
        struct axis axis = {.length = job->array[0]->shape[i]};
        for (int track = 0; track < TRACKS && job->array[track]; track++) axis.stride[track] = job->array[track]->strides[i];
        push_axis(axes, axis);
    }
    sort_axes(axes, 0);
    int fastest = axes->rank - 1;
    for (int i = 0; i < axes->rank; i++)
        if (axes->axis[i].stride[1] && llabs(axes->axis[i].stride[1]) < llabs(axes->axis[fastest].stride[1])) fastest = i;
    int64_t across = fastest == axes->rank - 1 ? 1 : least(TRANSPOSED_SIDE, axes->axis[fastest].length);
    fill_cells(&job->grid, CELL_ELEMENTS / most(across, 1));
    if (across > 1) job->grid.extent[fastest] = most(job->grid.extent[fastest], across);
    job->cells = cell_count(&job->grid);
}

static int run_cells(task_function *function, struct elementwise *job, int threads) {
    cut_cells(job);
    return run_tasks(function, job, ceil_div(job->cells, CELLS_PER_TASK), threads);
}

/* Writes dense values to a cell of the output, converting them on the way. */
static void write_cell(struct worker *worker, const struct tc_array *to, int64_t offset, const struct axes *cell,
                       const void *values, enum tc_type type) {
    int64_t count = element_count(cell);
    bool is_direct = is_dense(cell, 0, SIZE_OF(to->type));
    if (is_direct || type != to->type || type == TC_BOOL) {
        void *converted = is_direct ? address(to, offset) : take(worker, count * SIZE_OF(to->type));
        if (!convert(converted, to->type, values, type, count, true)) fail(worker, TC_MISFIT);
        values = converted;
    }
    if (!is_direct) scatter(to, offset, cell, 0, values);
}

static void convert_task(const void *data, int64_t task, struct worker *worker) {
    const struct elementwise *job = data;
    const struct tc_array *from = job->array[1];
    for (int64_t cell = task * CELLS_PER_TASK; cell < least((task + 1) * CELLS_PER_TASK, job->cells); cell++) {
        int64_t offset[TRACKS] = {0};
        struct axes axes;
        locate_cell(&job->grid, cell, offset, &axes);
        write_cell(worker, job->array[0], offset[0], &axes, densify(worker, from, offset[1], &axes, 1, from->type), from->type);
        release(worker, 0);
    }
}

int tc_convert(const struct tc_array *to, const struct tc_array *from, int threads) {
    return run_cells(convert_task, &(struct elementwise){.array = {to, from}}, threads);
}
