/* Registers seen as segments of 16 bytes: two on x86, and one elsewhere. Each segment is shuffled on its own, because
 * shuffles that cross between them are slow. In memory, a register's segments lie `stride` bytes apart. */
#pragma once

#include "vectors.h"

enum { SEGMENT_BYTES = 16 };

#ifdef X86
typedef __m256i segments;

INLINE segments load_segments(const char *from, int64_t stride) {
    if (__builtin_constant_p(stride) && stride == SEGMENT_BYTES) return _mm256_loadu_si256((const void *)from);
    return _mm256_inserti128_si256(_mm256_castsi128_si256(_mm_loadu_si128((const void *)from)),
                                   _mm_loadu_si128((const void *)(from + stride)), 1);
}

INLINE void store_segments(char *to, int64_t stride, segments value) {
    if (__builtin_constant_p(stride) && stride == SEGMENT_BYTES) {
        _mm256_storeu_si256((void *)to, value);
        return;
    }
    _mm_storeu_si128((void *)to, _mm256_castsi256_si128(value));
    _mm_storeu_si128((void *)(to + stride), _mm256_extracti128_si256(value, 1));
}
#else
typedef vec segments;

INLINE segments load_segments(const char *from, int64_t stride) {
    (void)stride;
    return load(from);
}

INLINE void store_segments(char *to, int64_t stride, segments value) {
    (void)stride;
    store(to, value);
}
#endif

enum { SEGMENTS = sizeof(segments) / SEGMENT_BYTES };

enum segment_half { LOWER_HALF, UPPER_HALF };

/* Interleaves the items, of `size` bytes, in one half of each segment of `a` and `b`: a0 b0 a1 b1 and so on. */
INLINE segments zip(segments a, segments b, int size, enum segment_half half) {
    bool upper = half == UPPER_HALF;
#ifdef X86
    if (size == 1) return upper ? _mm256_unpackhi_epi8(a, b) : _mm256_unpacklo_epi8(a, b);
    if (size == 2) return upper ? _mm256_unpackhi_epi16(a, b) : _mm256_unpacklo_epi16(a, b);
    if (size == 4) return upper ? _mm256_unpackhi_epi32(a, b) : _mm256_unpacklo_epi32(a, b);
    return upper ? _mm256_unpackhi_epi64(a, b) : _mm256_unpacklo_epi64(a, b);
#else
    if (size == 1)
        return (vec)(upper ? SHUFFLE((u8v)a, (u8v)b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31)
                           : SHUFFLE((u8v)a, (u8v)b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23));
    if (size == 2)
        return (vec)(upper ? SHUFFLE((u16v)a, (u16v)b, 4, 12, 5, 13, 6, 14, 7, 15)
                           : SHUFFLE((u16v)a, (u16v)b, 0, 8, 1, 9, 2, 10, 3, 11));
    if (size == 4) return (vec)(upper ? SHUFFLE((u32v)a, (u32v)b, 2, 6, 3, 7) : SHUFFLE((u32v)a, (u32v)b, 0, 4, 1, 5));
    return upper ? SHUFFLE(a, b, 1, 3) : SHUFFLE(a, b, 0, 2);
#endif
}
