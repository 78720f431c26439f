/* Sums and means over large windows along the last two axes, at a cost that does not depend on the windows' size.
 *
 * Along each axis the windows are taken in runs that are shorter than the kernel, so that all of a run's windows hold
 * the position just past their starts. A window is then a suffix of the positions before that one, plus a prefix of the
 * rest. As in sweep.c nothing is subtracted, so a NaN or a huge value affects only the windows that hold it.
 *
 * The sums down the rows come first, a band at a time: a band has a row for each float64 lane of a vector. They are
 * transposed into a line, which has a vector for each column, so that the sums along the rows fill vectors too. */
#include "kernels/window_kernels.h"
#include "routes.h"

static int64_t band_rows(void) { return kernels->vector_bytes / sizeof(double); }

/* The most rows of results that a run can have, in whole bands. */
static int64_t longest_run(const struct tc_window_axis *down) { return (down->kernel - 1) / band_rows() * band_rows(); }

/* ---- Planning ---- */

/* The sums are of float32 values in float64. Integer results come sooner from the other routes' integer sums. */
static bool types_suit_boxes(const struct pooling *job) {
    const int64_t MOST_EXACT_TAPS = (int64_t)1 << 37; /* float64 holds any sum of so many 16-bit integers */
    const struct tc_reduction *reduction = job->reducer.reduction;
    enum tc_type type = job->windowing.x->type;
    bool fits_f32 = type == TC_F32 || SIZE_OF(type) <= 2;
    return fits_f32 && type == reduction->type && IS_FLOAT(job->to->type) && reduction->group_size <= MOST_EXACT_TAPS;
}

bool suits_boxes(const struct pooling *job) {
    enum {
        SHORTEST_KERNEL = 9, /* a run must have room for the widest vector's band */
        SHORTEST_AXIS = 32,
    };
    const struct windowing *windowing = &job->windowing;
    int down = windowing->grid.axes.rank - 2;
    if (pooled_op(job) != TC_SUM && pooled_op(job) != TC_MEAN) return false;
    if (!types_suit_boxes(job) || down < 0 || first_windowed_axis(windowing) != down) return false;
    for (int i = down; i <= down + 1; i++) {
        int64_t length = min_i64(windowing->grid.axes.axis[i].length, windowing->block_length[i]);
        const struct tc_window_axis *window = &windowing->window[i];
        if (window->stride != 1 || window->kernel < SHORTEST_KERNEL || length < SHORTEST_AXIS) return false;
    }
    return windowing->window[down].dilation == 1;
}

void cut_boxes(struct pooling *job) {
    enum {
        ROWS = 64, /* a cell has about so many of each, or more if its windows need that */
        COLUMNS = 2048,
        WINDOWS_ACROSS = 2,
    };
    struct grid *grid = &job->windowing.grid;
    int down = grid->axes.rank - 2;
    int across = down + 1;
    for (int i = 0; i < down; i++) grid->extent[i] = 1;
    int64_t rows = round_up(ROWS, longest_run(&job->windowing.window[down]));
    grid->extent[down] = round_up(even_part(grid->axes.axis[down].length, rows), band_rows());
    int64_t columns = max_i64(WINDOWS_ACROSS * reach(&job->windowing.window[across]), COLUMNS);
    grid->extent[across] = even_part(grid->axes.axis[across].length, columns);
}

/* ---- A cell ---- */

struct boxing {
    const struct pooling *job;
    const struct window_cell *cell;
    int down;             /* the axis; the next one is across */
    int64_t first_column; /* the position of the first that is summed */
    int64_t pitch;        /* from one row of sums to the next */
    double *suffixes;     /* a row of sums for each band of a run */
    struct box_columns columns;
    struct box_line along;
};

/* Returns rows of the cell's input, counted from its first. They are staged unless they can be read in place. */
static struct band read_band(struct worker *worker, const struct boxing *boxing, int64_t first_row, int64_t rows) {
    static const uint64_t ZERO = 0;
    const struct windowing *windowing = &boxing->job->windowing;
    const struct tc_array *x = windowing->x;
    const struct axis *axes = windowing->grid.axes.axis;
    int down = boxing->down;
    int across = down + 1;
    int64_t width = boxing->columns.width;
    int64_t size = SIZE_OF(x->type);
    struct span spans[TC_MAX_RANK];
    for (int i = 0; i < down; i++)
        spans[i] = (struct span){.first = boxing->cell->first_taps[i], .count = 1, .step = 1};
    spans[down] = (struct span){.first = boxing->cell->first_taps[down] + first_row, .count = rows, .step = 1};
    spans[across] = (struct span){.first = boxing->first_column, .count = width, .step = 1};

