/* Transposing small matrices within registers, by riffling them as one does a deck of cards. An item is an element of
 * `size` bytes, and a tuple is `ways` adjacent items, such as the three colours of a pixel. */
#pragma once

#include "simd.h"

enum { LONGEST_RIFFLE = 16 }; /* in registers */

/* Interleaves the items in the first half of a list of `count` registers with those in the second, `rounds` times.
 * A round moves the item at place p to place 2p, modulo one less than the number of items. So n rounds transpose a
 * matrix that has 2^n rows. Each segment of the registers holds a matrix of its own. */
INLINE void riffle(segments list[], int count, int rounds, int size) {
    segments zipped[LONGEST_RIFFLE];
    UNROLLED_FOR (int round = 0; round < rounds; round++) {
        UNROLLED_FOR (int i = 0; i < count; i++)
            zipped[i] = zip(list[i / 2], list[i / 2 + count / 2], size, i % 2 ? UPPER_HALF : LOWER_HALF);
        UNROLLED_FOR (int i = 0; i < count; i++) list[i] = zipped[i];
    }
}

/* A riffle needs an even number of registers, so an odd number of ways takes two for each. */
INLINE int segments_per_way(int ways) { return 1 + ways % 2; }

/* How many items of each way, and so how many tuples, one riffle takes. */
INLINE int items_per_riffle(int ways, int size) { return SEGMENTS * segments_per_way(ways) * SEGMENT_BYTES / size; }

/* Splits `count` tuples into one row for each way, and writes the first `kept` rows, `stride` bytes apart. The count
 * must be at least `items_per_riffle`, since the last riffle overlaps the one before. */
INLINE void deinterleave(char *to, int64_t stride, const char *from, int64_t count, int ways, int kept, int size) {
    enum { AHEAD_BYTES = 2 * KIB };
    const int each = segments_per_way(ways);
    const int items = items_per_riffle(ways, size);
    for (int64_t next = 0; next < count; next += items) {
        int64_t first = min_i64(next, count - items);
        segments list[LONGEST_RIFFLE];
        UNROLLED_FOR (int line = 0; line < items * ways * size; line += CACHE_LINE_BYTES)
            fetch_ahead(from, first * ways * size + line + AHEAD_BYTES);
        UNROLLED_FOR (int i = 0; i < ways * each; i++)
            list[i] = load_segments(from + first * ways * size + SEGMENT_BYTES * i, SEGMENT_BYTES * ways * each);
        riffle(list, ways * each, exact_log2(items / SEGMENTS), size);
        UNROLLED_FOR (int i = 0; i < kept * each; i++)
            store_segments(to + i / each * stride + first * size + i % each * SEGMENT_BYTES, SEGMENT_BYTES * each,
                           list[i]);
    }
}
