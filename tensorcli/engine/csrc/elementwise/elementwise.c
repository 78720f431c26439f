/* Ops that give one result for each element, over arrays of one shape and any layouts. The arrays are cut into cells
 * along the order in which the result is stored. Each cell's inputs are made dense, computed, and written out. */
#include "elementwise.h"

#include "arrays/copy.h"
#include "kernels/kernels.h"
#include "program/evaluate.h"
#include "reduce/reduce.h"

/* The cursors are TO for the result, FROM for x, and these two for contrast. */
enum { MEAN = FROM + 1, FACTOR };
/* With a program, FROM is for its leader, and this for its numbering. */
enum { NUMBER = FROM + 1 };

enum {
    CELL_ELEMENTS = 16384,
    CELLS_PER_TASK = 4,
    CACHED_RESULT_BYTES = 48 * MIB, /* a larger result would have left the cache before anything reads it */
    REPEATS_PER_CELL = 8,
    TRANSPOSED_SIDE = 64, /* a cell's length along x's fastest axis, if that is not the result's */
};

struct elementwise {
    const struct tc_array *array[CURSORS]; /* by cursor; those not in use are NULL */
    bool refuse_overflow;                  /* for contrast */
    bool is_streamed;                      /* likewise: the results bypass the caches */
    const struct evaluator *evaluator;     /* for a program */
    /* Computes and writes one cell, which starts at `offset` in each array. */
    void (*compute)(struct worker *, const struct elementwise *, const int64_t offset[CURSORS],
                    const struct axes *cell);
    struct grid grid;
    int64_t cells;
};

/* ---- Cells and tasks ---- */

/* The axis with the smallest stride in x, not counting those along which x repeats. */
static int fastest_input_axis(const struct axes *axes) {
    int fastest = axes->rank - 1;
    for (int i = 0; i < axes->rank; i++) {
        int64_t stride = llabs(axes->axis[i].stride[FROM]);
        if (stride != 0 && stride < llabs(axes->axis[fastest].stride[FROM])) fastest = i;
    }
    return fastest;
}

/* The fastest axis along which a large operand repeats, as a dark frame does along a stack; -1 if there is none. */
static int repeating_axis(const struct elementwise *job) {
    const struct evaluator *evaluator = job->evaluator;
    const struct axes *axes = &job->grid.axes;
    for (int i = axes->rank - 2; evaluator && i >= 0; i--) {
        if (repeats_much_along(evaluator, axes->axis[i].stride[NUMBER])) return i;
    }
    return -1;
}

static void cut_cells(struct elementwise *job, int64_t cell_elements) {
    struct axes *axes = &job->grid.axes;
    axes->rank = 0;
    for (int i = 0; i < job->array[TO]->rank; i++) {
        struct axis axis = {.length = job->array[TO]->shape[i]};
        for (int cursor = 0; cursor < CURSORS && job->array[cursor]; cursor++) {
            axis.stride[cursor] = job->array[cursor]->strides[i];
        }
        push_axis(axes, axis);
    }
    sort_axes(axes, TO);

    /* If x is fastest along another axis than the result, cells extend along both, so that both use whole cache lines.
     */
    int fastest = fastest_input_axis(axes);
    int64_t across = fastest == axes->rank - 1 ? 1 : min_i64(TRANSPOSED_SIDE, axes->axis[fastest].length);
    fill_cells(&job->grid, across > 1 ? CELL_ELEMENTS / across : cell_elements);
    if (across > 1) job->grid.extent[fastest] = max_i64(job->grid.extent[fastest], across);

    /* A cell that goes on along such an axis finds the operand's values in the cache. */
    int repeating = across > 1 ? -1 : repeating_axis(job);
    if (repeating >= 0 && job->grid.extent[repeating] == 1) {
        job->grid.extent[repeating] = even_part(axes->axis[repeating].length, REPEATS_PER_CELL);
    }
    job->cells = cell_count(&job->grid);
}

static void elementwise_task(const void *data, int64_t task, struct worker *worker) {
    const struct elementwise *job = data;
    int64_t first = task * CELLS_PER_TASK;
    int64_t end = min_i64(first + CELLS_PER_TASK, job->cells);
    for (int64_t cell = first; cell < end; cell++) {
        int64_t offset[CURSORS] = {0};
        struct axes axes;
        locate_cell(&job->grid, cell, offset, &axes);
        job->compute(worker, job, offset, &axes);
        arena_release(worker, EMPTY_ARENA);
    }
}

