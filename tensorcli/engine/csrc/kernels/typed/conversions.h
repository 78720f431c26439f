/* Conversions between the element type and the wide types (float32, float64 and 64-bit integers), through which any
 * type converts to any other. Most are plain loops without branches, which the compiler turns into vector code. */
#pragma once

#include "element.h"

/* ---- Widening ---- */

/* One element's value. For float16 it gives the bits, since only vector loads convert that type. */
INLINE element element_at(const void *from, int64_t i) {
    element value = ((const element *)from)[i];
    if (TYPE == TC_BOOL) return value != 0 ? 1 : 0;
    return value;
}

/* Converts to floats of `lane_size` bytes. The last few elements go through a copy, so as to touch nothing beyond. */
INLINE void widen_by_vectors(char *to, const char *from, int64_t count, int lane_size) {
    const int lanes = VECTOR_BYTES / lane_size;
    int64_t i = 0;
    for (; i + lanes <= count; i += lanes)
        store(to + i * lane_size, lane_size == 8 ? (vec)load_f64(from + i * SIZE) : load_compared(from + i * SIZE));
    if (i == count) return;
    vec rest = {0};
    memcpy(&rest, from + i * SIZE, (count - i) * SIZE);
    rest = lane_size == 8 ? (vec)load_f64(&rest) : load_compared(&rest);
    memcpy(to + i * lane_size, &rest, (count - i) * lane_size);
}

static void to_f32(void *restrict to, const void *restrict from, int64_t count) {
    if (TYPE == TC_F16) {
        widen_by_vectors(to, from, count, sizeof(float));
        return;
    }
    for (int64_t i = 0; i < count; i++) ((any_f32 *)to)[i] = element_at(from, i);
}

static void to_f64(void *to, const void *from, int64_t count) { widen_by_vectors(to, from, count, sizeof(double)); }

static void to_i32(void *restrict to, const void *restrict from, int64_t count) {
    for (int64_t i = 0; i < count; i++) ((any_u32 *)to)[i] = (int32_t)element_at(from, i);
}

static void to_i64(void *restrict to, const void *restrict from, int64_t count) {
    for (int64_t i = 0; i < count; i++) ((any_u64 *)to)[i] = (int64_t)element_at(from, i);
}

/* ---- Narrowing ---- */

/* The smallest magnitudes that round to infinity. */
#define F16_OVERFLOW 65520
#define F32_OVERFLOW 0x1.ffffffp127

/* The bits of the nearest float16, ties to even.
 *
 * Adding a large power of two, the rounder, whose last place is worth as much as the float16's, makes the hardware do
 * the rounding, and leaves the float16's digits in the sum's low bits. Their leading 1 adds one to the exponent field,
 * which is therefore set one too low; a denormal has no leading 1, and so gets the field 0 that it needs. */
INLINE uint16_t to_half(double value) {
    enum { DROPPED_BITS = F64_MANTISSA_WIDTH - F16_MANTISSA_WIDTH, LOWEST_EXPONENT = -14, QUIET_NAN = 0x7e00 };
    const double SMALLEST_NORMAL = 0x1p-14;
    const double BECOMES_INFINITY = 0x1p16;
    double size = fabs(value) < BECOMES_INFINITY ? fabs(value) : BECOMES_INFINITY;
    uint64_t power = to_bits(size > SMALLEST_NORMAL ? size : SMALLEST_NORMAL) & EXPONENT_BITS;
    uint64_t rounder = power + ((uint64_t)DROPPED_BITS << F64_MANTISSA_WIDTH);
    uint64_t exponent_field = (power >> DROPPED_BITS) - ((F64_BIAS + LOWEST_EXPONENT) << F16_MANTISSA_WIDTH);
    uint64_t half = exponent_field + to_bits(size + from_bits(rounder)) - rounder;
    uint64_t sign = to_bits(value) >> 63 << 15;
    return (value == value ? half : QUIET_NAN) | sign;
}

/* The largest float64 in an integer type's range. Just below 2^63 float64s are 1024 apart, and below 2^64, 2048. */
#define TOP_F64_SPACING (SIGNED ? 1024 : 2048)
#define HIGHEST_F64 ((double)(SIZE == 8 ? HIGHEST - HIGHEST % TOP_F64_SPACING : HIGHEST))

/* The nearest element, ties to even. An integer is clamped to its range, and NaN gives the lowest. */
INLINE element nearest_element(double value) {
    if (TYPE == TC_F16) return to_half(value);
    if (FLOATING) return value;
    value = value > LOWEST ? value : LOWEST;
    if (SIZE == 8) return value > HIGHEST_F64 ? (element)HIGHEST : (element)rint(value);
    return (int64_t)to_bits((value < HIGHEST_F64 ? value : HIGHEST_F64) + INTEGER_SHIFT);
}

