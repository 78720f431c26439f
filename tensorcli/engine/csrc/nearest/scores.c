/* Rows are first scored as they are. Only float64 data can then be out of range, and such a row is scored again with
 * its values scaled by a power of two, which rounds nothing that matters. */
#include "scores.h"

#include <float.h>

#include "arrays/copy.h"

enum { CACHED_MATRIX_BYTES = 8 * MIB }; /* prefetching from a smaller one only slows the kernels */

struct rows dense_rows(struct worker *worker, const struct tc_array *array, int64_t first, int64_t count,
                       enum tc_type type) {
    struct axes axes;
    axes.rank = 2;
    axes.axis[0] = (struct axis){.length = count, .stride = {[FROM] = array->strides[0]}};
    axes.axis[1] = (struct axis){.length = array->shape[1], .stride = {[FROM] = array->strides[1]}};
    struct rows rows = {.type = type, .count = count, .depth = array->shape[1]};
    rows.data = densify(worker, array, first * array->strides[0], &axes, FROM, type);
    bool is_in_place = rows.data == address(array, first * array->strides[0]);
    if (is_in_place && array->shape[0] * row_bytes(&rows) > CACHED_MATRIX_BYTES) rows.ahead = count * row_bytes(&rows);
    return rows;
}

void *alloc_zeros(struct worker *worker, int64_t bytes) { return memset(arena_alloc(worker, bytes), 0, bytes); }

const int64_t *evenly_spaced(struct worker *worker, int64_t count, int64_t stride) {
    int64_t *offsets = arena_alloc(worker, count * sizeof *offsets);
    for (int64_t i = 0; i < count; i++) offsets[i] = i * stride;
    return offsets;
}

/* Gives the scores without rescaling, and returns the `squares` of `struct scoring` in a new array. */
static const double *score_as_given(struct worker *worker, enum tc_metric metric, struct query query,
                                    const struct rows *rows, const int64_t *starts, int64_t count, double *scores) {
    struct scoring scoring = {
        .metric = metric,
        .depth = rows->depth,
        .query = query.values,
        .query_squares = query.squares,
        .type = rows->type,
        .rows = rows->data,
        .starts = starts,
        .count = count,
        .ahead = rows->ahead,
        .scores = scores,
        .squares = arena_alloc(worker, count * sizeof(double)),
    };
    kernels->nearest->score(&scoring);
    return scoring.squares;
}

/* They are those of the differences from the origin. */
const double *sums_of_squares(struct worker *worker, const struct rows *rows) {
    const double *origin = alloc_zeros(worker, rows->depth * sizeof *origin);
    const int64_t *starts = evenly_spaced(worker, rows->count, row_bytes(rows));
    double *scores = arena_alloc(worker, rows->count * sizeof *scores);
    return score_as_given(worker, TC_METRIC_L2, (struct query){.values = origin}, rows, starts, rows->count, scores);
}

/* Of the values whose size is at most `limit`. */
static double largest_size(const double *values, int64_t count, double limit) {
    double largest = 0;
    for (int64_t i = 0; i < count; i++) {
        if (fabs(values[i]) > largest && fabs(values[i]) <= limit) largest = fabs(values[i]);
    }
    return largest;
}

/* Brings the largest finite value close to 1, and returns the exponent of the power of two that undoes that. */
static int rescale(double *values, int64_t count) {
    int exponent;
    frexp(largest_size(values, count, DBL_MAX), &exponent);
    exponent = clamp(exponent, DBL_MIN_EXP, -DBL_MIN_EXP);
    double scale = ldexp(1, -exponent);
    for (int64_t i = 0; i < count; i++) {
        /* No value may become zero, since that would turn its product with an infinity into NaN. */
        double scaled = values[i] * scale;
        values[i] = scaled == 0 && values[i] != 0 ? copysign(DBL_TRUE_MIN, values[i]) : scaled;
    }
    return exponent;
}

static double rescaled_score(const struct scorer *scorer, const double *query, const char *row, enum tc_type type,
                             int64_t depth) {
    struct worker *worker = scorer->worker;
    double *x = arena_alloc(worker, depth * sizeof *x);
    convert(x, TC_F64, row, type, depth, ALLOW_OVERFLOW);
    struct rows scaled_row = one_row(x, depth);
    if (scorer->metric == TC_METRIC_L2) {
        for (int64_t i = 0; i < depth; i++) x[i] -= query[i];
        int exponent = rescale(x, depth);
        return -ldexp(sqrt(sums_of_squares(worker, &scaled_row)[0]), exponent);
    }
    double *q = arena_alloc(worker, depth * sizeof *q);
    memcpy(q, query, depth * sizeof *q);
    int exponent = rescale(x, depth) + rescale(q, depth);
    struct rows scaled_query = one_row(q, depth);
    struct query scaled = {.values = q, .squares = sums_of_squares(worker, &scaled_query)[0]};
    double *score = arena_alloc(worker, sizeof *score);
    score_as_given(worker, scorer->metric, scaled, &scaled_row, &(int64_t){0}, 1, score);
    return scorer->metric == TC_METRIC_DOT ? ldexp(*score, exponent) : *score;
}

static bool needs_rescaling(enum tc_metric metric, struct query query, double score, double squares) {
    if (isnan(query.squares)) return false;
    if (metric == TC_METRIC_DOT) return !isfinite(score);
    return !is_in_range(squares) || (metric == TC_METRIC_COSINE && !is_in_range(query.squares));
}

void score_rows(const struct scorer *scorer, struct query query, const struct rows *rows, const int64_t *starts,
                int64_t count, double *scores) {
    struct worker *worker = scorer->worker;
    int mark = arena_mark(worker);
    const double *squares = score_as_given(worker, scorer->metric, query, rows, starts, count, scores);
    int row_mark = arena_mark(worker);
    for (int64_t i = 0; i < count && scorer->has_float64; i++) {
        if (!needs_rescaling(scorer->metric, query, scores[i], squares[i])) continue;
        scores[i] = rescaled_score(scorer, query.values, rows->data + starts[i], rows->type, rows->depth);
        arena_release(worker, row_mark);
    }
    arena_release(worker, mark);
}

double score_pair(const struct scorer *scorer, struct query query, const double *row, int64_t depth) {
    int mark = arena_mark(scorer->worker);
    struct rows rows = one_row(row, depth);
    double *scores = arena_alloc(scorer->worker, sizeof *scores);
    score_rows(scorer, query, &rows, &(int64_t){0}, 1, scores);
    double score = scores[0];
    arena_release(scorer->worker, mark);
    return score;
}

double highest_score(enum tc_metric metric, struct query query, int64_t depth) {
    if (isnan(query.squares)) return NAN;
    /* Finite values may have an infinite sum of squares too, and others than zeros a sum of 0. */
    double largest = is_in_range(query.squares) ? 1 : largest_size(query.values, depth, INFINITY);
    if (metric == TC_METRIC_L2) return isinf(largest) ? -INFINITY : 0;
    if (largest == 0) return 0;
    if (metric == TC_METRIC_DOT) return INFINITY;
    return isinf(largest) ? NAN : 1;
}

double summing_error(int64_t depth) {
    enum { OTHER_ROUNDINGS = 24 }; /* of a term itself, and of adding up the lanes and the halves */
    int64_t lanes = kernels->vector_bytes / sizeof(double);
    return (min_i64(ceil_div(depth, lanes), SUMMED_VECTORS) + OTHER_ROUNDINGS) * (DBL_EPSILON / 2);
}
