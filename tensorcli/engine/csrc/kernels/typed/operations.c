/* One element type's kernel for each row of tables/operations.h. The build compiles this file once for each type and
 * instruction set. The loops are plain, and the compiler turns them into vector code. */
#include "elementary_functions.h"
#include "kernels/exports.h"

/* Programs compute in the types of ON_NUMBERS. Any other is converted first. */
enum {
    ON_FLOATS = TYPE == TC_F32 || TYPE == TC_F64,
    ON_INT32 = TYPE == TC_I32,
    ON_INT64 = TYPE == TC_I64,
    ON_64_BITS = TYPE == TC_I64 || TYPE == TC_U64,
    ON_INTEGERS = ON_INT32 || ON_64_BITS,
    ON_NUMBERS = ON_FLOATS || ON_INTEGERS,
    /* The stored types whose every value is exact in that float type. */
    IS_SHORT_INTEGER = !FLOATING && TYPE != TC_BOOL && SIZE <= 2,
    WITHIN_F32 = IS_SHORT_INTEGER || TYPE == TC_F32,
    WITHIN_F64 = WITHIN_F32 || SIZE == 4 || TYPE == TC_F64,
};

typedef int32_t truth UNALIGNED;
/* The type in which overflow is defined: a signed integer's unsigned twin, and otherwise the element's own. */
typedef __typeof__(_Generic((PASTE(TYPE, SCALAR))0,
                       int32_t: (uint32_t)0,
                       int64_t: (uint64_t)0,
                       default: (PASTE(TYPE, SCALAR))0)) wrapping;

INLINE bool is_nan_element(element a) { return FLOATING && isnan((double)a); }

/* ---- Division that rounds down, as in Python ---- */

INLINE bool have_unlike_signs(double a, double b) { return (a < 0) != (b < 0); }

/* NumPy's `floor_divide`: it agrees with the remainder even where a / b rounds up to a whole number. */
INLINE double float_quotient(double a, double b) {
    if (b == 0) return a / b;
    double rest = fmod(a, b);
    double quotient = rint((a - rest) / b);
    if (rest != 0 && have_unlike_signs(rest, b)) quotient -= 1;
    return quotient == 0 ? copysign(0, a / b) : quotient;
}

INLINE double float_remainder(double a, double b) {
    double rest = fmod(a, b);
    if (rest == 0) return copysign(0, b);
    return have_unlike_signs(rest, b) ? rest + b : rest;
}

INLINE int64_t integer_quotient(int64_t a, int64_t b) {
    if (b == 0) return 0;
    /* The processor traps on the lowest integer over -1. */
    if (b == -1) return (int64_t)-(uint64_t)a;
    bool was_rounded_up = a % b != 0 && (a < 0) != (b < 0);
    return a / b - was_rounded_up;
}

INLINE element floor_quotient(element a, element b) {
    if (FLOATING) return float_quotient(a, b);
    /* Vectors divide only floats. Float64 does so exactly enough for 32 bits, and planning sees that the result fits.
     */
    if (SIZE == 4) return b == 0 ? 0 : (int32_t)floor((double)a / (b == 0 ? 1 : b));
    return integer_quotient(a, b);
}

INLINE element floor_remainder(element a, element b) {
    if (FLOATING) return float_remainder(a, b);
    return b == 0 ? 0 : (wrapping)a - (wrapping)floor_quotient(a, b) * (wrapping)b;
}

/* ---- Integer overflow ---- */

/* A sum has overflowed if its sign is that of neither term. */
INLINE bool sum_overflows(uint64_t a, uint64_t b) { return (((a + b) ^ a) & ((a + b) ^ b)) >> 63; }
INLINE bool difference_overflows(uint64_t a, uint64_t b) { return ((a ^ b) & ((a - b) ^ a)) >> 63; }

INLINE bool product_overflows(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product);
}

/* By squaring. Returns whether it overflowed. A negative exponent counts as 0. */
INLINE bool raise_integer(int64_t base, int64_t exponent, int64_t *result) {
    bool overflows = false;
    *result = 1;
    for (; exponent > 0; exponent >>= 1) {
        if (exponent & 1) overflows |= __builtin_mul_overflow(*result, base, result);
        if (exponent > 1) overflows |= __builtin_mul_overflow(base, base, &base);
    }
    return overflows;
}

INLINE bool power_overflows(int64_t base, int64_t exponent) {
    int64_t result;
    return raise_integer(base, exponent, &result);
}

INLINE element power(element a, element b) {
    if (FLOATING) return float_power(a, b);
    int64_t result;
    raise_integer(a, b, &result);
    return result;
}

/* The largest integers round up to a float outside their type, which must not be converted back. */
INLINE bool rounds_as_f64(element a) {
    const double beyond = SIGNED ? 0x1p63 : 0x1p64;
    double rounded = a;
    return (rounded >= beyond) | ((element)(rounded >= beyond ? 0 : rounded) != a);
}

/* ---- The kernels. The compiler drops the loads of arguments that an expression does not use. ---- */

INLINE void redo_beyond_series(enum tc_operation operation, element *to, const element *a, const element *b,
                               int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        if (is_beyond_series(operation, a[i], b[i])) to[i] = by_library(operation, a[i], b[i]);
    }
}

#define DEFINE_KERNEL(name, applies, result_type, first_type, other_type, expression)                                  \
    static void compute_##name(void *restrict to, const void *restrict first, const void *restrict second,             \
                               const void *restrict third, int64_t count) {                                            \
        int32_t needs_library = 0;                                                                                     \
        for (int64_t i = 0; i < count; i++) {                                                                          \
            first_type a = ((const first_type *)first)[i];                                                             \
            other_type b = ((const other_type *)second)[i];                                                            \
            __attribute__((unused)) other_type c = ((const other_type *)third)[i];                                     \
            ((result_type *)to)[i] = expression;                                                                       \
            needs_library |= is_beyond_series(OPERATION_##name, a, b);                                                 \
        }                                                                                                              \
        if (needs_library) redo_beyond_series(OPERATION_##name, to, first, second, count);                             \
    }
FOR_EACH_OPERATION(DEFINE_KERNEL)

#define KERNEL_ENTRY(name, applies, ...) [OPERATION_##name] = applies ? compute_##name : NULL,
operation_kernel *const OPERATIONS_OF(TYPE)[TC_OPERATIONS] = {FOR_EACH_OPERATION(KERNEL_ENTRY)};
