/* What each fold does to one vector of elements. tile.h says what their fields mean. */
#pragma once

#include "rule.h"

INLINE accumulator zeros(void) { return (accumulator){0}; }
INLINE accumulator single(vec value) { return (accumulator){{value}}; }

INLINE f64v or_if_skipped(f64v value, f64v x, double neutral, struct sample sample) {
    return sample.skip_nan ? choose_f64((i64v)(x == x), value, all_f64(neutral)) : value;
}

INLINE f64v load_number(struct sample sample, double neutral) {
    f64v x = load_f64(sample.x);
    return or_if_skipped(x, x, neutral, sample);
}

INLINE accumulator add_f64(accumulator a, accumulator b) {
    UNROLLED_FOR (int f = 0; f < 3; f++) a.field[f] = (vec)((f64v)a.field[f] + (f64v)b.field[f]);
    return a;
}

INLINE vec add_integers(vec a, vec b, int size) { return size == 4 ? (vec)((u32v)a + (u32v)b) : a + b; }

/* ---- Sums ---- */

enum { SUM_LANE_SIZE = !FLOATING && SIZE <= 2 ? 4 : 8, SUM_FIELDS = SIZE == 8 ? 2 : 1 };
#define SUM_TYPE (FLOATING ? TC_F64 : SIZE <= 2 ? (SIGNED ? TC_I32 : TC_U32) : SIGNED ? TC_I64 : TC_U64)

INLINE accumulator add_compensated(accumulator total, f64v x) {
    f64v before = (f64v)total.field[0], sum = before + x;
    return (accumulator){{(vec)sum, (vec)((f64v)total.field[1] + rounding_error_f64(before, x, sum))}};
}

INLINE accumulator combine_sums(accumulator a, accumulator b) {
    if (!FLOATING) return (accumulator){{add_integers(a.field[0], b.field[0], SUM_LANE_SIZE), a.field[1] + b.field[1]}};
    if (SIZE < 8) return add_f64(a, b);
    a.field[1] = add_f64(a, b).field[1];
    return add_compensated(a, (f64v)b.field[0]);
}

INLINE accumulator add_sample(accumulator total, struct sample sample, bool absolute) {
    if (FLOATING) {
        f64v x = absolute ? absolute_f64(load_number(sample, 0)) : load_number(sample, 0);
        return SIZE == 8 ? add_compensated(total, x) : add_f64(total, single((vec)x));
    }
    vec x = load_integers(sample.x, SUM_LANE_SIZE) & ~skipped_integers(sample.x, sample.skip_nan);
    vec negative = !SIGNED ? (vec){0} : SUM_LANE_SIZE == 4 ? (vec)((i32v)x >> 31) : (vec)((i64v)x < 0);
    if (absolute) x = SUM_LANE_SIZE == 4 ? (vec)((u32v)(x ^ negative) - (u32v)negative) : (x ^ negative) - negative;
    if (SIZE < 8) return combine_sums(total, single(x));
    return combine_sums(total, (accumulator){{x & 0xffffffff, absolute ? x >> 32 : x >> 32 | negative << 32}});
}

INLINE accumulator step_sum(accumulator total, struct sample sample) { return add_sample(total, sample, false); }
INLINE accumulator step_absolute_sum(accumulator total, struct sample sample) {
    return add_sample(total, sample, true);
}

static const struct rule SUM = {{SUM_TYPE, SUM_FIELDS}, zeros, step_sum, combine_sums, .minds_nan = true};
static const struct rule ABSOLUTE_SUM = {
    {SUM_TYPE, SUM_FIELDS}, zeros, step_absolute_sum, combine_sums, .minds_nan = true};

/* ---- Sums of products ---- */

INLINE vec add_product(vec total, f64v a, f64v b) { return (vec)multiply_add_f64(a, b, (f64v)total); }

INLINE accumulator step_squares(accumulator total, struct sample sample) {
    f64v x = load_number(sample, 0);
    return single(add_product(total.field[0], x, x));
}

INLINE accumulator step_pair(accumulator total, struct sample sample) {
    f64v x = load_f64(sample.x), y = load_f64(sample.y);
    return (accumulator){
        {add_product(total.field[0], x, x), add_product(total.field[1], y, y), add_product(total.field[2], x, y)}};
}

