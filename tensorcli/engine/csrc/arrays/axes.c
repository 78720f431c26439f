/* Simplifies lists of axes, and finds a grid's cells by dividing a cell's number among the axes. */
#include "axes.h"

/* Whether, on every cursor, a step along `outer` lands just where a whole run along `inner` ends. */
static bool can_join(const struct axis *outer, const struct axis *inner) {
    for (int cursor = 0; cursor < CURSORS; cursor++) {
        if (outer->stride[cursor] != inner->stride[cursor] * inner->length) return false;
    }
    return true;
}

void push_axis(struct axes *axes, struct axis axis) {
    if (axis.length == 1) return;
    if (axes->rank > 0 && can_join(&axes->axis[axes->rank - 1], &axis)) {
        axes->rank--;
        axis.length *= axes->axis[axes->rank].length;
    }
    axes->axis[axes->rank] = axis;
    axes->rank++;
}

void sort_axes(struct axes *axes, int cursor) {
    /* An insertion sort, which keeps axes of equal stride in their order. */
    int rank = axes->rank;
    for (int i = 1; i < rank; i++) {
        struct axis moved = axes->axis[i];
        int place = i;
        while (place > 0 && llabs(axes->axis[place - 1].stride[cursor]) < llabs(moved.stride[cursor])) {
            axes->axis[place] = axes->axis[place - 1];
            place--;
        }
        axes->axis[place] = moved;
    }
    /* The list can be rebuilt in place, because it never grows past the axis that is being read. */
    axes->rank = 0;
    for (int i = 0; i < rank; i++) push_axis(axes, axes->axis[i]);
}

int64_t element_count(const struct axes *axes) {
    int64_t count = 1;
    for (int i = 0; i < axes->rank; i++) count *= axes->axis[i].length;
    return count;
}

bool is_dense(const struct axes *axes, int cursor, int size) {
    int64_t dense_stride = size;
    for (int i = axes->rank - 1; i >= 0; i--) {
        if (axes->axis[i].length > 1 && axes->axis[i].stride[cursor] != dense_stride) return false;
        dense_stride *= axes->axis[i].length;
    }
    return true;
}

void fill_cells(struct grid *grid, int64_t budget) {
    for (int i = grid->axes.rank - 1; i >= 0; i--) {
        int64_t length = grid->axes.axis[i].length;
        grid->extent[i] = even_part(length, budget);
        /* Once an axis is cut, a cell takes one step of each slower axis, so that its elements are consecutive. */
        bool is_cut = grid->extent[i] < length;
        budget = is_cut ? 1 : budget / grid->extent[i];
    }
}

int64_t cell_count(const struct grid *grid) {
    int64_t count = 1;
    for (int i = 0; i < grid->axes.rank; i++) count *= ceil_div(grid->axes.axis[i].length, grid->extent[i]);
    return count;
}

int64_t cell_size(const struct grid *grid) {
    int64_t size = 1;
    for (int i = 0; i < grid->axes.rank; i++) size *= grid->extent[i];
    return size;
}

void locate_cell(const struct grid *grid, int64_t cell, int64_t offset[CURSORS], struct axes *clipped) {
    clipped->rank = grid->axes.rank;
    for (int i = grid->axes.rank - 1; i >= 0; i--) {
        const struct axis *axis = &grid->axes.axis[i];
        int64_t cells_along = ceil_div(axis->length, grid->extent[i]);
        int64_t start = cell % cells_along * grid->extent[i];
        cell /= cells_along;
        for (int cursor = 0; cursor < CURSORS; cursor++) offset[cursor] += start * axis->stride[cursor];
        clipped->axis[i] = *axis;
        clipped->axis[i].length = min_i64(grid->extent[i], axis->length - start);
    }
}
