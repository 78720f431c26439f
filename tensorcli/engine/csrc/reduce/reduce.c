/* Reduces one block, by cutting it into pieces (see block.h) and sharing those among tasks. Start reading at
 * `run_reduce`.
 *
 * A task takes some group cells. For each, it measures the piece of every depth cell, combines them, and writes the
 * groups. If that would make too few tasks, the depth cells are divided into splits too. Each split then writes a
 * packed accumulator of its own, a partial, and the partials are combined at the end. With labels, a piece adds to
 * many sets of groups, so each of its segments is combined straight into the partial; but see by_label.h.
 *
 * The cuts depend only on the block's shape and layout, and accumulators are combined in the order of the cuts. So the
 * results have the same bits for any number of threads. */
#include "reduce.h"

#include "accumulators.h"
#include "by_label.h"
#include "cutting.h"
#include "identical.h"
#include "segments.h"

enum {
    TASK_BYTES = 128 * KIB, /* the input that repays a task's fixed cost */
    WANTED_TASKS = 128,
    INPUT_PER_PARTIAL_BYTE = 128, /* a split must read this many bytes for each byte of the partial that it writes */
};

struct reduce_job {
    struct destination destination;
    const void *earlier; /* the packed accumulator to go on from, or NULL */
    const struct block *block;
    int64_t group_cells;
    int64_t depth_cells;
    int64_t cells_per_task; /* group cells */
    int64_t splits;
    char *partials; /* one packed accumulator for each split, if there are several or there are labels */
};

/* What a task works with. */
struct workspace {
    struct accumulator total;
    struct accumulator next;
    struct sorter sorter; /* only with labels */
};

static struct destination partial_of(const struct reduce_job *job, int64_t split) {
    struct destination to = job->destination;
    to.accumulator = job->partials + split * to.groups * to.reducer->bytes_per_group;
    return to;
}

static int64_t first_depth_cell(const struct reduce_job *job, int64_t split) {
    return job->depth_cells * split / job->splits;
}

/* ---- Without labels ---- */

/* `so_far` is NULL or the accumulator that `out` will be combined into. */
static void measure_cell(struct worker *worker, const struct reduce_job *job, const struct group_cell *groups,
                         int64_t depth_cell, const struct accumulator *so_far, const struct accumulator *out) {
    const struct reducer *reducer = job->destination.reducer;
    int mark = arena_mark(worker);
    struct placed_piece placed;
    make_piece(worker, job->block, groups, depth_cell, &placed);
    struct piece *piece = &placed.piece;
    piece->skip_nan = reducer->skip_nan;

    /* Where rows follow each other, the next piece most likely starts at the end of this one. */
    int size = SIZE_OF(piece->x.type);
    bool rows_follow_each_other = !job->block->is_staged && piece->x.depth_stride == piece->width * size;
    if (rows_follow_each_other && reducer->passes > 1) piece->next = groups->count * piece->depth * size;

    struct indexing indexing = indexing_of(&placed);
    indexing.so_far = so_far ? so_far->of : NULL;
    if (reducer->compares) measure_comparison(worker, reducer, piece, &indexing, out);
    else measure_piece(worker, reducer, piece, &indexing, out);
    arena_release(worker, mark);
}

/* Whether no further element can change a result: the ops are only `all` and `any`, and every group has met a false
 * element for `all` and a true one for `any`. Their lanes have every bit set for true and none for false. */
static bool is_decided(const struct reducer *reducer, const struct accumulator *accumulator, int64_t groups) {
    enum { TRUE_BYTE = 0xff, FALSE_BYTE = 0 };
    for (int place = 0; place < reducer->statistic_count; place++) {
        const struct statistic *statistic = &reducer->statistics[place];
        if (statistic->fold != FOLD_ALL && statistic->fold != FOLD_ANY) return false;
        int undecided = statistic->fold == FOLD_ALL ? TRUE_BYTE : FALSE_BYTE;
        if (memchr(accumulator->of[place].field[0], undecided, groups * statistic->lane_size)) return false;
    }
    return true;
}

