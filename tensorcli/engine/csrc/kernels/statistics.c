/* How each kind of statistic is measured on a tile and merged. reducer.h says what their fields mean. */
#include <fenv.h>

#include "copy.h"
#include "exports.h"
#include "vector_math.h"

static const struct fold *fold_of(const struct statistic *statistic, enum fold_name name) {
    return kernels->typed[statistic->type]->folds[name];
}

static void fill(void *field, double value, int64_t count) {
    for (int64_t i = 0; i < count; i += F64_LANES) set_lanes(field, i, all_f64(value));
}

/* Runs a fold into scratch memory. */
static struct lanes folded(struct worker *worker, const struct statistic *statistic, enum fold_name name,
                           const struct tile *tile, const void *pivots) {
    const struct lane_shape *shape = fold_of(statistic, name)->lanes;
    struct lanes lanes = take_lanes(worker, shape->fields, group_count(tile), SIZE_OF(shape->type));
    fold_tile(worker, name, tile, pivots, &lanes);
    return lanes;
}

/* Converts one of a fold's fields to a type that holds its values. */
static void widen_lanes(void *to, enum tc_type type, const struct statistic *statistic, enum fold_name name,
                        const void *field, int64_t count) {
    convert(to, type, field, fold_of(statistic, name)->lanes->type, count, false);
}

/* ---- Plain ---- */

static void measure_plain(struct worker *worker, const struct statistic *statistic, const struct tile *tile,
                          const struct numbering *numbering, const struct lanes *out) {
    (void)numbering;
    fold_tile(worker, statistic->fold, tile, NULL, out);
}

static void merge_plain(const struct statistic *statistic, const struct lanes *out, const struct lanes *a,
                        const struct lanes *b, int64_t count) {
    fold_of(statistic, statistic->fold)->combine(out, a, b, count);
}

/* ---- 128-bit integers ---- */

INLINE void set_wide_sum(const struct lanes *out, int64_t i, vec a_low, vec a_high, vec b_low, vec b_high) {
    vec low = a_low + b_low;
    set_lanes(out->field[0], i, (f64v)low);
    set_lanes(out->field[1], i, (f64v)(a_high + b_high - (vec)(low < a_low)));
}

/* Within one tile, every lane of an integer sum is far inside int64. */
static void measure_wide_integer(struct worker *worker, const struct statistic *statistic, const struct tile *tile,
                                 const struct numbering *numbering, const struct lanes *out) {
    (void)numbering;
    int64_t count = group_count(tile);
    struct lanes sums = folded(worker, statistic, statistic->fold, tile, NULL);
    widen_lanes(out->field[0], TC_I64, statistic, statistic->fold, sums.field[0], count);
    for (int64_t i = 0; i < count; i += F64_LANES) {
        i64v low = (i64v)lanes_at(out->field[0], i),
             high = sums.field[1] ? (i64v)lanes_at(sums.field[1], i) : (i64v){0};
        set_wide_sum(out, i, (vec)low, (vec)(low < 0), (vec)high << 32, (vec)(high >> 32));
    }
}

static void merge_wide_integer(const struct statistic *statistic, const struct lanes *out, const struct lanes *a,
                               const struct lanes *b, int64_t count) {
    (void)statistic;
    for (int64_t i = 0; i < count; i += F64_LANES)
        set_wide_sum(out, i, (vec)lanes_at(a->field[0], i), (vec)lanes_at(a->field[1], i),
                     (vec)lanes_at(b->field[0], i), (vec)lanes_at(b->field[1], i));
}

/* ---- Units ----
 * Only float64 data can take a sum or a square out of float64's range. A tile is measured as it is, with a unit of 1;
 * if that comes out near either end of the range, it is measured again in a unit that suits each group. */

#define SAFE_ELEMENT 0x1p400
#define SAFE_SQUARE 0x1p800
#define LARGE_UNIT 0x1p600

static bool is_within(const void *field, int64_t count, double low, double high) {
    vec outside = {0};
    for (int64_t i = 0; i < count; i += F64_LANES) {
        f64v size = absolute_f64(lanes_at(field, i));
        outside |= ~(vec)((size >= low) & (size <= high)) & leading_mask(8 * least(count - i, F64_LANES));
    }
    return !any_bit(outside);
}

