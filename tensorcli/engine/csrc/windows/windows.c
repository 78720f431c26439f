/* The geometry of windows. Cells are made by halving one axis at a time. Staging divides each axis into runs, inside
 * and outside the input, and makes one strided copy for each combination of runs. */
#include "windows.h"

int set_up_windowing(struct windowing *windowing, const struct tc_windows *windows, const struct tc_array *to,
                     const struct tc_array *x, int skipped_axis) {
    struct axes *axes = &windowing->grid.axes;
    windowing->x = x;
    windowing->border = windows->border;
    axes->rank = 0;
    int axes_before_skipped = 0;
    bool last_is_plain = false;
    for (int i = 0; i < x->rank; i++) {
        if (i == skipped_axis) {
            axes_before_skipped = axes->rank;
            continue;
        }
        bool plain = is_plain(&windows->axis[i], to->shape[i], x->shape[i]);
        if (plain && to->shape[i] == 1) continue;
        struct axis axis = {.length = to->shape[i], .stride = {[RESULT] = to->strides[i], [INPUT] = x->strides[i]}};
        if (plain && last_is_plain) {
            push_axis(axes, axis); /* which may join the two */
        } else {
            axes->axis[axes->rank] = axis;
            axes->rank++;
        }
        int last = axes->rank - 1;
        windowing->window[last] = plain ? plain_window(axes->axis[last].length) : windows->axis[i];
        windowing->block_length[last] = plain ? axes->axis[last].length : x->shape[i];
        last_is_plain = plain;
    }
    return axes_before_skipped;
}

/* ---- Cutting ---- */

static double inputs_needed(const struct tc_halo_axis *axis, int64_t extent) {
    return (double)(extent - 1) * axis->stride + axis->span;
}

/* The factor by which halving the extent raises the cost of reading: the halves both read the halo between them, and
 * each pays the overhead. */
static double growth_from_halving(const struct tc_halo_axis *axis, int64_t extent) {
    double whole = inputs_needed(axis, extent) + axis->overhead;
    int64_t halo = max_i64(axis->span - axis->stride, 0);
    return (whole + halo + axis->overhead) / whole;
}

/* Until a part fits, this halves the axis that is cheapest to halve. Of equal ones it takes the slowest. */
void tc_fit_windows(const struct tc_halo_axis *axes, int rank, double budget, double tolerated, int64_t *extents) {
    const double MUCH_GROWTH = 1.2;
    for (int i = 0; i < rank; i++) extents[i] = max_i64(axes[i].length, 1);
    while (true) {
        double inputs = 1;
        double least_growth = INFINITY;
        int cheapest = NO_AXIS;
        for (int i = 0; i < rank; i++) {
            inputs *= inputs_needed(&axes[i], extents[i]);
            double growth = growth_from_halving(&axes[i], extents[i]);
            if (extents[i] > 1 && growth < least_growth) {
                least_growth = growth;
                cheapest = i;
            }
        }
        double limit = least_growth > MUCH_GROWTH ? tolerated : budget;
        if (cheapest == NO_AXIS || inputs <= limit) return;
        extents[cheapest] = even_part(axes[cheapest].length, ceil_div(extents[cheapest], 2));
    }
}

/* `tc_fit_windows` for the windowing's own extents. */
static void fit_cells(struct windowing *windowing, double budget, double tolerated) {
    enum { BYTES_LOST_PER_RUN = 256 }; /* starting to read at a new address is taken to cost as much as these */
    struct tc_halo_axis halos[TC_MAX_RANK];
    const struct axes *axes = &windowing->grid.axes;
    for (int i = 0; i < axes->rank; i++) {
        halos[i] = (struct tc_halo_axis){
            .length = axes->axis[i].length,
            .stride = windowing->window[i].stride,
            .span = reach(&windowing->window[i]),
            .overhead = BYTES_LOST_PER_RUN / max_i64(llabs(axes->axis[i].stride[INPUT]), 1),
        };
    }
    tc_fit_windows(halos, axes->rank, budget, tolerated, windowing->grid.extent);
}

void cut_windows(struct windowing *windowing, int64_t budget, int64_t bytes_per_position) {
    enum { TOLERATED_MULTIPLE = 8 }; /* of the budget, where cutting further would add much overlap */
    double positions = (double)budget / max_i64(bytes_per_position, 1);
    fit_cells(windowing, positions, positions * TOLERATED_MULTIPLE);
}

