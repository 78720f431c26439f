/* Extremes and where they first occur. */
#pragma once

#include "measuring.h"

static void make_keys(const struct statistic *statistic, void *keys, const void *extremes, int64_t count) {
    enum tc_type type = statistic->type;
    widen_lanes(keys,
                IS_FLOAT(type)   ? TC_F64
                : type == TC_U64 ? TC_U64
                                 : TC_I64,
                statistic, statistic->fold, extremes, count);
    for (int64_t i = 0; i < count; i += F64_LANES) {
        f64v value = lanes_at(keys, i);
        vec key = (vec)value, negative = (vec)((i64v)key < 0);
        /* Sign and magnitude to two's complement, which also makes the two zeros equal. */
        if (IS_FLOAT(type)) key = ((key & ~SIGN_BIT) ^ negative) - negative;
        if (type == TC_U64) key ^= SIGN_BIT;
        if (statistic->fold == FOLD_MIN) key = ~key;
        if (IS_FLOAT(type)) key = choose((vec)(value != value), (vec){0} + INT64_MAX, key);
        set_lanes(keys, i, (f64v)key);
    }
}

static int64_t index_at(const struct indexing *indexing, int64_t position) {
    const struct axes *axes = indexing->axes;
    int64_t index = indexing->first;
    for (int i = axes->rank - 1; i > 0; position /= axes->axis[i--].length)
        index += position % axes->axis[i].length * axes->axis[i].stride[indexing->cursor];
    return axes->rank ? index + position * axes->axis[0].stride[indexing->cursor] : index;
}

/* Whether no group can be won by this piece, wherever in it the extreme lies. */
static bool cannot_win(const int64_t *keys, const struct indexing *indexing, int64_t count) {
    if (!indexing->so_far) return false;
    const int64_t *best = indexing->so_far->field[EXTREME_KEY];
    const uint64_t *indices = indexing->so_far->field[EXTREME_INDEX];
    for (int64_t i = 0; i < count; i++)
        if (keys[i] > best[i] || (keys[i] == best[i] && indices[i] > (uint64_t)indexing->first)) return false;
    return true;
}

static void measure_extreme_index(struct worker *worker, const struct statistic *statistic, const struct piece *piece,
                                  const struct indexing *indexing, const struct lanes *out) {
    int64_t count = group_count(piece), *indices = out->field[EXTREME_INDEX];
    void *pivots = folded(worker, statistic, statistic->fold, piece, NULL).field[0];
    make_keys(statistic, out->field[EXTREME_KEY], pivots, count);
    if (cannot_win(out->field[EXTREME_KEY], indexing, count))
        return (void)memset(indices, 0xff, count * sizeof *indices);
    if (!IS_FLOAT(statistic->type) && SIZE_OF(statistic->type) < 4) {
        widen_lanes(indices, TC_I32, statistic, statistic->fold, pivots, count);
        pivots = indices;
    }
    void *found = folded(worker, statistic, FOLD_POSITION, piece, pivots).field[0];
    double *positions = arena_alloc(worker, count * sizeof *positions);
    widen_lanes(positions, TC_F64, statistic, FOLD_POSITION, found, count);
    if (indexing->axes->rank > 1) {
        for (int64_t i = 0; i < count; i++)
            indices[i] = positions[i] < INFINITY ? index_at(indexing, positions[i]) : -1;
        return;
    }
    uint64_t first = indexing->first, step = index_at(indexing, 1) - first;
    for (int64_t i = 0; i < count; i += F64_LANES) {
        f64v position = lanes_at(positions, i);
        set_lanes(indices, i,
                  (f64v)((first + ((vec)(position + INTEGER_SHIFT) & 0xffffffff) * step) | ~(vec)is_finite(position)));
    }
}

/* Compared as unsigned, the index -1 loses every tie. */
static void combine_extreme_index(const struct statistic *statistic, const struct lanes *to, const struct lanes *first,
                                  const struct lanes *second, int64_t count) {
    (void)statistic;
    const struct lanes out = *to, a = *first, b = *second;
    for (int64_t i = 0; i < count; i += F64_LANES) {
        f64v key_a = lanes_at(a.field[EXTREME_KEY], i), index_a = lanes_at(a.field[EXTREME_INDEX], i);
        f64v key_b = lanes_at(b.field[EXTREME_KEY], i), index_b = lanes_at(b.field[EXTREME_INDEX], i);
        i64v b_wins =
            (i64v)((i64v)key_b > (i64v)key_a) | (i64v)(((vec)key_b == (vec)key_a) & ((vec)index_b < (vec)index_a));
        set_lanes(out.field[EXTREME_KEY], i, choose_f64(b_wins, key_b, key_a));
        set_lanes(out.field[EXTREME_INDEX], i, choose_f64(b_wins, index_b, index_a));
    }
}
