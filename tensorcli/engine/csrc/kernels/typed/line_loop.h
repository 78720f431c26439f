/* The `lines` kernel, which pools one line of results at a time (see `struct lines`). It first folds down the rows that
 * the line's windows cover, into a buffer with one accumulator for each column. It then slides along that buffer and
 * combines the columns of each window. */
#pragma once

#include "rule.h"

/* Two of the job's buffers hold alternate lines, and the one after them is spare. */
enum { LINE_BUFFERS = 2, SPARE_BUFFER = 2 };

/* A float64 sum of squares below this may have lost digits to underflow. */
#define SMALLEST_TRUSTED_SQUARES 0x1p-800

INLINE struct lanes buffer_at(const struct lines *job, const char *at) {
    return (struct lanes){.field = {(char *)at, (char *)at + job->field_pitch}};
}

/* ---- Down the rows ---- */

/* Folds `vectors` vectors of columns, from `column` on, into the buffer `to`. */
INLINE void fold_down(const struct rule *rule, const struct lines *job, const char *values, char *to, int64_t column,
                      int vectors) {
    vec_accumulator totals[CHAINS];
    struct lanes buffer = buffer_at(job, to + column * lane_size(rule));
    /* The first step of a compensated sum has no rounding error to find, so a plain load can replace it.
     * Adding zero turns -0 into 0, as the step would. */
    bool loads_first = TYPE == TC_F64 && rule->shape.fields == 2 && job->rows;
    UNROLLED_FOR (int i = 0; i < vectors; i++) totals[i] = rule->start();
    if (loads_first)
        UNROLLED_FOR (int i = 0; i < vectors; i++)
            totals[i].field[0] = (vec)(load_f64(values + job->row_offsets[0] + column * SIZE + i * VECTOR_BYTES) + 0.0);
    for (int64_t row = loads_first ? 1 : 0; row < job->rows; row++) {
        struct sample sample = {.x = values + job->row_offsets[row] + column * SIZE};
        UNROLLED_FOR (int i = 0; i < vectors; i++)
            totals[i] = rule->step(totals[i], along_row(rule, sample, i * lane_count(rule)));
    }
    UNROLLED_FOR (int i = 0; i < vectors; i++) store_vec_accumulator(rule, &buffer, i * VECTOR_BYTES, totals[i]);
}

/* Folds all the columns of one line into its buffer. The last vector may overlap the one before. */
INLINE void fold_line_down(const struct rule *rule, const struct lines *job, int64_t line) {
    const int lanes = lane_count(rule);
    const char *values = job->values + line * job->line_stride;
    char *folded = job->buffers[line % LINE_BUFFERS] + job->lead * lane_size(rule);
    int64_t column = 0;
    int64_t ahead = job->prefetch_offset;
    for (; column + CHAINS * lanes <= job->width; column += CHAINS * lanes) {
        /* These go through memory in order, not row by row, since only that starts the hardware's own prefetcher. */
        for (int64_t row = 0; row < job->prefetched_rows; row++) {
            prefetch(rule, (struct sample){.x = values}, ahead);
            ahead += CHAINS * lanes * SIZE;
        }
        fold_down(rule, job, values, folded, column, CHAINS);
    }
    for (; column < job->width; column += lanes)
        fold_down(rule, job, values, folded, min_i64(column, job->width - lanes), 1);
}

/* ---- Along the buffer ---- */

/* Combines the window that starts at each lane of `vectors` vectors of the buffer. */
INLINE void fold_along(const struct rule *rule, const struct lines *job, const char *folded, int vectors,
                       vec_accumulator totals[]) {
    struct lanes buffer = buffer_at(job, folded);
    UNROLLED_FOR (int i = 0; i < vectors; i++) totals[i] = load_vec_accumulator(rule, &buffer, i * VECTOR_BYTES);
    for (int64_t tap = 1; tap < job->kernel; tap++) {
        folded += job->dilation * lane_size(rule);
        buffer = buffer_at(job, folded);
        UNROLLED_FOR (int i = 0; i < vectors; i++)
            totals[i] = rule->combine(totals[i], load_vec_accumulator(rule, &buffer, i * VECTOR_BYTES));
    }
}

struct line_output {
    char *to;
    bool finalizes;    /* it takes the op's results, not accumulators */
    vec *out_of_range; /* if it finalizes: gains a set bit when float64's range was not enough for a result */
};

