/* Finds the key of a given rank in each group of a strip, without moving any key and in a time that no order of the
 * input can make longer.
 *
 * Each lane has a range that is known to hold its answer. A round scales that range to 16 bits, which turns each key
 * into a digit, and finds the answer's digit a bit at a time, by counting the digits below a trial value. The keys with
 * that digit are the next range. Mostly they are so few that the answer is at one of its ends, after a single round. */
#pragma once

#include "strips.h"

enum { DIGIT_BITS = 16, DIGIT_SIGN = 0x8000 };

struct strip {
    const vec *keys;
    int64_t steps;
    vec *digits; /* room for a vector for each step; they have DIGIT_SIGN flipped, to be compared as signed */
    struct lookahead *lookahead;
};

struct range {
    struct step low;
    struct step high;
};

/* Keys outside the range get the lowest or a high digit, so they keep their order and every rank stays as it is. */
INLINE void make_digits(const struct strip *strip, struct step low, int shift, int size) {
    const vec *keys = strip->keys;
    vec *digits = strip->digits;
    vec largest = all_lanes(UINT16_MAX, size);
    for (int64_t step = 0, steps = strip->steps; step < steps; step++) {
        struct step wide;
        FOR_EACH_PART (part, size) {
            vec above = minus(higher(*keys++, low.part[part], size), low.part[part], size);
            wide.part[part] = size == 2 ? above : lower(shifted_right(above, shift, size), largest, size);
        }
        digits[step] = narrowed(wide, size) ^ all_lanes(DIGIT_SIGN, 2);
    }
}

INLINE vec count_digits_below(const struct strip *strip, vec trial, bool is_row) {
    enum { CHAINS = 8 };
    const vec *digits = strip->digits;
    const vec *end = digits + strip->steps;
    vec limit = trial ^ all_lanes(DIGIT_SIGN, 2);
    vec counts[CHAINS] = {0};
    for (; end - digits >= CHAINS; digits += CHAINS) {
        UNROLLED_FOR (int i = 0; i < CHAINS; i++) counts[i] = count_below_i16(counts[i], digits[i], limit);
    }
    vec total = {0};
    for (; digits < end; digits++) total = count_below_i16(total, *digits, limit);
    UNROLLED_FOR (int width = CHAINS / 2; width > 0; width /= 2) {
        UNROLLED_FOR (int i = 0; i < width; i++) counts[i] = plus(counts[i], counts[i + width], 2);
    }
    total = plus(total, counts[0], 2);
    return is_row ? all_lanes(merge_lanes(total, 2, MERGE_SUM), 2) : total;
}

struct found_digit {
    vec digit;
    int open_bits; /* how many of its low bits were not looked for, since every lane has one of the masks set */
    vec is_first;  /* masks of the lanes whose rank is known to be the first, or the last, of those with that digit */
    vec is_last;
};

static NOINLINE struct found_digit find_digit(const struct strip *strip, vec ranks, int bits, bool is_row) {
    struct found_digit found = {.is_first = is_equal(ranks, (vec){0}, 2)};
    vec following_ranks = plus(ranks, all_lanes(1, 2), 2);
    found.open_bits = bits;
    while (found.open_bits > 0 && any_bit(~(found.is_first | found.is_last))) {
        found.open_bits--;
        look_ahead(strip->lookahead);
        vec trial = found.digit | all_lanes(1 << found.open_bits, 2);
        vec below = is_row ? count_digits_below(strip, trial, true) : count_digits_below(strip, trial, false);
        vec is_too_high = is_below(ranks, below, 2);
        found.digit = choose(is_too_high, found.digit, trial);
        /* A trial that has exactly these counts below it parts the answer from its neighbour. */
        found.is_first |= is_equal(below, ranks, 2);
        found.is_last |= is_equal(below, following_ranks, 2);
    }
    return found;
}

