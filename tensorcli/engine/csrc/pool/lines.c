/* Pools straight from the input, a line at a time. A line is a run of results along the last axis. Its windows all read
 * the same rows of the input: one for each combination of taps along the other axes. The fold's `lines` kernel folds
 * those rows into one buffer, and then slides the window along it. The buffer stays in the first-level cache, and the
 * arithmetic overlaps the wait for memory.
 *
 * This file fills in that kernel's request (`struct lines` in reduce/piece.h). Nothing is staged: rows that lie in the
 * padding are left out, and the padding at the two ends of a row is written into the buffers once. */
#include "kernels/kernels.h"
#include "routes.h"

/* Beyond these, another route is used. */
enum {
    MAX_ROWS = 32,    /* of one line */
    MAX_OVERLAP = 16, /* how many lines fold the same row */
    MAX_TAPS = 16,    /* along the line */
    MAX_REACH = 1024, /* along the line, for a window and for the stride */
};

/* ---- What lines can do ---- */

static const struct fold *fold_for(const struct pooling *job) {
    return find_fold(job->reducer.reduction->type, job->reducer.statistics[0].fold);
}

static int lane_size_for(const struct pooling *job) { return SIZE_OF(fold_for(job)->lanes->type); }

/* Whether the kernel itself can turn its sums into results. It writes only a float's usual result type, and does not
 * notice a float32 overflowing. */
static bool finalizes_sums(const struct pooling *job) {
    const struct tc_reduction *reduction = job->reducer.reduction;
    enum tc_op op = pooled_op(job);
    if (op != TC_SUM && op != TC_MEAN && op != TC_L2) return false;
    if (IS_SHORT_FLOAT(reduction->type)) return job->to->type == TC_F32 && !reduction->refuse_overflow;
    return reduction->type == TC_F64 && job->to->type == TC_F64;
}

bool lanes_are_results(const struct pooling *job) {
    enum tc_op op = pooled_op(job);
    return (op == TC_MAX || op == TC_MIN) && job->to->type == fold_for(job)->lanes->type;
}

bool lines_write_results(const struct pooling *job, const struct window_cell *cell) {
    if (!job->to || !(lanes_are_results(job) || finalizes_sums(job))) return false;
    /* The kernel stores whole vectors, and the results have no slack. */
    const struct axis *line = &cell->results.axis[cell->results.rank - 1];
    return line->stride[RESULT] == SIZE_OF(job->to->type) && line->length * lane_size_for(job) >= kernels->vector_bytes;
}

/* A line folds all its rows afresh, so windows that overlap much across lines are better taken one axis at a time. */
static bool windows_suit_lines(const struct windowing *windowing) {
    enum { LONGEST_QUICK_STRIDE = 2 };
    int last = windowing->grid.axes.rank - 1;
    int64_t rows = 1;
    int64_t new_rows = 1; /* those that no earlier line has folded */
    for (int i = 0; i < last; i++) {
        rows *= windowing->window[i].kernel;
        new_rows *= min_i64(windowing->window[i].kernel, windowing->window[i].stride);
    }
    if (rows > min_i64(MAX_ROWS, MAX_OVERLAP * new_rows)) return false;

    /* With a longer stride the kernel computes windows that it then drops. That pays only if it has rows to fold as
     * well, and the windows cover at least half of each. */
    const struct tc_window_axis *window = &windowing->window[last];
    int64_t longest_stride = rows > 1 ? 2 * window->kernel : LONGEST_QUICK_STRIDE;
    return window->kernel <= MAX_TAPS && max_i64(reach(window), window->stride) <= MAX_REACH &&
           window->stride <= longest_stride;
}

bool suits_lines(const struct pooling *job) {
    enum { FEWEST_VECTORS_PER_ROW = 2 };
    const struct windowing *windowing = &job->windowing;
    int last = windowing->grid.axes.rank - 1;
    if (last < 1 || !fold_for(job)->lines || windowing->x->swapped) return false;
    if (folded_type(windowing->x->type) != windowing->x->type) return false;
    if (job->reducer.statistics[0].kind != STATISTIC_PLAIN && !finalizes_sums(job)) return false;
    bool rows_are_dense = windowing->grid.axes.axis[last].stride[INPUT] == SIZE_OF(windowing->x->type);
    bool rows_are_long =
        windowing->block_length[last] * lane_size_for(job) >= FEWEST_VECTORS_PER_ROW * kernels->vector_bytes;
    return rows_are_dense && rows_are_long && windows_suit_lines(windowing);
}

/* ---- The divisors of a mean ---- */

/* A count of taps, in the form that the kernel wants. It multiplies by reciprocals where a float32 result hides their
 * rounding. */
static double size_entry(const struct pooling *job, double size) {
    return IS_SHORT_FLOAT(job->reducer.reduction->type) ? 1.0 / size : size;
}

/* An entry for each window that the kernel computes along a line. With a stride of 2 that is every second start. With
 * any other it is every start, from which the kernel then picks the results. */
