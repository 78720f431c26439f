/* 3 x 3 convolution by Winograd's minimal filtering, F(2 x 2, 3 x 3), which takes 16 multiplications for 4 results
 * and not 36. A square of 4 x 4 inputs, and one of 3 x 3 weights, are each transformed into 16 points. For each point,
 * a matrix product sums over the input channels. Those 16 sums are transformed into a square of 2 x 2 results.
 *
 * A result is computed from its own window alone. But on the way each value meets all nine weights of its channel, so
 * the rounding errors follow scale * l1, where l1 is the window's norm, and an output channel's scale is its largest
 * root mean square of nine weights. A dot product's errors follow the sum of |weight * value|, which is far less if the
 * large values lie under small weights. So a cell goes to the plain product unless that is ruled out in every window:
 *
 *     the sum of |weight * value|  >=  threshold * (l1 - sqrt(shortfall * sum_square))
 *
 * by the Cauchy-Schwarz inequality. The threshold is scale / SCALE_PER_THRESHOLD, and the shortfall is the sum of
 * (1 - |weight| / threshold)^2 over the weights under it. The test is that the root is at most a share of l1, so that
 * the errors follow at most 48 times what a dot product's do. They are a few roundings of that, where the bound for a
 * dot product has one for each term. A NaN or an infinity fails the test too. */
#include "product.h"

static const float MOST_SHARE_OF_NORM = 2.0f / 3;

struct winograd {
    const struct convolving *convolving;
    int64_t panels_per_group;
    int64_t panel_bytes;
    char *weights;     /* for each panel, its points */
    float *shortfalls; /* the largest of each panel */
    float shortfall;   /* the largest of all */
};

/* ---- The weights ---- */

static char *points_of_panel(const struct winograd *job, const struct panel *panel) {
    int64_t per_group = job->convolving->out_channels.length;
    int64_t within_group = panel->first_channel % per_group * sizeof(float) / panel_row_bytes();
    return job->weights + (panel->first_channel / per_group * job->panels_per_group + within_group) * job->panel_bytes;
}

/* The distance between the points' matrices, in bytes. */
static int64_t point_stride(const struct convolving *job, int64_t rows, int64_t row_bytes) {
    return odd_cache_lines(job, rows * row_bytes / sizeof(float)) * sizeof(float);
}

static int64_t *evenly_spaced(struct worker *worker, int64_t count, int64_t stride) {
    int64_t *offsets = arena_alloc(worker, count * sizeof *offsets);
    offsets[0] = 0;
    spread_offsets(offsets, 1, count, stride);
    return offsets;
}

/* Each task transforms and measures one panel. */
static void weights_task(const void *data, int64_t task, struct worker *worker) {
    const struct winograd *job = data;
    const struct convolving *convolving = job->convolving;
    int64_t inputs = convolving->in_channels.length;
    int64_t group_start = task / job->panels_per_group * convolving->out_channels.length;
    int64_t first_channel = group_start + task % job->panels_per_group * panel_row_bytes() / sizeof(float);
    struct panel panel = {.max_taps = inputs * WINOGRAD_TAPS};
    place_panel(convolving, first_channel, group_start + convolving->out_channels.length, &panel);
    panel.weights = arena_alloc(worker, panel.max_taps * panel.row_bytes);
    memset(panel.weights, 0, panel.max_taps * panel.row_bytes);
    pack_weights(convolving, &panel, 0, panel.max_taps);

    struct squares squares = {
        .count = inputs,
        .vectors = panel.row_bytes / kernels->vector_bytes,
        .positions = panel.weights,
        .starts = evenly_spaced(worker, inputs, WINOGRAD_TAPS * panel.row_bytes),
        .row_stride = WEIGHT_SIDE * panel.row_bytes,
        .column_stride = panel.row_bytes,
        .points = points_of_panel(job, &panel),
        .point_stride = point_stride(convolving, inputs, panel.row_bytes),
    };
    kernels->windows->transform_squares(WEIGHTS_TO_POINTS, &squares);
    job->shortfalls[task] = kernels->windows->largest_shortfall(panel.weights, inputs, squares.vectors);
}

/* ---- A cell ---- */

/* How many results a square has along an axis. */
static int64_t side_along(const struct axes *box, int axis) { return axis < box->rank - 2 ? 1 : RESULT_SIDE; }

