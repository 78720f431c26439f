#include "piece.h"

#include "arrays/copy.h"
#include "kernels/kernels.h"

struct lanes alloc_lanes(struct worker *worker, int fields, int64_t count, int lane_size) {
    int64_t pitch = round_up(count * lane_size, WIDEST_VECTOR) + SLACK;
    char *data = arena_alloc(worker, fields * pitch);
    struct lanes lanes = {0};
    for (int field = 0; field < fields; field++) lanes.field[field] = data + field * pitch;
    return lanes;
}

static struct lanes advanced(const struct lanes *lanes, int fields, int64_t bytes) {
    struct lanes moved = {0};
    for (int field = 0; field < fields; field++) moved.field[field] = (char *)lanes->field[field] + bytes;
    return moved;
}

static bool rows_follow_each_other(const struct piece *piece, int size) {
    int64_t row = piece->width * size;
    return piece->x.depth_stride == row && (!piece->y.data || piece->y.depth_stride == row);
}

/* How many short rows (of RGB, say) to read as one, so that they fill whole vectors: a power of two. */
static int64_t rows_to_join(const struct piece *piece, int64_t vector_lanes) {
    enum { DEPTH_THAT_REPAYS_JOINING = 256 };
    int64_t joined = 1, unrolled = 4 * vector_lanes;
    if (piece->depth < DEPTH_THAT_REPAYS_JOINING) return 1;
    while (joined * piece->width % unrolled && joined * piece->width < 4 * unrolled && joined * 16 <= piece->depth)
        joined *= 2;
    return joined;
}

/* Turns positions among joined rows into positions among the real ones. */
static void renumber(void *positions, int lane_size, const struct piece *wide, int64_t width, int64_t first_row) {
    int64_t joined = wide->width / width;
    for (int64_t row = 0, lane = 0; row < joined; row++)
        for (int64_t column = 0; column < width; column++, lane++) {
            if (lane_size == 4) ((float *)positions)[lane] = ((float *)positions)[lane] * joined + (first_row + row);
            else ((double *)positions)[lane] = ((double *)positions)[lane] * joined + (first_row + row);
        }
}

static void fold_joined_rows(struct worker *worker, const struct fold *fold, bool gives_positions,
                             const struct piece *piece, int64_t joined, const char *pivots, const struct lanes *out) {
    int lane_size = SIZE_OF(fold->lanes->type), before = arena_mark(worker);
    int64_t width = piece->width, row_lane_bytes = width * lane_size, leftover = piece->depth % joined;
    struct lanes sums = alloc_lanes(worker, fold->lanes->fields, joined * width, lane_size);
    struct lanes rest = alloc_lanes(worker, fold->lanes->fields, joined * width, lane_size);
    char *repeated = arena_alloc(worker, joined * row_lane_bytes);

    for (int64_t slab = 0; slab < piece->slabs; slab++) {
        if (pivots) {
            memcpy(repeated, pivots + slab * row_lane_bytes, row_lane_bytes);
            for (int64_t bytes = row_lane_bytes; bytes < joined * row_lane_bytes; bytes *= 2)
                memcpy(repeated + bytes, repeated, bytes);
        }
        struct piece wide = *piece;
        wide.slabs = 1, wide.depth /= joined, wide.width *= joined;
        wide.x.data += slab * piece->x.slab_stride, wide.x.depth_stride *= joined;
        if (wide.y.data) wide.y.data += slab * piece->y.slab_stride, wide.y.depth_stride *= joined;
        fold->columns(&wide, repeated, &sums);
        if (gives_positions) renumber(sums.field[0], lane_size, &wide, width, 0);

        /* The lanes that a combine rounds up to must hold the identity, which a fold over no rows leaves. */
        if (leftover) {
            wide.x.data += wide.depth * wide.x.depth_stride;
            if (wide.y.data) wide.y.data += wide.depth * wide.y.depth_stride;
            wide.depth = 1, wide.width = leftover * width;
            fold->columns(&wide, repeated, &rest);
            if (gives_positions) renumber(rest.field[0], lane_size, &wide, width, piece->depth - leftover);
            struct lanes beyond = advanced(&rest, fold->lanes->fields, leftover * row_lane_bytes);
            struct piece nothing = wide;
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
    arena_release(worker, before);
}

/* A few rows at a time, so that the copy stays in the nearest cache and folding it overlaps fetching the next. */
static void fold_short_rows(struct worker *worker, const struct fold *fold, const struct piece *piece,
                            const char *pivots, const struct lanes *out) {
    int size = SIZE_OF(piece->x.type), lane_size = SIZE_OF(fold->lanes->type), before = arena_mark(worker);
    int64_t rows_at_once = round_up(2 * STREAM_RUN_BYTES / (piece->depth * size), 2 * WIDEST_VECTOR / size), first = 0;
    if (fold->tuples && !piece->skip_nan && piece->x.depth_stride == size &&
        piece->x.slab_stride == piece->depth * size)
        first = fold->tuples(piece->x.data, piece->slabs, out->field[0], piece->depth);
    struct lanes buffers = alloc_lanes(worker, 2, piece->depth * rows_at_once, size);
    struct piece columns = {1, piece->depth, rows_at_once, .skip_nan = piece->skip_nan};
    columns.x = scratch_operand(buffers.field[0], piece->x.type, &columns);
    columns.y = scratch_operand(buffers.field[1], piece->x.type, &columns);
    for (; first < piece->slabs; first += rows_at_once) {
        columns.width = min_i64(rows_at_once, piece->slabs - first);
        for (int which = 0; which < (piece->y.data ? 2 : 1); which++) {
            const struct operand *rows = which ? &piece->y : &piece->x;
            struct plane plane = {size,
                                  {piece->depth, {[TO] = rows_at_once * size, [FROM] = rows->depth_stride}},
                                  {columns.width, {[TO] = size, [FROM] = rows->slab_stride}}};
            kernels->copy_plane(buffers.field[which], rows->data + first * rows->slab_stride, &plane);
        }
        struct lanes part = advanced(out, fold->lanes->fields, first * lane_size);
        fold->columns(&columns, pivots ? pivots + first * lane_size : NULL, &part);
    }
    arena_release(worker, before);
}

void fold_piece(struct worker *worker, enum fold_name name, const struct piece *piece, const void *pivots,
                const struct lanes *out) {
    enum tc_type type = piece->x.type;
    const struct fold *fold = find_fold(type, name);
    bool is_dense = rows_follow_each_other(piece, SIZE_OF(type));
    int64_t joined = is_dense ? rows_to_join(piece, kernels->vector_bytes / SIZE_OF(fold->lanes->type)) : 1;
    if (piece->width == 1 && piece->depth && is_short_row(piece->depth, type))
        fold_short_rows(worker, fold, piece, pivots, out);
    else if (is_dense && piece->width == 1) fold->rows(piece, pivots, out);
    else if (joined > 1) fold_joined_rows(worker, fold, name == FOLD_POSITION, piece, joined, pivots, out);
    else fold->columns(piece, pivots, out);
}
