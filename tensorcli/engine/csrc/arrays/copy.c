/* Copies and converts elements by choosing among the kernels. A copy of any rank becomes a loop over planes (boxes of
 * two axes), and a conversion without a kernel of its own goes by way of float64. */
#include "copy.h"

#include "kernels/kernels.h"

/* ---- Copying ---- */

/* Copies one plane for each position along the `outer_rank` axes from `outer` on. */
static void copy_planes(char *to, const char *from, const struct axis *outer, int outer_rank,
                        const struct plane *plane) {
    if (outer_rank == 0) {
        kernels->copy_plane(to, from, plane);
        return;
    }
    for (int64_t i = 0; i < outer->length; i++) {
        copy_planes(to + i * outer->stride[TO], from + i * outer->stride[FROM], outer + 1, outer_rank - 1, plane);
    }
}

/* A negative place means that no axis is left, and gives one of length 1. */
static struct axis remove_axis(struct axes *axes, int place) {
    if (place < 0) return (struct axis){.length = 1};
    struct axis removed = axes->axis[place];
    axes->rank--;
    memmove(&axes->axis[place], &axes->axis[place + 1], (axes->rank - place) * sizeof removed);
    return removed;
}

/* A plane's columns are the destination's fastest axis. If the source is faster along another, that one makes the best
 * rows, since both sides then use whole cache lines. Otherwise the rows are the destination's next axis. */
static int choose_row_axis(const struct axes *axes, const struct axis *columns) {
    int rows = axes->rank - 1;
    for (int i = 0; i < axes->rank; i++) {
        int64_t stride = llabs(axes->axis[i].stride[FROM]);
        if (stride != 0 && stride < llabs(axes->axis[rows].stride[FROM]) && stride < llabs(columns->stride[FROM])) {
            rows = i;
        }
    }
    return rows;
}

void copy_box(void *to, const void *from, struct axes *axes, int size) {
    if (element_count(axes) == 0) return;
    sort_axes(axes, TO);
    struct plane plane = {.size = size};
    plane.columns = remove_axis(axes, axes->rank - 1);
    /* A run that is dense on both sides is copied as one large item. */
    if (plane.columns.stride[TO] == size && plane.columns.stride[FROM] == size) {
        plane.size *= plane.columns.length;
        plane.columns = remove_axis(axes, axes->rank - 1);
    }
    plane.rows = remove_axis(axes, choose_row_axis(axes, &plane.columns));
    copy_planes(to, from, axes->axis, axes->rank, &plane);
}

void repeat_item(void *items, int64_t size, int64_t count) {
    int64_t bytes = count * size;
    for (int64_t filled = size; filled < bytes; filled *= 2) {
        memcpy((char *)items + filled, items, min_i64(filled, bytes - filled));
    }
}

/* ---- Converting ---- */

/* A stored bool may be any byte, but one that the engine writes is 0 or 1. */
static void normalize_bools(uint8_t *restrict to, const uint8_t *restrict from, int64_t count) {
    for (int64_t i = 0; i < count; i++) to[i] = from[i] != 0 ? 1 : 0;
}

/* For a source narrower than 64 bits. Float64 holds all its values, so only the second step rounds. */
static bool convert_through_f64(char *to, enum tc_type to_type, const char *from, enum tc_type from_type, int64_t count,
                                bool refuse_overflow) {
    enum { BATCH = 512 };
    _Alignas(WIDEST_VECTOR) double exact[BATCH];
    for (int64_t done = 0; done < count; done += BATCH) {
        int64_t batch = min_i64(BATCH, count - done);
        kernels->elementwise[from_type]->to_f64(exact, from + done * SIZE_OF(from_type), batch);
        bool fits =
            kernels->elementwise[to_type]->from_f64(to + done * SIZE_OF(to_type), exact, batch, refuse_overflow);
        if (!fits) return false;
    }
    return true;
}

bool convert(void *to, enum tc_type to_type, const void *from, enum tc_type from_type, int64_t count,
             bool refuse_overflow) {
    const struct elementwise_kernels *source = kernels->elementwise[from_type];
    const struct elementwise_kernels *target = kernels->elementwise[to_type];
    size_t size = SIZE_OF(from_type);
    bool is_narrow_integer = !IS_FLOAT(from_type) && size < sizeof(int64_t);
    bool widens_to_64_bits = is_narrow_integer && (to_type == TC_I64 || (to_type == TC_U64 && !IS_SIGNED(from_type)));
    /* The first six cases cannot overflow. */
    if (to_type == from_type && to_type != TC_BOOL) memcpy(to, from, count * size);
    else if (from_type == TC_BOOL && SIZE_OF(to_type) == 1 && !IS_FLOAT(to_type)) normalize_bools(to, from, count);
    else if (to_type == TC_F64) source->to_f64(to, from, count);
    else if (to_type == TC_F32 && source->to_f32) source->to_f32(to, from, count);
    else if (to_type == TC_I32 && source->to_i32) source->to_i32(to, from, count);
    else if (widens_to_64_bits) source->to_i64(to, from, count);
    else if (from_type == TC_F32 && target->from_f32) return target->from_f32(to, from, count, refuse_overflow);
    else if (from_type == TC_F64) return target->from_f64(to, from, count, refuse_overflow);
    else if (size == sizeof(int64_t)) return target->from_64_bits(to, from, count, IS_SIGNED(from_type));
    else return convert_through_f64(to, to_type, from, from_type, count, refuse_overflow);
    return true;
}

