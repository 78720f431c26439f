/* A rule says what a fold does to one vector of elements; a loop says in which order a piece's vectors are visited.
 * This file defines what a rule is, and the helpers that all the loops share.
 *
 * Every function that takes a rule is inlined where the rule is a constant. The compiler then inlines the rule's own
 * functions too and drops the branches on its flags, so the generality costs nothing at run time. */
#pragma once

#include "element.h"
#include "reduce/piece.h"

enum { MAX_RULE_FIELDS = 5 };

/* One accumulator in each lane, held in registers. A rule uses the first `shape.fields` fields. */
typedef struct {
    vec field[MAX_RULE_FIELDS];
} vec_accumulator;

/* The input of one step: an element for each lane, and what a rule may need beside them. */
struct sample {
    const char *x; /* the first element; the others follow it */
    const char *y; /* likewise in the second operand, if the rule has one */
    vec pivot;    /* a value given for each lane's group, such as its maximum, that the elements are measured against */
    vec position; /* each element's index along the piece's depth, as a float of the lane's size */
    bool skip_nan;
};

/* Names for the values of `skip_nan`. Skipping covers the missing marker of 64-bit integers too. */
enum { KEEP_NAN = false, SKIP_NAN = true };

struct rule {
    /* The type of the accumulator's lanes, and its number of fields. */
    struct lane_shape shape;
    /* The accumulator of no elements. */
    vec_accumulator (*start)(void);
    /* Takes one more element into each lane. */
    vec_accumulator (*step)(vec_accumulator, struct sample);
    /* Combines two accumulators lane by lane. */
    vec_accumulator (*combine)(vec_accumulator, vec_accumulator);
    /* Optional: whether the rest of a row can no longer change the result. */
    bool (*is_decided)(vec_accumulator);
    /* Optional: folds the first `vectors * VECTOR_BYTES` bytes of a row more quickly than steps would. It may put any
     * element into any lane. */
    vec_accumulator (*sweep)(struct sample, int64_t vectors);
    bool has_pivot;                  /* `step` reads the sample's pivot */
    bool has_y;                      /* `step` reads a second operand */
    bool y_is_weights;               /* that one is float64, whatever the type of the first */
    bool can_skip_nan;               /* `step` honours `skip_nan`, so the loops are compiled for both values */
    bool accumulates_rounding_error; /* the error grows with the number of steps, so a chain must stay short */
};

enum {
    /* A chain is an accumulator and the series of steps into it, each of which waits for the one before. The loops
     * advance this many at once, to keep the processor busy. */
    CHAINS = 4,
    /* A row this long is a stream by itself: a run of addresses that the hardware's prefetcher can follow. */
    LONG_ROW_BYTES = 2 * KIB,
    /* How far ahead to prefetch along a row. */
    PREFETCH_BYTES = KIB,
};

INLINE int lane_size(const struct rule *rule) { return SIZE_OF(rule->shape.type); }
INLINE int lane_count(const struct rule *rule) { return VECTOR_BYTES / lane_size(rule); }
INLINE int y_size(const struct rule *rule) { return rule->y_is_weights ? (int)sizeof(double) : SIZE; }

/* ---- Moving through a piece ---- */

INLINE vec add_to_positions(const struct rule *rule, vec positions, int amount) {
    return lane_size(rule) == 8 ? (vec)((f64v)positions + (double)amount) : (vec)((f32v)positions + (float)amount);
}

