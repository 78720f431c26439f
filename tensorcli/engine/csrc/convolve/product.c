/* Convolution as a matrix product (`struct product` in kernels/kernels.h). The left matrix has a row for each result
 * position, holding that position's window. It is never built: the kernel reads the staged input through a table of
 * where each window starts and a table of where each tap lies from there. The right matrix is the weights, which are
 * packed one panel at a time. A panel has a few vectors' worth of output channels, and as many taps as fit the cache.
 */
#include "product.h"

enum {
    CELL_BYTES = 192 * KIB, /* of staged input */
    CELL_POSITIONS = 1024,  /* the most results in a cell, so that their sums stay in the cache too */
    FEWEST_POSITIONS = 384, /* of input in a cell's budget, so that packing a panel costs little beside using it */
    PANEL_BYTES = 12 * KIB,
    FEWEST_PANEL_TAPS = 96, /* a panel may have this many even if they take more than PANEL_BYTES */
    LANEWISE_BYTES = 512,   /* of each position's channels, in one task */
    WANTED_TASKS = 16,
};

int64_t taps_per_panel(int64_t depth) {
    return even_part(depth, max_i64(PANEL_BYTES / panel_row_bytes(), FEWEST_PANEL_TAPS));
}

void place_panel(const struct convolving *job, int64_t first_channel, int64_t end_channel, struct panel *panel) {
    panel->first_channel = first_channel;
    panel->channels = min_i64(panel_row_bytes() / job->size, end_channel - first_channel);
    panel->row_bytes = round_up(panel->channels * job->size, kernels->vector_bytes);
}

/* Makes the channels the next slower axis of the layout. */
static void lay_out_channels(const struct convolving *job, int64_t channels, struct layout *layout) {
    bool exceeds_cache_line = layout->elements > WIDEST_VECTOR / job->size;
    layout->channel_pitch = exceeds_cache_line ? odd_cache_lines(job, layout->elements) : layout->elements;
    layout->elements = layout->channel_pitch * channels;
}

void lay_out_input(const struct convolving *job, const struct window_cell *cell, int64_t channels, int channel_place,
                   struct layout *layout) {
    int rank = cell->results.rank;
    layout->elements = 1;
    layout->channel_pitch = 1;
    if (channel_place == rank) lay_out_channels(job, channels, layout);
    for (int i = rank - 1; i >= 0; i--) {
        const struct tc_window_axis *window = &job->windowing.window[i];
        /* Windows of one tap never read the positions between them. */
        int64_t step = window->kernel == 1 ? window->stride : 1;
        int64_t count = (cell->results.axis[i].length - 1) * (window->stride / step) + reach(window);
        layout->spans[i] = (struct span){.first = cell->first_taps[i], .count = count, .step = step};
        layout->pitch[i] = layout->elements;
        layout->elements *= count;
        if (channel_place == i) lay_out_channels(job, channels, layout);
    }
}

const char *stage_input(struct worker *worker, const struct convolving *job, const struct layout *layout,
                        int64_t first_channel, int64_t channels) {
    const struct windowing *windowing = &job->windowing;
    int stored_size = SIZE_OF(windowing->x->type);
    int64_t strides[TC_MAX_RANK];
    for (int i = 0; i < windowing->grid.axes.rank; i++) strides[i] = layout->pitch[i] * stored_size;
    struct axis across = {
        .length = channels,
        .stride = {[TO] = layout->channel_pitch * stored_size, [FROM] = job->in_channels.stride[INPUT]},
    };
    const uint64_t zero = 0;
    char *staged = arena_alloc(worker, layout->elements * stored_size);
    stage_windows(windowing, first_channel * across.stride[FROM], layout->spans, across, &zero, staged, strides);
    return in_arithmetic_type(worker, job, staged, layout->elements);
}