static int run_elementwise(struct elementwise *job, int64_t cell_elements, int threads) {
    cut_cells(job, cell_elements);
    return run_tasks(elementwise_task, job, ceil_div(job->cells, CELLS_PER_TASK), threads);
}

/* ---- Conversion ---- */

static void convert_cell(struct worker *worker, const struct elementwise *job, const int64_t offset[CURSORS],
                         const struct axes *cell) {
    const struct tc_array *from = job->array[FROM];
    const void *values = densify(worker, from, offset[FROM], cell, FROM, from->type);
    write_dense(worker, job->array[TO], offset[TO], cell, TO, values, from->type, REFUSE_OVERFLOW);
}

int convert_array(const struct tc_array *to, const struct tc_array *from, int threads) {
    struct elementwise job = {.array = {[TO] = to, [FROM] = from}, .compute = convert_cell};
    return run_elementwise(&job, CELL_ELEMENTS, threads);
}

/* ---- Programs ---- */

static void evaluate_cell(struct worker *worker, const struct elementwise *job, const int64_t offset[CURSORS],
                          const struct axes *cell) {
    const struct tc_array *to = job->array[TO];
    enum tc_type type = job->evaluator->program->output_types[0];
    if (type == to->type && can_write_in_place(cell, TO, SIZE_OF(type))) {
        struct outputs in_place = {.data = {address(to, offset[TO])}, .cursor = TO};
        in_place.is_streamed = element_count(&job->grid.axes) * SIZE_OF(type) > CACHED_RESULT_BYTES;
        evaluate_box(worker, job->evaluator, offset[NUMBER], cell, NUMBER, &in_place);
        return;
    }
    struct outputs dense = {.data = {arena_alloc(worker, element_count(cell) * SIZE_OF(type))}, .cursor = DENSE};
    evaluate_box(worker, job->evaluator, offset[NUMBER], cell, NUMBER, &dense);
    write_dense(worker, to, offset[TO], cell, TO, dense.data[0], type, REFUSE_OVERFLOW);
}

int evaluate_array(const struct tc_call *call, int threads) {
    const struct tc_array *to = results_of(call);
    for (int i = 0; i < to->rank; i++) {
        if (to->shape[i] == 0) return TC_OK;
    }
    struct evaluator evaluator;
    set_up_evaluator(&evaluator, call);
    struct elementwise job = {
        .array = {[TO] = to, [FROM] = evaluator.leader, [NUMBER] = &evaluator.numbering},
        .evaluator = &evaluator,
        .compute = evaluate_cell,
    };
    return run_elementwise(&job, CELL_ELEMENTS, threads);
}

/* ---- Conversion that clamps ---- */

/* The range of a type, as far as 64-bit integers reach. */
static uint64_t highest_integer_of(enum tc_type type) {
    if (IS_FLOAT(type)) return highest_finite(type) < 0x1p64 ? (uint64_t)highest_finite(type) : UINT64_MAX;
    if (type == TC_BOOL) return 1;
    return UINT64_MAX >> (64 - 8 * SIZE_OF(type) + (IS_SIGNED(type) ? 1 : 0));
}

static int64_t lowest_integer_of(enum tc_type type) {
    if (IS_FLOAT(type)) return highest_finite(type) < 0x1p63 ? -(int64_t)highest_finite(type) : INT64_MIN;
    return IS_SIGNED(type) ? -(int64_t)highest_integer_of(type) - 1 : 0;
}

static void clamp_64_bits(uint64_t *to, const char *from, int64_t count, bool is_signed, enum tc_type range) {
    const uint64_t highest = highest_integer_of(range);
    const int64_t lowest = lowest_integer_of(range);
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits;
        memcpy(&bits, from + i * sizeof bits, sizeof bits);
        bool is_negative = is_signed && (int64_t)bits < 0;
        if (is_negative) to[i] = (int64_t)bits < lowest ? (uint64_t)lowest : bits;
        else to[i] = bits > highest ? highest : bits;
    }
}

