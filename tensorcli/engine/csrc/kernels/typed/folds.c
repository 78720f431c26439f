/* The folds of one element type; the build compiles this file once for each type and instruction set. For every row of
 * FOR_EACH_FOLD, it inlines the rule of that name into its own copy of each loop, and lists the resulting kernels in
 * the type's table of folds. */
#include "column_loops.h"
#include "line_loop.h"
#include "row_loops.h"
#include "tuple_loop.h"

#include "rules/counts.h"
#include "rules/exponentials.h"
#include "rules/extremes.h"
#include "rules/positions.h"
#include "rules/products.h"
#include "rules/sums.h"
#include "rules/sums_of_products.h"
#include "rules/truth.h"
#include "rules/weighted_sums.h"

#include "kernels/exports.h"

/* Defines a rule's kernels, such as `rows_SUM`. Making `skip_nan` a constant keeps its test out of the inner loops. */
#define DEFINE_LOOPS(RULE)                                                                                             \
    static void rows_##RULE(const struct piece *piece, const void *pivots, const struct lanes *out) {                  \
        if (RULE.can_skip_nan && piece->skip_nan) fold_rows(&RULE, *piece, pivots, *out, SKIP_NAN);                    \
        else fold_rows(&RULE, *piece, pivots, *out, KEEP_NAN);                                                         \
    }                                                                                                                  \
    static void columns_##RULE(const struct piece *piece, const void *pivots, const struct lanes *out) {               \
        if (RULE.can_skip_nan && piece->skip_nan) fold_columns(&RULE, piece, pivots, *out, SKIP_NAN);                  \
        else fold_columns(&RULE, piece, pivots, *out, KEEP_NAN);                                                       \
    }                                                                                                                  \
    static void combine_##RULE(const struct lanes *out, const struct lanes *a, const struct lanes *b, int64_t count) { \
        fold_combine(&RULE, *out, *a, *b, count);                                                                      \
    }                                                                                                                  \
    static bool lines_##RULE(const struct lines *lines) { return fold_lines(&RULE, *lines); }                          \
    static int64_t tuples_##RULE(const char *values, int64_t count, void *out, int64_t depth) {                        \
        return fold_tuples(&RULE, values, count, out, depth);                                                          \
    }
FOR_EACH_FOLD(DEFINE_LOOPS)

#define BASIC_FIELDS(RULE)                                                                                             \
    .lanes = &RULE.shape, .rows = rows_##RULE, .columns = columns_##RULE, .combine = combine_##RULE

/* The sets of kernels that a rule's NAME_KERNELS chooses among (see rules/common.h). The compiler drops the others, and
 * any kernel that only they refer to. */
#define DEFINE_CHOICES(RULE)                                                                                           \
    __attribute__((unused)) static const struct fold basic_##RULE = {BASIC_FIELDS(RULE)};                              \
    __attribute__((unused)) static const struct fold with_tuples_##RULE = {                                            \
        BASIC_FIELDS(RULE),                                                                                            \
        .tuples = tuples_##RULE,                                                                                       \
    };                                                                                                                 \
    __attribute__((unused)) static const struct fold with_pooling_##RULE = {                                           \
        BASIC_FIELDS(RULE),                                                                                            \
        .tuples = tuples_##RULE,                                                                                       \
        .lines = lines_##RULE,                                                                                         \
    };
FOR_EACH_FOLD(DEFINE_CHOICES)

/* The float8 types have none: see `folded_type`. */
#define FOLD_ENTRY(RULE) [FOLD_##RULE] = BYTE_FLOAT ? NOT_NEEDED : RULE##_KERNELS,
const struct fold *const FOLDS_OF(TYPE)[FOLDS] = {FOR_EACH_FOLD(FOLD_ENTRY)};
