/* Conversions between the element type and the wide types (float32, float64 and 64-bit integers), through which any
 * type converts to any other. Most are plain loops without branches, which the compiler turns into vector code. */
#pragma once

#include "element.h"

/* ---- Widening ---- */

/* One element's value. For a narrow float it gives the bits, since only vector loads convert those. */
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
    if (NARROW_FLOAT) {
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

/* A short float's magnitudes overflow from halfway between the highest finite one and the next step up. That tie goes
 * to the even mantissa, which is the next step's if the type has an infinity. */
INLINE bool is_beyond_floats(double size) {
    const double halfway = highest_finite(TYPE) + top_spacing(TYPE) / 2;
    return has_infinity(TYPE) ? (size >= halfway) & (size < INFINITY) : size > halfway;
}

/* The bits of the nearest narrow floats, ties to even. An overflow gives infinity, or NaN if the type has none.
 *
 * Adding a large power of two, the rounder, whose last place is worth as much as the narrow float's, makes the hardware
 * do the rounding, and leaves the narrow float's digits in the sum's low bits. Their leading 1 adds one to the exponent
 * field, which is therefore set one too low; a denormal has no leading 1, and so gets the field 0 that it needs. */
INLINE vec to_narrow_floats(f64v values) {
    const int width = mantissa_width(TYPE);
    const uint64_t dropped_bits = F64_MANTISSA_WIDTH - width;
    const int lowest_exponent = 1 - exponent_bias(TYPE);
    const uint64_t quiet_nan =
        has_infinity(TYPE) ? highest_number_bits(TYPE) | 1ull << width >> 1 : magnitude_bits(TYPE);
    f64v size = smaller_f64(absolute_f64(values), all_f64(highest_finite(TYPE) + top_spacing(TYPE)));
    vec power = (vec)larger_f64(size, all_f64(ldexp(1, lowest_exponent))) & EXPONENT_BITS;
    vec rounder = power + (dropped_bits << F64_MANTISSA_WIDTH);
    vec exponent_field = (power >> dropped_bits) - ((uint64_t)(F64_BIAS + lowest_exponent) << width);
    vec bits = exponent_field + (vec)(size + (f64v)rounder) - rounder;
    vec sign = (vec)values >> 63 << (8 * SIZE - 1);
    return choose((vec)(values == values), bits, (vec){0} + quiet_nan) | sign;
}

/* The largest float64 in an integer type's range. Just below 2^63 float64s are 1024 apart, and below 2^64, 2048. */
#define TOP_F64_SPACING (SIGNED ? 1024 : 2048)
#define HIGHEST_F64 ((double)(SIZE == 8 ? HIGHEST - HIGHEST % TOP_F64_SPACING : HIGHEST))

/* The nearest element, ties to even. An integer is clamped to its range, and NaN gives the lowest. */
INLINE element nearest_element(double value) {
    if (NARROW_FLOAT) return to_narrow_floats(all_f64(value))[0];
    if (FLOATING) return value;
    value = value > LOWEST ? value : LOWEST;
    if (SIZE == 8) return value > HIGHEST_F64 ? (element)HIGHEST : (element)rint(value);
    return (int64_t)to_bits((value < HIGHEST_F64 ? value : HIGHEST_F64) + INTEGER_SHIFT);
}

/* How much `store_nearest` takes at once. */
enum { NARROWED_VECTORS = 4, NARROWED_ELEMENTS = NARROWED_VECTORS * F64_LANES };

INLINE void store_narrow_floats(element *to, f64v values) {
    typedef PASTE(TYPE, SCALAR) elements __attribute__((vector_size(F64_LANES * SIZE), aligned(1), may_alias));
    *(elements *)to = __builtin_convertvector(to_narrow_floats(values), elements);
}

INLINE void store_nearest_vector(element *to, f64v values) {
    if (TYPE == TC_F64) store(to, (vec)values);
    else if (TYPE == TC_F32) store_as_f32(to, values);
#ifdef X86
    else if (TYPE == TC_F16) store_as_f16(to, values);
#endif
    else if (NARROW_FLOAT) store_narrow_floats(to, values);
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

/* Whether a value rounds into the type's range. Infinities and NaNs fit the float types that have them. `&` stands
 * for `&&` here because a branch would keep the caller's loop from becoming vector code. */
INLINE bool fits(double value) {
    if (TYPE == TC_F64) return true;
    if (FLOATING) return !is_beyond_floats(fabs(value));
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

/* Rounds away the lower half of a float32's bits, ties to even. A carry runs on into the exponent, as it should. */
INLINE uint16_t to_bfloat16(uint32_t bits) {
    enum { JUST_UNDER_HALF = 0x7fff, QUIET_BIT = 0x40 };
    uint32_t upper = bits >> 16;
    bool is_nan = (bits & ~SIGN_BIT_32) > F32_EXPONENT_BITS;
    return is_nan ? upper | QUIET_BIT : (bits + JUST_UNDER_HALF + (upper & 1)) >> 16;
}

/* For the floats of 2 bytes. */
static bool from_f32(void *restrict to, const void *restrict from, int64_t count, bool refuse_overflow) {
    element *elements = to;
    const any_f32 *values = from;
    int64_t done = 0;
#ifdef X86
    if (TYPE == TC_F16)
        for (; done + 8 <= count; done += 8) store_8_as_f16(elements + done, values + done);
#endif
    for (int64_t i = done; i < count; i++)
        elements[i] = TYPE == TC_BF16 ? to_bfloat16(((const any_u32 *)from)[i]) : nearest_element(values[i]);

    const float halfway = highest_finite(TYPE) + top_spacing(TYPE) / 2;
    int overflows = 0;
    if (refuse_overflow)
        for (int64_t i = 0; i < count; i++) overflows |= (fabsf(values[i]) >= halfway) & (fabsf(values[i]) < INFINITY);
    return overflows == 0;
}

/* A float64 that rounds to a narrow float as the integer itself would. The bits that float64 may lack are cut off, and
 * the last one that is kept is set if any of them was ("round to odd"), so no value near a tie becomes one. */
INLINE double rounded_to_odd(uint64_t size) {
    const uint64_t DROPPED = (1 << (63 - F64_MANTISSA_WIDTH)) - 1;
    bool is_exact = size >> F64_MANTISSA_WIDTH == 0;
    return is_exact ? size : (size | ((size & DROPPED) + DROPPED)) & ~DROPPED;
}

INLINE bool narrow_floats_from_64_bits(element *to, const any_u64 *from, int64_t count, bool is_signed) {
    enum { BATCH = 256 };
    const bool refuse_overflow = true;
    double values[BATCH];
    bool all_fit = true;
    for (int64_t done = 0; done < count; done += BATCH) {
        int64_t batch = min_i64(BATCH, count - done);
        for (int64_t i = 0; i < batch; i++) {
            uint64_t bits = from[done + i];
            bool is_negative = is_signed && (int64_t)bits < 0;
            double size = rounded_to_odd(is_negative ? -bits : bits);
            values[i] = is_negative ? -size : size;
        }
        all_fit &= from_f64(to + done, values, batch, refuse_overflow);
    }
    return all_fit;
}

static bool from_64_bits(void *restrict to, const void *restrict from, int64_t count, bool is_signed) {
    if (NARROW_FLOAT) return narrow_floats_from_64_bits(to, from, count, is_signed);
    element *elements = to;
    const uint64_t highest = FLOATING ? UINT64_MAX : HIGHEST;
    const int64_t lowest = FLOATING ? INT64_MIN : LOWEST;
    int64_t overflows = 0;
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = ((const any_u64 *)from)[i];
        bool is_negative = is_signed && (int64_t)bits < 0;
        /* A count, 0 or 1. With a bool here, GCC makes slower vector code or none. */
        int64_t own_overflows = is_negative ? (int64_t)bits < lowest : bits > highest;
        overflows += own_overflows;
        elements[i] = is_negative ? (element)(int64_t)bits : (element)bits;
    }
    return overflows == 0;
}
