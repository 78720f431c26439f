/* What each fold does to one vector of elements. tables/ops.h says what their fields mean. */
#pragma once

#include "rule.h"

/* Each rule is followed by NAME_KERNELS, which says what this type gets for it. Every copy of the loops lengthens the
 * build, so a type has only those that it needs. */
#define BASIC_LOOPS(RULE) (&basic_##RULE)
#define WITH_TUPLE_LOOP(RULE) (&with_tuples_##RULE)     /* also quick on rows of 2 or 4 */
#define WITH_POOLING_LOOPS(RULE) (&with_pooling_##RULE) /* that, and pooling by lines */
#define SAME_AS_UNSIGNED NULL                           /* see `find_fold` */
#define NOT_NEEDED NULL

INLINE vec_accumulator zeros(void) { return (vec_accumulator){0}; }
INLINE vec_accumulator single(vec value) { return (vec_accumulator){{value}}; }

INLINE f64v or_if_skipped(f64v value, f64v x, double neutral, struct sample sample) {
    return sample.skip_nan ? choose_f64((i64v)(x == x), value, all_f64(neutral)) : value;
}

INLINE f64v load_number(struct sample sample, double neutral) {
    f64v x = load_f64(sample.x);
    return or_if_skipped(x, x, neutral, sample);
}

INLINE vec_accumulator add_f64(vec_accumulator a, vec_accumulator b) {
    UNROLLED_FOR (int f = 0; f < 3; f++) a.field[f] = (vec)((f64v)a.field[f] + (f64v)b.field[f]);
    return a;
}

INLINE vec add_integers(vec a, vec b, int size) { return size == 4 ? (vec)((u32v)a + (u32v)b) : a + b; }

/* ---- Sums ---- */

enum { SUM_LANE_SIZE = !FLOATING && SIZE <= 2 ? 4 : 8, SUM_FIELDS = SIZE == 8 ? 2 : 1 };
#define SUM_TYPE (FLOATING ? TC_F64 : SIZE <= 2 ? (SIGNED ? TC_I32 : TC_U32) : SIGNED ? TC_I64 : TC_U64)

INLINE vec_accumulator add_compensated(vec_accumulator total, f64v x) {
    f64v before = (f64v)total.field[0], sum = before + x;
    return (vec_accumulator){{(vec)sum, (vec)((f64v)total.field[1] + rounding_error_f64(before, x, sum))}};
}

INLINE vec_accumulator combine_sums(vec_accumulator a, vec_accumulator b) {
    if (!FLOATING)
        return (vec_accumulator){{add_integers(a.field[0], b.field[0], SUM_LANE_SIZE), a.field[1] + b.field[1]}};
    if (SIZE < 8) return add_f64(a, b);
    a.field[1] = add_f64(a, b).field[1];
    return add_compensated(a, (f64v)b.field[0]);
}

INLINE vec_accumulator add_sample(vec_accumulator total, struct sample sample, bool absolute) {
    if (FLOATING) {
        f64v x = absolute ? absolute_f64(load_number(sample, 0)) : load_number(sample, 0);
        return SIZE == 8 ? add_compensated(total, x) : add_f64(total, single((vec)x));
    }
    vec x = load_integers(sample.x, SUM_LANE_SIZE) & ~skipped_integers(sample.x, sample.skip_nan);
    vec negative = !SIGNED ? (vec){0} : SUM_LANE_SIZE == 4 ? (vec)((i32v)x >> 31) : (vec)((i64v)x < 0);
    if (absolute) x = SUM_LANE_SIZE == 4 ? (vec)((u32v)(x ^ negative) - (u32v)negative) : (x ^ negative) - negative;
    if (SIZE < 8) return combine_sums(total, single(x));
    return combine_sums(total, (vec_accumulator){{x & 0xffffffff, absolute ? x >> 32 : x >> 32 | negative << 32}});
}

