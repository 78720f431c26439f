/* The loops that every fold shares. They are inlined with a constant rule, which makes its functions inline too. */
#pragma once

#include "element.h"
#include "kernels/riffle.h"
#include "tile.h"

typedef struct {
    vec field[3];
} accumulator;

/* One vector's worth of elements, and what a rule may need beside them. */
struct sample {
    const char *x, *y;
    vec pivot, position;
    bool skip_nan;
};

struct rule {
    struct lane_shape shape;
    accumulator (*start)(void);
    accumulator (*step)(accumulator, struct sample);
    accumulator (*combine)(accumulator, accumulator);
    bool (*is_decided)(accumulator); /* if given: whether the rest of the row can make no difference */
    /* If given: a quicker way through `vectors` vectors' bytes of a row, whose result may lie in any lanes. */
    accumulator (*sweep)(struct sample, int64_t vectors);
    bool has_pivot, has_y, minds_nan;
};

enum {
    CHAINS = 4, /* accumulators at once, to hide the latency of a step */
    STRIP_ROWS = 8,
    LONG_ROW_BYTES = 2 * KIB,
    PREFETCH_BYTES = KIB,
    STREAM_BYTES = 8 * KIB,
};

INLINE int lane_size(const struct rule *rule) { return SIZE_OF(rule->shape.type); }
INLINE int lane_count(const struct rule *rule) { return VECTOR_BYTES / lane_size(rule); }

/* Positions are floats of the rule's lane size. */
INLINE vec add_to_positions(const struct rule *rule, vec positions, int amount) {
    return lane_size(rule) == 8 ? (vec)((f64v)positions + (double)amount) : (vec)((f32v)positions + (float)amount);
}

