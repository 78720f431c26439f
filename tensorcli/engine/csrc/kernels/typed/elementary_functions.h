/* Elementary functions of one element, within 2 ulp of the element's type.
 *
 * For float64 they are the C library's. For float32 they are series in float64, whose spare digits make up for having
 * no tables and no branches, so that a loop over one becomes vector code. */
#pragma once

#include "element.h"

enum { BY_SERIES = TYPE == TC_F32 };

INLINE double polynomial(double x, const double *coefficients, int count) {
    double sum = coefficients[count - 1];
    UNROLLED_FOR (int i = count - 2; i >= 0; i--) {
        sum = HAS_FUSED_MULTIPLY_ADD ? fma(sum, x, coefficients[i]) : sum * x + coefficients[i];
    }
    return sum;
}

/* `coefficients` is an array, from the constant term up. */
#define POLYNOMIAL(x, coefficients) polynomial(x, coefficients, sizeof coefficients / sizeof *coefficients)

/* ---- Exponentials ---- */

/* exp(x) is scale * (1 + excess), where the scale is a power of two. */
struct split_exponential {
    double scale;
    double excess;
};

INLINE struct split_exponential split_exp(double x) {
    /* Beyond this a float32 result is zero or infinite. A NaN passes both tests. */
    const double LIMIT = 120;
    static const double INVERSE_FACTORIALS[] = {1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320};
    x = x > LIMIT ? LIMIT : x;
    x = x < -LIMIT ? -LIMIT : x;
    double shifted = x * M_LOG2E + INTEGER_SHIFT;
    double rest = x - (shifted - INTEGER_SHIFT) * M_LN2;
    return (struct split_exponential){
        .scale = from_bits((to_bits(shifted) + F64_BIAS) << F64_MANTISSA_WIDTH),
        .excess = rest * POLYNOMIAL(rest, INVERSE_FACTORIALS),
    };
}

INLINE double exponential(double x) {
    if (!BY_SERIES) return exp(x);
    struct split_exponential split = split_exp(x);
    return split.scale * (1 + split.excess);
}

/* (e - 1) / (e + 1) for e = exp(2 |x|). Near zero the scale is 1, so nothing cancels. */
INLINE double hyperbolic_tangent(double x) {
    if (!BY_SERIES) return tanh(x);
    struct split_exponential split = split_exp(2 * fabs(x));
    double less_one = (split.scale - 1) + split.scale * split.excess;
    return copysign(less_one / (less_one + 2), x);
}

/* ---- Logarithms ---- */

/* Writes x as m 2^n with m between sqrt(1/2) and sqrt(2). Then log m = 2 atanh s, for s = (m - 1) / (m + 1). No
 * float32 is denormal as a float64. */
INLINE double log_by_series(double x) {
    static const double ATANH[] = {2, 2. / 3, 2. / 5, 2. / 7, 2. / 9, 2. / 11};
    uint64_t biased_exponent = (to_bits(x) + to_bits(1) - to_bits(M_SQRT1_2)) >> F64_MANTISSA_WIDTH;
    double mantissa = from_bits(to_bits(x) + to_bits(1) - (biased_exponent << F64_MANTISSA_WIDTH));
    double exponent = from_bits(biased_exponent + to_bits(INTEGER_SHIFT)) - (INTEGER_SHIFT + F64_BIAS);
    double s = (mantissa - 1) / (mantissa + 1);
    double result = exponent * M_LN2 + s * POLYNOMIAL(s * s, ATANH);
    result = x == INFINITY ? x : result;
    double if_not_positive = x == 0 ? -INFINITY : NAN;
    return x > 0 ? result : if_not_positive;
}

INLINE double natural_log(double x) { return BY_SERIES ? log_by_series(x) : log(x); }
INLINE double binary_log(double x) { return BY_SERIES ? log_by_series(x) * M_LOG2E : log2(x); }
INLINE double decimal_log(double x) { return BY_SERIES ? log_by_series(x) * M_LOG10E : log10(x); }

/* Below this size x is its own answer in float32, and above it 1 + x is exact. */
INLINE double log_of_one_plus(double x) {
    const double TINY = 0x1p-28;
    if (!BY_SERIES) return log1p(x);
    double result = log_by_series(1 + x);
    return fabs(x) < TINY ? x : result;
}

