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
INLINE void fold_strip(const struct rule *rule, const struct tile *tile, struct strip strip, int64_t column,
                       int vectors, accumulator totals[]) {
    struct sample sample = moved(rule, strip.sample, column * SIZE, column * SIZE, 0);
    vec pivot[CHAINS] = {0};
    UNROLLED_FOR (int i = 0; i < vectors; i++) {
        int64_t offset = strip.offset + column * lane_size(rule) + i * VECTOR_BYTES;
        totals[i] = strip.is_first ? rule->start() : load_accumulator(rule, strip.out, offset);
        if (rule->has_pivot) pivot[i] = load(strip.pivots + offset);
    }
    for (; strip.rows; strip.rows--, sample = moved(rule, sample, strip.gap * tile->x.depth_stride,
                                                    strip.gap * tile->y.depth_stride, strip.gap)) {
        prefetch(rule, sample, strip.prefetch_distance);
        UNROLLED_FOR (int i = 0; i < vectors; i++) {
            struct sample one = moved(rule, sample, i * lane_count(rule) * SIZE, i * lane_count(rule) * SIZE, 0);
            one.pivot = pivot[i], one.position = sample.position;
            totals[i] = vectors > 1 ? rule->step(totals[i], one) : step_near_end(rule, totals[i], one, tile);
        }
    }
}

INLINE void store_strip(const struct rule *rule, struct strip strip, int64_t column, int vectors,
                        const accumulator totals[]) {
    UNROLLED_FOR (int i = 0; i < vectors; i++)
        store_accumulator(rule, strip.out, strip.offset + column * lane_size(rule) + i * VECTOR_BYTES, totals[i]);
}

/* The last vectors end where the strip does. They overlap those before, so they are taken first and stored last. */
INLINE void fold_across(const struct rule *rule, const struct tile *tile, struct strip strip, int vectors) {
    const int step = vectors * lane_count(rule);
    int64_t last_column = most(tile->width - step, 0);
    accumulator totals[CHAINS], last[CHAINS] = {0};
    if (tile->width % step) fold_strip(rule, tile, strip, last_column, vectors, last);
    for (int64_t column = 0; column + step <= tile->width; column += step) {
        fold_strip(rule, tile, strip, column, vectors, totals);
        store_strip(rule, strip, column, vectors, totals);
    }
    if (tile->width % step) store_strip(rule, strip, last_column, vectors, last);
}

/* How a tile is gone through, a few rows at a time, so that memory is read as several streams. */
struct descent {
    int64_t height, strips;
    int64_t spread_strips; /* the first so many take one row from each part of a slab; the others take adjacent rows */
    int64_t side_by_side;  /* slabs that take turns */
    bool strips_take_turns;
    int64_t prefetch_distance;
};

/* Long rows are streams by themselves. Shorter ones make streams where a slab has many of them, and otherwise several
 * slabs do. A slab narrower than a vector spills into the next one's lanes, and must come before it. */
INLINE struct descent plan_descent(const struct tile *tile, int lanes) {
    enum { SHORTEST_SPREAD_ROW = 128, SHORTEST_STREAM = 4 * KIB, NEAR = 512 };
    int64_t row_bytes = tile->width * SIZE, stride = llabs(tile->x.depth_stride), part = tile->depth / STRIP_ROWS;
    struct descent descent = {STRIP_ROWS, most(ceil_div(tile->depth, STRIP_ROWS), 1), .side_by_side = 1};
    if (row_bytes < LONG_ROW_BYTES && row_bytes >= SHORTEST_SPREAD_ROW && part * row_bytes >= SHORTEST_STREAM) {
        descent.spread_strips = part;
        descent.prefetch_distance = stride <= 2 * row_bytes ? NEAR : tile->x.depth_stride;
        return descent;
    }
    if (stride <= NEAR) descent.height = most(STRIP_ROWS / 2, STREAM_PIECE_BYTES / row_bytes);
    descent.strips = most(ceil_div(tile->depth, descent.height), 1);
    descent.side_by_side = tile->width < lanes ? 1 : STREAMS;
    descent.strips_take_turns = tile->slabs < STREAMS && row_bytes < LONG_ROW_BYTES;
    descent.prefetch_distance = row_bytes >= LONG_ROW_BYTES ? NEAR / 2
                                : descent.strips > 1
                                    ? descent.height * tile->x.depth_stride
                                    : tile->x.slab_stride * most(1, NEAR / most(llabs(tile->x.slab_stride), 1));
    return descent;
}

/* Each chain takes the small slabs of one quarter of the tile. A lone vector spills into the lanes of the slabs after
 * its own, which is harmless until those are the next chain's. Returns how many slabs it took: not those from which a
 * vector would overhang an operand's end. */
