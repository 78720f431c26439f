/* The running sums behind large windows along two axes. The top of pool/boxes.c has the method and the words. */
#include "lane_squares.h"
#include "vector_math.h"
#include "window_exports.h"

/* ---- Down the columns ----
 *
 * The last vector of a row overlaps the one before, but it has sums of its own. */

INLINE f64v load_from_band(struct band band, int64_t row, int64_t column) {
    return load_f32_as_f64(band.values + row * band.row_stride + column * sizeof(float));
}

INLINE void add_some_rows(double *sums, const double *earlier, struct band band, int64_t rows, int64_t width) {
    for (int64_t next = 0; next < width; next += F64_LANES) {
        int64_t column = min_i64(next, width - F64_LANES);
        f64v sum = lanes_at(earlier, next);
        UNROLLED_FOR (int64_t row = 0; row < rows; row++) sum += load_from_band(band, row, column);
        set_lanes(sums, next, sum);
    }
}

void EXPORTED(add_rows)(double *sums, const double *earlier, struct band band, int64_t rows, int64_t width) {
    if (rows == F64_LANES) add_some_rows(sums, earlier, band, F64_LANES, width);
    else add_some_rows(sums, earlier, band, rows, width);
}

void EXPORTED(sum_down_columns)(const struct box_columns *columns) {
    const struct box_columns job = *columns;
    for (int64_t next = 0; next < job.width; next += F64_LANES) {
        int64_t column = min_i64(next, job.width - F64_LANES);
        f64v windows[F64_LANES];
        f64v suffix = lanes_at(job.suffix, next);
        UNROLLED_FOR (int row = F64_LANES - 1; row >= 0; row--) {
            suffix += load_from_band(job.first, row, column);
            windows[row] = suffix;
        }
        f64v prefix = lanes_at(job.prefix, next);
        UNROLLED_FOR (int row = 0; row < F64_LANES; row++) {
            prefix += load_from_band(job.last, row, column);
            windows[row] += prefix;
        }
        set_lanes(job.prefix, next, prefix);
        transpose_lanes(windows);
        UNROLLED_FOR (int i = 0; i < F64_LANES; i++) set_lanes(job.line, (column + i) * F64_LANES, windows[i]);
    }
}

/* ---- Along a line ---- */

/* Gives the suffixes and the prefixes of a run of `count` windows, which start as far apart as their taps lie. One loop
 * does both, since each addition has to wait for the one before. */
INLINE void sum_run(const struct box_line *job, int64_t first, int64_t count) {
    int64_t step = job->dilation * F64_LANES;
    int64_t start = first * F64_LANES;
    int64_t to_last_tap = (job->kernel - 1) * step;
    f64v suffix = {0};
    f64v prefix = {0};
    for (int64_t at = count * step; at < to_last_tap; at += step) prefix += lanes_at(job->line, start + at);
    for (int64_t i = 0; i < count; i++) {
        int64_t falling = start + (count - 1 - i) * step;
        int64_t rising = start + i * step;
        suffix += lanes_at(job->line, falling);
        prefix += lanes_at(job->line, rising + to_last_tap);
        set_lanes(job->suffixes, falling, suffix);
        set_lanes(job->prefixes, rising, prefix);
    }
}

INLINE void write_rows(const struct box_line job, enum tc_type type) {
    for (int64_t next = 0; next < job.results; next += F64_LANES) {
        int64_t column = min_i64(next, job.results - F64_LANES);
        f64v sums[F64_LANES];
        UNROLLED_FOR (int i = 0; i < F64_LANES; i++) {
            int64_t at = (column + i) * F64_LANES;
            sums[i] = lanes_at(job.suffixes, at) + lanes_at(job.prefixes, at);
        }
        transpose_lanes(sums);
        f64v column_sizes = lanes_at(job.column_sizes, column);
        UNROLLED_FOR (int row = 0; row < F64_LANES; row++) {
            f64v sizes = column_sizes * job.row_sizes[row];
            char *out = job.out + row * job.out_stride + column * SIZE_OF(type);
            if (type == TC_F32) store_as_f32(out, sums[row] * sizes);
            else store(out, (vec)(sums[row] / sizes));
        }
    }
}

void EXPORTED(sum_along_line)(const struct box_line *line) {
    const struct box_line job = *line;
    for (int64_t start = 0; start < job.results; start += (job.kernel - 1) * job.dilation) {
        for (int64_t first = start; first < min_i64(start + job.dilation, job.results); first++) {
            int64_t count = min_i64(ceil_div(job.results - first, job.dilation), job.kernel - 1);
            sum_run(&job, first, count);
        }
    }
    if (job.type == TC_F32) write_rows(job, TC_F32);
    else write_rows(job, TC_F64);
}
