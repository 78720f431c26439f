/* Convolution, by one of two paths. With many output channels in a group, vectors run across those channels and each
 * input value is broadcast (a matrix product). With few, vectors run along the input (a stencil). */
#include "kernels.h"
#include "windows.h"

enum {
    STENCIL_CELL_BYTES = 48 * KIB,
    PRODUCT_CELL_BYTES = 192 * KIB,
    PRODUCT_CELL_POSITIONS = 1024, /* so that a panel's sums stay in cache too */
    FEWEST_POSITIONS = 192,        /* so that packing a panel costs little beside using it */
    PANEL_BYTES = 12 * KIB,
    LANEWISE_BYTES = 512, /* of each position's channels, in one task */
    WANTED_TASKS = 16,
};

struct convolving {
    struct tc_convolution spec;
    struct windowing windowing;
    const struct tc_array *to;
    struct axis in_channels, out_channels; /* of one group, with their stride on their own track */
    int channel_place;                     /* among the windowing's axes, in the input's storage */
    int64_t taps, size;
    /* Depthwise with the channels last: all channels count as one group, in which each uses only its own input. */
    bool is_lanewise;
    /* A task is one cell, for `channels_per_task` output channels: whole groups, or part of one. */
    int64_t channels_per_task, tasks_per_cell;
};

struct cell {
    struct axes results;
    int64_t first_taps[TC_MAX_RANK], offset;
};

/* Offsets for each combination of steps along some axes, in C order; `offsets[0]` must hold the first. */
static void spread_offsets(int64_t *offsets, int64_t *count, int64_t steps, int64_t stride) {
    for (int64_t i = *count; i--;)
        for (int64_t step = 0, offset = offsets[i]; step < steps; step++, offset += stride) offsets[i * steps + step] = offset;
    *count *= steps;
}

/* Makes staged input native and of the arithmetic's type. */
static const char *prepared(struct worker *worker, const struct convolving *job, void *staged, int64_t count) {
    struct tc_array line = *job->windowing.x;
    line.data = (uintptr_t)staged;
    struct axes axes;
    axes.rank = 1, axes.axis[0] = (struct axis){count, {SIZE_OF(line.type)}};
    return densify(worker, &line, 0, &axes, 0, job->spec.type);
}

/* Writes sums whose place in `sums` is on track FROM of `box`, in bytes. */
static void write_sums(struct worker *worker, const struct convolving *job, int64_t offset, struct axes *box, const void *sums) {
    if (job->to->type == job->spec.type) return copy_box(address(job->to, offset), sums, box, job->size);
    int before = mark(worker);
    struct tc_array computed = {.data = (uintptr_t)sums, .type = job->spec.type};
    sort_axes(box, TO);
    const void *values = densify(worker, &computed, 0, box, FROM, job->spec.type);
    write_dense(worker, job->to, offset, box, TO, values, job->spec.type, job->spec.refuse_overflow);
    release(worker, before);
}

static const char *weights_of(const struct convolving *job, int64_t channel) {
    return (const char *)job->spec.weights + channel * job->in_channels.length * job->taps * job->size;
}

/* ---- Few channels ----
 * A strided axis is split into phases, each thinned out by the stride, so that every tap is a plain shift of one
 * dense plane. */

static const uint64_t ZERO;

static int64_t phase_count(const struct tc_window_axis *window) {
    int64_t phases = 1;
    while (phases < window->kernel && phases * window->dilation % window->stride) phases++;
    return phases;
}

/* Lists a channel's vectors. Rows that hold a whole vector go straight to the result, with the last vector of each
 * overlapping the one before; otherwise this returns false, and the list covers the plane as one line. */
static bool list_vectors(struct worker *worker, const struct convolving *job, const struct axes *results, int64_t line_bytes,
                         struct stencil *stencil) {
    struct axes rows;
    rows.rank = 0;
    for (int i = 0; i < results->rank; i++) push_axis(&rows, results->axis[i]);
    struct axis row = rows.rank ? rows.axis[--rows.rank] : (struct axis){0};
    int64_t vector = kernels->vector_bytes, row_bytes = row.length * job->size, listed = 1;
    bool is_direct = job->to->type == job->spec.type && row.stride[TO] == job->size && row.stride[FROM] == job->size && row_bytes >= vector;
    if (!is_direct) rows.rank = 0, row_bytes = line_bytes;

    int64_t per_row = ceil_div(row_bytes, vector), count = element_count(&rows) * per_row;
    stencil->count = round_up(count, STENCIL_VECTORS);
    for (int track = TO; track <= FROM; track++, listed = 1) {
        int64_t *list = take(worker, stencil->count * sizeof *list);
        list[0] = 0;
        for (int i = 0; i < rows.rank; i++) spread_offsets(list, &listed, rows.axis[i].length, rows.axis[i].stride[track]);
        spread_offsets(list, &listed, per_row, vector);
        for (int64_t last = per_row - 1; last < count; last += per_row) list[last] -= per_row * vector - row_bytes;
        for (; listed < stencil->count; listed++) list[listed] = list[count - 1];
        *(track == TO ? &stencil->targets : &stencil->starts) = list;
    }
    return is_direct;
}