/* How much `store_nearest` takes at once. */
enum { NARROWED_VECTORS = 4, NARROWED_ELEMENTS = NARROWED_VECTORS * F64_LANES };

INLINE void store_nearest_vector(element *to, f64v values) {
    if (TYPE == TC_F64) store(to, (vec)values);
    else if (TYPE == TC_F32) store_as_f32(to, values);
#ifdef X86
    else if (TYPE == TC_F16) store_as_f16(to, values);
#endif
    else
        UNROLLED_FOR (int lane = 0; lane < F64_LANES; lane++) to[lane] = nearest_element(values[lane]);
}

/* Stores what `nearest_element` gives for each value, except that a NaN may become any integer. Overwrites `values`. */
INLINE void store_nearest(element *to, f64v values[NARROWED_VECTORS]) {
#ifdef X86
    if (!FLOATING && SIZE <= 2) {
        UNROLLED_FOR (int v = 0; v < NARROWED_VECTORS; v++) values[v] = smaller_f64(values[v], all_f64(HIGHEST));
        store_saturated(to, values, SIZE, SIGNED);
        return;
    }
#endif
    UNROLLED_FOR (int v = 0; v < NARROWED_VECTORS; v++) {
        store_nearest_vector(to, values[v]);
        to += F64_LANES;
    }
}

/* Whether a value rounds into the type's range. Infinities and NaNs fit any float type, and no integer type. `&` stands
 * for `&&` here because a branch would keep the caller's loop from becoming vector code. */
INLINE bool fits(double value) {
    if (TYPE == TC_F64) return true;
    if (FLOATING) return !((fabs(value) >= (SIZE == 2 ? F16_OVERFLOW : F32_OVERFLOW)) & (fabs(value) < INFINITY));
    return (rint(value) >= LOWEST) & (rint(value) <= HIGHEST_F64);
}

static bool from_f64(void *restrict to, const void *restrict from, int64_t count, bool refuse_overflow) {
    element *elements = to;
    const any_f64 *wide = from;
    int64_t done = 0;
    if (SIZE <= 2)
        for (; done + NARROWED_ELEMENTS <= count; done += NARROWED_ELEMENTS) {
            f64v values[NARROWED_VECTORS];
            UNROLLED_FOR (int v = 0; v < NARROWED_VECTORS; v++) values[v] = lanes_at(from, done + v * F64_LANES);
            store_nearest(elements + done, values);
        }
    for (int64_t i = done; i < count; i++) elements[i] = nearest_element(wide[i]);

    int64_t overflows = 0;
    if (refuse_overflow || !FLOATING)
        for (int64_t i = 0; i < count; i++) overflows += fits(wide[i]) ? 0 : 1;
    return overflows == 0;
}

#ifdef X86
static bool halves_from_f32(void *restrict to, const void *restrict from, int64_t count, bool refuse_overflow) {
    const any_f32 *values = from;
    int64_t done = 0;
    int overflows = 0;
    for (; done + 8 <= count; done += 8) store_8_as_f16((uint16_t *)to + done, values + done);
    for (int64_t i = done; i < count; i++) ((any_u16 *)to)[i] = to_half(values[i]);
    if (refuse_overflow)
        for (int64_t i = 0; i < count; i++)
            overflows |= (fabsf(values[i]) >= F16_OVERFLOW) & (fabsf(values[i]) < INFINITY);
    return overflows == 0;
}
#endif

/* The range of the 64-bit integers that do not overflow the type. */
INLINE uint64_t highest_integer(void) {
    if (TYPE == TC_F16) return F16_OVERFLOW - 1;
    return FLOATING ? UINT64_MAX : HIGHEST;
}

INLINE int64_t lowest_integer(void) {
    if (TYPE == TC_F16) return -(F16_OVERFLOW - 1);
    return FLOATING ? INT64_MIN : LOWEST;
}

static bool from_64_bits(void *restrict to, const void *restrict from, int64_t count, bool is_signed) {
    element *elements = to;
    const uint64_t highest = highest_integer();
    const int64_t lowest = lowest_integer();
    int64_t overflows = 0;
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = ((const any_u64 *)from)[i];
        bool is_negative = is_signed && (int64_t)bits < 0;
        /* A count, 0 or 1. With a bool here, GCC makes slower vector code or none. */
        int64_t own_overflows = is_negative ? (int64_t)bits < lowest : bits > highest;
        overflows += own_overflows;
        element converted = is_negative ? (element)(int64_t)bits : (element)bits;
        elements[i] = TYPE == TC_F16 ? to_half((int64_t)bits) : converted;
    }
    return overflows == 0;
}