INLINE vec_accumulator step_sum(vec_accumulator total, struct sample sample) {
    return add_sample(total, sample, false);
}
INLINE vec_accumulator step_absolute_sum(vec_accumulator total, struct sample sample) {
    return add_sample(total, sample, true);
}

static const struct rule SUM = {
    .shape = {.type = SUM_TYPE, .fields = SUM_FIELDS},
    .start = zeros,
    .step = step_sum,
    .combine = combine_sums,
    .can_skip_nan = CAN_SKIP,
};
#define SUM_KERNELS (SIZE < 8 || FLOATING ? WITH_POOLING_LOOPS(SUM) : BASIC_LOOPS(SUM))

static const struct rule ABSOLUTE_SUM = {
    .shape = {.type = SUM_TYPE, .fields = SUM_FIELDS},
    .start = zeros,
    .step = step_absolute_sum,
    .combine = combine_sums,
    .can_skip_nan = CAN_SKIP,
};
#define ABSOLUTE_SUM_KERNELS (FLOATING || SIGNED ? BASIC_LOOPS(ABSOLUTE_SUM) : SUM_KERNELS)

/* ---- Sums of products ---- */

INLINE vec add_product(vec total, f64v a, f64v b) { return (vec)multiply_add_f64(a, b, (f64v)total); }

INLINE vec_accumulator step_squares(vec_accumulator total, struct sample sample) {
    f64v x = load_number(sample, 0);
    return single(add_product(total.field[0], x, x));
}

INLINE vec_accumulator step_pair(vec_accumulator total, struct sample sample) {
    f64v x = load_f64(sample.x), y = load_f64(sample.y);
    return (vec_accumulator){
        {add_product(total.field[0], x, x), add_product(total.field[1], y, y), add_product(total.field[2], x, y)}};
}

INLINE vec_accumulator step_deviations(vec_accumulator total, struct sample sample) {
    f64v x = load_f64(sample.x), pivot = (f64v)sample.pivot, deviation = or_if_skipped(x - pivot, x, 0, sample);
    /* Subtracting before rounding keeps the low bits of an integer that float64 cannot hold. */
    if (!FLOATING && SIZE == 8) {
        deviation = (high_half_f64(load(sample.x), SIGNED) - pivot) + low_half_f64(load(sample.x));
        deviation = (f64v)((vec)deviation & ~skipped_integers(sample.x, sample.skip_nan));
    }
    return (vec_accumulator){
        {(vec)((f64v)total.field[0] + deviation), add_product(total.field[1], deviation, deviation)}};
}

/* Products of bytes are exact in int32 lanes, which hold a whole piece's. A bool is not a plain byte. */
enum { HAS_BYTE_PRODUCTS = TYPE == TC_I8 || TYPE == TC_U8 };

INLINE vec even_bytes(vec x) { return SIGNED ? (vec)((i16v)((u16v)x << 8) >> 8) : (vec)((u16v)x & 0xff); }
INLINE vec odd_bytes(vec x) { return SIGNED ? (vec)((i16v)x >> 8) : (vec)((u16v)x >> 8); }
INLINE vec add_byte_products(vec total, vec a, vec b) {
    return multiply_add_i16_pairs(even_bytes(a), even_bytes(b),
                                  multiply_add_i16_pairs(odd_bytes(a), odd_bytes(b), total));
}

INLINE vec_accumulator sweep_bytes(struct sample sample, int64_t vectors, bool has_y) {
    vec_accumulator sums = zeros();
    for (int64_t at = 0; at < vectors * VECTOR_BYTES; at += VECTOR_BYTES) {
        vec x = load(sample.x + at), y = has_y ? load(sample.y + at) : x;
        fetch_ahead(sample.x, at + PREFETCH_BYTES);
        if (has_y) fetch_ahead(sample.y, at + PREFETCH_BYTES);
        sums = (vec_accumulator){{add_byte_products(sums.field[0], x, x), add_byte_products(sums.field[1], y, y),
                                  add_byte_products(sums.field[2], x, y)}};
    }
    /* With their sign bits flipped the lanes are unsigned, each too large by 2^31. */
    UNROLLED_FOR (int f = 0; f < 3; f++) {
        vec biased = (vec)((u32v)sums.field[f] ^ 1u << 31);
        sums.field[f] = (vec)(small_to_f64((biased >> 32) + (biased & 0xffffffff)) - 0x1p32);
    }
    return sums;
}

