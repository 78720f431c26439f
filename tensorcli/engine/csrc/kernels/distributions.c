/* The kernels of percentiles and histograms, and their table. distribution_kernels.h says what each does. */
#include "distributions/gathering.h"
#include "distributions/selection.h"
#include "vector_math.h"

/* As NumPy does, it steps from the nearer end, which keeps the result between the two. */
static void interpolate(double *values, const double *next, const double *fractions, int64_t count) {
    for (int64_t i = 0; i < count; i += F64_LANES) {
        f64v low = lanes_at(values, i);
        f64v high = lanes_at(next, i);
        f64v fraction = lanes_at(fractions, i);
        f64v gap = high - low;
        f64v stepped = choose_f64((i64v)(fraction < 0.5), low + gap * fraction, high - gap * (1 - fraction));
        /* A gap that is not finite comes from an infinity, which wins, or from huge values of unlike signs. */
        f64v between = choose_f64(is_finite(gap), stepped, low * (1 - fraction) + high * fraction);
        set_lanes(values, i, choose_f64((i64v)(fraction == 0), low, between));
    }
}

static int32_t exact_slot(const double *starts, double value, int32_t slot) {
    while (value < starts[slot]) slot--;
    while (value >= starts[slot + 1]) slot++;
    return slot;
}

static void find_slots(int32_t *slots, const double *values, int64_t count, const struct binning *given) {
    typedef int32_t half_of_slots __attribute__((vector_size(VECTOR_BYTES / 2), aligned(1), may_alias));
    const struct binning binning = *given;
    /* The middles of the two outer slots. A NaN goes to the first. */
    f64v lowest = all_f64(0.5);
    f64v highest = all_f64(binning.bins + 1.5);
    for (int64_t i = 0; i < count; i += F64_LANES) {
        f64v estimate = smaller_f64(larger_f64(ESTIMATED_SLOT(binning, lanes_at(values, i)), lowest), highest);
        *(half_of_slots *)(slots + i) = __builtin_convertvector(estimate, half_of_slots);
        f64v nearest_whole = (estimate + INTEGER_SHIFT) - INTEGER_SHIFT;
        f64v distance = absolute_f64(estimate - nearest_whole);
        if (USUALLY(!any_bit((vec)(distance <= binning.doubt)))) continue;
        for (int64_t lane = i; lane < i + F64_LANES; lane++) {
            slots[lane] = exact_slot(binning.starts, values[lane], slots[lane]);
        }
    }
}

const struct distribution_kernels EXPORTED(distribution_kernels) = {
    .make_strips = make_strips,
    .select_keys = select_keys,
    .gather_keys = gather_keys,
    .decode_keys = decode_keys,
    .interpolate = interpolate,
    .find_slots = find_slots,
};
