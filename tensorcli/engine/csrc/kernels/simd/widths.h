/* Loads that widen numbers into a vector's lanes, and stores that narrow them. Each touches only the bytes of those
 * numbers. x86 has an instruction for most; elsewhere a load doubles the width as often as it needs to. */
#pragma once

#include "segments.h"

/* Loads of a part of a vector's bytes. */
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
    if (bytes == 8) return (vec){*(const any_u64 *)from};
    if (bytes == 4) return (vec){*(const any_u32 *)from};
    return (vec){*(const any_u16 *)from};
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
    vec signs;
    if (size == 1) signs = (vec)((i8v)value < 0);
    else if (size == 2) signs = (vec)((i16v)value >> 15);
    else signs = (vec)((i32v)value >> 31);
    return zip(value, is_signed ? signs : (vec){0}, size, LOWER_HALF);
#endif
}
#endif

/* Loads integers of `size` bytes into lanes of `lane_size` bytes, which is `size`, 4 or 8. */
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
    enum { F16_SIGN_BIT = 0x8000, F16_EXPONENT_BITS = 0x7c00 };
    const bool is_signed = false;
    u32v bits = (u32v)widen(halves, 2, is_signed);
    /* Shifted into place, a finite float16 is a float32 that is too small by the difference of their biases, 127 - 15.
     * An infinity or a NaN needs every bit of the exponent set instead. */
    u32v magnitude = (bits & (F16_SIGN_BIT - 1)) << (F32_MANTISSA_WIDTH - F16_MANTISSA_WIDTH);
    u32v special = (u32v)((bits & F16_EXPONENT_BITS) == F16_EXPONENT_BITS) & F32_EXPONENT_BITS;
    return (f32v)((u32v)((f32v)magnitude * 0x1p112f) | special | (bits & F16_SIGN_BIT) << 16);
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

/* A bfloat16 is the upper half of a float32. */
INLINE f32v load_bf16_as_f32(const void *from) {
    const bool is_signed = false;
    return (f32v)((u32v)load_widened(from, sizeof(uint16_t), sizeof(float), is_signed) << 16);
}

INLINE f64v load_bf16_as_f64(const void *from) {
#if defined(ISA_AVX512)
    /* Both 128-bit segments get all eight numbers, and each takes its four. An index of -1 gives a zero. */
    const __m256i PLACES = _mm256_setr_epi8(-1, -1, 0, 1, -1, -1, 2, 3, -1, -1, 4, 5, -1, -1, 6, 7, //
                                            -1, -1, 8, 9, -1, -1, 10, 11, -1, -1, 12, 13, -1, -1, 14, 15);
    return (f64v)_mm512_cvtps_pd((__m256)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_quarter(from)), PLACES));
#elif defined(ISA_AVX2)
    return (f64v)_mm256_cvtps_pd((__m128)_mm_unpacklo_epi16(_mm_setzero_si128(), load_quarter(from)));
#else
    return lower_to_f64((f32v)zip((vec){0}, load_leading(from, 4), sizeof(uint16_t), LOWER_HALF));
#endif
}

/* The values of float8s of `type`, which each lie in the lowest byte of a 32-bit lane. A denormal is converted as an
 * integer, since arithmetic on denormals is slow on some processors. */
INLINE f32v byte_floats_to_f32(vec lanes, enum tc_type type) {
    const int width = mantissa_width(type);
    const int bias = exponent_bias(type);
    const int32_t highest_number = highest_number_bits(type);
    i32v magnitude = (i32v)lanes & (int32_t)magnitude_bits(type);
    i32v normal = (magnitude << (F32_MANTISSA_WIDTH - width)) + ((F32_BIAS - bias) << F32_MANTISSA_WIDTH);
    f32v denormal = __builtin_convertvector(magnitude, f32v) * ldexpf(1, 1 - bias - width);
    u32v size = (u32v)choose((vec)(magnitude < 1 << width), (vec)denormal, (vec)normal);
    u32v is_special = (u32v)(has_infinity(type) ? magnitude >= highest_number : magnitude > highest_number);
    return (f32v)(size | (is_special & F32_EXPONENT_BITS) | ((u32v)lanes << 24 & SIGN_BIT_32));
}

INLINE f32v load_f8_as_f32(const void *from, enum tc_type type) {
    const bool is_signed = false;
    return byte_floats_to_f32(load_widened(from, 1, sizeof(float), is_signed), type);
}

INLINE f64v load_f8_as_f64(const void *from, enum tc_type type) {
    const bool is_signed = false;
    vec lanes = load_widened(from, 1, sizeof(double), is_signed);
    f32v values = byte_floats_to_f32(even_lanes(lanes, lanes, sizeof(float)), type);
    return load_f32_as_f64(&values);
}

INLINE void store_as_f32(void *to, f64v value) {
    typedef float half_vector __attribute__((vector_size(VECTOR_BYTES / 2), aligned(1), may_alias));
    *(half_vector *)to = __builtin_convertvector(value, half_vector);
}

#ifdef X86
/* The hardware goes through float32, and rounding twice could turn a value near a tie into a tie. So the digits that
 * float32 lacks are cut off first, and its last bit is set if any of them was ("round to odd"). */
INLINE void store_as_f16(void *to, f64v value) {
    const uint64_t DROPPED = (1 << (F64_MANTISSA_WIDTH - F32_MANTISSA_WIDTH)) - 1;
    f64v odd = (f64v)(((vec)value | (((vec)value & DROPPED) + DROPPED)) & ~DROPPED);
#ifdef ISA_AVX512
    _mm_storeu_si128(to, _mm256_cvtps_ph(__builtin_convertvector(odd, __m256), _MM_FROUND_TO_NEAREST_INT));
#else
    _mm_storel_epi64(to, _mm_cvtps_ph(__builtin_convertvector(odd, __m128), _MM_FROUND_TO_NEAREST_INT));
#endif
}

INLINE void store_8_as_f16(void *to, const void *floats) {
    _mm_storeu_si128(to, _mm256_cvtps_ph(_mm256_loadu_ps(floats), _MM_FROUND_TO_NEAREST_INT));
}

/* Stores four vectors as integers of 1 or 2 bytes, rounded half to even and clamped. Lanes must be under 2^31. */
INLINE void store_saturated(void *to, const f64v values[4], int size, bool is_signed) {
    __m128i parts[F64_LANES];
    UNROLLED_FOR (int i = 0; i < 4; i++) {
        __auto_type integers = X86(cvtpd_epi32)(values[i]);
        memcpy(&parts[i * F64_LANES / 4], &integers, sizeof integers);
    }
    /* Each pack halves the width and clamps: to 16 bits, and for bytes once more. */
    UNROLLED_FOR (int i = 0; i < F64_LANES / 2; i++)
        parts[i] = is_signed || size == 1 ? _mm_packs_epi32(parts[2 * i], parts[2 * i + 1])
                                          : _mm_packus_epi32(parts[2 * i], parts[2 * i + 1]);
    UNROLLED_FOR (int i = 0; i < F64_LANES / 4 * size; i++) {
        __m128i packed;
        if (size == 2) packed = parts[i];
        else if (is_signed) packed = _mm_packs_epi16(parts[2 * i], parts[2 * i + 1]);
        else packed = _mm_packus_epi16(parts[2 * i], parts[2 * i + 1]);
        _mm_storeu_si128((__m128i *)to + i, packed);
    }
}
#endif
