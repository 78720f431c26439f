/* The statistic behind a correlation: the comoment, which is the sum of the products of two operands' deviations from
 * their means. It also measures the moments of each operand, which follow it in the accumulator.
 *
 * One fold sums the elements, their squares and their products, and the means' share is then taken off. Where that
 * cancels too many digits, the piece is copied less those means, and the copy is measured in its place. */
#pragma once

#include "moments.h"

/* ---- Deviations in a copy ---- */

/* `type` is a constant, and is float64 or a 64-bit integer. */
INLINE double deviation_at(const void *values, int64_t index, enum tc_type type, double center) {
    if (type == TC_F64) return ((const any_f64 *)values)[index] - center;
    /* Float64 cannot hold every such integer. Subtracting the center from the high half first keeps the low bits. */
    uint64_t bits = ((const any_u64 *)values)[index];
    double high = type == TC_I64 ? (double)(int32_t)(bits >> 32) : (double)(uint32_t)(bits >> 32);
    return (high * 0x1p32 - center) + (uint32_t)bits;
}

/* `values` are dense, and have the piece's shape. */
INLINE void subtract_centers(double *restrict to, const void *values, enum tc_type type, const struct piece *piece,
                             const double *centers) {
    const int64_t depth = piece->depth;
    const int64_t width = piece->width;
    for (int64_t slab = 0; slab < piece->slabs; slab++) {
        int64_t first = slab * depth * width;
        if (width == 1) {
            for (int64_t i = first; i < first + depth; i++) to[i] = deviation_at(values, i, type, centers[slab]);
            continue;
        }
        for (int64_t row = first; row < first + depth * width; row += width)
            for (int64_t column = 0; column < width; column++)
                to[row + column] = deviation_at(values, row + column, type, centers[slab * width + column]);
    }
}

/* A float64 copy of one of the piece's operands, less each group's center. */
static struct operand deviations_of(struct worker *worker, const struct piece *piece, const struct operand *operand,
                                    const double *centers) {
    struct axes axes;
    axes.rank = 0;
    push_axis(&axes, (struct axis){.length = piece->slabs, .stride = {[FROM] = operand->slab_stride}});
    push_axis(&axes, (struct axis){.length = piece->depth, .stride = {[FROM] = operand->depth_stride}});
    push_axis(&axes, (struct axis){.length = piece->width, .stride = {[FROM] = SIZE_OF(operand->type)}});
    struct tc_array array = {.data = (char *)operand->data, .type = operand->type};
    enum tc_type type = SIZE_OF(operand->type) == sizeof(double) ? operand->type : TC_F64;
    double *copy = arena_alloc(worker, group_count(piece) * piece->depth * sizeof *copy);
    int mark = arena_mark(worker);
    const void *values = densify(worker, &array, 0, &axes, FROM, type);
    if (type == TC_F64) subtract_centers(copy, values, TC_F64, piece, centers);
    else if (type == TC_I64) subtract_centers(copy, values, TC_I64, piece, centers);
    else subtract_centers(copy, values, TC_U64, piece, centers);
    arena_release(worker, mark);
    return scratch_operand(copy, TC_F64, piece);
}

/* ---- From sums about the centers to sums about the means ---- */

/* Leaves each operand's sum in place of its offset, and its squares in place of its spread. */
static void fold_about_centers(struct worker *worker, const struct piece *piece, const struct lanes *out) {
    void *const *x = out[X_MOMENTS].field;
    void *const *y = out[Y_MOMENTS].field;
    struct lanes sums = {
        .field = {x[MOMENTS_SPREAD], y[MOMENTS_SPREAD], out->field[COMOMENT_SUM], x[MOMENTS_OFFSET], y[MOMENTS_OFFSET]},
    };
    fold_piece(worker, FOLD_PAIR_AND_SUMS, piece, NULL, &sums);
}

