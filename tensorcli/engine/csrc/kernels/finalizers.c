/* From an accumulator to each op's values, in the widest type that they need. The caller rounds them, once, to the
 * result's type. tables/ops.h names each op's finalizer. */
#include "arrays/copy.h"
#include "exports.h"
#include "vector_math.h"

static const struct statistic *statistic_at(const struct finalizing *job, int place) {
    return &job->reducer->statistics[place];
}
static int own_place(const struct finalizing *job) { return job->reducer->of_op[job->op]; }
static const struct lanes *own_lanes(const struct finalizing *job) { return &job->accumulator->of[own_place(job)]; }
static double *new_doubles(const struct finalizing *job) {
    return arena_alloc(job->worker, job->count * sizeof(double));
}
static struct values doubles(const double *data) { return (struct values){data, TC_F64}; }

static struct values plain_values(const struct finalizing *job, int place, int field) {
    const struct statistic *statistic = statistic_at(job, place);
    return (struct values){job->accumulator->of[place].field[field],
                           find_fold(statistic->type, statistic->fold)->lanes->type};
}

static const double *as_doubles(const struct finalizing *job, struct values values) {
    if (values.type == TC_F64) return values.data;
    double *converted = new_doubles(job);
    convert(converted, TC_F64, values.data, values.type, job->count, false);
    return converted;
}

static bool wants_exact_integers(const struct finalizing *job) {
    const struct tc_reduction *reduction = job->reducer->reduction;
    return !IS_FLOAT(reduction->type) && !IS_FLOAT(reduction->result_types[job->op]) && reduction->coeff == 1;
}

/* An overflowed sum has no meaningful error. */
INLINE f64v corrected_sum(void *const *fields, int64_t i) {
    f64v sum = lanes_at(fields[0], i);
    return choose_f64(is_finite(sum), sum + lanes_at(fields[1], i), sum);
}

struct totals {
    const double *values, *units; /* no units means 1 */
};

INLINE f64v unit_at(struct totals totals, int64_t i) { return totals.units ? lanes_at(totals.units, i) : all_f64(1); }

/* The `which`-th sum of any summing statistic. */
static struct totals totals_of(const struct finalizing *job, int place, int which) {
    enum statistic_kind kind = statistic_at(job, place)->kind;
    if (kind == STATISTIC_PLAIN) return (struct totals){as_doubles(job, plain_values(job, place, which)), NULL};
    void *const *fields = job->accumulator->of[place].field + which * PRECISE_FIELDS;
    double *values = new_doubles(job);
    for (int64_t i = 0; i < job->count; i += F64_LANES) {
        vec low = (vec)lanes_at(fields[0], i), high = (vec)lanes_at(fields[1], i);
        set_lanes(values, i,
                  kind == STATISTIC_PRECISE
                      ? corrected_sum(fields, i)
                      : integer_to_f64(high + (low >> 63), true) * 0x1p64 + integer_to_f64(low, true));
    }
    return (struct totals){values, kind == STATISTIC_PRECISE && which < 2 ? fields[PRECISE_UNIT] : NULL};
}

static struct totals own_totals(const struct finalizing *job) { return totals_of(job, own_place(job), 0); }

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

static struct values exact_total(const struct finalizing *job) {
    if (statistic_at(job, own_place(job))->kind == STATISTIC_PLAIN) return plain_values(job, own_place(job), 0);
    const int64_t *low = own_lanes(job)->field[0], *high = own_lanes(job)->field[1];
    bool is_signed = job->reducer->reduction->result_types[job->op] != TC_U64;
    int64_t beyond = 0;
    for (int64_t i = 0; i < job->count; i++) beyond |= high[i] ^ (is_signed ? low[i] >> 63 : 0);
    if (beyond) fail_task(job->worker, TC_OVERFLOW + job->op);
    return (struct values){low, is_signed ? TC_I64 : TC_U64};
}

