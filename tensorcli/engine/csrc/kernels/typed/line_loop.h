/* Pooling a line of results at a time, for any fold whose state is one lane. tile.h says what it computes. */
#pragma once

#include "fold_loops.h"

INLINE void fold_down(const struct rule *rule, const struct lines *job, const char *values, char *to, int64_t column,
                      int vectors) {
    accumulator totals[CHAINS];
    UNROLLED_FOR (int i = 0; i < vectors; i++) totals[i] = rule->start();
    for (int64_t row = 0; row < job->rows; row++) {
        struct sample sample = {.x = values + job->row_offsets[row] + column * SIZE};
        UNROLLED_FOR (int i = 0; i < vectors; i++)
            totals[i] = rule->step(totals[i], along_row(rule, sample, i * lane_count(rule)));
    }
    UNROLLED_FOR (int i = 0; i < vectors; i++)
        store(to + column * lane_size(rule) + i * VECTOR_BYTES, totals[i].field[0]);
}

/* Gives the windows that start at each lane of `vectors` vectors. */
INLINE void fold_along(const struct rule *rule, const struct lines *job, const char *folded, int vectors,
                       accumulator totals[]) {
    UNROLLED_FOR (int i = 0; i < vectors; i++) totals[i] = (accumulator){{load(folded + i * VECTOR_BYTES)}};
    for (int64_t tap = 1; tap < job->kernel; tap++) {
        folded += job->dilation * lane_size(rule);
        UNROLLED_FOR (int i = 0; i < vectors; i++)
            totals[i] = rule->combine(totals[i], (accumulator){{load(folded + i * VECTOR_BYTES)}});
    }
}

INLINE void store_results(const struct rule *rule, const struct lines *job, const char *folded, char *to, int64_t first,
                          int vectors, int stride, bool narrows) {
    accumulator totals[CHAINS];
    fold_along(rule, job, folded + first * stride * lane_size(rule), vectors * stride, totals);
    UNROLLED_FOR (int i = 0; i < vectors; i++, first += lane_count(rule)) {
        vec lanes = stride == 1 ? totals[i].field[0]
                                : even_lanes(totals[2 * i].field[0], totals[2 * i + 1].field[0], lane_size(rule));
        if (narrows) store_as_f32(to + first * 4, (f64v)lanes * job->scale);
        else store(to + first * lane_size(rule), lanes);
    }
}

INLINE void slide_along(const struct rule *rule, const struct lines *job, const char *folded, char *to, int64_t count,
                        int stride, bool narrows) {
    const int lanes = lane_count(rule), vectors = CHAINS / stride;
    int64_t first = 0;
    for (; first + vectors * lanes <= count; first += vectors * lanes)
        store_results(rule, job, folded, to, first, vectors, stride, narrows);
    for (; first < count; first += lanes)
        store_results(rule, job, folded, to, least(first, most(count - lanes, 0)), 1, stride, narrows);
}

/* Strides past 2 leave few results, which are picked out one by one. */
INLINE void finish_line(const struct rule *rule, const struct lines *job, const char *folded, char *to, bool narrows) {
    const int size = narrows ? 4 : lane_size(rule);
    if (job->stride == 2) return slide_along(rule, job, folded, to, job->results, 2, narrows);
    slide_along(rule, job, folded, job->stride == 1 ? to : job->buffers[2], (job->results - 1) * job->stride + 1, 1,
                narrows);
    for (int64_t i = 0; job->stride > 1 && i < job->results; i++)
        memcpy(to + i * size, job->buffers[2] + i * job->stride * size, size);
}

/* Each line is slid along one turn late, as a load that straddles two recent stores would stall. */
INLINE void fold_lines(const struct rule *rule, const struct lines job) {
    const int lanes = lane_count(rule), size = lane_size(rule);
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
                fold_down(rule, &job, values, folded, least(column, job.width - lanes), 1);
        }
        if (!line) continue;
        const char *folded = job.buffers[(line - 1) % 2];
        char *to = job.out + (line - 1) * job.out_stride;
        if (IS_SHORT_FLOAT(TYPE) && size == 8 && job.scale) finish_line(rule, &job, folded, to, true);
        else finish_line(rule, &job, folded, to, false);
    }
}