INLINE accumulator step_deviations(accumulator total, struct sample sample) {
    f64v x = load_f64(sample.x), pivot = (f64v)sample.pivot, deviation = or_if_skipped(x - pivot, x, 0, sample);
    /* Subtracting before rounding keeps the low bits of an integer that float64 cannot hold. */
    if (!FLOATING && SIZE == 8) {
        deviation = (high_half_f64(load(sample.x), SIGNED) - pivot) + low_half_f64(load(sample.x));
        deviation = (f64v)((vec)deviation & ~skipped_integers(sample.x, sample.skip_nan));
    }
    return (accumulator){{(vec)((f64v)total.field[0] + deviation), add_product(total.field[1], deviation, deviation)}};
}

/* Products of bytes are exact in int32 lanes, which hold a whole tile's. A bool is not a plain byte. */
enum { HAS_BYTE_PRODUCTS = TYPE == TC_I8 || TYPE == TC_U8 };

INLINE vec even_bytes(vec x) { return SIGNED ? (vec)((i16v)((u16v)x << 8) >> 8) : (vec)((u16v)x & 0xff); }
INLINE vec odd_bytes(vec x) { return SIGNED ? (vec)((i16v)x >> 8) : (vec)((u16v)x >> 8); }
INLINE vec add_byte_products(vec total, vec a, vec b) {
    return multiply_add_i16_pairs(even_bytes(a), even_bytes(b),
                                  multiply_add_i16_pairs(odd_bytes(a), odd_bytes(b), total));
}

INLINE accumulator sweep_bytes(struct sample sample, int64_t vectors, bool has_y) {
    accumulator sums = zeros();
    for (int64_t at = 0; at < vectors * VECTOR_BYTES; at += VECTOR_BYTES) {
        vec x = load(sample.x + at), y = has_y ? load(sample.y + at) : x;
        fetch_ahead(sample.x, at + PREFETCH_BYTES);
        if (has_y) fetch_ahead(sample.y, at + PREFETCH_BYTES);
        sums = (accumulator){{add_byte_products(sums.field[0], x, x), add_byte_products(sums.field[1], y, y),
                              add_byte_products(sums.field[2], x, y)}};
    }
    /* With their sign bits flipped the lanes are unsigned, each too large by 2^31. */
    UNROLLED_FOR (int f = 0; f < 3; f++) {
        vec biased = (vec)((u32v)sums.field[f] ^ 1u << 31);
        sums.field[f] = (vec)(small_to_f64((biased >> 32) + (biased & 0xffffffff)) - 0x1p32);
    }
    return sums;
}

INLINE accumulator sweep_squares(struct sample sample, int64_t vectors) { return sweep_bytes(sample, vectors, false); }
INLINE accumulator sweep_pair(struct sample sample, int64_t vectors) { return sweep_bytes(sample, vectors, true); }

static const struct rule SQUARES = {
    {TC_F64, 1},      zeros, step_squares, add_f64, .sweep = HAS_BYTE_PRODUCTS ? sweep_squares : NULL, .drifts = true,
    .minds_nan = true};
static const struct rule PAIR = {
    {TC_F64, 3},    zeros,        step_pair, add_f64, .sweep = HAS_BYTE_PRODUCTS ? sweep_pair : NULL,
    .drifts = true, .has_y = true};
static const struct rule DEVIATIONS = {
    {TC_F64, 2}, zeros, step_deviations, add_f64, .drifts = true, .has_pivot = true, .minds_nan = true};

/* ---- Exponentials ---- */

/* Kahan's summation: the terms are positive, so it is as good as a two-sum here and shorter. */
INLINE accumulator step_exponentials(accumulator total, struct sample sample) {
    if (IS_SHORT_FLOAT(TYPE)) {
        f32v term = decay_f32((f32v)load_compared(sample.x) - (f32v)sample.pivot) + (f32v)total.field[1];
        f32v before = (f32v)total.field[0], sum = before + term;
        return (accumulator){{(vec)sum, (vec)(term - (sum - before))}};
    }
    f64v term = decay_f64(load_f64(sample.x) - (f64v)sample.pivot) + (f64v)total.field[1];
    f64v before = (f64v)total.field[0], sum = before + term;
    return (accumulator){{(vec)sum, (vec)(term - (sum - before))}};
}

INLINE accumulator combine_exponentials(accumulator a, accumulator b) {
    if (IS_SHORT_FLOAT(TYPE)) {
        f32v p = (f32v)a.field[0], q = (f32v)b.field[0], sum = p + q;
        return (accumulator){{(vec)sum, (vec)((f32v)a.field[1] + (f32v)b.field[1] + rounding_error_f32(p, q, sum))}};
    }
    a.field[1] = add_f64(a, b).field[1];
    return add_compensated(a, (f64v)b.field[0]);
}

