#include "copy.h"

#include "kernels/kernels.h"

static void copy_planes(char *to, const char *from, const struct axis *outer, int count, const struct plane *plane) {
    if (!count) return kernels->copy_plane(to, from, plane);
    for (int64_t i = 0; i < outer->length; i++)
        copy_planes(to + i * outer->stride[TO], from + i * outer->stride[FROM], outer + 1, count - 1, plane);
}

static struct axis remove_axis(struct axes *axes, int place) {
    if (place < 0) return (struct axis){.length = 1};
    struct axis removed = axes->axis[place];
    axes->rank--;
    memmove(&axes->axis[place], &axes->axis[place + 1], (axes->rank - place) * sizeof removed);
    return removed;
}

void copy_box(void *to, const void *from, struct axes *axes, int size) {
    if (!element_count(axes)) return;
    sort_axes(axes, TO);
    struct plane plane = {.size = size, .columns = remove_axis(axes, axes->rank - 1)};
    /* A run that is adjacent on both sides is one large item. */
    if (plane.columns.stride[TO] == size && plane.columns.stride[FROM] == size) {
        plane.size *= plane.columns.length;
        plane.columns = remove_axis(axes, axes->rank - 1);
    }
    /* The source's fastest axis joins the plane, so that both sides are used a cache line at a time. */
    int rows = axes->rank - 1;
    for (int i = 0; i < axes->rank; i++) {
        int64_t stride = llabs(axes->axis[i].stride[FROM]);
        if (stride && stride < llabs(axes->axis[rows].stride[FROM]) && stride < llabs(plane.columns.stride[FROM]))
            rows = i;
    }
    plane.rows = remove_axis(axes, rows);
    copy_planes(to, from, axes->axis, axes->rank, &plane);
}

static void normalize_bools(uint8_t *restrict to, const uint8_t *restrict from, int64_t count) {
    for (int64_t i = 0; i < count; i++) to[i] = from[i] != 0;
}

bool convert(void *to, enum tc_type to_type, const void *from, enum tc_type from_type, int64_t count,
             bool refuse_overflow) {
    const struct elementwise_kernels *source = kernels->elementwise[from_type], *target = kernels->elementwise[to_type];
    int size = SIZE_OF(from_type);
    bool widens_to_64_bits = to_type == TC_I64 || (to_type == TC_U64 && !IS_SIGNED(from_type));
    if (to_type == from_type && to_type != TC_BOOL) memcpy(to, from, count * size);
    else if (from_type == TC_BOOL && SIZE_OF(to_type) == 1) normalize_bools(to, from, count);
    else if (to_type == TC_F64) source->to_f64(to, from, count);
    else if (to_type == TC_F32 && size <= 2) source->to_f32(to, from, count);
    else if (widens_to_64_bits && size < 8 && !IS_FLOAT(from_type)) source->to_i64(to, from, count);
    else if (from_type == TC_F32 && target->from_f32) return target->from_f32(to, from, count, refuse_overflow);
    else if (from_type == TC_F64) return target->from_f64(to, from, count, refuse_overflow);
    else if (size == 8) return target->from_64_bits(to, from, count, from_type == TC_I64);
    else {
        /* float64 holds every narrower type exactly. */
        enum { BATCH = 512 };
        _Alignas(WIDEST_VECTOR) double exact[BATCH];
        for (int64_t done = 0; done < count; done += BATCH) {
            int64_t batch = min_i64(BATCH, count - done);
            source->to_f64(exact, (const char *)from + done * size, batch);
            if (!target->from_f64((char *)to + done * SIZE_OF(to_type), exact, batch, refuse_overflow)) return false;
        }
    }
    return true;
}

/* Pairs a dense buffer, on cursor `dense`, with `cursor` of `axes`. */
static void pair_with_dense(struct axes *paired, int dense, const struct axes *axes, int cursor, int size) {
    int64_t stride = size;
    paired->rank = axes->rank;
    for (int i = axes->rank; i--; stride *= axes->axis[i].length) {
        paired->axis[i] = (struct axis){.length = axes->axis[i].length};
        paired->axis[i].stride[dense] = stride;
        paired->axis[i].stride[!dense] = axes->axis[i].stride[cursor];
    }
}

/* Where the fastest axis is a long adjacent run, swapping the bytes is the copy. Returns the end of what it wrote. */
static char *swap_runs(char *to, const char *from, const struct axis *axis, int count, int cursor, int size) {
    if (count == 1) return kernels->swap_bytes(to, from, axis->length, size), to + axis->length * size;
    for (int64_t i = 0; i < axis->length; i++)
        to = swap_runs(to, from + i * axis->stride[cursor], axis + 1, count - 1, cursor, size);
    return to;
}

const void *densify(struct worker *worker, const struct tc_array *array, int64_t offset, const struct axes *axes,
                    int cursor, enum tc_type type) {
    int size = SIZE_OF(array->type);
    int64_t count = element_count(axes);
    const void *values = address(array, offset);
    void *buffer = NULL;
    bool is_swapped = array->swapped, is_scattered = !is_dense(axes, cursor, size);
    const struct axis *run = is_scattered ? &axes->axis[axes->rank - 1] : NULL;
    if (is_swapped && run && run->stride[cursor] == size && run->length * size >= STREAM_RUN_BYTES) {
        swap_runs(buffer = arena_alloc(worker, count * size), values, axes->axis, axes->rank, cursor, size);
        values = buffer, is_swapped = false;
    } else if (is_scattered) {
        struct axes paired;
        pair_with_dense(&paired, TO, axes, cursor, size);
        copy_box(buffer = arena_alloc(worker, count * size), values, &paired, size);
        values = buffer;
    }
    if (is_swapped) {
        if (!buffer) buffer = arena_alloc(worker, count * size);
        kernels->swap_bytes(buffer, values, count, size);
        values = buffer;
    }
    if (array->type != type) {
        convert(buffer = arena_alloc(worker, count * SIZE_OF(type)), type, values, array->type, count, false);
        values = buffer;
    }
    return values;
}

void *place_for_dense(struct worker *worker, const struct tc_array *array, int64_t offset, const struct axes *axes,
                      int cursor, enum tc_type type) {
    bool is_direct = type == array->type && is_dense(axes, cursor, SIZE_OF(type));
    return is_direct ? address(array, offset) : arena_alloc(worker, element_count(axes) * SIZE_OF(type));
}

void write_dense(struct worker *worker, const struct tc_array *array, int64_t offset, const struct axes *axes,
                 int cursor, const void *values, enum tc_type type, bool refuse_overflow) {
    void *target = address(array, offset);
    if (values == target) return;
    if (type != array->type || type == TC_BOOL) {
        void *converted = place_for_dense(worker, array, offset, axes, cursor, array->type);
        if (!convert(converted, array->type, values, type, element_count(axes), refuse_overflow))
            fail_task(worker, TC_OVERFLOW);
        if ((values = converted) == target) return;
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