/* Sets the units for `operand`, and points it at a copy in those units unless that would change nothing. A group of
 * zeros takes the smallest unit, so that it never coarsens one that it is merged with. */
static bool rescale(struct worker *worker, const struct tile *tile, struct operand *operand, double *units) {
    struct tile alone = *tile;
    alone.x = *operand, alone.y = (struct operand){0};
    fold_tile(worker, FOLD_MAGNITUDE, &alone, NULL, &(struct lanes){{units}});
    bool changes = false;
    for (int64_t group = 0; group < group_count(tile); group++) {
        double largest = units[group];
        units[group] = largest > SAFE_ELEMENT ? LARGE_UNIT : largest < 1 / SAFE_ELEMENT ? 1 / LARGE_UNIT : 1;
        changes |= units[group] != 1 && largest != 0;
    }
    if (!changes) return false;
    double *copy = take(worker, group_count(tile) * tile->depth * sizeof *copy), *next = copy;
    for (int64_t slab = 0; slab < tile->slabs; slab++)
        for (int64_t row = 0; row < tile->depth; row++) {
            const any_f64 *x =
                (const void *)(operand->data + slab * operand->slab_stride + row * operand->depth_stride);
            for (int64_t column = 0; column < tile->width; column++)
                *next++ = x[column] / units[slab * tile->width + column];
        }
    *operand = scratch_operand(copy, TC_F64, tile);
    return true;
}

/* Brings two states to the larger of their units; `a` and `b` are what to multiply each one's values by. */
struct ratios {
    f64v a, b;
};

INLINE struct ratios merge_units(int field, const struct lanes *out, const struct lanes *a, const struct lanes *b,
                                 int64_t i) {
    f64v of_a = lanes_at(a->field[field], i), of_b = lanes_at(b->field[field], i), unit = larger_f64(of_a, of_b);
    f64v inverse = (f64v)((0x7feull << 52) - (vec)unit);
    set_lanes(out->field[field], i, unit);
    return (struct ratios){of_a * inverse, of_b * inverse};
}

/* Adds the sums in `field`, whose errors follow them, and `extra`; each is scaled by two ratios in turn, as their
 * product might underflow. */
INLINE void merge_sums(int field, const struct lanes *out, const struct lanes *a, const struct lanes *b, int64_t i,
                       struct ratios first, struct ratios second, f64v extra) {
    f64v p = lanes_at(a->field[field], i) * first.a * second.a,
         q = lanes_at(b->field[field], i) * first.b * second.b + extra;
    f64v errors =
        lanes_at(a->field[field + 1], i) * first.a * second.a + lanes_at(b->field[field + 1], i) * first.b * second.b;
    f64v sum = p + q;
    set_lanes(out->field[field], i, sum);
    set_lanes(out->field[field + 1], i, errors + rounding_error_f64(p, q, sum));
}

/* ---- Precise sums ---- */

static void measure_precise(struct worker *worker, const struct statistic *statistic, const struct tile *tile,
                            const struct numbering *numbering, const struct lanes *out) {
    (void)numbering;
    int64_t count = group_count(tile);
    bool is_pair = statistic->fold == FOLD_PAIR, is_square = is_pair || statistic->fold == FOLD_SQUARES;
    struct lanes sums =
        is_pair ? (struct lanes){{out->field[PAIR_XX], out->field[PAIR_YY], out->field[PAIR_XY]}} : *out;
    fold_tile(worker, statistic->fold, tile, NULL, &sums);
    for (int field = 0; is_square && field < statistic->fields; field += PRECISE_FIELDS)
        fill(out->field[field + PRECISE_ERROR], 0, count);

    struct tile scaled = *tile;
    bool is_scaled = false;
    for (int operand = 0; operand <= is_pair; operand++) {
        void *const *fields = out->field + operand * PRECISE_FIELDS;
        if (statistic->type != TC_F64 ||
            is_within(fields[PRECISE_SUM], count, is_square ? 1 / SAFE_SQUARE : 0, SAFE_SQUARE))
            fill(fields[PRECISE_UNIT], 1, count);
        else is_scaled |= rescale(worker, tile, operand ? &scaled.y : &scaled.x, fields[PRECISE_UNIT]);
    }
    if (is_scaled) fold_tile(worker, statistic->fold, &scaled, NULL, &sums);
}

