/* Folding rows into each other, with one group in each lane. */
#pragma once

#include "rule.h"
#include "kernels/riffle.h"

/* Some rows of one slab, and the lanes that they go into. */
struct strip {
    struct sample sample;
    int64_t rows, gap, offset, prefetch_distance;
    bool is_first;
    const char *pivots;
    const struct lanes *out;
};

/* Takes `vectors` adjacent vectors of a strip, from `column` on. A lone vector may overhang the operand's end. */
INLINE void fold_strip(const struct rule *rule, const struct piece *piece, struct strip strip, int64_t column,
                       int vectors, vec_accumulator totals[]) {
    struct sample sample = moved(rule, strip.sample, column * SIZE, column * SIZE, 0);
    vec pivot[CHAINS] = {0};
    UNROLLED_FOR (int i = 0; i < vectors; i++) {
        int64_t offset = strip.offset + column * lane_size(rule) + i * VECTOR_BYTES;
        totals[i] = strip.is_first ? rule->start() : load_vec_accumulator(rule, strip.out, offset);
        if (rule->has_pivot) pivot[i] = load(strip.pivots + offset);
    }
    for (; strip.rows; strip.rows--, sample = moved(rule, sample, strip.gap * piece->x.depth_stride,
                                                    strip.gap * piece->y.depth_stride, strip.gap)) {
        prefetch(rule, sample, strip.prefetch_distance);
        UNROLLED_FOR (int i = 0; i < vectors; i++) {
            struct sample one = moved(rule, sample, i * lane_count(rule) * SIZE, i * lane_count(rule) * SIZE, 0);
            one.pivot = pivot[i], one.position = sample.position;
            totals[i] = vectors > 1 ? rule->step(totals[i], one) : step_near_end(rule, totals[i], one, piece);
        }
    }
}

INLINE void store_strip(const struct rule *rule, struct strip strip, int64_t column, int vectors,
                        const vec_accumulator totals[]) {
    UNROLLED_FOR (int i = 0; i < vectors; i++)
        store_vec_accumulator(rule, strip.out, strip.offset + column * lane_size(rule) + i * VECTOR_BYTES, totals[i]);
}

/* The last vectors end where the strip does. They overlap those before, so they are taken first and stored last. */
INLINE void fold_across(const struct rule *rule, const struct piece *piece, struct strip strip, int vectors) {
    const int step = vectors * lane_count(rule);
    int64_t last_column = max_i64(piece->width - step, 0);
    vec_accumulator totals[CHAINS], last[CHAINS] = {0};
    if (piece->width % step) fold_strip(rule, piece, strip, last_column, vectors, last);
    for (int64_t column = 0; column + step <= piece->width; column += step) {
        fold_strip(rule, piece, strip, column, vectors, totals);
        store_strip(rule, strip, column, vectors, totals);
    }
    if (piece->width % step) store_strip(rule, strip, last_column, vectors, last);
}

/* How a piece is gone through, a few rows at a time, so that memory is read as several streams. */
struct traversal {
    int64_t height, strips;
    int64_t spread_strips; /* the first so many take one row from each part of a slab; the others take adjacent rows */
    int64_t side_by_side;  /* slabs that take turns */
    bool strips_take_turns;
    int64_t prefetch_distance;
};

/* Long rows are streams by themselves. Shorter ones make streams where a slab has many of them, and otherwise several
 * slabs do. A slab narrower than a vector spills into the next one's lanes, and must come before it. */
static NOINLINE struct traversal plan_traversal(const struct piece *piece, int lanes) {
    enum { SHORTEST_SPREAD_ROW = 128, SHORTEST_STREAM = 4 * KIB, NEAR = 512 };
    int64_t row_bytes = piece->width * SIZE, stride = llabs(piece->x.depth_stride), part = piece->depth / STRIP_ROWS;
    struct traversal traversal = {STRIP_ROWS, max_i64(ceil_div(piece->depth, STRIP_ROWS), 1), .side_by_side = 1};
    if (row_bytes < LONG_ROW_BYTES && row_bytes >= SHORTEST_SPREAD_ROW && part * row_bytes >= SHORTEST_STREAM) {
        traversal.spread_strips = part;
        traversal.prefetch_distance = stride <= 2 * row_bytes ? NEAR : piece->x.depth_stride;
        return traversal;
    }
    if (stride <= NEAR) traversal.height = max_i64(STRIP_ROWS / 2, STREAM_RUN_BYTES / row_bytes);
    traversal.strips = max_i64(ceil_div(piece->depth, traversal.height), 1);
    traversal.side_by_side = piece->width < lanes ? 1 : STREAMS;
    traversal.strips_take_turns = piece->slabs < STREAMS && row_bytes < LONG_ROW_BYTES;
    traversal.prefetch_distance =
        row_bytes >= LONG_ROW_BYTES ? NEAR / 2
        : traversal.strips > 1      ? traversal.height * piece->x.depth_stride
                                    : piece->x.slab_stride * max_i64(1, NEAR / max_i64(llabs(piece->x.slab_stride), 1));
    return traversal;
}

/* The bytes from a slab's first element to the end of the last vector that is read from it. */
INLINE int64_t slab_reach(const struct piece *piece, int lanes) {
    return (piece->depth - 1) * piece->x.depth_stride + max_i64(piece->width, lanes) * SIZE;
}

/* A quarter of the slabs that `fold_small_slabs` takes: none if they are not small, and never those from which a vector
 * would overhang the operand's end. */
