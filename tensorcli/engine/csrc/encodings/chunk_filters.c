/* The two HDF5 filters that are plain byte arithmetic, with no codec library behind them. */
#include "engine.h"

/* With a constant `item_size` the compiler turns these loops into vector interleaves. */
INLINE void move_planes(uint8_t *restrict to, const uint8_t *restrict from, size_t items, size_t item_size,
                        bool into_planes) {
    for (size_t item = 0; item < items; item++)
        for (size_t byte = 0; byte < item_size; byte++) {
            size_t packed = item * item_size + byte, planar = byte * items + item;
            to[into_planes ? planar : packed] = from[into_planes ? packed : planar];
        }
}

INLINE void reorder(uint8_t *to, const uint8_t *from, size_t size, size_t item_size, bool into_planes) {
    size_t items = size / item_size, moved = items * item_size;
    switch (item_size) {
    case 2: move_planes(to, from, items, 2, into_planes); break;
    case 4: move_planes(to, from, items, 4, into_planes); break;
    case 8: move_planes(to, from, items, 8, into_planes); break;
    default: move_planes(to, from, items, item_size, into_planes);
    }
    memcpy(to + moved, from + moved, size - moved);
}

void tc_shuffle(void *to, const void *from, size_t size, size_t item_size) { reorder(to, from, size, item_size, true); }

void tc_unshuffle(void *to, const void *from, size_t size, size_t item_size) {
    reorder(to, from, size, item_size, false);
}

/* Ones' complement: a non-zero multiple of 65535 is 65535, not 0. */
static uint64_t fold_to_16_bits(uint64_t sum) { return sum ? (sum - 1) % 65535 + 1 : 0; }

/* Over big-endian 16-bit words; an odd last byte is the high half of one. */
uint32_t tc_fletcher32(const void *data, size_t size) {
    enum { WORDS_BEFORE_OVERFLOW = 1 << 20 };
    const uint8_t *bytes = data;
    uint64_t sum = 0, sum_of_sums = 0;
    for (size_t left = size / 2; left > 0;) {
        size_t words = min_i64(left, WORDS_BEFORE_OVERFLOW);
        for (size_t word = 0; word < words; word++, bytes += 2) {
            sum += bytes[0] << 8 | bytes[1];
            sum_of_sums += sum;
        }
        sum = fold_to_16_bits(sum);
        sum_of_sums = fold_to_16_bits(sum_of_sums);
        left -= words;
    }
    if (size % 2) {
        sum += bytes[0] << 8;
        sum_of_sums += sum;
    }
    return fold_to_16_bits(sum_of_sums) << 16 | fold_to_16_bits(sum);
}