/* Lists where the squares of a box of results start, if its positions lie `pitches` apart and each pitch counts `unit`
 * bytes. The box's last two lengths must be even. */
static void list_squares(struct worker *worker, const struct axes *box, const int64_t pitches[], int64_t unit,
                         struct squares *squares) {
    int64_t *starts = arena_alloc(worker, element_count(box) / (RESULT_SIDE * RESULT_SIDE) * sizeof *starts);
    starts[0] = 0;
    squares->count = 1;
    for (int i = 0; i < box->rank; i++) {
        int64_t side = side_along(box, i);
        squares->count = spread_offsets(starts, squares->count, box->axis[i].length / side, side * pitches[i] * unit);
    }
    squares->starts = starts;
    squares->row_stride = pitches[box->rank - 2] * unit;
    squares->column_stride = pitches[box->rank - 1] * unit;
}

/* Tests a row of windows, from the norms of their positions, in which rows lie `pitch` apart. */
static bool is_row_accurate(const struct norms *norms, int64_t pitch, int64_t windows, float shortfall) {
    int failures = 0;
    for (int64_t i = 0; i < windows; i++) {
        float l1 = 0;
        float sum_square = 0;
        for (int row = 0; row < WEIGHT_SIDE; row++) {
            for (int column = 0; column < WEIGHT_SIDE; column++) {
                l1 += norms[i + row * pitch + column].l1;
                sum_square += norms[i + row * pitch + column].sum_square;
            }
        }
        float most = MOST_SHARE_OF_NORM * l1;
        bool is_safe = (l1 == 0) | ((l1 > 1 / LARGEST_SAFE_NORM) & (l1 < LARGEST_SAFE_NORM));
        failures |= !(is_safe & (shortfall * sum_square <= most * most));
    }
    return !failures;
}

static bool is_cell_accurate(struct worker *worker, const struct winograd *job, const struct axes *results,
                             const struct layout *layout, const char *input) {
    int64_t channels = job->convolving->in_channels.length;
    int64_t positions = layout->elements / channels;
    struct norms *norms = arena_alloc(worker, positions * sizeof *norms);
    kernels->windows->measure_rows(norms, (const float *)input, positions, channels);

    int down = results->rank - 2;
    int64_t pitch = layout->pitch[down] / channels;
    for (int64_t image = 0; image < positions; image += layout->spans[down].count * pitch) {
        for (int64_t row = 0; row < results->axis[down].length; row++) {
            const struct norms *first = norms + image + row * pitch;
            if (!is_row_accurate(first, pitch, results->axis[down + 1].length, job->shortfall)) return false;
        }
    }
    return true;
}

/* Makes room for the points of squares that have `row_bytes` of channels. A product needs whole sets of rows. */
static void alloc_points(struct worker *worker, const struct convolving *job, int64_t row_bytes,
                         struct squares *squares) {
    squares->point_stride = point_stride(job, round_up(squares->count, PRODUCT_ROWS), row_bytes);
    squares->points = arena_alloc(worker, WINOGRAD_POINTS * squares->point_stride);
    squares->vectors = row_bytes / kernels->vector_bytes;
}

/* Sets what the products of all points and panels share: the rows, and where their channels lie. */
static void plan_products(struct worker *worker, const struct convolving *job, const struct squares *inputs,
                          struct product *product) {
    int64_t padded = round_up(inputs->count, PRODUCT_ROWS);
    int64_t *starts = evenly_spaced(worker, padded, inputs->vectors * kernels->vector_bytes);
    for (int64_t row = inputs->count; row < padded; row++) starts[row] = 0;
    void *zeros = arena_alloc(worker, panel_row_bytes());
    memset(zeros, 0, panel_row_bytes());
    *product = (struct product){
        .starts = starts,
        .row_count = inputs->count,
        .depth = job->in_channels.length,
        .offsets = evenly_spaced(worker, job->in_channels.length, sizeof(float)),
        .initial = zeros,
    };
}

