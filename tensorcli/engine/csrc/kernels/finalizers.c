/* Finalizers turn accumulators into an op's values, in the widest type that those need; the caller then rounds them,
 * once, to the result's type. Each op's row in tables/ops.h names its finalizer, and the array of rows is built here.
 *
 * The values lie in the arena or in the accumulator itself. Both have slack, so the loops work in whole vectors. */
#include "arrays/copy.h"
#include "exports.h"
#include "vector_math.h"

/* ---- Reading an accumulator. A place is a statistic's number in the reducer; "own" means the op's statistic. ---- */

static const struct statistic *statistic_at(const struct finalizing *job, int place) {
    return &job->reducer->statistics[place];
}

static int own_place(const struct finalizing *job) { return job->reducer->of_op[job->op]; }
static const struct lanes *own_lanes(const struct finalizing *job) { return &job->accumulator->of[own_place(job)]; }

static double *new_doubles(const struct finalizing *job) {
    return arena_alloc(job->worker, job->count * sizeof(double));
}

static struct values doubles(const double *data) { return (struct values){.data = data, .type = TC_F64}; }

/* One field of a STATISTIC_PLAIN, in the type of its fold's lanes. */
static struct values plain_values(const struct finalizing *job, int place, int field) {
    const struct statistic *statistic = statistic_at(job, place);
    return (struct values){
        .data = job->accumulator->of[place].field[field],
        .type = find_fold(statistic->type, statistic->fold)->lanes->type,
    };
}

static const double *as_doubles(const struct finalizing *job, struct values values) {
    if (values.type == TC_F64) return values.data;
    double *converted = new_doubles(job);
    convert(converted, TC_F64, values.data, values.type, job->count, ALLOW_OVERFLOW);
    return converted;
}

static bool wants_exact_integers(const struct finalizing *job) {
    const struct tc_reduction *reduction = job->reducer->reduction;
    return !IS_FLOAT(reduction->type) && !IS_FLOAT(reduction->result_types[job->op]) && reduction->coeff == 1;
}

/* The sum in the first field plus its rounding error in the second. Beside an infinite sum, the error means nothing. */
INLINE f64v corrected_sum(void *const *fields, int64_t i) {
    f64v sum = lanes_at(fields[0], i);
    return choose_f64(is_finite(sum), sum + lanes_at(fields[1], i), sum);
}

static const double *corrected_sums(const struct finalizing *job, void *const *fields) {
    double *out = new_doubles(job);
    for (int64_t i = 0; i < job->count; i += F64_LANES) set_lanes(out, i, corrected_sum(fields, i));
    return out;
}

/* A 128-bit integer as float64. The low half is read as signed, so that a small negative number is not the difference
 * of two large ones; its top bit then carries into the high half. */
INLINE f64v wide_integer_to_f64(vec low, vec high) {
    const bool is_signed = true;
    return integer_to_f64(high + (low >> 63), is_signed) * 0x1p64 + integer_to_f64(low, is_signed);
}

/* Each group's sum as a float64, whichever kind of statistic held it. */
struct totals {
    const double *values;
    const double *units; /* see statistics/units.h; NULL if all are 1 */
};

/* A pair's statistic has three sums, and any other has only the first. */
enum which_sum { FIRST_SUM, SUM_XX = FIRST_SUM, SUM_YY, SUM_XY };

INLINE f64v unit_at(struct totals totals, int64_t i) { return totals.units ? lanes_at(totals.units, i) : all_f64(1); }

static struct totals totals_of(const struct finalizing *job, int place, enum which_sum which) {
    enum statistic_kind kind = statistic_at(job, place)->kind;
    if (kind == STATISTIC_PLAIN) return (struct totals){.values = as_doubles(job, plain_values(job, place, which))};
    void *const *fields = job->accumulator->of[place].field + which * PRECISE_FIELDS;
    double *values = new_doubles(job);
    for (int64_t i = 0; i < job->count; i += F64_LANES) {
        if (kind == STATISTIC_PRECISE) set_lanes(values, i, corrected_sum(fields, i));
        else set_lanes(values, i, wide_integer_to_f64((vec)lanes_at(fields[0], i), (vec)lanes_at(fields[1], i)));
    }
    /* The unit of x.y is the product of the other two, and is not stored. */
    bool has_units = kind == STATISTIC_PRECISE && which != SUM_XY;
    return (struct totals){.values = values, .units = has_units ? fields[PRECISE_UNIT] : NULL};
}