/* Sets the product's rows: where each result's window starts in the staged input. */
static void list_windows(struct worker *worker, const struct convolving *job, const struct window_cell *cell,
                         const struct layout *layout, struct product *product) {
    int64_t padded = round_up(element_count(&cell->results), PRODUCT_ROWS);
    int64_t *starts = arena_alloc(worker, padded * sizeof *starts);
    starts[0] = 0;
    int64_t count = 1;
    for (int i = 0; i < cell->results.rank; i++) {
        int64_t stride = job->windowing.window[i].stride / layout->spans[i].step * layout->pitch[i] * job->size;
        count = spread_offsets(starts, count, cell->results.axis[i].length, stride);
    }
    /* The kernel takes PRODUCT_ROWS rows at a time. Those past the end repeat the first, and their sums are ignored. */
    for (int64_t row = count; row < padded; row++) starts[row] = 0;
    product->starts = starts;
    product->row_count = count;
}

/* Sets the product's depth: where each tap lies from a window's start, in the order of the weights. */
static void list_taps(struct worker *worker, const struct convolving *job, const struct layout *layout,
                      struct product *product) {
    int64_t *offsets = arena_alloc(worker, job->in_channels.length * job->taps * sizeof *offsets);
    offsets[0] = 0;
    int64_t count = spread_offsets(offsets, 1, job->in_channels.length, layout->channel_pitch * job->size);
    for (int i = 0; i < job->windowing.grid.axes.rank; i++) {
        const struct tc_window_axis *window = &job->windowing.window[i];
        count = spread_offsets(offsets, count, window->kernel, window->dilation * layout->pitch[i] * job->size);
    }
    product->offsets = offsets;
    product->depth = count;
}

void pack_weights(const struct convolving *job, const struct panel *panel, int64_t first_tap, int64_t taps) {
    int64_t size = job->size;
    int64_t channel_bytes = job->in_channels.length * job->taps * size;
    struct axes box;
    box.rank = 2;
    box.axis[0] = (struct axis){.length = taps, .stride = {[TO] = panel->row_bytes, [FROM] = size}};
    box.axis[1] = (struct axis){.length = panel->channels, .stride = {[TO] = size, [FROM] = channel_bytes}};
    copy_box(panel->weights, weights_of(job, panel->first_channel) + first_tap * size, &box, size);
}

void pack_bias(const struct convolving *job, const struct panel *panel) {
    const char *bias = job->convolution.bias;
    memset(panel->bias, 0, panel->row_bytes);
    if (bias) memcpy(panel->bias, bias + panel->first_channel * job->size, panel->channels * job->size);
}

/* Computes the sums of the panel's channels into `whole->sums`, taking the taps in parts that fit the panel. */
static void multiply_panel(const struct convolving *job, const struct panel *panel, const struct product *whole) {
    pack_bias(job, panel);
    if (panel->channels * job->size < panel->row_bytes) memset(panel->weights, 0, panel->max_taps * panel->row_bytes);

    /* The first part starts the sums from the bias, so it runs even if there are no taps. */
    int64_t done = 0;
    do {
        struct product part = *whole;
        part.depth = min_i64(panel->max_taps, whole->depth - done);
        part.offsets += done;
        part.initial = done == 0 ? panel->bias : NULL;
        pack_weights(job, panel, done, part.depth);
        kernels->multiply(job->convolution.type == TC_F32 ? PRODUCT_F32 : PRODUCT_F64, &part);
        done += panel->max_taps;
    } while (done < whole->depth);
}

void write_panel_sums(struct worker *worker, const struct convolving *job, const struct window_cell *cell,
                      const struct panel *panel, const struct axes *positions, const void *sums) {
    int rank = cell->results.rank;
    int64_t channel_stride = job->out_channels.stride[RESULT];
    struct axes box;
    box.rank = rank + 1;
    box.axis[rank] = (struct axis){.length = panel->channels, .stride = {[TO] = channel_stride, [FROM] = job->size}};
    int64_t stride = panel->row_bytes;
    for (int i = rank - 1; i >= 0; i--) {
        const struct axis *axis = &cell->results.axis[i];
        box.axis[i] = (struct axis){.length = axis->length, .stride = {[TO] = axis->stride[RESULT], [FROM] = stride}};
        stride *= positions->axis[i].length;
    }
    write_sums(worker, job, cell->offset + panel->first_channel * channel_stride, &box, sums);
}

