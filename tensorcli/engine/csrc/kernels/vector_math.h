/* Floating-point functions of whole vectors: exact conversions, rounding errors, exp and log. They work on the bits of
 * their arguments and evaluate polynomials, since the C library takes one number at a time. */
#pragma once

#include "simd.h"

#define LOW_HALF_BITS 0xffffffff

/* Floats of this size are 1 apart. Adding it to a number under 2^51 in size (2^22 for float32) therefore rounds that to
 * an integer, and leaves the integer in the sum's low bits. */
#define INTEGER_SHIFT 0x1.8p52
#define INTEGER_SHIFT_F32 0x1.8p23f

INLINE f64v larger_f64(f64v a, f64v b) { return (f64v)extreme((vec)a, (vec)b, TC_F64, LARGER); }
INLINE f64v smaller_f64(f64v a, f64v b) { return (f64v)extreme((vec)a, (vec)b, TC_F64, SMALLER); }
INLINE f64v absolute_f64(f64v value) { return (f64v)((vec)value & ~SIGN_BIT); }
INLINE i64v is_finite(f64v value) { return (i64v)(absolute_f64(value) < INFINITY); }

/* 2^exponent, for exponents from -1022 to 1023, and the reverse. */
INLINE f64v power_of_two(vec exponent) { return (f64v)((exponent + F64_BIAS) << F64_MANTISSA_WIDTH); }
INLINE vec exponent_of(f64v power) { return ((vec)power >> F64_MANTISSA_WIDTH) - F64_BIAS; }

/* 1 / power for a power of two, by negating its exponent. */
INLINE f64v inverse_of_power(f64v power) { return (f64v)((2ull * F64_BIAS << F64_MANTISSA_WIDTH) - (vec)power); }

/* ---- Integers to float64, for which AVX2 has no instruction ---- */

/* For integers under 2^51 in size: INTEGER_SHIFT in reverse. */
INLINE f64v small_to_f64(vec value) { return (f64v)(value + (vec)all_f64(INTEGER_SHIFT)) - INTEGER_SHIFT; }

/* A 64-bit integer is the sum of these two, each of which is exact. */
INLINE f64v low_half_f64(vec value) { return small_to_f64(value & LOW_HALF_BITS); }
INLINE f64v high_half_f64(vec value, bool is_signed) {
    /* The last bit of 2^84 is worth 2^32. Flipping the sign bit adds 2^63, which makes a signed integer unsigned. */
    vec biased = (is_signed ? value ^ SIGN_BIT : value) >> 32;
    return (f64v)(biased | (vec)all_f64(0x1p84)) - (is_signed ? 0x1p84 + 0x1p63 : 0x1p84);
}
INLINE f64v integer_to_f64(vec value, bool is_signed) { return high_half_f64(value, is_signed) + low_half_f64(value); }

/* ---- Rounding errors ---- */

/* Exactly what was lost when a + b was rounded to `sum` (Knuth's two-sum). */
INLINE f64v rounding_error_f64(f64v a, f64v b, f64v sum) {
    f64v from_b = sum - a;
    return (a - (sum - from_b)) + (b - from_b);
}

INLINE f32v rounding_error_f32(f32v a, f32v b, f32v sum) {
    f32v from_b = sum - a;
    return (a - (sum - from_b)) + (b - from_b);
}

/* ---- Exponentials ---- */

/* `decay` is exp(x) for x <= 0, as a term of a sum that is at least 1. A very negative x, or a NaN, gives a value too
 * small to matter in that sum but never a denormal, which would be slow.
 *
 * It writes x as n ln 2 + r with a whole n, takes exp(r) from a polynomial, and adds n to the exponent of that. The
 * polynomial goes two terms at a time, which has fewer dependent steps than Horner's rule. */
INLINE f32v decay_f32(f32v x) {
    enum { NEGLIGIBLE = -60 };
    /* The polynomial with the least relative error, under 1e-7, on |r| <= ln(2) / 2, from the constant term up. */
    static const float C[] = {1, 0.9999997f, 0.4999915f, 0.16667637f, 0.041897975f, 0.008290307f};
    /* So few digits of ln 2 that their product with n is exact, even without a fused multiply-add. */
    const float SHORT_LN2 = 0x1.62e4p-1f;
    x = (f32v)extreme((vec)x, (vec)all_f32(NEGLIGIBLE), TC_F32, LARGER);
    f32v shifted = multiply_add_f32(x, all_f32((float)M_LOG2E), all_f32(INTEGER_SHIFT_F32));
    f32v n = shifted - INTEGER_SHIFT_F32;
    f32v r = HAS_FUSED_MULTIPLY_ADD ? multiply_add_f32(n, all_f32((float)-M_LN2), x)
                                    : (x - n * SHORT_LN2) + n * (float)(SHORT_LN2 - M_LN2);
    f32v series = multiply_add_f32(all_f32(C[5]), r, all_f32(C[4]));
    UNROLLED_FOR (int term = 2; term >= 0; term -= 2)
        series = multiply_add_f32(series, r * r, multiply_add_f32(all_f32(C[term + 1]), r, all_f32(C[term])));
    return (f32v)((u32v)series + ((u32v)shifted << F32_MANTISSA_WIDTH));
}

