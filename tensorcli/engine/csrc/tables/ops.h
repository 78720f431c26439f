/* The table of ops, and the names that its rows use. FOR_EACH_OP calls a macro on each row, and so generates the enum
 * and the array of `struct op` that the engine and Python read.
 *
 * A row says how its op is computed: which fold passes over each piece, how the pieces' folds accumulate, and which
 * finalizer turns the accumulator into results. To add an op, add a row, and whichever of those it cannot reuse.
 *
 * A row with a field missing or given twice does not compile. The rows' order is that in which ops are listed. */
#pragma once

#include "types.h"

/* ---- Folds: the passes that a kernel can make over a piece ---- */

/* Each needs a rule of the same name in kernels/typed/rules/. The comments say what the fold's fields hold. A pivot is
 * a value that the caller gives for each group, and a position is an index along the piece's depth. */
/* clang-format off */
#define FOR_EACH_FOLD(ROW) \
    ROW(SUM)              /* the sum; float64 adds its rounding error; 64-bit integers sum low, high halves */ \
    ROW(ABSOLUTE_SUM)     /* as FOLD_SUM */ \
    ROW(SQUARES)          /* the sum of squares */ \
    ROW(PAIR)             /* the dot products x.x, y.y and x.y of two operands */ \
    ROW(PAIR_AND_SUMS)    /* as FOLD_PAIR, and then the sums of x and of y */ \
    ROW(DEVIATIONS)       /* the sums of x - pivot and of its square */ \
    ROW(WEIGHTED_SUM)     /* the sums of x y and of y */ \
    ROW(WEIGHTED_DEVIATIONS) /* as FOLD_DEVIATIONS, with each term times y */ \
    ROW(EXPONENTIALS)     /* the sum of exp(x - pivot), rounding error; the pivot is the group's maximum */ \
    ROW(PRODUCT)          /* mantissa, int64 exponent */ \
    ROW(UNSCALED_PRODUCT) /* in float64, which it may overflow or underflow */ \
    ROW(WRAPPED_PRODUCT)  /* modulo 2^64 */ \
    ROW(MAX) \
    ROW(MIN) \
    ROW(MAGNITUDE)        /* the largest absolute value */ \
    ROW(POSITION)         /* of the first NaN or first element equal to the pivot; infinity if there is none */ \
    ROW(ALL)              /* a mask: every bit set for true, and none for false */ \
    ROW(ANY)              /* as FOLD_ALL */ \
    ROW(COUNT)            /* how many are neither NaN nor the missing marker */ \
    ROW(INFINITIES)       /* how many are infinite */
/* clang-format on */

#define FOLD_ENUMERATOR(name) FOLD_##name,
enum fold_name { FOR_EACH_FOLD(FOLD_ENUMERATOR) FOLDS };

/* ---- Result types, given the type of the data ---- */

static inline enum tc_type same_type(enum tc_type type) { return type; }

static inline enum tc_type float_type(enum tc_type type) { return IS_SHORT_FLOAT(type) ? TC_F32 : TC_F64; }

static inline enum tc_type total_type(enum tc_type type) {
    if (IS_FLOAT(type)) return float_type(type);
    return TYPE_ROWS[type].kind == KIND_UNSIGNED ? TC_U64 : TC_I64;
}

/* No signed type holds the magnitude of its lowest value. */
static inline enum tc_type magnitude_type(enum tc_type type) {
    return IS_SIGNED(type) ? TYPE_ROWS[type].as_unsigned : type;
}

static inline enum tc_type bool_type(enum tc_type type) {
    (void)type;
    return TC_BOOL;
}

static inline enum tc_type int64_type(enum tc_type type) {
    (void)type;
    return TC_I64;
}

/* ---- Ops ---- */

/* What a statistic is taken of: the data, or one of the things that a comparison finds (see `struct comparison`). */
enum subject {
    OF_DATA,
    OF_ERRORS,
    OF_SEVERITIES,
    OF_MISMATCHES,
    OF_X_NANS,
    OF_Y_NANS,
    SUBJECTS,
};