INLINE vec_accumulator sweep_squares(struct sample sample, int64_t vectors) {
    return sweep_bytes(sample, vectors, false);
}
INLINE vec_accumulator sweep_pair(struct sample sample, int64_t vectors) { return sweep_bytes(sample, vectors, true); }

static const struct rule SQUARES = {
    .shape = {.type = TC_F64, .fields = 1},
    .start = zeros,
    .step = step_squares,
    .combine = add_f64,
    .sweep = HAS_BYTE_PRODUCTS ? sweep_squares : NULL,
    .accumulates_rounding_error = true,
    .can_skip_nan = FLOATING,
};
#define SQUARES_KERNELS (SIZE < 8 || FLOATING ? WITH_POOLING_LOOPS(SQUARES) : BASIC_LOOPS(SQUARES))

static const struct rule PAIR = {
    .shape = {.type = TC_F64, .fields = 3},
    .start = zeros,
    .step = step_pair,
    .combine = add_f64,
    .sweep = HAS_BYTE_PRODUCTS ? sweep_pair : NULL,
    .accumulates_rounding_error = true,
    .has_y = true,
};
#define PAIR_KERNELS BASIC_LOOPS(PAIR)

static const struct rule DEVIATIONS = {
    .shape = {.type = TC_F64, .fields = 2},
    .start = zeros,
    .step = step_deviations,
    .combine = add_f64,
    .accumulates_rounding_error = true,
    .has_pivot = true,
    .can_skip_nan = CAN_SKIP,
};
#define DEVIATIONS_KERNELS BASIC_LOOPS(DEVIATIONS)

/* ---- Exponentials ---- */

/* Kahan's summation: the terms are positive, so it is as good as a two-sum here and shorter. */
INLINE vec_accumulator step_exponentials(vec_accumulator total, struct sample sample) {
    if (SHORT_FLOAT) {
        f32v term = decay_f32((f32v)load_compared(sample.x) - (f32v)sample.pivot) + (f32v)total.field[1];
        f32v before = (f32v)total.field[0], sum = before + term;
        return (vec_accumulator){{(vec)sum, (vec)(term - (sum - before))}};
    }
    f64v term = decay_f64(load_f64(sample.x) - (f64v)sample.pivot) + (f64v)total.field[1];
    f64v before = (f64v)total.field[0], sum = before + term;
    return (vec_accumulator){{(vec)sum, (vec)(term - (sum - before))}};
}

INLINE vec_accumulator combine_exponentials(vec_accumulator a, vec_accumulator b) {
    if (SHORT_FLOAT) {
        f32v p = (f32v)a.field[0], q = (f32v)b.field[0], sum = p + q;
        return (vec_accumulator){
            {(vec)sum, (vec)((f32v)a.field[1] + (f32v)b.field[1] + rounding_error_f32(p, q, sum))}};
    }
    a.field[1] = add_f64(a, b).field[1];
    return add_compensated(a, (f64v)b.field[0]);
}

#define EXPONENTIALS_TYPE (SHORT_FLOAT ? TC_F32 : TC_F64)

static const struct rule EXPONENTIALS = {
    .shape = {.type = EXPONENTIALS_TYPE, .fields = 2},
    .start = zeros,
    .step = step_exponentials,
    .combine = combine_exponentials,
    .has_pivot = true,
};
#define EXPONENTIALS_KERNELS BASIC_LOOPS(EXPONENTIALS)

/* ---- Products ---- */

