/* Medians of bytes in windows of two axes, at a cost that does not depend on the window (see `struct byte_windows`).
 *
 * A cumulative histogram has, for each value of a byte, the count of the elements up to that value. Each column of the
 * input keeps one for the rows that the windows cover, which changes by two elements from one row to the next. A
 * window's is the sum of its columns', and changes by two columns from one result to the next. Its median is the number
 * of values whose counts do not pass the rank. */
#include <limits.h>

#include "simd/unsigned_lanes.h"
#include "window_exports.h"

enum { VALUES = 1 << CHAR_BIT, COLUMN_VECTORS = VALUES / VECTOR_BYTES };

struct column {
    i8v counts[COLUMN_VECTORS];
};

/* Each count less the rank and 1, which makes it negative for the values below the median. Their order is no matter. */
struct window {
    i16v at_even_values[COLUMN_VECTORS];
    i16v at_odd_values[COLUMN_VECTORS];
};

/* One vector of the counts of a single element. `step` has VALUES zeros and then as many ones. */
INLINE i8v counts_of(const int8_t *step, uint8_t element, int vector) {
    return (i8v)load(step + VALUES - element + vector * VECTOR_BYTES);
}

INLINE void add_counts(struct window *window, int vector, i8v counts) {
    window->at_even_values[vector] += (i16v)((u16v)counts << CHAR_BIT) >> CHAR_BIT;
    window->at_odd_values[vector] += (i16v)counts >> CHAR_BIT;
}

INLINE uint8_t median_of(const struct window *window) {
    enum { SIGN_PLACE = 15 };
    u16v below = {0};
    UNROLLED_FOR (int i = 0; i < COLUMN_VECTORS; i++)
        below += ((u16v)window->at_even_values[i] >> SIGN_PLACE) + ((u16v)window->at_odd_values[i] >> SIGN_PLACE);
    return merge_lanes((vec)below, sizeof(uint16_t), MERGE_SUM);
}

INLINE void take_row(const struct byte_windows *job, const struct column *columns, uint8_t *out) {
    struct window window;
    UNROLLED_FOR (int i = 0; i < COLUMN_VECTORS; i++) {
        window.at_even_values[i] = (i16v){0} - (int16_t)(job->down.kernel * job->across.kernel / 2 + 1);
        window.at_odd_values[i] = window.at_even_values[i];
    }
    for (int64_t column = 0; column < job->across.kernel; column++)
        UNROLLED_FOR (int i = 0; i < COLUMN_VECTORS; i++) add_counts(&window, i, columns[column].counts[i]);
    *out = median_of(&window) ^ job->sign;
    for (int64_t result = 1; result < job->across.results; result++) {
        const struct column *leaving = &columns[result - 1];
        const struct column *entering = leaving + job->across.kernel;
        UNROLLED_FOR (int i = 0; i < COLUMN_VECTORS; i++)
            add_counts(&window, i, entering->counts[i] - leaving->counts[i]);
        out[result * job->across.out_step] = median_of(&window) ^ job->sign;
    }
}

void EXPORTED(count_bytes)(struct worker *worker, const struct byte_windows *windows) {
    const struct byte_windows job = *windows;
    int8_t step[2 * VALUES];
    memset(step, 0, VALUES);
    memset(step + VALUES, 1, VALUES);
    int64_t width = job.across.results + job.across.kernel - 1;
    struct column *columns = arena_alloc(worker, width * sizeof *columns);
    memset(columns, 0, width * sizeof *columns);

    for (int64_t row = 0; row < job.down.results + job.down.kernel - 1; row++) {
        bool is_full = row >= job.down.kernel;
        for (int64_t column = 0; column < width; column++) {
            const uint8_t *place = job.values + row * job.down.step + column * job.across.step;
            uint8_t entering = *place ^ job.sign;
            uint8_t leaving = is_full ? place[-job.down.kernel * job.down.step] ^ job.sign : 0;
            UNROLLED_FOR (int i = 0; i < COLUMN_VECTORS; i++) {
                i8v change = counts_of(step, entering, i);
                if (is_full) change -= counts_of(step, leaving, i);
                columns[column].counts[i] += change;
            }
        }
        int64_t result = row + 1 - job.down.kernel;
        if (result >= 0) take_row(&job, columns, job.out + result * job.down.out_step);
    }
}
