/* Vectors of the target's native width. This is the only file with intrinsics: everything else is written in the
 * compiler's vector extensions, which fall back to scalars for just the operations wrapped here. */
#pragma once

#include "engine.h"

#if defined(ISA_AVX512) && defined(EMULATE_AVX512)
#include <emulated_avx512.h>
#elif defined(ISA_AVX512) || defined(ISA_AVX2)
#include <immintrin.h>
#elif defined(ISA_NEON)
#include <arm_neon.h>
#endif

#if defined(ISA_AVX512)
#define VECTOR_BYTES 64
#define X86(name) _mm512_##name
typedef __m512i x86_integers;
#elif defined(ISA_AVX2)
#define VECTOR_BYTES 32
#define X86(name) _mm256_##name
typedef __m256i x86_integers;
#else
#define VECTOR_BYTES 16
#endif

#if defined(ISA_AVX512) || defined(ISA_NEON)
#define VECTOR_REGISTERS 32
#else
#define VECTOR_REGISTERS 16
#endif

#define PASTE_(a, b) a##_##b
#define PASTE(a, b) PASTE_(a, b)
/* The name under which this build of a kernel file exports a symbol. */
#define EXPORTED(name) PASTE(name, ISA)

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#define INDEPENDENT_FOR for
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (__typeof__(a)){__VA_ARGS__})
#define INDEPENDENT_FOR _Pragma("GCC ivdep") for /* no iteration of the loop touches what another writes */
#endif

#define VECTOR __attribute__((vector_size(VECTOR_BYTES)))
typedef uint64_t vec VECTOR; /* plain bits, and the form in which vectors of any lane type are passed around */
typedef int64_t i64v VECTOR;
typedef uint32_t u32v VECTOR;
typedef int32_t i32v VECTOR;
typedef uint16_t u16v VECTOR;
typedef int16_t i16v VECTOR;
typedef uint8_t u8v VECTOR;
typedef int8_t i8v VECTOR;
typedef float f32v VECTOR;
typedef double f64v VECTOR;

enum { F32_LANES = VECTOR_BYTES / 4, F64_LANES = VECTOR_BYTES / 8 };

/* Scalars at any address. */
#define UNALIGNED __attribute__((aligned(1), may_alias))
typedef uint16_t any_u16 UNALIGNED;
typedef uint32_t any_u32 UNALIGNED;
typedef uint64_t any_u64 UNALIGNED;
typedef double any_f64 UNALIGNED;
typedef float any_f32 UNALIGNED;
typedef vec any_vec UNALIGNED;

INLINE vec load(const void *from) { return *(const any_vec *)from; }
INLINE void store(void *to, vec value) { *(any_vec *)to = value; }

/* Stops the compiler from loading a value again for each of its uses. */
INLINE vec in_register(vec value) {
#if defined(X86) && !defined(EMULATE_AVX512)
    __asm__("" : "+v"(value));
#endif
    return value;
}

/* Subtracting zero changes no value, -0 included, so it compiles to the broadcast alone. */
INLINE f64v all_f64(double value) { return value - (f64v){0}; }
INLINE f32v all_f32(float value) { return value - (f32v){0}; }

INLINE vec broadcast(const void *lane, int size) {
    switch (size) {
    case 1: return (vec)((u8v){0} + *(const uint8_t *)lane);
    case 2: return (vec)((u16v){0} + *(const any_u16 *)lane);
    case 4: return (vec)((u32v){0} + *(const any_u32 *)lane);
    default: return (vec){0} + *(const any_u64 *)lane;
    }
}

INLINE void store_first_lane(void *to, vec value, int size) {
    switch (size) {
    case 1: *(uint8_t *)to = ((u8v)value)[0]; break;
    case 2: *(any_u16 *)to = ((u16v)value)[0]; break;
    case 4: *(any_u32 *)to = ((u32v)value)[0]; break;
    default: *(any_u64 *)to = value[0];
    }
}

