/* The interface between the kernels and the rest of the engine. A kernel is an inner loop that is compiled once for
 * each instruction set. The files in kernels/ fill one `struct kernels` for each set, and everything else calls them
 * through the pointer `kernels`. The kernels of a fold are described in reduce/piece.h. */
#pragma once

#include "reduce/reducer.h"

/* (x - mean) * factor + mean, for `count` dense elements. */
struct stretching {
    char *to;
    const char *x;
    int64_t count;
    int64_t period;      /* the means and the factors repeat after this many elements */
    const void *means;   /* float64, for one period */
    const void *factors; /* likewise */
    bool has_ones;       /* whether any factor is 1 */
};

/* The kernels of one type that take a run of elements. Each touches exactly `count` of them, which need not be aligned.
 */
struct elementwise_kernels {
    void (*to_i32)(void *to, const void *from, int64_t count); /* NULL but for integers of 1 or 2 bytes */
    void (*to_f32)(void *to, const void *from, int64_t count); /* NULL for types of 8 bytes */
    void (*to_f64)(void *to, const void *from, int64_t count);
    void (*to_i64)(void *to, const void *from, int64_t count); /* NULL for floats */
    /* These three return false on an overflow. For a float type, the first two look for one only if `refuse_overflow`.
     * `from_f32` is NULL unless it is quicker than going through float64. */
    bool (*from_f32)(void *to, const void *from, int64_t count, bool refuse_overflow);
    bool (*from_f64)(void *to, const void *from, int64_t count, bool refuse_overflow);
    bool (*from_64_bits)(void *to, const void *from, int64_t count, bool is_signed);
    void (*contrast)(const struct stretching *);
    /* The sum of the squares of x, if y has the same bytes and float64 holds that sum well. Otherwise it is NaN. */
    double (*identical_squares)(const char *x, const char *y, int64_t count);
};

/* One row of tables/operations.h for one type. It touches exactly `count` elements, which need not be aligned. */
typedef void operation_kernel(void *to, const void *a, const void *b, const void *c, int64_t count);

/* Two axes of a copy, with their strides on the cursors TO and FROM. */
struct plane {
    int64_t size; /* of an item, in bytes */
    struct axis rows;
    struct axis columns; /* the destination's faster axis */
};

/* ---- Matrix products ---- */

enum { PRODUCT_ROWS = 6 }; /* a product takes this many rows at a time */

enum product_type {
    PRODUCT_F32,
    PRODUCT_F64,
    PRODUCT_I16_PAIRS, /* each value is two int16, and their products are summed in int32 lanes */
    PRODUCT_TYPES,
};

/* Multiplies rows of values by a panel, which is a dense matrix a few vectors wide. Every row has its values at the
 * same offsets from its start, so windows can be multiplied where they lie:
 *
 *     sums[row][lane] += the sum over k of (the value at starts[row] + offsets[k]) * panel[k][lane]
 *
 * `starts` and `sums` must be padded to a multiple of PRODUCT_ROWS rows, and `panel`, `initial` and `sums` aligned. */
struct product {
    const char *values;
    const int64_t *starts; /* of each row in `values`, in bytes */
    int64_t row_count;
    int64_t depth;          /* the number of offsets, and of rows in the panel */
    const int64_t *offsets; /* in bytes */
    const void *panel;
    int vectors;         /* the width of the panel and of the sums */
    bool is_lanewise;    /* each lane takes a value of its own, that many values past the offset */
    const void *initial; /* one row that every row of sums starts from; NULL to add to what they hold */
    void *sums;
};

/* ---- Comparisons ---- */

/* What comparing the two operands of a dense piece finds. The caller provides the arrays, each with slack. */
struct comparison {
    double *x;          /* the first operand, with zeros in place of the NaNs and infinities that match */
    double *y;          /* the second, likewise */
    double *errors;     /* the size of each difference */
    double *severities; /* these rise with the error, and every mismatch has a higher one than any match */
    int64_t mismatches;
    int64_t x_nans;
    int64_t y_nans;
};

/* ---- The table ---- */

struct kernels {
    int vector_bytes;

    /* Reductions. */
    const struct fold *const *folds[TC_TYPES]; /* read it through `find_fold` */
    struct statistic_methods (*methods_of)(enum statistic_kind);
    const struct op *ops; /* the table of ops, indexed by `enum tc_op` */
    /* Gives one op's values for some groups. It can jump out of the task, on an overflow or for lack of memory. */
    struct values (*finalize)(struct finalizing);
    void (*compare)(struct comparison *, const struct piece *, const struct tc_reduction *);

    const struct distribution_kernels *distributions; /* see distribution_kernels.h */

    /* Conversions and copies. */
    const struct elementwise_kernels *elementwise[TC_TYPES];
    void (*copy_plane)(char *to, const char *from, const struct plane *);
    void (*swap_bytes)(void *to, const void *from, int64_t count, int size); /* `to` may be `from` */
    /* Copies past the caches. Other threads are sure to see the bytes only after a call with `is_last`. */
    void (*stream_out)(char *to, const char *from, int64_t bytes, bool is_last);

    /* Programs, by type and then by operation. An entry is NULL where the operation does not apply. */
    operation_kernel *const *operations[TC_TYPES];

    /* Convolution. */
    int panel_vectors; /* the widest panel that `multiply` takes */
    void (*multiply)(enum product_type, const struct product *);
    const struct window_kernels *windows; /* see window_kernels.h */

    const struct nearest_kernels *nearest; /* see nearest_kernels.h */

    /* For timing the machine. The first's result means nothing; the second returns how many operations it did. */
    uint64_t (*read_memory)(const void *data, int64_t size);
    double (*multiply_add)(int64_t rounds);
};

/* The table of the instruction set in use. */
extern const struct kernels *kernels;

/* A type's kernels for a fold. Where the sign makes no difference, it has those of the unsigned type of its size.
 * Returns NULL if the type does not have the fold. */
INLINE const struct fold *find_fold(enum tc_type type, enum fold_name name) {
    type = folded_type(type);
    const struct fold *own = kernels->folds[type][name];
    return own ? own : kernels->folds[TYPE_ROWS[type].as_unsigned][name];
}
