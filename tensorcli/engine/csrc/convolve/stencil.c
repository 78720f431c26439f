/* Convolution with vectors that run along the input (`struct stencil` in kernels/window_kernels.h). A task stages a
 * cell's input so that every tap is a fixed shift of dense data, lists the taps and the patches, and runs the kernel
 * for each output channel.
 *
 * - A phase is the input along one axis, thinned out to every stride-th position. Tap t reads phase t modulo the number
 *   of phases, and consecutive results read consecutive elements of it. With a stride of 1 there is one phase.
 * - A plane is the staged input of one channel, for one phase of each axis.
 * - A patch is STENCIL_VECTORS vectors of results, whose sums the kernel keeps in registers.
 * - A chain is a few evenly spaced taps, its links, along one axis. If a patch's vectors lie along the same axis, each
 *   vector that is loaded serves several links. */
#include "stencil.h"

enum {
    CELL_BYTES = 64 * KIB,
    TAPS_PER_PART = 128, /* a longer sum is taken in parts of about this many terms, which rounds less */
};

static const uint64_t ZERO = 0; /* in every type */

/* ---- Staging ---- */

/* Each tap needs a new phase, until one lies a whole number of strides from the first. */
static int64_t phase_count(const struct tc_window_axis *window) {
    int64_t phases = 1;
    while (phases < window->kernel && phases * window->dilation % window->stride != 0) phases++;
    return phases;
}

void lay_out_planes(const struct convolving *job, const struct window_cell *cell, struct planes *planes) {
    enum { LONG_ROW_CACHE_LINES = 6 };
    int64_t per_cache_line = WIDEST_VECTOR / job->size;
    int64_t pitch = 1;
    for (int i = cell->results.rank - 1; i >= 0; i--) {
        const struct tc_window_axis *window = &job->windowing.window[i];
        int64_t phases = phase_count(window);
        int64_t largest_shift = (window->kernel - 1) / phases * phases * window->dilation / window->stride;
        if (pitch > LONG_ROW_CACHE_LINES * per_cache_line) pitch = odd_cache_lines(job, pitch);
        planes->phases[i] = phases;
        planes->lengths[i] = cell->results.axis[i].length + largest_shift;
        planes->pitch[i] = pitch;
        pitch *= planes->lengths[i];
    }
    pitch = round_up(pitch, per_cache_line);
    planes->plane_pitch = pitch;
    for (int i = cell->results.rank - 1; i >= 0; i--) {
        planes->phase_pitch[i] = pitch;
        pitch *= planes->phases[i];
    }
    planes->channel_pitch = pitch;
}

const char *stage_planes(struct worker *worker, const struct convolving *job, const struct window_cell *cell,
                         const struct planes *planes, int64_t first_channel, int64_t channels) {
    const struct windowing *windowing = &job->windowing;
    int rank = cell->results.rank;
    int stored_size = SIZE_OF(windowing->x->type);
    int64_t strides[TC_MAX_RANK];
    for (int i = 0; i < rank; i++) strides[i] = planes->pitch[i] * stored_size;
    struct axis across = {
        .length = channels,
        .stride = {[TO] = planes->channel_pitch * stored_size, [FROM] = job->in_channels.stride[INPUT]},
    };
    char *staged = arena_alloc(worker, channels * across.stride[TO]);
    for (int64_t start = 0; start < planes->channel_pitch; start += planes->plane_pitch) {
        struct span spans[TC_MAX_RANK];
        for (int i = 0; i < rank; i++) {
            int64_t phase = start / planes->phase_pitch[i] % planes->phases[i];
            spans[i] = (struct span){
                .first = cell->first_taps[i] + phase * windowing->window[i].dilation,
                .count = planes->lengths[i],
                .step = windowing->window[i].stride,
            };
        }
        char *plane = staged + start * stored_size;
        stage_windows(windowing, first_channel * across.stride[FROM], spans, across, &ZERO, plane, strides);
    }
    return in_arithmetic_type(worker, job, staged, channels * planes->channel_pitch);
}

/* ---- Chains ---- */

