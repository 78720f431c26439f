/* Pools along one axis at a time, from the slowest to the fastest. The first pass measures the input into accumulators,
 * and each later pass combines neighbouring accumulators. Nothing is ever subtracted, as it would be from a running
 * sum, so a NaN reaches only the windows that hold it.
 *
 * The cell's input is made dense, and each pass treats all of it as one long sequence, which keeps the vectors full.
 * Windows that straddle the end of an axis then give meaningless accumulators, which are dropped at the end. */
#include <limits.h>

#include "kernels/kernels.h"
#include "passes.h"

/* How many steps the pass's output has: one for each window that fits in the sequence. */
static int64_t steps_out(struct pass pass) {
    return (pass.count / pass.inner - (pass.kernel - 1) * pass.dilation - 1) / pass.stride + 1;
}

static int64_t items_out(struct pass pass) { return steps_out(pass) * pass.inner; }

static bool keeps_only_extremes(const struct reducer *reducer) {
    enum fold_name fold = reducer->statistics[0].fold;
    return reducer->statistic_count == 1 && (fold == FOLD_MAX || fold == FOLD_MIN);
}

/* ---- The first pass ---- */

/* Zero for a sum, NaN for a count, and for an extreme the value that never wins. It has the input's type and byte
 * order. */
static uint64_t padding_for(enum tc_op op, const struct tc_array *x) {
    uint64_t padding = 0;
    if (op != TC_MAX && op != TC_MIN && op != TC_COUNT) return padding;
    if (IS_FLOAT(x->type)) {
        double highest = has_infinity(x->type) ? INFINITY : highest_finite(x->type);
        double value = op == TC_MAX ? -highest : highest;
        if (op == TC_COUNT) value = NAN;
        convert(&padding, x->type, &value, TC_F64, 1, ALLOW_OVERFLOW);
    } else {
        uint64_t sign_bit = (uint64_t)1 << (CHAR_BIT * SIZE_OF(x->type) - 1);
        uint64_t lowest = IS_SIGNED(x->type) ? sign_bit : 0;
        padding = op == TC_MAX ? lowest : ~lowest;
    }
    if (x->swapped) kernels->swap_bytes(&padding, &padding, 1, SIZE_OF(x->type));
    return padding;
}

/* Copies the spans' elements to `to`: dense, padded and in native byte order. */
static void stage_input(const struct pooling *job, const struct span spans[], char *to) {
    const struct tc_array *x = job->windowing.x;
    int64_t dense_strides[TC_MAX_RANK];
    int64_t count = 1;
    for (int i = job->windowing.grid.axes.rank - 1; i >= 0; i--) {
        dense_strides[i] = count * SIZE_OF(x->type);
        count *= spans[i].count;
    }
    uint64_t padding = padding_for(pooled_op(job), x);
    struct axis no_extra_axis = {.length = 1};
    stage_windows(&job->windowing, 0, spans, no_extra_axis, &padding, to, dense_strides);
    if (x->swapped) kernels->swap_bytes(to, to, count, SIZE_OF(x->type));
}

/* The spans' elements, dense, padded and in native byte order, as an operand whose strides are yet to be set. They are
 * staged unless they already lie that way in the input. */
static struct operand dense_input(struct worker *worker, const struct pooling *job, const struct span spans[]) {
    const struct windowing *windowing = &job->windowing;
    const struct tc_array *x = windowing->x;
    enum tc_type type = job->reducer.reduction->type;
    int64_t size = SIZE_OF(x->type);
    int64_t bytes = size;
    int64_t offset = 0;
    bool is_in_place = !x->swapped;
    for (int i = windowing->grid.axes.rank - 1; i >= 0; i--) {
        int64_t first = spans[i].first - windowing->window[i].block_start;
        int64_t last = first + (spans[i].count - 1) * spans[i].step;
        int64_t stride = windowing->grid.axes.axis[i].stride[INPUT];
        bool is_inside = first >= 0 && last < windowing->block_length[i];
        bool has_gaps = spans[i].count != 1 && stride * spans[i].step != bytes;
        if (!is_inside || has_gaps) is_in_place = false;
        offset += first * stride;
        bytes *= spans[i].count;
    }
    if (is_in_place && bytes >= WIDEST_VECTOR) {
        return (struct operand){.data = address(x, offset), .end = end_of(x), .type = type};
    }
    char *staged = arena_alloc(worker, bytes);
    stage_input(job, spans, staged);
    return (struct operand){.data = staged, .end = staged + bytes + SLACK, .type = type};
}

