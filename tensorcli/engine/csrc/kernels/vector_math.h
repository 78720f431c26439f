/* Floating-point building blocks on vectors. */
#pragma once

#include "simd.h"

#define SIGN_BIT (1ull << 63)
#define EXPONENT_BITS (0x7ffull << 52)
/* Adding this to a number under 2^51 rounds it to an integer and leaves that in the low bits. */
#define INTEGER_SHIFT 0x1.8p52

INLINE f64v larger_f64(f64v a, f64v b) { return (f64v)extreme((vec)a, (vec)b, TC_F64, true); }
INLINE f64v smaller_f64(f64v a, f64v b) { return (f64v)extreme((vec)a, (vec)b, TC_F64, false); }
INLINE f64v absolute_f64(f64v value) { return (f64v)((vec)value & ~SIGN_BIT); }
INLINE i64v is_finite(f64v value) { return (i64v)(absolute_f64(value) < INFINITY); }

/* For integers under 2^51 in size. */
INLINE f64v small_to_f64(vec value) { return (f64v)(value + (vec)all_f64(INTEGER_SHIFT)) - INTEGER_SHIFT; }

/* A 64-bit integer is the sum of these two, each of which is exact. */
INLINE f64v low_half_f64(vec value) { return small_to_f64(value & 0xffffffff); }
INLINE f64v high_half_f64(vec value, bool is_signed) {
    vec biased = (is_signed ? value ^ SIGN_BIT : value) >> 32;
    return (f64v)(biased | (vec)all_f64(0x1p84)) - (is_signed ? 0x1p84 + 0x1p63 : 0x1p84);
}
INLINE f64v integer_to_f64(vec value, bool is_signed) { return high_half_f64(value, is_signed) + low_half_f64(value); }

/* What `sum`, the rounded a + b, lost; exact, by Knuth's two-sum. */
INLINE f64v rounding_error_f64(f64v a, f64v b, f64v sum) {
    f64v from_b = sum - a;
    return (a - (sum - from_b)) + (b - from_b);
}

INLINE f32v rounding_error_f32(f32v a, f32v b, f32v sum) {
    f32v from_b = sum - a;
    return (a - (sum - from_b)) + (b - from_b);
}

/* exp(x) for x <= 0, to be added to a sum of at least 1. Anything far below, and NaN, gives a value too small to
 * matter there, which keeps denormals out. x = n ln 2 + r, with the first part of ln 2 short enough to be exact. */
INLINE f32v decay_f32(f32v x) {
    /* The polynomial with the least relative error, under 1e-7, on |r| <= ln(2) / 2. */
    static const float C[] = {1, 0.9999997f, 0.4999915f, 0.16667637f, 0.041897975f, 0.008290307f};
    x = (f32v)extreme((vec)x, (vec)all_f32(-60), TC_F32, true);
    f32v shifted = multiply_add_f32(x, all_f32((float)M_LOG2E), all_f32(0x1.8p23f)), n = shifted - 0x1.8p23f;
    f32v r = HAS_FUSED_MULTIPLY_ADD ? multiply_add_f32(n, all_f32((float)-M_LN2), x)
                                    : (x - n * 0x1.62e4p-1f) + n * (float)(0x1.62e4p-1 - M_LN2);
    /* Terms in pairs make a shorter chain than Horner's. */
    f32v series = multiply_add_f32(all_f32(C[5]), r, all_f32(C[4]));
    UNROLLED_FOR (int term = 2; term >= 0; term -= 2)
        series = multiply_add_f32(series, r * r, multiply_add_f32(all_f32(C[term + 1]), r, all_f32(C[term])));
    return (f32v)((u32v)series + ((u32v)shifted << 23));
}

#define LN2_HIGH 0x1.62e42feep-1
#define LN2_LOW 0x1.a39ef35793c76p-33

INLINE f64v decay_f64(f64v x) {
    static const double TAYLOR[] = {
        1. / 479001600, 1. / 39916800, 1. / 3628800, 1. / 362880, 1. / 40320, 1. / 5040, 1. / 720,
        1. / 120,       1. / 24,       1. / 6,       0.5,         1,          1};
    x = larger_f64(x, all_f64(-200));
    f64v shifted = multiply_add_f64(x, all_f64(M_LOG2E), all_f64(INTEGER_SHIFT)), n = shifted - INTEGER_SHIFT;
    f64v r = multiply_add_f64(n, all_f64(-LN2_LOW), multiply_add_f64(n, all_f64(-LN2_HIGH), x));
    f64v series = all_f64(TAYLOR[0]);
    UNROLLED_FOR (int term = 1; term < 13; term += 2)
        series = multiply_add_f64(series, r * r, multiply_add_f64(all_f64(TAYLOR[term]), r, all_f64(TAYLOR[term + 1])));
    return (f64v)((vec)series + ((vec)shifted << 52));
}

/* Moves most of x's exponent into `exponent`, exactly. What is left is in [1, 4), or at least 2^-51 if x was denormal;
 * zeros, infinities and NaNs stay as they are. */
INLINE f64v split_exponent(f64v x, vec *exponent) {
    vec power = (vec)smaller_f64((f64v)((vec)x & EXPONENT_BITS), all_f64(0x1p1022));
    *exponent += (power >> 52) - 1023;
    return x * (f64v)((0x7feull << 52) - power);
}

/* x 2^exponent for x near 1, in steps that each stay in range. */
INLINE f64v join_exponent(f64v x, vec exponent) {
    if (!any_bit((exponent + 512) >> 10)) return x * (f64v)((exponent + 1023) << 52);
    i64v left = (i64v)exponent;
    UNROLLED_FOR (int step = 0; step < 3; step++) {
        vec part = extreme(extreme((vec)left, (vec)((i64v){0} - 900), TC_I64, true), (vec){0} + 900, TC_I64, false);
        x *= (f64v)((part + 1023) << 52);
        left -= (i64v)part;
    }
    return x;
}

/* log(x unit), where the unit is a power of two and the product need not be representable. */
INLINE f64v logarithm(f64v x, f64v unit) {
    vec exponent = ((vec)unit >> 52) - 1023;
    f64v mantissa = split_exponent(split_exponent(x, &exponent), &exponent);
    i64v is_high = (i64v)(mantissa > M_SQRT2);
    mantissa = choose_f64(is_high, mantissa * 0.5, mantissa);
    f64v n = small_to_f64(exponent - (vec)is_high);
    /* log m = 2 atanh s, and |s| < 0.172. */
    f64v s = (mantissa - 1) / (mantissa + 1), square = s * s, series = all_f64(2. / 21);
    UNROLLED_FOR (int odd = 19; odd > 1; odd -= 2) series = multiply_add_f64(series, square, all_f64(2. / odd));
    f64v result = n * LN2_HIGH + (2 * s + multiply_add_f64(s * square, series, n * LN2_LOW));
    result = choose_f64((i64v)(x > 0), result, choose_f64((i64v)(x == 0), all_f64(-INFINITY), all_f64(NAN)));
    return choose_f64((i64v)(x == INFINITY), x, result);
}

/* One vector of a field of 8-byte lanes. */
INLINE f64v lanes_at(const void *field, int64_t lane) { return (f64v)load((const char *)field + 8 * lane); }
INLINE void set_lanes(void *field, int64_t lane, f64v value) { store((char *)field + 8 * lane, (vec)value); }