/* How the folds of a group's pieces add up. The reducer picks a kind of statistic for it that suits the job. */
enum accumulation {
    AS_FOLDED,           /* the fold's own fields, which lose nothing however many pieces are combined */
    AS_SUM,              /* exact for integers; float64 keeps its rounding errors */
    AS_SUM_OF_PRODUCTS,  /* of squares, or of a pair's products, in float64 */
    AS_COUNT,            /* an exact sum of the fold's counts */
    AS_PRODUCT,          /* a mantissa and an exponent */
    AS_MOMENTS,          /* a count, a mean and a sum of squared deviations */
    AS_COMOMENTS,        /* the moments of two operands, and the sum of the products of their deviations */
    AS_WEIGHTED_SUMS,    /* of the weighted elements and of the weights, in float64 with their rounding errors */
    AS_WEIGHTED_MOMENTS, /* moments whose count is the sum of the weights */
    AS_EXPONENTIALS,     /* a maximum, and a sum of exponentials relative to it */
    AS_EXTREME_INDEX,    /* the fold's extreme, and the index at which it first occurs */
    AS_SELECTION,        /* not at all: distributions/ finds the result, and the op's fold and finalizer are not used */
};

struct finalizing;

struct op {
    const char *name;
    bool is_public; /* users can name it in `reduce` */
    enum tc_type (*result_type)(enum tc_type data_type);
    enum subject subject;
    enum fold_name fold;
    enum accumulation accumulation;
    struct values (*finalize)(const struct finalizing *); /* in kernels/finalizers.c */
    /* It treats the missing marker of 64-bit integers as it does NaN. Other ops must not be given data that has one. */
    bool skips_missing_marker;
    /* A group whose elements were all skipped gives NaN, in place of what the finalizer makes of it. */
    bool is_nan_when_all_skipped;
};

