/* The two HDF5 filters that are plain byte arithmetic, with no codec library behind them. */
#include "engine.h"

/* Shuffled data has one plane for each byte of an item: the first bytes of all items, then the second bytes, and so on.
 */
enum direction { INTO_PLANES, OUT_OF_PLANES };

INLINE void move_planes(uint8_t *restrict to, const uint8_t *restrict from, size_t items, size_t item_size,
                        enum direction direction) {
    for (size_t item = 0; item < items; item++) {
        for (size_t byte = 0; byte < item_size; byte++) {
            size_t in_item = item * item_size + byte;
            size_t in_plane = byte * items + item;
            if (direction == INTO_PLANES) to[in_plane] = from[in_item];
            else to[in_item] = from[in_plane];
        }
    }
}

INLINE void reorder(uint8_t *to, const uint8_t *from, size_t size, size_t item_size, enum direction direction) {
    size_t items = size / item_size;
    size_t moved = items * item_size;
    /* With a constant item size, the compiler turns the loops into vector interleaves. */
    if (item_size == 2) move_planes(to, from, items, 2, direction);
    else if (item_size == 4) move_planes(to, from, items, 4, direction);
    else if (item_size == 8) move_planes(to, from, items, 8, direction);
    else move_planes(to, from, items, item_size, direction);
    memcpy(to + moved, from + moved, size - moved);
}

void tc_shuffle(void *to, const void *from, size_t size, size_t item_size) {
    reorder(to, from, size, item_size, INTO_PLANES);
}

void tc_unshuffle(void *to, const void *from, size_t size, size_t item_size) {
    reorder(to, from, size, item_size, OUT_OF_PLANES);
}

/* Fletcher's sums are modulo 65535 in ones' complement, where a non-zero multiple of 65535 gives 65535 and not 0. */
static uint64_t wrap_to_16_bits(uint64_t sum) { return sum == 0 ? 0 : (sum - 1) % UINT16_MAX + 1; }

/* The sums are over big-endian 16-bit words; an odd last byte is the high half of one. */
uint32_t tc_fletcher32(const void *data, size_t size) {
    enum { WORDS_BEFORE_OVERFLOW = 1 << 20 };
    const uint8_t *bytes = data;
    uint64_t sum = 0;
    uint64_t sum_of_sums = 0;
    size_t left = size / 2;
    while (left > 0) {
        size_t words = min_i64(left, WORDS_BEFORE_OVERFLOW);
        for (size_t word = 0; word < words; word++) {
            sum += bytes[0] << 8 | bytes[1];
            sum_of_sums += sum;
            bytes += 2;
        }
        sum = wrap_to_16_bits(sum);
        sum_of_sums = wrap_to_16_bits(sum_of_sums);
        left -= words;
    }
    if (size % 2 != 0) {
        sum += bytes[0] << 8;
        sum_of_sums += sum;
    }
    return wrap_to_16_bits(sum_of_sums) << 16 | wrap_to_16_bits(sum);
}
