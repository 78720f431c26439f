/* The `identical_squares` kernel. It compares and sums in one loop, so that the arithmetic hides in the wait for
 * memory. */
#pragma once

#include "element.h"

enum { SQUARING_CHAINS = 4 }; /* independent sums, to keep the processor busy */
/* Each step takes whole vectors of bytes, and as many vectors of float64 for each chain. */
enum { STEP_BYTES = SQUARING_CHAINS * VECTOR_BYTES, STEP_ELEMENTS = STEP_BYTES / SIZE };

struct squaring {
    f64v sums[SQUARING_CHAINS];
    vec set_bits; /* of any element */
};

/* Returns false if the bytes differ. */
INLINE bool add_if_identical(struct squaring *squaring, const char *x, const char *y) {
    vec differences = {0};
    UNROLLED_FOR (int at = 0; at < STEP_BYTES; at += VECTOR_BYTES) {
        differences |= load(x + at) ^ load(y + at);
        squaring->set_bits |= load(x + at);
    }
    UNROLLED_FOR (int at = 0; at < STEP_ELEMENTS; at += SQUARING_CHAINS * F64_LANES)
        UNROLLED_FOR (int chain = 0; chain < SQUARING_CHAINS; chain++) {
            f64v value = load_f64(x + (at + chain * F64_LANES) * SIZE);
            squaring->sums[chain] = multiply_add_f64(value, value, squaring->sums[chain]);
        }
    return !any_bit(differences);
}

static double identical_squares(const char *x, const char *y, int64_t count) {
    enum { AHEAD_BYTES = KIB };
    /* Between these, no square that matters has underflowed, and no total of such sums overflows. */
    const double LOWEST_SUM = 0x1p-800;
    const double HIGHEST_SUM = 0x1p800;
    struct squaring squaring = {0};
    int64_t bytes = count * SIZE;
    int64_t at = 0;
    for (; at + STEP_BYTES <= bytes; at += STEP_BYTES) {
        UNROLLED_FOR (int line = 0; line < STEP_BYTES; line += CACHE_LINE_BYTES) {
            fetch_ahead(x + at, line + AHEAD_BYTES);
            fetch_ahead(y + at, line + AHEAD_BYTES);
        }
        if (!add_if_identical(&squaring, x + at, y + at)) return NAN;
    }
    if (at < bytes) {
        if (memcmp(x + at, y + at, bytes - at) != 0) return NAN;
        char padded[STEP_BYTES] = {0};
        memcpy(padded, x + at, bytes - at);
        add_if_identical(&squaring, padded, padded);
    }

    double sum = 0;
    UNROLLED_FOR (int chain = 0; chain < SQUARING_CHAINS; chain++)
        UNROLLED_FOR (int lane = 0; lane < F64_LANES; lane++) sum += squaring.sums[chain][lane];
    bool has_underflowed = TYPE == TC_F64 && sum < LOWEST_SUM && any_bit(squaring.set_bits & ~SIGN_BIT);
    return sum <= HIGHEST_SUM && !has_underflowed ? sum : NAN;
}