static void multiply_points(const struct winograd *job, const struct panel *panel, const struct product *whole,
                            const struct squares *inputs, const struct squares *results) {
    const char *weights = points_of_panel(job, panel);
    int64_t weight_stride = point_stride(job->convolving, whole->depth, panel->row_bytes);
    for (int point = 0; point < WINOGRAD_POINTS; point++) {
        for (int64_t done = 0; done < whole->depth; done += panel->max_taps) {
            struct product part = *whole;
            part.values = inputs->points + point * inputs->point_stride;
            part.depth = min_i64(panel->max_taps, whole->depth - done);
            part.offsets += done;
            part.panel = weights + point * weight_stride + done * panel->row_bytes;
            part.vectors = results->vectors;
            part.sums = results->points + point * results->point_stride;
            if (done > 0) part.initial = NULL;
            kernels->multiply(PRODUCT_F32, &part);
        }
    }
}

/* Computes and writes the share's results, a panel at a time. `box` is its cell, rounded up to whole squares. */
static void convolve_points(struct worker *worker, const struct winograd *job, const struct share *share,
                            const struct axes *box, const struct squares *inputs) {
    const struct convolving *convolving = job->convolving;
    struct product product;
    plan_products(worker, convolving, inputs, &product);
    int64_t pitches[TC_MAX_RANK];
    int64_t positions = 1;
    for (int i = box->rank - 1; i >= 0; i--) {
        pitches[i] = positions;
        positions *= box->axis[i].length;
    }
    struct panel panel = {.max_taps = taps_per_panel(product.depth), .bias = arena_alloc(worker, panel_row_bytes())};
    int mark = arena_mark(worker);
    for (int64_t channel = share->first_channel; channel < share->end_channel; channel += panel.channels) {
        place_panel(convolving, channel, share->end_channel, &panel);
        pack_bias(convolving, &panel);
        struct squares results = {.positions = arena_alloc(worker, positions * panel.row_bytes), .bias = panel.bias};
        list_squares(worker, box, pitches, panel.row_bytes, &results);
        alloc_points(worker, convolving, panel.row_bytes, &results);
        multiply_points(job, &panel, &product, inputs, &results);
        kernels->windows->transform_squares(POINTS_TO_RESULTS, &results);
        write_panel_sums(worker, convolving, &share->cell, &panel, box, results.positions);
        arena_release(worker, mark);
    }
}

static void winograd_task(const void *data, int64_t task, struct worker *worker) {
    const struct winograd *job = data;
    const struct convolving *convolving = job->convolving;
    int64_t channels = convolving->in_channels.length;
    struct share share;
    locate_share(convolving, task, &share);
    struct window_cell rounded = share.cell;
    struct axes *box = &rounded.results;
    for (int i = 0; i < box->rank; i++) box->axis[i].length = round_up(box->axis[i].length, side_along(box, i));

    struct layout layout;
    lay_out_input(convolving, &rounded, channels, box->rank, &layout);
    const char *input = stage_input(worker, convolving, &layout, share.first_input, channels);
    if (!is_cell_accurate(worker, job, &share.cell.results, &layout, input)) {
        arena_release(worker, EMPTY_ARENA);
        product_task(convolving, task, worker);
        return;
    }
    struct squares inputs = {.positions = (char *)input};
    list_squares(worker, box, layout.pitch, sizeof(float), &inputs);
    alloc_points(worker, convolving, round_up(channels * sizeof(float), kernels->vector_bytes), &inputs);
    kernels->windows->transform_squares(INPUTS_TO_POINTS, &inputs);
    convolve_points(worker, job, &share, box, &inputs);
}

/* ---- Planning ---- */

/* Sums of whole numbers are exact in a plain product up to a larger size than they are here. */
static bool has_whole_weights(const struct convolving *job) {
    const float *weights = (const float *)job->convolution.weights;
    int64_t count = job->convolution.channel_groups * job->out_channels.length * job->in_channels.length * job->taps;
    for (int64_t i = 0; i < count; i++) {
        if (weights[i] != floorf(weights[i])) return false;
    }
    return true;
}

/* The windows must be 3 x 3, along the last two axes. */
static bool has_winograd_windows(const struct convolving *job) {
    int rank = job->windowing.grid.axes.rank;
    if (job->taps != WINOGRAD_TAPS || rank < 2) return false;
    for (int i = rank - 2; i < rank; i++) {
        const struct tc_window_axis *window = &job->windowing.window[i];
        if (window->kernel != WEIGHT_SIDE || window->stride != 1 || window->dilation != 1) return false;
    }
    return true;
}