INLINE vec_accumulator start_product(void) { return single((vec)all_f64(1)); }

INLINE vec_accumulator combine_products(vec_accumulator a, vec_accumulator b) {
    vec exponent = a.field[1] + b.field[1];
    f64v mantissa = split_exponent((f64v)a.field[0] * (f64v)b.field[0], &exponent);
    return (vec_accumulator){{(vec)mantissa, exponent}};
}

/* A mantissa times any narrower type is a normal float64. */
INLINE vec_accumulator step_product(vec_accumulator total, struct sample sample) {
    vec exponent = {0};
    f64v x = TYPE == TC_F64 ? split_exponent(load_number(sample, 1), &exponent) : load_number(sample, 1);
    return combine_products(total, (vec_accumulator){{(vec)x, exponent}});
}

INLINE vec_accumulator combine_unscaled_products(vec_accumulator a, vec_accumulator b) {
    return single((vec)((f64v)a.field[0] * (f64v)b.field[0]));
}
INLINE vec_accumulator step_unscaled_product(vec_accumulator total, struct sample sample) {
    return combine_unscaled_products(total, single((vec)load_number(sample, 1)));
}

INLINE vec_accumulator start_wrapped_product(void) { return single((vec){0} + 1); }
INLINE vec_accumulator combine_wrapped_products(vec_accumulator a, vec_accumulator b) {
    return single(a.field[0] * b.field[0]);
}
INLINE vec_accumulator step_wrapped_product(vec_accumulator total, struct sample sample) {
    return single(total.field[0] * load_integers(sample.x, 8));
}

static const struct rule PRODUCT = {
    .shape = {.type = TC_F64, .fields = 2},
    .start = start_product,
    .step = step_product,
    .combine = combine_products,
    .can_skip_nan = FLOATING,
};
#define PRODUCT_KERNELS BASIC_LOOPS(PRODUCT)

static const struct rule UNSCALED_PRODUCT = {
    .shape = {.type = TC_F64, .fields = 1},
    .start = start_product,
    .step = step_unscaled_product,
    .combine = combine_unscaled_products,
    .can_skip_nan = FLOATING,
};
#define UNSCALED_PRODUCT_KERNELS BASIC_LOOPS(UNSCALED_PRODUCT)

static const struct rule WRAPPED_PRODUCT = {
    .shape = {.type = TC_U64, .fields = 1},
    .start = start_wrapped_product,
    .step = step_wrapped_product,
    .combine = combine_wrapped_products,
};
#define WRAPPED_PRODUCT_KERNELS                                                                                        \
    (FLOATING ? NOT_NEEDED : TYPE == TC_I64 ? SAME_AS_UNSIGNED : BASIC_LOOPS(WRAPPED_PRODUCT))

/* ---- Extremes ---- */

INLINE vec_accumulator start_extreme(bool larger) {
    if (FLOATING)
        return single(SIZE == 8 ? (vec)all_f64(larger ? -INFINITY : INFINITY)
                                : (vec)all_f32(larger ? -INFINITY : INFINITY));
    element identity = larger ? (element)LOWEST : (element)HIGHEST;
    return single(broadcast(&identity, SIZE));
}

/* A lane with every bit set is a NaN, and `extreme` keeps one that is in the total. */
INLINE vec_accumulator keep_extreme(vec_accumulator total, vec x, bool larger, bool skip_nan) {
    vec kept = extreme(x, total.field[0], COMPARED_TYPE, larger);
    return single(skip_nan ? kept : kept | is_nan(x));
}