INLINE vec choose(vec mask, vec if_set, vec if_clear) { return (if_set & mask) | (if_clear & ~mask); }
INLINE f64v choose_f64(i64v mask, f64v if_set, f64v if_clear) {
    return (f64v)choose((vec)mask, (vec)if_set, (vec)if_clear);
}

/* A mask of the first `bytes` bytes. */
INLINE vec leading_mask(int bytes) {
    static const uint64_t SET_THEN_CLEAR[16] = {~0ull, ~0ull, ~0ull, ~0ull, ~0ull, ~0ull, ~0ull, ~0ull};
    return load((const char *)SET_THEN_CLEAR + 64 - bytes);
}

/* Moves the bytes from `distance` on to the front; what follows the first `distance` bytes is unspecified. */
INLINE vec upper_bytes(vec value, int distance) {
    if (distance < 8) return value >> (8 * distance);
#if VECTOR_BYTES == 64
    if (distance == 32) return SHUFFLE(value, value, 4, 5, 6, 7, 0, 1, 2, 3);
    return distance == 16 ? SHUFFLE(value, value, 2, 3, 0, 1, 6, 7, 4, 5)
                          : SHUFFLE(value, value, 1, 0, 3, 2, 5, 4, 7, 6);
#elif VECTOR_BYTES == 32
    return distance == 16 ? SHUFFLE(value, value, 2, 3, 0, 1) : SHUFFLE(value, value, 1, 0, 3, 2);
#else
    return SHUFFLE(value, value, 1, 0);
#endif
}

#define EVENS_2(first) first, first + 2
#define EVENS_4(first) EVENS_2(first), EVENS_2(first + 4)
#define EVENS_8(first) EVENS_4(first), EVENS_4(first + 8)
#define EVENS_16(first) EVENS_8(first), EVENS_8(first + 16)
#define EVENS_32(first) EVENS_16(first), EVENS_16(first + 32)
#define EVENS_64(first) EVENS_32(first), EVENS_32(first + 64)
#if VECTOR_BYTES == 64
#define EVENS(in_16, in_32, in_64) EVENS_##in_64(0)
#elif VECTOR_BYTES == 32
#define EVENS(in_16, in_32, in_64) EVENS_##in_32(0)
#else
#define EVENS(in_16, in_32, in_64) EVENS_##in_16(0)
#endif

/* Every other lane of `a`, then of `b`. */
INLINE vec even_lanes(vec a, vec b, int size) {
    switch (size) {
    case 1: return (vec)SHUFFLE((u8v)a, (u8v)b, EVENS(16, 32, 64));
    case 2: return (vec)SHUFFLE((u16v)a, (u16v)b, EVENS(8, 16, 32));
    case 4: return (vec)SHUFFLE((u32v)a, (u32v)b, EVENS(4, 8, 16));
    default: return SHUFFLE(a, b, EVENS(2, 4, 8));
    }
}

INLINE bool any_bit(vec value) {
#if defined(ISA_AVX512)
    return _mm512_test_epi64_mask((__m512i)value, (__m512i)value);
#elif defined(ISA_AVX2)
    return !_mm256_testz_si256((__m256i)value, (__m256i)value);
#else
    return value[0] | value[1];
#endif
}

/* ---- Blocks: one or two groups of 16 bytes, each shuffled on its own, as shuffles across them are slow ---- */

#ifdef X86
typedef __m256i blocks;

INLINE blocks load_blocks(const char *from, int64_t stride) {
    if (__builtin_constant_p(stride) && stride == 16) return _mm256_loadu_si256((const void *)from);
    return _mm256_inserti128_si256(_mm256_castsi128_si256(_mm_loadu_si128((const void *)from)),
                                   _mm_loadu_si128((const void *)(from + stride)), 1);
}