static const double *sizes_along(struct worker *worker, const struct pooling *job, const struct tc_window_axis *window,
                                 int64_t first_tap, int64_t results) {
    int64_t step = window->stride == 2 ? 2 : 1;
    int64_t count = (results - 1) * window->stride / step + 1;
    double *sizes = arena_alloc(worker, count * sizeof *sizes);
    count_taps_along(sizes, window, first_tap, step, count);
    double whole = size_entry(job, window->kernel);
    for (int64_t i = 0; i < count; i++) sizes[i] = sizes[i] == window->kernel ? whole : size_entry(job, sizes[i]);
    return sizes;
}

/* ---- Going through a cell's lines ---- */

struct walk {
    const struct pooling *job;
    const struct window_cell *cell;
    int64_t out_strides[TC_MAX_RANK]; /* in bytes, in the results or in the accumulator */
    struct lines lines;               /* the kernel's request, of which the walk sets what differs between lines */
    bool is_in_range;                 /* float64's range has been enough for every line so far */
};

/* The rows that a window reads, as far as the axes that the walk has entered determine them. */
struct window_rows {
    const char *values;     /* the first row */
    const int64_t *offsets; /* from there to each row, in bytes */
    int64_t count;          /* of rows inside the block */
    int64_t counted;        /* of rows that count towards a mean's divisor, which may include padding */
};

/* Pools `count` consecutive lines, of which the first reads `rows` and writes to `out`. */
static void pool_lines(struct walk *walk, const struct window_rows *rows, int64_t count, char *out) {
    struct lines *lines = &walk->lines;
    lines->values = rows->values;
    lines->row_offsets = rows->offsets;
    lines->rows = rows->count;
    lines->row_size = size_entry(walk->job, rows->counted);
    lines->count = count;
    lines->out = out;
    bool is_in_range = fold_for(walk->job)->lines(lines);
    if (!is_in_range) walk->is_in_range = false;
}

/* Goes through the cell's results along `axis`, and for each through the faster axes, down to the lines. */
static void walk_axis(struct walk *walk, int axis, const struct window_rows *outer, char *out) {
    const struct windowing *windowing = &walk->job->windowing;
    const struct tc_window_axis *window = &windowing->window[axis];
    int64_t input_stride = windowing->grid.axes.axis[axis].stride[INPUT];
    int64_t length = walk->cell->results.axis[axis].length;
    int64_t block_end = window->block_start + windowing->block_length[axis];
    bool steps_are_lines = axis == windowing->grid.axes.rank - 2;
    int64_t offsets[MAX_ROWS];
    int64_t step = 0;
    while (step < length) {
        int64_t first = walk->cell->first_taps[axis] + step * window->stride;
        struct span taps = taps_within(window, first, window->block_start, block_end);
        memcpy(offsets, outer->offsets, outer->count * sizeof *offsets);
        struct window_rows rows = {
            .values = outer->values,
            .offsets = offsets,
            .counted = outer->counted * counted_taps(window, first),
        };
        rows.count = spread_offsets(offsets, outer->count, taps.count, window->dilation * input_stride);
        if (rows.count > 0) rows.values += (taps.first - window->block_start) * input_stride;
        char *target = out + step * walk->out_strides[axis];

        /* Consecutive lines whose taps all lie inside the block have the same offsets, and go to the kernel together.
         */
        int64_t steps = 1;
        if (steps_are_lines && taps.count == window->kernel) {
            steps = min_i64(length - step, (block_end - first - reach(window)) / window->stride + 1);
        }
        if (steps_are_lines) pool_lines(walk, &rows, steps, target);
        else walk_axis(walk, axis + 1, &rows, target);
        step += steps;
    }
}

/* ---- What a cell's lines have in common ---- */

/* Aims the prefetches at a line some way ahead, and at its last rows, since earlier lines have read the others. */
static void plan_prefetch(const struct windowing *windowing, struct lines *lines) {
    enum { PREFETCH_BYTES = 2 * KIB, SMALL_GAP_BYTES = 2 * WIDEST_VECTOR };
    int down = windowing->grid.axes.rank - 2;
    const struct tc_window_axis *window = &windowing->window[down];
    int64_t row_stride = windowing->grid.axes.axis[down].stride[INPUT];
    /* The kernel prefetches one run of memory, which covers several rows only if they follow each other closely. */
    int64_t row_bytes = lines->width * SIZE_OF(windowing->x->type);
    bool rows_touch = window->dilation == 1 && row_stride <= row_bytes + SMALL_GAP_BYTES;
    lines->prefetched_rows = rows_touch ? min_i64(window->kernel, window->stride) : 1;

    int64_t lines_ahead = ceil_div(PREFETCH_BYTES, max_i64(llabs(lines->line_stride), 1));
    int64_t to_last_row = 0;
    for (int i = 0; i <= down; i++) {
        to_last_row += (reach(&windowing->window[i]) - 1) * windowing->grid.axes.axis[i].stride[INPUT];
    }
    lines->prefetch_offset = lines_ahead * lines->line_stride + to_last_row - (lines->prefetched_rows - 1) * row_stride;
}

/* Allocates the kernel's buffers. A line's windows read the lanes from 0 up to `needed`, and its rows fill `width`
 * lanes from `lead` on. Any lanes that are read but not filled are padding. */