static struct totals own_totals(const struct finalizing *job) { return totals_of(job, own_place(job), FIRST_SUM); }

/* ---- Sums ---- */

/* The op's sums times their units to the given power: 1 for sums of elements, and 2 for sums of squares. */
static struct values in_plain_units(const struct finalizing *job, int power) {
    struct totals totals = own_totals(job);
    if (!totals.units) return doubles(totals.values);
    double *out = new_doubles(job);
    for (int64_t i = 0; i < job->count; i += F64_LANES) {
        f64v value = lanes_at(totals.values, i) * unit_at(totals, i);
        set_lanes(out, i, power == 2 ? value * unit_at(totals, i) : value);
    }
    return doubles(out);
}

/* The op's sums as integers. Fails the task if one needs more than 64 bits. */
static struct values exact_total(const struct finalizing *job) {
    if (statistic_at(job, own_place(job))->kind == STATISTIC_PLAIN) return plain_values(job, own_place(job), 0);
    const int64_t *low = own_lanes(job)->field[0];
    const int64_t *high = own_lanes(job)->field[1];
    bool is_signed = job->reducer->reduction->result_types[job->op] != TC_U64;
    int64_t excess_bits = 0;
    for (int64_t i = 0; i < job->count; i++) {
        int64_t sign_extension = is_signed ? low[i] >> 63 : 0;
        excess_bits |= high[i] ^ sign_extension;
    }
    if (excess_bits) fail_task(job->worker, TC_OVERFLOW + job->op);
    return (struct values){.data = low, .type = is_signed ? TC_I64 : TC_U64};
}

static struct values finalize_sum(const struct finalizing *job) {
    return wants_exact_integers(job) ? exact_total(job) : in_plain_units(job, 1);
}

static struct values finalize_sum_square(const struct finalizing *job) { return in_plain_units(job, 2); }

static struct values finalize_mean(const struct finalizing *job) {
    const struct tc_reduction *reduction = job->reducer->reduction;
    struct totals totals = own_totals(job);
    double *out = new_doubles(job);
    double size = reduction->group_size;
    /* Multiplying is quicker than dividing. It is as accurate if the reciprocal is exact, or the result a float32. */
    bool is_power_of_two = (reduction->group_size & (reduction->group_size - 1)) == 0;
    bool can_multiply = is_power_of_two || reduction->result_types[job->op] == TC_F32;
    if (can_multiply && !job->group_sizes && !totals.units) {
        int64_t count = job->count;
        for (int64_t i = 0; i < count; i += F64_LANES) set_lanes(out, i, lanes_at(totals.values, i) * (1 / size));
        return doubles(out);
    }
    for (int64_t i = 0; i < job->count; i += F64_LANES) {
        f64v sum = lanes_at(totals.values, i);
        f64v sizes = job->group_sizes ? lanes_at(job->group_sizes, i) : all_f64(size);
        set_lanes(out, i, sum / sizes * unit_at(totals, i));
    }
    return doubles(out);
}

static struct values finalize_l2(const struct finalizing *job) {
    struct totals totals = own_totals(job);
    double *out = new_doubles(job);
    for (int64_t i = 0; i < job->count; i += F64_LANES)
        set_lanes(out, i, square_root(lanes_at(totals.values, i)) * unit_at(totals, i));
    return doubles(out);
}

static struct values finalize_rmse(const struct finalizing *job) {
    struct totals totals = own_totals(job);
    double *out = new_doubles(job);
    double size = max_i64(job->reducer->reduction->group_size, 1);
    for (int64_t i = 0; i < job->count; i += F64_LANES)
        set_lanes(out, i, square_root(lanes_at(totals.values, i) / size) * unit_at(totals, i));
    return doubles(out);
}