void fill_windows(struct windowing *windowing, int64_t positions) {
    fit_cells(windowing, positions, positions);
    /* Halving may have left room, which the axes take in turn. */
    struct grid *grid = &windowing->grid;
    for (int axis = grid->axes.rank - 1; axis >= 0; axis--) {
        int64_t room = positions;
        for (int i = 0; i < grid->axes.rank; i++) {
            if (i != axis) room /= footprint(&windowing->window[i], grid->extent[i]);
        }
        const struct tc_window_axis *window = &windowing->window[axis];
        grid->extent[axis] = even_part(grid->axes.axis[axis].length, (room - reach(window)) / window->stride + 1);
    }
}

void locate_windows(const struct windowing *windowing, int64_t number, struct window_cell *cell) {
    const struct grid *grid = &windowing->grid;
    int64_t offset[CURSORS] = {0};
    locate_cell(grid, number, offset, &cell->results);
    cell->offset = offset[RESULT];
    for (int i = grid->axes.rank - 1; i >= 0; i--) {
        int64_t cells_along = ceil_div(grid->axes.axis[i].length, grid->extent[i]);
        int64_t first_result = number % cells_along * grid->extent[i];
        cell->first_taps[i] = windowing->window[i].first_tap + first_result * windowing->window[i].stride;
        number /= cells_along;
    }
}

/* ---- Taps ---- */

struct span taps_within(const struct tc_window_axis *window, int64_t first, int64_t start, int64_t end) {
    /* Most windows lie wholly inside, and need no division. */
    if (first >= start && first + reach(window) <= end) {
        return (struct span){.first = first, .count = window->kernel, .step = window->dilation};
    }
    int64_t taps_before_start = ceil_div(max_i64(start - first, 0), window->dilation);
    int64_t taps_before_end = min_i64(window->kernel, ceil_div(max_i64(end - first, 0), window->dilation));
    return (struct span){
        .first = first + taps_before_start * window->dilation,
        .count = max_i64(taps_before_end - taps_before_start, 0),
        .step = window->dilation,
    };
}

int64_t spread_offsets(int64_t *offsets, int64_t count, int64_t steps, int64_t stride) {
    /* Going backwards reads each old offset before anything overwrites it. */
    for (int64_t i = count - 1; i >= 0; i--) {
        int64_t offset = offsets[i];
        for (int64_t step = 0; step < steps; step++) {
            offsets[i * steps + step] = offset;
            offset += stride;
        }
    }
    return count * steps;
}

int64_t clip_to_input(const struct windowing *windowing, struct window_cell *cell) {
    int64_t offset = 0;
    for (int i = 0; i < cell->results.rank; i++) {
        struct axis *axis = &cell->results.axis[i];
        int64_t stride = axis->stride[INPUT];
        int64_t first = cell->first_taps[i] - windowing->window[i].block_start;
        int64_t start = clamp(first, 0, windowing->block_length[i]);
        int64_t end = clamp(first + footprint(&windowing->window[i], axis->length), start, windowing->block_length[i]);
        *axis = (struct axis){.length = end - start, .stride = {[INPUT] = stride}};
        offset += start * stride;
    }
    return offset;
}

/* ---- Staging ---- */

/* Consecutive positions of a span that one strided copy can fill. */
struct run {
    int64_t count;
    bool is_constant; /* they all take the constant, and the other fields are 0 */
    int64_t start;    /* the first element to read, counted from the block's start */
    int64_t step;     /* to the next one; it is 0 to repeat an edge, and -1 to mirror */
};

/* The next four give the run that `rest` starts with, for one kind of border. The last three need a step of 1. */

static struct run constant_border_run(const struct tc_window_axis *window, int64_t block_length, struct span rest) {
    int64_t position = rest.first - window->block_start;
    if (position >= block_length) return (struct run){.count = rest.count, .is_constant = true};
    if (position < 0) {
        return (struct run){.count = min_i64(rest.count, ceil_div(-position, rest.step)), .is_constant = true};
    }
    int64_t inside = ceil_div(block_length - position, rest.step);
    return (struct run){.count = min_i64(rest.count, inside), .start = position, .step = rest.step};
}

