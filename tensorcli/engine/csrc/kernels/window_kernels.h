/* The kernels that only pooling and convolution use. They are reached through `kernels->windows`. */
#pragma once

#include "kernels.h"
#include "lookahead.h"

/* ---- Stencils. All offsets, steps and strides are in bytes. ---- */

enum { STENCIL_VECTORS = 8, LONGEST_CHAIN = 7 };

/* A tap is one weight and the offset of the value that it multiplies. A stencil's chain is a series of evenly spaced
 * taps, called its links. */
struct chain {
    int64_t value;  /* the first link's offset from a patch's start */
    int64_t weight; /* the first link's offset in the weights */
    int length;     /* in links */
    bool ends_part; /* the sum so far is set aside after this chain: a long sum is rounded less when taken in parts */
};

/* Weighted sums of values, over the same taps for every result. A patch is STENCIL_VECTORS vectors of results that are
 * computed together. It is quickest when `step` equals `link_stride`, since its vectors then share their loads. */
struct stencil {
    const char *values;
    const char *weights;
    const void *initial; /* one number that every sum starts from */
    char *sums;
    const int64_t *starts;  /* of each patch in `values` */
    const int64_t *targets; /* of each patch in `sums` */
    int64_t count;          /* of patches */
    int64_t step;           /* between a patch's vectors in `values` */
    int64_t target_step;    /* and in `sums` */
    const struct chain *chains;
    int64_t chain_count;
    int64_t link_stride;         /* between a chain's links in `values` */
    int64_t weight_stride;       /* and in `weights` */
    struct lookahead *lookahead; /* takes a turn with each patch */
};

/* ---- Winograd's method, in float32. The top of convolve/winograd.c has the words. ---- */

enum {
    RESULT_SIDE = 2,
    WEIGHT_SIDE = 3,
    INPUT_SIDE = RESULT_SIDE + WEIGHT_SIDE - 1,
    WINOGRAD_TAPS = WEIGHT_SIDE * WEIGHT_SIDE,
    WINOGRAD_POINTS = INPUT_SIDE * INPUT_SIDE,
    SCALE_PER_THRESHOLD = 16,
};

/* Values whose l1 norm is within this factor of 1 can be squared, transformed and multiplied by other such values
 * without overflow, and without an underflow that matters. */
#define LARGEST_SAFE_NORM 0x1p40f

enum winograd_transform { INPUTS_TO_POINTS, WEIGHTS_TO_POINTS, POINTS_TO_RESULTS };

/* Squares of positions, and their points. Each position and each point has a few vectors of channels. Offsets and
 * strides are in bytes. */
struct squares {
    int64_t count;
    int64_t vectors;
    char *positions;
    const int64_t *starts; /* of each square in `positions` */
    int64_t row_stride;
    int64_t column_stride;
    char *points;         /* for each point, a dense matrix with a row for each square */
    int64_t point_stride; /* from one such matrix to the next */
    const char *bias;     /* one row, which is added to results */
};

/* The sums of some values' magnitudes and of their squares. */
struct norms {
    float l1;
    float sum_square;
};

/* ---- Fourier transforms ---- */

struct complex_number {
    double real;
    double imaginary;
};

struct complex_array {
    double *real;
    double *imaginary;
};

/* Root j is exp(i pi f), where the fraction f has the bits of j in reverse order. `lanes` are a vector's float64s. */
struct fourier {
    int64_t length;                     /* a power of two, of at least 2 lanes^2 */
    const struct complex_number *roots; /* the first length / lanes / 2 */
    /* For each leaf under length / lanes^2, and each level under log2(lanes): root number leaf * lanes * 2^level. */
    const struct complex_number *leaf_roots;
};

/* What a pass over some float64 values finds. */
struct survey {
    double largest;  /* magnitude; infinite if any value is not finite */
    double smallest; /* magnitude */
    bool has_negatives;
    bool are_whole; /* it means nothing for values past 2^51 */
};

enum { FEWEST_SURVEYED = WIDEST_VECTOR / sizeof(double) };

/* ---- Box sums. The top of pool/boxes.c has the words. ---- */

/* Rows of float32 values. */
struct band {
    const char *values;
    int64_t row_stride; /* in bytes */
};

/* The windows down the rows, for one band of results. The sums have room for `width` columns in whole vectors. */
struct box_columns {
    int64_t width;        /* at least a vector's float64 lanes */
    struct band first;    /* each window's first row */
    struct band last;     /* and its last */
    const double *suffix; /* the sums of the run's suffix that starts after the first rows */
    double *prefix;       /* and of its prefix that ends before the last rows, which are then added to it */
    double *line;         /* gets the windows' sums */
};

