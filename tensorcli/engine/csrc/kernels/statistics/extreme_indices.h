/* The statistic behind argmax and argmin. One pass over a piece finds each group's extreme, and a second finds its
 * first position. The accumulator holds the extreme as a key: an int64 that is larger for a better extreme, whatever
 * the element type and the op, so that one `combine` serves them all. */
#pragma once

#include "measuring.h"

enum { NO_INDEX = -1 };

/* The 8-byte type that holds every value of `type`. */
INLINE enum tc_type widest_type(enum tc_type type) {
    if (IS_FLOAT(type)) return TC_F64;
    return type == TC_U64 ? TC_U64 : TC_I64;
}

/* A NaN gets the largest key, so it wins for both ops. */
static void make_keys(const struct statistic *statistic, void *keys, const void *extremes, int64_t count) {
    enum tc_type type = statistic->type;
    widen_lanes(keys, widest_type(type), statistic, statistic->fold, extremes, count);
    for (int64_t i = 0; i < count; i += F64_LANES) {
        f64v value = lanes_at(keys, i);
        vec key = (vec)value;
        vec negative = (vec)((i64v)key < 0);
        /* A float's bits are a sign and a magnitude. As two's complement they are in order, and both zeros are 0. */
        if (IS_FLOAT(type)) key = negate_where(negative, key & ~SIGN_BIT, sizeof(double));
        if (type == TC_U64) key ^= SIGN_BIT;
        if (statistic->fold == FOLD_MIN) key = ~key;
        if (IS_FLOAT(type)) key = choose((vec)(value != value), (vec){0} + INT64_MAX, key);
        set_lanes(keys, i, (f64v)key);
    }
}

/* The index that users see for the element at `position` along the piece's depth. */
static int64_t index_at(const struct indexing *indexing, int64_t position) {
    const struct axes *axes = indexing->axes;
    int64_t index = indexing->first;
    if (indexing->positions) position = indexing->positions[position];
    for (int i = axes->rank - 1; i > 0; i--) {
        index += position % axes->axis[i].length * axes->axis[i].stride[indexing->cursor];
        position /= axes->axis[i].length;
    }
    return axes->rank ? index + position * axes->axis[0].stride[indexing->cursor] : index;
}

/* Whether every group already has a better extreme, or an equal one before this piece, so that the second pass can be
 * left out. Compared as unsigned, NO_INDEX comes after every index. */
static bool cannot_win(const int64_t *keys, const struct indexing *indexing, int64_t count) {
    if (!indexing->so_far) return false;
    const int64_t *best = indexing->so_far->field[EXTREME_KEY];
    const uint64_t *indices = indexing->so_far->field[EXTREME_INDEX];
    for (int64_t i = 0; i < count; i++)
        if (keys[i] > best[i] || (keys[i] == best[i] && indices[i] > (uint64_t)indexing->first)) return false;
    return true;
}

/* An infinite position means that the group had no element to point at. */
static void positions_to_indices(int64_t *indices, const double *positions, const struct indexing *indexing,
                                 int64_t count) {
    if (indexing->axes->rank > 1 || indexing->positions) {
        for (int64_t i = 0; i < count; i++)
            indices[i] = positions[i] < INFINITY ? index_at(indexing, positions[i]) : NO_INDEX;
        return;
    }
    /* Along a single axis the indices are evenly spaced, which vectors can compute. */
    uint64_t first = indexing->first;
    uint64_t step = index_at(indexing, 1) - first;
    for (int64_t i = 0; i < count; i += F64_LANES) {
        f64v position = lanes_at(positions, i);
        vec index = first + ((vec)(position + INTEGER_SHIFT) & LOW_HALF_BITS) * step;
        set_lanes(indices, i, (f64v)(index | ~(vec)is_finite(position))); /* NO_INDEX has every bit set */
    }
}

static void measure_extreme_index(struct worker *worker, const struct statistic *statistic, const struct piece *piece,
                                  const struct indexing *indexing, const struct lanes *out) {
    int64_t count = group_count(piece);
    int64_t *indices = out->field[EXTREME_INDEX];
    void *pivots = run_fold(worker, statistic, statistic->fold, piece, NULL).field[0];
    make_keys(statistic, out->field[EXTREME_KEY], pivots, count);
    if (cannot_win(out->field[EXTREME_KEY], indexing, count)) {
        memset(indices, NO_INDEX, count * sizeof *indices);
        return;
    }
    /* FOLD_POSITION's lanes are at least 4 bytes wide. The field of indices is still free to hold the wider pivots. */
    if (!IS_FLOAT(statistic->type) && SIZE_OF(statistic->type) < 4) {
        widen_lanes(indices, TC_I32, statistic, statistic->fold, pivots, count);
        pivots = indices;
    }
    void *found = run_fold(worker, statistic, FOLD_POSITION, piece, pivots).field[0];
    double *positions = arena_alloc(worker, count * sizeof *positions);
    widen_lanes(positions, TC_F64, statistic, FOLD_POSITION, found, count);
    positions_to_indices(indices, positions, indexing, count);
}

/* The larger key wins, and of equal keys the smaller index. Indices compare as unsigned, so NO_INDEX loses a tie. */
static void combine_extreme_index(const struct statistic *statistic, const struct lanes *to, const struct lanes *first,
                                  const struct lanes *second, int64_t count) {
    (void)statistic;
    const struct lanes out = *to;
    const struct lanes a = *first;
    const struct lanes b = *second;
    for (int64_t i = 0; i < count; i += F64_LANES) {
        f64v key_a = lanes_at(a.field[EXTREME_KEY], i);
        f64v index_a = lanes_at(a.field[EXTREME_INDEX], i);
        f64v key_b = lanes_at(b.field[EXTREME_KEY], i);
        f64v index_b = lanes_at(b.field[EXTREME_INDEX], i);
        i64v b_is_better = (i64v)((i64v)key_b > (i64v)key_a);
        i64v b_wins_tie = (i64v)(((vec)key_b == (vec)key_a) & ((vec)index_b < (vec)index_a));
        i64v b_wins = b_is_better | b_wins_tie;
        set_lanes(out.field[EXTREME_KEY], i, choose_f64(b_wins, key_b, key_a));
        set_lanes(out.field[EXTREME_INDEX], i, choose_f64(b_wins, index_b, index_a));
    }
}
