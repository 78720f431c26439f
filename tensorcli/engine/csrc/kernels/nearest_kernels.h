/* The kernels of the search for nearest rows, which are reached through `kernels->nearest`. */
#pragma once

#include "kernels.h"
#include "nearest/nearest_api.h"

/* ---- Exact scores ---- */

enum { SUMMED_VECTORS = 128 }; /* longer rows are summed in halves, so that the error hardly grows with their length */

/* Rows to score against one query, in float64. A row's score depends on its values alone, not on its place or type. */
struct scoring {
    enum tc_metric metric;
    int64_t depth;
    const double *query;
    double query_squares;  /* its sum of squares; only a cosine needs that */
    enum tc_type type;     /* of the rows: TC_F32 or TC_F64 */
    const char *rows;      /* each is dense */
    const int64_t *starts; /* of each row in `rows`, in bytes */
    int64_t count;
    int64_t ahead; /* the memory this many bytes past each row is prefetched */
    /* The results, with slack. A higher score is better, so that of TC_METRIC_L2 is the distance negated. */
    double *scores;
    double *squares; /* the sum of squares of each row for a cosine, and of its differences for a distance */
};

/* ---- Estimates ---- */

enum { ROUNDED_LENGTH = 32000 }; /* it leaves room for rounding in int16, and for the sums of products in int32 */

/* A row is taken to be at least this long, so that nothing that is computed from its length underflows. */
#define SHORTEST_LENGTH 0x1p-40f

/* Dense float32 rows, each of which is scaled from its length to ROUNDED_LENGTH and rounded to int16. */
struct rounding {
    const void *rows;
    int64_t count;
    int64_t depth;
    int64_t ahead;  /* as in `struct scoring` */
    char *to;       /* each row is padded with zeros to whole vectors */
    int64_t pitch;  /* from one of those to the next, in bytes */
    float *squares; /* gets each row's sum of squares */
    float *lengths; /* gets the root of that, or SHORTEST_LENGTH if that is more */
};

/* A batch of rows and a panel of queries. A row reaches a query's threshold if
 *
 *     sums[row][lane] * row_scales[row] * query_scales[lane] + row_biases[row] >= thresholds[lane] */
struct estimates {
    const int32_t *sums;
    int64_t rows;
    int vectors; /* the width of the panel */
    const float *row_scales;
    const float *row_biases;
    const float *query_scales;
    const float *thresholds;
};

/* A row that reaches some thresholds. */
struct hit {
    int64_t row;
    uint64_t lanes; /* a bit for each of those */
};

/* ---- The table ---- */

struct nearest_kernels {
    void (*score)(const struct scoring *);
    /* row * scale - center, computed in float64 from a row of TC_F32 or TC_F64. */
    void (*shift)(float *to, const void *row, enum tc_type, int64_t depth, double scale, const double *center);
    void (*quantize)(const struct rounding *);
    /* Returns the number of hits. There must be room for one in each row. */
    int64_t (*find_hits)(struct hit *, const struct estimates *);
    /* A value that at least `k` of the values reach, and not many more unless they are equal. None may be NaN. It
     * overwrites the values and their slack. */
    float (*kth_highest)(float *values, int64_t count, int64_t k);
};
