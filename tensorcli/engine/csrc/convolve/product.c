/* Convolution as a matrix product: each result's window is a row, read in place, and the weights are packed in panels.
 */
#include "routes.h"

enum {
    CELL_BYTES = 192 * KIB,
    CELL_POSITIONS = 1024,  /* so that a panel's sums stay in cache too */
    FEWEST_POSITIONS = 192, /* so that packing a panel costs little beside using it */
    PANEL_BYTES = 12 * KIB,
    LANEWISE_BYTES = 512, /* of each position's channels, in one task */
    WANTED_TASKS = 16,
};

/* Stages the cell's input in the input's own axis order, and gives where each result's window starts and where each
 * tap lies from there. */
static void stage_for_product(struct worker *worker, const struct convolving *job, const struct window_cell *cell,
                              int64_t first_channel, int64_t channels, struct product *product) {
    const struct windowing *windowing = &job->windowing;
    int rank = cell->results.rank, stored_size = SIZE_OF(windowing->x->type);
    struct span spans[TC_MAX_RANK];
    int64_t pitch[TC_MAX_RANK], stored_pitch[TC_MAX_RANK], items = 1, channel_pitch = 1;
    for (int i = rank;; items *= spans[i].count) {
        if (i == job->channel_place) {
            /* An odd number of cache lines apart, planes do not compete for the same places in the cache. */
            int64_t line = WIDEST_VECTOR / job->size;
            channel_pitch = items > line ? (ceil_div(items, line) | 1) * line : items;
            items = channel_pitch * channels;
        }
        if (!i--) break;
        const struct tc_window_axis *window = &windowing->window[i];
        int64_t step = window->kernel == 1 ? window->stride : 1;
        spans[i] = (struct span){cell->first_taps[i],
                                 (cell->results.axis[i].length - 1) * (window->stride / step) + reach(window), step};
        pitch[i] = items * job->size, stored_pitch[i] = items * stored_size;
    }
    char *staged = arena_alloc(worker, items * stored_size);
    struct axis across = {channels, {[TO] = channel_pitch * stored_size, [FROM] = job->in_channels.stride[INPUT]}};
    stage_windows(windowing, first_channel * across.stride[FROM], spans, across, &(uint64_t){0}, staged, stored_pitch);
    const char *values = prepared(worker, job, staged, items);

    int64_t positions = 1, padded = round_up(element_count(&cell->results), PRODUCT_ROWS);
    int64_t *starts = arena_alloc(worker, padded * sizeof *starts),
            *offsets = arena_alloc(worker, job->in_channels.length * job->taps * sizeof *offsets);
    starts[0] = offsets[0] = 0;
    product->depth = 1;
    product->depth = spread_offsets(offsets, product->depth, job->in_channels.length, channel_pitch * job->size);
    for (int i = 0; i < rank; i++) {
        positions = spread_offsets(starts, positions, cell->results.axis[i].length,
                                   windowing->window[i].stride / spans[i].step * pitch[i]);
        product->depth = spread_offsets(offsets, product->depth, windowing->window[i].kernel,
                                        windowing->window[i].dilation * pitch[i]);
    }
    for (; positions < padded; padded--) starts[padded - 1] = 0;
    product->values = values, product->starts = starts, product->row_count = positions, product->offsets = offsets;
}

static void product_task(const void *data, int64_t task, struct worker *worker) {
    const struct convolving *job = data;
    int64_t size = job->size, parts = ceil_div(job->out_channels.length, job->channels_per_task);
    int64_t channel_group = task % job->tasks_per_cell / parts, first = task % parts * job->channels_per_task;
    int64_t end = min_i64(first + job->channels_per_task, job->out_channels.length);
    struct window_cell cell;
    locate_windows(&job->windowing, task / job->tasks_per_cell, &cell);
    struct product whole = {.is_lanewise = job->is_lanewise};
    if (job->is_lanewise) stage_for_product(worker, job, &cell, first, end - first, &whole);
    else
        stage_for_product(worker, job, &cell, channel_group * job->in_channels.length, job->in_channels.length, &whole);

    int64_t widest = kernels->panel_vectors * kernels->vector_bytes,
            part_depth = even_part(whole.depth, max_i64(PANEL_BYTES / widest, 96));
    void *panel = arena_alloc(worker, part_depth * widest), *bias = arena_alloc(worker, widest);
    whole.sums = arena_alloc(worker, round_up(whole.row_count, PRODUCT_ROWS) * widest), whole.panel = panel;
    for (; first < end; first += widest / size, whole.values += job->is_lanewise ? widest : 0) {
        int64_t channel = channel_group * job->out_channels.length + first,
                channels = min_i64(widest / size, end - first);
        whole.vectors = ceil_div(channels * size, kernels->vector_bytes);
        int64_t width = whole.vectors * kernels->vector_bytes;
        memset(bias, 0, width);
        if (job->convolution.bias) memcpy(bias, job->convolution.bias + channel * size, channels * size);
        if (channels * size < width) memset(panel, 0, part_depth * width);
        for (int64_t top = 0; top == 0 || top < whole.depth; top += part_depth) {
            struct product part = whole;
            part.depth = min_i64(part_depth, whole.depth - top), part.offsets += top, part.initial = top ? NULL : bias;
            struct axes packing;
            packing.rank = 2;
            packing.axis[0] = (struct axis){part.depth, {[TO] = width, [FROM] = size}};
            packing.axis[1] = (struct axis){channels, {[TO] = size, [FROM] = whole.depth * size}};
            copy_box(panel, weights_of(job, channel) + top * size, &packing, size);
            kernels->multiply(job->convolution.type == TC_F32 ? PRODUCT_F32 : PRODUCT_F64, &part);
        }
        struct axes box;
        box.rank = cell.results.rank + 1;
        box.axis[cell.results.rank] = (struct axis){channels, {[TO] = job->out_channels.stride[RESULT], [FROM] = size}};
        for (int64_t i = cell.results.rank, stride = width; i--; stride *= box.axis[i].length)
            box.axis[i] = (struct axis){cell.results.axis[i].length,
                                        {[TO] = cell.results.axis[i].stride[RESULT], [FROM] = stride}};
        write_sums(worker, job, cell.offset + channel * job->out_channels.stride[RESULT], &box, whole.sums);
    }
}

int convolve_by_product(struct convolving *job, int threads) {
    struct windowing *windowing = &job->windowing;
    int64_t inputs_per_result = 1, panel = kernels->panel_vectors * kernels->vector_bytes / job->size;
    for (int i = 0; i < windowing->grid.axes.rank; i++) inputs_per_result *= min_i64(windowing->window[i].stride, 4);
    int64_t staged_channels =
        job->is_lanewise ? min_i64(job->out_channels.length, LANEWISE_BYTES / job->size) : job->in_channels.length;
    int64_t positions = clamp(CELL_BYTES / max_i64(staged_channels * job->size, 1), FEWEST_POSITIONS * 2,
                              CELL_POSITIONS * inputs_per_result);
    cut_windows(windowing, positions, 1);
    int64_t cells = cell_count(&windowing->grid),
            parts = ceil_div(max_i64(WANTED_TASKS, 2 * threads), cells * job->convolution.channel_groups);
    job->channels_per_task =
        round_up(job->is_lanewise ? staged_channels : ceil_div(job->out_channels.length, parts), panel);
    job->tasks_per_cell = job->convolution.channel_groups * ceil_div(job->out_channels.length, job->channels_per_task);
    return run_tasks(product_task, job, cells * job->tasks_per_cell, threads);
}
