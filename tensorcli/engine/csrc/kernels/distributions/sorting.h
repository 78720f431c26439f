/* Sorts shallow columns of keys in registers, each lane on its own. */
#pragma once

#include "keys.h"

#include "kernels/networks.h"

_Static_assert(MAX_SORTED_DEPTH <= 1 << SORTING_ROUNDS, "a network must take in all the keys");

/* For a depth from `least` to `count`, which are constants. The highest key fills the registers beyond it. */
INLINE void sort_padded(vec *strips, int64_t strip_count, int64_t depth, int least, int count, int size,
                        struct lookahead *lookahead) {
    const int parts = size / 2;
    for (int64_t strip = 0; strip < strip_count; strip++) {
        look_ahead(lookahead);
        for (vec *column = strips + strip * depth * parts, *end = column + parts; column < end; column++) {
            vec keys[MAX_SORTED_DEPTH];
            UNROLLED_FOR (int i = 0; i < count; i++) keys[i] = i < least || i < depth ? column[i * parts] : ~(vec){0};
            sort_items(keys, count, unsigned_type(size));
            UNROLLED_FOR (int i = 0; i < count; i++) {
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
