/* The `copy_plane` kernel, which copies rows x columns items from any layout to any other. It recognises the layouts
 * that vectors can copy (transposes, tuples, repeated values and long items), and takes any other item by item. */
#include "arrays/copy.h"
#include "exports.h"
#include "riffle.h"

typedef uint8_t bytes16 __attribute__((vector_size(16), aligned(1), may_alias));

/* The size is 1, 2, 4, 8, 16 or VECTOR_BYTES. */
INLINE void copy_item(char *restrict to, const char *restrict from, int size) {
    switch (size) {
    case 1: *to = *from; break;
    case 2: *(any_u16 *)to = *(const any_u16 *)from; break;
    case 4: *(any_u32 *)to = *(const any_u32 *)from; break;
    case 8: *(any_u64 *)to = *(const any_u64 *)from; break;
    case 16: *(bytes16 *)to = *(const bytes16 *)from; break;
    default: store(to, load(from));
    }
}

/* ---- Items of 1, 2, 4 or 8 bytes ----
 *
 * The vector loops have no scalar tail: their last step overlaps the one before. Each therefore needs at least one
 * whole step's worth of items, which its caller checks. */

/* Transposes one square of items for each segment, side by side, from the given row and column on. */
INLINE void transpose_squares(char *to, const char *from, struct axis rows, struct axis columns, int64_t row,
                              int64_t column, int size) {
    const int side = SEGMENT_BYTES / size;
    segments list[LONGEST_RIFFLE];
    UNROLLED_FOR (int i = 0; i < side; i++)
        list[i] = load_segments(from + (column + i) * columns.stride[FROM] + row * size, side * columns.stride[FROM]);
    riffle(list, side, exact_log2(side), size);
    UNROLLED_FOR (int i = 0; i < side; i++)
        store_segments(to + (row + i) * rows.stride[TO] + column * size, SEGMENT_BYTES, list[i]);
}

/* For items that are adjacent down a column in the source, and along a row in the destination. It takes as many rows at
 * a time as a cache line of the source holds, so that each line is used up at once. */
INLINE void transpose(char *to, const char *from, struct axis rows, struct axis columns, int size) {
    const int side = SEGMENT_BYTES / size;
    const int line = CACHE_LINE_BYTES / size;
    enum { AHEAD_BYTES = 4 * CACHE_LINE_BYTES };
    for (int64_t top = 0; top < rows.length; top += line)
        for (int64_t next_column = 0; next_column < columns.length; next_column += side * SEGMENTS) {
            /* There are more columns than the processor can follow as streams. */
            for (int64_t column = next_column; column < next_column + side * SEGMENTS; column++)
                fetch_ahead(from, column * columns.stride[FROM] + top * size + AHEAD_BYTES);
            for (int64_t next_row = top; next_row < min_i64(top + line, rows.length); next_row += side) {
                int64_t row = min_i64(next_row, rows.length - side);
                int64_t column = min_i64(next_column, columns.length - side * SEGMENTS);
                transpose_squares(to, from, rows, columns, row, column, size);
            }
        }
}

/* The reverse of `deinterleave`, for 2 or 4 ways. */
INLINE void interleave(char *to, const char *from, int64_t stride, int64_t count, int ways, int size) {
    const int items = items_per_riffle(ways, size);
    for (int64_t next = 0; next < count; next += items) {
        int64_t first = min_i64(next, count - items);
        segments list[LONGEST_RIFFLE];
        UNROLLED_FOR (int i = 0; i < ways; i++)
            list[i] = load_segments(from + i * stride + first * size, SEGMENT_BYTES);
        riffle(list, ways, exact_log2(ways), size);
        UNROLLED_FOR (int i = 0; i < ways; i++)
            store_segments(to + first * ways * size + SEGMENT_BYTES * i, SEGMENT_BYTES * ways, list[i]);
    }
}

/* Copies every `ways`-th item of each row. The last goes alone, since the rest of its tuple may be past the array. */
INLINE void thin_out(char *to, const char *from, struct axis rows, int64_t count, int ways, int size) {
    for (int64_t step = 0; step < rows.length; step++) {
        int64_t row = in_streams(step, rows.length);
        char *row_to = to + row * rows.stride[TO];
        const char *row_from = from + row * rows.stride[FROM];
        deinterleave(row_to, 0, row_from, count - 1, ways, 1, size);
        copy_item(row_to + (count - 1) * size, row_from + (count - 1) * ways * size, size);
    }
}

/* Fills `bytes` of each row with that row's one item. */
INLINE void fill_rows(char *to, const char *from, struct axis rows, int64_t bytes, int size) {
    for (int64_t row = 0; row < rows.length; row++) {
        vec value = broadcast(from + row * rows.stride[FROM], size);
        for (int64_t at = 0; at < bytes; at += VECTOR_BYTES)
            store(to + row * rows.stride[TO] + min_i64(at, bytes - VECTOR_BYTES), value);
    }
}

INLINE void copy_items(char *to, const char *from, struct axis rows, struct axis columns, int size) {
    for (int64_t row = 0; row < rows.length; row++) {
        UNROLLED_BY_4_FOR (int64_t i = 0; i < columns.length; i++)
            copy_item(to + i * columns.stride[TO], from + i * columns.stride[FROM], size);
        to += rows.stride[TO];
        from += rows.stride[FROM];
    }
}

/* Copies a plane that has tuples of `ways` items on one side, and returns false for any other. The destination's
 * columns must be adjacent. */
