#include "tile.h"

#include "copy.h"
#include "kernels.h"

struct lanes take_lanes(struct worker *worker, int fields, int64_t count, int lane_size) {
    int64_t pitch = round_up(count * lane_size, WIDEST_VECTOR) + SLACK;
    char *data = take(worker, fields * pitch);
    struct lanes lanes = {0};
    for (int field = 0; field < fields; field++) lanes.field[field] = data + field * pitch;
    return lanes;
}

static struct lanes advanced(const struct lanes *lanes, int fields, int64_t bytes) {
    struct lanes moved = {0};
    for (int field = 0; field < fields; field++) moved.field[field] = (char *)lanes->field[field] + bytes;
    return moved;
}

static bool rows_follow_each_other(const struct tile *tile, int size) {
    int64_t row = tile->width * size;
    return tile->x.depth_stride == row && (!tile->y.data || tile->y.depth_stride == row);
}

/* How many short rows (of RGB, say) to read as one, so that they fill whole vectors: a power of two. */
static int64_t rows_to_join(const struct tile *tile, int64_t vector_lanes) {
    enum { DEPTH_THAT_REPAYS_JOINING = 256 };
    int64_t joined = 1, unrolled = 4 * vector_lanes;
    if (tile->depth < DEPTH_THAT_REPAYS_JOINING) return 1;
    while (joined * tile->width % unrolled && joined * tile->width < 4 * unrolled && joined * 16 <= tile->depth)
        joined *= 2;
    return joined;
}

/* Turns positions among joined rows into positions among the real ones. */
static void renumber(void *positions, int lane_size, const struct tile *wide, int64_t width, int64_t first_row) {
    int64_t joined = wide->width / width;
    for (int64_t row = 0, lane = 0; row < joined; row++)
        for (int64_t column = 0; column < width; column++, lane++) {
            if (lane_size == 4) ((float *)positions)[lane] = ((float *)positions)[lane] * joined + (first_row + row);
            else ((double *)positions)[lane] = ((double *)positions)[lane] * joined + (first_row + row);
        }
}

static void fold_joined_rows(struct worker *worker, const struct fold *fold, bool gives_positions,
                             const struct tile *tile, int64_t joined, const char *pivots, const struct lanes *out) {
    int lane_size = SIZE_OF(fold->lanes->type), before = mark(worker);
    int64_t width = tile->width, row_lane_bytes = width * lane_size, leftover = tile->depth % joined;
    struct lanes sums = take_lanes(worker, fold->lanes->fields, joined * width, lane_size);
    struct lanes rest = take_lanes(worker, fold->lanes->fields, joined * width, lane_size);
    char *repeated = take(worker, joined * row_lane_bytes);

    for (int64_t slab = 0; slab < tile->slabs; slab++) {
        if (pivots) {
            memcpy(repeated, pivots + slab * row_lane_bytes, row_lane_bytes);
            for (int64_t bytes = row_lane_bytes; bytes < joined * row_lane_bytes; bytes *= 2)
                memcpy(repeated + bytes, repeated, bytes);
        }
        struct tile wide = *tile;
        wide.slabs = 1, wide.depth /= joined, wide.width *= joined;
        wide.x.data += slab * tile->x.slab_stride, wide.x.depth_stride *= joined;
        if (wide.y.data) wide.y.data += slab * tile->y.slab_stride, wide.y.depth_stride *= joined;
        fold->columns(&wide, repeated, &sums);
        if (gives_positions) renumber(sums.field[0], lane_size, &wide, width, 0);

        /* The lanes that a combine rounds up to must hold the identity, which a fold over no rows leaves. */
        if (leftover) {
            wide.x.data += wide.depth * wide.x.depth_stride;
            if (wide.y.data) wide.y.data += wide.depth * wide.y.depth_stride;
            wide.depth = 1, wide.width = leftover * width;
            fold->columns(&wide, repeated, &rest);
            if (gives_positions) renumber(rest.field[0], lane_size, &wide, width, tile->depth - leftover);
            struct lanes beyond = advanced(&rest, fold->lanes->fields, leftover * row_lane_bytes);
            struct tile nothing = wide;
            nothing.depth = 0, nothing.width = WIDEST_VECTOR / lane_size;
            fold->columns(&nothing, repeated, &beyond);
            fold->combine(&sums, &sums, &rest, leftover * width);
        }
        struct lanes slab_out = advanced(out, fold->lanes->fields, slab * row_lane_bytes);
        for (int64_t half = joined / 2; half; half /= 2) {
            struct lanes upper = advanced(&sums, fold->lanes->fields, half * row_lane_bytes);
            fold->combine(half > 1 ? &sums : &slab_out, &sums, &upper, half * width);
        }
    }
    release(worker, before);
}

/* A piece at a time, so that the copy stays in the nearest cache and folding it overlaps fetching the next. */
static void fold_short_rows(struct worker *worker, const struct fold *fold, const struct tile *tile, const char *pivots,
                            const struct lanes *out) {
    int size = SIZE_OF(tile->x.type), lane_size = SIZE_OF(fold->lanes->type), before = mark(worker);
    int64_t piece = round_up(2 * STREAM_PIECE_BYTES / (tile->depth * size), 2 * WIDEST_VECTOR / size), first = 0;
    if (fold->tuples && !tile->skip_nan && tile->x.depth_stride == size && tile->x.slab_stride == tile->depth * size)
        first = fold->tuples(tile->x.data, tile->slabs, out->field[0], tile->depth);
    struct lanes buffers = take_lanes(worker, 2, tile->depth * piece, size);
    struct tile columns = {1, tile->depth, piece, .skip_nan = tile->skip_nan};
    columns.x = scratch_operand(buffers.field[0], tile->x.type, &columns);
    columns.y = scratch_operand(buffers.field[1], tile->x.type, &columns);
    for (; first < tile->slabs; first += piece) {
        columns.width = least(piece, tile->slabs - first);
        for (int which = 0; which < (tile->y.data ? 2 : 1); which++) {
            const struct operand *rows = which ? &tile->y : &tile->x;
            struct plane plane = {size,
                                  {tile->depth, {[TO] = piece * size, [FROM] = rows->depth_stride}},
                                  {columns.width, {[TO] = size, [FROM] = rows->slab_stride}}};
            kernels->copy_plane(buffers.field[which], rows->data + first * rows->slab_stride, &plane);
        }
        struct lanes part = advanced(out, fold->lanes->fields, first * lane_size);
        fold->columns(&columns, pivots ? pivots + first * lane_size : NULL, &part);
    }
    release(worker, before);
}

void fold_tile(struct worker *worker, enum fold_name name, const struct tile *tile, const void *pivots,
               const struct lanes *out) {
    enum tc_type type = tile->x.type;
    const struct fold *fold = kernels->typed[type]->folds[name];
    bool is_dense = rows_follow_each_other(tile, SIZE_OF(type));
    int64_t joined = is_dense ? rows_to_join(tile, kernels->vector_bytes / SIZE_OF(fold->lanes->type)) : 1;
    if (tile->width == 1 && tile->depth && is_short_row(tile->depth, type))
        fold_short_rows(worker, fold, tile, pivots, out);
    else if (is_dense && tile->width == 1) fold->rows(tile, pivots, out);
    else if (joined > 1) fold_joined_rows(worker, fold, name == FOLD_POSITION, tile, joined, pivots, out);
    else fold->columns(tile, pivots, out);
}
