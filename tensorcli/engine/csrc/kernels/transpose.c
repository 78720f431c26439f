/* Copies between any two layouts of a plane, with vector paths for the ones that occur often. */
#include "copy.h"
#include "exports.h"

typedef uint8_t bytes16 __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint16_t words16 __attribute__((vector_size(16)));
typedef uint32_t dwords16 __attribute__((vector_size(16)));
typedef uint64_t qwords16 __attribute__((vector_size(16)));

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

/* Interleaves the items of one half of `a` and `b`. */
INLINE bytes16 zip(bytes16 a, bytes16 b, int size, bool upper) {
    switch (size) {
    case 1:
        return upper ? SHUFFLE(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31)
                     : SHUFFLE(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    case 2:
        return (bytes16)(upper ? SHUFFLE((words16)a, (words16)b, 4, 12, 5, 13, 6, 14, 7, 15)
                               : SHUFFLE((words16)a, (words16)b, 0, 8, 1, 9, 2, 10, 3, 11));
    case 4: return (bytes16)(upper ? SHUFFLE((dwords16)a, (dwords16)b, 2, 6, 3, 7) : SHUFFLE((dwords16)a, (dwords16)b, 0, 4, 1, 5));
    default: return (bytes16)(upper ? SHUFFLE((qwords16)a, (qwords16)b, 1, 3) : SHUFFLE((qwords16)a, (qwords16)b, 0, 2));
    }
}

/* Zipping the two halves of a list of n vectors, log2(n) times over, transposes them. */
INLINE void transpose_square(char *to, int64_t to_stride, const char *from, int64_t from_stride, int size) {
    const int side = 16 / size;
    bytes16 lines[16], zipped[16];
    UNROLLED for (int i = 0; i < side; i++) lines[i] = *(const bytes16 *)(from + i * from_stride);
    UNROLLED for (int round = 0; round < __builtin_ctz(side); round++) {
        UNROLLED for (int i = 0; i < side; i++) zipped[i] = zip(lines[i / 2], lines[i / 2 + side / 2], size, i % 2);
        UNROLLED for (int i = 0; i < side; i++) lines[i] = zipped[i];
    }
    UNROLLED for (int i = 0; i < side; i++) *(bytes16 *)(to + i * to_stride) = lines[i];
}

/* Needs a whole square each way; the last ones overlap those before them. */
INLINE void transpose(char *to, const char *from, struct axis rows, struct axis columns, int size) {
    const int side = 16 / size, line = 64 / size;
    for (int64_t top = 0; top < rows.length; top += line)
        for (int64_t next_column = 0; next_column < columns.length; next_column += side)
            for (int64_t next_row = top; next_row < least(top + line, rows.length); next_row += side) {
                int64_t row = least(next_row, rows.length - side), column = least(next_column, columns.length - side);
                transpose_square(to + row * rows.stride[TO] + column * size, rows.stride[TO],
                                 from + column * columns.stride[FROM] + row * size, columns.stride[FROM], size);
            }
}

/* With a constant `ways` or `step`, the compiler turns these three into vector shuffles. */
INLINE void deinterleave(char *restrict to, int64_t stride, const char *restrict from, int64_t count, int ways, int size) {
    INDEPENDENT for (int64_t i = 0; i < count; i++)
        UNROLLED for (int way = 0; way < ways; way++) copy_item(to + way * stride + i * size, from + (i * ways + way) * size, size);
}

INLINE void interleave(char *restrict to, const char *restrict from, int64_t stride, int64_t count, int ways, int size) {
    INDEPENDENT for (int64_t i = 0; i < count; i++)
        UNROLLED for (int way = 0; way < ways; way++) copy_item(to + (i * ways + way) * size, from + way * stride + i * size, size);
}

INLINE void copy_items(char *restrict to, const char *restrict from, struct axis rows, int64_t count, int64_t to_step,
                       int64_t from_step, int size) {
    for (int64_t row = 0; row < rows.length; row++, to += rows.stride[TO], from += rows.stride[FROM])
        for (int64_t i = 0; i < count; i++) copy_item(to + i * to_step, from + i * from_step, size);
}

INLINE void copy_sized(char *to, const char *from, struct axis rows, struct axis columns, int size) {
    bool fills_rows = columns.stride[TO] == size, transposes = fills_rows && rows.stride[FROM] == size;
    UNROLLED for (int ways = 2; ways <= 4; ways++) {
        if (transposes && rows.length == ways && columns.stride[FROM] == ways * size)
            return deinterleave(to, rows.stride[TO], from, columns.length, ways, size);
        if (transposes && columns.length == ways && rows.stride[TO] == ways * size)
            return interleave(to, from, columns.stride[FROM], rows.length, ways, size);
    }
    if (fills_rows && columns.length >= 8) {
        static const int STEPS[] = {2, 3, 4, 0, -1};
        UNROLLED for (int i = 0; i < 5; i++)
            if (columns.stride[FROM] == STEPS[i] * size) return copy_items(to, from, rows, columns.length, size, STEPS[i] * size, size);
    }
    if (transposes && least(rows.length, columns.length) * size >= 16) return transpose(to, from, rows, columns, size);
    if (columns.length < least(8, rows.length)) copy_items(to, from, columns, rows.length, rows.stride[TO], rows.stride[FROM], size);
    else copy_items(to, from, rows, columns.length, columns.stride[TO], columns.stride[FROM], size);
}

/* Items of any size from `piece` up, as pieces of which the last overlaps the one before. */
INLINE void copy_runs(char *to, const char *from, struct axis rows, struct axis columns, int64_t size, int piece) {
    for (int64_t row = 0; row < rows.length; row++)
        for (int64_t column = 0; column < columns.length; column++) {
            char *run_to = to + row * rows.stride[TO] + column * columns.stride[TO];
            const char *run_from = from + row * rows.stride[FROM] + column * columns.stride[FROM];
            copy_item(run_to, run_from, piece);
            if (piece == VECTOR_BYTES)
                for (int64_t at = piece; at < size - piece; at += piece) copy_item(run_to + at, run_from + at, piece);
            else if (piece == 16)
                UNROLLED for (int at = 16; at < VECTOR_BYTES - 16; at += 16)
                    if (at < size - piece) copy_item(run_to + at, run_from + at, piece);
            copy_item(run_to + size - piece, run_from + size - piece, piece);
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
    if (size == 2) INDEPENDENT for (int64_t i = 0; i < count; i++) ((any_u16 *)to)[i] = __builtin_bswap16(((const any_u16 *)from)[i]);
    if (size == 4) INDEPENDENT for (int64_t i = 0; i < count; i++) ((any_u32 *)to)[i] = __builtin_bswap32(((const any_u32 *)from)[i]);
    if (size == 8) INDEPENDENT for (int64_t i = 0; i < count; i++) ((any_u64 *)to)[i] = __builtin_bswap64(((const any_u64 *)from)[i]);
}
