#include "windows.h"

int set_up_windowing(struct windowing *windowing, const struct tc_windows *windows, const struct tc_array *to,
                     const struct tc_array *x, int skipped_axis) {
    struct axes *axes = &windowing->grid.axes;
    windowing->x = x;
    windowing->border = windows->border;
    axes->rank = 0;
    int before_skipped = 0;
    bool may_join = false;
    for (int i = 0; i < x->rank; i++) {
        struct axis axis = {to->shape[i], {[RESULT] = to->strides[i], [INPUT] = x->strides[i]}};
        if (i == skipped_axis) {
            before_skipped = axes->rank;
        } else if (!is_plain(&windows->axis[i], to->shape[i], x->shape[i])) {
            windowing->window[axes->rank] = windows->axis[i];
            windowing->block_length[axes->rank] = x->shape[i];
            axes->axis[axes->rank++] = axis;
            may_join = false;
        } else if (axis.length != 1) {
            if (may_join) push_axis(axes, axis);
            else axes->axis[axes->rank++] = axis;
            int64_t length = windowing->block_length[axes->rank - 1] = axes->axis[axes->rank - 1].length;
            windowing->window[axes->rank - 1] = plain_window(length);
            may_join = true;
        }
    }
    return before_skipped;
}

static double needed(const struct tc_halo_axis *axis, int64_t extent) {
    return (double)(extent - 1) * axis->stride + axis->span;
}

/* Halves, each time, the axis whose halving adds the least to the total read; of equals, the slowest. */
void tc_fit_windows(const struct tc_halo_axis *axes, int rank, double budget, double tolerated, int64_t *extents) {
    const double MUCH_OVERLAP = 1.2;
    for (int i = 0; i < rank; i++) extents[i] = max_i64(axes[i].length, 1);
    for (;;) {
        double footprint = 1, min_growth = INFINITY;
        int best = -1;
        for (int i = 0; i < rank; i++) {
            footprint *= needed(&axes[i], extents[i]);
            double whole = needed(&axes[i], extents[i]) + axes[i].overhead;
            double growth = (whole + max_i64(axes[i].span - axes[i].stride, 0) + axes[i].overhead) / whole;
            if (extents[i] > 1 && growth < min_growth) min_growth = growth, best = i;
        }
        if (best < 0 || footprint <= (min_growth > MUCH_OVERLAP ? tolerated : budget)) return;
        extents[best] = even_part(axes[best].length, ceil_div(extents[best], 2));
    }
}

void cut_windows(struct windowing *windowing, int64_t budget, int64_t bytes_per_position) {
    enum { BYTES_LOST_PER_RUN = 256, TOLERATED_MULTIPLE = 8 };
    struct tc_halo_axis halos[TC_MAX_RANK];
    const struct axes *axes = &windowing->grid.axes;
    for (int i = 0; i < axes->rank; i++) {
        int64_t overhead = BYTES_LOST_PER_RUN / max_i64(llabs(axes->axis[i].stride[INPUT]), 1);
        halos[i] = (struct tc_halo_axis){axes->axis[i].length, windowing->window[i].stride,
                                         reach(&windowing->window[i]), overhead};
    }
    double positions = (double)budget / max_i64(bytes_per_position, 1);
    tc_fit_windows(halos, axes->rank, positions, positions * TOLERATED_MULTIPLE, windowing->grid.extent);
}

void locate_windows(const struct windowing *windowing, int64_t number, struct window_cell *cell) {
    const struct grid *grid = &windowing->grid;
    int64_t offset[CURSORS] = {0};
    locate_cell(grid, number, offset, &cell->results);
    cell->offset = offset[RESULT];
    for (int i = grid->axes.rank; i--;) {
        int64_t cells = ceil_div(grid->axes.axis[i].length, grid->extent[i]);
        cell->first_taps[i] =
            windowing->window[i].first_tap + number % cells * grid->extent[i] * windowing->window[i].stride;
        number /= cells;
    }
}

