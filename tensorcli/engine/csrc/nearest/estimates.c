/* Chooses a frame, rounds rows in it, and accounts for every error on the way from a product to an exact score. */
#include "estimates.h"

#include <float.h>

/* Up to this sum of squares, no bound on a merit overflows float32. */
#define MAX_SQUARES 0x1p120f

/* ---- The frame ---- */

enum { SAMPLED_ROWS = 9 };

/* What gives a row a length of 1; 0 if it is too short or too long to tell. */
static double normalizer(double squares) { return is_in_range(squares) ? 1 / sqrt(squares) : 0; }

static double median_of_three(double a, double b, double c) {
    double low = a < b ? a : b;
    double high = a < b ? b : a;
    double middle = c < high ? c : high;
    return middle > low ? middle : low;
}

/* Rows from all over the range, in float64. For a cosine they get a length of 1. */
static struct rows sample_rows(const struct frame *frame, const struct tc_array *corpus, int64_t first, int64_t count) {
    struct rows sample = {.type = TC_F64, .count = SAMPLED_ROWS, .depth = frame->depth};
    double *values = arena_alloc(frame->worker, SAMPLED_ROWS * row_bytes(&sample));
    sample.data = (const char *)values;
    int mark = arena_mark(frame->worker);
    for (int64_t i = 0; i < SAMPLED_ROWS; i++) {
        struct rows row =
            dense_rows(frame->worker, corpus, first + (2 * i + 1) * count / (2 * SAMPLED_ROWS), 1, TC_F64);
        double scale = frame->metric == TC_METRIC_COSINE ? normalizer(sums_of_squares(frame->worker, &row)[0]) : 1;
        double *copy = memcpy(values + i * frame->depth, row.data, row_bytes(&row));
        for (int64_t at = 0; at < frame->depth; at++) copy[at] *= scale;
        arena_release(frame->worker, mark);
    }
    return sample;
}

/* In each column, the median of three medians of three. Unlike a mean, that is not led astray by a few rows. */
static void find_center(double *restrict center, const struct rows *sample) {
    int64_t depth = sample->depth;
    for (int64_t at = 0; at < depth; at++) {
        const double *column = (const double *)sample->data + at;
        double first = median_of_three(column[0], column[3 * depth], column[6 * depth]);
        double second = median_of_three(column[depth], column[4 * depth], column[7 * depth]);
        double third = median_of_three(column[2 * depth], column[5 * depth], column[8 * depth]);
        center[at] = median_of_three(first, second, third);
    }
}

/* A center costs a pass over the rows, so it is used only if it makes most of them several times as short. */
struct frame choose_frame(struct worker *worker, enum tc_metric metric, const struct tc_array *corpus, int64_t first,
                          int64_t count) {
    enum { SHORTENING = 3 };
    struct frame frame = {.worker = worker, .metric = metric, .depth = corpus->shape[1]};
    double *center = arena_alloc(worker, frame.depth * sizeof *center);
    frame.center = center;
    int mark = arena_mark(worker);
    struct rows sample = sample_rows(&frame, corpus, first, count);
    find_center(center, &sample);

    struct rows as_row = one_row(center, frame.depth);
    struct query as_query = {.values = center, .squares = sums_of_squares(worker, &as_row)[0]};
    struct scorer scorer = {.worker = worker, .metric = TC_METRIC_L2};
    int close_rows = 0;
    for (int64_t i = 0; i < SAMPLED_ROWS; i++) {
        double distance = -score_pair(&scorer, as_query, (const double *)sample.data + i * frame.depth, frame.depth);
        close_rows += SHORTENING * distance < sqrt(as_query.squares) ? 1 : 0;
    }
    frame.is_centered = 2 * close_rows > SAMPLED_ROWS && is_in_range(as_query.squares);
    if (frame.is_centered) frame.center_length = sqrt(as_query.squares);
    else memset(center, 0, frame.depth * sizeof *center);
    arena_release(worker, mark);
    return frame;
}

/* ---- Rounding ---- */

