/* The quick estimates by which the nearest-row search rules rows out. kernels.h says what each computes. */
#include "exports.h"

INLINE float sum_of_lanes(f32v lanes) {
    UNROLLED_FOR (int distance = VECTOR_BYTES / 2; distance >= 4; distance /= 2)
        lanes += (f32v)upper_bytes((vec)lanes, distance);
    return lanes[0];
}

float EXPORTED(quantize)(int16_t *restrict to, const void *restrict row, int64_t count, float length) {
    enum { CHAINS = 4 };
    const any_f32 *values = row;
    f32v chains[CHAINS] = {0};
    int64_t i = 0;
    for (; i + CHAINS * F32_LANES <= count; i += CHAINS * F32_LANES)
        UNROLLED_FOR (int chain = 0; chain < CHAINS; chain++) {
            f32v x = (f32v)load(values + i + chain * F32_LANES);
            chains[chain] = multiply_add_f32(x, x, chains[chain]);
        }
    f32v lanes = (chains[0] + chains[1]) + (chains[2] + chains[3]);
    for (; i + F32_LANES <= count; i += F32_LANES)
        lanes = multiply_add_f32((f32v)load(values + i), (f32v)load(values + i), lanes);
    float squares = sum_of_lanes(lanes);
    for (; i < count; i++) squares += values[i] * values[i];

    /* Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits. */
    float scale = squares > 0 ? length / sqrtf(squares) : 0;
    for (i = 0; i < count; i++) {
        union {
            float value;
            uint32_t bits;
        } shifted = {values[i] * scale + 0x1.8p23f};
        to[i] = (int16_t)shifted.bits;
    }
    to[count] = 0;
    return squares;
}

struct row_sums {
    f32v dots[STREAMS], squares[STREAMS];
};

INLINE void add_vectors(struct row_sums *sums, const char *const rows[], const char *query, int64_t at, vec ignored) {
    f32v q = (f32v)load(query + at);
    UNROLLED_FOR (int i = 0; i < STREAMS; i++) {
        f32v x = (f32v)in_register(load(rows[i] + at) & ~ignored);
        sums->dots[i] = multiply_add_f32(x, q, sums->dots[i]);
        sums->squares[i] = multiply_add_f32(x, x, sums->squares[i]);
    }
}

/* The last vector of a row overlaps the one before. */
void EXPORTED(estimate)(int32_t *estimates, float *squares, const char *rows, int64_t count, int64_t depth,
                        const char *query, float scale) {
    any_f32 *dots = (any_f32 *)estimates;
    int64_t bytes = 4 * depth, rest = bytes % VECTOR_BYTES, quarter = ceil_div(count, STREAMS);
    for (int64_t step = 0; step < quarter; step++) {
        struct row_sums sums = {0};
        const char *starts[STREAMS];
        UNROLLED_FOR (int i = 0; i < STREAMS; i++) starts[i] = rows + min_i64(step + i * quarter, count - 1) * bytes;
        for (int64_t at = 0; at + VECTOR_BYTES <= bytes; at += VECTOR_BYTES)
            add_vectors(&sums, starts, query, at, (vec){0});
        if (rest) add_vectors(&sums, starts, query, bytes - VECTOR_BYTES, leading_mask(VECTOR_BYTES - rest));
        UNROLLED_FOR (int i = 0; i < STREAMS; i++) {
            int64_t row = min_i64(step + i * quarter, count - 1);
            dots[row] = sum_of_lanes(sums.dots[i]), squares[row] = sum_of_lanes(sums.squares[i]);
        }
    }
    INDEPENDENT_FOR (int64_t row = 0; row < count; row++) {
        float estimate = dots[row] / sqrtf(squares[row]) * scale;
        estimates[row] = (int32_t)(is_trusted(squares[row]) ? estimate : 0);
    }
}

int64_t EXPORTED(find_reaching)(const int32_t *rows, int64_t count, const int32_t *thresholds, int vectors) {
    for (int64_t row = 0; row < count; row++) {
        i32v reached = {0};
        for (int v = 0; v < vectors; v++)
            reached |= (i32v)load(rows + (row * vectors + v) * F32_LANES) >= (i32v)load(thresholds + v * F32_LANES);
        if (any_bit((vec)reached)) return row;
    }
    return count;
}
