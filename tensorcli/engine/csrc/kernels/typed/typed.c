/* The kernels of one element type. The build compiles this file once for each. */
#include "column_loops.h"
#include "contrast.h"
#include "conversions.h"
#include "fold_rules.h"
#include "kernels/exports.h"
#include "line_loop.h"
#include "row_loops.h"

/* Gives a rule its own copy of each loop, and a second one that skips NaNs if that matters to it. */
#define INSTANTIATE(RULE, IS_COMMON)                                                                                   \
    static void rows_##RULE(const struct tile *tile, const void *pivots, const struct lanes *out) {                    \
        if (CAN_SKIP && RULE.minds_nan && tile->skip_nan) fold_rows(&RULE, *tile, pivots, *out, true);                 \
        else fold_rows(&RULE, *tile, pivots, *out, false);                                                             \
    }                                                                                                                  \
    static void columns_##RULE(const struct tile *tile, const void *pivots, const struct lanes *out) {                 \
        if (CAN_SKIP && RULE.minds_nan && tile->skip_nan) fold_columns(&RULE, *tile, pivots, *out, true);              \
        else fold_columns(&RULE, *tile, pivots, *out, false);                                                          \
    }                                                                                                                  \
    static void combine_##RULE(const struct lanes *out, const struct lanes *a, const struct lanes *b, int64_t count) { \
        fold_combine(&RULE, *out, *a, *b, count);                                                                      \
    }                                                                                                                  \
    static bool lines_##RULE(const struct lines *lines) { return fold_lines(&RULE, *lines); }                          \
    static int64_t tuples_##RULE(const char *values, int64_t count, void *out, int64_t depth) {                        \
        return fold_tuples(&RULE, values, count, out, depth);                                                          \
    }                                                                                                                  \
    static const struct fold fold_##RULE = {&RULE.shape,                                                               \
                                            rows_##RULE,                                                               \
                                            columns_##RULE,                                                            \
                                            combine_##RULE,                                                            \
                                            IS_COMMON ? lines_##RULE : NULL,                                           \
                                            IS_COMMON ? tuples_##RULE : NULL}

INSTANTIATE(SUM, SIZE < 8 || FLOATING);
INSTANTIATE(ABSOLUTE_SUM, false);
INSTANTIATE(SQUARES, SIZE < 8 || FLOATING);
INSTANTIATE(PAIR, false);
INSTANTIATE(DEVIATIONS, false);
INSTANTIATE(EXPONENTIALS, false);
INSTANTIATE(PRODUCT, false);
INSTANTIATE(UNSCALED_PRODUCT, false);
INSTANTIATE(WRAPPED_PRODUCT, false);
INSTANTIATE(MAX, true);
INSTANTIATE(MIN, true);
INSTANTIATE(MAGNITUDE, false);
INSTANTIATE(POSITION, false);
INSTANTIATE(ALL, true);
INSTANTIATE(ANY, true);
INSTANTIATE(NUMBERS, false);
INSTANTIATE(INFINITIES, false);

const struct typed_kernels TYPED(TYPE) = {
    .folds =
        {
            [FOLD_SUM] = &fold_SUM,
            [FOLD_ABSOLUTE_SUM] = FLOATING || SIGNED ? &fold_ABSOLUTE_SUM : &fold_SUM,
            [FOLD_SQUARES] = &fold_SQUARES,
            [FOLD_PAIR] = &fold_PAIR,
            [FOLD_DEVIATIONS] = &fold_DEVIATIONS,
            [FOLD_EXPONENTIALS] = &fold_EXPONENTIALS,
            [FOLD_PRODUCT] = &fold_PRODUCT,
            [FOLD_UNSCALED_PRODUCT] = &fold_UNSCALED_PRODUCT,
            [FOLD_WRAPPED_PRODUCT] = FLOATING ? NULL : &fold_WRAPPED_PRODUCT,
            [FOLD_MAX] = &fold_MAX,
            [FOLD_MIN] = &fold_MIN,
            [FOLD_MAGNITUDE] = TYPE == TC_F64 ? &fold_MAGNITUDE : NULL,
            [FOLD_POSITION] = &fold_POSITION,
            [FOLD_ALL] = &fold_ALL,
            [FOLD_ANY] = &fold_ANY,
            [FOLD_NUMBERS] = CAN_SKIP ? &fold_NUMBERS : NULL,
            [FOLD_INFINITIES] = FLOATING ? &fold_INFINITIES : NULL,
        },
    .to_f32 = SIZE <= 2 ? to_f32 : NULL,
    .to_f64 = to_f64,
    .to_i64 = FLOATING ? NULL : to_i64,
#ifdef X86
    .from_f32 = TYPE == TC_F16 ? halves_from_f32 : NULL,
#endif
    .from_f64 = from_f64,
    .from_64_bits = from_64_bits,
    .contrast = contrast,
};
