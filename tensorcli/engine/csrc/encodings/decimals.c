/* Finds the shortest decimal for a float16 or float32, which printed as a float64 would show digits that it does not
 * have. It rounds the value to more and more digits, until the decimal converts back to the same bits. */
#include <float.h>

#include "arrays/copy.h"

enum {
    /* Every decimal with this many digits survives a trip through a normal number of the type. */
    F16_SAFE_DIGITS = 3,
    F32_SAFE_DIGITS = 6,
    MAX_DIGITS = 9, /* enough to identify any float32 */
};

static const double F16_SMALLEST_NORMAL = 0x1p-14;

/* `decimal` may be off by an ulp or two of float64, and a reader will round it to float64 before narrowing it. To be
 * safe from both, its near neighbours on either side must convert to `value`. */
static bool reads_back(double decimal, const char *value, enum tc_type type) {
    enum { NEIGHBOURS = 2 };
    const double FEW_ULPS = 0x1p-50;
    double neighbours[NEIGHBOURS] = {decimal * (1 - FEW_ULPS), decimal * (1 + FEW_ULPS)};
    char narrowed[NEIGHBOURS * sizeof(float)];
    int size = SIZE_OF(type);
    convert(narrowed, type, neighbours, TC_F64, NEIGHBOURS, ALLOW_OVERFLOW);
    return memcmp(narrowed, value, size) == 0 && memcmp(narrowed + size, value, size) == 0;
}

/* A normal number need not try fewer than the safe digits. If a shorter decimal reads back, rounding to the safe digits
 * gives that same decimal with zeros after it. */
static int first_digits_to_try(double exact, enum tc_type type) {
    if (type == TC_F16 && fabs(exact) >= F16_SMALLEST_NORMAL) return F16_SAFE_DIGITS;
    if (type == TC_F32 && fabs(exact) >= FLT_MIN) return F32_SAFE_DIGITS;
    return 1;
}

/* `exact` is `value` as a float64. It is returned as it is if nothing shorter than MAX_DIGITS reads back. */
static double shortest_decimal(double exact, const char *value, enum tc_type type) {
    int first_digits = first_digits_to_try(exact, type);
    double scale = pow(10, first_digits - 1 - floor(log10(fabs(exact))));
    for (int digits = first_digits; digits < MAX_DIGITS; digits++) {
        double decimal = rint(exact * scale) / scale;
        if (reads_back(decimal, value, type)) return decimal;
        scale *= 10;
    }
    return exact;
}

void tc_shortest_decimals(double *to, const void *values, enum tc_type type, int64_t count) {
    convert(to, TC_F64, values, type, count, ALLOW_OVERFLOW);
    for (int64_t i = 0; i < count; i++) {
        const char *value = (const char *)values + i * SIZE_OF(type);
        if (isfinite(to[i]) && to[i] != 0) to[i] = shortest_decimal(to[i], value, type);
    }
}
