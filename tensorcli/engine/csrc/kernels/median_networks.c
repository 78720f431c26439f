/* Medians of small windows by sorting networks, with a window in each lane (see `struct median_network`).
 *
 * The kernel goes down a vector's worth of columns, two results at a time. Neighbouring windows share most of their
 * rows, so each row is sorted once, each pair of rows is merged once, and the rows that the two windows have in common
 * are merged once for both. The networks are written out whole, and the compiler drops what the medians do not need. */
#include "window_exports.h"

#include "networks.h"

enum {
    MOST_PAIRS = MOST_NETWORK_ROWS / 2,
    MOST_SHARED = (MOST_NETWORK_ROWS - 1) * MOST_NETWORK_ROWS,
};

/* What is constant in each copy of the kernel. */
struct shape {
    enum tc_type type;
    int rows;
    int taps; /* in a row */
};

/* ---- Networks ---- */

INLINE void copy_items(vec to[], const vec from[], int count) {
    UNROLLED_FOR (int i = 0; i < count; i++) to[i] = from[i];
}

/* A mask of the lanes in which either value is NaN. */
INLINE vec either_is_nan(vec a, vec b, enum tc_type type) {
    if (type == TC_F32) return (vec)(((f32v)a != (f32v)a) | ((f32v)b != (f32v)b));
    if (type == TC_F64) return (vec)(((f64v)a != (f64v)a) | ((f64v)b != (f64v)b));
    return (vec){0};
}

/* Loads the taps of one row of a vector of windows, and sorts them. `nans` gains a set bit if any is NaN. */
INLINE void sort_row(vec items[], const struct median_network *job, struct shape shape, const char *row, vec *nans) {
    enum { AHEAD_BYTES = 256 };
    fetch_ahead(row, AHEAD_BYTES);
    UNROLLED_FOR (int i = 0; i < shape.taps; i++) items[i] = in_register(load(row + job->tap_offsets[i]));
    UNROLLED_FOR (int i = 0; i < shape.taps; i += 2)
        *nans |= either_is_nan(items[i], items[i + 1 < shape.taps ? i + 1 : i], shape.type);
    sort_items(items, shape.taps, shape.type);
}

INLINE void merge_rows(vec pair[], const vec upper[], const vec lower[], struct shape shape) {
    copy_items(pair, upper, shape.taps);
    copy_items(pair + shape.taps, lower, shape.taps);
    merge(pair, shape.taps, 2 * shape.taps, 2 * shape.taps, shape.type);
}

/* The median of two sorted lists together. Of all ways to take the items up to the median from the starts of the two,
 * the right one has the smallest maximum. */
INLINE vec median_of_both(const vec shared[], const vec own[], struct shape shape) {
    const int rank = shape.rows * shape.taps / 2;
    vec median = shared[rank];
    UNROLLED_FOR (int i = 0; i < shape.taps; i++) {
        vec largest = extreme(shared[rank - 1 - i], own[i], shape.type, LARGER);
        median = extreme(median, largest, shape.type, SMALLER);
    }
    return median;
}

/* ---- One vector of columns ---- */

/* A store that fills a cache line need not fetch it first. */
INLINE void store_medians(const struct median_network *job, char *to, vec medians) {
    enum { AHEAD_BYTES = 256 };
    bool fills_line = (int)VECTOR_BYTES == CACHE_LINE_BYTES && (uintptr_t)to % CACHE_LINE_BYTES == 0;
    if (job->is_uncached && fills_line) {
        store_streaming(to, medians);
        return;
    }
    claim_ahead(to, AHEAD_BYTES);
    store(to, medians);
}

INLINE void take_single_rows(const struct median_network *job, struct shape shape, const char *values, char *out,
                             int64_t rows, vec *nans) {
    for (int64_t row = 0; row < rows; row++) {
        vec items[MOST_NETWORK_TAPS];
        sort_row(items, job, shape, values + row * job->row_stride, nans);
        store_medians(job, out + row * job->out_stride, items[shape.taps / 2]);
    }
}

/* Rows count from the upper window's first. The two windows share the pairs of rows (1, 2), (3, 4) and so on. Row 0
 * belongs to the upper alone, and the odd row after the last pair to the lower. */