/* An infinity stays, if the type has one. */
static void clamp_floats(double *to, const char *from, int64_t count, enum tc_type range) {
    const double highest = highest_finite(range);
    const double kept = has_infinity(range) ? INFINITY : highest;
    for (int64_t i = 0; i < count; i++) {
        double value;
        memcpy(&value, from + i * sizeof value, sizeof value);
        bool is_beyond = fabs(value) > highest && fabs(value) != kept;
        to[i] = is_beyond ? copysign(highest, value) : value;
    }
}

static bool has_nan(const char *values, int64_t count) {
    int64_t nans = 0;
    for (int64_t i = 0; i < count; i++) {
        double value;
        memcpy(&value, values + i * sizeof value, sizeof value);
        nans += value != value ? 1 : 0;
    }
    return nans > 0;
}

/* The values are clamped as float64, which holds them all, or else as the 64-bit integers that they are. */
static void saturate_cell(struct worker *worker, const struct elementwise *job, const int64_t offset[CURSORS],
                          const struct axes *cell) {
    const struct tc_array *from = job->array[FROM];
    const struct tc_array *to = job->array[TO];
    int64_t count = element_count(cell);
    bool is_wide_integer = !IS_FLOAT(from->type) && SIZE_OF(from->type) == sizeof(int64_t);
    enum tc_type type = is_wide_integer ? from->type : TC_F64;
    const char *values = densify(worker, from, offset[FROM], cell, FROM, type);
    void *clamped = arena_alloc(worker, count * SIZE_OF(type));
    if (is_wide_integer) {
        clamp_64_bits(clamped, values, count, IS_SIGNED(type), to->type);
    } else if (IS_FLOAT(to->type)) {
        clamp_floats(clamped, values, count, to->type);
    } else {
        if (IS_FLOAT(from->type) && has_nan(values, count)) fail_task(worker, TC_OVERFLOW);
        /* This conversion clamps whatever it reports as an overflow. */
        convert(clamped, to->type, values, TC_F64, count, ALLOW_OVERFLOW);
        type = to->type;
    }
    write_dense(worker, to, offset[TO], cell, TO, clamped, type, REFUSE_OVERFLOW);
}

int saturate_array(const struct tc_array *to, const struct tc_array *from, int threads) {
    struct elementwise job = {.array = {[TO] = to, [FROM] = from}, .compute = saturate_cell};
    return run_elementwise(&job, CELL_ELEMENTS, threads);
}

/* ---- Contrast ---- */

/* Means and factors usually repeat along a cell's slowest axis. If so, this shortens that axis to a few steps. Only
 * that pattern then needs to be made dense, and it stays in the first-level cache while it is applied again and again.
 */
static void shorten_to_pattern(struct axes *pattern) {
    enum { PATTERN_ELEMENTS = 256, WHOLE_VECTORS = 64 }; /* the latter is a number of elements, of any type */
    int slowest = 0;
    while (slowest < pattern->rank && pattern->axis[slowest].length == 1) slowest++;
    if (slowest == pattern->rank) return;
    struct axis *axis = &pattern->axis[slowest];
    if (axis->stride[MEAN] != 0 || axis->stride[FACTOR] != 0) return;

    int64_t elements_per_step = element_count(pattern) / axis->length;
    int64_t steps = ceil_div(PATTERN_ELEMENTS, elements_per_step);
    if (elements_per_step < WHOLE_VECTORS) steps = round_up(steps, WHOLE_VECTORS);
    axis->length = min_i64(axis->length, steps);
}

/* Returns whether any factor is 1. Fails the task if one is not finite and the result is an integer. */
static bool check_factors(struct worker *worker, const char *factors, int64_t count, enum tc_type result_type) {
    bool has_ones = false;
    for (int64_t i = 0; i < count; i++) {
        double factor;
        memcpy(&factor, factors + i * sizeof factor, sizeof factor); /* they may not be aligned */
        if (!isfinite(factor) && !IS_FLOAT(result_type)) fail_task(worker, TC_UNUSABLE);
        if (factor == 1) has_ones = true;
    }
    return has_ones;
}

static bool is_constant(const struct axes *axes, int cursor) {
    for (int i = 0; i < axes->rank; i++) {
        if (axes->axis[i].stride[cursor] != 0) return false;
    }
    return true;
}