/* The fastest axis that has a window, apart from the last, along which the vectors run. NO_AXIS if there is none. */
static int chained_axis(const struct windowing *windowing) {
    for (int axis = windowing->grid.axes.rank - 2; axis >= 0; axis--) {
        if (windowing->window[axis].kernel != 1) return axis;
    }
    return NO_AXIS;
}

/* The taps along one axis. Strides are in bytes. */
struct axis_taps {
    int64_t kernel;
    int64_t phases;
    int64_t longest_chain; /* 1 for all but the chained axis */
    int64_t phase_stride;  /* in the values, from one phase to the next */
    int64_t link_stride;   /* in the values, from one tap to the next of the same phase */
    int64_t weight_stride; /* in the weights, from one tap to the next */
};

static int64_t taps_in_phase(const struct axis_taps *taps, int64_t phase) {
    return ceil_div(taps->kernel - phase, taps->phases);
}

/* Replaces each of `count` chains with those that cover one more axis's taps, and returns the new count. Like
 * `spread_offsets`, it works in place by going backwards. */
static int64_t spread_chains(struct chain *chains, int64_t count, const struct axis_taps *taps) {
    int64_t children = 0;
    for (int64_t phase = 0; phase < taps->phases; phase++) {
        children += ceil_div(taps_in_phase(taps, phase), taps->longest_chain);
    }
    for (int64_t i = count - 1; i >= 0; i--) {
        struct chain parent = chains[i];
        struct chain *child = chains + i * children;
        for (int64_t phase = 0; phase < taps->phases; phase++) {
            int64_t links = taps_in_phase(taps, phase);
            for (int64_t link = 0; link < links; link += taps->longest_chain) {
                *child = (struct chain){
                    .value = parent.value + phase * taps->phase_stride + link * taps->link_stride,
                    .weight = parent.weight + (phase + link * taps->phases) * taps->weight_stride,
                    /* Only one axis is chained, so at least one of the factors is 1. */
                    .length = parent.length * min_i64(taps->longest_chain, links - link),
                };
                child++;
            }
        }
    }
    return count * children;
}

/* Writes each run of non-zero weights in the chains as a chain of its own, and returns how many there are. */
static int64_t split_at_zeros(const struct convolving *job, const struct stencil *stencil, const struct chain *chains,
                              int64_t count, struct chain *runs) {
    int64_t found = 0;
    for (int64_t i = 0; i < count; i++) {
        bool is_in_run = false;
        for (int link = 0; link < chains[i].length; link++) {
            int64_t value = chains[i].value + link * stencil->link_stride;
            int64_t weight = chains[i].weight + link * stencil->weight_stride;
            if (is_zero_weight(job, weight)) {
                is_in_run = false;
            } else if (is_in_run) {
                runs[found - 1].length++;
            } else {
                runs[found] = (struct chain){.value = value, .weight = weight, .length = 1};
                found++;
                is_in_run = true;
            }
        }
    }
    return found;
}

static void mark_ends_of_parts(struct chain *chains, int64_t count) {
    int64_t taps = 0;
    for (int64_t i = 0; i + 1 < count; i++) {
        taps += chains[i].length;
        chains[i].ends_part = taps >= TAPS_PER_PART;
        if (chains[i].ends_part) taps = 0;
    }
}