/* Rounding moves each value by at most 1/2, and so a scaled row by at most sqrt(depth) / 2. Rounding both rows
 * therefore changes their product by about ROUNDED_LENGTH * sqrt(depth) at most. The other terms allow for float32's
 * errors, and for those of an exact score that grow with the row's length. */
int32_t product_margin(int64_t depth) {
    enum { ALLOWANCE_PER_VALUE = 20, FIXED_ALLOWANCE = 4096 };
    return ROUNDED_LENGTH * sqrt(depth) + ALLOWANCE_PER_VALUE * depth + FIXED_ALLOWANCE;
}

/* The most that a bias is off by, as a share of the squared length. `quantize` keeps at least 16 running sums. */
static float bias_error(int64_t depth) {
    enum { VALUES_PER_ROUNDING = 16, OTHER_ROUNDINGS = 32 };
    return (depth / VALUES_PER_ROUNDING + OTHER_ROUNDINGS) * (FLT_EPSILON / 2);
}

void alloc_rounded_rows(const struct frame *frame, int64_t count, struct rounded_rows *rounded) {
    /* Rows lie an odd number of cache lines apart, so that they do not compete for the same places in the cache. */
    int64_t cache_lines = ceil_div(frame->depth * sizeof(int16_t), WIDEST_VECTOR);
    rounded->pitch = (cache_lines | 1) * WIDEST_VECTOR;
    rounded->values = arena_alloc(frame->worker, count * rounded->pitch);
}

/* The rows in float32, as the frame sees them. They are normalized only if their `own_squares` are given. */
static const void *shifted_rows(const struct frame *frame, const struct rows *rows, const double *own_squares) {
    if (!frame->is_centered && rows->type == TC_F32) return rows->data;
    float *shifted = arena_alloc(frame->worker, rows->count * rows->depth * sizeof *shifted);
    for (int64_t step = 0; step < rows->count; step++) {
        int64_t row = in_streams(step, rows->count);
        double scale = own_squares ? normalizer(own_squares[row]) : 1;
        const char *values = rows->data + row * row_bytes(rows);
        kernels->nearest->shift(shifted + row * rows->depth, values, rows->type, rows->depth, scale, frame->center);
    }
    return shifted;
}

static bool is_zero_row(const struct rows *rows, int64_t row) {
    const char *bytes = rows->data + row * row_bytes(rows);
    char bits = 0;
    for (int64_t i = 0; i < row_bytes(rows); i++) bits |= bytes[i];
    return bits == 0;
}

static void set_terms(const struct frame *frame, const float *lengths, int64_t count, struct rounded_rows *rounded) {
    bool is_plain_cosine = frame->metric == TC_METRIC_COSINE && !frame->is_centered;
    bool has_bias = frame->metric != TC_METRIC_DOT && !is_plain_cosine;
    float low_share = has_bias ? -0.5f - bias_error(frame->depth) : 0;
    float high_share = has_bias ? -0.5f + bias_error(frame->depth) : 0;
    for (int64_t row = 0; row < count; row++) {
        float length = lengths[row];
        rounded->scales[row] = (is_plain_cosine ? 1 : length) * (1.0f / ROUNDED_LENGTH);
        /* A row of SHORTEST_LENGTH may really be shorter, and so may have any bias up to 0. */
        rounded->low_biases[row] = low_share * length * length;
        rounded->high_biases[row] = length > SHORTEST_LENGTH ? high_share * length * length : 0;
    }
}

static void set_unbounded(struct rounded_rows *rounded, int64_t row, float high_bias) {
    rounded->scales[row] = 0;
    rounded->low_biases[row] = -INFINITY;
    rounded->high_biases[row] = high_bias;
}

/* For a row that could not be given a length of 1. A row of zeros has a cosine of 0, where its distance of 1 from every
 * query would stand for 1/2. */
