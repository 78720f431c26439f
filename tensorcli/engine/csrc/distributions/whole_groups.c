/* The percentiles of a block that holds whole groups. Each piece has the whole depth, and each task some pieces. */
#include "distributions.h"

#include "arrays/copy.h"
#include "reduce/accumulators.h"
#include "reduce/segments.h"
#include "search.h"
#include "select.h"

struct select_job {
    const struct tc_call *call;
    const struct block *block;
    int64_t cells;
    int64_t cells_per_task;
};

/* ---- Tasks ---- */

/* Points at each op's results from that group on. */
static void locate_results(const struct tc_call *call, int64_t first_group, void *results[]) {
    for (int op = 0; op < call->reduction->op_count; op++) {
        results[op] = results_of(call)[op].data + first_group * SIZE_OF(call->reduction->result_types[op]);
    }
}

/* Plans to prefetch the largest array's part of a group cell, if there is such a cell. */
static struct lookahead plan_lookahead(const struct select_job *job, int64_t cell, int64_t turns) {
    if (cell == job->cells) return (struct lookahead){0};
    const struct block *block = job->block;
    struct group_cell groups;
    locate_groups(block, cell, &groups);
    struct axes *box = &groups.axes;
    for (int i = 0; i < block->reduced.axes.rank; i++) box->axis[box->rank++] = block->reduced.axes.axis[i];
    for (int i = 0; i < box->rank; i++) {
        box->axis[i] = (struct axis){.length = box->axis[i].length, .stride = {[X] = box->axis[i].stride[X]}};
    }
    return lookahead_over(box, X, address(block->array[X], groups.offset[X]), SIZE_OF(block->array[X]->type), turns);
}

static void select_task(const void *data, int64_t task, struct worker *worker) {
    const struct select_job *job = data;
    const struct block *block = job->block;
    struct sorter sorter = new_sorter(worker, block);
    int mark = arena_mark(worker);
    int64_t first = task * job->cells_per_task;
    for (int64_t cell = first; cell < min_i64(first + job->cells_per_task, job->cells); cell++) {
        struct group_cell groups;
        locate_groups(block, cell, &groups);
        struct placed_piece placed;
        make_piece(worker, block, &groups, 0, &placed);
        struct segments segments = find_segments(worker, &sorter, &placed, ONE_SEGMENT_PER_LABEL);
        struct piece typical = part_of_depth(&placed.piece, 0, ceil_div(block->depth, max_i64(segments.count, 1)));
        int64_t turns = selection_turns(&typical) * max_i64(segments.count, 1);
        struct lookahead lookahead = plan_lookahead(job, cell + 1, turns);
        for (int64_t i = 0; i < segments.count; i++) {
            struct segment segment = segments.list[i];
            struct piece part = part_of_depth(&segments.piece, segment.start, segment.length);
            void *results[TC_MAX_OPS];
            locate_results(job->call, segment.label * block->groups + groups.first, results);
            select_percentiles(worker, job->call->reduction, &part, results, &lookahead);
        }
        arena_release(worker, mark);
    }
}

/* Gives NaN to the groups of each label that has no elements. */
static int write_empty_labels(const struct tc_call *call, const struct block *block) {
    const struct tc_reduction *reduction = call->reduction;
    const double missing = NAN;
    for (int64_t label = 0; label < label_count(call->labels); label++) {
        if ((call->labels ? call->labels->sizes[label] : block->depth) > 0) continue;
        void *results[TC_MAX_OPS];
        locate_results(call, label * block->groups, results);
        for (int op = 0; op < reduction->op_count; op++) {
            if (!is_percentile(reduction, op)) continue;
            enum tc_type type = reduction->result_types[op];
            if (!convert(results[op], type, &missing, TC_F64, 1, ALLOW_OVERFLOW)) return TC_OVERFLOW + op;
            repeat_item(results[op], SIZE_OF(type), block->groups);
        }
    }
    return TC_OK;
}

/* ---- Cutting ---- */

static void cut_rows(struct block *block) {
    enum { ROWS_BYTES = 32 * KIB };
    int64_t rows = clamp(ROWS_BYTES / (block->depth * key_size(block->type[X])), 1, MAX_GROUPS);
    fill_cells(&block->kept, block->is_staged ? rows : 1);
    if (!block->is_staged) set_extent(&block->kept, 0, rows);
}

/* Stored columns are read a run from each position of the depth, and memory delivers long runs faster. */
static void cut_columns(struct block *block, bool is_stored_as_columns) {
    enum {
        CACHED_BYTES = 24 * KIB,
        WANTED_RUN_BYTES = 512,
        LARGEST_BYTES = 256 * KIB,
        WIDEST_STRIP = WIDEST_VECTOR / 2
    };
    int64_t size = key_size(block->type[X]);
    int64_t width = CACHED_BYTES / (block->depth * size);
    if (is_stored_as_columns) width = max_i64(width, min_i64(WANTED_RUN_BYTES, LARGEST_BYTES / block->depth) / size);
    width = clamp(width / WIDEST_STRIP * WIDEST_STRIP, WIDEST_STRIP, MAX_GROUPS);

    /* A piece in place is one slab. */
    if (block->kept.axes.rank > 1 && from_the_end(&block->kept.axes, 0).length < width) block->is_staged = true;
    fill_cells_unevenly(&block->kept, width);
}

/* Lanes run across the groups, unless those are few, or are stored as rows long enough to fill the lanes themselves. */
static void cut_whole_groups(struct block *block) {
    enum { FEWEST_COLUMNS = 8, SHORTEST_ROW = 384 };
    bool is_stored_as_rows = block->depth_is_fastest;
    int64_t usual_size = block->depth / label_count(block->labels);
    bool has_long_rows = is_stored_as_rows && usual_size >= SHORTEST_ROW;
    bool takes_rows = has_long_rows || block->groups < FEWEST_COLUMNS || block->depth > MAX_STRIP_DEPTH;
    block->is_staged = takes_rows != is_stored_as_rows || block->reduced.axes.rank > 1 || !is_readable_in_place(block);
    block->depth_is_fastest = takes_rows;
    fill_cells(&block->reduced, block->depth);
    if (takes_rows) cut_rows(block);
    else cut_columns(block, !is_stored_as_rows);
}

int run_select(const struct tc_call *call, int threads) {
    enum { TASK_ELEMENTS = 256 * KIB };
    if (percentile_count(call->reduction) == 0) return TC_OK;
    struct block block;
    set_up_block(&block, call, NULL);
    if (block.groups == 0) return TC_OK;
    int status = write_empty_labels(call, &block);
    if (status != TC_OK || block.depth == 0) return status;

    cut_whole_groups(&block);
    struct select_job job = {.call = call, .block = &block, .cells = cell_count(&block.kept)};
    job.cells_per_task = max_i64(1, TASK_ELEMENTS / (block.depth * cell_size(&block.kept)));
    return run_tasks(select_task, &job, ceil_div(job.cells, job.cells_per_task), threads);
}