/* One operand's sums, and the two steps from its center to its mean. */
struct correction {
    f64v sum;
    f64v squares;
    f64v whole;    /* for integers the nearest whole step, which rounds nothing while the sums are exact; else 0 */
    f64v rest;     /* the sum, about the center plus that step */
    f64v fraction; /* the remaining step */
    f64v spread;
};

/* Turns what `fold_about_centers` left into moments, for one vector of groups. */
INLINE struct correction correct_operand(const struct lanes *moments, int64_t i, bool is_integer) {
    f64v count = unless_zero(lanes_at(moments->field[MOMENTS_COUNT], i));
    f64v sum = lanes_at(moments->field[MOMENTS_OFFSET], i);
    f64v squares = lanes_at(moments->field[MOMENTS_SPREAD], i);
    f64v whole = is_integer ? (sum / count + INTEGER_SHIFT) - INTEGER_SHIFT : (f64v){0};
    f64v rest = sum - whole * count;
    f64v fraction = rest / count;
    f64v spread = larger_f64((f64v){0}, (squares - whole * (sum + rest)) - rest * fraction);

    f64v center = lanes_at(moments->field[MOMENTS_CENTER], i);
    f64v moved = center + whole;
    set_lanes(moments->field[MOMENTS_CENTER], i, moved);
    set_lanes(moments->field[MOMENTS_OFFSET], i, rounding_error_f64(center, whole, moved) + fraction);
    set_lanes(moments->field[MOMENTS_SPREAD], i, spread);
    return (struct correction){
        .sum = sum, .squares = squares, .whole = whole, .rest = rest, .fraction = fraction, .spread = spread};
}

/* Returns false if the correction cancelled too many digits in some group. `type` is that of the data. */
static bool correct_to_means(const struct lanes *out, int64_t count, enum tc_type type) {
    const double EXACT_SQUARES = 0x1p51; /* below this, no sum of integers or whole step has been rounded */
    const double tolerated_loss = tolerated_loss_of(type);
    const bool is_integer = !IS_FLOAT(type);
    const struct lanes of_x = out[X_MOMENTS];
    const struct lanes of_y = out[Y_MOMENTS];
    void *comoments = out->field[COMOMENT_SUM];
    vec cancelled = {0};
    for (int64_t i = 0; i < count; i += F64_LANES) {
        struct correction x = correct_operand(&of_x, i, is_integer);
        struct correction y = correct_operand(&of_y, i, is_integer);
        f64v about_wholes = (lanes_at(comoments, i) - y.whole * x.sum) - x.whole * y.rest;
        set_lanes(comoments, i, about_wholes - x.rest * y.fraction);

        vec is_lossy = (vec)((x.squares > x.spread * tolerated_loss) | (y.squares > y.spread * tolerated_loss));
        if (is_integer) is_lossy &= (vec)(x.squares + y.squares > EXACT_SQUARES);
        cancelled |= is_lossy & real_lanes(i, count);
    }
    return !any_bit(cancelled);
}

/* Moves the centers of floats to the means. An infinite mean would turn elements into NaNs, which may be skipped. */
static void move_centers(const struct lanes *moments, int64_t count) {
    for (int64_t i = 0; i < count; i += F64_LANES) {
        f64v mean = lanes_at(moments->field[MOMENTS_CENTER], i) + lanes_at(moments->field[MOMENTS_OFFSET], i);
        set_lanes(moments->field[MOMENTS_CENTER], i, choose_f64(is_finite(mean), mean, (f64v){0}));
    }
}

/* ---- The methods ---- */

/* Sets the units of one operand, given its squares. Returns whether it had to point `operand` at a copy. */
static bool set_operand_units(struct worker *worker, const struct piece *piece, const struct lanes *moments,
                              struct operand *operand) {
    int64_t count = group_count(piece);
    if (operand->type == TC_F64 && !is_within(moments->field[MOMENTS_SPREAD], count, 1 / SAFE_SQUARE, SAFE_SQUARE))
        return rescale(worker, piece, operand, moments->field[MOMENTS_UNIT]);
    fill(moments->field[MOMENTS_UNIT], 1, count);
    return false;
}

