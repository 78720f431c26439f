/* Rearranging items within registers. */
#pragma once

#include "simd.h"

/* Zips the two halves of a list, `rounds` times. Each round doubles every item's place, modulo one less than their
 * number; so n rounds turn rows of 2^n items into columns, or columns of 2^n into rows. */
INLINE void riffle(segments list[], int count, int rounds, int size) {
    segments zipped[16];
    UNROLLED_FOR (int round = 0; round < rounds; round++) {
        UNROLLED_FOR (int i = 0; i < count; i++) zipped[i] = zip(list[i / 2], list[i / 2 + count / 2], size, i % 2);
        UNROLLED_FOR (int i = 0; i < count; i++) list[i] = zipped[i];
    }
}

/* A riffle takes an even number of segments. */
INLINE int segments_per_way(int ways) { return 1 + ways % 2; }
INLINE int items_per_riffle(int ways, int size) { return SEGMENTS * segments_per_way(ways) * 16 / size; }

/* Splits `count` tuples of `ways` items into rows, and keeps the first `kept` of those. It needs a whole
 * riffle's items; the last overlaps the one before. */
INLINE void deinterleave(char *to, int64_t stride, const char *from, int64_t count, int ways, int kept, int size) {
    const int each = segments_per_way(ways), items = items_per_riffle(ways, size);
    for (int64_t next = 0; next < count; next += items) {
        int64_t first = min_i64(next, count - items);
        segments list[16];
        UNROLLED_FOR (int line = 0; line < items * ways * size; line += 64)
            fetch_ahead(from, first * ways * size + line + 2048);
        UNROLLED_FOR (int i = 0; i < ways * each; i++)
            list[i] = load_segments(from + first * ways * size + 16 * i, 16 * ways * each);
        riffle(list, ways * each, __builtin_ctz(items / SEGMENTS), size);
        UNROLLED_FOR (int i = 0; i < kept * each; i++)
            store_segments(to + i / each * stride + first * size + i % each * 16, 16 * each, list[i]);
    }
}
