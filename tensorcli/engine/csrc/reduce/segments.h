/* Divides a piece among labels. A segment is a stretch of the piece's depth that has one label. Long runs of equal
 * labels are segments as they lie; otherwise the piece is sorted by label first. All of these can jump out of the task.
 */
#pragma once

#include "block.h"

struct segment {
    int32_t label; /* counted from the first that the call takes */
    int32_t start;
    int32_t length;
};

struct segments {
    struct piece piece; /* the one that was given, or a sorted copy */
    const struct segment *list;
    int64_t count;
    const int32_t *places; /* NULL, or where sorting has put each position */
};

/* What a task keeps from piece to piece, so that a piece's cost does not grow with the number of labels. */
struct sorter {
    const struct tc_labels *labels;
    int32_t *counts; /* one for each label and one for those that are left out; all zero between pieces */
};

enum label_order { MAY_REPEAT_LABELS, ONE_SEGMENT_PER_LABEL };

struct sorter new_sorter(struct worker *, const struct block *);
/* Without labels, the whole piece is one segment of label 0. Within a label, the positions keep their order. */
struct segments find_segments(struct worker *, const struct sorter *, const struct placed_piece *, enum label_order);
/* For each position of the segments' piece, the one that it had before sorting. */
const int32_t *unsorted_positions(struct worker *, const struct segments *);
