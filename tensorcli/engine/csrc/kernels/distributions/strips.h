/* Lays a piece's keys out as strips (see `struct strips`).
 *
 * A strip is a series of steps. A step has one key for each 16-bit lane of a vector, and so takes 1, 2 or 4 vectors,
 * its parts. In a strip of columns a step is one position along the depth. In a row it is the next so many elements,
 * and the last step is padded with the highest key, which changes no rank. */
#pragma once

#include "keys.h"

enum { STRIP_LANES = VECTOR_BYTES / 2, MAX_PARTS = 4 };

/* A key for each lane of a strip. */
struct step {
    vec part[MAX_PARTS];
};

#define FOR_EACH_PART(part, size) UNROLLED_FOR (int part = 0; part < (size) / 2; part++)

INLINE int64_t strip_count(const struct strips *strips) {
    return strips->are_rows ? strips->groups : ceil_div(strips->groups, STRIP_LANES);
}
INLINE int64_t step_count(const struct strips *strips) {
    return strips->are_rows ? ceil_div(strips->depth, STRIP_LANES) : strips->depth;
}
INLINE vec *strip_at(const struct strips *strips, int64_t strip, int size) {
    return (vec *)strips->keys + strip * step_count(strips) * (size / 2);
}

/* In a row all lanes belong to one group, and this gives each of them the sum or the extreme of them all. */
INLINE struct step merged(struct step step, int size, bool is_row, enum lane_merge how) {
    if (!is_row) return step;
    vec value = step.part[0];
    UNROLLED_FOR (int part = 1; part < size / 2; part++) value = merge_pair(value, step.part[part], size, how);
    value = all_lanes(merge_lanes(value, size, how), size);
    FOR_EACH_PART (part, size) step.part[part] = value;
    return step;
}

/* The low 16 bits of each key, in one vector. */
INLINE vec narrowed(struct step step, int size) {
    if (size == 2) return step.part[0];
    if (size == 4) return even_lanes(step.part[0], step.part[1], 2);
    return even_lanes(even_lanes(step.part[0], step.part[1], 4), even_lanes(step.part[2], step.part[3], 4), 2);
}

/* The reverse. A mask stays one if `is_signed`. */
INLINE struct step widened(vec narrow, int size, bool is_signed) {
    struct step step;
    FOR_EACH_PART (part, size)
        step.part[part] = load_widened((const char *)&narrow + part * VECTOR_BYTES * 2 / size, 2, size, is_signed);
    return step;
}

/* A strip's entries in an array that has one of `size` bytes for each group. */
INLINE struct step load_entries(const void *array, int64_t strip, int size, bool is_row) {
    struct step step;
    FOR_EACH_PART (part, size) {
        if (is_row) step.part[part] = broadcast((const char *)array + strip * size, size);
        else step.part[part] = load((const char *)array + strip * STRIP_LANES * size + part * VECTOR_BYTES);
    }
    return step;
}

INLINE void store_entries(void *array, int64_t strip, struct step step, int size, bool is_row) {
    if (is_row) store_first_lane((char *)array + strip * size, step.part[0], size);
    else
        FOR_EACH_PART (part, size)
            store((char *)array + strip * STRIP_LANES * size + part * VECTOR_BYTES, step.part[part]);
}

/* ---- Copying ---- */

/* It goes along the piece's rows, so that memory is read in long runs. The lanes past the last group get zeros. */
INLINE void copy_columns(struct family family, const struct piece *piece, const struct strips *strips) {
    enum { ROWS_AHEAD = 8 };
    const int size = family.size;
    const int lanes = VECTOR_BYTES / size;
    const int64_t part_bytes = lanes * family.stored_size;
    struct encoding encoding = encoding_of(family, strips->type);
    int64_t whole_strips = piece->width / STRIP_LANES;
    int64_t rest = piece->width % STRIP_LANES;
    int64_t strip_vectors = piece->depth * (size / 2);
    int64_t stride = piece->x.depth_stride;
    for (int64_t position = 0; position < piece->depth; position++) {
        const char *from = piece->x.data + position * stride;
        vec *to = (vec *)strips->keys + position * (size / 2);
        for (int64_t strip = 0; strip < whole_strips; strip++) {
            FOR_EACH_PART (part, size) {
                fetch_ahead(from, ROWS_AHEAD * stride);
                to[part] = load_keys(family, encoding, from);
                from += part_bytes;
            }
            to += strip_vectors;
        }
        if (rest == 0) continue;
        FOR_EACH_PART (part, size) {
            int64_t count = rest - part * lanes;
            to[part] = (vec){0};
            if (count <= 0) continue;
            vec keys = load_some_keys(family, encoding, from + part * part_bytes, count, piece->x.end);
            to[part] = keys & first_keys(count, size);
        }
    }
}

INLINE void copy_rows(struct family family, const struct piece *piece, const struct strips *strips) {
    const int size = family.size;
    const int lanes = VECTOR_BYTES / size;
    struct encoding encoding = encoding_of(family, strips->type);
    int64_t depth = piece->depth;
    int64_t padded = round_up(depth, STRIP_LANES);
    for (int64_t row = 0; row < piece->slabs; row++) {
        const char *from = piece->x.data + row * piece->x.slab_stride;
        vec *to = strip_at(strips, row, size);
        int64_t i = 0;
        for (; i + lanes <= depth; i += lanes) *to++ = load_keys(family, encoding, from + i * family.stored_size);
        for (; i < padded; i += lanes) {
            vec keys = {0};
            if (i < depth)
                keys = load_some_keys(family, encoding, from + i * family.stored_size, depth - i, piece->x.end);
            *to++ = keys | ~first_keys(depth - i, size);
        }
    }
}

