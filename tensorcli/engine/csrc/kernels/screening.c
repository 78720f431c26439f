/* The quick estimates by which the search for nearest rows rules most rows out, before it computes exact cosines for
 * the rest. They work in float32, or round rows to int16 for a matrix product. kernels.h says what each computes. */
#include "exports.h"
#include "vector_math.h"

INLINE float sum_of_lanes(f32v lanes) {
    UNROLLED_FOR (int distance = VECTOR_BYTES / 2; distance >= (int)sizeof(float); distance /= 2)
        lanes += (f32v)upper_bytes((vec)lanes, distance);
    return lanes[0];
}

INLINE float sum_of_squares(const any_f32 *values, int64_t count) {
    enum { CHAINS = 4 }; /* independent sums, to keep the processor busy */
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
    return squares;
}

float EXPORTED(quantize)(int16_t *restrict to, const void *restrict row, int64_t count, float length) {
    const any_f32 *values = row;
    float squares = sum_of_squares(values, count);
    float scale = squares > 0 ? length / sqrtf(squares) : 0;
    for (int64_t i = 0; i < count; i++) {
        union {
            float value;
            uint32_t bits;
        } shifted = {.value = values[i] * scale + INTEGER_SHIFT_F32};
        to[i] = (int16_t)shifted.bits;
    }
    /* The product takes values in pairs, so an odd count needs a zero after it. */
    to[count] = 0;
    return squares;
}

/* The running sums of STREAMS rows that are read side by side. */
struct row_sums {
    f32v dots[STREAMS]; /* with the query */
    f32v squares[STREAMS];
};

/* Takes the vector that starts `at` bytes into each row, except for the lanes in the mask `ignored`. */
INLINE void add_vectors(struct row_sums *sums, const char *const rows[], const char *query, int64_t at, vec ignored) {
    f32v q = (f32v)load(query + at);
    UNROLLED_FOR (int i = 0; i < STREAMS; i++) {
        f32v x = (f32v)in_register(load(rows[i] + at) & ~ignored);
        sums->dots[i] = multiply_add_f32(x, q, sums->dots[i]);
        sums->squares[i] = multiply_add_f32(x, x, sums->squares[i]);
    }
}

/* Reads one row from each quarter of the rows at a time; a quarter that runs out repeats the last row. A row's last
 * vector overlaps the one before, and leaves out the lanes that they share. */
void EXPORTED(estimate)(int32_t *estimates, float *squares, const char *rows, int64_t count, int64_t depth,
                        const char *query, float scale) {
    any_f32 *dots = (any_f32 *)estimates; /* each is replaced by its estimate at the end */
    int64_t bytes = depth * (int)sizeof(float);
    int64_t rest = bytes % VECTOR_BYTES;
    int64_t quarter = ceil_div(count, STREAMS);
    for (int64_t step = 0; step < quarter; step++) {
        struct row_sums sums = {0};
        const char *starts[STREAMS];
        UNROLLED_FOR (int i = 0; i < STREAMS; i++) starts[i] = rows + min_i64(step + i * quarter, count - 1) * bytes;
        for (int64_t at = 0; at + VECTOR_BYTES <= bytes; at += VECTOR_BYTES)
            add_vectors(&sums, starts, query, at, (vec){0});
        if (rest) add_vectors(&sums, starts, query, bytes - VECTOR_BYTES, leading_mask(VECTOR_BYTES - rest));
        UNROLLED_FOR (int i = 0; i < STREAMS; i++) {
            int64_t row = min_i64(step + i * quarter, count - 1);
            dots[row] = sum_of_lanes(sums.dots[i]);
            squares[row] = sum_of_lanes(sums.squares[i]);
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
