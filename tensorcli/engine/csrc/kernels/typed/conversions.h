/* Between the element type and the wide types, as plain loops that the compiler turns into vectors. */
#pragma once

#include "element.h"

INLINE double from_bits(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

INLINE uint64_t to_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Not for float16, which only vector loads convert. */
INLINE element element_at(const void *from, int64_t i) {
    element value = ((const element *)from)[i];
    return TYPE == TC_BOOL ? value != 0 : value;
}

/* For the types that need vector code to convert quickly. The last, partial vector goes through a copy. */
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
    if (TYPE == TC_F16) return widen_by_vectors(to, from, count, 4);
    for (int64_t i = 0; i < count; i++) ((any_f32 *)to)[i] = element_at(from, i);
}

static void to_f64(void *to, const void *from, int64_t count) { widen_by_vectors(to, from, count, 8); }

static void to_i64(void *restrict to, const void *restrict from, int64_t count) {
    for (int64_t i = 0; i < count; i++) ((any_u64 *)to)[i] = (int64_t)element_at(from, i);
}

/* Adding a power of two whose last place is the half's rounds once, to even, and leaves the half's digits. */
INLINE uint16_t to_half(double value) {
    double size = fabs(value) < 0x1p16 ? fabs(value) : 0x1p16;
    uint64_t power = to_bits(size > 0x1p-14 ? size : 0x1p-14) & EXPONENT_BITS, rounder = power + (42ull << 52);
    uint64_t half = (power >> 42) - ((1023 - 14) << 10) + to_bits(size + from_bits(rounder)) - rounder;
    return (value == value ? half : 0x7e00) | to_bits(value) >> 63 << 15;
}

/* The largest float64 in an integer type's range. */
#define HIGHEST_F64 ((double)(SIZE == 8 ? HIGHEST - HIGHEST % (2048 >> SIGNED) : HIGHEST))

/* The nearest element; an integer is clamped to its range, and is its lowest for NaN. */
INLINE element nearest_element(double value) {
    if (TYPE == TC_F16) return to_half(value);
    if (FLOATING) return value;
    value = value > LOWEST ? value : LOWEST;
    if (SIZE == 8) return value > HIGHEST_F64 ? (element)HIGHEST : (element)rint(value);
    return (int64_t)to_bits((value < HIGHEST_F64 ? value : HIGHEST_F64) + INTEGER_SHIFT);
}

enum { NARROWED_VECTORS = 4, NARROWED_ELEMENTS = NARROWED_VECTORS * F64_LANES };

/* As `nearest_element` does, but that a NaN may become any integer. */
INLINE void store_nearest(element *to, f64v values[NARROWED_VECTORS]) {
#ifdef X86
    if (!FLOATING && SIZE <= 2) {
        UNROLLED_FOR (int v = 0; v < NARROWED_VECTORS; v++) values[v] = smaller_f64(values[v], all_f64(HIGHEST));
        return store_saturated(to, values, SIZE, SIGNED);
    }
#endif
    UNROLLED_FOR (int v = 0; v < NARROWED_VECTORS; v++, to += F64_LANES) {
        if (TYPE == TC_F64) store(to, (vec)values[v]);
        else if (TYPE == TC_F32) store_as_f32(to, values[v]);
#ifdef X86
        else if (TYPE == TC_F16) store_as_f16(to, values[v]);
#endif
        else
            UNROLLED_FOR (int lane = 0; lane < F64_LANES; lane++) to[lane] = nearest_element(values[v][lane]);
    }
}

INLINE bool fits(double value) {
    if (FLOATING)
        return !((fabs(value) >= (SIZE == 2 ? 65520 : 0x1.ffffffp127)) & (fabs(value) < INFINITY)) || SIZE == 8;
    return (rint(value) >= LOWEST) & (rint(value) <= HIGHEST_F64);
}

static bool from_f64(void *restrict to, const void *restrict from, int64_t count, bool refuse_overflow) {
    int64_t overflows = 0, done = 0;
    for (; SIZE <= 2 && done + NARROWED_ELEMENTS <= count; done += NARROWED_ELEMENTS) {
        f64v values[NARROWED_VECTORS];
        UNROLLED_FOR (int v = 0; v < NARROWED_VECTORS; v++) values[v] = lanes_at(from, done + v * F64_LANES);
        store_nearest((element *)to + done, values);
    }
    for (int64_t i = done; i < count; i++) ((element *)to)[i] = nearest_element(((const any_f64 *)from)[i]);
    if (refuse_overflow || !FLOATING)
        for (int64_t i = 0; i < count; i++) overflows += !fits(((const any_f64 *)from)[i]);
    return !overflows;
}

#ifdef X86
static bool halves_from_f32(void *restrict to, const void *restrict from, int64_t count, bool refuse_overflow) {
    const any_f32 *values = from;
    int64_t done = 0;
    int overflows = 0;
    for (; done + 8 <= count; done += 8) store_8_as_f16((uint16_t *)to + done, values + done);
    for (int64_t i = done; i < count; i++) ((any_u16 *)to)[i] = to_half(values[i]);
    for (int64_t i = 0; refuse_overflow && i < count; i++)
        overflows |= (fabsf(values[i]) >= 65520) & (fabsf(values[i]) < INFINITY);
    return !overflows;
}
#endif

static bool from_64_bits(void *restrict to, const void *restrict from, int64_t count, bool is_signed) {
    const uint64_t highest = TYPE == TC_F16 ? 65519 : FLOATING ? UINT64_MAX : HIGHEST;
    const int64_t lowest = TYPE == TC_F16 ? -65519 : FLOATING ? INT64_MIN : LOWEST;
    int64_t overflows = 0;
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = ((const any_u64 *)from)[i];
        bool is_negative = is_signed && (int64_t)bits < 0;
        overflows += is_negative ? (int64_t)bits < lowest : bits > highest;
        ((element *)to)[i] = TYPE == TC_F16 ? to_half((int64_t)bits)
                             : is_negative  ? (element)(int64_t)bits
                                            : (element)bits;
    }
    return !overflows;
}