/* ln 2 as a sum. The first part has so few digits that its product with an exponent is exact. */
#define LN2_HIGH 0x1.62e42feep-1
#define LN2_LOW 0x1.a39ef35793c76p-33

INLINE f64v decay_f64(f64v x) {
    enum { NEGLIGIBLE = -200, TERMS = 13 };
    /* 1 / k!, from k = 12 down. */
    static const double TAYLOR[TERMS] = {
        1. / 479001600, 1. / 39916800, 1. / 3628800, 1. / 362880, 1. / 40320, 1. / 5040, 1. / 720,
        1. / 120,       1. / 24,       1. / 6,       0.5,         1,          1};
    x = larger_f64(x, all_f64(NEGLIGIBLE));
    f64v shifted = multiply_add_f64(x, all_f64(M_LOG2E), all_f64(INTEGER_SHIFT));
    f64v n = shifted - INTEGER_SHIFT;
    f64v r = multiply_add_f64(n, all_f64(-LN2_LOW), multiply_add_f64(n, all_f64(-LN2_HIGH), x));
    f64v series = all_f64(TAYLOR[0]);
    UNROLLED_FOR (int term = 1; term < TERMS; term += 2)
        series = multiply_add_f64(series, r * r, multiply_add_f64(all_f64(TAYLOR[term]), r, all_f64(TAYLOR[term + 1])));
    return (f64v)((vec)series + ((vec)shifted << F64_MANTISSA_WIDTH));
}

/* ---- Mantissas, exponents and logarithms ---- */

/* Divides x by a power of two, exactly, and adds that power's exponent to `exponent`. The size of the result is in
 * [1, 4), or at least 2^-51 if x was denormal. Zeros, infinities and NaNs stay as they are. */
INLINE f64v split_exponent(f64v x, vec *exponent) {
    const double LARGEST_INVERTIBLE = 0x1p1022;
    f64v power = smaller_f64((f64v)((vec)x & EXPONENT_BITS), all_f64(LARGEST_INVERTIBLE));
    *exponent += exponent_of(power);
    return x * inverse_of_power(power);
}

/* x 2^exponent, for x near 1 and any exponent. A large one is applied in steps whose powers of two float64 can hold;
 * together they reach past both ends of its range. */
INLINE f64v join_exponent(f64v x, vec exponent) {
    enum { SMALL_WIDTH = 10, STEPS = 3, LARGEST_STEP = 900 };
    /* This is zero for exponents from -512 to 511. */
    vec excess = (exponent + (1 << (SMALL_WIDTH - 1))) >> SMALL_WIDTH;
    if (!any_bit(excess)) return x * power_of_two(exponent);
    i64v left = (i64v)exponent;
    UNROLLED_FOR (int step = 0; step < STEPS; step++) {
        vec part = extreme((vec)left, (vec)((i64v){0} - LARGEST_STEP), TC_I64, LARGER);
        part = extreme(part, (vec){0} + LARGEST_STEP, TC_I64, SMALLER);
        x *= power_of_two(part);
        left -= (i64v)part;
    }
    return x;
}

/* log(x unit), where the unit is a power of two and the product may be out of float64's range. It writes the product
 * as m 2^n, with m between sqrt(1/2) and sqrt(2), and gives n ln 2 + log m. */
INLINE f64v logarithm(f64v x, f64v unit) {
    enum { HIGHEST_POWER = 21 };
    vec exponent = exponent_of(unit);
    f64v mantissa = split_exponent(x, &exponent);
    /* The second split brings denormals and the largest numbers into [1, 2) too. */
    mantissa = split_exponent(mantissa, &exponent);
    i64v is_high = (i64v)(mantissa > M_SQRT2);
    mantissa = choose_f64(is_high, mantissa * 0.5, mantissa);
    f64v n = small_to_f64(exponent - (vec)is_high); /* a set mask is -1 */

    /* log m = 2 atanh s = 2 (s + s^3 / 3 + s^5 / 5 + ...), and |s| < 0.172. */
    f64v s = (mantissa - 1) / (mantissa + 1);
    f64v square = s * s;
    f64v series = all_f64(2. / HIGHEST_POWER);
    UNROLLED_FOR (int odd = HIGHEST_POWER - 2; odd > 1; odd -= 2)
        series = multiply_add_f64(series, square, all_f64(2. / odd));
    f64v result = n * LN2_HIGH + (2 * s + multiply_add_f64(s * square, series, n * LN2_LOW));

    f64v if_not_positive = choose_f64((i64v)(x == 0), all_f64(-INFINITY), all_f64(NAN));
    result = choose_f64((i64v)(x > 0), result, if_not_positive);
    return choose_f64((i64v)(x == INFINITY), x, result);
}

/* ---- Arrays of 8-byte lanes ---- */

/* Loads or stores the vector that starts at lane number `lane`. Integers pass through unchanged, by a cast. */
INLINE f64v lanes_at(const void *field, int64_t lane) { return (f64v)load((const char *)field + 8 * lane); }
INLINE void set_lanes(void *field, int64_t lane, f64v value) { store((char *)field + 8 * lane, (vec)value); }