/* Finalizes a vector of float sums, or sums of squares, and stores them as the results from number `first` on. */
INLINE void store_finalized(const struct rule *rule, const struct lines *job, struct line_output out, int64_t first,
                            vec_accumulator total) {
    f64v value = rule->shape.fields == 2 ? (f64v)total.field[0] + (f64v)total.field[1] : (f64v)total.field[0];
    if (TYPE == TC_F64) {
        /* A finite value less itself is 0, which has no bit set; any other gives NaN. */
        vec not_finite = (vec)(value - value);
        bool is_squares = rule->shape.fields == 1;
        *out.out_of_range |= not_finite | (is_squares ? (vec)(value < SMALLEST_TRUSTED_SQUARES) : (vec){0});
    }
    if (job->op == TC_L2) value = square_root(value);
    if (job->op == TC_MEAN) {
        /* For a float32 result these are the sizes' reciprocals. */
        f64v sizes = lanes_at(job->sizes, first) * job->row_size;
        value = TYPE == TC_F64 ? value / sizes : value * sizes;
    }
    if (TYPE == TC_F64) set_lanes(out.to, first, value);
    else store_as_f32(out.to + first * 4, value);
}

/* Gives `vectors` vectors of results, from number `first` on. The stride is 1 or 2; for 2, the windows at every start
 * are combined and every other one is kept. */
INLINE void store_results(const struct rule *rule, const struct lines *job, const char *folded, struct line_output out,
                          int64_t first, int vectors, int stride) {
    vec_accumulator totals[CHAINS];
    fold_along(rule, job, folded + first * stride * lane_size(rule), vectors * stride, totals);
    UNROLLED_FOR (int i = 0; i < vectors; i++) {
        vec_accumulator total = totals[i * stride];
        if (stride == 2)
            UNROLLED_FOR (int f = 0; f < rule->shape.fields; f++)
                total.field[f] = even_lanes(total.field[f], totals[2 * i + 1].field[f], lane_size(rule));
        if (out.finalizes) store_finalized(rule, job, out, first, total);
        else store(out.to + first * lane_size(rule), total.field[0]);
        first += lane_count(rule);
    }
}

/* Gives `count` results at a stride of 1 or 2. The last vector may overlap the one before. */
INLINE void slide_along(const struct rule *rule, const struct lines *job, const char *folded, struct line_output out,
                        int64_t count, int stride) {
    const int lanes = lane_count(rule);
    const int vectors = CHAINS / stride;
    int64_t first = 0;
    for (; first + vectors * lanes <= count; first += vectors * lanes)
        store_results(rule, job, folded, out, first, vectors, stride);
    for (; first < count; first += lanes)
        store_results(rule, job, folded, out, min_i64(first, max_i64(count - lanes, 0)), 1, stride);
}

/* Gives a line's results at any stride. Past 2, the windows at every start go into the spare buffer, and the few that
 * are wanted are copied from there. */
INLINE void write_line(const struct rule *rule, const struct lines *job, const char *folded, struct line_output out) {
    const int size = out.finalizes && TYPE != TC_F64 ? 4 : lane_size(rule);
    if (job->stride == 2) {
        slide_along(rule, job, folded, out, job->results, 2);
        return;
    }
    char *to = out.to;
    if (job->stride > 1) out.to = job->buffers[SPARE_BUFFER];
    slide_along(rule, job, folded, out, (job->results - 1) * job->stride + 1, 1);
    if (job->stride == 1) return;
    UNROLLED_BY_4_FOR (int64_t i = 0; i < job->results; i++)
        memcpy(to + i * size, out.to + i * job->stride * size, size);
}

/* ---- The kernel ---- */

/* Returns false if float64's range was not enough. A line is slid along only after the next has been folded down,
 * because a load that straddles two recent stores would stall. */
INLINE bool fold_lines(const struct rule *rule, const struct lines job) {
    vec out_of_range = {0};
    for (int64_t line = 0; line <= job.count; line++) {
        if (line < job.count) fold_line_down(rule, &job, line);
        if (line == 0) continue;
        const char *folded = job.buffers[(line - 1) % LINE_BUFFERS];
        char *to = job.out + (line - 1) * job.out_stride;
        if (FLOATING && rule->shape.type == TC_F64 && job.finalizes) {
            write_line(rule, &job, folded,
                       (struct line_output){.to = to, .finalizes = true, .out_of_range = &out_of_range});
        } else if (rule->shape.fields == 1) {
            /* Sums that have two fields are only ever asked for finalized. */
            write_line(rule, &job, folded, (struct line_output){.to = to});
        }
    }
    return !any_bit(out_of_range);
}
