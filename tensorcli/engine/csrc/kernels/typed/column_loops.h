/* The `columns` kernel: each column of a slab is a group, and has a lane to itself, so the rows are folded into each
 * other and lanes are never combined.
 *
 * Going down whole columns would jump through memory. A slab is therefore taken in strips: a few rows, which are
 * folded from left to right, with the accumulators waiting in the output between one strip and the next. */
#pragma once

#include "rule.h"

/* Moves to the right within a row, which changes the groups and keeps the position. */
INLINE struct sample along_width(const struct rule *rule, struct sample sample, int64_t columns) {
    return moved(rule, sample, columns * SIZE, columns * y_size(rule), 0);
}

INLINE struct sample along_depth(const struct rule *rule, const struct piece *piece, struct sample sample,
                                 int64_t rows) {
    return moved(rule, sample, rows * piece->x.depth_stride, rows * piece->y.depth_stride, rows);
}

/* ---- One strip ---- */

struct strip {
    struct sample sample; /* at the start of its first row */
    int64_t rows;
    int64_t gap;               /* from each of its rows to the next, in rows of the slab */
    int64_t offset;            /* of the slab's first group in `out` and in `pivots`, in bytes */
    int64_t prefetch_distance; /* in bytes */
    bool is_first;             /* of its slab, so `out` holds nothing yet */
    const char *pivots;
    const struct lanes *out;
};

/* Folds down a strip in `vectors` adjacent vectors, from `column` on. A lone vector may overhang the operand's end. */
INLINE void fold_strip(const struct rule *rule, const struct piece *piece, struct strip strip, int64_t column,
                       int vectors, vec_accumulator totals[]) {
    struct sample sample = along_width(rule, strip.sample, column);
    vec pivot[CHAINS] = {0};
    UNROLLED_FOR (int i = 0; i < vectors; i++) {
        int64_t offset = strip.offset + column * lane_size(rule) + i * VECTOR_BYTES;
        totals[i] = strip.is_first ? rule->start() : load_vec_accumulator(rule, strip.out, offset);
        if (rule->has_pivot) pivot[i] = load(strip.pivots + offset);
    }
    while (strip.rows) {
        prefetch(rule, sample, strip.prefetch_distance);
        UNROLLED_FOR (int i = 0; i < vectors; i++) {
            struct sample one = along_width(rule, sample, i * lane_count(rule));
            one.pivot = pivot[i];
            one.position = sample.position; /* the same value, but it spares the addition of zero */
            totals[i] = vectors > 1 ? rule->step(totals[i], one) : step_near_end(rule, totals[i], one, piece);
        }
        strip.rows--;
        sample = along_depth(rule, piece, sample, strip.gap);
    }
}

INLINE void store_strip(const struct rule *rule, struct strip strip, int64_t column, int vectors,
                        const vec_accumulator totals[]) {
    UNROLLED_FOR (int i = 0; i < vectors; i++)
        store_vec_accumulator(rule, strip.out, strip.offset + column * lane_size(rule) + i * VECTOR_BYTES, totals[i]);
}

/* Folds a whole strip, `vectors` vectors at a time. If the width is no multiple of that, the last vectors overlap those
 * before them. They are folded first and stored last, so that the shared columns do not take the strip twice. */
INLINE void fold_across(const struct rule *rule, const struct piece *piece, struct strip strip, int vectors) {
    const int columns = vectors * lane_count(rule);
    int64_t last_column = max_i64(piece->width - columns, 0);
    vec_accumulator totals[CHAINS];
    vec_accumulator last[CHAINS] = {0};
    if (piece->width % columns) fold_strip(rule, piece, strip, last_column, vectors, last);
    for (int64_t column = 0; column + columns <= piece->width; column += columns) {
        fold_strip(rule, piece, strip, column, vectors, totals);
        store_strip(rule, strip, column, vectors, totals);
    }
    if (piece->width % columns) store_strip(rule, strip, last_column, vectors, last);
}

/* ---- The order of the strips ---- */