INLINE void store_blocks(char *to, int64_t stride, blocks value) {
    if (__builtin_constant_p(stride) && stride == 16) return _mm256_storeu_si256((void *)to, value);
    _mm_storeu_si128((void *)to, _mm256_castsi256_si128(value));
    _mm_storeu_si128((void *)(to + stride), _mm256_extracti128_si256(value, 1));
}
#else
typedef vec blocks;
INLINE blocks load_blocks(const char *from, int64_t stride) { return (void)stride, load(from); }
INLINE void store_blocks(char *to, int64_t stride, blocks value) { (void)stride, store(to, value); }
#endif

enum { BLOCKS = sizeof(blocks) / 16 };

/* Interleaves the items of the lower or the upper halves of `a`'s and `b`'s blocks. */
INLINE blocks zip(blocks a, blocks b, int size, bool upper) {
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

/* ---- Widening loads: each reads just the bytes of its lanes ---- */

#if defined(ISA_AVX512)
INLINE __m256i load_half(const void *from) { return _mm256_loadu_si256(from); }
INLINE __m128i load_quarter(const void *from) { return _mm_loadu_si128(from); }
INLINE __m128i load_eighth(const void *from) { return _mm_cvtsi64_si128(*(const any_u64 *)from); }
#elif defined(ISA_AVX2)
INLINE __m128i load_half(const void *from) { return _mm_loadu_si128(from); }
INLINE __m128i load_quarter(const void *from) { return _mm_cvtsi64_si128(*(const any_u64 *)from); }
INLINE __m128i load_eighth(const void *from) { return _mm_cvtsi32_si128(*(const any_u32 *)from); }
#else
INLINE vec load_leading(const void *from, int bytes) {
    return (vec){bytes == 8 ? *(const any_u64 *)from : bytes == 4 ? *(const any_u32 *)from : *(const any_u16 *)from};
}

/* Doubles the size of the lanes in the lower half. */
INLINE vec widen(vec value, int size, bool is_signed) {
#ifdef ISA_NEON
    if (size == 1)
        return is_signed ? (vec)vmovl_s8(vget_low_s8((int8x16_t)value)) : (vec)vmovl_u8(vget_low_u8((uint8x16_t)value));
    if (size == 2)
        return is_signed ? (vec)vmovl_s16(vget_low_s16((int16x8_t)value))
                         : (vec)vmovl_u16(vget_low_u16((uint16x8_t)value));
    return is_signed ? (vec)vmovl_s32(vget_low_s32((int32x4_t)value)) : (vec)vmovl_u32(vget_low_u32((uint32x4_t)value));
#else
    vec signs = size == 1 ? (vec)((i8v)value < 0) : size == 2 ? (vec)((i16v)value >> 15) : (vec)((i32v)value >> 31);
    return zip(value, is_signed ? signs : (vec){0}, size, false);
#endif
}
#endif

/* Integers of `size` bytes as lanes of `lane_size` bytes, 4 or 8. */
INLINE vec load_widened(const void *from, int size, int lane_size, bool is_signed) {
    if (size >= lane_size) return load(from);
#ifdef X86
    if (lane_size == 4 && size == 1)
        return (vec)(is_signed ? X86(cvtepi8_epi32)(load_quarter(from)) : X86(cvtepu8_epi32)(load_quarter(from)));
    if (lane_size == 4)
        return (vec)(is_signed ? X86(cvtepi16_epi32)(load_half(from)) : X86(cvtepu16_epi32)(load_half(from)));
    if (size == 1)
        return (vec)(is_signed ? X86(cvtepi8_epi64)(load_eighth(from)) : X86(cvtepu8_epi64)(load_eighth(from)));
    if (size == 2)
        return (vec)(is_signed ? X86(cvtepi16_epi64)(load_quarter(from)) : X86(cvtepu16_epi64)(load_quarter(from)));
    return (vec)(is_signed ? X86(cvtepi32_epi64)(load_half(from)) : X86(cvtepu32_epi64)(load_half(from)));
#else
    vec value = load_leading(from, VECTOR_BYTES * size / lane_size);
    UNROLLED_FOR (; size < lane_size; size *= 2) value = widen(value, size, is_signed);
    return value;
#endif
}

#ifndef X86
INLINE f32v halves_to_f32(vec halves) {
#ifdef ISA_NEON
    return (f32v)vcvt_f32_f16(vreinterpret_f16_u16(vget_low_u16((uint16x8_t)halves)));
#else
    /* Shifted into place, a finite half is a float that is too small by the difference of the exponent biases. */
    u32v bits = (u32v)widen(halves, 2, false), magnitude = (bits & 0x7fff) << 13;
    u32v special = (u32v)((bits & 0x7c00) == 0x7c00) & 0x7f800000;
    return (f32v)((u32v)((f32v)magnitude * 0x1p112f) | special | (bits & 0x8000) << 16);
#endif
}

INLINE f64v lower_to_f64(f32v value) {
#ifdef ISA_NEON
    return (f64v)vcvt_f64_f32(vget_low_f32((float32x4_t)value));
#else
    return (f64v){value[0], value[1]};
#endif
}
#endif

INLINE f32v load_f16_as_f32(const void *from) {
#ifdef X86
    return (f32v)X86(cvtph_ps)(load_half(from));
#else
    return halves_to_f32(load_leading(from, 8));
#endif
}

INLINE f64v load_f16_as_f64(const void *from) {
#if defined(ISA_AVX512)
    return (f64v)_mm512_cvtps_pd(_mm256_cvtph_ps(load_quarter(from)));
#elif defined(ISA_AVX2)
    return (f64v)_mm256_cvtps_pd(_mm_cvtph_ps(load_quarter(from)));
#else
    return lower_to_f64(halves_to_f32(load_leading(from, 4)));
#endif
}

INLINE f64v load_f32_as_f64(const void *from) {
#if defined(ISA_AVX512)
    return (f64v)_mm512_cvtps_pd(_mm256_loadu_ps(from));
#elif defined(ISA_AVX2)
    return (f64v)_mm256_cvtps_pd(_mm_loadu_ps(from));
#else
    return lower_to_f64((f32v)load_leading(from, 8));
#endif
}

INLINE void store_as_f32(void *to, f64v value) {
    typedef float half_vector __attribute__((vector_size(VECTOR_BYTES / 2), aligned(1), may_alias));
    *(half_vector *)to = __builtin_convertvector(value, half_vector);
}

/* Stores lanes that are within the range of integers of `size` bytes, 1 or 2, rounded half to even. */
INLINE void store_rounded(void *to, f64v value, int size) {
#ifdef X86
    __auto_type integers = X86(cvtpd_epi32)(value);
    UNROLLED_FOR (int i = 0; i < F64_LANES / 4; i++) {
        __m128i packed = _mm_shuffle_epi8(((const __m128i *)&integers)[i],
                                          _mm_cvtsi64_si128(size == 1 ? 0x0c080400 : 0x0d0c090805040100));
        if (size == 1) ((any_u32 *)to)[i] = _mm_cvtsi128_si32(packed);
        else ((any_u64 *)to)[i] = _mm_cvtsi128_si64(packed);
    }
#else
    UNROLLED_FOR (int i = 0; i < F64_LANES; i++)
        store_first_lane((char *)to + i * size, (vec){((vec)(value + 0x1.8p52))[i]}, size);
#endif
}

/* ---- Arithmetic ---- */

#if defined(X86) || defined(ISA_NEON)
#define HAS_FUSED_MULTIPLY_ADD true
#else
#define HAS_FUSED_MULTIPLY_ADD false
#endif

/* a * b + c, with one rounding where the hardware has that. */
INLINE f64v multiply_add_f64(f64v a, f64v b, f64v c) {
#if defined(X86)
    return X86(fmadd_pd)(a, b, c);
#elif defined(ISA_NEON)
    return (f64v)vfmaq_f64((float64x2_t)c, (float64x2_t)a, (float64x2_t)b);
#else
    return a * b + c;
#endif
}

INLINE f32v multiply_add_f32(f32v a, f32v b, f32v c) {
#if defined(X86)
    return X86(fmadd_ps)(a, b, c);
#elif defined(ISA_NEON)
    return (f32v)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
#else
    return a * b + c;
#endif
}

/* Each int32 lane of c, plus the products of the two int16 lanes of a and b that lie in it. */
INLINE vec multiply_add_i16_pairs(vec a, vec b, vec c) {
#if defined(X86)
    u32v products = (u32v)X86(madd_epi16)((x86_integers)a, (x86_integers)b);
#elif defined(ISA_NEON)
    int16x8_t p = (int16x8_t)a, q = (int16x8_t)b;
    u32v products = (u32v)vpaddq_s32(vmull_s16(vget_low_s16(p), vget_low_s16(q)), vmull_high_s16(p, q));
#else
    u32v products = (u32v)(((i32v)((u32v)a << 16) >> 16) * ((i32v)((u32v)b << 16) >> 16)) +
                    (u32v)(((i32v)a >> 16) * ((i32v)b >> 16));
#endif
    return (vec)((u32v)c + products);
}

INLINE f64v square_root(f64v value) {
#if defined(X86)
    return X86(sqrt_pd)(value);
#elif defined(ISA_NEON)
    return (f64v)vsqrtq_f64((float64x2_t)value);
#else
    return (f64v){sqrt(value[0]), sqrt(value[1])};
#endif
}

/* A mask of the lanes of `type` in which a > b. */
INLINE vec greater(vec a, vec b, enum tc_type type) {
    switch (type) {
    case TC_I8: return (vec)((i8v)a > (i8v)b);
    case TC_I16: return (vec)((i16v)a > (i16v)b);
    case TC_U16: return (vec)((u16v)a > (u16v)b);
    case TC_I32: return (vec)((i32v)a > (i32v)b);
    case TC_U32: return (vec)((u32v)a > (u32v)b);
    case TC_I64: return (vec)((i64v)a > (i64v)b);
    case TC_U64: return (vec)(a > b);
    case TC_F32: return (vec)((f32v)a > (f32v)b);
    case TC_F64: return (vec)((f64v)a > (f64v)b);
    default: return (vec)((u8v)a > (u8v)b);
    }
}

/* The larger or the smaller of each pair of lanes; `b` where either is NaN. */
INLINE vec extreme(vec a, vec b, enum tc_type type, bool larger) {
#ifdef X86
    x86_integers p = (x86_integers)a, q = (x86_integers)b;
    switch (type) {
    case TC_I8: return (vec)(larger ? X86(max_epi8)(p, q) : X86(min_epi8)(p, q));
    case TC_U8: return (vec)(larger ? X86(max_epu8)(p, q) : X86(min_epu8)(p, q));
    case TC_I16: return (vec)(larger ? X86(max_epi16)(p, q) : X86(min_epi16)(p, q));
    case TC_U16: return (vec)(larger ? X86(max_epu16)(p, q) : X86(min_epu16)(p, q));
    case TC_I32: return (vec)(larger ? X86(max_epi32)(p, q) : X86(min_epi32)(p, q));
    case TC_U32: return (vec)(larger ? X86(max_epu32)(p, q) : X86(min_epu32)(p, q));
    case TC_F32: return (vec)(larger ? X86(max_ps)((f32v)a, (f32v)b) : X86(min_ps)((f32v)a, (f32v)b));
    case TC_F64: return (vec)(larger ? X86(max_pd)((f64v)a, (f64v)b) : X86(min_pd)((f64v)a, (f64v)b));
    default: break;
    }
#endif
    return choose(larger ? greater(a, b, type) : greater(b, a, type), a, b);
}