static NOINLINE int64_t small_slabs_per_chain(const struct piece *piece, int lanes) {
    enum { LARGEST_BYTES = KIB };
    int64_t step = piece->x.slab_stride;
    int64_t reach = slab_reach(piece, lanes);
    bool runs_forwards = step > 0 && piece->x.depth_stride > 0;
    if (piece->width >= CHAINS * lanes || !runs_forwards || !piece->depth || reach > LARGEST_BYTES) return 0;
    return clamp((piece->x.end - piece->x.data - reach) / step, 0, piece->slabs) / CHAINS;
}

/* Each chain takes `quarter` small slabs in a row. A lone vector spills into the lanes of the slabs after its own,
 * which is harmless until those are the next chain's. */
INLINE void fold_small_slabs(const struct rule *rule, const struct piece *piece, const char *pivots,
                             const struct lanes *out, bool skip_nan, int64_t quarter) {
    const int lanes = lane_count(rule);
    int64_t slab_bytes = piece->width * lane_size(rule);
    int64_t step = piece->x.slab_stride;
    int64_t reach = slab_reach(piece, lanes);
    for (int64_t slab = 0; slab < quarter; slab++) {
        for (int64_t line = 0; line < min_i64(step, reach); line += 64)
            UNROLLED_FOR (int i = 0; i < CHAINS; i++)
                fetch_ahead(piece->x.data, (slab + i * quarter) * step + line + max_i64(step, 512));
        for (int64_t next = 0; next < piece->width; next += lanes) {
            int64_t column = min_i64(next, max_i64(piece->width - lanes, 0)),
                    offset = (slab * piece->width + column) * lane_size(rule);
            struct sample sample = moved(rule, slab_start(rule, piece, slab, skip_nan), column * SIZE, 0, 0);
            vec_accumulator totals[CHAINS];
            UNROLLED_FOR (int i = 0; i < CHAINS; i++) totals[i] = rule->start();
            for (int64_t row = 0; row < piece->depth; row++, sample = moved(rule, sample, piece->x.depth_stride, 0, 1))
                UNROLLED_FOR (int i = 0; i < CHAINS; i++) {
                    struct sample one = sample;
                    one.x += i * quarter * step;
                    if (rule->has_pivot) one.pivot = load(pivots + offset + i * quarter * slab_bytes);
                    totals[i] = rule->step(totals[i], one);
                }
            UNROLLED_FOR (int i = 0; i < CHAINS; i++, offset += quarter * slab_bytes) {
                if ((quarter - slab) * slab_bytes < VECTOR_BYTES)
                    totals[i] = leading_lanes(rule, totals[i], load_vec_accumulator(rule, out, offset), piece->width);
                store_vec_accumulator(rule, out, offset, totals[i]);
            }
        }
    }
}

INLINE void fold_columns(const struct rule *rule, const struct piece *given, const char *pivots, const struct lanes out,
                         bool skip_nan) {
    const struct traversal way = plan_traversal(given, lane_count(rule));
    int64_t quarter = rule->has_y ? 0 : small_slabs_per_chain(given, lane_count(rule));
    /* No store can alias a local copy, so its fields stay in registers. */
    const struct piece piece = *given;
    struct strip strip = {.pivots = pivots, .out = &out};
    strip.prefetch_distance = rule->has_pivot && piece.next ? piece.next : way.prefetch_distance;
    fold_small_slabs(rule, &piece, pivots, &out, skip_nan, quarter);
    int64_t done = quarter * CHAINS;
    for (int64_t first = done; first < piece.slabs; first += way.side_by_side)
        for (int64_t step = 0; step < way.strips; step++) {
            bool is_spread = step < way.spread_strips;
            int64_t top = is_spread ? step : way.height * (way.strips_take_turns ? in_streams(step, way.strips) : step);
            strip.rows = min_i64(way.height, piece.depth - top), strip.gap = is_spread ? way.spread_strips : 1;
            strip.is_first = step == 0;
            for (int64_t turn = first; turn < min_i64(first + way.side_by_side, piece.slabs); turn++) {
                int64_t slab = way.side_by_side > 1 && !done ? in_streams(turn, piece.slabs) : turn;
                strip.sample = moved(rule, slab_start(rule, &piece, slab, skip_nan), top * piece.x.depth_stride,
                                     top * piece.y.depth_stride, top);
                strip.offset = slab * piece.width * lane_size(rule);
                if (piece.width >= CHAINS * lane_count(rule)) fold_across(rule, &piece, strip, CHAINS);
                else fold_across(rule, &piece, strip, 1);
            }
        }
}

/* Transposes and folds in one loop, step for step as `fold_columns` would. Returns how many rows it took. */
INLINE int64_t fold_tuples_of(const struct rule *rule, const char *values, int64_t count, char *out, int depth) {
    const int lanes = lane_count(rule), rows = max_i64(items_per_riffle(depth, SIZE), lanes);
    int64_t done = 0;
    for (; done + rows <= count; done += rows) {
        _Alignas(VECTOR_BYTES) char columns[4][WIDEST_VECTOR];
        deinterleave(columns[0], WIDEST_VECTOR, values + done * depth * SIZE, rows, depth, depth, SIZE);
        UNROLLED_FOR (int row = 0; row < rows; row += lanes) {
            vec_accumulator total = rule->start();
            UNROLLED_FOR (int i = 0; i < depth; i++)
                total = rule->step(total, (struct sample){.x = columns[i] + row * SIZE});
            store(out + (done + row) * lane_size(rule), total.field[0]);
        }
    }
    return done;
}

INLINE int64_t fold_tuples(const struct rule *rule, const char *values, int64_t count, void *out, int64_t depth) {
    if (rule->shape.fields > 1) return 0;
    if (depth == 2) return fold_tuples_of(rule, values, count, out, 2);
    return depth == 4 ? fold_tuples_of(rule, values, count, out, 4) : 0;
}