static void stencil_task(const void *data, int64_t task, struct worker *worker) {
    const struct convolving *job = data;
    const struct windowing *windowing = &job->windowing;
    struct cell cell;
    int64_t cells = cell_count(&windowing->grid), first_channel = task / cells * job->channels_per_task;
    int64_t channels = least(job->channels_per_task, job->spec.groups * job->out_channels.length - first_channel);
    cell.offset = locate_windows(windowing, task % cells, &cell.results, cell.first_taps);
    int rank = cell.results.rank, stored_size = SIZE_OF(windowing->x->type);

    struct span spans[TC_MAX_RANK];
    int64_t pitch[TC_MAX_RANK], stored_pitch[TC_MAX_RANK], phases[TC_MAX_RANK], plane = 1, all_phases = 1, line = 1;
    for (int i = rank; i--; plane *= spans[i].count) {
        const struct tc_window_axis *window = &windowing->window[i];
        phases[i] = phase_count(window);
        int64_t shifts = (window->kernel - 1) / phases[i] * phases[i] * window->dilation / window->stride;
        spans[i] = (struct span){0, cell.results.axis[i].length + shifts, window->stride};
        pitch[i] = plane, stored_pitch[i] = plane * stored_size, all_phases *= phases[i];
        line += (cell.results.axis[i].length - 1) * plane;
    }
    plane = round_up(plane, WIDEST_VECTOR / job->size);

    int64_t in_channels = channels / job->out_channels.length * job->in_channels.length, channel_items = all_phases * plane;
    int64_t input_offset = first_channel / job->out_channels.length * job->in_channels.length * job->in_channels.stride[INPUT];
    char *staged = take(worker, in_channels * channel_items * stored_size);
    for (int64_t phase = 0; phase < all_phases; phase++) {
        for (int64_t i = rank, rest = phase; i--; rest /= phases[i])
            spans[i].first = cell.first_taps[i] + rest % phases[i] * windowing->window[i].dilation;
        struct axis across = {in_channels, {[TO] = channel_items * stored_size, [FROM] = job->in_channels.stride[INPUT]}};
        stage_windows(windowing, input_offset, spans, across, &ZERO, staged + phase * plane * stored_size, stored_pitch);
    }
    const char *values = prepared(worker, job, staged, in_channels * channel_items);

    int64_t *offsets = take(worker, job->in_channels.length * job->taps * sizeof *offsets), taps = 1;
    offsets[0] = 0;
    spread_offsets(offsets, &taps, job->in_channels.length, channel_items * job->size);
    for (int64_t i = 0, phase_stride = channel_items; i < rank; i++) {
        const struct tc_window_axis *window = &windowing->window[i];
        phase_stride /= phases[i];
        spread_offsets(offsets, &taps, window->kernel, 0);
        for (int64_t at = 0; at < taps; at++) {
            int64_t tap = at % window->kernel, phase = tap % phases[i];
            offsets[at] += (phase * phase_stride + (tap - phase) * window->dilation / window->stride * pitch[i]) * job->size;
        }
    }

    for (int i = 0; i < rank; i++) cell.results.axis[i].stride[FROM] = pitch[i] * job->size;
    struct stencil stencil = {.taps = taps, .offsets = offsets};
    int64_t line_bytes = round_up(line * job->size, WIDEST_VECTOR), offset = cell.offset + first_channel * job->out_channels.stride[RESULT];
    bool is_direct = list_vectors(worker, job, &cell.results, line_bytes, &stencil);
    char *sums = is_direct ? address(job->to, offset) : take(worker, channels * line_bytes);
    for (int64_t channel = 0; channel < channels; channel++) {
        stencil.values = values + channel / job->out_channels.length * job->in_channels.length * channel_items * job->size;
        stencil.sums = sums + channel * (is_direct ? job->out_channels.stride[RESULT] : line_bytes);
        stencil.weights = weights_of(job, first_channel + channel);
        stencil.initial = job->spec.bias ? (const void *)(job->spec.bias + (first_channel + channel) * job->size) : &ZERO;
        kernels->apply_stencil(job->spec.type, &stencil);
    }
    if (is_direct) return;
    cell.results.axis[cell.results.rank++] = (struct axis){channels, {[TO] = job->out_channels.stride[RESULT], [FROM] = line_bytes}};
    write_sums(worker, job, offset, &cell.results, sums);
}