static struct run nearest_border_run(const struct tc_window_axis *window, struct span rest) {
    int64_t length = window->input_length;
    int64_t origin = window->block_start;
    if (rest.first < 0) return (struct run){.count = min_i64(rest.count, -rest.first), .start = -origin, .step = 0};
    if (rest.first >= length) return (struct run){.count = rest.count, .start = length - 1 - origin, .step = 0};
    return (struct run){.count = min_i64(rest.count, length - rest.first), .start = rest.first - origin, .step = 1};
}

/* A reflected input repeats with a period of twice its length: once forwards, then once backwards. */
static struct run reflected_border_run(const struct tc_window_axis *window, struct span rest) {
    int64_t length = window->input_length;
    int64_t origin = window->block_start;
    int64_t period = 2 * length;
    int64_t phase = (rest.first % period + period) % period;
    if (phase < length) {
        return (struct run){.count = min_i64(rest.count, length - phase), .start = phase - origin, .step = 1};
    }
    return (struct run){.count = min_i64(rest.count, period - phase), .start = period - 1 - phase - origin, .step = -1};
}

static struct run wrapped_border_run(const struct tc_window_axis *window, int64_t block_length, struct span rest) {
    int64_t length = window->input_length;
    int64_t start = ((rest.first - window->block_start) % length + length) % length;
    return (struct run){.count = min_i64(rest.count, block_length - start), .start = start, .step = 1};
}

static struct run next_run(const struct windowing *windowing, int axis, struct span rest) {
    const struct tc_window_axis *window = &windowing->window[axis];
    if (windowing->border == TC_CONSTANT) return constant_border_run(window, windowing->block_length[axis], rest);
    if (windowing->border == TC_NEAREST) return nearest_border_run(window, rest);
    if (windowing->border == TC_WRAP) return wrapped_border_run(window, windowing->block_length[axis], rest);
    return reflected_border_run(window, rest);
}

/* The arguments of `stage_windows`, and how far it has got. */
struct staging {
    const struct windowing *windowing;
    const struct span *spans;
    const int64_t *to_strides;
    const void *constant;
    struct axes box; /* the present run along each of the windowing's axes, then the extra axis */
};

/* Copies the present box, or fills it with the constant if `from` is NULL. */
static void copy_runs(const struct staging *staging, char *to, const char *from) {
    struct axes box;
    box.rank = staging->box.rank;
    for (int i = 0; i < box.rank; i++) {
        box.axis[i] = staging->box.axis[i];
        if (!from) box.axis[i].stride[FROM] = 0;
    }
    copy_box(to, from ? from : staging->constant, &box, SIZE_OF(staging->windowing->x->type));
}

/* Goes through the runs along `axis`, and for each through those of the faster axes. `from` is NULL if a slower axis is
 * in constant padding, which makes everything under it padding too. */
static void stage_axes(struct staging *staging, int axis, char *to, const char *from) {
    const struct windowing *windowing = staging->windowing;
    if (axis == windowing->grid.axes.rank) {
        copy_runs(staging, to, from);
        return;
    }
    int64_t to_stride = staging->to_strides[axis];
    int64_t from_stride = windowing->grid.axes.axis[axis].stride[INPUT];
    struct span rest = staging->spans[axis];
    while (rest.count > 0) {
        struct run run = {.count = rest.count, .is_constant = true};
        if (from) run = next_run(windowing, axis, rest);
        staging->box.axis[axis] = (struct axis){
            .length = run.count,
            .stride = {[TO] = to_stride, [FROM] = run.step * from_stride},
        };
        stage_axes(staging, axis + 1, to, run.is_constant ? NULL : from + run.start * from_stride);
        to += run.count * to_stride;
        rest.first += run.count * rest.step;
        rest.count -= run.count;
    }
}

void stage_windows(const struct windowing *windowing, int64_t input_offset, const struct span spans[],
                   struct axis extra, const void *constant, char *to, const int64_t to_strides[]) {
    struct staging staging; /* an initializer would zero the whole box */
    staging.windowing = windowing;
    staging.spans = spans;
    staging.to_strides = to_strides;
    staging.constant = constant;
    staging.box.rank = windowing->grid.axes.rank + 1;
    staging.box.axis[windowing->grid.axes.rank] = extra;
    stage_axes(&staging, 0, to, address(windowing->x, input_offset));
}
