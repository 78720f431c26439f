/* Pooling a line of results at a time. piece.h says what it computes. */
#pragma once

#include "rule.h"

INLINE struct lanes buffer_at(const struct lines *job, const char *at) {
    return (struct lanes){{(char *)at, (char *)at + job->field_pitch}};
}

INLINE void fold_down(const struct rule *rule, const struct lines *job, const char *values, char *to, int64_t column,
                      int vectors) {
    vec_accumulator totals[CHAINS];
    struct lanes buffer = buffer_at(job, to + column * lane_size(rule));
    /* A compensated sum's first step has no error to find. */
    bool loads_first = TYPE == TC_F64 && rule->shape.fields == 2 && job->rows;
    UNROLLED_FOR (int i = 0; i < vectors; i++) totals[i] = rule->start();
    if (loads_first)
        UNROLLED_FOR (int i = 0; i < vectors; i++)
            totals[i].field[0] = (vec)(load_f64(values + job->row_offsets[0] + column * SIZE + i * VECTOR_BYTES) + 0.0);
    for (int64_t row = loads_first; row < job->rows; row++) {
        struct sample sample = {.x = values + job->row_offsets[row] + column * SIZE};
        UNROLLED_FOR (int i = 0; i < vectors; i++)
            totals[i] = rule->step(totals[i], along_row(rule, sample, i * lane_count(rule)));
    }
    UNROLLED_FOR (int i = 0; i < vectors; i++) store_vec_accumulator(rule, &buffer, i * VECTOR_BYTES, totals[i]);
}

/* Gives the windows that start at each lane of `vectors` vectors. */
INLINE void fold_along(const struct rule *rule, const struct lines *job, const char *folded, int vectors,
                       vec_accumulator totals[]) {
    struct lanes buffer = buffer_at(job, folded);
    UNROLLED_FOR (int i = 0; i < vectors; i++) totals[i] = load_vec_accumulator(rule, &buffer, i * VECTOR_BYTES);
    for (int64_t tap = 1; tap < job->kernel; tap++) {
        buffer = buffer_at(job, folded += job->dilation * lane_size(rule));
        UNROLLED_FOR (int i = 0; i < vectors; i++)
            totals[i] = rule->combine(totals[i], load_vec_accumulator(rule, &buffer, i * VECTOR_BYTES));
    }
}

/* Where a line's results go, and the lanes in which one of them could not be trusted. */
struct line_output {
    char *to;
    bool finalizes;
    vec *out_of_range;
};

INLINE void store_finalized(const struct rule *rule, const struct lines *job, struct line_output out, int64_t first,
                            vec_accumulator total) {
    f64v value = rule->shape.fields == 2 ? (f64v)total.field[0] + (f64v)total.field[1] : (f64v)total.field[0];
    /* Only a finite value less itself has no bit set. Squares may also have underflowed. */
    if (TYPE == TC_F64)
        *out.out_of_range |= (vec)(value - value) | (rule->shape.fields == 1 ? (vec)(value < 0x1p-800) : (vec){0});
    if (job->op == TC_L2) value = square_root(value);
    if (job->op == TC_MEAN) {
        f64v sizes = lanes_at(job->sizes, first) * job->row_size;
        value = TYPE == TC_F64 ? value / sizes : value * sizes;
    }
    if (TYPE == TC_F64) set_lanes(out.to, first, value);
    else store_as_f32(out.to + first * 4, value);
}

INLINE void store_results(const struct rule *rule, const struct lines *job, const char *folded, struct line_output out,
                          int64_t first, int vectors, int stride) {
    vec_accumulator totals[CHAINS];
    fold_along(rule, job, folded + first * stride * lane_size(rule), vectors * stride, totals);
    UNROLLED_FOR (int i = 0; i < vectors; i++, first += lane_count(rule)) {
        vec_accumulator total = totals[i * stride];
        UNROLLED_FOR (int f = 0; f < rule->shape.fields * (stride - 1); f++)
            total.field[f] = even_lanes(total.field[f], totals[2 * i + 1].field[f], lane_size(rule));
        if (out.finalizes) store_finalized(rule, job, out, first, total);
        else store(out.to + first * lane_size(rule), total.field[0]);
    }
}

INLINE void slide_along(const struct rule *rule, const struct lines *job, const char *folded, struct line_output out,
                        int64_t count, int stride) {
    const int lanes = lane_count(rule), vectors = CHAINS / stride;
    int64_t first = 0;
    for (; first + vectors * lanes <= count; first += vectors * lanes)
        store_results(rule, job, folded, out, first, vectors, stride);
    for (; first < count; first += lanes)
        store_results(rule, job, folded, out, min_i64(first, max_i64(count - lanes, 0)), 1, stride);
}

/* Strides past 2 leave few results, which are picked out one by one. */
INLINE void finalize_line(const struct rule *rule, const struct lines *job, const char *folded,
                          struct line_output out) {
    const int size = out.finalizes && TYPE != TC_F64 ? 4 : lane_size(rule);
    if (job->stride == 2) return slide_along(rule, job, folded, out, job->results, 2);
    char *to = out.to;
    if (job->stride > 1) out.to = job->buffers[2];
    slide_along(rule, job, folded, out, (job->results - 1) * job->stride + 1, 1);
    for (int64_t i = 0; job->stride > 1 && i < job->results; i++)
        memcpy(to + i * size, job->buffers[2] + i * job->stride * size, size);
}

/* Each line is slid along one turn late, as a load that straddles two recent stores would stall. */
INLINE bool fold_lines(const struct rule *rule, const struct lines job) {
    const int lanes = lane_count(rule), size = lane_size(rule);
    vec out_of_range = {0};
    for (int64_t line = 0; line <= job.count; line++) {
        if (line < job.count) {
            const char *values = job.values + line * job.line_stride;
            char *folded = job.buffers[line % 2] + job.lead * size;
            int64_t column = 0;
            /* Only prefetches that go straight through memory set the hardware's own going. */
            for (int64_t ahead = job.prefetch_offset; column + CHAINS * lanes <= job.width; column += CHAINS * lanes) {
                for (int64_t row = 0; row < job.prefetched_rows; row++, ahead += CHAINS * lanes * SIZE)
                    prefetch(rule, (struct sample){.x = values}, ahead);
                fold_down(rule, &job, values, folded, column, CHAINS);
            }
            for (; column < job.width; column += lanes)
                fold_down(rule, &job, values, folded, min_i64(column, job.width - lanes), 1);
        }
        if (!line) continue;
        const char *folded = job.buffers[(line - 1) % 2];
        char *to = job.out + (line - 1) * job.out_stride;
        if (FLOATING && rule->shape.type == TC_F64 && job.finalizes)
            finalize_line(rule, &job, folded, (struct line_output){to, true, &out_of_range});
        else if (rule->shape.fields == 1) finalize_line(rule, &job, folded, (struct line_output){.to = to});
    }
    return !any_bit(out_of_range);
}
