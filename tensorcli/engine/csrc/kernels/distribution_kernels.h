/* The kernels of percentiles and histograms. They are reached through `kernels->distributions`.
 *
 * Percentiles work on keys. A key is an unsigned integer that has the order of the element that it stands for, so that
 * one comparison serves every type. Any NaN has the highest key, with every bit set. */
#pragma once

#include "kernels.h"
#include "lookahead.h"

/* The size of a type's keys, and the type that is its own key at that size. */
INLINE int key_size(enum tc_type type) { return max_i64(SIZE_OF(type), sizeof(uint16_t)); }
INLINE enum tc_type key_type(enum tc_type type) {
    return key_size(type) == 2 ? TC_U16 : key_size(type) == 4 ? TC_U32 : TC_U64;
}

/* A strip's ranks and counts are 16-bit lanes, so its groups, padded to whole vectors, must be no deeper than this. */
enum { MAX_STRIP_DEPTH = UINT16_MAX - WIDEST_VECTOR };
/* Columns up to this depth are quicker to sort than to search. */
enum { MAX_SORTED_DEPTH = 32 };

INLINE bool has_rows(const struct piece *piece) {
    return piece->width == 1 && (piece->slabs > 1 || piece->x.depth_stride == SIZE_OF(piece->x.type));
}

/* The keys of a piece, in the arena. A strip is as many groups as a vector has 16-bit lanes, if the piece has columns,
 * and otherwise one row, which all the lanes share. The last three arrays have an entry for each group. */
struct strips {
    enum tc_type type; /* of the elements */
    bool are_rows;
    bool are_sorted; /* along the depth */
    int64_t groups;
    int64_t depth;
    char *keys;
    char *lowest;   /* key */
    char *highest;  /* key that is no NaN's */
    uint16_t *nans; /* how many; NULL if there is none in any group */
};

/* Adjacent elements. As in `struct operand`, anything up to `end` may be read. */
struct row {
    const char *data;
    const char *end;
    int64_t length;
    enum tc_type type;
};

/* One group of a piece that `has_rows`. */
INLINE struct row row_of(const struct piece *piece, int64_t slab) {
    const struct operand *x = &piece->x;
    return (struct row){
        .data = x->data + slab * x->slab_stride, .end = x->end, .length = piece->depth, .type = x->type};
}

/* How many of a row's elements lie where, beside a range of keys. */
struct census {
    int64_t below;
    int64_t within;
    int64_t nans;
};

/* Equal bins. A slot is a bin's number plus one: the first slot is for values below the bins and for NaN, and the last
 * for those above. */
struct binning {
    int64_t bins;
    const double *starts; /* the lowest value of each slot, and then a NaN */
    /* A slot is estimated in this type, TC_F32 or TC_F64, which must hold the values. */
    enum tc_type type;
    double low;
    double scale;
    double doubt; /* an estimate is right unless it is this close to a whole number */
};

/* Its whole part is the value's slot, but for rounding. It never falls as the value rises. Serves vectors too. */
#define ESTIMATED_SLOT(value, low, scale) (((value) - (low)) * (scale) + 1)

struct distribution_kernels {
    /* For a piece of one slab or of width 1, with a depth from 1 to MAX_STRIP_DEPTH. Can jump out of the task. */
    void (*make_strips)(struct worker *, const struct piece *, struct strips *, struct lookahead *);
    /* Gives each group's key of the given rank, which counts from 0 and is below the number of its elements that are
     * not NaN, or else 0. Unless `next` is NULL, it also gives the key of the following rank, where there is one.
     * `ranks` must be 0 for a strip's lanes past the last group, and for columns the outputs need slack. Can jump out
     * of the task. */
    void (*select_keys)(struct worker *, const struct strips *, const uint16_t *ranks, void *keys, void *next,
                        struct lookahead *);
    /* Copies the keys of a row's elements from `first` through `last` to `to`, which needs slack. For floats, `last`
     * must be below the key of NaN. */
    struct census (*gather_keys)(void *to, const struct row *, uint64_t first, uint64_t last);
    /* The elements that keys stand for. Both sides need slack. */
    void (*decode_keys)(void *to, const void *keys, int64_t count, enum tc_type);
    /* Moves each of `values` its fraction of the way to `next`. A fraction of 0 leaves it alone. All need slack. */
    void (*interpolate)(double *values, const double *next, const double *fractions, int64_t count);

    /* The slot of each value, which has the binning's type. It takes whole vectors on both sides. */
    void (*find_slots)(int32_t *slots, const void *values, int64_t count, const struct binning *);
};