/* Reduces one group cell over the depth cells of one split, and writes its groups. */
static void reduce_group_cell(struct worker *worker, const struct reduce_job *job, const struct group_cell *groups,
                              int64_t split, const struct workspace *space) {
    struct destination to = job->splits > 1 ? partial_of(job, split) : job->destination;
    const struct accumulator *total = &space->total;

    /* The total starts from the earlier blocks, which only one split may count, or else from the first piece. */
    int64_t first = first_depth_cell(job, split);
    int64_t end = first_depth_cell(job, split + 1);
    if (job->earlier && split == 0) {
        load_accumulator(&to, job->earlier, groups->first, groups->count, total);
    } else {
        measure_cell(worker, job, groups, first, NULL, total);
        first++;
    }
    for (int64_t depth_cell = first; depth_cell < end; depth_cell++) {
        if (is_decided(to.reducer, total, groups->count)) break;
        measure_cell(worker, job, groups, depth_cell, total, &space->next);
        combine_accumulators(to.reducer, total, total, &space->next, groups->count);
    }
    write_groups(worker, &to, total, groups->first, groups->count);
}

/* ---- With labels ---- */

/* Combines the piece's elements of each label into that label's groups in `to`, which is a packed accumulator. */
static void add_segments(struct worker *worker, const struct reduce_job *job, const struct group_cell *groups,
                         struct placed_piece *placed, const struct destination *to, const struct workspace *space) {
    const struct reducer *reducer = to->reducer;
    placed->piece.skip_nan = reducer->skip_nan;
    struct segments segments = find_segments(worker, &space->sorter, placed, MAY_REPEAT_LABELS);
    const int32_t *positions = reducer->needs_indices ? unsorted_positions(worker, &segments) : NULL;
    struct indexing indexing = indexing_of(placed);
    int64_t limit = depth_limit(reducer, placed->piece.width == 1 ? CHAINS_PER_ROW : CHAINS_PER_COLUMN);

    for (int64_t i = 0; i < segments.count; i++) {
        struct segment segment = segments.list[i];
        int64_t first_group = segment.label * job->block->groups + groups->first;
        int64_t end = segment.start + segment.length;
        load_accumulator(to, to->accumulator, first_group, groups->count, &space->total);
        for (int64_t start = segment.start; start < end; start += limit) {
            struct piece part = part_of_depth(&segments.piece, start, min_i64(limit, end - start));
            if (positions) indexing.positions = positions + start;
            measure_piece(worker, reducer, &part, &indexing, &space->next);
            combine_accumulators(reducer, &space->total, &space->total, &space->next, groups->count);
        }
        write_groups(worker, to, &space->total, first_group, groups->count);
    }
}

static void reduce_labelled_cell(struct worker *worker, const struct reduce_job *job, const struct group_cell *groups,
                                 int64_t split, const struct workspace *space) {
    struct destination to = partial_of(job, split);
    int mark = arena_mark(worker);
    for (int64_t cell = first_depth_cell(job, split); cell < first_depth_cell(job, split + 1); cell++) {
        struct placed_piece placed;
        make_piece(worker, job->block, groups, cell, &placed);
        add_segments(worker, job, groups, &placed, &to, space);
        arena_release(worker, mark);
    }
}

/* Gives every partial the statistics of no elements, but the first those of any earlier blocks. */
static int start_partials(const struct reduce_job *job, int threads) {
    int status = TC_OK;
    for (int64_t split = 0; split < job->splits && status == TC_OK; split++) {
        struct destination partial = partial_of(job, split);
        if (split > 0 || !job->earlier) status = write_empty_groups(&partial, threads);
        else if (partial.accumulator != job->earlier) status = combine_packed(&partial, &job->earlier, 1, threads);
    }
    return status;
}

/* ---- Tasks ---- */

static int64_t tasks_per_split(const struct reduce_job *job) { return ceil_div(job->group_cells, job->cells_per_task); }

static void reduce_task(const void *data, int64_t task, struct worker *worker) {
    const struct reduce_job *job = data;
    const struct block *block = job->block;
    int64_t split = task / tasks_per_split(job);
    int64_t first_cell = task % tasks_per_split(job) * job->cells_per_task;
    int64_t end_cell = min_i64(first_cell + job->cells_per_task, job->group_cells);
    struct workspace space;
    alloc_accumulator(worker, job->destination.reducer, cell_size(&block->kept), &space.total);
    alloc_accumulator(worker, job->destination.reducer, cell_size(&block->kept), &space.next);
    space.sorter = new_sorter(worker, block);
    for (int64_t cell = first_cell; cell < end_cell; cell++) {
        struct group_cell groups;
        locate_groups(block, cell, &groups);
        if (block->labels) reduce_labelled_cell(worker, job, &groups, split, &space);
        else reduce_group_cell(worker, job, &groups, split, &space);
    }
}