/* ---- Between a box of an array and dense values ---- */

/* Makes the axes for a copy between a dense buffer and the box on `cursor` of `axes`. The buffer is on `dense_side`,
 * which is TO or FROM. */
static void pair_with_dense(struct axes *paired, int dense_side, const struct axes *axes, int cursor, int size) {
    int box_side = dense_side == TO ? FROM : TO;
    int64_t dense_stride = size;
    paired->rank = axes->rank;
    for (int i = axes->rank - 1; i >= 0; i--) {
        paired->axis[i] = (struct axis){.length = axes->axis[i].length};
        paired->axis[i].stride[dense_side] = dense_stride;
        paired->axis[i].stride[box_side] = axes->axis[i].stride[cursor];
        dense_stride *= axes->axis[i].length;
    }
}

/* Whether the fastest axis, of which there must be one, is dense and long enough for a kernel call of its own. */
static bool has_long_runs(const struct axes *axes, int cursor, int size) {
    const struct axis *run = &axes->axis[axes->rank - 1];
    return run->stride[cursor] == size && run->length * size >= STREAM_RUN_BYTES;
}

/* Gathers a box whose fastest axis is dense, and swaps its bytes in the same pass. Returns the end of what it wrote. */
static char *gather_and_swap(char *to, const char *from, const struct axis *axis, int rank, int cursor, int size) {
    if (rank == 1) {
        kernels->swap_bytes(to, from, axis->length, size);
        return to + axis->length * size;
    }
    for (int64_t i = 0; i < axis->length; i++) {
        to = gather_and_swap(to, from + i * axis->stride[cursor], axis + 1, rank - 1, cursor, size);
    }
    return to;
}

/* `densify` without the change of type. */
static const void *dense_and_native(struct worker *worker, const struct tc_array *array, int64_t offset,
                                    const struct axes *axes, int cursor, int64_t count) {
    int size = SIZE_OF(array->type);
    const char *stored = address(array, offset);
    bool is_scattered = !is_dense(axes, cursor, size);
    if (!is_scattered && !array->swapped) return stored;

    char *buffer = arena_alloc(worker, count * size);
    if (!is_scattered) {
        kernels->swap_bytes(buffer, stored, count, size);
    } else if (array->swapped && has_long_runs(axes, cursor, size)) {
        gather_and_swap(buffer, stored, axes->axis, axes->rank, cursor, size);
    } else {
        struct axes paired;
        pair_with_dense(&paired, TO, axes, cursor, size);
        copy_box(buffer, stored, &paired, size);
        if (array->swapped) kernels->swap_bytes(buffer, buffer, count, size);
    }
    return buffer;
}

const void *densify(struct worker *worker, const struct tc_array *array, int64_t offset, const struct axes *axes,
                    int cursor, enum tc_type type) {
    int64_t count = element_count(axes);
    const void *values = dense_and_native(worker, array, offset, axes, cursor, count);
    if (array->type == type) return values;
    void *converted = arena_alloc(worker, count * SIZE_OF(type));
    convert(converted, type, values, array->type, count, ALLOW_OVERFLOW);
    return converted;
}

void *place_for_dense(struct worker *worker, const struct tc_array *array, int64_t offset, const struct axes *axes,
                      int cursor, enum tc_type type) {
    if (type == array->type && is_dense(axes, cursor, SIZE_OF(type))) return address(array, offset);
    return arena_alloc(worker, element_count(axes) * SIZE_OF(type));
}

void write_dense(struct worker *worker, const struct tc_array *array, int64_t offset, const struct axes *axes,
                 int cursor, const void *values, enum tc_type type, bool refuse_overflow) {
    void *target = address(array, offset);
    if (values == target) return;
    /* Bools are converted even to their own type, which makes them 0 or 1. */
    if (type != array->type || type == TC_BOOL) {
        void *converted = place_for_dense(worker, array, offset, axes, cursor, array->type);
        bool fits = convert(converted, array->type, values, type, element_count(axes), refuse_overflow);
        if (!fits) fail_task(worker, TC_OVERFLOW);
        if (converted == target) return;
        values = converted;
    }
    struct axes paired;
    pair_with_dense(&paired, FROM, axes, cursor, SIZE_OF(array->type));
    copy_box(target, values, &paired, SIZE_OF(array->type));
}

const char *end_of(const struct tc_array *array) {
    int64_t end = SIZE_OF(array->type);
    for (int i = 0; i < array->rank; i++) end += (array->shape[i] - 1) * max_i64(array->strides[i], 0);
    return address(array, end);
}
