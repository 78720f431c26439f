/* Copies between any two layouts of a plane, with vector paths for the ones that occur often. */
#include "arrays/copy.h"
#include "exports.h"
#include "riffle.h"

typedef uint8_t bytes16 __attribute__((vector_size(16), aligned(1), may_alias));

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

/* The loops below work in whole riffles. The last overlaps the one before, so each needs at least one whole. */

INLINE void transpose(char *to, const char *from, struct axis rows, struct axis columns, int size) {
    const int side = 16 / size, line = 64 / size;
    for (int64_t top = 0; top < rows.length; top += line)
        for (int64_t next_column = 0; next_column < columns.length; next_column += side * SEGMENTS)
            for (int64_t next_row = top; next_row < min_i64(top + line, rows.length); next_row += side) {
                int64_t row = min_i64(next_row, rows.length - side),
                        column = min_i64(next_column, columns.length - side * SEGMENTS);
                segments list[16];
                UNROLLED_FOR (int i = 0; i < side; i++)
                    list[i] = load_segments(from + (column + i) * columns.stride[FROM] + row * size,
                                            side * columns.stride[FROM]);
                riffle(list, side, __builtin_ctz(side), size);
                UNROLLED_FOR (int i = 0; i < side; i++)
                    store_segments(to + (row + i) * rows.stride[TO] + column * size, 16, list[i]);
            }
}

/* The reverse of `deinterleave`, for 2 or 4 ways. */
INLINE void interleave(char *to, const char *from, int64_t stride, int64_t count, int ways, int size) {
    const int items = items_per_riffle(ways, size);
    for (int64_t next = 0; next < count; next += items) {
        int64_t first = min_i64(next, count - items);
        segments list[16];
        UNROLLED_FOR (int i = 0; i < ways; i++) list[i] = load_segments(from + i * stride + first * size, 16);
        riffle(list, ways, __builtin_ctz(ways), size);
        UNROLLED_FOR (int i = 0; i < ways; i++) store_segments(to + first * ways * size + 16 * i, 16 * ways, list[i]);
    }
}

/* Every `ways`-th item. The last goes alone, since the gap after it may be past the array's end. */
INLINE void thin_out(char *to, const char *from, struct axis rows, int64_t count, int ways, int size) {
    for (int64_t step = 0; step < rows.length; step++) {
        int64_t row = in_streams(step, rows.length);
        char *row_to = to + row * rows.stride[TO];
        const char *row_from = from + row * rows.stride[FROM];
        deinterleave(row_to, 0, row_from, count - 1, ways, 1, size);
        copy_item(row_to + (count - 1) * size, row_from + (count - 1) * ways * size, size);
    }
}

INLINE void fill_rows(char *to, const char *from, struct axis rows, int64_t bytes, int size) {
    for (int64_t row = 0; row < rows.length; row++) {
        vec value = broadcast(from + row * rows.stride[FROM], size);
        for (int64_t at = 0; at < bytes; at += VECTOR_BYTES)
            store(to + row * rows.stride[TO] + min_i64(at, bytes - VECTOR_BYTES), value);
    }
}

INLINE void copy_items(char *to, const char *from, struct axis rows, struct axis columns, int size) {
    for (int64_t row = 0; row < rows.length; row++, to += rows.stride[TO], from += rows.stride[FROM])
        UNROLLED_BY_4_FOR (int64_t i = 0; i < columns.length; i++)
            copy_item(to + i * columns.stride[TO], from + i * columns.stride[FROM], size);
}

/* False unless one side has its items in tuples of `ways`. */
INLINE bool copy_interleaved(char *to, const char *from, struct axis rows, struct axis columns, int ways, int size) {
    bool transposes = rows.stride[FROM] == size;
    bool is_spaced = columns.stride[FROM] == ways * size && columns.length > items_per_riffle(ways, size);
    bool is_packed = transposes && columns.length == ways && rows.stride[TO] == ways * size &&
                     rows.length >= items_per_riffle(ways, size);
    if (is_spaced && transposes && rows.length == ways)
        deinterleave(to, rows.stride[TO], from, columns.length, ways, ways, size);
    else if (is_spaced && ways <= 4) thin_out(to, from, rows, columns.length, ways, size);
    else if (is_packed && (ways == 2 || ways == 4)) interleave(to, from, columns.stride[FROM], rows.length, ways, size);
    else return false;
    return true;
}