/* The windows make one piece: each is a slab, and its taps are the depth. */
static void measure_pass(struct worker *worker, const struct reducer *reducer, struct pass pass, struct operand input,
                         const struct accumulator *out) {
    int64_t step_bytes = pass.inner * SIZE_OF(input.type);
    struct piece piece = {.slabs = steps_out(pass), .depth = pass.kernel, .width = pass.inner, .x = input};
    piece.skip_nan = reducer->skip_nan;
    piece.x.slab_stride = pass.stride * step_bytes;
    piece.x.depth_stride = pass.dilation * step_bytes;
    /* With a stride of 1 each slab starts where the one before ends, so they can be one wide slab. */
    if (pass.stride == 1) {
        piece.width *= piece.slabs;
        piece.slabs = 1;
    }
    measure_deep_piece(worker, reducer, &piece, out);
}

/* ---- Later passes ---- */

static int64_t highest_bit(uint64_t value) {
    enum { TOP_BIT = 63 };
    return (int64_t)1 << (TOP_BIT - __builtin_clzll(value));
}

/* Combines `taps` items that lie `distance` apart, for each of `count` consecutive starts. Returns the accumulator that
 * holds the windows: `in` if there is one tap, and otherwise `out`.
 *
 * It works like exponentiation by squaring. For each bit of `taps` below the highest, it doubles the windows by
 * combining two that are adjacent, and then adds one more tap if the bit is set. Each round also computes the starts
 * past `count` that later rounds will read. An extreme may take a tap twice, so it needs no single taps: its last round
 * combines two windows that overlap. */
static const struct accumulator *slide(const struct reducer *reducer, const struct accumulator *in,
                                       const struct accumulator *out, int64_t taps, int64_t distance, int64_t count) {
    const struct accumulator *windows = in;
    bool may_overlap = keeps_only_extremes(reducer);
    int64_t covered = 1; /* the taps in each of `windows` */
    for (int64_t bit = highest_bit(taps) / 2; bit > 0; bit /= 2) {
        struct accumulator shifted;
        advance_accumulator(reducer, windows, covered * distance, &shifted);
        covered *= 2;
        combine_accumulators(reducer, out, windows, &shifted, count + (taps - covered) * distance);
        windows = out;
        if (taps & bit && !may_overlap) {
            advance_accumulator(reducer, in, covered * distance, &shifted);
            covered++;
            combine_accumulators(reducer, out, out, &shifted, count + (taps - covered) * distance);
        }
    }
    if (covered < taps) {
        struct accumulator shifted;
        advance_accumulator(reducer, out, (taps - covered) * distance, &shifted);
        combine_accumulators(reducer, out, out, &shifted, count);
    }
    return windows;
}

/* Copies a box of accumulators, whose strides on TO and FROM count accumulators and not bytes. */
static void copy_accumulator_box(const struct reducer *reducer, const struct accumulator *to,
                                 const struct accumulator *from, const struct axes *box) {
    for (int place = 0; place < reducer->statistic_count; place++) {
        int size = reducer->statistics[place].lane_size;
        for (int field = 0; field < reducer->statistics[place].fields; field++) {
            struct axes in_bytes;
            in_bytes.rank = box->rank;
            for (int i = 0; i < box->rank; i++) {
                const struct axis *axis = &box->axis[i];
                in_bytes.axis[i] = (struct axis){
                    .length = axis->length,
                    .stride = {[TO] = axis->stride[TO] * size, [FROM] = axis->stride[FROM] * size},
                };
            }
            copy_box(to->of[place].field[field], from->of[place].field[field], &in_bytes, size);
        }
    }
}

/* For steps that are long enough to fill vectors by themselves: combines each window's taps one by one. */
static void combine_by_steps(const struct reducer *reducer, struct pass pass, const struct accumulator *in,
                             const struct accumulator *out) {
    for (int64_t step = 0; step < steps_out(pass); step++) {
        struct accumulator total;
        struct accumulator first_tap;
        advance_accumulator(reducer, out, step * pass.inner, &total);
        advance_accumulator(reducer, in, step * pass.stride * pass.inner, &first_tap);
        for (int64_t i = 1; i < pass.kernel; i++) {
            struct accumulator tap;
            advance_accumulator(reducer, &first_tap, i * pass.dilation * pass.inner, &tap);
            combine_accumulators(reducer, &total, i == 1 ? &first_tap : &total, &tap, pass.inner);
        }
    }
}

/* For short steps. A phase is the taps whose numbers are equal modulo the stride. They read only every stride-th step,
 * so on a copy of just those steps they form a window of stride 1, which can slide. The phases are then combined. */
