/* Runs a fold over a piece. A fold has two kernels: `rows` is quick for a long depth, and `columns` for a large width.
 * Two other shapes would leave most of a vector idle, and are rearranged for `columns`:
 *
 * - A deep and narrow piece, such as pixels x RGB, has several of its rows joined into one wide row.
 * - A piece of width 1 and little depth is transposed, so that its slabs become the width. */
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

/* The same lanes, from `bytes` further on in each field. */
static struct lanes advanced(const struct lanes *lanes, int fields, int64_t bytes) {
    struct lanes moved = {0};
    for (int field = 0; field < fields; field++) moved.field[field] = (char *)lanes->field[field] + bytes;
    return moved;
}

/* ---- Deep and narrow pieces. A row here is the `width` elements at one position along the depth. ---- */

static bool rows_follow_each_other(const struct piece *piece) {
    if (piece->x.depth_stride != piece->width * SIZE_OF(piece->x.type)) return false;
    return !piece->y.data || piece->y.depth_stride == piece->width * SIZE_OF(piece->y.type);
}

/* How many rows to read as one, which is a power of two. It doubles until the joined row is a whole number of the
 * kernel's steps, or is so long that a partial step matters little, or few joined rows would be left. */
static int64_t rows_to_join(const struct piece *piece, int64_t vector_lanes) {
    enum { DEPTH_THAT_REPAYS_JOINING = 256, VECTORS_PER_STEP = 4, AMPLE_STEPS = 4, FEWEST_JOINED_ROWS = 8 };
    if (piece->depth < DEPTH_THAT_REPAYS_JOINING) return 1;
    int64_t step = VECTORS_PER_STEP * vector_lanes;
    int64_t joined = 1;
    while (true) {
        int64_t width = joined * piece->width;
        bool is_wide_enough = width % step == 0 || width >= AMPLE_STEPS * step;
        if (is_wide_enough || 2 * joined * FEWEST_JOINED_ROWS > piece->depth) return joined;
        joined *= 2;
    }
}

/* One slab of a piece, with every `joined` rows taken as one. Any rows that are left over are not part of it. */
static struct piece join_rows(const struct piece *piece, int64_t slab, int64_t joined) {
    struct piece wide = *piece;
    wide.slabs = 1;
    wide.depth /= joined;
    wide.width *= joined;
    wide.x.data += slab * piece->x.slab_stride;
    wide.x.depth_stride *= joined;
    if (wide.y.data) {
        wide.y.data += slab * piece->y.slab_stride;
        wide.y.depth_stride *= joined;
    }
    return wide;
}

/* FOLD_POSITION counts joined rows. This turns its positions into those of the real rows, which are `width` long and
 * start at `first_row`. */
static void renumber_positions(void *positions, int lane_size, const struct piece *wide, int64_t width,
                               int64_t first_row) {
    float *floats = positions;
    double *doubles = positions;
    int64_t joined = wide->width / width;
    for (int64_t row = 0; row < joined; row++) {
        for (int64_t lane = row * width; lane < (row + 1) * width; lane++) {
            if (lane_size == sizeof(float)) floats[lane] = floats[lane] * joined + (first_row + row);
            else doubles[lane] = doubles[lane] * joined + (first_row + row);
        }
    }
}

/* Folds the rows that `wide` leaves over from `piece`, as one shorter row, into `out`. */
static void fold_leftover_rows(const struct fold *fold, enum fold_name name, const struct piece *piece,
                               const struct piece *wide, int64_t leftover, const char *pivots,
                               const struct lanes *out) {
    int lane_size = SIZE_OF(fold->lanes->type);
    struct piece rest = *wide;
    rest.x.data += wide->depth * wide->x.depth_stride;
    if (rest.y.data) rest.y.data += wide->depth * wide->y.depth_stride;
    rest.depth = 1;
    rest.width = leftover * piece->width;
    fold->columns(&rest, pivots, out);
    if (name == FOLD_POSITION) {
        renumber_positions(out->field[0], lane_size, &rest, piece->width, piece->depth - leftover);
    }

    /* Combining works in whole vectors, so the lanes just past these must change nothing. A fold of depth 0 fills them
     * with the identity. */
    struct lanes beyond = advanced(out, fold->lanes->fields, rest.width * lane_size);
    rest.depth = 0;
    rest.width = WIDEST_VECTOR / lane_size;
    fold->columns(&rest, pivots, &beyond);
}

