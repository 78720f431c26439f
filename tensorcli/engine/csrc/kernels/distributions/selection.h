/* Finds the key of a given rank in each group of a strip, without moving any key and in a time that no order of the
 * input can make longer.
 *
 * Each lane has a range that is known to hold its answer. A round scales that range to 16 bits, which turns each key
 * into a digit, and finds the answer's digit a bit at a time, by counting the digits below a trial value. The keys with
 * that digit are the next range. Mostly they are so few that the answer is at one of its ends, after a single round. */
#pragma once

#include "strips.h"

enum { DIGIT_BITS = 16, DIGIT_SIGN = 0x8000 };

struct range {
    struct step low;
    struct step high;
};

/* A strip, and how far the search in it has come. */
struct strip {
    const vec *keys;
    int64_t steps;
    vec *digits; /* room for a vector for each step; they have DIGIT_SIGN flipped, to be compared as signed */
    vec ranks;
    struct range range;

    /* The present round. */
    int shift;     /* from a digit to a key */
    int open_bits; /* the low bits of the digit that have not been looked for */
    vec digit;
    /* Masks of the lanes whose answer is known to be the lowest, or the highest, of the keys with that digit. */
    vec is_first;
    vec is_last;
};

/* Keys outside the range get the lowest or a high digit, so they keep their order and every rank stays as it is. */
INLINE void make_digits(const struct strip *strip, struct step low, int shift, int size) {
    const vec *keys = strip->keys;
    vec *digits = strip->digits;
    vec largest = all_lanes(UINT16_MAX, size);
    for (int64_t step = 0, steps = strip->steps; step < steps; step++) {
        struct step wide = {0};
        FOR_EACH_PART (part, size) {
            vec above = minus(higher(*keys++, low.part[part], size), low.part[part], size);
            wide.part[part] = size == 2 ? above : lower(shifted_right(above, shift, size), largest, size);
        }
        digits[step] = narrowed(wide, size) ^ all_lanes(DIGIT_SIGN, 2);
    }
}

INLINE vec count_digits_below(const struct strip *strip, vec trial, bool is_row) {
    const i16v *digits = (const i16v *)strip->digits;
    const i16v *end = digits + strip->steps;
    i16v limit = (i16v)(trial ^ all_lanes(DIGIT_SIGN, 2));
    /* Four counts, so that none waits for its own last addition. GCC would keep an array of them in memory. */
    i16v first = {0};
    i16v second = {0};
    i16v third = {0};
    i16v fourth = {0};
    for (const i16v *last_four = end - strip->steps % 4; digits != last_four; digits += 4) {
        first = count_below_i16(first, digits[0], limit);
        second = count_below_i16(second, digits[1], limit);
        third = count_below_i16(third, digits[2], limit);
        fourth = count_below_i16(fourth, digits[3], limit);
    }
    vec total = plus(plus((vec)first, (vec)second, 2), plus((vec)third, (vec)fourth, 2), 2);
    i16v rest = {0};
    for (; digits != end; digits++) rest = count_below_i16(rest, *digits, limit);
    total = plus(total, (vec)rest, 2);
    return is_row ? all_lanes(merge_lanes(total, 2, MERGE_SUM), 2) : total;
}

/* The rest of the digit is not needed once every lane's answer is at one end. */
INLINE bool needs_another_bit(const struct strip *strip) {
    return strip->open_bits > 0 && any_bit(~(strip->is_first | strip->is_last));
}

INLINE void find_next_bit(struct strip *strip, bool is_row) {
    strip->open_bits--;
    vec trial = strip->digit | all_lanes(1 << strip->open_bits, 2);
    vec below = count_digits_below(strip, trial, is_row);
    strip->digit = choose(is_below(strip->ranks, below, 2), strip->digit, trial);
    /* A trial that has exactly these counts below it parts the answer from its neighbour. */
    strip->is_first |= is_equal(below, strip->ranks, 2);
    strip->is_last |= is_equal(below, plus(strip->ranks, all_lanes(1, 2), 2), 2);
}

/* Each bit waits for the one before, so several strips take turns. The digits are the same for any size of key. */
static NOINLINE void find_digits(struct strip *strips, int count, bool is_row, struct lookahead *lookahead) {
    for (bool goes_on = true; goes_on;) {
        goes_on = false;
        for (struct strip *strip = strips; strip < strips + count; strip++) {
            if (!needs_another_bit(strip)) continue;
            goes_on = true;
            look_ahead(lookahead);
            if (is_row) find_next_bit(strip, true);
            else find_next_bit(strip, false);
        }
    }
}

