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

/* ---- The table ---- */

struct window_kernels {
    void (*apply_stencil)(enum tc_type, const struct stencil *); /* for TC_F32 or TC_F64 */
};