static void merge_precise(const struct statistic *statistic, const struct lanes *to, const struct lanes *first,
                          const struct lanes *second, int64_t count) {
    const struct lanes out = *to, a = *first, b = *second;
    const struct ratios ones = {all_f64(1), all_f64(1)};
    const f64v nothing = all_f64(-0.0);
    for (int64_t i = 0; i < count; i += F64_LANES) {
        struct ratios x = merge_units(PRECISE_UNIT, &out, &a, &b, i);
        if (statistic->fold == FOLD_PAIR) {
            struct ratios y = merge_units(PAIR_YY + PRECISE_UNIT, &out, &a, &b, i);
            merge_sums(PAIR_YY, &out, &a, &b, i, y, y, nothing);
            merge_sums(PAIR_XY, &out, &a, &b, i, x, y, nothing);
        }
        /* A ratio can underflow to zero, and an infinity has the largest unit, so the two never meet. */
        merge_sums(PRECISE_SUM, &out, &a, &b, i, x,
                   statistic->fold == FOLD_SQUARES || statistic->fold == FOLD_PAIR ? x : ones, nothing);
    }
}

/* ---- Products ---- */

/* The unscaled fold multiplies in the same order, so it gives the same bits unless it leaves float64's range. */
static void measure_product(struct worker *worker, const struct statistic *statistic, const struct tile *tile,
                            const struct numbering *numbering, const struct lanes *out) {
    (void)numbering;
    const int OUT_OF_RANGE = FE_OVERFLOW | FE_UNDERFLOW;
    void *mantissas = out->field[PRODUCT_MANTISSA], *wrapped = out->field[PRODUCT_WRAPPED];
    int64_t count = group_count(tile);
    if (fetestexcept(OUT_OF_RANGE)) feclearexcept(OUT_OF_RANGE);
    fold_tile(worker, FOLD_UNSCALED_PRODUCT, tile, NULL, out);
    bool is_in_range = !fetestexcept(OUT_OF_RANGE);
    if (!IS_FLOAT(statistic->type)) {
        /* An integer product only grows or becomes zero, so one that ends this small was exact all along. */
        if (is_within(mantissas, count, 0, 0x1p50))
            for (int64_t i = 0; i < count; i += F64_LANES)
                set_lanes(wrapped, i,
                          (f64v)((vec)(lanes_at(mantissas, i) + INTEGER_SHIFT) - (vec)all_f64(INTEGER_SHIFT)));
        else fold_tile(worker, FOLD_WRAPPED_PRODUCT, tile, NULL, &(struct lanes){{wrapped}});
    }
    if (!is_in_range) return fold_tile(worker, FOLD_PRODUCT, tile, NULL, out);
    for (int64_t i = 0; i < count; i += F64_LANES) {
        vec exponent = {0};
        set_lanes(mantissas, i, split_exponent(lanes_at(mantissas, i), &exponent));
        set_lanes(out->field[PRODUCT_EXPONENT], i, (f64v)exponent);
    }
}

static void merge_product(const struct statistic *statistic, const struct lanes *out, const struct lanes *a,
                          const struct lanes *b, int64_t count) {
    fold_of(statistic, FOLD_PRODUCT)->combine(out, a, b, count);
    if (IS_FLOAT(statistic->type)) return;
    const struct lanes wrapped[] = {
        {{out->field[PRODUCT_WRAPPED]}}, {{a->field[PRODUCT_WRAPPED]}}, {{b->field[PRODUCT_WRAPPED]}}};
    fold_of(statistic, FOLD_WRAPPED_PRODUCT)->combine(&wrapped[0], &wrapped[1], &wrapped[2], count);
}

/* ---- Moments ---- */

