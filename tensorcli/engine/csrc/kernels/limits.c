/* Loops that show the machine's limits when they are timed: one only reads memory, and one only multiplies and adds. */
#include "exports.h"

uint64_t EXPORTED(read_memory)(const void *data, int64_t size) {
    int64_t stream = size / (STREAMS * VECTOR_BYTES) * VECTOR_BYTES;
    vec seen[STREAMS] = {0};
    for (int64_t at = 0; at < stream; at += VECTOR_BYTES)
        UNROLLED_FOR (int i = 0; i < STREAMS; i++) seen[i] |= load((const char *)data + i * stream + at);
    /* A result that depends on every load keeps the compiler from removing them. */
    _Static_assert(STREAMS == 4, "the result names each stream");
    return any_bit(seen[0] | seen[1] | seen[2] | seen[3]) ? 1 : 0;
}

double EXPORTED(multiply_add)(int64_t rounds) {
    /* Enough independent sums to keep every arithmetic unit busy, and few enough to stay in registers. */
    enum { CHAINS = 12 };
    /* The compiler can neither know this value nor drop what is stored to it, so it must do all the arithmetic. */
    volatile float opaque = 0.5f;
    f32v chains[CHAINS];
    f32v half = all_f32(opaque);
    f32v total = {0};
    UNROLLED_FOR (int i = 0; i < CHAINS; i++) chains[i] = all_f32(opaque);
    for (int64_t round = 0; round < rounds; round++)
        UNROLLED_FOR (int i = 0; i < CHAINS; i++) chains[i] = multiply_add_f32(chains[i], half, half);
    UNROLLED_FOR (int i = 0; i < CHAINS; i++) total += chains[i];
    opaque = any_bit((vec)total) ? 1 : 0;
    return 2.0 * F32_LANES * CHAINS * rounds;
}
