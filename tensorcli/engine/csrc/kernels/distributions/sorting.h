/* Sorts shallow columns of keys in registers, each lane on its own. */
#pragma once

#include "keys.h"

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define FULLY_UNROLLED_FOR for
#else
#define FULLY_UNROLLED_FOR _Pragma("GCC unroll 32") for
#endif

/* Batcher's odd-even merge sort, for a constant `count`. Sorted runs are merged into runs of twice the length, by
 * ordering pairs of positions that are ever closer. Pairs that would reach past the end are not needed. */
INLINE void sort_registers(vec keys[], int count, int size) {
    enum { LEVELS = 5 };
    _Static_assert(MAX_SORTED_DEPTH <= 1 << LEVELS, "the last merge must take in all the keys");
    FULLY_UNROLLED_FOR (int level = 0; level < LEVELS; level++) {
        FULLY_UNROLLED_FOR (int halvings = 0; halvings < LEVELS; halvings++) {
            int run = 1 << level;
            int distance = run >> halvings;
            if (run >= count || distance == 0) continue;
            FULLY_UNROLLED_FOR (int first = 0; first < count; first++) {
                int second = first + distance;
                bool is_in_one_merge = second < count && (first ^ second) < 2 * run;
                bool is_in_upper_half = (first & distance) != 0;
                if (!is_in_one_merge || is_in_upper_half != (halvings > 0)) continue;
                vec low = lower(keys[first], keys[second], size);
                keys[second] = higher(keys[first], keys[second], size);
                keys[first] = low;
            }
        }
    }
}

/* For a depth from `least` to `count`, which are constants. The highest key fills the registers beyond it. */
INLINE void sort_padded(vec *strips, int64_t strip_count, int64_t depth, int least, int count, int size,
                        struct lookahead *lookahead) {
    const int parts = size / 2;
    for (int64_t strip = 0; strip < strip_count; strip++) {
        look_ahead(lookahead);
        for (vec *column = strips + strip * depth * parts, *end = column + parts; column < end; column++) {
            vec keys[MAX_SORTED_DEPTH];
            FULLY_UNROLLED_FOR (int i = 0; i < count; i++) keys[i] = i < least || i < depth ? column[i * parts] : ~(vec){0};
            sort_registers(keys, count, size);
            FULLY_UNROLLED_FOR (int i = 0; i < count; i++) {
                if (i < least || i < depth) column[i * parts] = keys[i];
            }
        }
    }
}

INLINE void sort_sized(vec *strips, int64_t strip_count, int64_t depth, int size, struct lookahead *lookahead) {
    if (depth <= 5) sort_padded(strips, strip_count, depth, 1, 5, size, lookahead);
    else if (depth <= 10) sort_padded(strips, strip_count, depth, 6, 10, size, lookahead);
    else if (depth <= 16) sort_padded(strips, strip_count, depth, 11, 16, size, lookahead);
    else if (depth <= 25) sort_padded(strips, strip_count, depth, 17, 25, size, lookahead);
    else sort_padded(strips, strip_count, depth, 26, MAX_SORTED_DEPTH, size, lookahead);
}

/* The keys are laid out as strips.h says. The lookahead takes a turn with each strip. */
static NOINLINE void sort_columns(vec *strips, int64_t strip_count, int64_t depth, int size,
                                  struct lookahead *lookahead) {
    if (size == 2) sort_sized(strips, strip_count, depth, 2, lookahead);
    else if (size == 4) sort_sized(strips, strip_count, depth, 4, lookahead);
    else sort_sized(strips, strip_count, depth, 8, lookahead);
}
