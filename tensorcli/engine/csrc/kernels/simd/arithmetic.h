/* Multiply-adds, roots and extremes, each by the instruction set's own instruction where it has one. */
#pragma once

#include "vectors.h"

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
    int16x8_t of_a = (int16x8_t)a;
    int16x8_t of_b = (int16x8_t)b;
    u32v products = (u32v)vpaddq_s32(vmull_s16(vget_low_s16(of_a), vget_low_s16(of_b)), vmull_high_s16(of_a, of_b));
#else
    i32v of_lower = ((i32v)((u32v)a << 16) >> 16) * ((i32v)((u32v)b << 16) >> 16);
    i32v of_upper = ((i32v)a >> 16) * ((i32v)b >> 16);
    u32v products = (u32v)of_lower + (u32v)of_upper;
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

/* Negates the integer lanes, of 4 or 8 bytes, that the mask has set: it flips their bits and subtracts -1. */
INLINE vec negate_where(vec mask, vec value, int size) {
    return size == 4 ? (vec)((u32v)(value ^ mask) - (u32v)mask) : (value ^ mask) - mask;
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
    case TC_U8: return (vec)((u8v)a > (u8v)b);
    default: abort(); /* no type is compared as any other */
    }
}

/* Bit i is set if a >= b in lane i. */
INLINE uint64_t at_least_bits(f32v a, f32v b) {
#if defined(ISA_AVX512) && !defined(EMULATE_AVX512)
    return _mm512_cmp_ps_mask(a, b, _CMP_GE_OQ);
#elif defined(ISA_AVX2)
    return _mm256_movemask_ps((__m256)(a >= b));
#else
    u32v mask = (u32v)(a >= b);
    uint32_t bits = 0;
    UNROLLED_FOR (int lane = 0; lane < F32_LANES; lane++) bits |= mask[lane] & 1u << lane;
    return bits;
#endif
}

enum which_extreme { SMALLER, LARGER };

/* The larger or the smaller of each pair of lanes. Where either is NaN it gives `b`, and callers rely on that. */
INLINE vec extreme(vec a, vec b, enum tc_type type, enum which_extreme which) {
    bool larger = which == LARGER;
#ifdef X86
    x86_integers p = (x86_integers)a;
    x86_integers q = (x86_integers)b;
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