INLINE bool copy_tuples_of(char *to, const char *from, struct axis rows, struct axis columns, int ways, int size) {
    enum { MOST_THINNED_WAYS = 4 };
    bool transposes = rows.stride[FROM] == size;
    bool reads_tuples = columns.stride[FROM] == ways * size && columns.length > items_per_riffle(ways, size);
    bool writes_tuples = transposes && columns.length == ways && rows.stride[TO] == ways * size &&
                         rows.length >= items_per_riffle(ways, size);
    if (reads_tuples && transposes && rows.length == ways)
        deinterleave(to, rows.stride[TO], from, columns.length, ways, ways, size);
    else if (reads_tuples && ways <= MOST_THINNED_WAYS) thin_out(to, from, rows, columns.length, ways, size);
    else if (writes_tuples && (ways == 2 || ways == 4))
        interleave(to, from, columns.stride[FROM], rows.length, ways, size);
    else return false;
    return true;
}

/* Tries each number of ways as a constant, which a riffle needs. Returns whether one of them made the copy. */
INLINE bool copy_tuples(char *to, const char *from, struct axis rows, struct axis columns, int size) {
    bool is_copied = copy_tuples_of(to, from, rows, columns, 2, size);
    if (!is_copied) is_copied = copy_tuples_of(to, from, rows, columns, 3, size);
    if (!is_copied) is_copied = copy_tuples_of(to, from, rows, columns, 4, size);
    if (!is_copied) is_copied = copy_tuples_of(to, from, rows, columns, 5, size);
    if (!is_copied) is_copied = copy_tuples_of(to, from, rows, columns, 6, size);
    if (!is_copied) is_copied = copy_tuples_of(to, from, rows, columns, 7, size);
    if (!is_copied) is_copied = copy_tuples_of(to, from, rows, columns, 8, size);
    return is_copied;
}

INLINE void copy_sized(char *to, const char *from, struct axis rows, struct axis columns, int size) {
    enum { SHORTEST_INNER_LOOP = 8 }; /* with fewer columns than this, the rows make the better inner loop */
    bool writes_dense_rows = columns.stride[TO] == size;
    bool transposes = writes_dense_rows && rows.stride[FROM] == size;
    if (writes_dense_rows) {
        bool is_copied = copy_tuples(to, from, rows, columns, size);
        if (is_copied) return;
    }
    if (writes_dense_rows && columns.stride[FROM] == 0 && columns.length * size >= VECTOR_BYTES)
        fill_rows(to, from, rows, columns.length * size, size);
    else if (transposes && rows.length * size >= SEGMENT_BYTES && columns.length * size >= SEGMENT_BYTES * SEGMENTS)
        transpose(to, from, rows, columns, size);
    else if (columns.length < min_i64(SHORTEST_INNER_LOOP, rows.length)) copy_items(to, from, columns, rows, size);
    else copy_items(to, from, rows, columns, size);
}

/* ---- Items of any other size, which are runs of bytes ---- */

/* Copies a run in moves of `move_bytes`, of which the last overlaps the one before. Two moves cover any run that is
 * given moves of under 16 bytes. */
INLINE void copy_run(char *to, const char *from, int64_t size, int move_bytes, int64_t prefetch_distance) {
    copy_item(to, from, move_bytes);
    if (move_bytes == VECTOR_BYTES) {
        for (int64_t at = move_bytes; at < size - move_bytes; at += move_bytes) {
            fetch_ahead(from, at + prefetch_distance);
            copy_item(to + at, from + at, move_bytes);
        }
    } else if (move_bytes == 16) {
        UNROLLED_FOR (int at = 16; at < VECTOR_BYTES - 16; at += 16)
            if (at < size - move_bytes) copy_item(to + at, from + at, move_bytes);
    }
    copy_item(to + size - move_bytes, from + size - move_bytes, move_bytes);
}

/* A long run prefetches along itself. Shorter ones prefetch the next run, and are read as several streams. */
INLINE void copy_runs(char *to, const char *from, struct axis rows, struct axis columns, int64_t size, int move_bytes) {
    enum { LONGEST_SHORT_RUN = 2 * STREAM_RUN_BYTES };
    int64_t ahead = size <= LONGEST_SHORT_RUN ? columns.stride[FROM] : STREAM_RUN_BYTES;
    for (int64_t row = 0; row < rows.length; row++)
        for (int64_t step = 0; step < columns.length; step++) {
            int64_t column =
                move_bytes == VECTOR_BYTES && size <= LONGEST_SHORT_RUN ? in_streams(step, columns.length) : step;
            char *run_to = to + row * rows.stride[TO] + column * columns.stride[TO];
            const char *run_from = from + row * rows.stride[FROM] + column * columns.stride[FROM];
            copy_run(run_to, run_from, size, move_bytes, ahead);
        }
}

void EXPORTED(copy_plane)(char *to, const char *from, const struct plane *plane) {
    struct axis rows = plane->rows;
    struct axis columns = plane->columns;
    int64_t size = plane->size;
    if (size == 1) copy_sized(to, from, rows, columns, 1);
    else if (size == 2) copy_sized(to, from, rows, columns, 2);
    else if (size == 4) copy_sized(to, from, rows, columns, 4);
    else if (size == 8) copy_sized(to, from, rows, columns, 8);
    else if (size < 4) copy_runs(to, from, rows, columns, size, 2);
    else if (size < 8) copy_runs(to, from, rows, columns, size, 4);
    else if (size < 16) copy_runs(to, from, rows, columns, size, 8);
    else if (size < VECTOR_BYTES) copy_runs(to, from, rows, columns, size, 16);
    else copy_runs(to, from, rows, columns, size, VECTOR_BYTES);
}
