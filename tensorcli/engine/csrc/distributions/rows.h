/* For the actions that take every group as rows, and whose tasks add to shared totals in any order. */
#pragma once

#include "reduce/block.h"

/* A task takes one group cell, and the depth cells of one split. */
struct row_tasks {
    int64_t depth_cells;
    int64_t splits;
    int64_t count;
};

struct row_task {
    struct group_cell groups;
    int64_t first_cell; /* of the depth */
    int64_t end_cell;
};

/* Cuts the block into pieces of at most `max_groups` dense rows, and those into tasks. A task gets at least `min_depth`
 * elements of each group if there are so many, and fewer than 2^31. */
struct row_tasks cut_into_rows(struct block *, int64_t max_groups, int64_t min_depth);
void locate_row_task(const struct block *, const struct row_tasks *, int64_t number, struct row_task *);