static struct values finalize_log_sum(const struct finalizing *job) {
    struct totals totals = own_totals(job);
    double *out = new_doubles(job);
    for (int64_t i = 0; i < job->count; i += F64_LANES)
        set_lanes(out, i, logarithm(lanes_at(totals.values, i), unit_at(totals, i)));
    return doubles(out);
}

static struct values finalize_log_sum_exp(const struct finalizing *job) {
    void *const *fields = own_lanes(job)->field;
    double *out = new_doubles(job);
    for (int64_t i = 0; i < job->count; i += F64_LANES) {
        f64v max = lanes_at(fields[EXPONENTIALS_MAX], i);
        f64v log_of_sum = logarithm(corrected_sum(fields, i), all_f64(1));
        set_lanes(out, i, choose_f64(is_finite(max), max + log_of_sum, max));
    }
    return doubles(out);
}

static struct values finalize_weighted_sum(const struct finalizing *job) {
    return doubles(corrected_sums(job, own_lanes(job)->field + WEIGHTED_TOTAL));
}

/* Weights that add up to zero give NaN, and not an infinity, even if some are negative. */
static struct values finalize_weighted_mean(const struct finalizing *job) {
    void *const *fields = own_lanes(job)->field;
    double *out = new_doubles(job);
    for (int64_t i = 0; i < job->count; i += F64_LANES) {
        f64v weights = corrected_sum(fields + WEIGHTS_TOTAL, i);
        f64v mean = corrected_sum(fields + WEIGHTED_TOTAL, i) / weights;
        set_lanes(out, i, choose_f64((i64v)(weights == 0), all_f64(NAN), mean));
    }
    return doubles(out);
}

/* ---- Moments and products ---- */

enum spread_measure { VARIANCE, STANDARD_DEVIATION };

/* The root is taken before the unit is applied, since a deviation can be in range where its variance is not. */
static struct values spread_of(const struct finalizing *job, enum spread_measure measure) {
    void *const *fields = own_lanes(job)->field;
    double *out = new_doubles(job);
    for (int64_t i = 0; i < job->count; i += F64_LANES) {
        f64v count = lanes_at(fields[MOMENTS_COUNT], i);
        f64v freedom = count - job->reducer->reduction->ddof;
        f64v unit = lanes_at(fields[MOMENTS_UNIT], i);
        f64v variance = corrected_sum(fields, i) / freedom;
        f64v value = (measure == STANDARD_DEVIATION ? square_root(variance) : variance * unit) * unit;
        set_lanes(out, i, choose_f64((i64v)((freedom > 0) & (count > 0)), value, all_f64(NAN)));
    }
    return doubles(out);
}

static struct values finalize_var(const struct finalizing *job) { return spread_of(job, VARIANCE); }
static struct values finalize_std(const struct finalizing *job) { return spread_of(job, STANDARD_DEVIATION); }

/* The op's products as integers; fails the task if one does not fit. A product that wrapped around is wrong by at
 * least 2^64, so it is far from the float64 product, whose own error is tiny. */
static struct values exact_product(const struct finalizing *job, const double *float_products) {
    const double FAR_APART = 0x1p62;
    bool is_unsigned = job->reducer->reduction->result_types[job->op] == TC_U64;
    struct values wrapped = {.data = own_lanes(job)->field[PRODUCT_WRAPPED], .type = is_unsigned ? TC_U64 : TC_I64};
    const double *wrapped_doubles = as_doubles(job, wrapped);
    int64_t overflows = 0;
    for (int64_t i = 0; i < job->count; i++)
        overflows += fabs(float_products[i] - wrapped_doubles[i]) < FAR_APART ? 0 : 1;
    if (overflows) fail_task(job->worker, TC_OVERFLOW + job->op);
    return wrapped;
}

static struct values finalize_prod(const struct finalizing *job) {
    void *const *fields = own_lanes(job)->field;
    double *out = new_doubles(job);
    for (int64_t i = 0; i < job->count; i += F64_LANES)
        set_lanes(out, i,
                  join_exponent(lanes_at(fields[PRODUCT_MANTISSA], i), (vec)lanes_at(fields[PRODUCT_EXPONENT], i)));
    return wants_exact_integers(job) ? exact_product(job, out) : doubles(out);
}

