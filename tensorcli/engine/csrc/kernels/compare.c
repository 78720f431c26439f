/* The errors between two arrays of any two types. */
#include "copy.h"
#include "exports.h"
#include "vector_math.h"

static bool is_wide_integer(enum tc_type type) { return type == TC_I64 || type == TC_U64; }

/* What rounding a 64-bit integer to float64 lost. Their difference restores the difference of two close values. */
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

/* NaN equals NaN and an infinity itself; such pairs become zeros, so that they do not spoil the cosine. */
int64_t EXPORTED(compare)(double *x, double *y, double *errors, const struct tile *tile, double rtol, double atol) {
    int64_t count = tile->depth;
    convert(x, TC_F64, tile->x.data, tile->x.type, count, false);
    convert(y, TC_F64, tile->y.data, tile->y.type, count, false);
    /* The lanes past the end match, and are counted as such. */
    set_lanes(x, count, (f64v){0});
    set_lanes(y, count, (f64v){0});
    bool has_residuals = is_wide_integer(tile->x.type) || is_wide_integer(tile->y.type);
    if (has_residuals) memset(errors, 0, round_up(count, F64_LANES) * sizeof *errors);
    if (is_wide_integer(tile->x.type)) add_residuals(errors, &tile->x, x, count, 1);
    if (is_wide_integer(tile->y.type)) add_residuals(errors, &tile->y, y, count, -1);

    i64v matches = {0};
    for (int64_t i = 0; i < count; i += F64_LANES) {
        f64v a = lanes_at(x, i), b = lanes_at(y, i),
             error = absolute_f64(has_residuals ? a - b + lanes_at(errors, i) : a - b);
        i64v is_match = (i64v)(error <= atol + rtol * absolute_f64(b));
        if (__builtin_expect(any_bit(~(vec)is_finite(error)), 0)) {
            i64v is_same_special = ((i64v)(a == b) & ~is_finite(a)) | (i64v)((a != a) & (b != b));
            is_match = (is_match & is_finite(error)) | is_same_special;
            error = choose_f64(is_same_special, (f64v){0}, error);
            set_lanes(x, i, choose_f64(is_same_special, (f64v){0}, a));
            set_lanes(y, i, choose_f64(is_same_special, (f64v){0}, b));
        }
        matches -= is_match;
        set_lanes(errors, i, error);
    }
    int64_t mismatches = round_up(count, F64_LANES);
    UNROLLED_FOR (int lane = 0; lane < F64_LANES; lane++) mismatches -= matches[lane];
    return mismatches;
}