/* Moves both ends in to the nearest keys. A key beyond an end is far from it, because the difference wraps. */
INLINE struct range tightened(const struct strip *strip, struct range range, int size, bool is_row) {
    const vec *keys = strip->keys;
    struct step above = {0};
    struct step below = {0};
    FOR_EACH_PART (part, size) {
        above.part[part] = ~(vec){0};
        below.part[part] = ~(vec){0};
    }
    for (int64_t step = 0; step < strip->steps; step++) {
        FOR_EACH_PART (part, size) {
            vec key = in_register(*keys++);
            above.part[part] = lower(above.part[part], minus(key, range.low.part[part], size), size);
            below.part[part] = lower(below.part[part], minus(range.high.part[part], key, size), size);
        }
    }
    above = merged(above, size, is_row, MERGE_LOWEST);
    below = merged(below, size, is_row, MERGE_LOWEST);
    FOR_EACH_PART (part, size) {
        range.low.part[part] = plus(range.low.part[part], above.part[part], size);
        range.high.part[part] = minus(range.high.part[part], below.part[part], size);
    }
    return range;
}

/* How many bits the widest of the ranges needs. */
INLINE int bits_of(const struct range *range, int size) {
    vec spans = {0};
    FOR_EACH_PART (part, size) spans |= minus(range->high.part[part], range->low.part[part], size);
    uint64_t widest = merge_lanes(spans, size, MERGE_HIGHEST);
    return widest ? 64 - __builtin_clzll(widest) : 0;
}

/* Returns false if each lane's range is a single key, which is then its answer. */
INLINE bool start_round(struct strip *strip, int size) {
    int bits = bits_of(&strip->range, size);
    strip->shift = max_i64(bits - DIGIT_BITS, 0);
    strip->open_bits = bits - strip->shift;
    strip->digit = (vec){0};
    strip->is_first = is_equal(strip->ranks, (vec){0}, 2);
    strip->is_last = (vec){0};
    if (bits > 0) make_digits(strip, strip->range.low, strip->shift, size);
    return bits > 0;
}

/* Narrows the range to the keys that have the digit. */
INLINE void end_round(struct strip *strip, int size, bool is_row) {
    struct range range = strip->range;
    struct step digits = widened(strip->digit, size, false);
    int unknown_bits = strip->shift + strip->open_bits;
    vec digit_span = all_lanes(unknown_bits < 64 ? (1ull << unknown_bits) - 1 : UINT64_MAX, size);
    FOR_EACH_PART (part, size) {
        vec low = plus(range.low.part[part], shifted_left(digits.part[part], strip->shift, size), size);
        range.low.part[part] = low;
        range.high.part[part] = plus(low, lower(digit_span, minus(range.high.part[part], low, size), size), size);
    }
    if (unknown_bits > 0) range = tightened(strip, range, size, is_row);
    struct step is_first = widened(strip->is_first, size, true);
    struct step is_last = widened(strip->is_last, size, true);
    FOR_EACH_PART (part, size) {
        strip->range.high.part[part] = choose(is_first.part[part], range.low.part[part], range.high.part[part]);
        strip->range.low.part[part] = choose(is_last.part[part], strip->range.high.part[part], range.low.part[part]);
    }
}

/* Leaves the answers at both ends of the ranges. */
INLINE void search_strips(struct strip *strips, int count, int size, bool is_row, struct lookahead *lookahead) {
    while (true) {
        bool goes_on = false;
        for (int i = 0; i < count; i++) goes_on |= start_round(&strips[i], size);
        if (!goes_on) return;
        find_digits(strips, count, is_row, lookahead);
        for (int i = 0; i < count; i++) end_round(&strips[i], size, is_row);
    }
}

/* After a search, the keys of the next ranks: the answers again, or else the lowest keys above them. */
INLINE struct step following_keys(const struct strip *strip, int size, bool is_row) {
    struct step found = strip->range.low;
    vec ranks = strip->ranks;
    const vec *keys = strip->keys;
    struct step beyond = {0};
    struct step nearest = {0};
    struct step higher_ones = {0};
    FOR_EACH_PART (part, size) {
        beyond.part[part] = plus(found.part[part], all_lanes(1, size), size);
        nearest.part[part] = ~(vec){0};
    }
    for (int64_t step = 0; step < strip->steps; step++) {
        FOR_EACH_PART (part, size) {
            vec key = in_register(*keys++);
            nearest.part[part] = lower(nearest.part[part], minus(key, beyond.part[part], size), size);
            higher_ones.part[part] = count_below(higher_ones.part[part], found.part[part], key, size);
        }
    }
    nearest = merged(nearest, size, is_row, MERGE_LOWEST);
    vec keys_in_all = all_lanes(strip->steps * (is_row ? STRIP_LANES : 1), 2);
    vec through_found = minus(keys_in_all, narrowed(merged(higher_ones, size, is_row, MERGE_SUM), size), 2);
    struct step is_repeated = widened(is_below(plus(ranks, all_lanes(1, 2), 2), through_found, 2), size, true);
    FOR_EACH_PART (part, size) {
        vec next = plus(beyond.part[part], nearest.part[part], size);
        found.part[part] = choose(is_repeated.part[part], found.part[part], next);
    }
    return found;
}

