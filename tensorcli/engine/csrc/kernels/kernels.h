/* The table of one instruction set's kernels. The files in kernels/ fill it; the rest of the engine calls through it.
 */
#pragma once

#include "reduce/reducer.h"

/* Conversions touch exactly `count` elements, which need not be aligned. */
struct elementwise_kernels {
    void (*to_f32)(void *to, const void *from, int64_t count);
    void (*to_f64)(void *to, const void *from, int64_t count);
    void (*to_i64)(void *to, const void *from, int64_t count);
    bool (*from_f32)(void *to, const void *from, int64_t count, bool refuse_overflow); /* if quicker than by float64 */
    bool (*from_f64)(void *to, const void *from, int64_t count, bool refuse_overflow);
    bool (*from_64_bits)(void *to, const void *from, int64_t count, bool is_signed);
    /* Means and factors are float64. `has_ones` says whether any factor is 1. */
    void (*contrast)(void *to, const void *x, const void *means, const void *factors, int64_t count, bool has_ones);
};

/* Two axes of a copy, of items of `size` bytes. The columns are the destination's faster axis. */
struct plane {
    int64_t size;
    struct axis rows, columns;
};

/* A matrix product in which each row's values lie at the same offsets from that row's start:
 * sums[row][lane] (+)= the sum over k of rows[row][offsets[k]] * panel[k][lane], for `vectors` vectors of lanes. */
enum { PRODUCT_ROWS = 6 };
enum product_type { PRODUCT_F32, PRODUCT_F64, PRODUCT_I16_PAIRS /* summed in int32 lanes */, PRODUCT_TYPES };
struct product {
    const char *values;
    const int64_t *starts; /* of the rows, in bytes; this and `sums` are padded to a multiple of PRODUCT_ROWS */
    int64_t row_count, depth;
    const int64_t *offsets;
    const void *panel;
    int vectors;
    bool is_lanewise;    /* each lane has its own value too, at rows[row][offsets[k] + lane] */
    const void *initial; /* one row that the sums start from; NULL to add to what they hold */
    void *sums;
};

/* Taps whose values lie `link_stride` apart and whose weights lie `weight_stride` apart. All sizes are in bytes. */
enum { STENCIL_VECTORS = 8, LONGEST_CHAIN = 7 };
struct chain {
    int64_t value, weight;
    int length;
    bool ends_part; /* a long sum is taken in parts, which are rounded less */
};

/* Memory to ask for, `lines_per_turn` cache lines at a time: `runs` runs of `run_bytes`, which lie `stride` apart. */
struct lookahead {
    const char *run;
    int64_t done, run_bytes, runs, stride, lines_per_turn;
};

/* Weighted sums in `count` patches of STENCIL_VECTORS vectors. A patch's vectors lie `step` apart in the values, from
 * its start, and `target_step` apart in the sums. Where the step is the link stride, they share their loads. */
struct stencil {
    const char *values, *weights;
    const void *initial;
    char *sums;
    const int64_t *starts, *targets;
    int64_t count, step, target_step;
    const struct chain *chains;
    int64_t chain_count, link_stride, weight_stride;
    struct lookahead *lookahead; /* takes a turn with each patch */
};

/* Float32 sums of squares in this range have neither overflowed nor lost digits to underflow. */
INLINE bool is_trusted(float squares) { return (squares >= 0x1p-80f) & (squares <= 0x1p120f); }

/* What comparing the two operands of a dense piece finds. The caller provides the arrays, each with slack. */
struct comparison {
    double *x, *y;  /* the operands, with zeros in place of equal NaNs and infinities */
    double *errors; /* the size of each difference */
    /* These rise with the error, and every mismatch has a higher one than any match. */
    double *severities;
    int64_t mismatches, x_nans, y_nans;
};

struct kernels {
    int vector_bytes;
    const struct fold *const *folds[TC_TYPES]; /* for `find_fold` */
    const struct elementwise_kernels *elementwise[TC_TYPES];
    struct statistic_methods (*methods_of)(enum statistic_kind);
    const struct op *ops;
    struct values (*finalize)(struct finalizing);
    void (*copy_plane)(char *to, const char *from, const struct plane *);
    void (*swap_bytes)(void *to, const void *from, int64_t count, int size); /* `to` may be `from` */
    void (*compare)(struct comparison *, const struct piece *, const struct tc_reduction *);
    int panel_vectors; /* the most that a product takes */
    void (*multiply)(enum product_type, const struct product *);
    void (*apply_stencil)(enum tc_type, const struct stencil *);
    /* Scales a row to `length` and rounds it, into `count` values and slack. Returns its sum of squares. */
    float (*quantize)(int16_t *to, const void *row, int64_t count, float length);
    /* For dense float32 rows of at least a vector: each one's sum of squares, and its cosine with `query` in units that
     * `scale` gives, which is 0 where it cannot be trusted. */
    void (*estimate)(int32_t *estimates, float *squares, const char *rows, int64_t count, int64_t depth,
                     const char *query, float scale);
    /* The first of `count` rows of `vectors` vectors that has a lane at or above its threshold; `count` if none. */
    int64_t (*find_reaching)(const int32_t *rows, int64_t count, const int32_t *thresholds, int vectors);
    uint64_t (*read_memory)(const void *data, int64_t size);
    double (*multiply_add)(int64_t rounds);
};

extern const struct kernels *kernels;

/* A type shares the kernels of its unsigned twin for the folds that read both alike. NULL if neither has the fold. */
INLINE const struct fold *find_fold(enum tc_type type, enum fold_name name) {
    const struct fold *own = kernels->folds[type][name];
    return own ? own : kernels->folds[TYPE_ROWS[type].as_unsigned][name];
}