enum {
    STRIP_ROWS = 8,
    NEAR_BYTES = 512, /* a prefetch about this far ahead arrives in time */
};

/* How a piece is cut into strips and in which order they are taken, so that memory is read as several streams. */
struct traversal {
    int64_t height;            /* the most rows in a strip */
    int64_t strips;            /* in each slab */
    int64_t spread_strips;     /* so many strips, the first, take rows this far apart; the others take adjacent rows */
    int64_t side_by_side;      /* so many slabs take turns, a strip each */
    bool strips_take_turns;    /* a slab's strips go in the order of `in_streams` */
    int64_t prefetch_distance; /* in bytes */
};

/* Strips of adjacent rows prefetch further along a long row, or else in the next strip, or else in a later slab. */
INLINE int64_t adjacent_prefetch_distance(const struct piece *piece, struct traversal traversal) {
    if (piece->width * SIZE >= LONG_ROW_BYTES) return NEAR_BYTES / 2;
    if (traversal.strips > 1) return traversal.height * piece->x.depth_stride;
    return piece->x.slab_stride * max_i64(1, NEAR_BYTES / max_i64(llabs(piece->x.slab_stride), 1));
}

/* Long rows are streams by themselves. A deep slab of shorter rows is cut into STRIP_ROWS parts, each a stream, and a
 * strip takes one row of each. Failing that, the streams are several slabs, or several strips of one. */
static NOINLINE struct traversal plan_traversal(const struct piece *piece, int lanes) {
    enum { SHORTEST_SPREAD_ROW = 128, SHORTEST_STREAM = 4 * KIB };
    int64_t row_bytes = piece->width * SIZE;
    int64_t stride = llabs(piece->x.depth_stride);
    int64_t part_rows = piece->depth / STRIP_ROWS;
    struct traversal traversal = {
        .height = STRIP_ROWS,
        .strips = max_i64(ceil_div(piece->depth, STRIP_ROWS), 1),
        .side_by_side = 1,
    };
    if (row_bytes < LONG_ROW_BYTES && row_bytes >= SHORTEST_SPREAD_ROW && part_rows * row_bytes >= SHORTEST_STREAM) {
        traversal.spread_strips = part_rows;
        traversal.prefetch_distance = stride <= 2 * row_bytes ? NEAR_BYTES : piece->x.depth_stride;
        return traversal;
    }
    /* A strip is read down its columns. Where rows are close together and span several cache lines, a tall strip would
     * hop back and forth within one stream, and the hardware's prefetcher would lose track of it. */
    if (stride <= NEAR_BYTES) traversal.height = row_bytes > SHORTEST_SPREAD_ROW ? 2 : STREAM_RUN_BYTES / row_bytes;
    traversal.strips = max_i64(ceil_div(piece->depth, traversal.height), 1);
    /* Storing a slab that is narrower than a vector overwrites the next slab's groups, so those must go in order. */
    traversal.side_by_side = piece->width < lanes ? 1 : STREAMS;
    traversal.strips_take_turns = piece->slabs < STREAMS && row_bytes < LONG_ROW_BYTES;
    traversal.prefetch_distance = adjacent_prefetch_distance(piece, traversal);
    return traversal;
}

/* The first row of the strip that is taken `number`-th in its slab. */
INLINE int64_t strip_top(const struct traversal *way, int64_t number) {
    if (number < way->spread_strips) return number;
    return way->height * (way->strips_take_turns ? in_streams(number, way->strips) : number);
}

/* ---- Small slabs, which are too narrow for CHAINS vectors, so that each chain takes slabs of its own ---- */

/* The bytes from a slab's first element to the end of the last vector that is read from it. */
INLINE int64_t slab_reach(const struct piece *piece, int lanes) {
    return (piece->depth - 1) * piece->x.depth_stride + max_i64(piece->width, lanes) * SIZE;
}

/* How many slabs each chain of `fold_small_slabs` takes: none if they are not small. Slabs from which a vector would
 * overhang the operand's end are left to the strips. */