/* `partial` holds `joined` rows of lanes. Combines its upper half into its lower half until one row is left in `out`.
 */
static void combine_joined_rows(const struct fold *fold, const struct lanes *partial, int64_t joined, int64_t width,
                                const struct lanes *out) {
    for (int64_t half = joined / 2; half > 0; half /= 2) {
        struct lanes upper = advanced(partial, fold->lanes->fields, half * width * SIZE_OF(fold->lanes->type));
        fold->combine(half > 1 ? partial : out, partial, &upper, half * width);
    }
}

static void fold_joined_rows(struct worker *worker, const struct fold *fold, enum fold_name name,
                             const struct piece *piece, int64_t joined, const char *pivots, const struct lanes *out) {
    int mark = arena_mark(worker);
    int fields = fold->lanes->fields;
    int lane_size = SIZE_OF(fold->lanes->type);
    int64_t width = piece->width;
    int64_t lane_bytes_per_row = width * lane_size;
    int64_t leftover = piece->depth % joined;
    struct lanes partial = alloc_lanes(worker, fields, joined * width, lane_size);
    struct lanes of_leftover = alloc_lanes(worker, fields, joined * width, lane_size);
    char *wide_pivots = arena_alloc(worker, joined * lane_bytes_per_row);

    for (int64_t slab = 0; slab < piece->slabs; slab++) {
        if (pivots) {
            memcpy(wide_pivots, pivots + slab * lane_bytes_per_row, lane_bytes_per_row);
            repeat_item(wide_pivots, lane_bytes_per_row, joined);
        }
        struct piece wide = join_rows(piece, slab, joined);
        fold->columns(&wide, wide_pivots, &partial);
        if (name == FOLD_POSITION) renumber_positions(partial.field[0], lane_size, &wide, width, 0);
        if (leftover > 0) {
            fold_leftover_rows(fold, name, piece, &wide, leftover, wide_pivots, &of_leftover);
            fold->combine(&partial, &partial, &of_leftover, leftover * width);
        }
        struct lanes slab_out = advanced(out, fields, slab * lane_bytes_per_row);
        combine_joined_rows(fold, &partial, joined, width, &slab_out);
    }
    arena_release(worker, mark);
}

/* ---- Shallow pieces of width 1. A row here is one slab, and so one group. ---- */

/* Folds as many of the leading rows as the `tuples` shortcut takes, and returns their number. */
static int64_t fold_tuples(const struct fold *fold, const struct piece *piece, const struct lanes *out) {
    int size = SIZE_OF(piece->x.type);
    bool is_one_run = piece->x.depth_stride == size && piece->x.slab_stride == piece->depth * size;
    if (!fold->tuples || piece->skip_nan || !is_one_run) return 0;
    return fold->tuples(piece->x.data, piece->slabs, out->field[0], piece->depth);
}

/* Copies the rows from `first` on into `to`, where they are the columns of the piece `columns`. */
static void transpose_rows(const struct operand *to, const struct piece *columns, const struct operand *rows,
                           int64_t first) {
    int size = SIZE_OF(to->type);
    struct plane plane = {
        .size = size,
        .rows = {.length = columns->depth, .stride = {[TO] = to->depth_stride, [FROM] = rows->depth_stride}},
        .columns = {.length = columns->width, .stride = {[TO] = size, [FROM] = rows->slab_stride}},
    };
    kernels->copy_plane((char *)to->data, rows->data + first * rows->slab_stride, &plane);
}

/* It takes a few rows at a time, so that the copy stays in the first-level cache, and the next rows can arrive from
 * memory while these are folded. */