/* ---- Extremes, truth and counts ---- */

/* Bools were compared as bytes. */
static struct values finalize_extreme(const struct finalizing *job) {
    struct values extremes = plain_values(job, own_place(job), 0);
    if (job->reducer->reduction->type == TC_BOOL) extremes.type = TC_BOOL;
    return extremes;
}

/* With nothing to compare, the maximum is -infinity, and the error is reported as 0. */
static struct values finalize_max_error(const struct finalizing *job) {
    double *out = new_doubles(job);
    for (int64_t i = 0; i < job->count; i += F64_LANES)
        set_lanes(out, i, larger_f64((f64v){0}, lanes_at(own_lanes(job)->field[0], i)));
    return doubles(out);
}

static struct values finalize_index(const struct finalizing *job) {
    return (struct values){.data = own_lanes(job)->field[EXTREME_INDEX], .type = TC_I64};
}

/* Any one byte of a mask serves as its bool. */
static struct values finalize_truth(const struct finalizing *job) {
    struct values masks = plain_values(job, own_place(job), 0);
    if (SIZE_OF(masks.type) == 1) return (struct values){.data = masks.data, .type = TC_BOOL};
    struct axes first_bytes;
    first_bytes.rank = 1;
    first_bytes.axis[0] = (struct axis){.length = job->count, .stride = {[TO] = 1, [FROM] = SIZE_OF(masks.type)}};
    void *out = arena_alloc(job->worker, job->count);
    copy_box(out, masks.data, &first_bytes, 1);
    return (struct values){.data = out, .type = TC_BOOL};
}

/* Where no element can be missing, nothing was measured, and the count is the group's size. */
static struct values finalize_count(const struct finalizing *job) {
    if (own_place(job) != NO_STATISTIC) return doubles(own_totals(job).values);
    if (job->group_sizes) return doubles(job->group_sizes);
    double *out = new_doubles(job);
    for (int64_t i = 0; i < job->count; i++) out[i] = job->reducer->reduction->group_size;
    return doubles(out);
}

static struct values finalize_nan_count(const struct finalizing *job) {
    const double *counts = finalize_count(job).data;
    double *out = new_doubles(job);
    for (int64_t i = 0; i < job->count; i++) out[i] = job->reducer->reduction->group_size - counts[i];
    return doubles(out);
}

/* ---- Cosine and correlation ---- */

/* |x| |y|. A single root makes the cosine of equal vectors exactly 1, but the product under it may be out of range. */
INLINE f64v product_of_norms(f64v xx, f64v yy) {
    const double SAFE_ROOT = 0x1p500;
    f64v norms = square_root(xx * yy);
    i64v is_safe = (i64v)((norms > 1 / SAFE_ROOT) & (norms < SAFE_ROOT));
    if (any_bit(~(vec)is_safe)) norms = choose_f64(is_safe, norms, square_root(xx) * square_root(yy));
    return norms;
}

/* sqrt(1 + x^2), without squaring an x so large that the 1 makes no difference. */
INLINE f64v hypotenuse_with_one(f64v x) {
    const double DWARFS_ONE = 0x1p100;
    return choose_f64((i64v)(x > DWARFS_ONE), x, square_root(1 + x * x));
}

/* x.y / sqrt(x.x y.y + eps), kept within [-1, 1], and 0 if either vector is zero. The units cancel in the plain cosine,
 * so eps is applied to it afterwards. */
static struct values cosines(const struct finalizing *job, struct totals xx, struct totals yy, struct totals xy) {
    double *out = new_doubles(job);
    double root_eps = sqrt(job->reducer->reduction->eps);
    for (int64_t i = 0; i < job->count; i += F64_LANES) {
        f64v norms = product_of_norms(lanes_at(xx.values, i), lanes_at(yy.values, i));
        f64v cosine = lanes_at(xy.values, i) / norms;
        if (root_eps != 0) {
            f64v true_norms = norms * (unit_at(xx, i) * unit_at(yy, i));
            cosine /= hypotenuse_with_one(root_eps / true_norms);
        }
        cosine = smaller_f64(all_f64(1), larger_f64(all_f64(-1), cosine));
        set_lanes(out, i, choose_f64((i64v)(norms == 0), (f64v){0}, cosine));
    }
    return doubles(out);
}