/* Moves both ends in to the nearest keys. A key beyond an end is far from it, because the difference wraps. */
INLINE struct range tightened(const struct strip *strip, struct range range, int size, bool is_row) {
    const vec *keys = strip->keys;
    struct step above;
    struct step below;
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

INLINE struct step search_strip(const struct strip *strip, struct range range, vec ranks, int size, bool is_row) {
    for (int bits = bits_of(&range, size); bits > 0; bits = bits_of(&range, size)) {
        int shift = max_i64(bits - DIGIT_BITS, 0);
        make_digits(strip, range.low, shift, size);
        struct found_digit found = find_digit(strip, ranks, bits - shift, is_row);
        struct step digits = widened(found.digit, size, false);
        vec digit_span =
            all_lanes(shift + found.open_bits < 64 ? (1ull << (shift + found.open_bits)) - 1 : UINT64_MAX, size);
        FOR_EACH_PART (part, size) {
            vec low = plus(range.low.part[part], shifted_left(digits.part[part], shift, size), size);
            range.low.part[part] = low;
            range.high.part[part] = plus(low, lower(digit_span, minus(range.high.part[part], low, size), size), size);
        }
        if (shift + found.open_bits == 0) break;

        range = tightened(strip, range, size, is_row);
        struct step is_first = widened(found.is_first, size, true);
        struct step is_last = widened(found.is_last, size, true);
        FOR_EACH_PART (part, size) {
            range.high.part[part] = choose(is_first.part[part], range.low.part[part], range.high.part[part]);
            range.low.part[part] = choose(is_last.part[part], range.high.part[part], range.low.part[part]);
        }
    }
    return range.low;
}

/* The keys of the ranks after `ranks`, whose own keys are `found`: the same again, or else the lowest above them. */
INLINE struct step following_keys(const struct strip *strip, struct step found, vec ranks, int size, bool is_row) {
    const vec *keys = strip->keys;
    struct step beyond;
    struct step nearest;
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
INLINE struct step pick_sorted(const struct strip *strip, vec ranks, int size) {
    struct step picked;
    int64_t first = min_i64(((u16v)ranks)[0], strip->steps - 1);
    FOR_EACH_PART (part, size) picked.part[part] = strip->keys[first * (size / 2) + part];
    if (!any_bit(ranks ^ all_lanes(((u16v)ranks)[0], 2))) return picked;
    for (int64_t step = 0; step < strip->steps; step++) {
        struct step is_here = widened(is_equal(ranks, all_lanes(step, 2), 2), size, true);
        FOR_EACH_PART (part, size)
            picked.part[part] = choose(is_here.part[part], strip->keys[step * (size / 2) + part], picked.part[part]);
    }
    return picked;
}

INLINE void select_in_strips(const struct strips *strips, struct strip strip, const uint16_t *all_ranks, void *keys,
                             void *next, int size, bool is_row) {
    for (int64_t number = 0; number < strip_count(strips); number++) {
        strip.keys = strip_at(strips, number, size);
        vec ranks = load_entries(all_ranks, number, 2, is_row).part[0];
        if (!is_row && strips->are_sorted) {
            look_ahead(strip.lookahead);
            store_entries(keys, number, pick_sorted(&strip, ranks, size), size, is_row);
            if (next)
                store_entries(next, number, pick_sorted(&strip, plus(ranks, all_lanes(1, 2), 2), size), size, is_row);
            continue;
        }
        struct range range = {
            .low = load_entries(strips->lowest, number, size, is_row),
            .high = load_entries(strips->highest, number, size, is_row),
        };
        struct step found = search_strip(&strip, range, ranks, size, is_row);
        store_entries(keys, number, found, size, is_row);
        if (next) store_entries(next, number, following_keys(&strip, found, ranks, size, is_row), size, is_row);
    }
}

static void select_keys(struct worker *worker, const struct strips *strips, const uint16_t *ranks, void *keys,
                        void *next, struct lookahead *lookahead) {
    int mark = arena_mark(worker);
    struct strip strip = {
        .steps = step_count(strips),
        .digits = arena_alloc(worker, step_count(strips) * VECTOR_BYTES),
        .lookahead = lookahead,
    };
    int size = key_size(strips->type);
    if (strips->are_rows) {
        if (size == 2) select_in_strips(strips, strip, ranks, keys, next, 2, true);
        else if (size == 4) select_in_strips(strips, strip, ranks, keys, next, 4, true);
        else select_in_strips(strips, strip, ranks, keys, next, 8, true);
    } else {
        if (size == 2) select_in_strips(strips, strip, ranks, keys, next, 2, false);
        else if (size == 4) select_in_strips(strips, strip, ranks, keys, next, 4, false);
        else select_in_strips(strips, strip, ranks, keys, next, 8, false);
    }
    arena_release(worker, mark);
}