void locate_share(const struct convolving *job, int64_t task, struct share *share) {
    int64_t per_group = job->out_channels.length;
    int64_t parts = ceil_div(per_group, job->channels_per_task);
    int64_t channel_group = task % job->tasks_per_cell / parts;
    locate_windows(&job->windowing, task / job->tasks_per_cell, &share->cell);
    share->first_input = channel_group * job->in_channels.length;
    share->first_channel = channel_group * per_group + task % parts * job->channels_per_task;
    share->end_channel = min_i64(share->first_channel + job->channels_per_task, (channel_group + 1) * per_group);
}

void product_task(const void *data, int64_t task, struct worker *worker) {
    const struct convolving *job = data;
    struct share share;
    locate_share(job, task, &share);
    const struct window_cell *cell = &share.cell;

    int64_t first_input = job->is_lanewise ? share.first_channel : share.first_input;
    int64_t inputs = job->is_lanewise ? share.end_channel - share.first_channel : job->in_channels.length;
    struct layout layout;
    lay_out_input(job, cell, inputs, job->channel_place, &layout);
    struct product product = {.is_lanewise = job->is_lanewise};
    product.values = stage_input(worker, job, &layout, first_input, inputs);
    list_windows(worker, job, cell, &layout, &product);
    list_taps(worker, job, &layout, &product);

    int64_t widest = panel_row_bytes();
    struct panel panel = {.max_taps = taps_per_panel(product.depth)};
    panel.weights = arena_alloc(worker, panel.max_taps * widest);
    panel.bias = arena_alloc(worker, widest);
    product.panel = panel.weights;
    product.sums = arena_alloc(worker, round_up(product.row_count, PRODUCT_ROWS) * widest);
    for (int64_t channel = share.first_channel; channel < share.end_channel; channel += panel.channels) {
        place_panel(job, channel, share.end_channel, &panel);
        product.vectors = panel.row_bytes / kernels->vector_bytes;
        multiply_panel(job, &panel, &product);
        write_panel_sums(worker, job, cell, &panel, &cell->results, product.sums);
        if (job->is_lanewise) product.values += widest;
    }
}

static int64_t staged_channels(const struct convolving *job) {
    return job->is_lanewise ? min_i64(job->out_channels.length, LANEWISE_BYTES / job->size) : job->in_channels.length;
}

/* How many input positions a cell may need, if each has `channels` channels. */
static int64_t position_budget(const struct convolving *job, int64_t channels) {
    enum { LONGEST_COUNTED_STRIDE = 4 };
    int64_t inputs_per_result = 1;
    for (int i = 0; i < job->windowing.grid.axes.rank; i++) {
        inputs_per_result *= min_i64(job->windowing.window[i].stride, LONGEST_COUNTED_STRIDE);
    }
    return clamp(CELL_BYTES / max_i64(channels * job->size, 1), FEWEST_POSITIONS, CELL_POSITIONS * inputs_per_result);
}

int64_t share_out_channels(struct convolving *job, int64_t wanted_tasks) {
    int64_t cells = cell_count(&job->windowing.grid);
    int64_t channel_groups = job->convolution.channel_groups;
    int64_t parts = ceil_div(wanted_tasks, cells * channel_groups);
    int64_t channels = job->is_lanewise ? staged_channels(job) : ceil_div(job->out_channels.length, parts);
    job->channels_per_task = round_up(channels, panel_row_bytes() / job->size);
    job->tasks_per_cell = channel_groups * ceil_div(job->out_channels.length, job->channels_per_task);
    return cells * job->tasks_per_cell;
}

int convolve_by_product(struct convolving *job, int threads) {
    enum { TASKS_PER_THREAD = 2, BYTES_PER_POSITION = 1 }; /* the latter makes the budget a number of positions */
    cut_windows(&job->windowing, position_budget(job, staged_channels(job)), BYTES_PER_POSITION);
    int64_t tasks = share_out_channels(job, max_i64(WANTED_TASKS, TASKS_PER_THREAD * threads));
    return run_tasks(product_task, job, tasks, threads);
}
