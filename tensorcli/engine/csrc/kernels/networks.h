/* Sorting networks on vectors, which order each lane on its own. Every count and type must be a constant where these
 * are inlined, so that a network is written out whole and its items stay in registers. */
#pragma once

#include "simd.h"

#include "full_unrolling.h"

enum {
    SORTING_ROUNDS = 5, /* enough for 32 items */
    MERGING_ROUNDS = 6, /* enough for two lists of 32 */
};

INLINE void exchange(vec *low, vec *high, enum tc_type type) {
    vec smaller = extreme(*low, *high, type, SMALLER);
    *high = extreme(*high, *low, type, LARGER);
    *low = smaller;
}

/* Batcher's odd-even merge of the sorted lists before and from `middle`. It is the network for two lists of `half`
 * items, without the comparisons of any that would lie before the first item or after the last. `most`
 * is a bound on the count that is the same in every round of the caller's loops. */
INLINE void merge(vec items[], int middle, int count, int most, enum tc_type type) {
    const int longer = middle > count - middle ? middle : count - middle;
    const int half = longer == 1 ? 1 : 2 << (31 - __builtin_clz(longer - 1));
    UNROLLED_FOR (int round = 0; round < MERGING_ROUNDS; round++) {
        const int distance = half >> round;
        UNROLLED_FOR (int i = 0; i < most; i++) {
            const int place = i + half - middle;
            const bool is_compared = round == 0 ? place < half : (place & distance) != 0;
            if (is_compared && i + distance < count) exchange(&items[i], &items[i + distance], type);
        }
    }
}

/* Merges sorted runs into runs of twice the length. */
INLINE void sort_items(vec items[], int count, enum tc_type type) {
    UNROLLED_FOR (int round = 0; round < SORTING_ROUNDS; round++) {
        const int sorted = 1 << round;
        UNROLLED_FOR (int first = 0; first < count; first += 2) {
            const int merged = min_i64(count - first, 2 * sorted);
            if (first % (2 * sorted) == 0 && merged > sorted) merge(items + first, sorted, merged, count, type);
        }
    }
}