INLINE void take_shared_rows(const struct median_network *job, struct shape shape, const char *values, char *out,
                             int64_t rows, vec *nans) {
    const int pair_count = shape.rows / 2;
    const int pair_items = 2 * shape.taps;
    vec even_rows[MOST_PAIRS + 1][MOST_NETWORK_TAPS];
    vec pairs[MOST_PAIRS][2 * MOST_NETWORK_TAPS];
    vec odd_row[MOST_NETWORK_TAPS];
    UNROLLED_FOR (int i = 0; i < pair_count; i++) {
        sort_row(even_rows[i], job, shape, values, nans);
        if (i > 0) merge_rows(pairs[i - 1], odd_row, even_rows[i], shape);
        sort_row(odd_row, job, shape, values + job->row_stride, nans);
        values += 2 * job->row_stride;
    }
    for (int64_t row = 0; row < rows; row += 2) {
        sort_row(even_rows[pair_count], job, shape, values, nans);
        merge_rows(pairs[pair_count - 1], odd_row, even_rows[pair_count], shape);
        vec shared[MOST_SHARED];
        UNROLLED_FOR (int i = 0; i < pair_count; i++) {
            copy_items(shared + i * pair_items, pairs[i], pair_items);
            if (i > 0) merge(shared, i * pair_items, (i + 1) * pair_items, pair_count * pair_items, shape.type);
        }
        store_medians(job, out, median_of_both(shared, even_rows[0], shape));
        if (row + 1 == rows) break;
        sort_row(odd_row, job, shape, values + job->row_stride, nans);
        store_medians(job, out + job->out_stride, median_of_both(shared, odd_row, shape));

        UNROLLED_FOR (int i = 0; i < pair_count; i++) {
            copy_items(even_rows[i], even_rows[i + 1], shape.taps);
            if (i > 0) copy_items(pairs[i - 1], pairs[i], pair_items);
        }
        values += 2 * job->row_stride;
        out += 2 * job->out_stride;
    }
}

/* ---- The kernel ---- */

/* It crosses the rows in bands, since the cache holds a line of only so many of them. A band starts by sorting the rows
 * above it again. The last vector of a row may overlap the one before. */
INLINE bool take_medians(const struct median_network job, struct shape shape) {
    enum { BAND_ROWS = 32 };
    const int64_t band = even_part(job.results_down, BAND_ROWS);
    int64_t row_bytes = job.results_across * SIZE_OF(shape.type);
    vec nans = {0};
    for (int64_t top = 0; top < job.results_down && !any_bit(nans); top += band) {
        int64_t rows = min_i64(band, job.results_down - top);
        for (int64_t next = 0; next < row_bytes; next += VECTOR_BYTES) {
            int64_t offset = min_i64(next, row_bytes - VECTOR_BYTES);
            const char *values = job.values + top * job.row_stride + offset;
            char *out = job.out + top * job.out_stride + offset;
            if (shape.rows == 1) take_single_rows(&job, shape, values, out, rows, &nans);
            else take_shared_rows(&job, shape, values, out, rows, &nans);
        }
    }
    if (job.is_uncached) end_streaming();
    return !any_bit(nans);
}

/* clang-format off */
#define FOR_EACH_SHAPE(ROW, type) \
    ROW(type, 1, 3) ROW(type, 1, 5) ROW(type, 1, 7) ROW(type, 1, 9) \
    ROW(type, 3, 3) ROW(type, 5, 5) ROW(type, 7, 7) ROW(type, 3, 9)
#define FOR_EACH_NETWORK(ROW) \
    FOR_EACH_SHAPE(ROW, TC_U8) FOR_EACH_SHAPE(ROW, TC_I16) FOR_EACH_SHAPE(ROW, TC_U16) \
    FOR_EACH_SHAPE(ROW, TC_I32) FOR_EACH_SHAPE(ROW, TC_F32) FOR_EACH_SHAPE(ROW, TC_F64)
/* clang-format on */

#define DEFINE_NETWORK(type, rows, taps)                                                                               \
    static bool medians_##type##_##rows##x##taps(const struct median_network *job) {                                   \
        return take_medians(*job, (struct shape){type, rows, taps});                                                   \
    }
FOR_EACH_NETWORK(DEFINE_NETWORK)

network_kernel *EXPORTED(find_network)(enum tc_type type, int64_t rows, int64_t taps) {
#define RETURN_IF_WANTED(its_type, its_rows, its_taps)                                                                 \
    if (type == its_type && rows == its_rows && taps == its_taps) return medians_##its_type##_##its_rows##x##its_taps;
    FOR_EACH_NETWORK(RETURN_IF_WANTED)
    return NULL;
}