/* The positions of a row's first elements. */
INLINE vec first_positions(const struct rule *rule) {
    static const double DOUBLES[] = {0, 1, 2, 3, 4, 5, 6, 7};
    static const float FLOATS[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return lane_size(rule) == 8 ? load(DOUBLES) : load(FLOATS);
}

/* The sample that lies so many bytes further in each operand, and so many positions further along the depth. */
INLINE struct sample moved(const struct rule *rule, struct sample sample, int64_t x_bytes, int64_t y_bytes,
                           int positions) {
    sample.x += x_bytes;
    if (rule->has_y) sample.y += y_bytes;
    sample.position = add_to_positions(rule, sample.position, positions);
    return sample;
}

/* Moves along a row whose adjacent elements belong to one group. */
INLINE struct sample along_row(const struct rule *rule, struct sample sample, int elements) {
    return moved(rule, sample, elements * SIZE, elements * y_size(rule), elements);
}

INLINE struct sample slab_start(const struct rule *rule, const struct piece *piece, int64_t slab, bool skip_nan) {
    struct sample first = {.x = piece->x.data, .y = piece->y.data, .skip_nan = skip_nan};
    return moved(rule, first, slab * piece->x.slab_stride, slab * piece->y.slab_stride, 0);
}

/* Prefetches as many bytes as CHAINS steps read, starting `distance` bytes past the sample. */
INLINE void prefetch(const struct rule *rule, struct sample sample, int64_t distance) {
    UNROLLED_FOR (int line = 0; line < CHAINS * lane_count(rule) * SIZE; line += CACHE_LINE_BYTES) {
        fetch_ahead(sample.x, distance + line);
        if (rule->has_y && !rule->y_is_weights) fetch_ahead(sample.y, distance + line);
    }
}

/* ---- The end of an operand ---- */

/* Returns `at` if a whole vector can be read there. Otherwise returns a copy, in `spare`, of the bytes from `at` to
 * `end` followed by zeros. Every operand has a vector's bytes before its end, so the copy can be one load. */
INLINE const char *readable(const char *at, const char *end, char spare[2 * VECTOR_BYTES]) {
    if (USUALLY(end - at >= VECTOR_BYTES)) return at;
    store(spare, load(end - VECTOR_BYTES));
    store(spare + VECTOR_BYTES, (vec){0});
    return spare + VECTOR_BYTES - (end - at);
}

/* A step that never reads past the operands' ends. The caller must discard the lanes that lie past them. */
INLINE vec_accumulator step_near_end(const struct rule *rule, vec_accumulator total, struct sample sample,
                                     const struct piece *piece) {
    char spare[2][2 * VECTOR_BYTES];
    sample.x = readable(sample.x, piece->x.end, spare[0]);
    if (rule->has_y) sample.y = readable(sample.y, piece->y.end, spare[1]);
    return rule->step(total, sample);
}

/* The first `count` lanes of `a`, and the others of `b`. */
INLINE vec_accumulator leading_lanes(const struct rule *rule, vec_accumulator a, vec_accumulator b, int64_t count) {
    vec mask = leading_mask(count * lane_size(rule));
    UNROLLED_FOR (int f = 0; f < rule->shape.fields; f++) b.field[f] = choose(mask, a.field[f], b.field[f]);
    return b;
}

/* ---- Accumulators in memory, where each field is an array and `offset` counts bytes along it ---- */

INLINE vec_accumulator load_vec_accumulator(const struct rule *rule, const struct lanes *lanes, int64_t offset) {
    vec_accumulator loaded = {0};
    UNROLLED_FOR (int f = 0; f < rule->shape.fields; f++)
        loaded.field[f] = load((const char *)lanes->field[f] + offset);
    return loaded;
}

INLINE void store_vec_accumulator(const struct rule *rule, const struct lanes *lanes, int64_t offset,
                                  vec_accumulator value) {
    UNROLLED_FOR (int f = 0; f < rule->shape.fields; f++) store((char *)lanes->field[f] + offset, value.field[f]);
}

/* The `combine` kernel. Like the other loops it takes its structs by value: no store can alias a local copy, so their
 * fields stay in registers. */
INLINE void fold_combine(const struct rule *rule, const struct lanes out, const struct lanes a, const struct lanes b,
                         int64_t count) {
    for (int64_t offset = 0; offset < count * lane_size(rule); offset += VECTOR_BYTES) {
        vec_accumulator of_b = load_vec_accumulator(rule, &b, offset);
        vec_accumulator of_a = load_vec_accumulator(rule, &a, offset);
        store_vec_accumulator(rule, &out, offset, rule->combine(of_a, of_b));
    }
}
