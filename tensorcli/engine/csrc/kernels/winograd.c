/* The transforms of Winograd's F(2 x 2, 3 x 3), and the measures that tell where it is accurate. The top of
 * convolve/winograd.c has the method and the words. Each lane is a channel. */
#include "window_exports.h"

#include "full_unrolling.h"

/* ---- Transforms ---- */

/* The transform along one axis, in place. */
INLINE void transform_line(enum winograd_transform transform, f32v line[INPUT_SIDE]) {
    f32v a = line[0];
    f32v b = line[1];
    f32v c = line[2];
    f32v d = line[3];
    switch (transform) {
    case INPUTS_TO_POINTS:
        line[0] = a - c;
        line[1] = b + c;
        line[2] = c - b;
        line[3] = b - d;
        break;
    case WEIGHTS_TO_POINTS:
        line[1] = (a + c + b) * 0.5f;
        line[2] = (a + c - b) * 0.5f;
        line[3] = c;
        break;
    case POINTS_TO_RESULTS:
        line[0] = b + c + a;
        line[1] = b - c - d;
        break;
    }
}

/* Transforms one vector of one square, along its rows and then along its columns. */
INLINE void transform_square(enum winograd_transform transform, const struct squares *job, char *positions,
                             char *points, f32v bias) {
    const bool gives_results = transform == POINTS_TO_RESULTS;
    const int side_in = transform == WEIGHTS_TO_POINTS ? WEIGHT_SIDE : INPUT_SIDE;
    const int side_out = gives_results ? RESULT_SIDE : INPUT_SIDE;
    f32v columns[INPUT_SIDE][INPUT_SIDE] = {0};
    UNROLLED_FOR (int row = 0; row < side_in; row++) {
        f32v line[INPUT_SIDE] = {0};
        UNROLLED_FOR (int column = 0; column < side_in; column++) {
            const char *position = positions + row * job->row_stride + column * job->column_stride;
            const char *point = points + (column * INPUT_SIDE + row) * job->point_stride;
            line[column] = (f32v)load(gives_results ? point : position);
        }
        transform_line(transform, line);
        UNROLLED_FOR (int column = 0; column < side_out; column++) columns[column][row] = line[column];
    }
    UNROLLED_FOR (int column = 0; column < side_out; column++) {
        transform_line(transform, columns[column]);
        UNROLLED_FOR (int row = 0; row < side_out; row++) {
            char *position = positions + row * job->row_stride + column * job->column_stride;
            char *point = points + (column * INPUT_SIDE + row) * job->point_stride;
            if (gives_results) store(position, (vec)(columns[column][row] + bias));
            else store(point, (vec)columns[column][row]);
        }
    }
}

INLINE void transform_squares_as(enum winograd_transform transform, const struct squares job) {
    char *points = job.points;
    for (int64_t square = 0; square < job.count; square++) {
        char *positions = job.positions + job.starts[square];
        for (int64_t at = 0; at < job.vectors * VECTOR_BYTES; at += VECTOR_BYTES) {
            f32v bias = transform == POINTS_TO_RESULTS ? (f32v)load(job.bias + at) : (f32v){0};
            transform_square(transform, &job, positions + at, points, bias);
            points += VECTOR_BYTES;
        }
    }
}

void EXPORTED(transform_squares)(enum winograd_transform transform, const struct squares *squares) {
    if (transform == INPUTS_TO_POINTS) transform_squares_as(INPUTS_TO_POINTS, *squares);
    else if (transform == WEIGHTS_TO_POINTS) transform_squares_as(WEIGHTS_TO_POINTS, *squares);
    else transform_squares_as(POINTS_TO_RESULTS, *squares);
}

/* ---- Measures ---- */

INLINE f32v magnitudes(vec values) { return (f32v)((u32v)values & ~SIGN_BIT_32); }

INLINE float sum_of_lanes(f32v values) {
    UNROLLED_FOR (int halving = 1; halving <= exact_log2(F32_LANES); halving++)
        values += (f32v)upper_bytes((vec)values, VECTOR_BYTES >> halving);
    return values[0];
}

void EXPORTED(measure_rows)(struct norms *norms, const float *rows, int64_t count, int64_t length) {
    int64_t last = (length - 1) / F32_LANES * F32_LANES;
    vec in_row = leading_mask((length - last) * sizeof(float));
    for (int64_t row = 0; row < count; row++) {
        const float *values = rows + row * length;
        f32v l1 = magnitudes(load(values + last) & in_row);
        f32v sum_square = l1 * l1;
        for (int64_t i = 0; i < last; i += F32_LANES) {
            f32v size = magnitudes(load(values + i));
            l1 += size;
            sum_square = multiply_add_f32(size, size, sum_square);
        }
        norms[row] = (struct norms){sum_of_lanes(l1), sum_of_lanes(sum_square)};
    }
}

/* The weights of each lane lie `stride` bytes apart. A lane of zeros has no shortfall, since its sums are exact. */
INLINE f32v shortfalls(const char *weights, int64_t in_channels, int64_t stride) {
    f32v l1 = {0};
    f32v largest_sum_square = {0};
    for (int64_t channel = 0; channel < in_channels; channel++) {
        f32v sum = {0};
        f32v sum_square = {0};
        UNROLLED_FOR (int tap = 0; tap < WINOGRAD_TAPS; tap++) {
            f32v size = magnitudes(load(weights + (channel * WINOGRAD_TAPS + tap) * stride));
            sum += size;
            sum_square = multiply_add_f32(size, size, sum_square);
        }
        l1 += sum;
        largest_sum_square = (f32v)extreme((vec)sum_square, (vec)largest_sum_square, TC_F32, LARGER);
    }
    f32v per_threshold = {0};
    for (int lane = 0; lane < F32_LANES; lane++)
        per_threshold[lane] = SCALE_PER_THRESHOLD / sqrtf(largest_sum_square[lane] / WINOGRAD_TAPS);
    f32v shortfall = {0};
    for (int64_t tap = 0; tap < in_channels * WINOGRAD_TAPS; tap++) {
        f32v gap = 1 - magnitudes(load(weights + tap * stride)) * per_threshold;
        gap = (f32v)extreme((vec)gap, (vec){0}, TC_F32, LARGER);
        shortfall += gap * gap;
    }
    shortfall = (f32v)((vec)shortfall & (vec)(l1 != 0));
    vec is_safe = (vec)((l1 == 0) | ((l1 > 1 / LARGEST_SAFE_NORM) & (l1 < LARGEST_SAFE_NORM)));
    return (f32v)choose(is_safe, (vec)shortfall, (vec)all_f32(INFINITY));
}

float EXPORTED(largest_shortfall)(const char *panel, int64_t in_channels, int64_t vectors) {
    float largest = 0;
    for (int64_t v = 0; v < vectors; v++) {
        f32v of_lanes = shortfalls(panel + v * VECTOR_BYTES, in_channels, vectors * VECTOR_BYTES);
        for (int lane = 0; lane < F32_LANES; lane++) largest = fmaxf(largest, of_lanes[lane]);
    }
    return largest;
}