/* Sums the deviations from the centers; false if cancellation left too few digits of some group's spread. */
static bool measure_around_centers(struct worker *worker, const struct tile *tile, const struct lanes *out) {
    void *offsets = out->field[MOMENTS_OFFSET], *spreads = out->field[MOMENTS_SPREAD];
    fold_tile(worker, FOLD_DEVIATIONS, tile, out->field[MOMENTS_CENTER], &(struct lanes){{offsets, spreads}});
    double tolerated_loss = IS_SHORT_FLOAT(tile->x.type) ? 0x1p16 : 0x1p5;
    vec cancelled = {0};
    for (int64_t i = 0, count = group_count(tile); i < count; i += F64_LANES) {
        f64v sum = lanes_at(offsets, i), squares = lanes_at(spreads, i);
        f64v offset = sum / larger_f64(lanes_at(out->field[MOMENTS_COUNT], i), all_f64(1));
        f64v spread = larger_f64((f64v){0}, squares - sum * offset);
        cancelled |= (vec)(squares > spread * tolerated_loss) & leading_mask(8 * least(count - i, F64_LANES));
        set_lanes(offsets, i, offset);
        set_lanes(spreads, i, spread);
    }
    return !any_bit(cancelled);
}

/* A group's first element is nearly always close enough to its mean to be the center; if not, the mean is next. */
static void measure_spread(struct worker *worker, const struct tile *tile, const struct lanes *out) {
    void *centers = out->field[MOMENTS_CENTER], *zeros = out->field[MOMENTS_ERROR];
    struct tile first_row = *tile;
    first_row.depth = least(tile->depth, 1);
    fold_tile(worker, FOLD_DEVIATIONS, &first_row, zeros, &(struct lanes){{centers, out->field[MOMENTS_SPREAD]}});
    if (measure_around_centers(worker, tile, out)) return;
    for (int64_t i = 0; i < group_count(tile); i += F64_LANES)
        set_lanes(centers, i, lanes_at(centers, i) + lanes_at(out->field[MOMENTS_OFFSET], i));
    measure_around_centers(worker, tile, out);
}

static void measure_moments(struct worker *worker, const struct statistic *statistic, const struct tile *tile,
                            const struct numbering *numbering, const struct lanes *out) {
    (void)numbering;
    int64_t count = group_count(tile);
    if (tile->skip_nan)
        widen_lanes(out->field[MOMENTS_COUNT], TC_F64, statistic, FOLD_NUMBERS,
                    folded(worker, statistic, FOLD_NUMBERS, tile, NULL).field[0], count);
    else fill(out->field[MOMENTS_COUNT], tile->depth, count);
    fill(out->field[MOMENTS_ERROR], 0, count);
    measure_spread(worker, tile, out);

    double *units = out->field[MOMENTS_UNIT];
    if (statistic->type == TC_F64) {
        for (int64_t i = 0; i < count; i += F64_LANES) {
            f64v center = lanes_at(out->field[MOMENTS_CENTER], i);
            set_lanes(units, i, center * center + lanes_at(out->field[MOMENTS_SPREAD], i));
        }
        if (!is_within(units, count, 1 / SAFE_SQUARE, SAFE_SQUARE)) {
            struct tile scaled = *tile;
            if (rescale(worker, tile, &scaled.x, units)) measure_spread(worker, &scaled, out);
            return;
        }
    }
    fill(units, 1, count);
}

/* Chan's update, on the distance between two means that are each a center and an offset. */
static void merge_moments(const struct statistic *statistic, const struct lanes *to, const struct lanes *first,
                          const struct lanes *second, int64_t count) {
    (void)statistic;
    const struct lanes out = *to, a = *first, b = *second;
    for (int64_t i = 0; i < count; i += F64_LANES) {
        struct ratios ratio = merge_units(MOMENTS_UNIT, &out, &a, &b, i);
        f64v in_a = lanes_at(a.field[MOMENTS_COUNT], i), in_b = lanes_at(b.field[MOMENTS_COUNT], i);
        f64v center_b = lanes_at(b.field[MOMENTS_CENTER], i) * ratio.b;
        f64v center = choose_f64((i64v)(in_a == 0), center_b, lanes_at(a.field[MOMENTS_CENTER], i) * ratio.a);
        f64v offset = lanes_at(a.field[MOMENTS_OFFSET], i) * ratio.a;
        f64v distance = (center_b - center) + (lanes_at(b.field[MOMENTS_OFFSET], i) * ratio.b - offset);
        f64v shift = distance * (in_b / larger_f64(in_a + in_b, all_f64(1)));
        merge_sums(MOMENTS_SPREAD, &out, &a, &b, i, ratio, ratio, distance * shift * in_a);
        /* The center follows the mean, so that the offset stays small and its roundings do not add up. */
        f64v moved = center + (offset + shift);
        set_lanes(out.field[MOMENTS_COUNT], i, in_a + in_b);
        set_lanes(out.field[MOMENTS_CENTER], i, moved);
        set_lanes(out.field[MOMENTS_OFFSET], i, rounding_error_f64(center, offset + shift, moved));
    }
}