INLINE vec_accumulator start_max(void) { return start_extreme(true); }
INLINE vec_accumulator start_min(void) { return start_extreme(false); }
INLINE vec_accumulator combine_max(vec_accumulator a, vec_accumulator b) {
    return keep_extreme(a, b.field[0], true, false);
}
INLINE vec_accumulator combine_min(vec_accumulator a, vec_accumulator b) {
    return keep_extreme(a, b.field[0], false, false);
}
INLINE vec_accumulator step_extreme(vec_accumulator total, struct sample sample, bool larger) {
    vec x = load_compared(sample.x);
    if (!FLOATING && sample.skip_nan) x = choose(skipped_integers(sample.x, true), total.field[0], x);
    return keep_extreme(total, x, larger, sample.skip_nan);
}
INLINE vec_accumulator step_max(vec_accumulator total, struct sample sample) {
    return step_extreme(total, sample, true);
}
INLINE vec_accumulator step_min(vec_accumulator total, struct sample sample) {
    return step_extreme(total, sample, false);
}
INLINE vec_accumulator step_magnitude(vec_accumulator total, struct sample sample) {
    return keep_extreme(total, (vec)absolute_f64(load_f64(sample.x)), true, sample.skip_nan);
}

static const struct rule MAX = {
    .shape = {.type = COMPARED_TYPE, .fields = 1},
    .start = start_max,
    .step = step_max,
    .combine = combine_max,
    .can_skip_nan = CAN_SKIP,
};
#define MAX_KERNELS WITH_POOLING_LOOPS(MAX)

static const struct rule MIN = {
    .shape = {.type = COMPARED_TYPE, .fields = 1},
    .start = start_min,
    .step = step_min,
    .combine = combine_min,
    .can_skip_nan = CAN_SKIP,
};
#define MIN_KERNELS WITH_POOLING_LOOPS(MIN)

static const struct rule MAGNITUDE = {
    .shape = {.type = TC_F64, .fields = 1},
    .start = zeros,
    .step = step_magnitude,
    .combine = combine_max,
    .can_skip_nan = FLOATING,
};
#define MAGNITUDE_KERNELS (TYPE == TC_F64 ? BASIC_LOOPS(MAGNITUDE) : NOT_NEEDED)

/* ---- Positions: pivots are the elements' own values, widened to the lane ---- */

#define POSITION_TYPE (SIZE == 8 ? TC_F64 : TC_F32)

INLINE vec nowhere(void) { return SIZE == 8 ? (vec)all_f64(INFINITY) : (vec)all_f32(INFINITY); }
INLINE vec_accumulator start_position(void) { return single(nowhere()); }
INLINE bool has_position(vec_accumulator total) { return any_bit(total.field[0] ^ nowhere()); }
INLINE vec_accumulator combine_positions(vec_accumulator a, vec_accumulator b) {
    return single(extreme(b.field[0], a.field[0], POSITION_TYPE, false));
}

/* Lanes that do not match become NaN, which `extreme` passes over. */
INLINE vec_accumulator step_position(vec_accumulator total, struct sample sample) {
    vec x = FLOATING ? load_compared(sample.x) : load_integers(sample.x, SIZE_OF(POSITION_TYPE)), pivot = sample.pivot;
    vec matches = FLOATING ? (SIZE == 8 ? (vec)((f64v)x == (f64v)pivot) : (vec)((f32v)x == (f32v)pivot))
                           : (SIZE == 8 ? (vec)(x == pivot) : (vec)((u32v)x == (u32v)pivot));
    if (!sample.skip_nan) matches |= is_nan(x);
    return combine_positions(total, single(sample.position | ~matches));
}

static const struct rule POSITION = {
    .shape = {.type = POSITION_TYPE, .fields = 1},
    .start = start_position,
    .step = step_position,
    .combine = combine_positions,
    .is_decided = has_position,
    .has_pivot = true,
    .can_skip_nan = FLOATING,
};
#define POSITION_KERNELS (SIGNED && SIZE >= 4 ? SAME_AS_UNSIGNED : BASIC_LOOPS(POSITION))

/* ---- Truth ---- */

#define TRUTH_TYPE (SIZE == 8 ? TC_U64 : FLOATING || SIZE == 4 ? TC_U32 : SIZE == 2 ? TC_U16 : TC_U8)