INLINE void copy_sized(char *to, const char *from, struct axis rows, struct axis columns, int size) {
    bool fills_rows = columns.stride[TO] == size, transposes = fills_rows && rows.stride[FROM] == size;
    if (fills_rows &&
        (copy_interleaved(to, from, rows, columns, 2, size) || copy_interleaved(to, from, rows, columns, 3, size) ||
         copy_interleaved(to, from, rows, columns, 4, size) || copy_interleaved(to, from, rows, columns, 5, size) ||
         copy_interleaved(to, from, rows, columns, 6, size) || copy_interleaved(to, from, rows, columns, 7, size) ||
         copy_interleaved(to, from, rows, columns, 8, size)))
        return;
    if (fills_rows && !columns.stride[FROM] && columns.length * size >= VECTOR_BYTES)
        fill_rows(to, from, rows, columns.length * size, size);
    else if (transposes && rows.length * size >= 16 && columns.length * size >= 16 * SEGMENTS)
        transpose(to, from, rows, columns, size);
    else if (columns.length < min_i64(8, rows.length)) copy_items(to, from, columns, rows, size);
    else copy_items(to, from, rows, columns, size);
}

/* Items of any size from `move_bytes` up, as moves of which the last overlaps the one before. */
INLINE void copy_runs(char *to, const char *from, struct axis rows, struct axis columns, int64_t size, int move_bytes) {
    int64_t ahead = size <= 2 * STREAM_RUN_BYTES ? columns.stride[FROM] : STREAM_RUN_BYTES;
    for (int64_t row = 0; row < rows.length; row++)
        for (int64_t step = 0; step < columns.length; step++) {
            int64_t column =
                move_bytes == VECTOR_BYTES && size <= 2 * STREAM_RUN_BYTES ? in_streams(step, columns.length) : step;
            char *run_to = to + row * rows.stride[TO] + column * columns.stride[TO];
            const char *run_from = from + row * rows.stride[FROM] + column * columns.stride[FROM];
            copy_item(run_to, run_from, move_bytes);
            if (move_bytes == VECTOR_BYTES)
                for (int64_t at = move_bytes; at < size - move_bytes; at += move_bytes) {
                    fetch_ahead(run_from, at + ahead);
                    copy_item(run_to + at, run_from + at, move_bytes);
                }
            else if (move_bytes == 16)
                UNROLLED_FOR (int at = 16; at < VECTOR_BYTES - 16; at += 16)
                    if (at < size - move_bytes) copy_item(run_to + at, run_from + at, move_bytes);
            copy_item(run_to + size - move_bytes, run_from + size - move_bytes, move_bytes);
        }
}

void EXPORTED(copy_plane)(char *to, const char *from, const struct plane *plane) {
    struct axis rows = plane->rows, columns = plane->columns;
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

void EXPORTED(swap_bytes)(void *to, const void *from, int64_t count, int size) {
    if (size == 2)
        INDEPENDENT_FOR (int64_t i = 0; i < count; i++)
            ((any_u16 *)to)[i] = __builtin_bswap16(((const any_u16 *)from)[i]);
    if (size == 4)
        INDEPENDENT_FOR (int64_t i = 0; i < count; i++)
            ((any_u32 *)to)[i] = __builtin_bswap32(((const any_u32 *)from)[i]);
    if (size == 8)
        INDEPENDENT_FOR (int64_t i = 0; i < count; i++)
            ((any_u64 *)to)[i] = __builtin_bswap64(((const any_u64 *)from)[i]);
}