/* ---- Sums of exponentials ---- */

static void measure_exponentials(struct worker *worker, const struct statistic *statistic, const struct tile *tile,
                                 const struct numbering *numbering, const struct lanes *out) {
    (void)numbering;
    int64_t count = group_count(tile);
    void *maxima = folded(worker, statistic, FOLD_MAX, tile, NULL).field[0];
    widen_lanes(out->field[EXPONENTIALS_MAX], TC_F64, statistic, FOLD_MAX, maxima, count);
    if (!IS_SHORT_FLOAT(statistic->type))
        return fold_tile(worker, FOLD_EXPONENTIALS, tile, out->field[EXPONENTIALS_MAX], out);
    struct lanes sums = folded(worker, statistic, FOLD_EXPONENTIALS, tile, maxima);
    for (int field = EXPONENTIALS_SUM; field <= EXPONENTIALS_ERROR; field++)
        widen_lanes(out->field[field], TC_F64, statistic, FOLD_EXPONENTIALS, sums.field[field], count);
}

/* Where the maximum is not finite it is the result, and the sum does not matter. */
static void merge_exponentials(const struct statistic *statistic, const struct lanes *to, const struct lanes *first,
                               const struct lanes *second, int64_t count) {
    (void)statistic;
    const struct lanes out = *to, a = *first, b = *second;
    for (int64_t i = 0; i < count; i += F64_LANES) {
        f64v max_a = lanes_at(a.field[EXPONENTIALS_MAX], i), max_b = lanes_at(b.field[EXPONENTIALS_MAX], i);
        f64v one = all_f64(1), decayed = decay_f64(-absolute_f64(max_a - max_b));
        i64v b_leads = (i64v)(max_b > max_a) | (i64v)(max_b != max_b);
        struct ratios ratio = {choose_f64(b_leads, decayed, one), choose_f64(b_leads, one, decayed)};
        merge_sums(EXPONENTIALS_SUM, &out, &a, &b, i, ratio, (struct ratios){one, one}, all_f64(-0.0));
        set_lanes(out.field[EXPONENTIALS_MAX], i, choose_f64(b_leads, max_b, max_a));
    }
}

/* ---- The index of an extreme ---- */

static void make_keys(const struct statistic *statistic, void *keys, const void *extremes, int64_t count) {
    enum tc_type type = statistic->type;
    widen_lanes(keys,
                IS_FLOAT(type)   ? TC_F64
                : type == TC_U64 ? TC_U64
                                 : TC_I64,
                statistic, statistic->fold, extremes, count);
    for (int64_t i = 0; i < count; i += F64_LANES) {
        f64v value = lanes_at(keys, i);
        vec key = (vec)value, negative = (vec)((i64v)key < 0);
        /* Sign and magnitude to two's complement, which also makes the two zeros equal. */
        if (IS_FLOAT(type)) key = ((key & ~SIGN_BIT) ^ negative) - negative;
        if (type == TC_U64) key ^= SIGN_BIT;
        if (statistic->fold == FOLD_MIN) key = ~key;
        if (IS_FLOAT(type)) key = choose((vec)(value != value), (vec){0} + INT64_MAX, key);
        set_lanes(keys, i, (f64v)key);
    }
}