/* clang-format off */
#define FOR_EACH_OP(ROW) \
    ROW(TC_SUM, .name = "sum", .is_public = true, .result_type = total_type, \
        .subject = OF_DATA, .fold = FOLD_SUM, .accumulation = AS_SUM, .finalize = finalize_sum, \
        .skips_missing_marker = true, .is_nan_when_all_skipped = true) \
    ROW(TC_MEAN, .name = "mean", .is_public = true, .result_type = float_type, \
        .subject = OF_DATA, .fold = FOLD_SUM, .accumulation = AS_SUM, .finalize = finalize_mean, \
        .skips_missing_marker = true, .is_nan_when_all_skipped = true) \
    ROW(TC_MAX, .name = "max", .is_public = true, .result_type = same_type, \
        .subject = OF_DATA, .fold = FOLD_MAX, .accumulation = AS_FOLDED, .finalize = finalize_extreme, \
        .skips_missing_marker = true, .is_nan_when_all_skipped = true) \
    ROW(TC_MIN, .name = "min", .is_public = true, .result_type = same_type, \
        .subject = OF_DATA, .fold = FOLD_MIN, .accumulation = AS_FOLDED, .finalize = finalize_extreme, \
        .skips_missing_marker = true, .is_nan_when_all_skipped = true) \
    ROW(TC_PROD, .name = "prod", .is_public = true, .result_type = total_type, \
        .subject = OF_DATA, .fold = FOLD_PRODUCT, .accumulation = AS_PRODUCT, .finalize = finalize_prod, \
        .skips_missing_marker = false, .is_nan_when_all_skipped = true) \
    ROW(TC_SUM_SQUARE, .name = "sum_square", .is_public = true, .result_type = float_type, \
        .subject = OF_DATA, .fold = FOLD_SQUARES, .accumulation = AS_SUM_OF_PRODUCTS, .finalize = finalize_sum_square, \
        .skips_missing_marker = false, .is_nan_when_all_skipped = true) \
    ROW(TC_L1, .name = "l1", .is_public = true, .result_type = total_type, \
        .subject = OF_DATA, .fold = FOLD_ABSOLUTE_SUM, .accumulation = AS_SUM, .finalize = finalize_sum, \
        .skips_missing_marker = false, .is_nan_when_all_skipped = true) \
    ROW(TC_L2, .name = "l2", .is_public = true, .result_type = float_type, \
        .subject = OF_DATA, .fold = FOLD_SQUARES, .accumulation = AS_SUM_OF_PRODUCTS, .finalize = finalize_l2, \
        .skips_missing_marker = false, .is_nan_when_all_skipped = true) \
    ROW(TC_LOG_SUM, .name = "log_sum", .is_public = true, .result_type = float_type, \
        .subject = OF_DATA, .fold = FOLD_SUM, .accumulation = AS_SUM, .finalize = finalize_log_sum, \
        .skips_missing_marker = false, .is_nan_when_all_skipped = true) \
    ROW(TC_LOG_SUM_EXP, .name = "log_sum_exp", .is_public = true, .result_type = float_type, \
        .subject = OF_DATA, .fold = FOLD_EXPONENTIALS, .accumulation = AS_EXPONENTIALS, .finalize = finalize_log_sum_exp, \
        .skips_missing_marker = false, .is_nan_when_all_skipped = true) \
    ROW(TC_ALL, .name = "all", .is_public = true, .result_type = bool_type, \
        .subject = OF_DATA, .fold = FOLD_ALL, .accumulation = AS_FOLDED, .finalize = finalize_truth, \
        .skips_missing_marker = false, .is_nan_when_all_skipped = false) \
    ROW(TC_ANY, .name = "any", .is_public = true, .result_type = bool_type, \
        .subject = OF_DATA, .fold = FOLD_ANY, .accumulation = AS_FOLDED, .finalize = finalize_truth, \
        .skips_missing_marker = false, .is_nan_when_all_skipped = false) \
    ROW(TC_VAR, .name = "var", .is_public = true, .result_type = float_type, \
        .subject = OF_DATA, .fold = FOLD_DEVIATIONS, .accumulation = AS_MOMENTS, .finalize = finalize_var, \
        .skips_missing_marker = true, .is_nan_when_all_skipped = false) \
    ROW(TC_STD, .name = "std", .is_public = true, .result_type = float_type, \
        .subject = OF_DATA, .fold = FOLD_DEVIATIONS, .accumulation = AS_MOMENTS, .finalize = finalize_std, \
        .skips_missing_marker = true, .is_nan_when_all_skipped = false) \
    ROW(TC_ARGMAX, .name = "argmax", .is_public = true, .result_type = int64_type, \
        .subject = OF_DATA, .fold = FOLD_MAX, .accumulation = AS_EXTREME_INDEX, .finalize = finalize_index, \
        .skips_missing_marker = false, .is_nan_when_all_skipped = false) \
    ROW(TC_ARGMIN, .name = "argmin", .is_public = true, .result_type = int64_type, \
        .subject = OF_DATA, .fold = FOLD_MIN, .accumulation = AS_EXTREME_INDEX, .finalize = finalize_index, \
        .skips_missing_marker = false, .is_nan_when_all_skipped = false) \
    ROW(TC_COUNT, .name = "count", .is_public = true, .result_type = int64_type, \
        .subject = OF_DATA, .fold = FOLD_COUNT, .accumulation = AS_COUNT, .finalize = finalize_count, \
        .skips_missing_marker = true, .is_nan_when_all_skipped = false) \
    ROW(TC_ABSMAX, .name = "absmax", .is_public = true, .result_type = magnitude_type, \
        .subject = OF_DATA, .fold = FOLD_MAGNITUDE, .accumulation = AS_FOLDED, .finalize = finalize_extreme, \
        .skips_missing_marker = true, .is_nan_when_all_skipped = true) \
    /* Users name it with its percentage. */ \
    ROW(TC_PERCENTILE, .name = "percentile", .is_public = false, .result_type = float_type, \
        .subject = OF_DATA, .fold = FOLD_COUNT, .accumulation = AS_SELECTION, .finalize = NULL, \
        .skips_missing_marker = false, .is_nan_when_all_skipped = true) \
    ROW(TC_NAN_COUNT, .name = "nan_count", .is_public = false, .result_type = int64_type, \
        .subject = OF_DATA, .fold = FOLD_COUNT, .accumulation = AS_COUNT, .finalize = finalize_nan_count, \
        .skips_missing_marker = true, .is_nan_when_all_skipped = false) \
    /* Of floats only. */ \
    ROW(TC_INF_COUNT, .name = "inf_count", .is_public = false, .result_type = int64_type, \
        .subject = OF_DATA, .fold = FOLD_INFINITIES, .accumulation = AS_COUNT, .finalize = finalize_sum, \
        .skips_missing_marker = false, .is_nan_when_all_skipped = false) \
    /* Of two arrays. */ \
    ROW(TC_COSINE, .name = "cosine", .is_public = false, .result_type = float_type, \
        .subject = OF_DATA, .fold = FOLD_PAIR, .accumulation = AS_SUM_OF_PRODUCTS, .finalize = finalize_cosine, \
        .skips_missing_marker = false, .is_nan_when_all_skipped = true) \
    ROW(TC_CORRELATION, .name = "correlation", .is_public = false, .result_type = float_type, \
        .subject = OF_DATA, .fold = FOLD_PAIR_AND_SUMS, .accumulation = AS_COMOMENTS, .finalize = finalize_correlation, \
        .skips_missing_marker = false, .is_nan_when_all_skipped = true) \
    /* With float64 weights as a second array. kernels/typed/rules/weighted_sums.h has the data's types. */ \
    ROW(TC_WEIGHTED_SUM, .name = "weighted_sum", .is_public = false, .result_type = float_type, \
        .subject = OF_DATA, .fold = FOLD_WEIGHTED_SUM, .accumulation = AS_WEIGHTED_SUMS, \
        .finalize = finalize_weighted_sum, .skips_missing_marker = false, .is_nan_when_all_skipped = true) \
    ROW(TC_WEIGHTED_MEAN, .name = "weighted_mean", .is_public = false, .result_type = float_type, \
        .subject = OF_DATA, .fold = FOLD_WEIGHTED_SUM, .accumulation = AS_WEIGHTED_SUMS, \
        .finalize = finalize_weighted_mean, .skips_missing_marker = false, .is_nan_when_all_skipped = false) \
    ROW(TC_WEIGHTED_VAR, .name = "weighted_var", .is_public = false, .result_type = float_type, \
        .subject = OF_DATA, .fold = FOLD_WEIGHTED_DEVIATIONS, .accumulation = AS_WEIGHTED_MOMENTS, \
        .finalize = finalize_var, .skips_missing_marker = false, .is_nan_when_all_skipped = false) \
    ROW(TC_WEIGHTED_STD, .name = "weighted_std", .is_public = false, .result_type = float_type, \
        .subject = OF_DATA, .fold = FOLD_WEIGHTED_DEVIATIONS, .accumulation = AS_WEIGHTED_MOMENTS, \
        .finalize = finalize_std, .skips_missing_marker = false, .is_nan_when_all_skipped = false) \
    /* Of a comparison of two arrays: the reduction's type must be TC_F64, and every axis reduced. */ \
    ROW(TC_MISMATCHES, .name = "mismatches", .is_public = false, .result_type = int64_type, \
        .subject = OF_MISMATCHES, .fold = FOLD_SUM, .accumulation = AS_SUM, .finalize = finalize_sum, \
        .skips_missing_marker = true, .is_nan_when_all_skipped = false) \
    ROW(TC_MAX_ERROR, .name = "max_error", .is_public = false, .result_type = float_type, \
        .subject = OF_ERRORS, .fold = FOLD_MAX, .accumulation = AS_FOLDED, .finalize = finalize_max_error, \
        .skips_missing_marker = true, .is_nan_when_all_skipped = false) \
    ROW(TC_WORST_INDEX, .name = "worst_index", .is_public = false, .result_type = int64_type, \
        .subject = OF_SEVERITIES, .fold = FOLD_MAX, .accumulation = AS_EXTREME_INDEX, .finalize = finalize_index, \
        .skips_missing_marker = true, .is_nan_when_all_skipped = false) \
    ROW(TC_RMSE, .name = "rmse", .is_public = false, .result_type = float_type, \
        .subject = OF_ERRORS, .fold = FOLD_SQUARES, .accumulation = AS_SUM_OF_PRODUCTS, .finalize = finalize_rmse, \
        .skips_missing_marker = true, .is_nan_when_all_skipped = false) \
    ROW(TC_X_NANS, .name = "x_nans", .is_public = false, .result_type = int64_type, \
        .subject = OF_X_NANS, .fold = FOLD_SUM, .accumulation = AS_SUM, .finalize = finalize_sum, \
        .skips_missing_marker = true, .is_nan_when_all_skipped = false) \
    ROW(TC_Y_NANS, .name = "y_nans", .is_public = false, .result_type = int64_type, \
        .subject = OF_Y_NANS, .fold = FOLD_SUM, .accumulation = AS_SUM, .finalize = finalize_sum, \
        .skips_missing_marker = true, .is_nan_when_all_skipped = false)
/* clang-format on */

#define OP_ENUMERATOR(id, ...) id,
enum tc_op { FOR_EACH_OP(OP_ENUMERATOR) TC_OPS };

/* A row as an element of an array of `struct op`. It has a parameter for each field, so that none can be left out. */
#define OP_ROW(id, name, is_public, result_type, subject, fold, accumulation, finalize, skips_marker, is_nan)          \
    [id] = {name, is_public, result_type, subject, fold, accumulation, finalize, skips_marker, is_nan},
