/* Lays a piece's keys out as strips (see `struct strips`).
 *
 * A strip is a series of steps. A step has one key for each 16-bit lane of a vector, and so takes 1, 2 or 4 vectors,
 * its parts. In a strip of columns a step is one position along the depth. In a row it is the next so many elements,
 * and the last step is padded with the highest key, which changes no rank. */
#pragma once

#include "keys.h"
#include "sorting.h"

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
    struct step step = {0};
    FOR_EACH_PART (part, size)
        step.part[part] = load_widened((const char *)&narrow + part * VECTOR_BYTES * 2 / size, 2, size, is_signed);
    return step;
}

/* A strip's entries in an array that has one of `size` bytes for each group. */
INLINE struct step load_entries(const void *array, int64_t strip, int size, bool is_row) {
    struct step step = {0};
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

/* ---- Copying and surveying ---- */

/* What is known so far of the keys in one part of a strip. For floats, `highest` is one too high: that takes the key of
 * NaN from the top to the bottom, where it cannot be the highest. */
struct survey {
    vec lowest;
    vec highest;
    vec nans;
};

INLINE struct survey empty_survey(void) { return (struct survey){.lowest = ~(vec){0}}; }

INLINE struct survey with_keys(struct family family, struct survey survey, vec keys) {
    int size = family.size;
    vec one = all_lanes(1, size);
    vec lifted = family.is_float ? plus(keys, one, size) : keys;
    survey.lowest = lower(survey.lowest, keys, size);
    survey.highest = higher(survey.highest, lifted, size);
    if (family.is_float) survey.nans = count_below(survey.nans, lifted, one, size);
    return survey;
}

/* Writes the strip's entries from the surveys of its parts. Returns a vector that has a bit set if there is a NaN. */
INLINE vec end_survey(struct family family, const struct survey *surveys, const struct strips *strips, int64_t strip,
                      bool is_row) {
    int size = family.size;
    struct step lowest = {0};
    struct step highest = {0};
    struct step nans = {0};
    FOR_EACH_PART (part, size) {
        lowest.part[part] = surveys[part].lowest;
        highest.part[part] = surveys[part].highest;
        nans.part[part] = surveys[part].nans;
    }
    highest = merged(highest, size, is_row, MERGE_HIGHEST);
    FOR_EACH_PART (part, size) highest.part[part] = minus(highest.part[part], all_lanes(family.is_float, size), size);
    store_entries(strips->highest, strip, highest, size, is_row);
    store_entries(strips->lowest, strip, merged(lowest, size, is_row, MERGE_LOWEST), size, is_row);
    if (!family.is_float) return (vec){0};
    nans.part[0] = narrowed(merged(nans, size, is_row, MERGE_SUM), size);
    store_entries(strips->nans, strip, nans, 2, is_row);
    return nans.part[0];
}

/* Copies a strip's steps from `start` up to `end`, and adds them to its surveys. The lanes past the last group, which a
 * whole strip does not have, get zeros. */
INLINE void copy_steps(struct family family, const struct piece *piece, const struct strips *strips, int64_t strip,
                       int64_t start, int64_t end, struct survey *surveys, bool is_whole) {
    const int size = family.size;
    const int lanes = VECTOR_BYTES / size;
    struct encoding encoding = encoding_of(family, strips->type);
    int64_t stride = piece->x.depth_stride;
    int64_t groups = piece->width - strip * STRIP_LANES;
    const char *from = piece->x.data + start * stride + strip * STRIP_LANES * family.stored_size;
    vec *to = strip_at(strips, strip, size) + start * (size / 2);
    struct survey own[MAX_PARTS];
    FOR_EACH_PART (part, size) own[part] = start == 0 ? empty_survey() : surveys[part];
    for (int64_t position = start; position < end; position++) {
        FOR_EACH_PART (part, size) {
            int64_t count = groups - part * lanes;
            int64_t offset = part * lanes * family.stored_size;
            vec keys = {0};
            if (is_whole) keys = load_keys(family, encoding, from + offset);
            else if (count > 0)
                keys = load_some_keys(family, encoding, from + offset, count, piece->x.end) & first_keys(count, size);
            own[part] = with_keys(family, own[part], keys);
            to[part] = keys;
        }
        from += stride;
        to += size / 2;
    }
    FOR_EACH_PART (part, size) surveys[part] = own[part];
}

/* It takes a few positions of every strip before the next few, so that memory is read in a few long runs at a time.
 * Returns whether there is a NaN. */
INLINE bool copy_columns(struct family family, struct worker *worker, const struct piece *piece,
                         const struct strips *strips) {
    enum { POSITIONS_AT_ONCE = 16 };
    const int parts = family.size / 2;
    int64_t count = strip_count(strips);
    struct survey *surveys = arena_alloc(worker, count * parts * sizeof *surveys);
    vec any_nan = {0};
    for (int64_t start = 0; start < piece->depth; start += POSITIONS_AT_ONCE) {
        int64_t end = min_i64(start + POSITIONS_AT_ONCE, piece->depth);
        for (int64_t strip = 0; strip < count; strip++) {
            struct survey *own = surveys + strip * parts;
            bool is_whole = (strip + 1) * STRIP_LANES <= piece->width;
            if (is_whole) copy_steps(family, piece, strips, strip, start, end, own, true);
            else copy_steps(family, piece, strips, strip, start, end, own, false);
            if (end == piece->depth) any_nan |= end_survey(family, own, strips, strip, false);
        }
    }
    return any_bit(any_nan);
}

/* Returns whether there is a NaN. */
INLINE bool copy_rows(struct family family, const struct piece *piece, const struct strips *strips) {
    const int size = family.size;
    const int lanes = VECTOR_BYTES / size;
    struct encoding encoding = encoding_of(family, strips->type);
    int64_t depth = piece->depth;
    int64_t whole = depth / STRIP_LANES * STRIP_LANES;
    vec any_nan = {0};
    for (int64_t row = 0; row < piece->slabs; row++) {
        const char *from = piece->x.data + row * piece->x.slab_stride;
        vec *to = strip_at(strips, row, size);
        struct survey surveys[MAX_PARTS];
        FOR_EACH_PART (part, size) surveys[part] = empty_survey();
        for (int64_t first = 0; first < whole; first += STRIP_LANES) {
            FOR_EACH_PART (part, size) {
                to[part] = load_keys(family, encoding, from + (first + part * lanes) * family.stored_size);
                surveys[part] = with_keys(family, surveys[part], to[part]);
            }
            to += size / 2;
        }
        FOR_EACH_PART (part, size) {
            if (whole == depth) break;
            int64_t first = min_i64(whole + part * lanes, depth);
            vec keys = load_some_keys(family, encoding, from + first * family.stored_size, depth - first, piece->x.end);
            vec is_real = first_keys(depth - first, size);
            to[part] = keys | ~is_real;
            /* The padding takes no part in the survey. */
            struct survey padded = with_keys(family, surveys[part], keys);
            surveys[part].lowest = choose(is_real, padded.lowest, surveys[part].lowest);
            surveys[part].highest = choose(is_real, padded.highest, surveys[part].highest);
            surveys[part].nans = choose(is_real, padded.nans, surveys[part].nans);
        }
        any_nan |= end_survey(family, surveys, strips, row, true);
    }
    return any_bit(any_nan);
}

INLINE void fill_strips(struct family family, struct worker *worker, const struct piece *piece, struct strips *strips) {
    bool has_nans = strips->are_rows ? copy_rows(family, piece, strips) : copy_columns(family, worker, piece, strips);
    if (!has_nans) strips->nans = NULL;
}

static void make_strips(struct worker *worker, const struct piece *piece, struct strips *strips,
                        struct lookahead *lookahead) {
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
    CALL_FOR_FAMILY(strips->type, fill_strips, worker, piece, strips);
    if (strips->are_sorted) sort_columns((vec *)strips->keys, strip_count(strips), strips->depth, size, lookahead);
}
