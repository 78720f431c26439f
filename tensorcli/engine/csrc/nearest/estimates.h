/* Bounds on scores, from the matrix product of rows that are rounded to int16.
 *
 * Rounding costs a share of a row's length, so rows that lie close together are first moved to the origin, by taking
 * off a center c. For a cosine, rows are given a length of 1 before that. With q' = q - c and x' = x - c, each metric
 * orders a query's rows as their *merit* does:
 *
 *     metric                 merit                   score
 *     dot                    q . x'                  merit + q . c
 *     l2                     q' . x' - |x'|^2 / 2    -sqrt(|q'|^2 - 2 merit)
 *     cosine, with a center  the same                merit + 1 - |q'|^2 / 2
 *     cosine, without        q . x                   merit
 *
 * So a merit is a product, plus for some metrics a *bias* of the row. The center affects only the time.
 *
 * Any function here that takes a worker or a frame uses the arena, and so can jump out of the task. */
#pragma once

#include "scores.h"

enum {
    MAX_ESTIMATED_DEPTH = 1 << 20,
    MAX_BATCH_ROWS = 40 * PRODUCT_ROWS,
};

/* Where one task's rows are measured from. */
struct frame {
    struct worker *worker;
    enum tc_metric metric;
    int64_t depth;
    bool is_centered;
    const double *center; /* zeros unless `is_centered` */
    double center_length;
};

/* With `product` for that of a rounded row and a rounded query, the row's merit lies between
 *
 *     (product - margin) * row scale * query scale + low bias    and
 *     (product + margin) * row scale * query scale + high bias
 *
 * A row that float32 cannot hold has infinite biases, and one whose scores are all NaN has the lowest merit. */
struct rounded_rows {
    char *values;  /* of each row, as pairs of int16 */
    int64_t pitch; /* from one row to the next, in bytes */
    float scales[MAX_BATCH_ROWS];
    float low_biases[MAX_BATCH_ROWS];
    float high_biases[MAX_BATCH_ROWS];
};

/* How one query's merits relate to its exact scores. */
struct query_terms {
    float scale;
    double offset; /* the most that the query's own terms add to a merit, to give a score or minus half its square */
    double slack;  /* how far the rounding of an exact score can move it, as a merit; infinite if nothing is known */
};

/* Chooses a center from a sample of `count` rows of the corpus. */
struct frame choose_frame(struct worker *, enum tc_metric, const struct tc_array *corpus, int64_t first, int64_t count);
int32_t product_margin(int64_t depth);

/* Makes room for `count` rows, which is at most MAX_BATCH_ROWS. */
void alloc_rounded_rows(const struct frame *, int64_t count, struct rounded_rows *);
void round_rows(const struct frame *, const struct rows *, struct rounded_rows *);
/* Leaves the query's values in the first of the rounded rows. */
struct query_terms round_query(const struct frame *, struct query, struct rounded_rows *);

/* A row whose merit is below this has a lower score than that given. */
float threshold_for_score(enum tc_metric, const struct query_terms *, double score);
/* A row whose merit is below this has a lower score than any row of the merit given. */
float threshold_for_merit(const struct query_terms *, float merit);