static void fold_short_rows(struct worker *worker, const struct fold *fold, const struct piece *piece,
                            const char *pivots, const struct lanes *out) {
    enum { OPERANDS = 2, BATCH_BYTES = 2 * STREAM_RUN_BYTES, WIDTH_STEP_BYTES = 2 * WIDEST_VECTOR };
    int mark = arena_mark(worker);
    int size = SIZE_OF(piece->x.type);
    int lane_size = SIZE_OF(fold->lanes->type);
    int64_t rows_at_once = round_up(BATCH_BYTES / (piece->depth * size), WIDTH_STEP_BYTES / size);
    int64_t already_folded = fold_tuples(fold, piece, out);

    enum tc_type y_type = piece->y.data ? piece->y.type : piece->x.type;
    struct lanes buffers = alloc_lanes(worker, OPERANDS, piece->depth * rows_at_once, max_i64(size, SIZE_OF(y_type)));
    struct piece columns = {.slabs = 1, .depth = piece->depth, .width = rows_at_once, .skip_nan = piece->skip_nan};
    columns.x = scratch_operand(buffers.field[0], piece->x.type, &columns);
    columns.y = scratch_operand(buffers.field[1], y_type, &columns);
    for (int64_t first = already_folded; first < piece->slabs; first += rows_at_once) {
        columns.width = min_i64(rows_at_once, piece->slabs - first);
        transpose_rows(&columns.x, &columns, &piece->x, first);
        if (piece->y.data) transpose_rows(&columns.y, &columns, &piece->y, first);
        struct lanes part = advanced(out, fold->lanes->fields, first * lane_size);
        fold->columns(&columns, pivots ? pivots + first * lane_size : NULL, &part);
    }
    arena_release(worker, mark);
}

/* ---- Types that have no folds of their own ---- */

static struct operand widened_operand(struct worker *worker, const struct operand *operand, const struct piece *piece) {
    enum tc_type type = folded_type(operand->type);
    if (!operand->data || type == operand->type) return *operand;
    struct tc_array array = {.data = (char *)operand->data, .type = operand->type};
    struct axes axes;
    axes.rank = 0;
    push_axis(&axes, (struct axis){.length = piece->slabs, .stride = {[FROM] = operand->slab_stride}});
    push_axis(&axes, (struct axis){.length = piece->depth, .stride = {[FROM] = operand->depth_stride}});
    push_axis(&axes, (struct axis){.length = piece->width, .stride = {[FROM] = SIZE_OF(operand->type)}});
    return scratch_operand(densify(worker, &array, 0, &axes, FROM, type), type, piece);
}

/* It takes a few slabs at a time, so that their copy stays in the cache. */
static void fold_widened(struct worker *worker, enum fold_name name, const struct piece *piece, const char *pivots,
                         const struct lanes *out) {
    enum { BATCH_ELEMENTS = 8 * KIB, ROWS_SIDE_BY_SIDE = 4 };
    const struct lane_shape *lanes = find_fold(piece->x.type, name)->lanes;
    int64_t slab_size = max_i64(piece->depth * piece->width, 1);
    int64_t slabs_at_once = round_up(ceil_div(BATCH_ELEMENTS, slab_size), ROWS_SIDE_BY_SIDE);
    int mark = arena_mark(worker);
    for (int64_t first = 0; first < piece->slabs; first += slabs_at_once) {
        struct piece part = *piece;
        part.slabs = min_i64(slabs_at_once, piece->slabs - first);
        part.next = 0;
        part.x.data += first * part.x.slab_stride;
        if (part.y.data) part.y.data += first * part.y.slab_stride;
        part.x = widened_operand(worker, &part.x, &part);
        part.y = widened_operand(worker, &part.y, &part);
        int64_t offset = first * piece->width * SIZE_OF(lanes->type);
        struct lanes part_out = advanced(out, lanes->fields, offset);
        fold_piece(worker, name, &part, pivots ? pivots + offset : NULL, &part_out);
        arena_release(worker, mark);
    }
}

/* ---- Choosing ---- */

void fold_piece(struct worker *worker, enum fold_name name, const struct piece *piece, const void *pivots,
                const struct lanes *out) {
    const struct fold *fold = find_fold(piece->x.type, name);
    if (folded_type(piece->x.type) != piece->x.type) {
        fold_widened(worker, name, piece, pivots, out);
    } else if (piece->width == 1 && piece->depth > 0 && is_short_row(piece->depth, piece->x.type)) {
        fold_short_rows(worker, fold, piece, pivots, out);
    } else if (!rows_follow_each_other(piece)) {
        fold->columns(piece, pivots, out);
    } else if (piece->width == 1) {
        fold->rows(piece, pivots, out);
    } else {
        int64_t joined = rows_to_join(piece, kernels->vector_bytes / SIZE_OF(fold->lanes->type));
        if (joined > 1) fold_joined_rows(worker, fold, name, piece, joined, pivots, out);
        else fold->columns(piece, pivots, out);
    }
}