static void combine_by_phases(struct worker *worker, const struct reducer *reducer, struct pass pass,
                              const struct accumulator *in, const struct accumulator *out) {
    int mark = arena_mark(worker);
    int64_t steps = steps_out(pass);
    int64_t count = steps * pass.inner;
    int64_t distance = pass.dilation * pass.inner;
    struct accumulator thinned;
    struct accumulator slid;
    alloc_accumulator(worker, reducer, pass.count / pass.stride + pass.inner, &thinned);
    alloc_accumulator(worker, reducer, pass.count / pass.stride + pass.inner, &slid);
    for (int64_t phase = 0; phase < min_i64(pass.kernel, pass.stride); phase++) {
        int64_t taps = ceil_div(pass.kernel - phase, pass.stride);
        struct axes box;
        box.rank = 2;
        box.axis[0] = (struct axis){
            .length = steps + (taps - 1) * pass.dilation,
            .stride = {[TO] = pass.inner, [FROM] = pass.stride * pass.inner},
        };
        box.axis[1] = (struct axis){.length = pass.inner, .stride = {[TO] = 1, [FROM] = 1}};
        struct accumulator first_tap;
        advance_accumulator(reducer, in, phase * distance, &first_tap);

        /* The first phase must end up in `out`. With one tap there is nothing to slide, so it is copied there. */
        const struct accumulator *copy = phase == 0 && taps == 1 ? out : &thinned;
        copy_accumulator_box(reducer, copy, &first_tap, &box);
        const struct accumulator *windows = slide(reducer, copy, phase == 0 ? out : &slid, taps, distance, count);
        if (phase > 0) combine_accumulators(reducer, out, out, windows, count);
    }
    arena_release(worker, mark);
}

/* The pass must have at least two taps. */
static void combine_pass(struct worker *worker, const struct reducer *reducer, struct pass pass,
                         const struct accumulator *in, const struct accumulator *out) {
    enum { LONG_STEP_BYTES = 256 };
    bool has_long_steps = pass.inner * reducer->statistics[0].lane_size >= LONG_STEP_BYTES;
    if (pass.stride == 1) slide(reducer, in, out, pass.kernel, pass.dilation * pass.inner, items_out(pass));
    else if (has_long_steps) combine_by_steps(reducer, pass, in, out);
    else combine_by_phases(worker, reducer, pass, in, out);
}

/* ---- A cell ---- */

static int64_t common_divisor(int64_t a, int64_t b) { return b == 0 ? a : common_divisor(b, a % b); }

/* Sets the span and the pass of one axis, when those of the faster axes are set. */
static void plan_axis(const struct tc_window_axis *window, const struct window_cell *cell, int axis,
                      struct cell_plan *plan) {
    /* All taps lie a multiple of `step` from the first, so the positions between need not be laid out. */
    int64_t step = window->kernel == 1 ? window->stride : common_divisor(window->stride, window->dilation);
    int64_t stride = window->stride / step;
    int64_t dilation = max_i64(window->dilation / step, 1);
    int64_t results = cell->results.axis[axis].length;
    int64_t positions = (results - 1) * stride + (window->kernel - 1) * dilation + 1;
    /* A single window can have any stride. A huge one would only add padding. */
    if (results == 1) stride = min_i64(stride, positions);
    if (common_divisor(stride, dilation) > 1) stride = 1;
    /* The span is a whole number of strides, so that the windows stay in step when the next slower axis moves on. */
    plan->spans[axis] =
        (struct span){.first = cell->first_taps[axis], .count = round_up(positions, stride), .step = step};
    plan->passes[axis] = (struct pass){
        .kernel = window->kernel,
        .stride = stride,
        .dilation = dilation,
        .inner = plan->elements,
    };
    plan->elements *= plan->spans[axis].count;
}

void plan_cell(const struct windowing *windowing, const struct window_cell *cell, struct cell_plan *plan) {
    plan->elements = 1;
    plan->first_axis = cell->results.rank;
    plan->results.rank = cell->results.rank;
    int64_t dense_stride = 1;
    int64_t pooled_stride = 1;
    for (int i = cell->results.rank - 1; i >= 0; i--) {
        plan_axis(&windowing->window[i], cell, i, plan);
        if (windowing->window[i].kernel > 1) plan->first_axis = i;
        int64_t length = cell->results.axis[i].length;
        plan->results.axis[i] =
            (struct axis){.length = length, .stride = {[TO] = dense_stride, [FROM] = pooled_stride}};
        dense_stride *= length;
        pooled_stride *= plan->spans[i].count / plan->passes[i].stride;
    }
}

/* Measuring reads an element once for each window that holds it. Past this many, sliding is quicker. */
static bool is_quick_to_measure(const struct pass *pass) {
    enum { MAX_READS = 16 };
    return pass->kernel <= MAX_READS * pass->stride;
}

/* Which of the span's positions lie inside the block, counted from the span's first. */
static struct span part_inside(const struct windowing *windowing, int axis, struct span span) {
    int64_t start = windowing->window[axis].block_start - span.first;
    int64_t first = min_i64(ceil_div(max_i64(start, 0), span.step), span.count);
    int64_t end = min_i64(ceil_div(max_i64(start + windowing->block_length[axis], 0), span.step), span.count);
    return (struct span){.first = first, .count = end - first, .step = 1};
}