static int fill_partials(const struct reduce_job *job, int threads) {
    int status = job->block->labels ? start_partials(job, threads) : TC_OK;
    return status == TC_OK ? run_tasks(reduce_task, job, tasks_per_split(job) * job->splits, threads) : status;
}

/* Runs the tasks of a job that has partials, and combines those in order. */
static int reduce_by_partials(struct reduce_job *job, int threads) {
    const struct destination *to = &job->destination;
    if (job->splits == 1 && to->accumulator) {
        job->partials = to->accumulator;
        return fill_partials(job, threads);
    }
    job->partials = malloc(job->splits * to->groups * to->reducer->bytes_per_group);
    if (!job->partials) return TC_OUT_OF_MEMORY;
    const void *partials[WANTED_TASKS];
    for (int split = 0; split < job->splits; split++) partials[split] = partial_of(job, split).accumulator;
    int status = fill_partials(job, threads);
    if (status == TC_OK) status = combine_packed(to, partials, job->splits, threads);
    free(job->partials);
    return status;
}

/* Makes enough splits for about WANTED_TASKS tasks, as far as each repays its task and its partial. Where group cells
 * are small, it gives each task several. `size` is the bytes of one position in all the operands together. */
static void cut_tasks(struct reduce_job *job, int64_t size) {
    const struct block *block = job->block;
    job->group_cells = cell_count(&block->kept);
    job->depth_cells = cell_count(&block->reduced);
    int64_t accumulator_bytes = job->destination.reducer->bytes_per_group * label_count(block->labels);
    int64_t group_bytes = block->depth * size;
    int64_t cell_bytes = group_bytes * cell_size(&block->kept);
    int64_t worthwhile = min_i64(cell_bytes / TASK_BYTES, group_bytes / (accumulator_bytes * INPUT_PER_PARTIAL_BYTE));
    job->splits = clamp(min_i64(WANTED_TASKS / job->group_cells, worthwhile), 1, job->depth_cells);
    job->cells_per_task = max_i64(1, TASK_BYTES / (cell_bytes + accumulator_bytes * cell_size(&block->kept)));
}

/* ---- Actions ---- */

static struct destination destination_of(const struct tc_call *call, struct reducer *reducer, int64_t groups,
                                         void *accumulator) {
    reducer->has_labels = call->labels != NULL;
    return (struct destination){
        .reducer = reducer,
        .groups = groups,
        .labels = call->labels,
        .accumulator = accumulator,
        .results = results_of(call),
    };
}

int run_reduce(const struct tc_call *call, const void *earlier, void *accumulator, int threads) {
    if (percentile_count(call->reduction) == call->reduction->op_count) return TC_OK;
    struct reducer reducer;
    build_reducer(&reducer, call->reduction);
    struct block block;
    set_up_block(&block, call, &reducer);
    struct destination to = destination_of(call, &reducer, block.groups * label_count(call->labels), accumulator);
    if (block.depth == 0 && earlier) return combine_packed(&to, &earlier, 1, threads);
    /* If the ops need no statistic, their results follow from the size of a group and the data need not be read. */
    if (block.depth == 0 || to.groups == 0 || reducer.statistic_count == 0) return write_empty_groups(&to, threads);

    int operands = call->program ? call->program->output_count : call->input_count;
    int64_t size = SIZE_OF(call->reduction->type);
    if (operands > 1) size += reducer.has_weights ? (int64_t)sizeof(double) : size;
    cut_pieces(&block, &reducer, size);
    if (call->labels && suits_by_label(&block)) return reduce_by_label(&block, &to, earlier, threads);
    struct reduce_job job = {.destination = to, .earlier = earlier, .block = &block};
    cut_tasks(&job, size);
    if (job.splits > 1 || call->labels) return reduce_by_partials(&job, threads);
    return run_tasks(reduce_task, &job, tasks_per_split(&job), threads);
}

int run_combine(const struct tc_call *call, void *accumulator, int threads) {
    struct reducer reducer;
    build_reducer(&reducer, call->reduction);
    const void *accumulators[TC_MAX_ARRAYS];
    for (int i = 0; i < call->input_count; i++) accumulators[i] = call->arrays[i].data;
    struct destination to = destination_of(call, &reducer, call->groups, accumulator);
    return combine_packed(&to, accumulators, call->input_count, threads);
}