static struct values finalize_sum(const struct finalizing *job) {
    return wants_exact_integers(job) ? exact_total(job) : in_plain_units(job, 1);
}

static struct values finalize_sum_square(const struct finalizing *job) { return in_plain_units(job, 2); }

static struct values finalize_mean(const struct finalizing *job) {
    const struct tc_reduction *reduction = job->reducer->reduction;
    struct totals totals = own_totals(job);
    double *out = new_doubles(job), size = reduction->group_size;
    /* The reciprocal is exact for a power of two, and its rounding is far below a float32's. */
    bool multiplies =
        !(reduction->group_size & (reduction->group_size - 1)) || reduction->result_types[job->op] == TC_F32;
    if (multiplies && !job->group_sizes && !totals.units)
        for (int64_t i = 0, count = job->count; i < count; i += F64_LANES)
            set_lanes(out, i, lanes_at(totals.values, i) * (1 / size));
    else
        for (int64_t i = 0; i < job->count; i += F64_LANES)
            set_lanes(out, i,
                      lanes_at(totals.values, i) / (job->group_sizes ? lanes_at(job->group_sizes, i) : all_f64(size)) *
                          unit_at(totals, i));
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
    double *out = new_doubles(job), size = max_i64(job->reducer->reduction->group_size, 1);
    for (int64_t i = 0; i < job->count; i += F64_LANES)
        set_lanes(out, i, square_root(lanes_at(totals.values, i) / size) * unit_at(totals, i));
    return doubles(out);
}

/* With nothing to compare, the maximum is -inf and the error none. */
static struct values finalize_max_error(const struct finalizing *job) {
    double *out = new_doubles(job);
    for (int64_t i = 0; i < job->count; i += F64_LANES)
        set_lanes(out, i, larger_f64((f64v){0}, lanes_at(own_lanes(job)->field[0], i)));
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
        set_lanes(out, i, choose_f64(is_finite(max), max + logarithm(corrected_sum(fields, i), all_f64(1)), max));
    }
    return doubles(out);
}

static struct values spread_of(const struct finalizing *job, bool is_deviation) {
    void *const *fields = own_lanes(job)->field;
    double *out = new_doubles(job);
    for (int64_t i = 0; i < job->count; i += F64_LANES) {
        f64v count = lanes_at(fields[MOMENTS_COUNT], i), freedom = count - job->reducer->reduction->ddof;
        f64v unit = lanes_at(fields[MOMENTS_UNIT], i), variance = corrected_sum(fields, i) / freedom;
        f64v value = (is_deviation ? square_root(variance) : variance * unit) * unit;
        set_lanes(out, i, choose_f64((i64v)((freedom > 0) & (count > 0)), value, all_f64(NAN)));
    }
    return doubles(out);
}

static struct values finalize_var(const struct finalizing *job) { return spread_of(job, false); }
static struct values finalize_std(const struct finalizing *job) { return spread_of(job, true); }

/* The product modulo 2^64 is the true one exactly when it agrees with the product in floating point. */
static struct values finalize_prod(const struct finalizing *job) {
    void *const *fields = own_lanes(job)->field;
    double *out = new_doubles(job);
    for (int64_t i = 0; i < job->count; i += F64_LANES)
        set_lanes(out, i,
                  join_exponent(lanes_at(fields[PRODUCT_MANTISSA], i), (vec)lanes_at(fields[PRODUCT_EXPONENT], i)));
    if (!wants_exact_integers(job)) return doubles(out);

    bool is_unsigned = job->reducer->reduction->result_types[job->op] == TC_U64;
    struct values wrapped = {fields[PRODUCT_WRAPPED], is_unsigned ? TC_U64 : TC_I64};
    const double *approximate = as_doubles(job, wrapped);
    int64_t overflows = 0;
    for (int64_t i = 0; i < job->count; i++) overflows += !(fabs(out[i] - approximate[i]) < 0x1p62);
    if (overflows) fail_task(job->worker, TC_OVERFLOW + job->op);
    return wrapped;
}

