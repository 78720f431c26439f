/* Pools along one window axis at a time: the first pass measures the input into accumulators, and the others
 * combine neighbouring accumulators. Nothing is ever subtracted, so a NaN reaches only the windows that hold it.
 *
 * A cell is dense and each pass treats it as one long line. Windows that straddle two rows give dead accumulators,
 * which are dropped at the end. */
#include "kernels/kernels.h"
#include "routes.h"

enum { LONGEST_MEASURED_SLIDE = 16, LONG_STEP_BYTES = 256 };

/* One axis's windows over a line of `count` items, in which a step along the axis is `inner` items. */
struct pass {
    int64_t kernel, stride, dilation, inner, count;
};

static int64_t steps_out(struct pass pass) {
    return (pass.count / pass.inner - (pass.kernel - 1) * pass.dilation - 1) / pass.stride + 1;
}

static int64_t common_divisor(int64_t a, int64_t b) { return b ? common_divisor(b, a % b) : a; }

static void measure_pass(struct worker *worker, const struct reducer *reducer, struct pass pass, const char *values,
                         const char *end, const struct accumulator *out) {
    enum tc_type type = reducer->reduction->type;
    int64_t size = SIZE_OF(type), step = pass.inner * size, steps = steps_out(pass);
    struct piece piece = {steps,
                          pass.kernel,
                          pass.inner,
                          {values, end, pass.stride * step, pass.dilation * step, type},
                          .skip_nan = false};
    if (pass.stride == 1) piece.slabs = 1, piece.width = steps * pass.inner;
    measure_deep_piece(worker, reducer, &piece, out);
}

/* Combines `taps` accumulators that lie `distance` apart, for `count` starts, by doubling the window. Returns `in` or
 * `out`. */
static const struct accumulator *slide(const struct reducer *reducer, const struct accumulator *in,
                                       const struct accumulator *out, int64_t taps, int64_t distance, int64_t count) {
    const struct accumulator *window = in;
    struct accumulator shifted;
    for (int64_t bit = (int64_t)1 << (63 - __builtin_clzll(taps)) >> 1, covered = 1; bit; bit /= 2, window = out) {
        advance_accumulator(reducer, window, covered * distance, &shifted);
        covered *= 2;
        combine_accumulators(reducer, out, window, &shifted, count + (taps - covered) * distance);
        if (!(taps & bit)) continue;
        advance_accumulator(reducer, in, covered++ * distance, &shifted);
        combine_accumulators(reducer, out, out, &shifted, count + (taps - covered) * distance);
    }
    return window;
}

/* Copies a box of accumulators; the strides count accumulators. */
static void copy_accumulators(const struct reducer *reducer, const struct accumulator *to,
                              const struct accumulator *from, const struct axes *box) {
    for (int place = 0; place < reducer->statistic_count; place++)
        for (int field = 0, size = reducer->statistics[place].lane_size; field < reducer->statistics[place].fields;
             field++) {
            struct axes bytes;
            bytes.rank = box->rank;
            for (int i = 0; i < box->rank; i++)
                bytes.axis[i] = (struct axis){box->axis[i].length,
                                              {box->axis[i].stride[TO] * size, box->axis[i].stride[FROM] * size}};
            copy_box(to->of[place].field[field], from->of[place].field[field], &bytes, size);
        }
}

static void combine_steps(const struct reducer *reducer, struct pass pass, const struct accumulator *in,
                          const struct accumulator *out) {
    for (int64_t step = 0; step < steps_out(pass); step++) {
        struct accumulator total, first, tap;
        advance_accumulator(reducer, out, step * pass.inner, &total);
        advance_accumulator(reducer, in, step * pass.stride * pass.inner, &first);
        for (int64_t i = 1; i < pass.kernel; i++) {
            advance_accumulator(reducer, &first, i * pass.dilation * pass.inner, &tap);
            combine_accumulators(reducer, &total, i == 1 ? &first : &total, &tap, pass.inner);
        }
    }
}

/* Taps that lie a whole number of strides apart read the same thinned-out line, along which they slide. */
static void combine_pass(struct worker *worker, const struct reducer *reducer, struct pass pass,
                         const struct accumulator *in, const struct accumulator *out) {
    int64_t steps = steps_out(pass), count = steps * pass.inner, distance = pass.dilation * pass.inner;
    if (pass.stride == 1) return (void)slide(reducer, in, out, pass.kernel, distance, count);
    if (pass.inner * reducer->statistics[0].lane_size >= LONG_STEP_BYTES) return combine_steps(reducer, pass, in, out);
    int before = arena_mark(worker);
    struct accumulator start, thinned, slid;
    alloc_accumulator(worker, reducer, pass.count / pass.stride + pass.inner, &thinned);
    alloc_accumulator(worker, reducer, pass.count / pass.stride + pass.inner, &slid);
    for (int64_t phase = 0; phase < min_i64(pass.kernel, pass.stride); phase++) {
        int64_t taps = ceil_div(pass.kernel - phase, pass.stride);
        const struct accumulator *line = phase == 0 && taps == 1 ? out : &thinned;
        struct axes box;
        box.rank = 2;
        box.axis[0] = (struct axis){steps + (taps - 1) * pass.dilation, {pass.inner, pass.stride * pass.inner}};
        box.axis[1] = (struct axis){pass.inner, {1, 1}};
        advance_accumulator(reducer, in, phase * distance, &start);
        copy_accumulators(reducer, line, &start, &box);
        const struct accumulator *window = slide(reducer, line, phase ? &slid : out, taps, distance, count);
        if (phase) combine_accumulators(reducer, out, out, window, count);
    }
    arena_release(worker, before);
}

