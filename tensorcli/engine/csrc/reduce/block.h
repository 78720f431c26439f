/* A block as pieces, for every action that makes something of groups of elements.
 *
 * The block's axes are sorted into two grids, one of the kept axes and one of the reduced axes. A cell of the first (a
 * group cell) picks some groups, a cell of the second (a depth cell) picks some elements of each group, and the two
 * together are one piece. Kernels read a piece in place if its layout and type allow, and from a staged copy if not.
 * A call's program does the staging itself: its outputs are the piece, and exist only in the cache.
 *
 * Each action chooses the grids' extents to suit its kernels. */
#pragma once

#include "program/evaluate.h"
#include "reducer.h"

/* The cursors. */
enum {
    X,             /* the byte offset in the first input */
    Y,             /* the byte offset in the second input, if there is one */
    INDEX,         /* the index that argmax reports; only reduced axes move it */
    GROUP,         /* on kept axes, the number of the group */
    LABEL = GROUP, /* on reduced axes, the byte offset in the labels */
};

struct block {
    const struct tc_array *array[2]; /* by cursor; Y's may be NULL */
    const char *end[2];              /* of each array's memory */
    enum tc_type type[2];            /* in which a piece holds each array */
    /* Zeroed without a program. With one, X walks its leader and Y its numbering. */
    struct evaluator evaluator;
    const struct tc_labels *labels; /* or NULL */
    bool needs_indices;
    int64_t groups; /* for one label */
    int64_t depth;
    int64_t origin[CURSORS]; /* where the walk over both grids starts */
    struct grid kept;
    struct grid reduced;
    /* Each group of a piece is a row, so pieces have a width of 1. It starts as the storage has it, and an action that
     * stages its pieces may change it. */
    bool depth_is_fastest;
    /* Pieces are copied into the arena. Otherwise `is_readable_in_place` must hold, and cells must extend along just
     * one axis each for the slabs, the depth and the width. */
    bool is_staged;
};

struct group_cell {
    struct axes axes;
    int64_t offset[CURSORS];
    int64_t first; /* its groups are consecutive */
    int64_t count;
};

/* A piece, and where it comes from. */
struct placed_piece {
    struct piece piece;
    struct axes reduced; /* the axes that make up its depth */
    int64_t offset[CURSORS];
};

/* Evenly spaced positions along a block's only reduced axis. */
struct stretch {
    int64_t start;
    int64_t length;
    int64_t step; /* 1 if the block `is_computed` */
};

/* It points into the placed piece. */
INLINE struct indexing indexing_of(const struct placed_piece *placed) {
    return (struct indexing){.first = placed->offset[INDEX], .axes = &placed->reduced, .cursor = INDEX};
}

INLINE bool is_computed(const struct block *block) { return block->evaluator.program != NULL; }
INLINE int64_t label_count(const struct tc_labels *labels) { return labels ? labels->count : 1; }

/* Sets all but the extents; for an empty block, only `groups` and `depth`. Without a reducer, pieces have the type of
 * the call's reduction and no indices. The block points into itself, and so must not be copied. */
void set_up_block(struct block *, const struct tc_call *, const struct reducer *);
/* Kernels need native elements of the piece's type, adjacent along the fastest axis, and room to load a vector. */
bool is_readable_in_place(const struct block *);
/* Cuts the axis that is `from_end` places from the fastest, if there is one, into even parts of at most `limit`. */
void set_extent(struct grid *, int from_end, int64_t limit);

/* Like `fill_cells`. But if the fastest axis is cut, its cells but the last are just `budget` long, so
 * that they can fill whole vectors. */
void fill_cells_unevenly(struct grid *, int64_t budget);

void locate_groups(const struct block *, int64_t number, struct group_cell *);
/* The piece skips no NaN until the caller says so. Can jump out of the task. */
void make_piece(struct worker *, const struct block *, const struct group_cell *, int64_t depth_cell,
                struct placed_piece *);
/* The same with a stretch in place of a depth cell. */
void make_piece_of_stretch(struct worker *, const struct block *, const struct group_cell *, struct stretch,
                           struct placed_piece *);
