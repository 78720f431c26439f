/* Arithmetic on unsigned lanes of 2, 4 or 8 bytes. `size` is a constant wherever these are inlined. */
#pragma once

#include "arithmetic.h"
#include "widths.h"

#if defined(ISA_AVX512) && !defined(EMULATE_AVX512)
#define HAS_MASK_REGISTERS
#endif

/* An operator of C, applied to lanes of `size` bytes. `b` is a vector for the first, and a number for the second. */
#define BY_LANES(size, a, operator, b)                                                                                 \
    ((size) == 2   ? (vec)((u16v)(a) operator(u16v)(b))                                                                \
     : (size) == 4 ? (vec)((u32v)(a) operator(u32v)(b))                                                                \
                   : (vec)((a) operator(b)))
#define BY_NUMBER(size, a, operator, b)                                                                                \
    ((size) == 2   ? (vec)((u16v)(a) operator(uint16_t)(b))                                                            \
     : (size) == 4 ? (vec)((u32v)(a) operator(uint32_t)(b))                                                            \
                   : (vec)((a) operator(uint64_t)(b)))

INLINE enum tc_type unsigned_type(int size) { return size == 2 ? TC_U16 : size == 4 ? TC_U32 : TC_U64; }

INLINE vec all_lanes(uint64_t value, int size) { return BY_NUMBER(size, (vec){0}, +, value); }
INLINE vec plus(vec a, vec b, int size) { return BY_LANES(size, a, +, b); }
INLINE vec minus(vec a, vec b, int size) { return BY_LANES(size, a, -, b); }
INLINE vec is_below(vec a, vec b, int size) { return BY_LANES(size, a, <, b); }
INLINE vec is_equal(vec a, vec b, int size) { return BY_LANES(size, a, ==, b); }
INLINE vec shifted_left(vec value, int bits, int size) { return BY_NUMBER(size, value, <<, bits); }
INLINE vec shifted_right(vec value, int bits, int size) { return BY_NUMBER(size, value, >>, bits); }

/* A mask of the lanes whose top bit is set. */
INLINE vec top_bits(vec value, int size) {
    return size == 2 ? (vec)((i16v)value >> 15) : size == 4 ? (vec)((i32v)value >> 31) : (vec)((i64v)value >> 63);
}

INLINE vec unsigned_extreme(vec a, vec b, int size, enum which_extreme which) {
#ifdef HAS_MASK_REGISTERS
    if (size == 8 && which == LARGER) return (vec)_mm512_max_epu64((__m512i)a, (__m512i)b);
    if (size == 8) return (vec)_mm512_min_epu64((__m512i)a, (__m512i)b);
#endif
    return extreme(a, b, unsigned_type(size), which);
}
INLINE vec lower(vec a, vec b, int size) { return unsigned_extreme(a, b, size, SMALLER); }
INLINE vec higher(vec a, vec b, int size) { return unsigned_extreme(a, b, size, LARGER); }

/* Adds 1 to each lane of `counts` in which a < b. */
INLINE vec count_below(vec counts, vec a, vec b, int size) {
#ifdef HAS_MASK_REGISTERS
    __m512i sums = (__m512i)counts;
    __m512i minus_one = _mm512_set1_epi32(-1);
    __m512i p = (__m512i)a;
    __m512i q = (__m512i)b;
    if (size == 2) return (vec)_mm512_mask_sub_epi16(sums, _mm512_cmpgt_epu16_mask(q, p), sums, minus_one);
    if (size == 4) return (vec)_mm512_mask_sub_epi32(sums, _mm512_cmpgt_epu32_mask(q, p), sums, minus_one);
    return (vec)_mm512_mask_sub_epi64(sums, _mm512_cmpgt_epu64_mask(q, p), sums, minus_one);
#else
    return minus(counts, is_below(a, b, size), size);
#endif
}

/* The same for 16-bit lanes that are signed, which every instruction set compares in one step. */
INLINE i16v count_below_i16(i16v counts, i16v a, i16v b) {
#ifdef HAS_MASK_REGISTERS
    __mmask32 is_less = _mm512_cmpgt_epi16_mask((__m512i)b, (__m512i)a);
    return (i16v)_mm512_mask_sub_epi16((__m512i)counts, is_less, (__m512i)counts, _mm512_set1_epi32(-1));
#else
    return (i16v)((u16v)counts - (u16v)(a < b));
#endif
}

/* Stores those lanes of `values` side by side in which a <= b, and returns their number. It may write a whole vector.
 */
INLINE int store_where_at_most(char *to, vec values, vec a, vec b, int size) {
#ifdef HAS_MASK_REGISTERS
    if (size == 4) {
        __mmask16 chosen = _mm512_cmple_epu32_mask((__m512i)a, (__m512i)b);
        store(to, (vec)_mm512_mask_compress_epi32((__m512i)values, chosen, (__m512i)values));
        return __builtin_popcount(chosen);
    }
    if (size == 8) {
        __mmask8 chosen = _mm512_cmple_epu64_mask((__m512i)a, (__m512i)b);
        store(to, (vec)_mm512_mask_compress_epi64((__m512i)values, chosen, (__m512i)values));
        return __builtin_popcount(chosen);
    }
    /* Only a later extension compresses 16-bit lanes, so each half is widened for it. */
    __mmask32 chosen = _mm512_cmple_epu16_mask((__m512i)a, (__m512i)b);
    __m512i first = _mm512_cvtepu16_epi32(_mm512_castsi512_si256((__m512i)values));
    __m512i second = _mm512_cvtepu16_epi32(_mm512_extracti64x4_epi64((__m512i)values, 1));
    char *middle = to + size * __builtin_popcount((uint16_t)chosen);
    _mm256_storeu_si256((void *)to, _mm512_cvtepi32_epi16(_mm512_mask_compress_epi32(first, chosen, first)));
    _mm256_storeu_si256((void *)middle,
                        _mm512_cvtepi32_epi16(_mm512_mask_compress_epi32(second, chosen >> 16, second)));
    return __builtin_popcount(chosen);
#else
    vec mask = ~is_below(b, a, size);
    if (USUALLY(!any_bit(mask))) return 0;
    int count = 0;
    UNROLLED_FOR (int lane = 0; lane < VECTOR_BYTES / size; lane++) {
        memcpy(to + count * size, (const char *)&values + lane * size, size);
        count += ((const uint8_t *)&mask)[lane * size] & 1;
    }
    return count;
#endif
}

enum lane_merge { MERGE_SUM, MERGE_LOWEST, MERGE_HIGHEST };

INLINE vec merge_pair(vec a, vec b, int size, enum lane_merge how) {
    return how == MERGE_SUM ? plus(a, b, size) : how == MERGE_LOWEST ? lower(a, b, size) : higher(a, b, size);
}

/* The sum or an extreme of all the lanes. A sum wraps. */
INLINE uint64_t merge_lanes(vec value, int size, enum lane_merge how) {
    UNROLLED_FOR (int distance = VECTOR_BYTES / 2; distance >= size; distance /= 2)
        value = merge_pair(value, upper_bytes(value, distance), size, how);
    return size == 2 ? ((u16v)value)[0] : size == 4 ? ((u32v)value)[0] : value[0];
}
