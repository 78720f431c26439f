/* Convolution along the input. A strided axis is split into phases, each thinned out by the stride, so that every tap
 * is a plain shift of one dense plane. */
#include "routes.h"

enum { CELL_BYTES = 64 * KIB, TAPS_PER_PART = 128 };

static const uint64_t ZERO;

/* How a cell's input is laid out: by channel, then phase, then along the axes. Pitches count elements. */
struct planes {
    int64_t phases[TC_MAX_RANK], pitch[TC_MAX_RANK], phase_pitch[TC_MAX_RANK], channel_pitch;
};

static int64_t phase_count(const struct tc_window_axis *window) {
    int64_t phases = 1;
    while (phases < window->kernel && phases * window->dilation % window->stride) phases++;
    return phases;
}

/* Taps are chained down the last window axis but for the one along which vectors run; -1 if there is none. */
static int chained_axis(const struct windowing *windowing) {
    int axis = windowing->grid.axes.rank - 2;
    while (axis >= 0 && windowing->window[axis].kernel == 1) axis--;
    return max_i64(axis, -1);
}

static const char *stage_planes(struct worker *worker, const struct convolving *job, const struct window_cell *cell,
                                int64_t first_channel_group, int64_t channel_groups, struct planes *planes) {
    const struct windowing *windowing = &job->windowing;
    int rank = cell->results.rank, stored_size = SIZE_OF(windowing->x->type);
    struct span spans[TC_MAX_RANK];
    int64_t stored_pitch[TC_MAX_RANK], plane = 1, line = WIDEST_VECTOR / job->size;
    for (int i = rank; i--; plane *= spans[i].count) {
        const struct tc_window_axis *window = &windowing->window[i];
        int64_t phases = planes->phases[i] = phase_count(window);
        int64_t shifts = (window->kernel - 1) / phases * phases * window->dilation / window->stride;
        spans[i] = (struct span){0, cell->results.axis[i].length + shifts, window->stride};
        /* An odd number of cache lines apart, long rows do not compete for the same places in the cache. */
        if (plane > 6 * line) plane = (ceil_div(plane, line) | 1) * line;
        planes->pitch[i] = plane, stored_pitch[i] = plane * stored_size;
    }
    plane = planes->channel_pitch = round_up(plane, line);
    for (int i = rank; i--; planes->channel_pitch *= planes->phases[i]) planes->phase_pitch[i] = planes->channel_pitch;

    struct axis across = {channel_groups * job->in_channels.length,
                          {[TO] = planes->channel_pitch * stored_size, [FROM] = job->in_channels.stride[INPUT]}};
    char *staged = arena_alloc(worker, across.length * across.stride[TO]);
    for (int64_t start = 0; start < planes->channel_pitch; start += plane) {
        for (int i = 0; i < rank; i++)
            spans[i].first = cell->first_taps[i] +
                             start / planes->phase_pitch[i] % planes->phases[i] * windowing->window[i].dilation;
        stage_windows(windowing, first_channel_group * job->in_channels.length * across.stride[FROM], spans, across,
                      &ZERO, staged + start * stored_size, stored_pitch);
    }
    return prepared(worker, job, staged, across.length * planes->channel_pitch);
}

/* Gives the runs of non-zero weights in the chains, and their number. */
static int64_t split_at_zeros(const struct convolving *job, const struct stencil *stencil, const struct chain *chains,
                              int64_t count, struct chain *runs) {
    int64_t found = 0;
    for (const struct chain *chain = chains; chain < chains + count; chain++)
        for (int link = 0, is_in_run = false; link < chain->length; link++) {
            struct chain tap = {chain->value + link * stencil->link_stride,
                                chain->weight + link * stencil->weight_stride, 1, false};
            const char *at = job->convolution.weights + tap.weight;
            double weight = job->convolution.type == TC_F32 ? *(const float *)at : *(const double *)at;
            if (weight != 0 && is_in_run) runs[found - 1].length++;
            else if (weight != 0) runs[found++] = tap;
            is_in_run = weight != 0;
        }
    return found;
}