static int64_t index_at(const struct numbering *numbering, int64_t position) {
    const struct axes *axes = numbering->axes;
    int64_t index = numbering->first;
    for (int i = axes->rank - 1; i > 0; position /= axes->axis[i--].length)
        index += position % axes->axis[i].length * axes->axis[i].stride[numbering->track];
    return axes->rank ? index + position * axes->axis[0].stride[numbering->track] : index;
}

/* Whether no group can be won by this tile, wherever in it the extreme lies. */
static bool is_outdone(const int64_t *keys, const struct numbering *numbering, int64_t count) {
    if (!numbering->so_far) return false;
    const int64_t *best = numbering->so_far->field[EXTREME_KEY];
    const uint64_t *indices = numbering->so_far->field[EXTREME_INDEX];
    for (int64_t i = 0; i < count; i++)
        if (keys[i] > best[i] || (keys[i] == best[i] && indices[i] > (uint64_t)numbering->first)) return false;
    return true;
}

static void measure_extreme_index(struct worker *worker, const struct statistic *statistic, const struct tile *tile,
                                  const struct numbering *numbering, const struct lanes *out) {
    int64_t count = group_count(tile), *indices = out->field[EXTREME_INDEX];
    void *pivots = folded(worker, statistic, statistic->fold, tile, NULL).field[0];
    make_keys(statistic, out->field[EXTREME_KEY], pivots, count);
    if (is_outdone(out->field[EXTREME_KEY], numbering, count))
        return (void)memset(indices, 0xff, count * sizeof *indices);
    if (!IS_FLOAT(statistic->type) && SIZE_OF(statistic->type) < 4) {
        widen_lanes(indices, TC_I32, statistic, statistic->fold, pivots, count);
        pivots = indices;
    }
    void *found = folded(worker, statistic, FOLD_POSITION, tile, pivots).field[0];
    double *positions = take(worker, count * sizeof *positions);
    widen_lanes(positions, TC_F64, statistic, FOLD_POSITION, found, count);
    if (numbering->axes->rank > 1) {
        for (int64_t i = 0; i < count; i++)
            indices[i] = positions[i] < INFINITY ? index_at(numbering, positions[i]) : -1;
        return;
    }
    uint64_t first = numbering->first, step = index_at(numbering, 1) - first;
    for (int64_t i = 0; i < count; i += F64_LANES) {
        f64v position = lanes_at(positions, i);
        set_lanes(indices, i,
                  (f64v)((first + ((vec)(position + INTEGER_SHIFT) & 0xffffffff) * step) | ~(vec)is_finite(position)));
    }
}

/* Compared as unsigned, the index -1 loses every tie. */
static void merge_extreme_index(const struct statistic *statistic, const struct lanes *to, const struct lanes *first,
                                const struct lanes *second, int64_t count) {
    (void)statistic;
    const struct lanes out = *to, a = *first, b = *second;
    for (int64_t i = 0; i < count; i += F64_LANES) {
        f64v key_a = lanes_at(a.field[EXTREME_KEY], i), index_a = lanes_at(a.field[EXTREME_INDEX], i);
        f64v key_b = lanes_at(b.field[EXTREME_KEY], i), index_b = lanes_at(b.field[EXTREME_INDEX], i);
        i64v b_wins =
            (i64v)((i64v)key_b > (i64v)key_a) | (i64v)(((vec)key_b == (vec)key_a) & ((vec)index_b < (vec)index_a));
        set_lanes(out.field[EXTREME_KEY], i, choose_f64(b_wins, key_b, key_a));
        set_lanes(out.field[EXTREME_INDEX], i, choose_f64(b_wins, index_b, index_a));
    }
}

const struct statistic_methods EXPORTED(statistics)[STATISTIC_KINDS] = {
    [STATISTIC_PLAIN] = {measure_plain, merge_plain},
    [STATISTIC_WIDE_INTEGER] = {measure_wide_integer, merge_wide_integer},
    [STATISTIC_PRECISE] = {measure_precise, merge_precise},
    [STATISTIC_PRODUCT] = {measure_product, merge_product},
    [STATISTIC_MOMENTS] = {measure_moments, merge_moments},
    [STATISTIC_EXPONENTIALS] = {measure_exponentials, merge_exponentials},
    [STATISTIC_EXTREME_INDEX] = {measure_extreme_index, merge_extreme_index},
};