static int convolve_by_stencil(struct convolving *job, int threads) {
    struct windowing *windowing = &job->windowing;
    /* Channels that lie side by side are best fetched together; others only when one group makes too small a task. */
    int64_t per_group = most(job->in_channels.length, job->out_channels.length) * job->size;
    bool is_channels_last = llabs(job->in_channels.stride[INPUT]) < WIDEST_VECTOR;
    int64_t groups = is_channels_last ? least(job->spec.groups, ceil_div(WIDEST_VECTOR, per_group)) : 1;
    cut_windows(windowing, STENCIL_CELL_BYTES * (is_channels_last ? 2 : 1), groups * per_group);
    int64_t cell_bytes = per_group;
    for (int i = 0; i < windowing->grid.axes.rank; i++)
        cell_bytes *= (windowing->grid.extent[i] - 1) * windowing->window[i].stride + reach(&windowing->window[i]);
    groups = most(groups, STENCIL_CELL_BYTES / cell_bytes);
    job->channels_per_task = groups * job->out_channels.length;
    return run_tasks(stencil_task, job, cell_count(&windowing->grid) * ceil_div(job->spec.groups, groups), threads);
}

/* ---- Many channels ---- */

/* Stages the cell's input in the input's own axis order, and gives where each result's window starts and where each
 * tap lies from there. */
static void stage_for_product(struct worker *worker, const struct convolving *job, const struct cell *cell,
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
        spans[i] = (struct span){cell->first_taps[i], (cell->results.axis[i].length - 1) * (window->stride / step) + reach(window), step};
        pitch[i] = items * job->size, stored_pitch[i] = items * stored_size;
    }
    char *staged = take(worker, items * stored_size);
    struct axis across = {channels, {[TO] = channel_pitch * stored_size, [FROM] = job->in_channels.stride[INPUT]}};
    stage_windows(windowing, first_channel * across.stride[FROM], spans, across, &ZERO, staged, stored_pitch);
    const char *values = prepared(worker, job, staged, items);

    int64_t positions = 1, padded = round_up(element_count(&cell->results), PRODUCT_ROWS);
    int64_t *starts = take(worker, padded * sizeof *starts), *offsets = take(worker, job->in_channels.length * job->taps * sizeof *offsets);
    starts[0] = offsets[0] = 0;
    product->depth = 1;
    spread_offsets(offsets, &product->depth, job->in_channels.length, channel_pitch * job->size);
    for (int i = 0; i < rank; i++) {
        spread_offsets(starts, &positions, cell->results.axis[i].length, windowing->window[i].stride / spans[i].step * pitch[i]);
        spread_offsets(offsets, &product->depth, windowing->window[i].kernel, windowing->window[i].dilation * pitch[i]);
    }
    for (; positions < padded; padded--) starts[padded - 1] = 0;
    product->values = values, product->starts = starts, product->row_count = positions, product->offsets = offsets;
}

