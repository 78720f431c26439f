/* A fold's rule, and what all the loops over one share. They are inlined with a constant rule, which makes its
 * functions inline too. */
#pragma once

#include "element.h"
#include "reduce/piece.h"

typedef struct {
    vec field[3];
} vec_accumulator;

/* One vector's worth of elements, and what a rule may need beside them. */
struct sample {
    const char *x, *y;
    vec pivot, position;
    bool skip_nan;
};

struct rule {
    struct lane_shape shape;
    vec_accumulator (*start)(void);
    vec_accumulator (*step)(vec_accumulator, struct sample);
    vec_accumulator (*combine)(vec_accumulator, vec_accumulator);
    bool (*is_decided)(vec_accumulator); /* if given: whether the rest of the row can make no difference */
    /* If given: a quicker way through `vectors` vectors' bytes of a row, whose result may lie in any lanes. */
    vec_accumulator (*sweep)(struct sample, int64_t vectors);
    bool has_pivot, has_y, can_skip_nan;
    bool accumulates_rounding_error; /* its rounding errors add up along a chain */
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

INLINE vec_accumulator step_near_end(const struct rule *rule, vec_accumulator total, struct sample sample,
                                     const struct piece *piece) {
    char spare[2][2 * VECTOR_BYTES];
    sample.x = readable(sample.x, piece->x.end, spare[0]);
    if (rule->has_y) sample.y = readable(sample.y, piece->y.end, spare[1]);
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
        fetch_ahead(sample.x, distance + line);
        if (rule->has_y) fetch_ahead(sample.y, distance + line);
    }
}

INLINE struct sample slab_start(const struct rule *rule, const struct piece *piece, int64_t slab, bool skip_nan) {
    struct sample first = {.x = piece->x.data, .y = piece->y.data, .skip_nan = skip_nan};
    return moved(rule, first, slab * piece->x.slab_stride, slab * piece->y.slab_stride, 0);
}

/* The first `count` lanes of `a`, and the others of `b`. */
INLINE vec_accumulator leading_lanes(const struct rule *rule, vec_accumulator a, vec_accumulator b, int64_t count) {
    vec mask = leading_mask(count * lane_size(rule));
    UNROLLED_FOR (int f = 0; f < rule->shape.fields; f++) b.field[f] = choose(mask, a.field[f], b.field[f]);
    return b;
}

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

INLINE void fold_combine(const struct rule *rule, const struct lanes out, const struct lanes a, const struct lanes b,
                         int64_t count) {
    for (int64_t offset = 0; offset < count * lane_size(rule); offset += VECTOR_BYTES)
        store_vec_accumulator(
            rule, &out, offset,
            rule->combine(load_vec_accumulator(rule, &a, offset), load_vec_accumulator(rule, &b, offset)));
}
