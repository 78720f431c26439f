/* Vector types of the instruction set's own width, and the operations that only move their bits.
 *
 * A lane is one of the equal parts of a vector, which holds one number. A mask is a vector whose lanes each have every
 * bit set or none, as a comparison gives. A cast between vector types keeps the bits and converts nothing. */
#pragma once

#include "engine.h"

#if defined(ISA_AVX512) && defined(EMULATE_AVX512)
#include <emulated_avx512.h>
#elif defined(ISA_AVX512) || defined(ISA_AVX2)
#include <immintrin.h>
#elif defined(ISA_NEON)
#include <arm_neon.h>
#endif

/* X86 is defined for both x86 sets, and gives an intrinsic's name at the set's width. */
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

/* Conditions that the compiler should lay the code out for. */
#define USUALLY(condition) __builtin_expect(condition, 1)
#define RARELY(condition) __builtin_expect(condition, 0)

/* SHUFFLE picks lanes by number, counting through `a` and then `b`. INDEPENDENT_FOR promises that no iteration of a
 * loop touches what another writes, so that it can become vector code without checks for overlap. */
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#define INDEPENDENT_FOR for
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (__typeof__(a)){__VA_ARGS__})
#define INDEPENDENT_FOR _Pragma("GCC ivdep") for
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

enum { CACHE_LINE_BYTES = 64 };

/* The layout of floats: a sign bit, an exponent with a bias added to it, and a mantissa. Widths are in bits. */
enum { F16_MANTISSA_WIDTH = 10, F32_MANTISSA_WIDTH = 23, F64_MANTISSA_WIDTH = 52, F32_BIAS = 127, F64_BIAS = 1023 };
#define SIGN_BIT (1ull << 63)
#define SIGN_BIT_32 (1u << 31)
#define EXPONENT_BITS (0x7ffull << F64_MANTISSA_WIDTH)
#define F32_EXPONENT_BITS (0xffu << F32_MANTISSA_WIDTH)

INLINE int exact_log2(int power_of_two) { return __builtin_ctz(power_of_two); }

/* Types through which memory of any type can be read and written, at any address. */
#define UNALIGNED __attribute__((aligned(1), may_alias))
typedef uint16_t any_u16 UNALIGNED;
typedef uint32_t any_u32 UNALIGNED;
typedef uint64_t any_u64 UNALIGNED;
typedef double any_f64 UNALIGNED;
typedef float any_f32 UNALIGNED;
typedef vec any_vec UNALIGNED;

INLINE vec load(const void *from) { return *(const any_vec *)from; }
INLINE void store(void *to, vec value) { *(any_vec *)to = value; }

/* Stores an aligned vector without fetching its cache line first, and without keeping it. `end_streaming` must come
 * before another thread reads it. */
INLINE void store_streaming(void *to, vec value) {
#if defined(ISA_AVX512) && !defined(EMULATE_AVX512)
    _mm512_stream_si512(to, (__m512i)value);
#elif defined(ISA_AVX2)
    _mm256_stream_si256(to, (__m256i)value);
#else
    store(to, value);
#endif
}

INLINE void end_streaming(void) {
#if defined(X86) && !defined(EMULATE_AVX512)
    _mm_sfence();
#endif
}

/* Prefetch the cache line `bytes` past `base`: `fetch_ahead` for reading, and `claim_ahead` for writing. A prefetch
 * never faults, so the address may lie outside any array. */
INLINE void fetch_ahead(const void *base, int64_t bytes) {
    __builtin_prefetch((const void *)((uintptr_t)base + bytes));
}
INLINE void claim_ahead(const void *base, int64_t bytes) {
    enum { FOR_WRITING = 1 };
    __builtin_prefetch((const void *)((uintptr_t)base + bytes), FOR_WRITING);
}

/* Stops the compiler from loading a value again for each of its uses. */
INLINE vec in_register(vec value) {
#if defined(X86) && !defined(EMULATE_AVX512)
    __asm__("" : "+v"(value));
#endif
    return value;
}

/* The value in every lane. Subtracting zero changes no value, not even -0, so the compiler leaves it out. */
INLINE f64v all_f64(double value) { return value - (f64v){0}; }
INLINE f32v all_f32(float value) { return value - (f32v){0}; }

/* The `size` bytes at `lane`, in every lane of that size. */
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

/* Takes each lane from one of two vectors, as the mask says. */
INLINE vec choose(vec mask, vec if_set, vec if_clear) { return (if_set & mask) | (if_clear & ~mask); }
INLINE f64v choose_f64(i64v mask, f64v if_set, f64v if_clear) {
    return (f64v)choose((vec)mask, (vec)if_set, (vec)if_clear);
}

/* A mask of the first `bytes` bytes. */
INLINE vec leading_mask(int bytes) {
    static const uint64_t SET_THEN_CLEAR[16] = {~0ull, ~0ull, ~0ull, ~0ull, ~0ull, ~0ull, ~0ull, ~0ull};
    return load((const char *)SET_THEN_CLEAR + WIDEST_VECTOR - bytes);
}

/* Moves the second `distance` bytes to the front, and leaves the rest unspecified. The distance is a power of two. */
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

/* EVENS_n lists n even numbers. EVENS takes the number of lanes in vectors of 16, 32 and 64 bytes, and lists as many
 * as this instruction set has. */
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

/* Whether any bit of the vector is set. */
INLINE bool any_bit(vec value) {
#if defined(ISA_AVX512)
    return _mm512_test_epi64_mask((__m512i)value, (__m512i)value) != 0;
#elif defined(ISA_AVX2)
    return !_mm256_testz_si256((__m256i)value, (__m256i)value);
#else
    return (value[0] | value[1]) != 0;
#endif
}