INLINE double float_power(double base, double exponent) {
    return BY_SERIES ? exponential(exponent * log_by_series(base)) : pow(base, exponent);
}

/* ---- Sines ---- */

/* The largest angle whose product with the leading part of pi / 2 is exact. */
#define LARGEST_ANGLE 0x1p20

/* sin(x + turns pi / 2). It takes whole quarter turns off x, which then choose one of two series and its sign. */
INLINE double turned_sine(double x, uint64_t turns) {
    const double QUARTER_HIGH = 0x1.921fb544p0;
    const double QUARTER_LOW = 0x1.0b4611a626331p-34;
    static const double SIN[] = {1, -1. / 6, 1. / 120, -1. / 5040, 1. / 362880};
    static const double COS[] = {1, -1. / 2, 1. / 24, -1. / 720, 1. / 40320, -1. / 3628800};
    double shifted = x * M_2_PI + INTEGER_SHIFT;
    double quarters = shifted - INTEGER_SHIFT;
    double rest = (x - quarters * QUARTER_HIGH) - quarters * QUARTER_LOW;
    turns += to_bits(shifted);
    uint64_t is_odd = -(turns & 1);
    uint64_t of_cosine = to_bits(POLYNOMIAL(rest * rest, COS));
    uint64_t of_sine = to_bits(rest * POLYNOMIAL(rest * rest, SIN));
    return from_bits(((of_cosine & is_odd) | (of_sine & ~is_odd)) ^ (turns & 2) << 62);
}

INLINE double sine(double x) { return BY_SERIES ? turned_sine(x, 0) : sin(x); }
INLINE double cosine(double x) { return BY_SERIES ? turned_sine(x, 1) : cos(x); }
INLINE double tangent(double x) { return BY_SERIES ? turned_sine(x, 0) / turned_sine(x, 1) : tan(x); }

/* ---- The rare arguments that the series do not take. A kernel computes those again, one by one. ---- */

INLINE bool is_beyond_series(enum tc_operation operation, double a, double b) {
    if (!BY_SERIES) return false;
    if (operation == OPERATION_POWER) return (a <= 0) | (a == INFINITY) | (b == 0) | !(fabs(b) < INFINITY);
    bool is_periodic = operation == OPERATION_SIN || operation == OPERATION_COS || operation == OPERATION_TAN;
    return is_periodic & (fabs(a) > LARGEST_ANGLE);
}

INLINE double by_library(enum tc_operation operation, double a, double b) {
    if (operation == OPERATION_POWER) return pow(a, b);
    if (operation == OPERATION_TAN) return tan(a);
    return operation == OPERATION_SIN ? sin(a) : cos(a);
}

/* ---- Right triangles ---- */

/* An infinite side wins even over a NaN, as in the C library. */
INLINE double hypotenuse(double a, double b) {
    if (!BY_SERIES) return hypot(a, b);
    double length = sqrt(a * a + b * b);
    bool is_infinite = (fabs(a) == INFINITY) | (fabs(b) == INFINITY);
    return is_infinite ? INFINITY : length;
}

/* atan2. The series is for the first eighth of a turn, whose upper half is measured back from the diagonal. */
INLINE double angle(double y, double x) {
    const double TAN_PI_8 = M_SQRT2 - 1;
    static const double ATAN[] = {1, -1. / 3, 1. / 5, -1. / 7, 1. / 9, -1. / 11, 1. / 13, -1. / 15, 1. / 17};
    if (!BY_SERIES) return atan2(y, x);
    bool is_steep = fabs(y) > fabs(x);
    double shorter = is_steep ? fabs(x) : fabs(y);
    double longer = is_steep ? fabs(y) : fabs(x);
    bool is_near_diagonal = shorter > longer * TAN_PI_8;
    double ratio = (is_near_diagonal ? shorter - longer : shorter) / (is_near_diagonal ? shorter + longer : longer);
    double result = ratio * POLYNOMIAL(ratio * ratio, ATAN) + (is_near_diagonal ? M_PI_4 : 0);
    /* This settles 0 / 0 and infinity / infinity too. */
    double if_equal = longer == 0 ? 0 : M_PI_4;
    result = shorter == longer ? if_equal : result;
    result = is_steep ? M_PI_2 - result : result;
    result = copysign(1, x) < 0 ? M_PI - result : result;
    return copysign(result, y);
}
