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

/* Estimates stay between the middles of the two outer slots, and a NaN goes to the first. Adding and subtracting
 * `shift` rounds to a whole number. */
#define DEFINE_FIND_SLOTS(name, scalar, vector, type, shift)                                                           \
    static void name(int32_t *slots, const char *values, int64_t count, const struct binning *binning) {               \
        enum { LANES = VECTOR_BYTES / sizeof(scalar) };                                                                \
        typedef int32_t slots_vector __attribute__((vector_size(LANES * sizeof(int32_t)), aligned(1), may_alias));     \
        const scalar low = binning->low;                                                                               \
        const scalar scale = binning->scale;                                                                           \
        const scalar doubt = binning->doubt;                                                                           \
        const vec lowest = (vec)((vector){0} + (scalar)0.5);                                                           \
        const vec highest = (vec)((vector){0} + (scalar)(binning->bins + 1.5));                                        \
        for (int64_t i = 0; i < count; i += LANES) {                                                                   \
            vector value = (vector)load(values + i * sizeof(scalar));                                                  \
            vec unbounded = (vec)ESTIMATED_SLOT(value, low, scale);                                                    \
            vector estimate = (vector)extreme(extreme(unbounded, lowest, type, LARGER), highest, type, SMALLER);       \
            *(slots_vector *)(slots + i) = __builtin_convertvector(estimate, slots_vector);                            \
            vector error = estimate - ((estimate + shift) - shift);                                                    \
            if (USUALLY(!any_bit((vec)(error * error <= doubt * doubt)))) continue;                                    \
            for (int lane = 0; lane < LANES; lane++) {                                                                 \
                slots[i + lane] = exact_slot(binning->starts, value[lane], slots[i + lane]);                           \
            }                                                                                                          \
        }                                                                                                              \
    }
DEFINE_FIND_SLOTS(find_slots_f32, float, f32v, TC_F32, INTEGER_SHIFT_F32)
DEFINE_FIND_SLOTS(find_slots_f64, double, f64v, TC_F64, INTEGER_SHIFT)

static void find_slots(int32_t *slots, const void *values, int64_t count, const struct binning *binning) {
    if (binning->type == TC_F32) find_slots_f32(slots, values, count, binning);
    else find_slots_f64(slots, values, count, binning);
}

const struct distribution_kernels EXPORTED(distribution_kernels) = {
    .make_strips = make_strips,
    .select_keys = select_keys,
    .gather_keys = gather_keys,
    .decode_keys = decode_keys,
    .interpolate = interpolate,
    .find_slots = find_slots,
};
