/* What the kernels of a reduction are given. A piece is the cache-sized part of a block that one kernel call reads, and
 * a fold is one pass over a piece that leaves a few numbers for each group.
 *
 * Whatever the block's rank, a piece has three axes. The depth is the one that is reduced. The slabs are the kept axis
 * outside it, and the width is the kept axis inside it. So summing each row of a matrix takes a piece of width 1 with a
 * slab for each row, and summing each column takes one slab that is as wide as the matrix. */
#pragma once

#include "arrays/axes.h"
#include "runtime/threads.h"

/* Where one array's elements of a piece lie. Along the width they are adjacent. */
struct operand {
    const char *data;
    /* Kernels may read anything from an element up to here. The WIDEST_VECTOR bytes before it must be readable too. */
    const char *end;
    int64_t slab_stride;  /* in bytes */
    int64_t depth_stride; /* in bytes */
    enum tc_type type;
};

/* slabs x depth x width elements, which reduce to slabs x width groups. */
struct piece {
    int64_t slabs;
    int64_t depth;
    int64_t width;
    struct operand x;
    struct operand y; /* its `data` is NULL unless the reduction takes two arrays */
    bool skip_nan;
    /* The distance in bytes to the piece that will be read next, or 0 if that is unknown. A second pass finds its own
     * piece in the cache, so it prefetches that one. */
    int64_t next;
};

INLINE int64_t group_count(const struct piece *piece) { return piece->slabs * piece->width; }

/* The same groups, with `length` positions of the depth from `start` on. */
INLINE struct piece part_of_depth(const struct piece *piece, int64_t start, int64_t length) {
    struct piece part = *piece;
    part.depth = length;
    part.x.data += start * part.x.depth_stride;
    if (part.y.data) part.y.data += start * part.y.depth_stride;
    return part;
}

enum {
    /* No piece that is folded is deeper. A 32-bit lane holds the sum of this many 16-bit values, and a float32 holds
     * any position among them exactly. */
    MAX_DEPTH = 32768,
    MAX_FIELDS = 8,
    /* A chain is one running sum. Where `rounds_at_result_precision`, a chain may take only this many terms. */
    ROUNDINGS_PER_CHAIN = 256,
};

/* Whether float64 sums of this type's values have no digits to spare, so that their roundings show in the result. */
INLINE bool rounds_at_result_precision(enum tc_type type) { return SIZE_OF(type) > 2 && type != TC_F32; }

/* The type whose folds serve `type`. The float8 types are too rare to repay their own share of the build, so
 * `fold_piece` widens them in the cache. */
INLINE enum tc_type folded_type(enum tc_type type) { return IS_BYTE_FLOAT(type) ? TC_F32 : type; }

/* Whether rows of this length are quicker to transpose and fold as columns than to fold one by one. */
INLINE bool is_short_row(int64_t length, enum tc_type type) {
    enum { LONGEST_ROW = 32 };
    /* The transposing kernel is quick for rows of up to 8 bytes, and from 16 on. */
    bool transposes_quickly = SIZE_OF(type) > 1 || length <= 8 || length >= 16;
    return length <= min_i64(WIDEST_VECTOR / SIZE_OF(type), LONGEST_ROW) && transposes_quickly;
}

/* A few numbers for each group, such as a sum and its rounding error. Each of them is a field, and each field is an
 * array with one entry, or lane, for each group. */
struct lanes {
    void *field[MAX_FIELDS];
};

/* A request to pool `count` lines. A line is a run of results along the last axis; its windows all read the same rows
 * of the input. The kernel first folds those rows into one, in a buffer, and then slides the window along the buffer.
 * Offsets, pitches and the strides between lines are in bytes. */
struct lines {
    const char *values;         /* the first line's input */
    const int64_t *row_offsets; /* from a line's input to each of its rows */
    int64_t count;
    int64_t rows;
    int64_t line_stride; /* from one line's input to the next one's */
    int64_t width;       /* the elements to fold of each row; at least a vector's lanes */
    int64_t lead;        /* the buffer's lane for the first of them, which may be negative; windows start at lane 0 */
    int64_t prefetch_offset; /* from a line's input to where prefetching starts */
    int64_t prefetched_rows; /* how many rows' worth of bytes to prefetch for each line */
    /* The windows along the line, in lanes. */
    int64_t kernel;
    int64_t stride;
    int64_t dilation;
    int64_t results;     /* in each line */
    char *buffers[3];    /* two that the lines use in turn and that already hold the padding, then a spare */
    char *out;           /* needs slack only if a line's results fill no vector */
    int64_t out_stride;  /* from one line's results to the next one's */
    int64_t field_pitch; /* from a buffer's first field to its second */
    /* Whether to write the results of `op` in their usual type, and not the fold's lanes. Only for TC_SUM, TC_MEAN and
     * TC_L2 of floats. */
    bool finalizes;
    enum tc_op op;
    /* A mean's divisor is `row_size` times the entry of `sizes` for its window. For short floats both hold
     * reciprocals, so that the kernel multiplies. */
    double row_size;
    const double *sizes;
};

/* What a fold leaves for each group. */
struct lane_shape {
    enum tc_type type;
    int fields;
};

/* The kernels of one fold for one type. None of them jumps. They write whole vectors, so `out` needs slack. Some folds
 * take a pivot for each group, such as the value whose position is sought; the others ignore `pivots`.
 *
 * kernels/typed/folds.c makes `rows`, `columns` and `lines` by inlining the fold's rule into `fold_rows`,
 * `fold_columns` and `fold_lines`. */
struct fold {
    const struct lane_shape *lanes;
    /* For a piece of width 1 whose elements are adjacent along the depth. Vectors run along the depth. */
    void (*rows)(const struct piece *, const void *pivots, const struct lanes *out);
    /* For any piece. Vectors run along the width. With a depth of 0 it writes the fold's identity. */
    void (*columns)(const struct piece *, const void *pivots, const struct lanes *out);
    /* Makes the fold of two parts of each group from the folds of the parts. */
    void (*combine)(const struct lanes *out, const struct lanes *a, const struct lanes *b, int64_t count);

    /* The rest are shortcuts that only the commonest folds have, and are NULL in the others. */

    /* Returns false if float64's range was not enough, and then the results must be computed another way. */
    bool (*lines)(const struct lines *);
    /* Folds the leading ones of `count` dense rows, and returns how many: most of them if `depth` is 2 or 4, and none
     * otherwise. It cannot skip NaNs. */
    int64_t (*tuples)(const char *values, int64_t count, void *out, int64_t depth);
};

/* Runs a fold over a piece, by whichever kernel fills the vectors best. `out` needs slack. Can jump out of the task. */
void fold_piece(struct worker *, enum fold_name, const struct piece *, const void *pivots, const struct lanes *out);

/* The operand for dense elements that have the piece's shape and lie in the arena, and so have slack. */
INLINE struct operand scratch_operand(const void *data, enum tc_type type, const struct piece *piece) {
    int64_t row_bytes = piece->width * SIZE_OF(type);
    int64_t slab_bytes = piece->depth * row_bytes;
    return (struct operand){
        .data = data,
        .end = (const char *)data + piece->slabs * slab_bytes + SLACK,
        .slab_stride = slab_bytes,
        .depth_stride = row_bytes,
        .type = type,
    };
}

/* Allocates evenly spaced fields of `count` lanes, each aligned and with slack. Can jump out of the task. */
struct lanes alloc_lanes(struct worker *, int fields, int64_t count, int lane_size);
