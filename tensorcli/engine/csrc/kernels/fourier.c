/* Circular correlation by fast Fourier transforms in float64 (see `struct fourier`).
 *
 * A sequence is taken as a polynomial modulo x^length - 1, and is split again and again into its remainders by the two
 * factors of that modulus. A block is one such remainder. Block j has the modulus x^2n - r^2, where r is root j, and
 * splits into blocks 2j and 2j + 1, of the moduli x^n - r and x^n + r. So all the butterflies of a block share one
 * root, and nothing is ever reordered. The blocks are visited depth first, and each is transformed, multiplied and
 * transformed back before the next, so that most of the work is done in the first-level cache. */
#include "lane_squares.h"
#include "vector_math.h"
#include "window_exports.h"

#include "full_unrolling.h"

enum {
    /* One pass splits a block this many times, in registers. */
    MOST_LEVELS = VECTOR_REGISTERS >= 32 ? 3 : 2,
    /* A leaf is a square of lanes, which is split down to single numbers without leaving the registers. */
    LEAF_LENGTH = F64_LANES * F64_LANES,
    MOST_VECTORS = 8, /* in a pass or a leaf */
};
#define LEAF_LEVELS exact_log2(F64_LANES)

enum direction { FORWARD, BACKWARD };

struct complex_vector {
    f64v real;
    f64v imaginary;
};

INLINE struct complex_vector in_all_lanes(struct complex_number value) {
    return (struct complex_vector){all_f64(value.real), all_f64(value.imaginary)};
}

INLINE struct complex_vector times(struct complex_vector a, struct complex_vector b) {
    return (struct complex_vector){
        multiply_add_f64(a.real, b.real, -(a.imaginary * b.imaginary)),
        multiply_add_f64(a.real, b.imaginary, a.imaginary * b.real),
    };
}

INLINE struct complex_vector times_conjugate(struct complex_vector a, struct complex_vector b) {
    return (struct complex_vector){
        multiply_add_f64(a.real, b.real, a.imaginary * b.imaginary),
        multiply_add_f64(a.imaginary, b.real, -(a.real * b.imaginary)),
    };
}

/* Going backward undoes going forward, except that it doubles both values. */
INLINE void butterfly(struct complex_vector *low, struct complex_vector *high, struct complex_vector root,
                      enum direction direction) {
    struct complex_vector a = *low;
    struct complex_vector b = direction == FORWARD ? times(*high, root) : *high;
    struct complex_vector difference = {a.real - b.real, a.imaginary - b.imaginary};
    *low = (struct complex_vector){a.real + b.real, a.imaginary + b.imaginary};
    *high = direction == FORWARD ? difference : times_conjugate(difference, root);
}

/* Splits 2^levels vectors so many times, or joins them again. The root of a level's part p is at 2^level + p. */
INLINE void butterflies(struct complex_vector values[], int levels, const struct complex_vector roots[],
                        enum direction direction) {
    UNROLLED_FOR (int step = 0; step < levels; step++) {
        const int level = direction == FORWARD ? step : levels - 1 - step;
        const int half = 1 << (levels - 1 - level);
        UNROLLED_FOR (int pair = 0; pair < 1 << (levels - 1); pair++) {
            const int part = pair / half;
            const int low = pair + part * half;
            butterfly(&values[low], &values[low + half], roots[(1 << level) + part], direction);
        }
    }
}

/* Lists the roots of a block and of its parts, as `butterflies` takes them. */
INLINE void list_roots(struct complex_vector roots[], const struct fourier *plan, int64_t block, int levels) {
    UNROLLED_FOR (int level = 0; level < levels; level++)
        UNROLLED_FOR (int part = 0; part < 1 << level; part++)
            roots[(1 << level) + part] = in_all_lanes(plan->roots[(block << level) + part]);
}

INLINE struct complex_vector load_complex(struct complex_array array, int64_t i) {
    return (struct complex_vector){lanes_at(array.real, i), lanes_at(array.imaginary, i)};
}