#define EXPONENTIALS_TYPE (IS_SHORT_FLOAT(TYPE) ? TC_F32 : TC_F64)
static const struct rule EXPONENTIALS = {
    {EXPONENTIALS_TYPE, 2}, zeros, step_exponentials, combine_exponentials, .has_pivot = true};

/* ---- Products ---- */

INLINE accumulator start_product(void) { return single((vec)all_f64(1)); }

INLINE accumulator combine_products(accumulator a, accumulator b) {
    vec exponent = a.field[1] + b.field[1];
    f64v mantissa = split_exponent((f64v)a.field[0] * (f64v)b.field[0], &exponent);
    return (accumulator){{(vec)mantissa, exponent}};
}

/* A mantissa times any narrower type is a normal float64. */
INLINE accumulator step_product(accumulator total, struct sample sample) {
    vec exponent = {0};
    f64v x = TYPE == TC_F64 ? split_exponent(load_number(sample, 1), &exponent) : load_number(sample, 1);
    return combine_products(total, (accumulator){{(vec)x, exponent}});
}

INLINE accumulator combine_unscaled_products(accumulator a, accumulator b) {
    return single((vec)((f64v)a.field[0] * (f64v)b.field[0]));
}
INLINE accumulator step_unscaled_product(accumulator total, struct sample sample) {
    return combine_unscaled_products(total, single((vec)load_number(sample, 1)));
}

INLINE accumulator start_wrapped_product(void) { return single((vec){0} + 1); }
INLINE accumulator combine_wrapped_products(accumulator a, accumulator b) { return single(a.field[0] * b.field[0]); }
INLINE accumulator step_wrapped_product(accumulator total, struct sample sample) {
    return single(total.field[0] * load_integers(sample.x, 8));
}

static const struct rule PRODUCT = {{TC_F64, 2}, start_product, step_product, combine_products, .minds_nan = true};
static const struct rule UNSCALED_PRODUCT = {
    {TC_F64, 1}, start_product, step_unscaled_product, combine_unscaled_products, .minds_nan = true};
static const struct rule WRAPPED_PRODUCT = {
    {TC_U64, 1}, start_wrapped_product, step_wrapped_product, .combine = combine_wrapped_products};

/* ---- Extremes ---- */

INLINE accumulator start_extreme(bool larger) {
    if (FLOATING)
        return single(SIZE == 8 ? (vec)all_f64(larger ? -INFINITY : INFINITY)
                                : (vec)all_f32(larger ? -INFINITY : INFINITY));
    element loser = larger ? (element)LOWEST : (element)HIGHEST;
    return single(broadcast(&loser, SIZE));
}

/* A lane with every bit set is a NaN, and `extreme` keeps one that is in the total. */
INLINE accumulator keep_extreme(accumulator total, vec x, bool larger, bool skip_nan) {
    vec kept = extreme(x, total.field[0], COMPARED_TYPE, larger);
    return single(skip_nan ? kept : kept | is_nan(x));
}

INLINE accumulator start_max(void) { return start_extreme(true); }
INLINE accumulator start_min(void) { return start_extreme(false); }
INLINE accumulator combine_max(accumulator a, accumulator b) { return keep_extreme(a, b.field[0], true, false); }
INLINE accumulator combine_min(accumulator a, accumulator b) { return keep_extreme(a, b.field[0], false, false); }
INLINE accumulator step_extreme(accumulator total, struct sample sample, bool larger) {
    vec x = load_compared(sample.x);
    if (!FLOATING && sample.skip_nan) x = choose(skipped_integers(sample.x, true), total.field[0], x);
    return keep_extreme(total, x, larger, sample.skip_nan);
}
INLINE accumulator step_max(accumulator total, struct sample sample) { return step_extreme(total, sample, true); }
INLINE accumulator step_min(accumulator total, struct sample sample) { return step_extreme(total, sample, false); }
INLINE accumulator step_magnitude(accumulator total, struct sample sample) {
    return keep_extreme(total, (vec)absolute_f64(load_f64(sample.x)), true, true);
}

static const struct rule MAX = {{COMPARED_TYPE, 1}, start_max, step_max, combine_max, .minds_nan = true};
static const struct rule MIN = {{COMPARED_TYPE, 1}, start_min, step_min, combine_min, .minds_nan = true};
static const struct rule MAGNITUDE = {{TC_F64, 1}, zeros, step_magnitude, .combine = combine_max};

/* ---- Positions: pivots are the elements' own values, widened to the lane ---- */