    bool is_in_place = x->type == TC_F32 && !x->swapped && axes[across].stride[INPUT] == size;
    int64_t offset = 0;
    int64_t strides[TC_MAX_RANK];
    for (int i = 0; i <= across; i++) {
        int64_t first = spans[i].first - windowing->window[i].block_start;
        if (first < 0 || first + spans[i].count > windowing->block_length[i]) is_in_place = false;
        offset += first * axes[i].stride[INPUT];
        strides[i] = i == across ? size : width * size;
    }
    if (is_in_place) return (struct band){address(x, offset), axes[down].stride[INPUT]};

    struct tc_array staged = *x;
    staged.data = arena_alloc(worker, rows * width * size);
    stage_windows(windowing, 0, spans, (struct axis){.length = 1}, &ZERO, staged.data, strides);
    struct axes all;
    all.rank = 1;
    all.axis[0] = (struct axis){.length = rows * width, .stride = {[FROM] = size}};
    return (struct band){densify(worker, &staged, 0, &all, FROM, TC_F32), width * sizeof(float)};
}

/* Writes the `row_sizes` or `column_sizes` of `count` windows from `first_tap` on. */
static void list_sizes(const struct boxing *boxing, int axis, int64_t first_tap, int64_t count, double *sizes) {
    bool is_mean = pooled_op(boxing->job) == TC_MEAN;
    count_taps_along(sizes, &boxing->job->windowing.window[axis], first_tap, 1, count);
    for (int64_t i = 0; i < count; i++) {
        if (!is_mean) sizes[i] = 1;
        else if (boxing->along.type == TC_F32) sizes[i] = 1 / sizes[i];
    }
}

/* Sums along the line, and writes the band of results that starts at `first_row`. */
static void write_band(struct worker *worker, const struct boxing *boxing, int64_t first_row) {
    const struct tc_array *to = boxing->job->to;
    const struct axis *down = &boxing->cell->results.axis[boxing->down];
    const struct axis *across = down + 1;
    int64_t offset = boxing->cell->offset + first_row * down->stride[RESULT];
    int64_t rows = min_i64(band_rows(), down->length - first_row);
    double row_sizes[WIDEST_VECTOR / sizeof(double)];
    list_sizes(boxing, boxing->down, boxing->cell->first_taps[boxing->down] + first_row, band_rows(), row_sizes);

    struct box_line along = boxing->along;
    along.row_sizes = row_sizes;
    bool is_whole = rows == band_rows() && across->length == along.results;
    if (is_whole && along.type == to->type && across->stride[RESULT] == SIZE_OF(to->type)) {
        along.out = address(to, offset);
        along.out_stride = down->stride[RESULT];
        kernels->windows->sum_along_line(&along);
        return;
    }
    along.out_stride = along.results * SIZE_OF(along.type);
    along.out = arena_alloc(worker, band_rows() * along.out_stride);
    kernels->windows->sum_along_line(&along);
    struct axes row;
    row.rank = 1;
    row.axis[0] = *across;
    for (int64_t i = 0; i < rows; i++) {
        write_dense(worker, to, offset + i * down->stride[RESULT], &row, RESULT, along.out + i * along.out_stride,
                    along.type, boxing->job->reducer.reduction->refuse_overflow);
    }
}

/* Sets `sums` to `earlier` plus at most a band of rows. */
static void add_rows(struct worker *worker, const struct boxing *boxing, double *sums, const double *earlier,
                     int64_t first_row, int64_t rows) {
    int mark = arena_mark(worker);
    struct band band = read_band(worker, boxing, first_row, rows);
    kernels->windows->add_rows(sums, earlier, band, rows, boxing->columns.width);
    arena_release(worker, mark);
}