INLINE int64_t fold_small_slabs(const struct rule *rule, const struct tile *tile, const char *pivots,
                                const struct lanes *out, bool skip_nan) {
    enum { LARGEST_BYTES = KIB };
    const int lanes = lane_count(rule);
    int64_t slab_bytes = tile->width * lane_size(rule);
    int64_t step = tile->x.slab_stride,
            reach = (tile->depth - 1) * tile->x.depth_stride + most(tile->width, lanes) * SIZE;
    if (rule->has_y || tile->width >= CHAINS * lanes || step <= 0 || tile->x.depth_stride <= 0 || !tile->depth ||
        reach > LARGEST_BYTES)
        return 0;
    int64_t quarter = clamp((tile->x.end - tile->x.data - reach) / step, 0, tile->slabs) / CHAINS;
    for (int64_t slab = 0; slab < quarter; slab++) {
        for (int64_t line = 0; line < least(step, reach); line += 64)
            UNROLLED_FOR (int i = 0; i < CHAINS; i++)
                fetch_ahead(tile->x.data, (slab + i * quarter) * step + line + most(step, 512));
        for (int64_t next = 0; next < tile->width; next += lanes) {
            int64_t column = least(next, most(tile->width - lanes, 0)),
                    offset = (slab * tile->width + column) * lane_size(rule);
            struct sample sample = moved(rule, slab_start(rule, tile, slab, skip_nan), column * SIZE, 0, 0);
            accumulator totals[CHAINS];
            UNROLLED_FOR (int i = 0; i < CHAINS; i++) totals[i] = rule->start();
            for (int64_t row = 0; row < tile->depth; row++, sample = moved(rule, sample, tile->x.depth_stride, 0, 1))
                UNROLLED_FOR (int i = 0; i < CHAINS; i++) {
                    struct sample one = sample;
                    one.x += i * quarter * step;
                    if (rule->has_pivot) one.pivot = load(pivots + offset + i * quarter * slab_bytes);
                    totals[i] = rule->step(totals[i], one);
                }
            UNROLLED_FOR (int i = 0; i < CHAINS; i++, offset += quarter * slab_bytes) {
                if ((quarter - slab) * slab_bytes < VECTOR_BYTES)
                    totals[i] = leading_lanes(rule, totals[i], load_accumulator(rule, out, offset), tile->width);
                store_accumulator(rule, out, offset, totals[i]);
            }
        }
    }
    return quarter * CHAINS;
}

INLINE void fold_columns(const struct rule *rule, const struct tile tile, const char *pivots, const struct lanes out,
                         bool skip_nan) {
    const struct descent way = plan_descent(&tile, lane_count(rule));
    struct strip strip = {.pivots = pivots, .out = &out};
    strip.prefetch_distance = rule->has_pivot && tile.next ? tile.next : way.prefetch_distance;
    int64_t done = fold_small_slabs(rule, &tile, pivots, &out, skip_nan);
    for (int64_t first = done; first < tile.slabs; first += way.side_by_side)
        for (int64_t step = 0; step < way.strips; step++) {
            bool is_spread = step < way.spread_strips;
            int64_t top = is_spread ? step : way.height * (way.strips_take_turns ? in_streams(step, way.strips) : step);
            strip.rows = least(way.height, tile.depth - top), strip.gap = is_spread ? way.spread_strips : 1;
            strip.is_first = step == 0;
            for (int64_t turn = first; turn < least(first + way.side_by_side, tile.slabs); turn++) {
                int64_t slab = way.side_by_side > 1 && !done ? in_streams(turn, tile.slabs) : turn;
                strip.sample = moved(rule, slab_start(rule, &tile, slab, skip_nan), top * tile.x.depth_stride,
                                     top * tile.y.depth_stride, top);
                strip.offset = slab * tile.width * lane_size(rule);
                if (tile.width >= CHAINS * lane_count(rule)) fold_across(rule, &tile, strip, CHAINS);
                else fold_across(rule, &tile, strip, 1);
            }
        }
}

/* Transposes and folds in one loop, step for step as `fold_columns` would. Returns how many rows it took. */
INLINE int64_t fold_tuples_of(const struct rule *rule, const char *values, int64_t count, char *out, int depth) {
    const int lanes = lane_count(rule), rows = most(items_per_piece(depth, SIZE), lanes);
    int64_t done = 0;
    for (; done + rows <= count; done += rows) {
        _Alignas(VECTOR_BYTES) char columns[4][WIDEST_VECTOR];
        deinterleave(columns[0], WIDEST_VECTOR, values + done * depth * SIZE, rows, depth, depth, SIZE);
        UNROLLED_FOR (int row = 0; row < rows; row += lanes) {
            accumulator total = rule->start();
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
