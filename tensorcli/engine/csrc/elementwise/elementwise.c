/* Ops that give one result for each element, over arrays of one shape and any layouts. */
#include "elementwise.h"

#include "arrays/copy.h"
#include "kernels/kernels.h"
#include "reduce/reduce.h"

enum { CELL_ELEMENTS = 16384, CELLS_PER_TASK = 4, TRANSPOSED_SIDE = 64 };

struct elementwise {
    const struct tc_array *array[CURSORS]; /* the output first, which sets the order of the walk */
    bool refuse_overflow;
    void (*compute)(struct worker *, const struct elementwise *, const int64_t offset[CURSORS],
                    const struct axes *cell);
    struct grid grid;
    int64_t cells;
};

/* An input that runs fastest along another axis gets square cells, so that both sides use whole cache lines. */
static void cut_cells(struct elementwise *job) {
    struct axes *axes = &job->grid.axes;
    axes->rank = 0;
    for (int i = 0; i < job->array[0]->rank; i++) {
        struct axis axis = {.length = job->array[0]->shape[i]};
        for (int cursor = 0; cursor < CURSORS && job->array[cursor]; cursor++)
            axis.stride[cursor] = job->array[cursor]->strides[i];
        push_axis(axes, axis);
    }
    sort_axes(axes, 0);
    int fastest = axes->rank - 1;
    for (int i = 0; i < axes->rank; i++)
        if (axes->axis[i].stride[1] && llabs(axes->axis[i].stride[1]) < llabs(axes->axis[fastest].stride[1]))
            fastest = i;
    int64_t across = fastest == axes->rank - 1 ? 1 : min_i64(TRANSPOSED_SIDE, axes->axis[fastest].length);
    fill_cells(&job->grid, CELL_ELEMENTS / max_i64(across, 1));
    if (across > 1) job->grid.extent[fastest] = max_i64(job->grid.extent[fastest], across);
    job->cells = cell_count(&job->grid);
}

static void run_cells(const void *data, int64_t task, struct worker *worker) {
    const struct elementwise *job = data;
    for (int64_t cell = task * CELLS_PER_TASK; cell < min_i64((task + 1) * CELLS_PER_TASK, job->cells); cell++) {
        int64_t offset[CURSORS] = {0};
        struct axes axes;
        locate_cell(&job->grid, cell, offset, &axes);
        job->compute(worker, job, offset, &axes);
        arena_release(worker, 0);
    }
}

static int run(struct elementwise *job, int threads) {
    cut_cells(job);
    return run_tasks(run_cells, job, ceil_div(job->cells, CELLS_PER_TASK), threads);
}

static void convert_cell(struct worker *worker, const struct elementwise *job, const int64_t offset[CURSORS],
                         const struct axes *cell) {
    const struct tc_array *from = job->array[FROM];
    const void *values = densify(worker, from, offset[FROM], cell, FROM, from->type);
    write_dense(worker, job->array[TO], offset[TO], cell, TO, values, from->type, true);
}

int convert_array(const struct tc_array *to, const struct tc_array *from, int threads) {
    return run(&(struct elementwise){.array = {to, from}, .compute = convert_cell}, threads);
}

enum { MEAN = FROM + 1, FACTOR };

/* Means and factors that repeat down the cell are laid out for a few rows only, which stay in the nearest cache. */
static void shorten_to_pattern(struct axes *pattern) {
    enum { PATTERN_ELEMENTS = 256, WHOLE_VECTORS = 64 };
    for (int i = 0; i < pattern->rank; i++) {
        struct axis *axis = &pattern->axis[i];
        if (axis->length == 1) continue;
        int64_t row = element_count(pattern) / axis->length, rows = ceil_div(PATTERN_ELEMENTS, row);
        if (!axis->stride[MEAN] && !axis->stride[FACTOR])
            axis->length = min_i64(axis->length, row < WHOLE_VECTORS ? round_up(rows, WHOLE_VECTORS) : rows);
        return;
    }
}

/* Returns whether any factor is 1. An integer result needs all of them finite. */
static bool check_factors(struct worker *worker, const char *factors, int64_t count, enum tc_type result_type) {
    bool has_ones = false;
    for (int64_t i = 0; i < count; i++) {
        double factor;
        memcpy(&factor, factors + i * sizeof factor, sizeof factor);
        if (!isfinite(factor) && !IS_FLOAT(result_type)) fail_task(worker, TC_UNUSABLE);
        has_ones |= factor == 1;
    }
    return has_ones;
}

static bool is_constant(const struct axes *axes, int cursor) {
    for (int i = 0; i < axes->rank; i++)
        if (axes->axis[i].stride[cursor]) return false;
    return true;
}

static void contrast_cell(struct worker *worker, const struct elementwise *job, const int64_t offset[CURSORS],
                          const struct axes *cell) {
    const struct tc_array *to = job->array[TO], *x = job->array[FROM];
    bool is_direct = to->type == x->type && !(IS_FLOAT(x->type) && job->refuse_overflow);
    enum tc_type type = is_direct ? x->type : TC_F64;
    struct axes pattern = *cell;
    shorten_to_pattern(&pattern);
    int64_t count = element_count(cell), period = element_count(&pattern), size = SIZE_OF(type);
    const void *means = densify(worker, job->array[MEAN], offset[MEAN], &pattern, MEAN, TC_F64);
    const void *factors = densify(worker, job->array[FACTOR], offset[FACTOR], &pattern, FACTOR, TC_F64);
    bool has_ones = check_factors(worker, factors, is_constant(cell, FACTOR) ? 1 : period, to->type);
    const char *values = densify(worker, x, offset[FROM], cell, FROM, type);
    char *results = place_for_dense(worker, to, offset[TO], cell, TO, type);
    for (int64_t done = 0; done < count; done += period)
        kernels->elementwise[type]->contrast(results + done * size, values + done * size, means, factors,
                                             min_i64(period, count - done), has_ones);
    write_dense(worker, to, offset[TO], cell, TO, results, type, job->refuse_overflow);
}

static int apply_contrast(const struct tc_call *call, const struct tc_array *means, int threads) {
    const struct tc_array *x = call->arrays, *factors = x + 1;
    return run(
        &(struct elementwise){.array = {results_of(call), x, means, factors}, call->refuse_overflow, contrast_cell},
        threads);
}

/* (x - mean) * factor + mean. Integers of x's own type are clamped; in any other type they must fit. */
int run_contrast(const struct tc_call *call, int threads) {
    if (!call->reduction) return apply_contrast(call, call->arrays + 2, threads);
    struct tc_array arrays[] = {call->arrays[0], call->arrays[0]}, *means = &arrays[1];
    int64_t bytes = sizeof(double);
    for (int i = means->rank; i--;) {
        bool is_reduced = call->reduced_axes >> i & 1;
        means->strides[i] = is_reduced ? 0 : bytes;
        bytes *= is_reduced ? 1 : means->shape[i];
    }
    means->type = TC_F64, means->swapped = false;
    if (!(means->data = malloc(max_i64(bytes, 1)))) return TC_OUT_OF_MEMORY;
    struct tc_call averaging = *call;
    averaging.arrays = arrays, averaging.input_count = 1;
    int status = run_reduce(&averaging, NULL, NULL, threads);
    if (status == TC_OK) status = apply_contrast(call, means, threads);
    free(means->data);
    return status;
}