static void alloc_buffers(struct worker *worker, const struct fold *fold, int64_t needed, struct lines *lines) {
    enum { BUFFERS = 3, PADDED_BUFFERS = 2, SPARE_VECTORS = 2 };
    int64_t lane_size = SIZE_OF(fold->lanes->type);
    int64_t vector_lanes = kernels->vector_bytes / lane_size;
    /* Before lane 0 come room for a negative lead, and enough more to put lane `lead` at the start of a vector. */
    int64_t margin = round_up(max_i64(-lines->lead, 0), vector_lanes);
    int64_t aligning = (vector_lanes - lines->lead % vector_lanes) % vector_lanes;
    int64_t length = margin + max_i64(lines->lead + lines->width, needed) + SPARE_VECTORS * vector_lanes;

    /* The buffers' first fields come first, and then their second fields if the fold has two. */
    struct lanes memory = alloc_lanes(worker, BUFFERS * fold->lanes->fields, length, lane_size);
    lines->field_pitch = fold->lanes->fields > 1 ? (char *)memory.field[BUFFERS] - (char *)memory.field[0] : 0;
    for (int i = 0; i < BUFFERS; i++) lines->buffers[i] = (char *)memory.field[i] + (margin + aligning) * lane_size;

    bool has_padding = lines->lead != 0 || lines->width < needed;
    if (!has_padding) return;
    for (int i = 0; i < PADDED_BUFFERS; i++) {
        /* A fold of depth 0 writes the identity, which is the right padding. */
        struct piece empty = {.slabs = 1, .depth = 0, .width = needed, .x.data = memory.field[i]};
        struct lanes buffer = {.field = {lines->buffers[i], lines->buffers[i] + lines->field_pitch}};
        fold->columns(&empty, NULL, &buffer);
    }
}

/* Fills in the request's geometry and buffers. Returns the element of each row at which folding starts. */
static int64_t plan_lines(struct worker *worker, const struct pooling *job, const struct window_cell *cell,
                          struct lines *lines) {
    const struct windowing *windowing = &job->windowing;
    int last = cell->results.rank - 1;
    const struct tc_window_axis *window = &windowing->window[last];
    lines->op = pooled_op(job);
    lines->kernel = window->kernel;
    lines->stride = window->stride;
    lines->dilation = window->dilation;
    lines->results = cell->results.axis[last].length;
    lines->line_stride = windowing->grid.axes.axis[last - 1].stride[INPUT] * windowing->window[last - 1].stride;

    struct row_part part = part_to_read(windowing, cell, kernels->vector_bytes / lane_size_for(job));
    lines->width = part.width;
    lines->lead = part.lead;
    plan_prefetch(windowing, lines);
    alloc_buffers(worker, fold_for(job), part.needed, lines);
    return part.start;
}

/* The next two set the walk's output strides, and return where its first line goes. */

static char *aim_at_results(struct worker *worker, struct walk *walk) {
    const struct pooling *job = walk->job;
    const struct window_cell *cell = walk->cell;
    int last = cell->results.rank - 1;
    struct lines *lines = &walk->lines;
    lines->finalizes = finalizes_sums(job);
    if (lines->finalizes && lines->op == TC_MEAN) {
        lines->sizes = sizes_along(worker, job, &job->windowing.window[last], cell->first_taps[last], lines->results);
    }
    for (int i = 0; i <= last; i++) walk->out_strides[i] = cell->results.axis[i].stride[RESULT];
    return address(job->to, cell->offset);
}

static char *aim_at_new_accumulator(struct worker *worker, struct walk *walk, struct accumulator *out) {
    const struct axes *results = &walk->cell->results;
    alloc_accumulator(worker, &walk->job->reducer, element_count(results), out);
    int64_t stride = lane_size_for(walk->job);
    for (int i = results->rank - 1; i >= 0; i--) {
        walk->out_strides[i] = stride;
        stride *= results->axis[i].length;
    }
    return out->of[0].field[0];
}

enum pooled pool_by_lines(struct worker *worker, const struct pooling *job, const struct window_cell *cell,
                          struct accumulator *out) {
    bool writes_results = lines_write_results(job, cell);
    if (!writes_results && job->reducer.statistics[0].kind != STATISTIC_PLAIN) return NOT_POOLED;

    struct walk walk = {.job = job, .cell = cell, .is_in_range = true};
    int64_t start = plan_lines(worker, job, cell, &walk.lines);
    char *target = writes_results ? aim_at_results(worker, &walk) : aim_at_new_accumulator(worker, &walk, out);
    walk.lines.out_stride = walk.out_strides[cell->results.rank - 2];

    const struct tc_array *x = job->windowing.x;
    const int64_t no_offset = 0;
    struct window_rows first_row = {
        .values = address(x, start * SIZE_OF(x->type)),
        .offsets = &no_offset,
        .count = 1,
        .counted = 1,
    };
    walk_axis(&walk, 0, &first_row, target);
    if (!walk.is_in_range) return NOT_POOLED;
    return writes_results ? POOLED_INTO_RESULTS : POOLED_INTO_ACCUMULATOR;
}