/* Zero adds nothing to a sum; an extreme takes the value that never wins. In the input's type and byte order. */
static uint64_t padding_for(enum tc_op op, const struct tc_array *x) {
    uint64_t padding = 0;
    if (op != TC_MAX && op != TC_MIN) return padding;
    if (IS_FLOAT(x->type)) {
        convert(&padding, x->type, &(double){op == TC_MAX ? -INFINITY : INFINITY}, TC_F64, 1, false);
    } else {
        uint64_t lowest = IS_SIGNED(x->type) ? (uint64_t)1 << (8 * SIZE_OF(x->type) - 1) : 0;
        padding = op == TC_MAX ? lowest : ~lowest;
    }
    if (x->swapped) kernels->swap_bytes(&padding, &padding, 1, SIZE_OF(x->type));
    return padding;
}

/* The cell's input, dense and native; in place if it lies that way. */
static const char *cell_values(struct worker *worker, const struct pooling *job, const struct span spans[],
                               const char **end) {
    const struct windowing *windowing = &job->windowing;
    const struct tc_array *x = windowing->x;
    int64_t strides[TC_MAX_RANK], size = SIZE_OF(x->type), bytes = size, offset = 0;
    bool is_in_place = !x->swapped;
    for (int i = windowing->grid.axes.rank; i--; bytes *= spans[i].count) {
        int64_t first = spans[i].first - windowing->window[i].block_start,
                stride = windowing->grid.axes.axis[i].stride[INPUT];
        is_in_place &= first >= 0 && first + (spans[i].count - 1) * spans[i].step < windowing->block_length[i] &&
                       (spans[i].count == 1 || stride * spans[i].step == bytes);
        offset += first * stride;
        strides[i] = bytes;
    }
    if (is_in_place && bytes >= WIDEST_VECTOR) return *end = end_of(x), address(x, offset);
    char *staged = arena_alloc(worker, bytes);
    uint64_t padding = padding_for(job->reducer.reduction->ops[0], x);
    stage_windows(windowing, 0, spans, (struct axis){.length = 1}, &padding, staged, strides);
    if (x->swapped) kernels->swap_bytes(staged, staged, bytes / size, size);
    return *end = staged + bytes + SLACK, staged;
}

void pool_by_passes(struct worker *worker, const struct pooling *job, const struct window_cell *cell,
                    struct accumulator *out) {
    const struct reducer *reducer = &job->reducer;
    struct axes live;
    int64_t count = 1;
    struct span spans[TC_MAX_RANK];
    struct pass passes[TC_MAX_RANK + 1];
    int rank = live.rank = cell->results.rank, first_pass = rank;

    /* Only the positions that some tap reads are laid out, in rows of a whole number of strides. */
    for (int64_t i = rank, dense = 1, pitch = 1; i--; count *= spans[i].count) {
        const struct tc_window_axis *window = &job->windowing.window[i];
        int64_t step = window->kernel == 1 ? window->stride : common_divisor(window->stride, window->dilation);
        int64_t stride = window->stride / step, dilation = max_i64(window->dilation / step, 1),
                length = cell->results.axis[i].length;
        int64_t positions = (length - 1) * stride + (window->kernel - 1) * dilation + 1;
        if (length == 1) stride = min_i64(stride, positions);
        if (common_divisor(stride, dilation) > 1) stride = 1;
        spans[i] = (struct span){cell->first_taps[i], round_up(positions, stride), step};
        passes[i] = (struct pass){window->kernel, stride, dilation, count, 0};
        live.axis[i] = (struct axis){length, {[TO] = dense, [FROM] = pitch}};
        dense *= length, pitch *= spans[i].count / stride;
        if (window->kernel > 1) first_pass = i;
    }

    /* A long slide is quicker by doubling, from accumulators of one element each. */
    struct pass pass = {1, 1, 1, 1, count};
    if (first_pass < rank && (passes[first_pass].kernel <= LONGEST_MEASURED_SLIDE * passes[first_pass].stride))
        pass = passes[first_pass++], pass.count = count;
    struct accumulator accumulators[2], *current = &accumulators[0], *spare = &accumulators[1];
    count = steps_out(pass) * pass.inner;
    alloc_accumulator(worker, reducer, count, current);
    alloc_accumulator(worker, reducer, count, spare);
    const char *end, *values = cell_values(worker, job, spans, &end);
    measure_pass(worker, reducer, pass, values, end, current);
    for (int i = first_pass; i < rank; i++) {
        if (passes[i].kernel == 1) continue;
        passes[i].count = count;
        combine_pass(worker, reducer, passes[i], current, spare);
        count = steps_out(passes[i]) * passes[i].inner;
        struct accumulator *combined = spare;
        spare = current, current = combined;
    }
    if (!is_dense(&live, FROM, 1)) copy_accumulators(reducer, spare, current, &live), current = spare;
    *out = *current;
}