struct span taps_within(const struct tc_window_axis *window, int64_t first, int64_t start, int64_t end) {
    if (first >= start && first + reach(window) <= end) return (struct span){first, window->kernel, window->dilation};
    int64_t before = ceil_div(max_i64(start - first, 0), window->dilation);
    int64_t through = min_i64(window->kernel, ceil_div(max_i64(end - first, 0), window->dilation));
    return (struct span){first + before * window->dilation, max_i64(through - before, 0), window->dilation};
}

void spread_offsets(int64_t *offsets, int64_t *count, int64_t steps, int64_t stride) {
    for (int64_t i = *count; i--;)
        for (int64_t step = 0, offset = offsets[i]; step < steps; step++, offset += stride)
            offsets[i * steps + step] = offset;
    *count *= steps;
}

/* Positions that lie evenly spaced in the block, or that all take the constant. */
struct run {
    int64_t count, start, step;
    bool is_constant;
};

static struct run next_run(const struct windowing *windowing, int axis, int64_t position, int64_t step, int64_t left) {
    int64_t start = windowing->window[axis].block_start, length = windowing->window[axis].input_length;
    if (windowing->border == TC_CONSTANT) {
        int64_t end = start + windowing->block_length[axis];
        if (position < start) return (struct run){min_i64(left, ceil_div(start - position, step)), .is_constant = true};
        if (position >= end) return (struct run){left, .is_constant = true};
        return (struct run){min_i64(left, ceil_div(end - position, step)), position - start, step, false};
    }
    /* The other borders come with a step of 1. */
    if (windowing->border == TC_NEAREST && position < 0)
        return (struct run){min_i64(left, -position), -start, 0, false};
    if (windowing->border == TC_NEAREST && position >= length) return (struct run){left, length - 1 - start, 0, false};
    int64_t phase = (position % (2 * length) + 2 * length) % (2 * length);
    if (phase < length) return (struct run){min_i64(left, length - phase), phase - start, 1, false};
    return (struct run){min_i64(left, 2 * length - phase), 2 * length - 1 - phase - start, -1, false};
}

struct staging {
    const struct windowing *windowing;
    const struct span *spans;
    const int64_t *to_strides;
    const void *constant;
    struct axes box; /* one axis for each of the windowing's, then the extra one */
};

static void copy_staged(const struct staging *staging, char *to, const char *from) {
    struct axes box;
    box.rank = staging->box.rank;
    for (int i = 0; i < box.rank; i++) {
        box.axis[i] = staging->box.axis[i];
        if (!from) box.axis[i].stride[FROM] = 0;
    }
    copy_box(to, from ? from : staging->constant, &box, SIZE_OF(staging->windowing->x->type));
}

/* `from` is NULL once some axis is outside the input. */
static void stage_axes(struct staging *staging, int axis, char *to, const char *from) {
    const struct windowing *windowing = staging->windowing;
    if (axis == windowing->grid.axes.rank) return copy_staged(staging, to, from);
    struct span span = staging->spans[axis];
    int64_t to_stride = staging->to_strides[axis], from_stride = windowing->grid.axes.axis[axis].stride[INPUT];
    for (int64_t done = 0; done < span.count;) {
        struct run run = {span.count, .is_constant = true};
        if (from) run = next_run(windowing, axis, span.first + done * span.step, span.step, span.count - done);
        staging->box.axis[axis] = (struct axis){run.count, {[TO] = to_stride, [FROM] = run.step * from_stride}};
        stage_axes(staging, axis + 1, to + done * to_stride, run.is_constant ? NULL : from + run.start * from_stride);
        done += run.count;
    }
}

void stage_windows(const struct windowing *windowing, int64_t input_offset, const struct span spans[],
                   struct axis extra, const void *constant, char *to, const int64_t to_strides[]) {
    struct staging staging;
    staging.windowing = windowing, staging.spans = spans, staging.to_strides = to_strides, staging.constant = constant;
    staging.box.rank = windowing->grid.axes.rank + 1;
    staging.box.axis[windowing->grid.axes.rank] = extra;
    stage_axes(&staging, 0, to, address(windowing->x, input_offset));
}