static void measure_comoment(struct worker *worker, const struct statistic *statistic, const struct piece *piece,
                             const struct indexing *indexing, const struct lanes *out) {
    /* The first means are off by their sums' roundings, which may exceed the deviations. The second are not. */
    enum { MAX_COPIES = 2 };
    (void)indexing;
    const struct lanes *x = &out[X_MOMENTS];
    const struct lanes *y = &out[Y_MOMENTS];
    int64_t count = group_count(piece);
    count_elements(worker, statistic, piece, x->field[MOMENTS_COUNT]);
    memcpy(y->field[MOMENTS_COUNT], x->field[MOMENTS_COUNT], round_up(count, F64_LANES) * sizeof(double));
    fill(out->field[COMOMENT_ERROR], 0, count);
    for (int operand = X_MOMENTS; operand <= Y_MOMENTS; operand++) {
        fill(out[operand].field[MOMENTS_ERROR], 0, count);
        fill(out[operand].field[MOMENTS_CENTER], 0, count);
    }

    fold_about_centers(worker, piece, out);
    struct piece scaled = *piece;
    bool x_is_scaled = set_operand_units(worker, piece, x, &scaled.x);
    bool y_is_scaled = set_operand_units(worker, piece, y, &scaled.y);
    if (x_is_scaled || y_is_scaled) fold_about_centers(worker, &scaled, out);

    int mark = arena_mark(worker);
    for (int copies = 0; !correct_to_means(out, count, statistic->type) && copies < MAX_COPIES; copies++) {
        if (IS_FLOAT(statistic->type)) {
            move_centers(x, count);
            move_centers(y, count);
        }
        struct piece centered = scaled;
        centered.x = deviations_of(worker, piece, &scaled.x, x->field[MOMENTS_CENTER]);
        centered.y = deviations_of(worker, piece, &scaled.y, y->field[MOMENTS_CENTER]);
        fold_about_centers(worker, &centered, out);
        arena_release(worker, mark);
    }
}

/* The `measure` of an operand's moments, which `measure_comoment` has filled in. */
static void measure_nothing(struct worker *worker, const struct statistic *statistic, const struct piece *piece,
                            const struct indexing *indexing, const struct lanes *out) {
    (void)worker;
    (void)statistic;
    (void)piece;
    (void)indexing;
    (void)out;
}

/* As `combine_moments`, with the product of the two operands' distances in place of one's square. Statistics are
 * combined in the order of their places, so the operands' moments are still those of the two parts. */
static void combine_comoment(const struct statistic *statistic, const struct lanes *out, const struct lanes *a,
                             const struct lanes *b, int64_t count) {
    (void)statistic;
    for (int64_t i = 0; i < count; i += F64_LANES) {
        struct ratios x = to_larger_unit(MOMENTS_UNIT, &a[X_MOMENTS], &b[X_MOMENTS], i);
        struct ratios y = to_larger_unit(MOMENTS_UNIT, &a[Y_MOMENTS], &b[Y_MOMENTS], i);
        f64v x_distance = compare_means(&a[X_MOMENTS], &b[X_MOMENTS], i, x).distance;
        f64v y_distance = compare_means(&a[Y_MOMENTS], &b[Y_MOMENTS], i, y).distance;
        f64v in_a = lanes_at(a[X_MOMENTS].field[MOMENTS_COUNT], i);
        f64v in_b = lanes_at(b[X_MOMENTS].field[MOMENTS_COUNT], i);
        f64v y_shift = y_distance * (in_b / unless_zero(in_a + in_b));
        combine_sums(COMOMENT_SUM, out, a, b, i, x, y, x_distance * y_shift * in_a);
    }
}