static struct values finalize_extreme(const struct finalizing *job) {
    struct values extremes = plain_values(job, own_place(job), 0);
    if (job->reducer->reduction->type == TC_BOOL) extremes.type = TC_BOOL;
    return extremes;
}

static struct values finalize_index(const struct finalizing *job) {
    return (struct values){own_lanes(job)->field[EXTREME_INDEX], TC_I64};
}

static struct values finalize_truth(const struct finalizing *job) {
    struct values masks = plain_values(job, own_place(job), 0);
    if (SIZE_OF(masks.type) == 1) return (struct values){masks.data, TC_BOOL};
    struct axes first_bytes;
    first_bytes.rank = 1, first_bytes.axis[0] = (struct axis){job->count, {[TO] = 1, [FROM] = SIZE_OF(masks.type)}};
    void *out = arena_alloc(job->worker, job->count);
    copy_box(out, masks.data, &first_bytes, 1);
    return (struct values){out, TC_BOOL};
}

static struct values finalize_count(const struct finalizing *job) {
    if (own_place(job) != NO_STATISTIC) return doubles(own_totals(job).values);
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

static struct values finalize_cosine(const struct finalizing *job) {
    struct totals xx = totals_of(job, own_place(job), 0), yy = totals_of(job, own_place(job), 1),
                  xy = totals_of(job, own_place(job), 2);
    double *out = new_doubles(job), root_eps = sqrt(job->reducer->reduction->eps);
    for (int64_t i = 0; i < job->count; i += F64_LANES) {
        f64v x = lanes_at(xx.values, i), y = lanes_at(yy.values, i), dot = lanes_at(xy.values, i);
        /* One root gives exactly 1 for equal vectors, but the product may be out of range. */
        f64v norms = square_root(x * y);
        i64v is_safe = (i64v)((norms > 0x1p-500) & (norms < 0x1p500));
        if (any_bit(~(vec)is_safe)) norms = choose_f64(is_safe, norms, square_root(x) * square_root(y));
        f64v cosine = dot / norms;
        if (root_eps) {
            f64v damping = root_eps / (norms * (unit_at(xx, i) * unit_at(yy, i)));
            cosine /= choose_f64((i64v)(damping > 0x1p100), damping, square_root(1 + damping * damping));
        }
        cosine = smaller_f64(all_f64(1), larger_f64(all_f64(-1), cosine));
        set_lanes(out, i, choose_f64((i64v)(norms == 0), (f64v){0}, cosine));
    }
    return doubles(out);
}

const struct op EXPORTED(ops)[TC_OPS] = {FOR_EACH_OP(OP_ROW)};

struct values EXPORTED(finalize)(struct finalizing job) {
    const struct tc_reduction *reduction = job.reducer->reduction;
    const struct op *op = &EXPORTED(ops)[reduction->ops[job.op]];
    bool has_skipped = job.reducer->skip_nan && op->is_nan_when_all_skipped;
    if (has_skipped) job.group_sizes = totals_of(&job, job.reducer->count, 0).values;
    struct values values = op->finalize(&job);
    if (!has_skipped && reduction->coeff == 1) return values;
    /* Integers that stay integers must not pass through float64, and have no NaN for a group with nothing left. */
    if (has_skipped && wants_exact_integers(&job)) {
        for (int64_t i = 0; i < job.count; i++)
            if (job.group_sizes[i] == 0) fail_task(job.worker, TC_OVERFLOW + job.op);
        return values;
    }

    const double *in = as_doubles(&job, values);
    double *out = new_doubles(&job);
    for (int64_t i = 0; i < job.count; i += F64_LANES) {
        f64v value = lanes_at(in, i) * reduction->coeff;
        set_lanes(out, i,
                  has_skipped ? choose_f64((i64v)(lanes_at(job.group_sizes, i) == 0), all_f64(NAN), value) : value);
    }
    return doubles(out);
}