INLINE vec is_true(vec x) {
    if (FLOATING) return SIZE == 8 ? (vec)((f64v)x != 0) : (vec)((f32v)x != 0);
    return SIZE == 1   ? (vec)((u8v)x != 0)
           : SIZE == 2 ? (vec)((u16v)x != 0)
           : SIZE == 4 ? (vec)((u32v)x != 0)
                       : (vec)(x != 0);
}

INLINE vec_accumulator start_all(void) { return single(~(vec){0}); }
INLINE vec_accumulator combine_all(vec_accumulator a, vec_accumulator b) { return single(a.field[0] & b.field[0]); }
INLINE vec_accumulator combine_any(vec_accumulator a, vec_accumulator b) { return single(a.field[0] | b.field[0]); }
INLINE bool has_false(vec_accumulator total) { return any_bit(~total.field[0]); }
INLINE bool has_true(vec_accumulator total) { return any_bit(total.field[0]); }
INLINE vec_accumulator step_all(vec_accumulator total, struct sample sample) {
    return combine_all(total, single(is_true(FLOATING ? load_compared(sample.x) : load(sample.x))));
}
INLINE vec_accumulator step_any(vec_accumulator total, struct sample sample) {
    vec x = FLOATING ? load_compared(sample.x) : load(sample.x);
    return combine_any(total, single(sample.skip_nan ? is_true(x) & ~is_nan(x) : is_true(x)));
}

static const struct rule ALL = {
    .shape = {.type = TRUTH_TYPE, .fields = 1},
    .start = start_all,
    .step = step_all,
    .combine = combine_all,
    .is_decided = has_false,
};
#define ALL_KERNELS (FLOATING || TYPE == UNSIGNED_TYPE ? WITH_TUPLE_LOOP(ALL) : SAME_AS_UNSIGNED)

static const struct rule ANY = {
    .shape = {.type = TRUTH_TYPE, .fields = 1},
    .start = zeros,
    .step = step_any,
    .combine = combine_any,
    .is_decided = has_true,
    .can_skip_nan = FLOATING,
};
#define ANY_KERNELS (FLOATING || TYPE == UNSIGNED_TYPE ? WITH_TUPLE_LOOP(ANY) : SAME_AS_UNSIGNED)

/* ---- Counts, of the types that have elements to skip ---- */

#define COUNT_TYPE (SIZE == 8 ? TC_U64 : TC_U32)

INLINE vec_accumulator combine_counts(vec_accumulator a, vec_accumulator b) {
    return single(add_integers(a.field[0], b.field[0], SIZE_OF(COUNT_TYPE)));
}
INLINE vec_accumulator count_set(vec_accumulator total, vec mask) {
    return single(SIZE == 8 ? total.field[0] - mask : (vec)((u32v)total.field[0] - (u32v)mask));
}
INLINE vec_accumulator step_count(vec_accumulator total, struct sample sample) {
    return count_set(total, ~(is_nan(load_compared(sample.x)) | skipped_integers(sample.x, true)));
}
INLINE vec_accumulator step_infinities(vec_accumulator total, struct sample sample) {
    vec x = load_compared(sample.x);
    return count_set(total, SIZE == 8 ? (vec)(x << 1 == EXPONENT_BITS << 1) : (vec)((u32v)x << 1 == 0xff000000));
}

static const struct rule COUNT = {
    .shape = {.type = COUNT_TYPE, .fields = 1},
    .start = zeros,
    .step = step_count,
    .combine = combine_counts,
};
#define COUNT_KERNELS (CAN_SKIP ? BASIC_LOOPS(COUNT) : NOT_NEEDED)

static const struct rule INFINITIES = {
    .shape = {.type = COUNT_TYPE, .fields = 1},
    .start = zeros,
    .step = step_infinities,
    .combine = combine_counts,
};
#define INFINITIES_KERNELS (FLOATING ? BASIC_LOOPS(INFINITIES) : NOT_NEEDED)