/* The order of the taps depends on the kernel alone, so that every cell rounds alike. */
static void list_chains(struct worker *worker, const struct convolving *job, const struct planes *planes,
                        struct stencil *stencil) {
    const struct windowing *windowing = &job->windowing;
    struct chain *chains = arena_alloc(worker, job->in_channels.length * job->taps * sizeof *chains);
    int64_t count = job->in_channels.length, weight_stride = job->taps * job->size;
    for (int64_t channel = 0; channel < count; channel++)
        chains[channel] =
            (struct chain){channel * planes->channel_pitch * job->size, channel * weight_stride, 1, false};

    for (int i = 0, chained = chained_axis(windowing); i < windowing->grid.axes.rank; i++) {
        const struct tc_window_axis *window = &windowing->window[i];
        int64_t phases = planes->phases[i],
                link_stride = phases * window->dilation / window->stride * planes->pitch[i] * job->size;
        int64_t longest = i == chained ? even_part(ceil_div(window->kernel, phases), LONGEST_CHAIN) : 1, each = 0;
        weight_stride /= window->kernel;
        if (i == chained) stencil->link_stride = link_stride, stencil->weight_stride = phases * weight_stride;
        for (int64_t phase = 0; phase < phases; phase++)
            each += ceil_div(ceil_div(window->kernel - phase, phases), longest);
        for (int64_t parent = count; parent--;) {
            struct chain base = chains[parent], *next = chains + parent * each;
            for (int64_t phase = 0; phase < phases; phase++)
                for (int64_t link = 0, links = ceil_div(window->kernel - phase, phases); link < links; link += longest)
                    *next++ =
                        (struct chain){base.value + phase * planes->phase_pitch[i] * job->size + link * link_stride,
                                       base.weight + (phase + link * phases) * weight_stride,
                                       base.length * min_i64(longest, links - link), false};
        }
        count *= each;
    }
    if (job->convolution.skips_zeros) {
        struct chain *runs = arena_alloc(worker, job->taps * sizeof *runs);
        count = split_at_zeros(job, stencil, chains, count, runs);
        chains = runs;
    }
    for (int64_t i = 0, taps = 0; i + 1 < count; i++)
        if ((chains[i].ends_part = (taps += chains[i].length) >= TAPS_PER_PART)) taps = 0;
    stencil->chains = chains, stencil->chain_count = count;
}

/* Covers `box` with patches that take `extents` of its axes; the last along each axis overlaps the one before. */
static void list_patches(struct worker *worker, const struct axes *box, const int64_t extents[],
                         struct stencil *stencil) {
    stencil->count = 1;
    for (int i = 0; i < box->rank; i++) stencil->count *= ceil_div(box->axis[i].length, extents[i]);
    for (int cursor = TO; cursor <= FROM; cursor++) {
        int64_t *list = arena_alloc(worker, stencil->count * sizeof *list), listed = 1;
        list[0] = 0;
        for (int i = 0; i < box->rank; i++) {
            int64_t length = box->axis[i].length, stride = box->axis[i].stride[cursor],
                    steps = ceil_div(length, extents[i]);
            listed = spread_offsets(list, listed, steps, extents[i] * stride);
            for (int64_t last = steps - 1; last < listed; last += steps)
                list[last] -= (steps * extents[i] - length) * stride;
        }
        *(cursor == TO ? &stencil->targets : &stencil->starts) = list;
    }
}

/* Patches go down the chained axis where there is room, or else along the rows. If rows are too short for either,
 * a plane is taken as one long line, whose sums that straddle rows are dropped afterwards. Returns 0 if the sums go
 * straight to the results; or else the bytes of a channel's sums, which are laid out like its input. */
static int64_t plan_patches(struct worker *worker, const struct convolving *job, const struct axes *results,
                            struct stencil *stencil) {
    struct axes box = *results;
    int last = box.rank - 1, chained = chained_axis(&job->windowing);
    int64_t lanes = kernels->vector_bytes / job->size, extents[TC_MAX_RANK], line = 1;
    for (int i = 0; i <= last; i++)
        extents[i] = 1, line += (box.axis[i].length - 1) * box.axis[i].stride[FROM] / job->size;
    int64_t row = last < 0 ? 0 : box.axis[last].length;
    bool is_tall = chained >= 0 && box.axis[chained].length >= STENCIL_VECTORS && row >= lanes;
    bool is_wide = !is_tall && row >= STENCIL_VECTORS * lanes;
    bool is_direct =
        (is_tall || is_wide) && job->to->type == job->convolution.type && box.axis[last].stride[TO] == job->size;
    if (!is_tall && !is_wide) {
        line = round_up(line, STENCIL_VECTORS * lanes), last = 0, box.rank = 1;
        box.axis[0] = (struct axis){line, {[FROM] = job->size}};
    }
    for (int i = 0; i <= last && !is_direct; i++) box.axis[i].stride[TO] = box.axis[i].stride[FROM];
    extents[last] = is_tall ? lanes : STENCIL_VECTORS * lanes;
    if (is_tall) extents[chained] = STENCIL_VECTORS;
    stencil->step = is_tall ? box.axis[chained].stride[FROM] : kernels->vector_bytes;
    stencil->target_step = is_tall ? box.axis[chained].stride[TO] : kernels->vector_bytes;
    list_patches(worker, &box, extents, stencil);
    return is_direct ? 0 : round_up(line * job->size, WIDEST_VECTOR);
}

