/* Loops that do nothing but read, or nothing but multiply and add. */
#include "exports.h"

uint64_t EXPORTED(read_memory)(const void *data, int64_t size) {
    int64_t stream = size / (STREAMS * VECTOR_BYTES) * VECTOR_BYTES;
    vec seen[STREAMS] = {0};
    for (int64_t at = 0; at < stream; at += VECTOR_BYTES)
        UNROLLED_FOR (int i = 0; i < STREAMS; i++) seen[i] |= load((const char *)data + i * stream + at);
    return any_bit(seen[0] | seen[1] | seen[2] | seen[3]);
}

double EXPORTED(multiply_add)(int64_t rounds) {
    enum { CHAINS = 12 };
    volatile float opaque = 0.5f;
    f32v chains[CHAINS], half = all_f32(opaque), total = {0};
    UNROLLED_FOR (int i = 0; i < CHAINS; i++) chains[i] = all_f32(opaque);
    for (int64_t round = 0; round < rounds; round++)
        UNROLLED_FOR (int i = 0; i < CHAINS; i++) chains[i] = multiply_add_f32(chains[i], half, half);
    UNROLLED_FOR (int i = 0; i < CHAINS; i++) total += chains[i];
    opaque = any_bit((vec)total);
    return 2.0 * F32_LANES * CHAINS * rounds;
}