/* A kernel writes the type that it reads, and reports no overflow. Where that will not do, it works in float64 and
 * `write_dense` converts. */
static enum tc_type contrast_type(const struct elementwise *job) {
    enum tc_type type = job->array[FROM]->type;
    bool is_direct = job->array[TO]->type == type && !(IS_FLOAT(type) && job->refuse_overflow);
    return is_direct ? type : TC_F64;
}

/* Computes a little at a time in the first-level cache, and streams that out. Only whole cache lines can bypass the
 * caches, so the bytes after the last whole one wait for the next batch. */
static void stream_contrast(struct worker *worker, const struct stretching *whole, enum tc_type type) {
    int64_t size = SIZE_OF(type);
    int64_t batch = round_up(KIB / size, whole->period);
    char *buffer = arena_alloc(worker, WIDEST_VECTOR + batch * size);
    struct stretching part = *whole;
    part.to = buffer + WIDEST_VECTOR;
    int64_t waiting = 0;
    for (int64_t done = 0; done < whole->count; done += batch) {
        part.x = whole->x + done * size;
        part.count = min_i64(batch, whole->count - done);
        kernels->elementwise[type]->contrast(&part);
        char *to = whole->to + done * size;
        int64_t bytes = part.count * size;
        bool is_last = done + part.count == whole->count;
        int64_t held_back = is_last ? 0 : (uintptr_t)(to + bytes) % WIDEST_VECTOR;
        kernels->stream_out(to - waiting, part.to - waiting, waiting + bytes - held_back, is_last);
        memmove(buffer, buffer + bytes, WIDEST_VECTOR);
        waiting = held_back;
    }
}

static void contrast_cell(struct worker *worker, const struct elementwise *job, const int64_t offset[CURSORS],
                          const struct axes *cell) {
    const struct tc_array *to = job->array[TO];
    const struct tc_array *x = job->array[FROM];
    enum tc_type type = contrast_type(job);

    struct axes pattern = *cell;
    shorten_to_pattern(&pattern);
    int64_t period = element_count(&pattern);
    const void *means = densify(worker, job->array[MEAN], offset[MEAN], &pattern, MEAN, TC_F64);
    const void *factors = densify(worker, job->array[FACTOR], offset[FACTOR], &pattern, FACTOR, TC_F64);
    bool has_ones = check_factors(worker, factors, is_constant(cell, FACTOR) ? 1 : period, to->type);

    const char *values = densify(worker, x, offset[FROM], cell, FROM, type);
    char *results = place_for_dense(worker, to, offset[TO], cell, TO, type);
    struct stretching stretching = {
        .to = results,
        .x = values,
        .count = element_count(cell),
        .period = period,
        .means = means,
        .factors = factors,
        .has_ones = has_ones,
    };
    if (job->is_streamed && results == address(to, offset[TO])) stream_contrast(worker, &stretching, type);
    else kernels->elementwise[type]->contrast(&stretching);
    write_dense(worker, to, offset[TO], cell, TO, results, type, job->refuse_overflow);
}

/* Places among the call's arrays. The means are there only if the call has no reduction. */
enum { X_INPUT, FACTORS_INPUT, MEANS_INPUT };

/* The arrays of a call, or the same part of each. */
struct contrast_arrays {
    struct tc_array to;
    struct tc_array x;
    struct tc_array factors;
};

static int64_t bytes_of(const struct tc_array *array) {
    int64_t bytes = SIZE_OF(array->type);
    for (int i = 0; i < array->rank; i++) bytes *= array->shape[i];
    return bytes;
}

/* Each cell prepares its pattern anew, which shows in the time of bytes and of streamed results. Those get larger
 * cells, unless values must be converted or the pattern would grow too, since such copies should stay in the cache. */
static int64_t contrast_cell_elements(struct elementwise *job) {
    enum { LARGE_CELL_ELEMENTS = 4 * CELL_ELEMENTS };
    enum tc_type type = contrast_type(job);
    bool is_converted = type != job->array[FROM]->type || type != job->array[TO]->type;
    bool gains = SIZE_OF(type) == 1 || job->is_streamed;
    if (is_converted || !gains || bytes_of(job->array[TO]) == 0) return CELL_ELEMENTS;
    cut_cells(job, LARGE_CELL_ELEMENTS);
    int64_t offset[CURSORS] = {0};
    struct axes pattern;
    locate_cell(&job->grid, 0, offset, &pattern);
    shorten_to_pattern(&pattern);
    return element_count(&pattern) <= CELL_ELEMENTS ? LARGE_CELL_ELEMENTS : CELL_ELEMENTS;
}