/* ---- Surveying ---- */

/* Finds each group's lowest and highest key and counts its NaNs. Returns whether there is any. */
INLINE bool survey_strips(struct family family, const struct strips *strips, bool is_row) {
    const int size = family.size;
    int64_t steps = step_count(strips);
    /* Adding one takes a NaN's key, and the padding, from the top to the bottom, where they cannot be the highest. */
    bool skips_top = family.is_float || is_row;
    vec lift = all_lanes(skips_top ? 1 : 0, size);
    vec highest_number = all_lanes(UINT64_MAX - 1, size);
    uint16_t padding = is_row ? steps * STRIP_LANES - strips->depth : 0;
    vec any_nan = {0};
    for (int64_t strip = 0; strip < strip_count(strips); strip++) {
        const vec *keys = strip_at(strips, strip, size);
        struct step lowest;
        struct step highest = {0};
        struct step tops = {0};
        FOR_EACH_PART (part, size) lowest.part[part] = ~(vec){0};
        for (int64_t step = 0; step < steps; step++) {
            FOR_EACH_PART (part, size) {
                vec key = in_register(*keys++);
                lowest.part[part] = lower(lowest.part[part], key, size);
                highest.part[part] = higher(highest.part[part], plus(key, lift, size), size);
                if (skips_top) tops.part[part] = count_below(tops.part[part], highest_number, key, size);
            }
        }
        highest = merged(highest, size, is_row, MERGE_HIGHEST);
        FOR_EACH_PART (part, size) highest.part[part] = minus(highest.part[part], lift, size);
        vec at_top = minus(narrowed(merged(tops, size, is_row, MERGE_SUM), size), all_lanes(padding, 2), 2);
        if (family.is_float) {
            any_nan |= at_top;
            store_entries(strips->nans, strip, (struct step){{at_top}}, 2, is_row);
        } else if (is_row && any_bit(at_top)) {
            /* Among integers the top key is a number like any other. */
            highest.part[0] = ~(vec){0};
        }
        store_entries(strips->lowest, strip, merged(lowest, size, is_row, MERGE_LOWEST), size, is_row);
        store_entries(strips->highest, strip, highest, size, is_row);
    }
    return any_bit(any_nan);
}

/* ---- Sorting shallow columns ---- */

enum { MAX_COMPARATORS = 191 }; /* for MAX_SORTED_DEPTH */

/* Each comparator puts two positions in order. Together they sort any input. */
struct network {
    int count;
    uint8_t pairs[MAX_COMPARATORS][2];
};

/* Batcher's odd-even merge sort. Sorted runs of one length are merged into runs of twice that, by comparing positions
 * that are ever closer. Comparators that would reach past the depth are not needed. */
static void build_network(struct network *network, int depth) {
    network->count = 0;
    for (int run = 1; run < depth; run *= 2) {
        for (int distance = run; distance > 0; distance /= 2) {
            for (int first = 0; first + distance < depth; first++) {
                bool is_in_one_merge = (first ^ (first + distance)) < 2 * run;
                bool is_upper_half = (first & distance) != 0;
                if (!is_in_one_merge || is_upper_half != (distance < run)) continue;
                network->pairs[network->count][0] = first;
                network->pairs[network->count][1] = first + distance;
                network->count++;
            }
        }
    }
}

INLINE void sort_strips(int size, const struct strips *strips) {
    struct network network;
    build_network(&network, strips->depth);
    for (int64_t strip = 0; strip < strip_count(strips); strip++) {
        vec *keys = strip_at(strips, strip, size);
        for (int i = 0; i < network.count; i++) {
            vec *first = keys + network.pairs[i][0] * (size / 2);
            vec *second = keys + network.pairs[i][1] * (size / 2);
            FOR_EACH_PART (part, size) {
                vec a = first[part];
                vec b = second[part];
                first[part] = lower(a, b, size);
                second[part] = higher(a, b, size);
            }
        }
    }
}

INLINE void fill_strips(struct family family, const struct piece *piece, struct strips *strips) {
    bool has_nans = false;
    if (strips->are_rows) {
        copy_rows(family, piece, strips);
        has_nans = survey_strips(family, strips, true);
    } else {
        copy_columns(family, piece, strips);
        if (family.is_float || !strips->are_sorted) has_nans = survey_strips(family, strips, false);
        if (strips->are_sorted) sort_strips(family.size, strips);
    }
    if (!has_nans) strips->nans = NULL;
}

static void make_strips(struct worker *worker, const struct piece *piece, struct strips *strips) {
    int size = key_size(piece->x.type);
    bool are_rows = has_rows(piece);
    *strips = (struct strips){
        .type = piece->x.type,
        .are_rows = are_rows,
        .are_sorted = !are_rows && piece->depth <= MAX_SORTED_DEPTH,
        .groups = group_count(piece),
        .depth = piece->depth,
    };
    struct lanes entries = alloc_lanes(worker, 3, strips->groups, size);
    strips->lowest = entries.field[0];
    strips->highest = entries.field[1];
    strips->nans = entries.field[2];
    strips->keys = arena_alloc(worker, strip_count(strips) * step_count(strips) * STRIP_LANES * size);
    CALL_FOR_FAMILY(strips->type, fill_strips, piece, strips);
}