/* Sets the stencil's chains. Their order does not depend on the cell, so a result is rounded alike wherever it lies. */
static void list_chains(struct worker *worker, const struct convolving *job, const struct planes *planes,
                        struct stencil *stencil) {
    const struct windowing *windowing = &job->windowing;
    struct chain *chains = arena_alloc(worker, job->in_channels.length * job->taps * sizeof *chains);
    int64_t count = job->in_channels.length;
    int64_t weight_stride = job->taps * job->size;
    for (int64_t channel = 0; channel < count; channel++) {
        chains[channel] = (struct chain){
            .value = channel * planes->channel_pitch * job->size,
            .weight = channel * weight_stride,
            .length = 1,
        };
    }

    int chained = chained_axis(windowing);
    for (int i = 0; i < windowing->grid.axes.rank; i++) {
        const struct tc_window_axis *window = &windowing->window[i];
        weight_stride /= window->kernel;
        struct axis_taps taps = {
            .kernel = window->kernel,
            .phases = planes->phases[i],
            .longest_chain = 1,
            .phase_stride = planes->phase_pitch[i] * job->size,
            .link_stride = planes->phases[i] * window->dilation / window->stride * planes->pitch[i] * job->size,
            .weight_stride = weight_stride,
        };
        /* A window along the rows alone has its chains along them too. Taps that lie a vector apart make a phase. */
        int64_t lanes = kernels->vector_bytes / job->size;
        bool is_row_window = chained == NO_AXIS && window->kernel > lanes && window->stride * window->dilation == 1;
        if (is_row_window) {
            taps.phases = lanes;
            taps.phase_stride = job->size;
            taps.link_stride = kernels->vector_bytes;
        }
        if (i == chained || is_row_window) {
            taps.longest_chain = even_part(taps_in_phase(&taps, 0), LONGEST_CHAIN);
            stencil->link_stride = taps.link_stride;
            stencil->weight_stride = taps.phases * weight_stride;
        }
        count = spread_chains(chains, count, &taps);
    }
    if (job->convolution.skips_zeros) {
        struct chain *runs = arena_alloc(worker, job->taps * sizeof *runs);
        count = split_at_zeros(job, stencil, chains, count, runs);
        chains = runs;
    }
    mark_ends_of_parts(chains, count);
    stencil->chains = chains;
    stencil->chain_count = count;
}

/* ---- Patches. A box here has the planes' byte strides on FROM, and those of the sums on TO. ---- */

/* Where each of `count` patches starts on `cursor`. The last one along each axis is moved back to end with the axis,
 * and so may compute some sums a second time. */
static const int64_t *patch_offsets(struct worker *worker, const struct axes *box, const int64_t extents[], int cursor,
                                    int64_t count) {
    int64_t *offsets = arena_alloc(worker, count * sizeof *offsets);
    offsets[0] = 0;
    int64_t listed = 1;
    for (int i = 0; i < box->rank; i++) {
        int64_t stride = box->axis[i].stride[cursor];
        int64_t steps = ceil_div(box->axis[i].length, extents[i]);
        int64_t overhang = steps * extents[i] - box->axis[i].length;
        listed = spread_offsets(offsets, listed, steps, extents[i] * stride);
        for (int64_t last = steps - 1; last < listed; last += steps) offsets[last] -= overhang * stride;
    }
    return offsets;
}

/* Covers the box with patches, each of which takes `extents` of its axes. */
static void list_patches(struct worker *worker, const struct axes *box, const int64_t extents[],
                         struct stencil *stencil) {
    stencil->count = 1;
    for (int i = 0; i < box->rank; i++) stencil->count *= ceil_div(box->axis[i].length, extents[i]);
    stencil->targets = patch_offsets(worker, box, extents, TO, stencil->count);
    stencil->starts = patch_offsets(worker, box, extents, FROM, stencil->count);
}

/* Makes the box's rows longer, by joining its last axis to those before it that it continues. The chained axis is
 * joined only if the rows would otherwise fill no vector, as with the colours of a pixel. Returns the chained axis, or
 * NO_AXIS if it was joined. */
static int lengthen_rows(struct axes *box, int chained, int64_t lanes) {
    while (box->rank > 1) {
        struct axis row = box->axis[box->rank - 1];
        struct axis *outer = &box->axis[box->rank - 2];
        bool is_chained = box->rank - 2 == chained;
        bool continues =
            outer->stride[FROM] == row.length * row.stride[FROM] && outer->stride[TO] == row.length * row.stride[TO];
        if (!continues || (is_chained && row.length >= lanes)) break;
        if (is_chained) chained = NO_AXIS;
        row.length *= outer->length;
        *outer = row;
        box->rank--;
    }
    return chained;
}

/* Sets the stencil's patches. The best are tall: a vector wide, and stacked along the chained axis. Next come wide
 * ones, which lie along a row. If the rows are too short for either, the whole plane is taken as one row, and the sums
 * that belong to no result are dropped afterwards. Returns the same as `plan_stencil`. */
