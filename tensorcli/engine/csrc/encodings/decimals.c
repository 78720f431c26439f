/* The digits that identify a short float. Printed as a float64, it would show digits that it does not have. */
#include "arrays/copy.h"

/* A reader rounds to float64 first, and `decimal` may itself be an ulp or two off, so a near-tie does not count. */
static bool reads_back(double decimal, const char *value, enum tc_type type) {
    double nearby[] = {decimal * (1 - 0x1p-50), decimal * (1 + 0x1p-50)};
    char narrowed[2 * sizeof(float)];
    int size = SIZE_OF(type);
    convert(narrowed, type, nearby, TC_F64, 2, false);
    return !memcmp(narrowed, value, size) && !memcmp(narrowed + size, value, size);
}

static double shortest_decimal(double exact, const char *value, enum tc_type type) {
    /* Any decimal this short survives a trip through a normal number, so a shorter one only has trailing zeros. */
    int digits = 1;
    if (type == TC_F16 && fabs(exact) >= 0x1p-14) digits = 3;
    if (type == TC_F32 && fabs(exact) >= 0x1p-126) digits = 6;
    double scale = pow(10, digits - 1 - floor(log10(fabs(exact))));
    for (; digits < 9 && !reads_back(rint(exact * scale) / scale, value, type); digits++) scale *= 10;
    return digits < 9 ? rint(exact * scale) / scale : exact;
}

void tc_shortest_decimals(double *to, const void *values, enum tc_type type, int64_t count) {
    convert(to, TC_F64, values, type, count, false);
    for (int64_t i = 0; i < count; i++)
        if (isfinite(to[i]) && to[i] != 0)
            to[i] = shortest_decimal(to[i], (const char *)values + i * SIZE_OF(type), type);
}
