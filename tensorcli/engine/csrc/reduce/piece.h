/* A piece is the cache-sized part of a block that one kernel call reads; a fold is one pass over it. */
#pragma once

#include "arrays/axes.h"
#include "runtime/threads.h"

/* An operand holds at least WIDEST_VECTOR bytes before `end`. Kernels may read anything from an element up to `end`. */
struct operand {
    const char *data, *end;
    int64_t slab_stride, depth_stride;
    enum tc_type type;
};

/* slabs x depth x width elements, reduced along the depth into slabs x width groups. Elements are adjacent along
 * the width. */
struct piece {
    int64_t slabs, depth, width;
    struct operand x, y; /* y has data for FOLD_PAIR only */
    bool skip_nan;
    int64_t next; /* if not 0, how many bytes on the next piece lies: a second pass fetches it meanwhile */
};

INLINE int64_t group_count(const struct piece *piece) { return piece->slabs * piece->width; }

/* Integer lanes hold the sum of this many 16-bit values, and float32 lanes hold positions this far exactly. */
enum { MAX_DEPTH = 32768, MAX_FIELDS = 8 };
/* For these types a float64 sum has no digits to spare, so each running sum takes a limited number of terms. */
enum { ROUNDINGS_PER_CHAIN = 256 };
INLINE bool rounds_at_result_precision(enum tc_type type) { return SIZE_OF(type) > 2 && type != TC_F32; }

/* Such rows are quicker to transpose than to fold one by one. Bytes transpose in groups of up to 8, or by 16. */
INLINE bool is_short_row(int64_t length, enum tc_type type) {
    return length <= min_i64(64 / SIZE_OF(type), 32) && (SIZE_OF(type) > 1 || length <= 8 || length >= 16);
}

/* Arrays with one lane for each group. */
struct lanes {
    void *field[MAX_FIELDS];
};

/* `count` lines of windows. Each line's rows are folded, `width` elements of them, into a buffer from lane `lead` on;
 * windows then slide along that buffer from its first lane. The width is at least a vector's lanes. */
struct lines {
    const char *values;
    const int64_t *row_offsets;
    int64_t count, rows, line_stride, width, lead;
    int64_t prefetch_offset, prefetched_rows; /* so many rows' worth, from that far past a line's start */
    int64_t kernel, stride, dilation, results;
    char *buffers[3]; /* two that hold the padding already, and a spare */
    char *out;        /* written past its end only when the results fill no vector */
    int64_t out_stride;
    int64_t field_pitch; /* within a buffer */
    /* Sums of floats can go out finalized, as the results of TC_SUM, TC_MEAN or TC_L2 in their usual type. */
    bool finalizes;
    enum tc_op op;
    /* A mean's size is `row_size` times the entry for where its window starts. Both are reciprocals for a float32. */
    double row_size;
    const double *sizes;
};

struct lane_shape {
    enum tc_type type;
    int fields;
};

/* Every function writes whole vectors, so its output needs slack. Pivots have one lane for each group. */
struct fold {
    const struct lane_shape *lanes;
    void (*rows)(const struct piece *, const void *pivots, const struct lanes *out); /* adjacent along the depth */
    void (*columns)(const struct piece *, const void *pivots, const struct lanes *out);
    void (*combine)(const struct lanes *out, const struct lanes *a, const struct lanes *b, int64_t count);
    /* Quicker routes that only the commonest folds have. The first is false if float64's range was not enough. */
    bool (*lines)(const struct lines *);
    /* Folds most of `count` dense rows, or none if they are not 2 or 4 long, and returns how many. NaNs count. */
    int64_t (*tuples)(const char *values, int64_t count, void *out, int64_t depth);
};

/* Runs a fold over a piece by whichever loop fills the vectors. */
void fold_piece(struct worker *, enum fold_name, const struct piece *, const void *pivots, const struct lanes *out);

/* Dense elements in scratch memory, as slabs x depth x width. */
INLINE struct operand scratch_operand(const void *data, enum tc_type type, const struct piece *piece) {
    int64_t row = piece->width * SIZE_OF(type), slab = piece->depth * row;
    return (struct operand){data, (const char *)data + piece->slabs * slab + SLACK, slab, row, type};
}

struct lanes alloc_lanes(struct worker *, int fields, int64_t count, int lane_size);
