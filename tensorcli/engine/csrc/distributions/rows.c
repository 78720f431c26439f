/* Cuts a block into pieces of rows, which are read in place if the groups are stored so. */
#include "rows.h"

enum {
    IN_PLACE_BYTES = 512 * KIB,
    STAGED_BYTES = 128 * KIB,
    SHORTEST_RUN = 1024,       /* elements; rows that lie in shorter runs are quicker to copy together */
    COLUMN_RUN_BYTES = 256,    /* how much to read at one place of groups that are stored as columns */
    ROWS_SHARING_LABELS = 8,   /* so that sorting the labels costs little beside the rows */
    TASK_ELEMENTS = 256 * KIB, /* these repay a task's fixed cost */
    WANTED_TASKS = 128,
};

static void cut_pieces_of_rows(struct block *block, int64_t max_groups) {
    int64_t size = SIZE_OF(block->type[X]);
    struct axis run = from_the_end(&block->reduced.axes, 0);
    bool has_long_runs = run.length >= min_i64(SHORTEST_RUN, block->depth);
    bool is_stored_as_rows = block->depth_is_fastest;
    block->is_staged = !is_stored_as_rows || !has_long_runs || !is_readable_in_place(block);
    block->depth_is_fastest = true;

    int64_t budget = (block->is_staged ? STAGED_BYTES : IN_PLACE_BYTES) / size;
    int64_t fewest_rows = !is_stored_as_rows ? COLUMN_RUN_BYTES / size : run.stride[LABEL] ? ROWS_SHARING_LABELS : 1;
    int64_t rows = clamp(max_i64(budget / block->depth, fewest_rows), 1, max_groups);
    if (block->is_staged) {
        fill_cells(&block->kept, rows);
        fill_cells(&block->reduced, budget / cell_size(&block->kept));
        return;
    }
    fill_cells(&block->kept, 1);
    fill_cells(&block->reduced, 1);
    set_extent(&block->kept, 0, rows);
    set_extent(&block->reduced, 0, budget / cell_size(&block->kept));
}

struct row_tasks cut_into_rows(struct block *block, int64_t max_groups, int64_t min_depth) {
    cut_pieces_of_rows(block, max_groups);
    int64_t group_cells = cell_count(&block->kept);
    struct row_tasks tasks = {.depth_cells = cell_count(&block->reduced)};
    int64_t worthwhile = block->depth / max_i64(min_depth, ceil_div(TASK_ELEMENTS, cell_size(&block->kept)));
    int64_t fewest = ceil_div(block->depth, INT32_MAX / 2);
    tasks.splits = min_i64(max_i64(min_i64(WANTED_TASKS / group_cells, worthwhile), fewest), tasks.depth_cells);
    tasks.count = group_cells * tasks.splits;
    return tasks;
}

void locate_row_task(const struct block *block, const struct row_tasks *tasks, int64_t number, struct row_task *task) {
    int64_t split = number % tasks->splits;
    locate_groups(block, number / tasks->splits, &task->groups);
    task->first_cell = tasks->depth_cells * split / tasks->splits;
    task->end_cell = tasks->depth_cells * (split + 1) / tasks->splits;
}