/* No value leaves moments unchanged. Their padding is measured as zeros, and then given a count of 0, which makes it
 * the moments of nothing. A first pass that pooled along `pooled_axis` must have met no padding along it. */
static void empty_padding(const struct pooling *job, const struct cell_plan *plan, int pooled_axis,
                          const struct accumulator *accumulator, int64_t items) {
    double *counts = accumulator->of[job->reducer.of_op[0]].field[MOMENTS_COUNT];
    int64_t inner = 1;
    for (int axis = plan->results.rank - 1; axis >= 0; axis--) {
        int64_t length = plan->spans[axis].count;
        if (axis == pooled_axis) {
            inner *= length / plan->passes[axis].stride;
            continue;
        }
        struct span inside = part_inside(&job->windowing, axis, plan->spans[axis]);
        for (int64_t start = 0; inside.count < length && start < items; start += length * inner) {
            int64_t end = min_i64(start + length * inner, items);
            for (int64_t i = start; i < min_i64(start + inside.first * inner, end); i++) counts[i] = 0;
            for (int64_t i = start + (inside.first + inside.count) * inner; i < end; i++) counts[i] = 0;
        }
        inner *= length;
    }
}

static bool has_moments(const struct pooling *job) { return job->reducer.statistics[0].kind == STATISTIC_MOMENTS; }

/* The axis that the first pass pools along. With NO_AXIS, it makes an accumulator of each element. */
static int axis_to_measure(const struct pooling *job, const struct cell_plan *plan) {
    int axis = plan->first_axis;
    if (axis == plan->results.rank || !is_quick_to_measure(&plan->passes[axis])) return NO_AXIS;
    bool has_padding = part_inside(&job->windowing, axis, plan->spans[axis]).count < plan->spans[axis].count;
    return has_padding && has_moments(job) ? NO_AXIS : axis;
}

static struct pass first_pass(const struct cell_plan *plan, int axis) {
    struct pass pass = {.kernel = 1, .stride = 1, .dilation = 1, .inner = 1};
    if (axis != NO_AXIS) pass = plan->passes[axis];
    pass.count = plan->elements;
    return pass;
}

void measure_cell(struct worker *worker, const struct pooling *job, const struct cell_plan *plan, int axis,
                  const struct accumulator *out) {
    /* The extreme of one element is that element, unless the fold widens it. */
    const struct statistic *statistic = job->reducer.statistics;
    bool is_copy = axis == NO_AXIS && keeps_only_extremes(&job->reducer) &&
                   find_fold(statistic->type, statistic->fold)->lanes->type == job->windowing.x->type;
    if (is_copy) {
        stage_input(job, plan->spans, out->of[0].field[0]);
        return;
    }
    struct pass pass = first_pass(plan, axis);
    measure_pass(worker, &job->reducer, pass, dense_input(worker, job, plan->spans), out);
    if (has_moments(job)) empty_padding(job, plan, axis, out, items_out(pass));
}

const struct accumulator *combine_cell(struct worker *worker, const struct reducer *reducer,
                                       const struct cell_plan *plan, int measured_axis,
                                       const struct accumulator accumulators[2]) {
    const struct accumulator *current = &accumulators[0];
    const struct accumulator *spare = &accumulators[1];
    int64_t count = items_out(first_pass(plan, measured_axis));
    for (int i = plan->first_axis; i < plan->results.rank; i++) {
        struct pass pass = plan->passes[i];
        if (pass.kernel == 1 || i == measured_axis) continue;
        pass.count = count;
        combine_pass(worker, reducer, pass, current, spare);
        count = items_out(pass);
        const struct accumulator *combined = spare;
        spare = current;
        current = combined;
    }
    if (is_dense(&plan->results, FROM, 1)) return current;
    copy_accumulator_box(reducer, spare, current, &plan->results);
    return spare;
}

void pool_by_passes(struct worker *worker, const struct pooling *job, const struct window_cell *cell,
                    struct accumulator *out) {
    struct cell_plan plan;
    plan_cell(&job->windowing, cell, &plan);
    int axis = axis_to_measure(job, &plan);
    int64_t count = items_out(first_pass(&plan, axis));
    struct accumulator accumulators[2];
    alloc_accumulator(worker, &job->reducer, count, &accumulators[0]);
    alloc_accumulator(worker, &job->reducer, count, &accumulators[1]);
    measure_cell(worker, job, &plan, axis, &accumulators[0]);
    *out = *combine_cell(worker, &job->reducer, &plan, axis, accumulators);
}