static int64_t plan_patches(struct worker *worker, const struct convolving *job, const struct axes *results,
                            struct stencil *stencil) {
    struct axes box = *results;
    int64_t lanes = kernels->vector_bytes / job->size;
    int chained = lengthen_rows(&box, chained_axis(&job->windowing), lanes);
    int last = box.rank - 1;
    int64_t row = last < 0 ? 0 : box.axis[last].length;
    bool is_tall = chained != NO_AXIS && box.axis[chained].length >= STENCIL_VECTORS && row >= lanes;
    bool has_long_rows = is_tall || row >= STENCIL_VECTORS * lanes;
    bool is_direct = has_long_rows && job->to->type == job->convolution.type && box.axis[last].stride[TO] == job->size;

    int64_t sums = 1; /* from the first result's place in a plane through the last one's */
    for (int i = 0; i <= last; i++) sums += (box.axis[i].length - 1) * box.axis[i].stride[FROM] / job->size;
    if (!has_long_rows) {
        sums = round_up(sums, STENCIL_VECTORS * lanes);
        box.rank = 1;
        box.axis[0] = (struct axis){.length = sums, .stride = {[FROM] = job->size}};
        last = 0;
    }
    int64_t extents[TC_MAX_RANK];
    for (int i = 0; i <= last; i++) {
        extents[i] = 1;
        if (!is_direct) box.axis[i].stride[TO] = box.axis[i].stride[FROM];
    }
    if (is_tall) {
        extents[last] = lanes;
        extents[chained] = STENCIL_VECTORS;
        stencil->step = box.axis[chained].stride[FROM];
        stencil->target_step = box.axis[chained].stride[TO];
    } else {
        extents[last] = STENCIL_VECTORS * lanes;
        stencil->step = kernels->vector_bytes;
        stencil->target_step = kernels->vector_bytes;
    }
    list_patches(worker, &box, extents, stencil);
    return is_direct ? 0 : round_up(sums * job->size, WIDEST_VECTOR);
}

int64_t plan_stencil(struct worker *worker, const struct convolving *job, const struct planes *planes,
                     const struct axes *results, struct stencil *stencil) {
    list_chains(worker, job, planes, stencil);
    return plan_patches(worker, job, results, stencil);
}

/* ---- Tasks, which are numbered by their channel groups and then by cell ---- */

struct lookahead plan_lookahead(const struct convolving *job, int64_t task, int64_t turns) {
    const struct windowing *windowing = &job->windowing;
    int64_t cells = cell_count(&windowing->grid);
    int64_t channel_groups = job->channels_per_task / job->out_channels.length;
    int64_t first_channel_group = task / cells * channel_groups;
    int64_t channel_groups_left = job->convolution.channel_groups - first_channel_group;
    if (channel_groups_left <= 0) return (struct lookahead){0};

    struct window_cell cell;
    locate_windows(windowing, task % cells, &cell);
    int64_t offset = clip_to_input(windowing, &cell);
    offset += first_channel_group * job->in_channels.length * job->in_channels.stride[INPUT];
    struct axes *box = &cell.results;
    box->axis[box->rank] = job->in_channels;
    box->axis[box->rank].length *= min_i64(channel_groups, channel_groups_left);
    box->rank++;
    return lookahead_over(box, INPUT, address(windowing->x, offset), SIZE_OF(windowing->x->type), turns);
}

static const void *bias_of(const struct convolving *job, int64_t channel) {
    if (!job->convolution.bias) return &ZERO;
    return job->convolution.bias + channel * job->size;
}