/* Only the suffixes that start with a band are kept, since reading its rows again costs less than storing the rest. */
static void pool_run(struct worker *worker, const struct boxing *boxing, int64_t first_row, int64_t bands) {
    int64_t height = band_rows();
    int64_t last_tap = boxing->job->windowing.window[boxing->down].kernel - 1;
    struct box_columns columns = boxing->columns;
    /* Every prefix starts with the rows that all the windows share. */
    memset(columns.prefix, 0, boxing->pitch * sizeof(double));
    for (int64_t end = last_tap; end > bands * height; end -= height) {
        int64_t rows = min_i64(height, end - bands * height);
        add_rows(worker, boxing, columns.prefix, columns.prefix, first_row + end - rows, rows);
    }
    memset(boxing->suffixes + (bands - 1) * boxing->pitch, 0, boxing->pitch * sizeof(double));
    for (int64_t band = bands - 1; band > 0; band--) {
        double *later = boxing->suffixes + band * boxing->pitch;
        add_rows(worker, boxing, later - boxing->pitch, later, first_row + band * height, height);
    }
    int mark = arena_mark(worker);
    for (int64_t band = 0; band < bands; band++) {
        int64_t row = first_row + band * height;
        columns.first = read_band(worker, boxing, row, height);
        columns.last = read_band(worker, boxing, row + last_tap, height);
        columns.suffix = boxing->suffixes + band * boxing->pitch;
        kernels->windows->sum_down_columns(&columns);
        arena_release(worker, mark);
        write_band(worker, boxing, row);
        arena_release(worker, mark);
    }
}

/* Chooses the columns to sum, and makes a line that has zeros for all the others. */
static void plan_columns(struct worker *worker, struct boxing *boxing) {
    const struct windowing *windowing = &boxing->job->windowing;
    int64_t lanes = band_rows();
    struct row_part part = part_to_read(windowing, boxing->cell, lanes);
    /* There is a margin at each end: for a negative lead, and for a cell whose results fill no vector. */
    int64_t line_bytes = (2 * lanes + part.needed + part.width) * kernels->vector_bytes;
    double *line = arena_alloc(worker, line_bytes);
    memset(line, 0, line_bytes);
    line += lanes * lanes;
    boxing->along.line = line;
    boxing->first_column = windowing->window[boxing->down + 1].block_start + part.start;
    boxing->pitch = round_up(part.width, lanes);
    boxing->columns = (struct box_columns){
        .width = part.width,
        .prefix = arena_alloc(worker, boxing->pitch * sizeof(double)),
        .line = line + part.lead * lanes,
    };
}

static void plan_line(struct worker *worker, struct boxing *boxing) {
    const struct pooling *job = boxing->job;
    int across = boxing->down + 1;
    int64_t results = max_i64(boxing->cell->results.axis[across].length, band_rows());
    double *column_sizes = arena_alloc(worker, results * sizeof *column_sizes);
    /* The kernel does not notice a float32 overflowing. */
    bool gives_f32 = job->to->type == TC_F32 && !job->reducer.reduction->refuse_overflow;
    boxing->along = (struct box_line){
        .suffixes = arena_alloc(worker, results * kernels->vector_bytes),
        .prefixes = arena_alloc(worker, results * kernels->vector_bytes),
        .results = results,
        .kernel = job->windowing.window[across].kernel,
        .dilation = job->windowing.window[across].dilation,
        .column_sizes = column_sizes,
        .type = gives_f32 ? TC_F32 : TC_F64,
    };
    list_sizes(boxing, across, boxing->cell->first_taps[across], results, column_sizes);
}

void pool_by_boxes(struct worker *worker, const struct pooling *job, const struct window_cell *cell) {
    struct boxing boxing = {.job = job, .cell = cell, .down = cell->results.rank - 2};
    plan_line(worker, &boxing);
    plan_columns(worker, &boxing);
    int64_t bands = ceil_div(cell->results.axis[boxing.down].length, band_rows());
    int64_t per_run = min_i64(longest_run(&job->windowing.window[boxing.down]) / band_rows(), bands);
    boxing.suffixes = arena_alloc(worker, per_run * boxing.pitch * sizeof(double));
    for (int64_t band = 0; band < bands; band += per_run) {
        pool_run(worker, &boxing, band * band_rows(), min_i64(per_run, bands - band));
    }
}
