/* What the rules share. Each rule is a `struct rule` with the name of its fold in tables/ops.h, which says what its
 * fields hold. It is followed by a macro NAME_KERNELS that chooses, from those below, what this type gets for it. Every
 * copy of the loops lengthens the build, so a type takes only those that it needs. */
#pragma once

#include "kernels/typed/rule.h"

#define BASIC_LOOPS(RULE) (&basic_##RULE)               /* `rows`, `columns` and `combine` */
#define WITH_TUPLE_LOOP(RULE) (&with_tuples_##RULE)     /* those and `tuples` */
#define WITH_POOLING_LOOPS(RULE) (&with_pooling_##RULE) /* those, `tuples` and `lines` */
#define SAME_AS_UNSIGNED NULL                           /* `find_fold` gives the unsigned type's kernels */
#define NOT_NEEDED NULL                                 /* nothing asks for this fold of this type */

INLINE vec_accumulator zeros(void) { return (vec_accumulator){0}; }
INLINE vec_accumulator one_field(vec value) { return (vec_accumulator){.field = {value}}; }
INLINE vec_accumulator two_fields(vec first, vec second) { return (vec_accumulator){.field = {first, second}}; }

/* `value`, but `neutral` in the lanes where the element `x` is a NaN that is to be skipped. */
INLINE f64v or_if_skipped(f64v value, f64v x, double neutral, struct sample sample) {
    return sample.skip_nan ? choose_f64((i64v)(x == x), value, all_f64(neutral)) : value;
}

/* The sample's elements as float64, with `neutral` in place of skipped NaNs. */
INLINE f64v load_number(struct sample sample, double neutral) {
    f64v x = load_f64(sample.x);
    return or_if_skipped(x, x, neutral, sample);
}

/* Adds float64 accumulators field by field. The compiler drops the fields that a rule does not use. */
INLINE vec_accumulator add_fields(vec_accumulator a, vec_accumulator b) {
    UNROLLED_FOR (int f = 0; f < MAX_RULE_FIELDS; f++) a.field[f] = (vec)((f64v)a.field[f] + (f64v)b.field[f]);
    return a;
}

/* Adds lanes of 4 or 8 bytes. */
INLINE vec add_integers(vec a, vec b, int size) { return size == 4 ? (vec)((u32v)a + (u32v)b) : a + b; }

/* A compensated sum has two float64 fields: the rounded sum, and the total of what its roundings lost. */
INLINE vec_accumulator add_compensated(vec_accumulator total, f64v x) {
    f64v before = (f64v)total.field[0];
    f64v sum = before + x;
    return two_fields((vec)sum, (vec)((f64v)total.field[1] + rounding_error_f64(before, x, sum)));
}

INLINE vec_accumulator combine_compensated(vec_accumulator a, vec_accumulator b) {
    a.field[1] = (vec)((f64v)a.field[1] + (f64v)b.field[1]);
    return add_compensated(a, (f64v)b.field[0]);
}