static void set_unnormalized(const struct frame *frame, const struct rows *rows, int64_t row,
                             struct rounded_rows *rounded) {
    if (!is_zero_row(rows, row)) {
        set_unbounded(rounded, row, INFINITY);
    } else if (frame->is_centered) {
        rounded->low_biases[row] -= 0.5f;
        rounded->high_biases[row] -= 0.5f;
    }
}

void round_rows(const struct frame *frame, const struct rows *rows, struct rounded_rows *rounded) {
    int mark = arena_mark(frame->worker);
    bool is_cosine = frame->metric == TC_METRIC_COSINE;
    const double *own_squares = is_cosine && frame->is_centered ? sums_of_squares(frame->worker, rows) : NULL;
    const void *shifted = shifted_rows(frame, rows, own_squares);
    float squares[MAX_BATCH_ROWS];
    float lengths[MAX_BATCH_ROWS];
    kernels->nearest->quantize(&(struct rounding){
        .rows = shifted,
        .count = rows->count,
        .depth = rows->depth,
        .ahead = shifted == rows->data ? rows->ahead : 0,
        .to = rounded->values,
        .pitch = rounded->pitch,
        .squares = squares,
        .lengths = lengths,
    });
    set_terms(frame, lengths, rows->count, rounded);
    for (int64_t row = 0; row < rows->count; row++) {
        if (isnan(squares[row])) {
            set_unbounded(rounded, row, -INFINITY);
        } else if (squares[row] > MAX_SQUARES) {
            set_unbounded(rounded, row, INFINITY);
        } else if (is_cosine) {
            bool is_normalized = own_squares ? is_in_range(own_squares[row]) : lengths[row] > SHORTEST_LENGTH;
            if (!is_normalized) set_unnormalized(frame, rows, row, rounded);
        }
    }
    arena_release(frame->worker, mark);
}

struct query_terms round_query(const struct frame *frame, struct query query, struct rounded_rows *rounded) {
    int mark = arena_mark(frame->worker);
    struct frame own_frame = *frame;
    if (frame->metric == TC_METRIC_DOT && frame->is_centered) {
        own_frame.is_centered = false;
        own_frame.center = alloc_zeros(frame->worker, frame->depth * sizeof(double));
    }
    struct rows row = one_row(query.values, frame->depth);
    round_rows(&own_frame, &row, rounded);
    arena_release(frame->worker, mark);
    if (rounded->scales[0] == 0) return (struct query_terms){.slack = INFINITY};

    /* An exact score's error has a part that grows with the row, which the margin and the biases cover, and a part that
     * depends on the query alone. The factors leave room for the roundings in a threshold. */
    struct query_terms terms = {.scale = rounded->scales[0], .offset = rounded->high_biases[0]};
    double error = summing_error(frame->depth);
    double length = (double)terms.scale * ROUNDED_LENGTH;
    if (frame->metric == TC_METRIC_DOT) {
        struct scorer scorer = {.worker = frame->worker, .metric = TC_METRIC_DOT};
        terms.offset = score_pair(&scorer, query, frame->center, frame->depth);
        terms.slack = 3 * error * length * frame->center_length;
    } else if (frame->metric == TC_METRIC_L2) {
        terms.slack = 2 * error * length * length;
    } else if (frame->is_centered) {
        terms.offset += 1;
        terms.slack = 2 * error * (1 + length * length);
    }
    return terms;
}

/* ---- Thresholds ---- */

/* A float32 that is surely no higher, even if the value was itself rounded. */
static float lowered(double value) {
    if (isnan(value)) return -INFINITY;
    return value * (value > 0 ? 1 - 2 * FLT_EPSILON : 1 + 2 * FLT_EPSILON) - FLT_MIN;
}

float threshold_for_score(enum tc_metric metric, const struct query_terms *terms, double score) {
    double merit = (metric == TC_METRIC_L2 ? -score * score / 2 : score) - terms->offset;
    return lowered(merit - terms->slack);
}

/* The slack counts twice: one row's score may be rounded down, and the other's up. */
float threshold_for_merit(const struct query_terms *terms, float merit) { return lowered(merit - 2 * terms->slack); }
