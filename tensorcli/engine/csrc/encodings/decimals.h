/* The shortest decimal that stands for a float. */
#pragma once

#include "engine.h"

/* digits * 10^exponent */
struct decimal {
    uint64_t digits; /* the last is not a zero */
    int exponent;
};

/* Of the decimals with the fewest digits that read back as `value`, the nearest. The value is finite and positive, and
 * is one of `type`, which is float16, float32 or float64. */
struct decimal shortest_decimal(double value, enum tc_type type);
