/* The folds of one element type: each rule, inlined into its own copy of the loops. */
#include "column_loops.h"
#include "fold_rules.h"
#include "kernels/exports.h"
#include "line_loop.h"
#include "row_loops.h"

/* A rule that can skip NaNs gets a second copy of the loops, which does. */
#define DEFINE_LOOPS(RULE)                                                                                             \
    static void rows_##RULE(const struct piece *piece, const void *pivots, const struct lanes *out) {                  \
        if (RULE.can_skip_nan && piece->skip_nan) fold_rows(&RULE, *piece, pivots, *out, true);                        \
        else fold_rows(&RULE, *piece, pivots, *out, false);                                                            \
    }                                                                                                                  \
    static void columns_##RULE(const struct piece *piece, const void *pivots, const struct lanes *out) {               \
        if (RULE.can_skip_nan && piece->skip_nan) fold_columns(&RULE, piece, pivots, *out, true);                      \
        else fold_columns(&RULE, piece, pivots, *out, false);                                                          \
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

/* What a rule's NAME_KERNELS chooses among; fold_rules.h says what each is for. Only those chosen are compiled. */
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

#define FOLD_ENTRY(RULE) [FOLD_##RULE] = RULE##_KERNELS,
const struct fold *const FOLDS_OF(TYPE)[FOLDS] = {FOR_EACH_FOLD(FOLD_ENTRY)};