INLINE vec first_positions(const struct rule *rule) {
    static const double DOUBLES[] = {0, 1, 2, 3, 4, 5, 6, 7};
    static const float FLOATS[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return lane_size(rule) == 8 ? load(DOUBLES) : load(FLOATS);
}

/* Somewhere that has the operand's bytes from `at` on, and from which a whole vector can be read. */
INLINE const char *readable(const char *at, const char *end, char spare[2 * VECTOR_BYTES]) {
    if (__builtin_expect(end - at >= VECTOR_BYTES, 1)) return at;
    store(spare, load(end - VECTOR_BYTES));
    store(spare + VECTOR_BYTES, (vec){0});
    return spare + VECTOR_BYTES - (end - at);
}

INLINE accumulator step_near_end(const struct rule *rule, accumulator total, struct sample sample,
                                 const struct tile *tile) {
    char spare[2][2 * VECTOR_BYTES];
    sample.x = readable(sample.x, tile->x.end, spare[0]);
    if (rule->has_y) sample.y = readable(sample.y, tile->y.end, spare[1]);
    return rule->step(total, sample);
}

INLINE struct sample moved(const struct rule *rule, struct sample sample, int64_t x_bytes, int64_t y_bytes,
                           int positions) {
    sample.x += x_bytes;
    if (rule->has_y) sample.y += y_bytes;
    sample.position = add_to_positions(rule, sample.position, positions);
    return sample;
}

INLINE struct sample along_row(const struct rule *rule, struct sample sample, int elements) {
    return moved(rule, sample, elements * SIZE, elements * SIZE, elements);
}

/* Asks for the lines that lie `distance` past those of the next CHAINS vectors. A prefetch never faults. */
INLINE void prefetch(const struct rule *rule, struct sample sample, int64_t distance) {
    UNROLLED_FOR (int line = 0; line < CHAINS * lane_count(rule) * SIZE; line += 64) {
        __builtin_prefetch((const void *)((uintptr_t)sample.x + distance + line));
        if (rule->has_y) __builtin_prefetch((const void *)((uintptr_t)sample.y + distance + line));
    }
}

INLINE accumulator combine_chains(const struct rule *rule, const accumulator chains[CHAINS]) {
    return rule->combine(rule->combine(chains[0], chains[1]), rule->combine(chains[2], chains[3]));
}

/* Leaves the combination of all lanes in the first. */
INLINE accumulator combine_lanes(const struct rule *rule, accumulator total) {
    UNROLLED_FOR (int round = 1; round <= __builtin_ctz(lane_count(rule)); round++) {
        accumulator upper = total;
        UNROLLED_FOR (int f = 0; f < rule->shape.fields; f++)
            upper.field[f] = upper_bytes(total.field[f], VECTOR_BYTES >> round);
        total = rule->combine(total, upper);
    }
    return total;
}

INLINE accumulator fold_row(const struct rule *rule, const struct tile *tile, struct sample sample) {
    const int lanes = lane_count(rule);
    int64_t left = tile->depth;
    accumulator total = rule->start();
    if (rule->sweep) {
        total = rule->sweep(sample, left * SIZE / VECTOR_BYTES);
        int64_t swept = left - left % (VECTOR_BYTES / SIZE);
        left -= swept, sample = along_row(rule, sample, swept);
    } else if (left >= CHAINS * lanes) {
        accumulator chains[CHAINS] = {total, total, total, total};
        /* A long row is several streams, one for each chain. */
        if (!rule->has_pivot && !rule->is_decided && !rule->has_y && left * SIZE >= CHAINS * STREAM_BYTES) {
            int64_t quarter = left / (CHAINS * lanes) * lanes;
            for (int64_t at = 0; at < quarter; at += lanes)
                UNROLLED_FOR (int i = 0; i < CHAINS; i++)
                    chains[i] = rule->step(chains[i], along_row(rule, sample, i * quarter + at));
            left -= CHAINS * quarter, sample = along_row(rule, sample, CHAINS * quarter);
        }
        for (; left >= CHAINS * lanes; left -= CHAINS * lanes, sample = along_row(rule, sample, CHAINS * lanes)) {
            prefetch(rule, sample, rule->has_pivot && tile->next ? tile->next : PREFETCH_BYTES);
            UNROLLED_FOR (int i = 0; i < CHAINS; i++)
                chains[i] = rule->step(chains[i], along_row(rule, sample, i * lanes));
            if (rule->is_decided && rule->is_decided(combine_chains(rule, chains))) return combine_chains(rule, chains);
        }
        total = combine_chains(rule, chains);
    }
    for (; left >= lanes; left -= lanes, sample = along_row(rule, sample, lanes)) total = rule->step(total, sample);
    if (left) {
        accumulator stepped = step_near_end(rule, total, sample, tile);
        vec in_row = leading_mask(left * lane_size(rule));
        UNROLLED_FOR (int f = 0; f < rule->shape.fields; f++)
            total.field[f] = choose(in_row, stepped.field[f], total.field[f]);
    }
    return total;
}

INLINE struct sample slab_start(const struct rule *rule, const struct tile *tile, int64_t slab, bool skip_nan) {
    struct sample first = {.x = tile->x.data, .y = tile->y.data, .skip_nan = skip_nan};
    return moved(rule, first, slab * tile->x.slab_stride, slab * tile->y.slab_stride, 0);
}

INLINE void fold_rows(const struct rule *rule, const struct tile tile, const char *pivots, const struct lanes out,
                      bool skip_nan) {
    for (int64_t step = 0; step < tile.slabs; step++) {
        int64_t row = rule->has_pivot || tile.depth * SIZE > LONG_ROW_BYTES ? step : in_streams(step, tile.slabs);
        struct sample sample = slab_start(rule, &tile, row, skip_nan);
        sample.position = first_positions(rule);
        if (rule->has_pivot) sample.pivot = broadcast(pivots + row * lane_size(rule), lane_size(rule));
        accumulator total = combine_lanes(rule, fold_row(rule, &tile, sample));
        UNROLLED_FOR (int f = 0; f < rule->shape.fields; f++)
            store_first_lane((char *)out.field[f] + row * lane_size(rule), total.field[f], lane_size(rule));
    }
}

INLINE accumulator load_accumulator(const struct rule *rule, const struct lanes *lanes, int64_t offset) {
    accumulator loaded = {0};
    UNROLLED_FOR (int f = 0; f < rule->shape.fields; f++)
        loaded.field[f] = load((const char *)lanes->field[f] + offset);
    return loaded;
}

INLINE void store_accumulator(const struct rule *rule, const struct lanes *lanes, int64_t offset, accumulator value) {
    UNROLLED_FOR (int f = 0; f < rule->shape.fields; f++) store((char *)lanes->field[f] + offset, value.field[f]);
}

/* Some rows of one slab, and the lanes that they go into. */
struct strip {
    struct sample sample;
    int64_t rows, offset, prefetch_distance;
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
    for (; strip.rows; strip.rows--, sample = moved(rule, sample, tile->x.depth_stride, tile->y.depth_stride, 1)) {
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

/* Goes down a few rows at a time. Long rows are streams by themselves; short ones are taken from several slabs side by
 * side, or from several parts of one. A slab narrower than a vector spills into the next one's lanes, and must come
 * before it. */
INLINE void fold_columns(const struct rule *rule, const struct tile tile, const char *pivots, const struct lanes out,
                         bool skip_nan) {
    int64_t row_bytes = tile.width * SIZE, stride = llabs(tile.x.depth_stride);
    int64_t height =
        stride > STREAM_PIECE_BYTES / 2 ? STRIP_ROWS : most(STRIP_ROWS / 2, STREAM_PIECE_BYTES / row_bytes);
    int64_t strips = most(ceil_div(tile.depth, height), 1), side_by_side = tile.width < lane_count(rule) ? 1 : STREAMS;
    struct strip strip = {.pivots = pivots, .out = &out};
    strip.prefetch_distance = rule->has_pivot && tile.next  ? tile.next
                              : row_bytes >= LONG_ROW_BYTES ? 256
                              : strips > 1                  ? height * tile.x.depth_stride
                                           : tile.x.slab_stride * most(1, 512 / most(llabs(tile.x.slab_stride), 1));
    for (int64_t first = 0; first < tile.slabs; first += side_by_side)
        for (int64_t step = 0; step < strips; step++)
            for (int64_t turn = first; turn < least(first + side_by_side, tile.slabs); turn++) {
                int64_t slab = side_by_side > 1 ? in_streams(turn, tile.slabs) : turn;
                int64_t top =
                    height * (tile.slabs < STREAMS && row_bytes < LONG_ROW_BYTES ? in_streams(step, strips) : step);
                strip.sample = moved(rule, slab_start(rule, &tile, slab, skip_nan), top * tile.x.depth_stride,
                                     top * tile.y.depth_stride, top);
                strip.rows = least(height, tile.depth - top), strip.is_first = step == 0;
                strip.offset = slab * tile.width * lane_size(rule);
                if (tile.width >= CHAINS * lane_count(rule)) fold_across(rule, &tile, strip, CHAINS);
                else fold_across(rule, &tile, strip, 1);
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

INLINE void fold_combine(const struct rule *rule, const struct lanes out, const struct lanes a, const struct lanes b,
                         int64_t count) {
    for (int64_t offset = 0; offset < count * lane_size(rule); offset += VECTOR_BYTES)
        store_accumulator(rule, &out, offset,
                          rule->combine(load_accumulator(rule, &a, offset), load_accumulator(rule, &b, offset)));
}