static NOINLINE int64_t small_slabs_per_chain(const struct piece *piece, int lanes) {
    enum { LARGEST_BYTES = KIB };
    int64_t slab_stride = piece->x.slab_stride;
    int64_t reach = slab_reach(piece, lanes);
    bool runs_forwards = slab_stride > 0 && piece->x.depth_stride > 0;
    if (piece->width >= CHAINS * lanes || !runs_forwards || !piece->depth || reach > LARGEST_BYTES) return 0;
    return clamp((piece->x.end - piece->x.data - reach) / slab_stride, 0, piece->slabs) / CHAINS;
}

/* Folds the first `CHAINS * quarter` slabs, of which each chain takes `quarter` consecutive ones. */
INLINE void fold_small_slabs(const struct rule *rule, const struct piece *piece, const char *pivots,
                             const struct lanes *out, bool skip_nan, int64_t quarter) {
    const int lanes = lane_count(rule);
    int64_t slab_out_bytes = piece->width * lane_size(rule);
    int64_t slab_stride = piece->x.slab_stride;
    int64_t reach = slab_reach(piece, lanes);
    for (int64_t slab = 0; slab < quarter; slab++) {
        for (int64_t line = 0; line < min_i64(slab_stride, reach); line += CACHE_LINE_BYTES)
            UNROLLED_FOR (int i = 0; i < CHAINS; i++)
                fetch_ahead(piece->x.data,
                            (slab + i * quarter) * slab_stride + line + max_i64(slab_stride, NEAR_BYTES));
        for (int64_t next = 0; next < piece->width; next += lanes) {
            int64_t column = min_i64(next, max_i64(piece->width - lanes, 0));
            int64_t offset = (slab * piece->width + column) * lane_size(rule);
            struct sample sample = along_width(rule, slab_start(rule, piece, slab, skip_nan), column);
            vec_accumulator totals[CHAINS];
            UNROLLED_FOR (int i = 0; i < CHAINS; i++) totals[i] = rule->start();
            for (int64_t row = 0; row < piece->depth; row++) {
                UNROLLED_FOR (int i = 0; i < CHAINS; i++) {
                    struct sample one = sample;
                    one.x += i * quarter * slab_stride;
                    if (rule->has_pivot) one.pivot = load(pivots + offset + i * quarter * slab_out_bytes);
                    totals[i] = rule->step(totals[i], one);
                }
                sample = along_depth(rule, piece, sample, 1);
            }
            UNROLLED_FOR (int i = 0; i < CHAINS; i++) {
                /* A vector that is wider than the slab overwrites the groups after it. That is harmless while this
                 * chain has yet to fold them, but the next chain's are finished and must be kept. */
                if ((quarter - slab) * slab_out_bytes < VECTOR_BYTES)
                    totals[i] = leading_lanes(rule, totals[i], load_vec_accumulator(rule, out, offset), piece->width);
                store_vec_accumulator(rule, out, offset, totals[i]);
                offset += quarter * slab_out_bytes;
            }
        }
    }
}

/* ---- The kernel ---- */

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
        for (int64_t number = 0; number < way.strips; number++) {
            int64_t top = strip_top(&way, number);
            strip.rows = min_i64(way.height, piece.depth - top);
            strip.gap = number < way.spread_strips ? way.spread_strips : 1;
            strip.is_first = number == 0;
            for (int64_t turn = first; turn < min_i64(first + way.side_by_side, piece.slabs); turn++) {
                /* `in_streams` reorders all the slabs, so it is of no use once some are done. */
                int64_t slab = way.side_by_side > 1 && !done ? in_streams(turn, piece.slabs) : turn;
                strip.sample = along_depth(rule, &piece, slab_start(rule, &piece, slab, skip_nan), top);
                strip.offset = slab * piece.width * lane_size(rule);
                if (piece.width >= CHAINS * lane_count(rule)) fold_across(rule, &piece, strip, CHAINS);
                else fold_across(rule, &piece, strip, 1);
            }
        }
}
