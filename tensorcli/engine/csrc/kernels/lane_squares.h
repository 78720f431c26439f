/* Transposing a square of float64 lanes, which is as many vectors as each has lanes. */
#pragma once

#include "simd.h"

/* Of two vectors in blocks of `width` lanes, swaps the odd blocks of the first with the even blocks of the second. */
INLINE void swap_blocks(f64v *first, f64v *second, int width) {
    vec a = (vec)*first;
    vec b = (vec)*second;
#if VECTOR_BYTES == 64
    if (width == 1) {
        *first = (f64v)SHUFFLE(a, b, 0, 8, 2, 10, 4, 12, 6, 14);
        *second = (f64v)SHUFFLE(a, b, 1, 9, 3, 11, 5, 13, 7, 15);
    } else if (width == 2) {
        *first = (f64v)SHUFFLE(a, b, 0, 1, 8, 9, 4, 5, 12, 13);
        *second = (f64v)SHUFFLE(a, b, 2, 3, 10, 11, 6, 7, 14, 15);
    } else {
        *first = (f64v)SHUFFLE(a, b, 0, 1, 2, 3, 8, 9, 10, 11);
        *second = (f64v)SHUFFLE(a, b, 4, 5, 6, 7, 12, 13, 14, 15);
    }
#elif VECTOR_BYTES == 32
    *first = (f64v)(width == 1 ? SHUFFLE(a, b, 0, 4, 2, 6) : SHUFFLE(a, b, 0, 1, 4, 5));
    *second = (f64v)(width == 1 ? SHUFFLE(a, b, 1, 5, 3, 7) : SHUFFLE(a, b, 2, 3, 6, 7));
#else
    (void)width;
    *first = (f64v)SHUFFLE(a, b, 0, 2);
    *second = (f64v)SHUFFLE(a, b, 1, 3);
#endif
}

/* Each round exchanges one bit of a lane's number with the same bit of its vector's. */
INLINE void transpose_lanes(f64v square[F64_LANES]) {
    UNROLLED_FOR (int round = 0; round < exact_log2(F64_LANES); round++) {
        const int width = 1 << round;
        UNROLLED_FOR (int i = 0; i < F64_LANES; i++)
            if (!(i & width)) swap_blocks(&square[i], &square[i + width], width);
    }
}
