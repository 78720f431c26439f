/* The AVX-512 intrinsics that the engine uses, for tools/check-engine. Each works lane by lane, so it is the AVX2
 * intrinsic of the same name on each half. This checks the 64-byte kernels' logic, not the compiler's code for them. */
#pragma once

#include <immintrin.h>

#define HALF(type, value, which)                                                                                       \
    ((union {                                                                                                          \
        __typeof__(value) whole;                                                                                       \
        type halves[2];                                                                                                \
    }){value})                                                                                                         \
        .halves[which]
#define JOINED(wide, narrow, low, high)                                                                                \
    ((union {                                                                                                          \
        narrow halves[2];                                                                                              \
        wide whole;                                                                                                    \
    }){{low, high}})                                                                                                   \
        .whole

#define ON_HALVES(wide, narrow, name, a, b)                                                                            \
    JOINED(wide, narrow, _mm256_##name(HALF(narrow, a, 0), HALF(narrow, b, 0)),                                        \
           _mm256_##name(HALF(narrow, a, 1), HALF(narrow, b, 1)))
#define FUSED(wide, narrow, name, a, b, c)                                                                             \
    JOINED(wide, narrow, _mm256_##name(HALF(narrow, a, 0), HALF(narrow, b, 0), HALF(narrow, c, 0)),                    \
           _mm256_##name(HALF(narrow, a, 1), HALF(narrow, b, 1), HALF(narrow, c, 1)))
#define FROM_256(wide, narrow, source, name, a)                                                                        \
    JOINED(wide, narrow, _mm256_##name(HALF(source, a, 0)), _mm256_##name(HALF(source, a, 1)))
#define FROM_128(name, a, half_bytes)                                                                                  \
    JOINED(__m512i, __m256i, _mm256_##name(a), _mm256_##name(_mm_srli_si128(a, half_bytes)))

#define _mm512_max_epi8(a, b) ON_HALVES(__m512i, __m256i, max_epi8, a, b)
#define _mm512_min_epi8(a, b) ON_HALVES(__m512i, __m256i, min_epi8, a, b)
#define _mm512_max_epu8(a, b) ON_HALVES(__m512i, __m256i, max_epu8, a, b)
#define _mm512_min_epu8(a, b) ON_HALVES(__m512i, __m256i, min_epu8, a, b)
#define _mm512_max_epi16(a, b) ON_HALVES(__m512i, __m256i, max_epi16, a, b)
#define _mm512_min_epi16(a, b) ON_HALVES(__m512i, __m256i, min_epi16, a, b)
#define _mm512_max_epu16(a, b) ON_HALVES(__m512i, __m256i, max_epu16, a, b)
#define _mm512_min_epu16(a, b) ON_HALVES(__m512i, __m256i, min_epu16, a, b)
#define _mm512_max_epi32(a, b) ON_HALVES(__m512i, __m256i, max_epi32, a, b)
#define _mm512_min_epi32(a, b) ON_HALVES(__m512i, __m256i, min_epi32, a, b)
#define _mm512_max_epu32(a, b) ON_HALVES(__m512i, __m256i, max_epu32, a, b)
#define _mm512_min_epu32(a, b) ON_HALVES(__m512i, __m256i, min_epu32, a, b)
#define _mm512_madd_epi16(a, b) ON_HALVES(__m512i, __m256i, madd_epi16, a, b)
#define _mm512_max_ps(a, b) ON_HALVES(__m512, __m256, max_ps, a, b)
#define _mm512_max_pd(a, b) ON_HALVES(__m512d, __m256d, max_pd, a, b)
#define _mm512_min_ps(a, b) ON_HALVES(__m512, __m256, min_ps, a, b)
#define _mm512_min_pd(a, b) ON_HALVES(__m512d, __m256d, min_pd, a, b)
#define _mm512_fmadd_ps(a, b, c) FUSED(__m512, __m256, fmadd_ps, a, b, c)
#define _mm512_fmadd_pd(a, b, c) FUSED(__m512d, __m256d, fmadd_pd, a, b, c)
#define _mm512_sqrt_pd(a) FROM_256(__m512d, __m256d, __m256d, sqrt_pd, a)
#define _mm512_cvtps_pd(a) FROM_256(__m512d, __m256d, __m128, cvtps_pd, a)
#define _mm512_cvtpd_epi32(a) FROM_256(__m256i, __m128i, __m256d, cvtpd_epi32, a)
#define _mm512_cvtph_ps(a) FROM_256(__m512, __m256, __m128i, cvtph_ps, a)
#define _mm512_cvtepi16_epi32(a) FROM_256(__m512i, __m256i, __m128i, cvtepi16_epi32, a)
#define _mm512_cvtepi32_epi64(a) FROM_256(__m512i, __m256i, __m128i, cvtepi32_epi64, a)
#define _mm512_cvtepi8_epi32(a) FROM_128(cvtepi8_epi32, a, 8)
#define _mm512_cvtepi16_epi64(a) FROM_128(cvtepi16_epi64, a, 8)
#define _mm512_cvtepi8_epi64(a) FROM_128(cvtepi8_epi64, a, 4)
#define _mm512_cvtepu16_epi32(a) FROM_256(__m512i, __m256i, __m128i, cvtepu16_epi32, a)
#define _mm512_cvtepu32_epi64(a) FROM_256(__m512i, __m256i, __m128i, cvtepu32_epi64, a)
#define _mm512_cvtepu8_epi32(a) FROM_128(cvtepu8_epi32, a, 8)
#define _mm512_cvtepu16_epi64(a) FROM_128(cvtepu16_epi64, a, 8)
#define _mm512_cvtepu8_epi64(a) FROM_128(cvtepu8_epi64, a, 4)
#define _mm512_test_epi64_mask(a, b)                                                                                   \
    !(_mm256_testz_si256(HALF(__m256i, a, 0), HALF(__m256i, b, 0)) &&                                                  \
      _mm256_testz_si256(HALF(__m256i, a, 1), HALF(__m256i, b, 1)))