INLINE void store_complex(struct complex_array array, int64_t i, struct complex_vector value) {
    set_lanes(array.real, i, value.real);
    set_lanes(array.imaginary, i, value.imaginary);
}

/* ---- Passes over a block ---- */

INLINE void pass_of(const struct fourier *plan, struct complex_array array, int64_t block, int64_t length, int levels,
                    enum direction direction) {
    struct complex_vector roots[MOST_VECTORS];
    list_roots(roots, plan, block, levels);
    int64_t part_length = length >> levels;
    for (int64_t i = block * length; i < block * length + part_length; i += F64_LANES) {
        struct complex_vector values[MOST_VECTORS];
        UNROLLED_FOR (int part = 0; part < 1 << levels; part++)
            values[part] = load_complex(array, i + part * part_length);
        butterflies(values, levels, roots, direction);
        UNROLLED_FOR (int part = 0; part < 1 << levels; part++)
            store_complex(array, i + part * part_length, values[part]);
    }
}

/* Each number of levels is a case, to make it a constant. */
INLINE void pass(const struct fourier *plan, struct complex_array array, int64_t block, int64_t length, int levels,
                 enum direction direction) {
    if (levels == MOST_LEVELS) pass_of(plan, array, block, length, MOST_LEVELS, direction);
    else if (levels == 2) pass_of(plan, array, block, length, 2, direction);
    else pass_of(plan, array, block, length, 1, direction);
}

/* ---- Leaves ---- */

INLINE void transpose_leaf(struct complex_vector values[]) {
    f64v real[F64_LANES];
    f64v imaginary[F64_LANES];
    UNROLLED_FOR (int i = 0; i < F64_LANES; i++) {
        real[i] = values[i].real;
        imaginary[i] = values[i].imaginary;
    }
    transpose_lanes(real);
    transpose_lanes(imaginary);
    UNROLLED_FOR (int i = 0; i < F64_LANES; i++) values[i] = (struct complex_vector){real[i], imaginary[i]};
}

/* The arguments of `transform`. */
struct transforming {
    const struct fourier *plan;
    struct complex_array array;
    struct complex_array spectrum;
    struct complex_vector first_leaf_roots[F64_LANES]; /* those for the lanes of leaf 0 */
};

/* After the first levels, each vector of a leaf is a block. Transposing gives each of those blocks a lane. */
INLINE void transform_leaf(const struct transforming *job, int64_t leaf) {
    struct complex_vector values[F64_LANES];
    struct complex_vector roots[F64_LANES];
    struct complex_vector lane_roots[F64_LANES];
    int64_t start = leaf * LEAF_LENGTH;
    UNROLLED_FOR (int i = 0; i < F64_LANES; i++) values[i] = load_complex(job->array, start + i * F64_LANES);
    list_roots(roots, job->plan, leaf, LEAF_LEVELS);
    butterflies(values, LEAF_LEVELS, roots, FORWARD);
    transpose_leaf(values);
    UNROLLED_FOR (int level = 0; level < LEAF_LEVELS; level++) {
        struct complex_vector turn = in_all_lanes(job->plan->leaf_roots[leaf * LEAF_LEVELS + level]);
        UNROLLED_FOR (int i = 1 << level; i < 2 << level; i++) lane_roots[i] = times(job->first_leaf_roots[i], turn);
    }
    butterflies(values, LEAF_LEVELS, lane_roots, FORWARD);

    if (job->spectrum.real) {
        UNROLLED_FOR (int i = 0; i < F64_LANES; i++)
            values[i] = times_conjugate(values[i], load_complex(job->spectrum, start + i * F64_LANES));
        butterflies(values, LEAF_LEVELS, lane_roots, BACKWARD);
        transpose_leaf(values);
        list_roots(roots, job->plan, leaf, LEAF_LEVELS);
        butterflies(values, LEAF_LEVELS, roots, BACKWARD);
    }
    UNROLLED_FOR (int i = 0; i < F64_LANES; i++) store_complex(job->array, start + i * F64_LANES, values[i]);
}

