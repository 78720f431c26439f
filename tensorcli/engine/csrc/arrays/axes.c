#include "axes.h"

static bool continues(const struct axis *outer, const struct axis *inner) {
    for (int cursor = 0; cursor < CURSORS; cursor++)
        if (outer->stride[cursor] != inner->stride[cursor] * inner->length) return false;
    return true;
}

void push_axis(struct axes *axes, struct axis axis) {
    if (axis.length == 1) return;
    if (axes->rank && continues(&axes->axis[axes->rank - 1], &axis)) axis.length *= axes->axis[--axes->rank].length;
    axes->axis[axes->rank++] = axis;
}

void sort_axes(struct axes *axes, int cursor) {
    int rank = axes->rank;
    for (int i = 1; i < rank; i++) {
        struct axis moved = axes->axis[i];
        int place = i;
        for (; place && llabs(axes->axis[place - 1].stride[cursor]) < llabs(moved.stride[cursor]); place--)
            axes->axis[place] = axes->axis[place - 1];
        axes->axis[place] = moved;
    }
    axes->rank = 0;
    for (int i = 0; i < rank; i++) push_axis(axes, axes->axis[i]);
}

int64_t element_count(const struct axes *axes) {
    int64_t count = 1;
    for (int i = 0; i < axes->rank; i++) count *= axes->axis[i].length;
    return count;
}

bool is_dense(const struct axes *axes, int cursor, int size) {
    int64_t expected = size;
    for (int i = axes->rank; i--; expected *= axes->axis[i].length)
        if (axes->axis[i].length > 1 && axes->axis[i].stride[cursor] != expected) return false;
    return true;
}

void fill_cells(struct grid *grid, int64_t budget) {
    for (int i = grid->axes.rank; i--;) {
        int64_t length = grid->axes.axis[i].length;
        grid->extent[i] = even_part(length, budget);
        budget = grid->extent[i] < length ? 1 : budget / grid->extent[i];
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
    for (int i = grid->axes.rank; i--;) {
        const struct axis *axis = &grid->axes.axis[i];
        int64_t cells = ceil_div(axis->length, grid->extent[i]), start = cell % cells * grid->extent[i];
        cell /= cells;
        for (int cursor = 0; cursor < CURSORS; cursor++) offset[cursor] += start * axis->stride[cursor];
        clipped->axis[i] = *axis;
        clipped->axis[i].length = min_i64(grid->extent[i], axis->length - start);
    }
}