/* In sorted columns a rank is a position. Those past the end take the last. */
INLINE struct step pick_sorted(const vec *keys, int64_t depth, vec ranks, int size) {
    struct step picked = {0};
    int64_t first = min_i64(((u16v)ranks)[0], depth - 1);
    FOR_EACH_PART (part, size) picked.part[part] = keys[first * (size / 2) + part];
    if (!any_bit(ranks ^ all_lanes(((u16v)ranks)[0], 2))) return picked;
    for (int64_t step = 0; step < depth; step++) {
        struct step is_here = widened(is_equal(ranks, all_lanes(step, 2), 2), size, true);
        FOR_EACH_PART (part, size)
            picked.part[part] = choose(is_here.part[part], keys[step * (size / 2) + part], picked.part[part]);
    }
    return picked;
}

INLINE void pick_from_strips(const struct strips *strips, const uint16_t *all_ranks, void *keys, void *next, int size) {
    for (int64_t number = 0; number < strip_count(strips); number++) {
        const vec *sorted = strip_at(strips, number, size);
        vec ranks = load_entries(all_ranks, number, 2, false).part[0];
        store_entries(keys, number, pick_sorted(sorted, strips->depth, ranks, size), size, false);
        if (!next) continue;
        store_entries(next, number, pick_sorted(sorted, strips->depth, plus(ranks, all_lanes(1, 2), 2), size), size,
                      false);
    }
}

INLINE void select_in_strips(struct worker *worker, const struct strips *strips, const uint16_t *all_ranks, void *keys,
                             void *next, struct lookahead *lookahead, int size, bool is_row) {
    enum { MOST_AT_ONCE = 8, DIGITS_BYTES = 16 * KIB };
    if (!is_row && strips->are_sorted) {
        pick_from_strips(strips, all_ranks, keys, next, size);
        return;
    }
    int64_t steps = step_count(strips);
    int at_once = clamp(DIGITS_BYTES / (steps * VECTOR_BYTES), 1, MOST_AT_ONCE);
    vec *digits = arena_alloc(worker, at_once * steps * VECTOR_BYTES);
    struct strip batch[MOST_AT_ONCE];
    for (int64_t first = 0; first < strip_count(strips); first += at_once) {
        int count = min_i64(at_once, strip_count(strips) - first);
        for (int i = 0; i < count; i++) {
            batch[i].keys = strip_at(strips, first + i, size);
            batch[i].steps = steps;
            batch[i].digits = digits + i * steps;
            batch[i].ranks = load_entries(all_ranks, first + i, 2, is_row).part[0];
            batch[i].range.low = load_entries(strips->lowest, first + i, size, is_row);
            batch[i].range.high = load_entries(strips->highest, first + i, size, is_row);
        }
        search_strips(batch, count, size, is_row, lookahead);
        for (int i = 0; i < count; i++) {
            store_entries(keys, first + i, batch[i].range.low, size, is_row);
            if (next) store_entries(next, first + i, following_keys(&batch[i], size, is_row), size, is_row);
        }
    }
}

static void select_keys(struct worker *worker, const struct strips *strips, const uint16_t *ranks, void *keys,
                        void *next, struct lookahead *lookahead) {
    int mark = arena_mark(worker);
    int size = key_size(strips->type);
    if (strips->are_rows) {
        if (size == 2) select_in_strips(worker, strips, ranks, keys, next, lookahead, 2, true);
        else if (size == 4) select_in_strips(worker, strips, ranks, keys, next, lookahead, 4, true);
        else select_in_strips(worker, strips, ranks, keys, next, lookahead, 8, true);
    } else {
        if (size == 2) select_in_strips(worker, strips, ranks, keys, next, lookahead, 2, false);
        else if (size == 4) select_in_strips(worker, strips, ranks, keys, next, lookahead, 4, false);
        else select_in_strips(worker, strips, ranks, keys, next, lookahead, 8, false);
    }
    arena_release(worker, mark);
}