/* The input of a later task, as far as its two fastest axes cover it, to be fetched over `turns` turns. */
static struct lookahead input_of(const struct convolving *job, int64_t task, int64_t turns) {
    const struct windowing *windowing = &job->windowing;
    int64_t cells = cell_count(&windowing->grid), channel_groups = job->channels_per_task / job->out_channels.length;
    int64_t first_channel_group = task / cells * channel_groups, size = SIZE_OF(windowing->x->type);
    if (first_channel_group >= job->convolution.channel_groups) return (struct lookahead){0};
    struct window_cell cell;
    locate_windows(windowing, task % cells, &cell);
    struct axes *box = &cell.results;
    int64_t offset = first_channel_group * job->in_channels.length * job->in_channels.stride[INPUT];
    for (int i = 0; i < box->rank; i++) {
        int64_t first = cell.first_taps[i] - windowing->window[i].block_start,
                start = clamp(first, 0, windowing->block_length[i]);
        int64_t end =
            clamp(first + footprint(&windowing->window[i], box->axis[i].length), start, windowing->block_length[i]);
        box->axis[i] = (struct axis){end - start, {[INPUT] = box->axis[i].stride[INPUT]}};
        offset += start * box->axis[i].stride[INPUT];
    }
    box->axis[box->rank] = job->in_channels;
    box->axis[box->rank++].length *= min_i64(channel_groups, job->convolution.channel_groups - first_channel_group);
    sort_axes(box, INPUT);
    struct axis run = from_the_end(box, 0), runs = from_the_end(box, 1);
    if (!element_count(box) || run.stride[INPUT] != size) return (struct lookahead){0};
    int64_t lines = runs.length * (ceil_div(run.length * size, 64) + 1);
    return (struct lookahead){address(windowing->x, offset), 0, run.length * size, runs.length, runs.stride[INPUT],
                              ceil_div(lines, turns)};
}

static void stencil_task(const void *data, int64_t task, struct worker *worker) {
    const struct convolving *job = data;
    int64_t cells = cell_count(&job->windowing.grid), first = task / cells * job->channels_per_task,
            per_channel_group = job->out_channels.length;
    int64_t channels = min_i64(job->channels_per_task, job->convolution.channel_groups * per_channel_group - first),
            channel_stride = job->out_channels.stride[RESULT];
    struct window_cell cell;
    struct planes planes;
    struct stencil stencil = {0};
    locate_windows(&job->windowing, task % cells, &cell);
    const char *values =
        stage_planes(worker, job, &cell, first / per_channel_group, channels / per_channel_group, &planes);
    for (int i = 0; i < cell.results.rank; i++) cell.results.axis[i].stride[FROM] = planes.pitch[i] * job->size;
    list_chains(worker, job, &planes, &stencil);

    int64_t spare_bytes = plan_patches(worker, job, &cell.results, &stencil),
            offset = cell.offset + first * channel_stride;
    char *sums = spare_bytes ? arena_alloc(worker, channels * spare_bytes) : address(job->to, offset);
    struct lookahead next = input_of(job, task + 1, channels * stencil.count);
    stencil.lookahead = &next;
    for (int64_t channel = 0; channel < channels; channel++) {
        stencil.values =
            values + channel / per_channel_group * job->in_channels.length * planes.channel_pitch * job->size;
        stencil.sums = sums + channel * (spare_bytes ? spare_bytes : channel_stride);
        stencil.weights = weights_of(job, first + channel);
        stencil.initial =
            job->convolution.bias ? (const void *)(job->convolution.bias + (first + channel) * job->size) : &ZERO;
        kernels->apply_stencil(job->convolution.type, &stencil);
    }
    if (!spare_bytes) return;
    cell.results.axis[cell.results.rank++] = (struct axis){channels, {[TO] = channel_stride, [FROM] = spare_bytes}};
    write_sums(worker, job, offset, &cell.results, sums);
}

int convolve_by_stencil(struct convolving *job, int threads) {
    struct windowing *windowing = &job->windowing;
    /* Channels that lie side by side are best fetched together; others only when one channel group makes too small a
     * task. */
    bool streams_out =
        job->to->type == job->convolution.type && llabs(job->out_channels.stride[RESULT]) >= WIDEST_VECTOR;
    int64_t per_channel_group =
        max_i64(job->in_channels.length, job->out_channels.length / (streams_out ? 16 : 1)) * job->size;
    bool is_channels_last = llabs(job->in_channels.stride[INPUT]) < WIDEST_VECTOR;
    int64_t channel_groups =
        is_channels_last ? min_i64(job->convolution.channel_groups, ceil_div(WIDEST_VECTOR, per_channel_group)) : 1;
    cut_windows(windowing, CELL_BYTES, channel_groups * per_channel_group);
    int chained = chained_axis(windowing);
    if (chained >= 0)
        windowing->grid.extent[chained] = min_i64(round_up(windowing->grid.extent[chained], STENCIL_VECTORS),
                                                  windowing->grid.axes.axis[chained].length);
    int64_t cell_bytes = per_channel_group;
    for (int i = 0; i < windowing->grid.axes.rank; i++)
        cell_bytes *= footprint(&windowing->window[i], windowing->grid.extent[i]);
    channel_groups = max_i64(channel_groups, CELL_BYTES / cell_bytes);
    job->channels_per_task = channel_groups * job->out_channels.length;
    return run_tasks(stencil_task, job,
                     cell_count(&windowing->grid) * ceil_div(job->convolution.channel_groups, channel_groups), threads);
}
