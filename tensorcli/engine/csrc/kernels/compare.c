/* The `compare` kernel: the errors between two arrays of any two types. It converts both to float64 and writes each
 * pair's error and severity, which the ordinary folds then reduce. */
#include "arrays/copy.h"
#include "exports.h"
#include "vector_math.h"

static bool is_wide_integer(enum tc_type type) { return type == TC_I64 || type == TC_U64; }

/* Adds `sign` times what rounding each 64-bit integer to float64 lost. The difference of two operands' residuals
 * restores the difference of two large values that round to the same float64. */
static void add_residuals(double *residuals, const struct operand *operand, const double *rounded, int64_t count,
                          double sign) {
    bool is_signed = operand->type == TC_I64;
    for (int64_t i = 0; i < count; i += F64_LANES) {
        vec exact = {0};
        if (i + F64_LANES <= count) exact = load(operand->data + 8 * i);
        else memcpy(&exact, operand->data + 8 * i, 8 * (count - i));
        f64v lost = (high_half_f64(exact, is_signed) - lanes_at(rounded, i)) + low_half_f64(exact);
        set_lanes(residuals, i, lanes_at(residuals, i) + lost * sign);
    }
}

/* Converts an operand to float64, with NaN for the missing marker, and puts a vector of zeros after it. */
static void widen_operand(double *to, const struct operand *operand, int64_t count, bool has_missing_marker) {
    convert(to, TC_F64, operand->data, operand->type, count, ALLOW_OVERFLOW);
    set_lanes(to, count, (f64v){0});
    if (!has_missing_marker || !is_wide_integer(operand->type)) return;
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits;
        memcpy(&bits, operand->data + i * sizeof bits, sizeof bits);
        if (bits == MISSING_MARKER(operand->type)) to[i] = NAN;
    }
}

/* A match's error is finite and not negative, so its bits rise with it. Subtracting them from those of -infinity maps
 * the errors, in order and without rounding, to numbers below zero, and so below the error of any mismatch. */
INLINE f64v severity_of_match(f64v error) { return (f64v)((vec)all_f64(-INFINITY) - (vec)error); }

/* The counts are kept in lanes. A set lane of a mask is -1, so subtracting a mask counts its set lanes. */
INLINE int64_t total_count(i64v counts) {
    int64_t total = 0;
    UNROLLED_FOR (int lane = 0; lane < F64_LANES; lane++) total += counts[lane];
    return total;
}

/* A NaN matches a NaN, and an infinity itself. Such pairs become zeros, so that they do not spoil the cosine. */
void EXPORTED(compare)(struct comparison *found, const struct piece *piece, const struct tc_reduction *reduction) {
    double *x = found->x;
    double *y = found->y;
    double *errors = found->errors;
    double *severities = found->severities;
    double rtol = reduction->rtol;
    double atol = reduction->atol;
    int64_t count = piece->depth;
    widen_operand(x, &piece->x, count, reduction->has_missing_marker);
    widen_operand(y, &piece->y, count, reduction->has_missing_marker);
    bool has_residuals = is_wide_integer(piece->x.type) || is_wide_integer(piece->y.type);
    /* Each residual waits in `errors` until the loop below replaces it. */
    if (has_residuals) memset(errors, 0, round_up(count, F64_LANES) * sizeof *errors);
    if (is_wide_integer(piece->x.type)) add_residuals(errors, &piece->x, x, count, 1);
    if (is_wide_integer(piece->y.type)) add_residuals(errors, &piece->y, y, count, -1);

    const char *x_bytes = piece->x.data;
    const char *y_bytes = piece->y.data;
    int64_t x_size = SIZE_OF(piece->x.type);
    int64_t y_size = SIZE_OF(piece->y.type);
    i64v matches = {0};
    i64v x_nans = {0};
    i64v y_nans = {0};
    for (int64_t i = 0; i < count; i += F64_LANES) {
        /* The operands' next parts arrive from memory while this one is compared. */
        fetch_ahead(x_bytes, (count + i) * x_size);
        fetch_ahead(y_bytes, (count + i) * y_size);
        f64v a = lanes_at(x, i);
        f64v b = lanes_at(y, i);
        f64v error = absolute_f64(has_residuals ? a - b + lanes_at(errors, i) : a - b);
        i64v is_match = (i64v)(error <= atol + rtol * absolute_f64(b));
        if (RARELY(any_bit(~(vec)is_finite(error)))) {
            i64v is_same_special = ((i64v)(a == b) & ~is_finite(a)) | (i64v)((a != a) & (b != b));
            is_match = (is_match & is_finite(error)) | is_same_special;
            error = choose_f64(is_same_special, (f64v){0}, error);
            set_lanes(x, i, choose_f64(is_same_special, (f64v){0}, a));
            set_lanes(y, i, choose_f64(is_same_special, (f64v){0}, b));
            x_nans -= (i64v)(a != a);
            y_nans -= (i64v)(b != b);
        }
        matches -= is_match;
        set_lanes(errors, i, error);
        set_lanes(severities, i, choose_f64(is_match, severity_of_match(error), error));
    }
    /* The zeros past the end matched too. */
    found->mismatches = round_up(count, F64_LANES) - total_count(matches);
    found->x_nans = total_count(x_nans);
    found->y_nans = total_count(y_nans);
}