bool suits_winograd(const struct convolving *job) {
    enum {
        /* With fewer, a dot product's bound on the error is too tight for the test to ensure. */
        FEWEST_IN_CHANNELS = 32,
        /* Transforming inputs and results must cost less than the products save... */
        FEWEST_CHANNEL_PAIRS = 384,
        /* ...and so must transforming the weights. */
        FEWEST_RESULTS = 256,
        FEWEST_PAIRS_IN_ALL = 1 << 20, /* over all results */
        MOST_WEIGHT_BYTES = 24 * MIB,  /* of their points */
    };
    if (job->convolution.type != TC_F32 || !has_winograd_windows(job)) return false;
    const struct axes *axes = &job->windowing.grid.axes;
    int64_t pairs = job->in_channels.length * job->out_channels.length;
    int64_t all_pairs = pairs * job->convolution.channel_groups;
    int64_t results = element_count(axes);
    if (job->in_channels.length < FEWEST_IN_CHANNELS || pairs < FEWEST_CHANNEL_PAIRS) return false;
    if (results < FEWEST_RESULTS || results * pairs < FEWEST_PAIRS_IN_ALL) return false;
    if (all_pairs * WINOGRAD_POINTS * job->size > MOST_WEIGHT_BYTES) return false;

    int64_t height = from_the_end(axes, 1).length;
    int64_t width = from_the_end(axes, 0).length;
    bool fills_squares = 3 * height * width >= 2 * round_up(height, RESULT_SIDE) * round_up(width, RESULT_SIDE);
    return fills_squares && !has_whole_weights(job);
}

/* Cuts the results into cells of whole squares. */
static void cut_into_squares(struct convolving *job) {
    enum {
        CELL_BYTES = MIB,    /* of the inputs' points */
        FEWEST_SQUARES = 48, /* so that loading a panel costs little beside using it */
        MOST_SQUARES = 144,
        MOST_SQUARES_ACROSS = 64,
    };
    struct grid *grid = &job->windowing.grid;
    struct grid squares = *grid;
    struct axis *down = &squares.axes.axis[grid->axes.rank - 2];
    struct axis *across = down + 1;
    down->length = ceil_div(down->length, RESULT_SIDE);
    across->length = even_part(ceil_div(across->length, RESULT_SIDE), MOST_SQUARES_ACROSS);
    int64_t square_bytes = WINOGRAD_POINTS * job->in_channels.length * job->size;
    fill_cells(&squares, clamp(CELL_BYTES / square_bytes, FEWEST_SQUARES, MOST_SQUARES));
    for (int i = 0; i < grid->axes.rank; i++) grid->extent[i] = squares.extent[i] * side_along(&grid->axes, i);
}

static int run_winograd(struct convolving *convolving, struct winograd *job, int64_t panels, int threads) {
    int status = run_tasks(weights_task, job, panels, threads);
    if (status != TC_OK) return status;
    for (int64_t i = 0; i < panels; i++) job->shortfall = fmaxf(job->shortfall, job->shortfalls[i]);
    /* A window does best if all its values have one size. */
    float terms = convolving->in_channels.length * WINOGRAD_TAPS;
    bool can_pass = job->shortfall <= MOST_SHARE_OF_NORM * MOST_SHARE_OF_NORM * terms;
    if (!can_pass) return convolve_by_product(convolving, threads);
    cut_into_squares(convolving);
    return run_tasks(winograd_task, job, share_out_channels(convolving, threads), threads);
}

int convolve_by_winograd(struct convolving *convolving, int threads) {
    struct winograd job = {
        .convolving = convolving,
        .panels_per_group = ceil_div(convolving->out_channels.length * sizeof(float), panel_row_bytes()),
        .panel_bytes = WINOGRAD_POINTS * point_stride(convolving, convolving->in_channels.length, panel_row_bytes()),
    };
    int64_t panels = job.panels_per_group * convolving->convolution.channel_groups;
    void *memory;
    if (posix_memalign(&memory, WIDEST_VECTOR, panels * (job.panel_bytes + sizeof(float)))) return TC_OUT_OF_MEMORY;
    job.weights = memory;
    job.shortfalls = (float *)(job.weights + panels * job.panel_bytes);
    int status = run_winograd(convolving, &job, panels, threads);
    free(memory);
    return status;
}