#define POSITION_TYPE (SIZE == 8 ? TC_F64 : TC_F32)

INLINE vec nowhere(void) { return SIZE == 8 ? (vec)all_f64(INFINITY) : (vec)all_f32(INFINITY); }
INLINE accumulator start_position(void) { return single(nowhere()); }
INLINE bool has_position(accumulator total) { return any_bit(total.field[0] ^ nowhere()); }
INLINE accumulator combine_positions(accumulator a, accumulator b) {
    return single(extreme(b.field[0], a.field[0], POSITION_TYPE, false));
}

/* Lanes that do not match become NaN, which `extreme` passes over. */
INLINE accumulator step_position(accumulator total, struct sample sample) {
    vec x = FLOATING ? load_compared(sample.x) : load_integers(sample.x, SIZE_OF(POSITION_TYPE)), pivot = sample.pivot;
    vec matches = FLOATING ? (SIZE == 8 ? (vec)((f64v)x == (f64v)pivot) : (vec)((f32v)x == (f32v)pivot))
                           : (SIZE == 8 ? (vec)(x == pivot) : (vec)((u32v)x == (u32v)pivot));
    if (!sample.skip_nan) matches |= is_nan(x);
    return combine_positions(total, single(sample.position | ~matches));
}

static const struct rule POSITION = {{POSITION_TYPE, 1}, start_position,    step_position,    combine_positions,
                                     has_position,       .has_pivot = true, .minds_nan = true};

/* ---- Truth ---- */

#define TRUTH_TYPE (SIZE == 8 ? TC_U64 : FLOATING || SIZE == 4 ? TC_U32 : SIZE == 2 ? TC_U16 : TC_U8)

INLINE vec is_true(vec x) {
    if (FLOATING) return SIZE == 8 ? (vec)((f64v)x != 0) : (vec)((f32v)x != 0);
    return SIZE == 1   ? (vec)((u8v)x != 0)
           : SIZE == 2 ? (vec)((u16v)x != 0)
           : SIZE == 4 ? (vec)((u32v)x != 0)
                       : (vec)(x != 0);
}

INLINE accumulator start_all(void) { return single(~(vec){0}); }
INLINE accumulator combine_all(accumulator a, accumulator b) { return single(a.field[0] & b.field[0]); }
INLINE accumulator combine_any(accumulator a, accumulator b) { return single(a.field[0] | b.field[0]); }
INLINE bool has_false(accumulator total) { return any_bit(~total.field[0]); }
INLINE bool has_true(accumulator total) { return any_bit(total.field[0]); }
INLINE accumulator step_all(accumulator total, struct sample sample) {
    return combine_all(total, single(is_true(FLOATING ? load_compared(sample.x) : load(sample.x))));
}
INLINE accumulator step_any(accumulator total, struct sample sample) {
    vec x = FLOATING ? load_compared(sample.x) : load(sample.x);
    return combine_any(total, single(sample.skip_nan ? is_true(x) & ~is_nan(x) : is_true(x)));
}

static const struct rule ALL = {{TRUTH_TYPE, 1}, start_all, step_all, combine_all, .is_decided = has_false};
static const struct rule ANY = {{TRUTH_TYPE, 1}, zeros, step_any, combine_any, has_true, .minds_nan = true};

/* ---- Counts, of the types that have elements to skip ---- */

#define COUNT_TYPE (SIZE == 8 ? TC_U64 : TC_U32)

INLINE accumulator combine_counts(accumulator a, accumulator b) {
    return single(add_integers(a.field[0], b.field[0], SIZE_OF(COUNT_TYPE)));
}
INLINE accumulator count_set(accumulator total, vec mask) {
    return single(SIZE == 8 ? total.field[0] - mask : (vec)((u32v)total.field[0] - (u32v)mask));
}
INLINE accumulator step_numbers(accumulator total, struct sample sample) {
    return count_set(total, ~(is_nan(load_compared(sample.x)) | skipped_integers(sample.x, true)));
}
INLINE accumulator step_infinities(accumulator total, struct sample sample) {
    vec x = load_compared(sample.x);
    return count_set(total, SIZE == 8 ? (vec)(x << 1 == EXPONENT_BITS << 1) : (vec)((u32v)x << 1 == 0xff000000));
}

static const struct rule NUMBERS = {{COUNT_TYPE, 1}, zeros, step_numbers, .combine = combine_counts};
static const struct rule INFINITIES = {{COUNT_TYPE, 1}, zeros, step_infinities, .combine = combine_counts};