static struct values finalize_cosine(const struct finalizing *job) {
    int place = own_place(job);
    return cosines(job, totals_of(job, place, SUM_XX), totals_of(job, place, SUM_YY), totals_of(job, place, SUM_XY));
}

static struct totals spreads_of(const struct finalizing *job, const struct lanes *moments) {
    return (struct totals){.values = corrected_sums(job, moments->field), .units = moments->field[MOMENTS_UNIT]};
}

/* The cosine of the deviations from the means. */
static struct values finalize_correlation(const struct finalizing *job) {
    const struct lanes *own = own_lanes(job);
    struct totals xy = {.values = corrected_sums(job, own->field)};
    return cosines(job, spreads_of(job, &own[X_MOMENTS]), spreads_of(job, &own[Y_MOMENTS]), xy);
}

/* ---- What all ops share ---- */

const struct op EXPORTED(ops)[TC_OPS] = {FOR_EACH_OP(OP_ROW)};

/* An integer result has no NaN to give a group whose elements were all skipped. */
static void refuse_empty_groups(const struct finalizing *job) {
    for (int64_t i = 0; i < job->count; i++)
        if (job->group_sizes[i] == 0) fail_task(job->worker, TC_OVERFLOW + job->op);
}

/* How many elements of each group were not skipped, or 0 if those are too few. A window's padding is counted along with
 * its elements, so whatever its size lacks of the reduction's is taken off again. */
static const double *sizes_after_skipping(const struct finalizing *job) {
    const struct tc_reduction *reduction = job->reducer->reduction;
    const double *counts = totals_of(job, job->reducer->count, FIRST_SUM).values;
    if (!job->group_sizes && reduction->min_valid == 0) return counts;
    double *out = new_doubles(job);
    f64v full_size = all_f64(reduction->group_size);
    for (int64_t i = 0; i < job->count; i += F64_LANES) {
        f64v size = job->group_sizes ? lanes_at(job->group_sizes, i) : full_size;
        f64v padding = job->reducer->has_labels ? (f64v){0} : full_size - size;
        f64v left = lanes_at(counts, i) - padding;
        set_lanes(out, i, choose_f64((i64v)HAS_TOO_FEW(reduction, left, size), (f64v){0}, left));
    }
    return out;
}

/* Multiplies the values by the reduction's coefficient. If asked, it first marks those of groups of size 0 as missing.
 */
static struct values adjusted(const struct finalizing *job, struct values values, bool marks_empty_groups,
                              double missing) {
    const struct tc_reduction *reduction = job->reducer->reduction;
    const double *in = as_doubles(job, values);
    double *out = new_doubles(job);
    for (int64_t i = 0; i < job->count; i += F64_LANES) {
        f64v value = lanes_at(in, i);
        if (marks_empty_groups) value = choose_f64((i64v)(lanes_at(job->group_sizes, i) == 0), all_f64(missing), value);
        set_lanes(out, i, value * reduction->coeff);
    }
    return doubles(out);
}

struct values EXPORTED(finalize)(struct finalizing job) {
    const struct tc_reduction *reduction = job.reducer->reduction;
    const struct op *op = &EXPORTED(ops)[reduction->ops[job.op]];
    bool marks_empty_groups = marks_sparse_groups(job.reducer, op);
    if (marks_empty_groups) job.group_sizes = sizes_after_skipping(&job);
    struct values values = op->finalize(&job);
    if (!marks_empty_groups && reduction->coeff == 1) return values;
    /* Exact integers must not pass through float64. */
    if (marks_empty_groups && wants_exact_integers(&job)) {
        refuse_empty_groups(&job);
        return values;
    }
    return adjusted(&job, values, marks_empty_groups, op->accumulation == AS_EXTREME_INDEX ? -1 : NAN);
}