static int apply_contrast(const struct tc_call *call, const struct contrast_arrays *part, const struct tc_array *means,
                          int threads) {
    /* Narrower types are bound by their arithmetic, to which streaming would only add a copy. */
    bool is_bound_by_memory = SIZE_OF(part->to.type) >= (int)sizeof(float);
    struct elementwise job = {
        .array = {[TO] = &part->to, [FROM] = &part->x, [MEAN] = means, [FACTOR] = &part->factors},
        .refuse_overflow = call->refuse_overflow,
        .is_streamed = is_bound_by_memory && bytes_of(results_of(call)) > CACHED_RESULT_BYTES,
        .compute = contrast_cell,
    };
    return run_elementwise(&job, contrast_cell_elements(&job), threads);
}

static bool is_reduced(const struct tc_call *call, int axis) { return ((call->reduced_axes >> axis) & 1) != 0; }

/* Makes `means` a float64 array of x's shape, which is dense over the kept axes and repeats along the reduced ones. Its
 * data is NULL if there is no memory; the caller frees it. */
static void alloc_means(const struct tc_call *call, const struct tc_array *x, struct tc_array *means) {
    *means = *x;
    means->type = TC_F64;
    means->swapped = false;
    int64_t bytes = sizeof(double);
    for (int i = means->rank - 1; i >= 0; i--) {
        means->strides[i] = is_reduced(call, i) ? 0 : bytes;
        if (!is_reduced(call, i)) bytes *= means->shape[i];
    }
    means->data = malloc(max_i64(bytes, 1));
}

/* The means come from a reduction, with x as its input and them as its result. */
static int average_and_apply(const struct tc_call *call, const struct contrast_arrays *part, int threads) {
    struct tc_array arrays[2];
    arrays[0] = part->x;
    struct tc_array *means = &arrays[1];
    alloc_means(call, &part->x, means);
    if (!means->data) return TC_OUT_OF_MEMORY;
    struct tc_call averaging = *call;
    averaging.arrays = arrays;
    averaging.input_count = 1;
    int status = run_reduce(&averaging, NULL, NULL, threads);
    if (status == TC_OK) status = apply_contrast(call, part, means, threads);
    free(means->data);
    return status;
}

static void narrow_array(struct tc_array *array, int axis, int64_t first, int64_t length) {
    array->data = address(array, first * array->strides[axis]);
    array->shape[axis] = length;
}

/* Cuts the kept axes that are slower than every reduced one, from `axis` on, so that each part holds whole groups and
 * is still in the cache for its second pass. */
static int contrast_in_parts(const struct tc_call *call, const struct contrast_arrays *whole, int axis, int threads) {
    enum { CACHED_BYTES = 8 * MIB };
    int64_t bytes = bytes_of(&whole->x);
    bool can_cut = axis < whole->x.rank && (!is_reduced(call, axis) || whole->x.shape[axis] == 1);
    if (bytes <= CACHED_BYTES || !can_cut) return average_and_apply(call, whole, threads);
    int64_t length = whole->x.shape[axis];
    int64_t step = even_part(length, CACHED_BYTES / (bytes / length));
    int status = TC_OK;
    for (int64_t first = 0; first < length && status == TC_OK; first += step) {
        struct contrast_arrays part = *whole;
        int64_t count = min_i64(step, length - first);
        narrow_array(&part.to, axis, first, count);
        narrow_array(&part.x, axis, first, count);
        narrow_array(&part.factors, axis, first, count);
        status = contrast_in_parts(call, &part, axis + 1, threads);
    }
    return status;
}

int run_contrast(const struct tc_call *call, int threads) {
    struct contrast_arrays whole = {
        .to = *results_of(call),
        .x = call->arrays[X_INPUT],
        .factors = call->arrays[FACTORS_INPUT],
    };
    if (call->reduction) return contrast_in_parts(call, &whole, 0, threads);
    return apply_contrast(call, &whole, &call->arrays[MEANS_INPUT], threads);
}