/* ---- The kernels ---- */

static void transform_block(const struct transforming *job, int64_t block, int64_t length) {
    /* The first pass takes the levels that would not fill one. */
    int levels = (exact_log2(length / LEAF_LENGTH) - 1) % MOST_LEVELS + 1;
    pass(job->plan, job->array, block, length, levels, FORWARD);
    int64_t part_length = length >> levels;
    for (int64_t part = block << levels; part < (block + 1) << levels; part++) {
        if (part_length == LEAF_LENGTH) transform_leaf(job, part);
        else transform_block(job, part, part_length);
    }
    if (job->spectrum.real) pass(job->plan, job->array, block, length, levels, BACKWARD);
}

void EXPORTED(transform)(const struct fourier *plan, struct complex_array array, struct complex_array spectrum) {
    struct transforming job = {.plan = plan, .array = array, .spectrum = spectrum};
    for (int level = 0; level < LEAF_LEVELS; level++) {
        for (int part = 0; part < 1 << level; part++) {
            for (int lane = 0; lane < F64_LANES; lane++) {
                struct complex_number root = plan->roots[(lane << level) + part];
                job.first_leaf_roots[(1 << level) + part].real[lane] = root.real;
                job.first_leaf_roots[(1 << level) + part].imaginary[lane] = root.imaginary;
            }
        }
    }
    transform_block(&job, 0, plan->length);
}

struct survey EXPORTED(survey)(const double *values, int64_t count) {
    enum { SIDE_BY_SIDE = 4 }; /* running extremes, so that none waits for the one before */
    f64v largest[SIDE_BY_SIDE] = {0};
    f64v smallest[SIDE_BY_SIDE];
    UNROLLED_FOR (int i = 0; i < SIDE_BY_SIDE; i++) smallest[i] = all_f64(INFINITY);
    vec signs = {0};
    vec fractions = {0};
    vec not_finite = {0};
    for (int64_t next = 0; next < count; next += SIDE_BY_SIDE * F64_LANES) {
        UNROLLED_FOR (int i = 0; i < SIDE_BY_SIDE; i++) {
            f64v value = lanes_at(values, min_i64(next + i * F64_LANES, count - F64_LANES));
            f64v size = absolute_f64(value);
            largest[i] = larger_f64(size, largest[i]);
            smallest[i] = smaller_f64(size, smallest[i]);
            signs |= (vec)value;
            /* Zero has no bit set. Of all numbers, only a NaN and an infinity are not zero when less themselves. */
            fractions |= (vec)((size + INTEGER_SHIFT) - INTEGER_SHIFT - size);
            not_finite |= (vec)(size - size);
        }
    }
    struct survey survey = {
        .smallest = INFINITY,
        .has_negatives = any_bit(signs & SIGN_BIT),
        .are_whole = !any_bit(fractions),
    };
    for (int i = 0; i < SIDE_BY_SIDE; i++) {
        for (int lane = 0; lane < F64_LANES; lane++) {
            survey.largest = fmax(survey.largest, largest[i][lane]);
            survey.smallest = fmin(survey.smallest, smallest[i][lane]);
        }
    }
    if (any_bit(not_finite)) survey.largest = INFINITY;
    return survey;
}

void EXPORTED(drop_signs)(double *values, int64_t count) {
    for (int64_t i = 0; i < count; i += F64_LANES) set_lanes(values, i, absolute_f64(lanes_at(values, i)));
}

void EXPORTED(round_to_whole)(double *values, int64_t count) {
    for (int64_t i = 0; i < count; i += F64_LANES)
        set_lanes(values, i, (lanes_at(values, i) + INTEGER_SHIFT) - INTEGER_SHIFT);
}