void stencil_task(const void *data, int64_t task, struct worker *worker) {
    const struct convolving *job = data;
    int64_t cells = cell_count(&job->windowing.grid);
    int64_t inputs_per_group = job->in_channels.length;
    int64_t outputs_per_group = job->out_channels.length;
    int64_t first = task / cells * job->channels_per_task;
    int64_t channels = min_i64(job->channels_per_task, job->convolution.channel_groups * outputs_per_group - first);
    struct window_cell cell;
    locate_windows(&job->windowing, task % cells, &cell);

    struct planes planes;
    lay_out_planes(job, &cell, &planes);
    int64_t first_input = first / outputs_per_group * inputs_per_group;
    int64_t inputs = channels / outputs_per_group * inputs_per_group;
    const char *values = stage_planes(worker, job, &cell, &planes, first_input, inputs);

    /* The cell's axes become a copy from a plane to the results. RESULT is the same cursor as TO. */
    struct axes *box = &cell.results;
    for (int i = 0; i < box->rank; i++) box->axis[i].stride[FROM] = planes.pitch[i] * job->size;
    struct stencil stencil = {0};
    int64_t scratch_bytes = plan_stencil(worker, job, &planes, box, &stencil);
    struct lookahead next_input = plan_lookahead(job, task + 1, channels * stencil.count);
    stencil.lookahead = &next_input;

    bool is_direct = scratch_bytes == 0;
    int64_t channel_stride = job->out_channels.stride[RESULT];
    int64_t offset = cell.offset + first * channel_stride;
    char *sums = is_direct ? address(job->to, offset) : arena_alloc(worker, channels * scratch_bytes);
    int64_t sums_stride = is_direct ? channel_stride : scratch_bytes;
    for (int64_t channel = 0; channel < channels; channel++) {
        int64_t channel_group = channel / outputs_per_group;
        stencil.values = values + channel_group * inputs_per_group * planes.channel_pitch * job->size;
        stencil.sums = sums + channel * sums_stride;
        stencil.weights = weights_of(job, first + channel);
        stencil.initial = bias_of(job, first + channel);
        kernels->windows->apply_stencil(job->convolution.type, &stencil);
    }
    if (is_direct) return;
    box->axis[box->rank] = (struct axis){.length = channels, .stride = {[TO] = channel_stride, [FROM] = sums_stride}};
    box->rank++;
    write_sums(worker, job, offset, box, sums);
}

/* The cache that one position of one channel group takes, for its inputs or for its outputs, whichever is more. Sums
 * that go straight to separate planes of the results are not read again, so they count for little. */
static int64_t bytes_per_channel_group(const struct convolving *job) {
    enum { STREAMED_DISCOUNT = 16 };
    bool streams_out =
        job->to->type == job->convolution.type && llabs(job->out_channels.stride[RESULT]) >= WIDEST_VECTOR;
    int64_t outputs = streams_out ? job->out_channels.length / STREAMED_DISCOUNT : job->out_channels.length;
    return max_i64(job->in_channels.length, outputs) * job->size;
}

int convolve_by_stencil(struct convolving *job, int threads) {
    struct windowing *windowing = &job->windowing;
    struct grid *grid = &windowing->grid;
    int64_t position_bytes = bytes_per_channel_group(job);

    /* If channels lie side by side, a task takes enough channel groups to use whole cache lines. */
    int64_t channel_groups = 1;
    if (llabs(job->in_channels.stride[INPUT]) < WIDEST_VECTOR) {
        channel_groups = min_i64(job->convolution.channel_groups, ceil_div(WIDEST_VECTOR, position_bytes));
    }
    cut_windows(windowing, CELL_BYTES, channel_groups * position_bytes);

    /* A cell should hold a whole number of tall patches. */
    int chained = chained_axis(windowing);
    if (chained != NO_AXIS) {
        int64_t rounded = round_up(grid->extent[chained], STENCIL_VECTORS);
        grid->extent[chained] = min_i64(rounded, grid->axes.axis[chained].length);
    }

    /* If cells are small, a task takes more channel groups, to repay its fixed cost. */
    int64_t cell_bytes = position_bytes;
    for (int i = 0; i < grid->axes.rank; i++) cell_bytes *= footprint(&windowing->window[i], grid->extent[i]);
    channel_groups = max_i64(channel_groups, CELL_BYTES / cell_bytes);

    job->channels_per_task = channel_groups * job->out_channels.length;
    int64_t tasks = cell_count(grid) * ceil_div(job->convolution.channel_groups, channel_groups);
    return run_tasks(stencil_task, job, tasks, threads);
}