static void product_task(const void *data, int64_t task, struct worker *worker) {
    const struct convolving *job = data;
    int64_t size = job->size, parts = ceil_div(job->out_channels.length, job->channels_per_task);
    int64_t group = task % job->tasks_per_cell / parts, first = task % parts * job->channels_per_task;
    int64_t end = least(first + job->channels_per_task, job->out_channels.length);
    struct cell cell;
    cell.offset = locate_windows(&job->windowing, task / job->tasks_per_cell, &cell.results, cell.first_taps);
    struct product whole = {.is_lanewise = job->is_lanewise};
    if (job->is_lanewise) stage_for_product(worker, job, &cell, first, end - first, &whole);
    else stage_for_product(worker, job, &cell, group * job->in_channels.length, job->in_channels.length, &whole);

    int64_t widest = kernels->panel_vectors * kernels->vector_bytes, part_depth = even_part(whole.depth, most(PANEL_BYTES / widest, 96));
    void *panel = take(worker, part_depth * widest), *bias = take(worker, widest);
    whole.sums = take(worker, round_up(whole.row_count, PRODUCT_ROWS) * widest), whole.panel = panel;
    for (; first < end; first += widest / size, whole.values += job->is_lanewise ? widest : 0) {
        int64_t channel = group * job->out_channels.length + first, channels = least(widest / size, end - first);
        whole.vectors = ceil_div(channels * size, kernels->vector_bytes);
        int64_t width = whole.vectors * kernels->vector_bytes;
        memset(bias, 0, width);
        if (job->spec.bias) memcpy(bias, (const char *)job->spec.bias + channel * size, channels * size);
        if (channels * size < width) memset(panel, 0, part_depth * width);
        for (int64_t top = 0; top == 0 || top < whole.depth; top += part_depth) {
            struct product part = whole;
            part.depth = least(part_depth, whole.depth - top), part.offsets += top, part.initial = top ? NULL : bias;
            struct axes packing;
            packing.rank = 2;
            packing.axis[0] = (struct axis){part.depth, {[TO] = width, [FROM] = size}};
            packing.axis[1] = (struct axis){channels, {[TO] = size, [FROM] = whole.depth * size}};
            copy_box(panel, weights_of(job, channel) + top * size, &packing, size);
            kernels->multiply(job->spec.type == TC_F32 ? PRODUCT_F32 : PRODUCT_F64, &part);
        }
        struct axes box;
        box.rank = cell.results.rank + 1;
        box.axis[cell.results.rank] = (struct axis){channels, {[TO] = job->out_channels.stride[RESULT], [FROM] = size}};
        for (int64_t i = cell.results.rank, stride = width; i--; stride *= box.axis[i].length)
            box.axis[i] = (struct axis){cell.results.axis[i].length, {[TO] = cell.results.axis[i].stride[RESULT], [FROM] = stride}};
        write_sums(worker, job, cell.offset + channel * job->out_channels.stride[RESULT], &box, whole.sums);
    }
}

static int convolve_by_product(struct convolving *job, int threads) {
    struct windowing *windowing = &job->windowing;
    int64_t inputs_per_result = 1, panel = kernels->panel_vectors * kernels->vector_bytes / job->size;
    for (int i = 0; i < windowing->grid.axes.rank; i++) inputs_per_result *= least(windowing->window[i].stride, 4);
    int64_t staged_channels = job->is_lanewise ? least(job->out_channels.length, LANEWISE_BYTES / job->size) : job->in_channels.length;
    int64_t positions = clamp(PRODUCT_CELL_BYTES / most(staged_channels * job->size, 1), FEWEST_POSITIONS * 2,
                              PRODUCT_CELL_POSITIONS * inputs_per_result);
    cut_windows(windowing, positions, 1);
    int64_t cells = cell_count(&windowing->grid), parts = ceil_div(most(WANTED_TASKS, 2 * threads), cells * job->spec.groups);
    job->channels_per_task = round_up(job->is_lanewise ? staged_channels : ceil_div(job->out_channels.length, parts), panel);
    job->tasks_per_cell = job->spec.groups * ceil_div(job->out_channels.length, job->channels_per_task);
    return run_tasks(product_task, job, cells * job->tasks_per_cell, threads);
}

int tc_convolve(const struct tc_convolution *spec, const struct tc_windows *windows, const struct tc_array *to,
                const struct tc_array *x, int threads) {
    int axis = spec->channel_axis;
    struct convolving job = {
        .spec = *spec,
        .to = to,
        .in_channels = {x->shape[axis] / spec->groups, {[INPUT] = x->strides[axis]}},
        .out_channels = {to->shape[axis] / spec->groups, {[RESULT] = to->strides[axis]}},
        .taps = 1,
        .size = SIZE_OF(spec->type),
    };
    job.channel_place = set_up_windowing(&job.windowing, windows, to, x, axis);
    for (int i = 0; i < job.windowing.grid.axes.rank; i++) job.taps *= job.windowing.window[i].kernel;
    bool is_channels_last = job.channel_place == job.windowing.grid.axes.rank;
    job.is_lanewise = is_channels_last && x->shape[axis] == spec->groups && to->shape[axis] == spec->groups &&
                      spec->groups * job.size * 4 >= kernels->vector_bytes * 3;
    if (job.is_lanewise) job.out_channels.length = spec->groups, job.spec.groups = 1;
    bool fills_vectors = job.out_channels.length * job.size * 4 >= kernels->vector_bytes * 3;
    bool is_deep = job.in_channels.length * job.taps >= 16 || is_channels_last;
    return fills_vectors && is_deep ? convolve_by_product(&job, threads) : convolve_by_stencil(&job, threads);
}