/* The windows along a line, and where their results go. */
struct box_line {
    const double *line;
    double *suffixes; /* these two have room for a vector for each result */
    double *prefixes;
    int64_t results; /* at least a vector's float64 lanes */
    int64_t kernel;
    int64_t dilation;
    /* A sum is divided by the sizes of its row and its column. For float32 results these are their reciprocals. */
    const double *row_sizes;
    const double *column_sizes;
    enum tc_type type; /* of the results: TC_F32 or TC_F64 */
    char *out;         /* a row for each lane */
    int64_t out_stride;
};

/* ---- Medians ---- */

enum { MOST_NETWORK_ROWS = 7, MOST_NETWORK_TAPS = 9 };

/* The medians of a rectangle of windows, of which each lies one element from its neighbour across and one row from its
 * neighbour down. A window is a few consecutive rows, with the same taps in each. Offsets and strides are in bytes. */
struct median_network {
    const char *values;
    int64_t row_stride;
    int64_t tap_offsets[MOST_NETWORK_TAPS]; /* within a row */
    char *out;
    int64_t out_stride;
    int64_t results_down;
    int64_t results_across; /* at least a vector's lanes */
    bool is_uncached;       /* the results should bypass the cache where they can */
};

/* Returns false if it meets a NaN, and the results then mean nothing. */
typedef bool network_kernel(const struct median_network *);

/* The medians of lines of windows over dense values. A window is `kernel` faces, and slides by one face from each
 * result to the next. Places and steps count elements. */
struct sliding {
    const struct tc_reduction *reduction; /* gives the values' type, and how to treat NaNs */
    const char *values;                   /* with slack */
    int64_t count;
    const int64_t *face; /* the place of each of its taps, from its first */
    int64_t face_taps;
    int64_t kernel;
    int64_t step;   /* from one face to the next */
    int64_t center; /* the place of a window's own cell, from its first tap */
    int64_t lines;
    int64_t results;        /* in each line */
    const int64_t *starts;  /* of each line's first window */
    const int64_t *targets; /* of each line's first result */
    int64_t target_step;
    /* The results, as `write_percentiles` takes them. A filter has only `keys`, and gets its medians there. */
    char *keys;
    char *next;
    double *fractions;
};

/* Windows along one axis, one step apart. Steps are in bytes. */
struct byte_axis {
    int64_t results;
    int64_t kernel;
    int64_t step;
    int64_t out_step;
};

/* Asks for the middle byte of each window, or the higher of two. A window has at most INT8_MAX rows and INT16_MAX taps.
 */
struct byte_windows {
    const uint8_t *values;
    uint8_t *out;
    uint8_t sign; /* the sign bit, or 0 for unsigned bytes */
    struct byte_axis down;
    struct byte_axis across;
};

/* ---- The table ---- */

struct window_kernels {
    void (*apply_stencil)(enum tc_type, const struct stencil *); /* for TC_F32 or TC_F64 */

    void (*transform_squares)(enum winograd_transform, const struct squares *);
    /* Gives the norms of each of `count` dense rows, which must be followed by slack. */
    void (*measure_rows)(struct norms *, const float *rows, int64_t count, int64_t length);
    /* The largest shortfall among the output channels of a packed panel. It is infinite if a weight is not finite, or
     * a channel's are too large or too small to be transformed safely. */
    float (*largest_shortfall)(const char *panel, int64_t in_channels, int64_t vectors);

    /* Given an empty `spectrum`, replaces the array with its own spectrum, in an order that only this kernel knows.
     * Given that of some real weights, replaces the array with its circular correlation with them, times its length. */
    void (*transform)(const struct fourier *, struct complex_array, struct complex_array spectrum);
    struct survey (*survey)(const double *values, int64_t count); /* of at least FEWEST_SURVEYED */
    /* These two work in whole vectors. The second takes values under 2^51. */
    void (*drop_signs)(double *values, int64_t count);
    void (*round_to_whole)(double *values, int64_t count);

    /* Sets `sums` to `earlier` plus some rows. Sums are laid out as in `struct box_columns`. */
    void (*add_rows)(double *sums, const double *earlier, struct band, int64_t rows, int64_t width);
    void (*sum_down_columns)(const struct box_columns *);
    void (*sum_along_line)(const struct box_line *);

    /* The kernel for windows of so many rows, with so many taps in each; NULL if there is none for those or the type.
     */
    network_kernel *(*find_network)(enum tc_type, int64_t rows, int64_t taps);
    /* These two can jump out of the task. */
    void (*slide_ranks)(struct worker *, const struct sliding *);
    void (*count_bytes)(struct worker *, const struct byte_windows *);
};
