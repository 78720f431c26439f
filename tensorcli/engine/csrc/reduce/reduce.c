/* Reduces one block, by cutting it into pieces and sharing those among tasks. Start reading at `run_reduce`.
 *
 * The block's axes are sorted into two grids, one of the kept axes and one of the reduced axes. A cell of the first (a
 * group cell) picks some groups, a cell of the second (a depth cell) picks some elements of each group, and the two
 * together are one piece. Kernels read a piece in place if its layout and type allow, and from a staged copy if not.
 * A call's program does the staging itself: its outputs are the piece, and exist only in the cache.
 *
 * A task takes some group cells. For each, it measures the piece of every depth cell, combines them, and writes the
 * groups. If that would make too few tasks, the depth cells are divided into splits too. Each split then writes a
 * packed accumulator of its own, a partial, and the partials are combined at the end.
 *
 * The cuts depend only on the block's shape and layout, and accumulators are combined in the order of the cuts. So the
 * results have the same bits for any number of threads. */
#include "reduce.h"

#include "arrays/copy.h"
#include "kernels/kernels.h"
#include "program/evaluate.h"
#include "accumulators.h"

/* The cursors. */
enum {
    X,     /* the byte offset in the first input */
    Y,     /* the byte offset in the second input, if there is one */
    INDEX, /* the index that argmax reports; only reduced axes move it */
    GROUP, /* the number of the group; only kept axes move it */
};

enum {
    OPERANDS = 2,
    STAGED_BYTES = 32 * KIB,    /* the size of a piece that must stay in the first-level cache to be read again */
    STREAMED_BYTES = 256 * KIB, /* the size of any other piece */
    SMALL_PIECE = 1024,         /* fewer elements than this do not repay a piece's fixed cost */
    LONG_ROW = 32,              /* from this many elements on, a group is folded as a row even if it must be staged */
    TASK_BYTES = 128 * KIB,     /* the input that repays a task's fixed cost */
    WANTED_TASKS = 128,
    INPUT_PER_PARTIAL_BYTE = 128, /* a split must read this many bytes for each byte of the partial that it writes */
};

struct reduce_job {
    struct destination destination;
    const void *earlier;                    /* the packed accumulator to go on from, or NULL */
    const struct tc_array *array[OPERANDS]; /* by cursor; Y's may be NULL */
    const char *end[OPERANDS];              /* of each array's memory */
    /* NULL without a program. With one, X walks its leader and Y its numbering. */
    const struct evaluator *evaluator;
    int64_t origin[CURSORS]; /* where the walk over both grids starts */
    struct grid kept;
    struct grid reduced;
    bool depth_is_fastest; /* each group of a piece is a row, so pieces have a width of 1 */
    bool is_staged;        /* pieces are copied into the arena before they are measured */
    int64_t group_cells;
    int64_t depth_cells;
    int64_t cells_per_task; /* group cells */
    int64_t splits;
    char *partials; /* one packed accumulator for each split, if there are several */
};

/* ---- Making a piece ---- */

/* `cut_in_place` has made cells that extend along just one axis each for the slabs, the depth and the width. */
static struct operand operand_in_place(const struct reduce_job *job, int cursor, int64_t offset) {
    const struct tc_array *array = job->array[cursor];
    struct axis depth = from_the_end(&job->reduced.axes, 0);
    struct axis slabs = from_the_end(&job->kept.axes, job->depth_is_fastest ? 0 : 1);
    return (struct operand){
        .data = address(array, offset),
        .end = job->end[cursor],
        .slab_stride = slabs.stride[cursor],
        .depth_stride = depth.length > 1 ? depth.stride[cursor] : SIZE_OF(array->type),
        .type = array->type,
    };
}

/* Sets the piece's width, slabs and operands, for the group cell `kept`. */
static void read_in_place(const struct reduce_job *job, const struct axes *kept, const int64_t offset[CURSORS],
                          struct piece *piece) {
    int64_t groups = element_count(kept);
    piece->width = job->depth_is_fastest ? 1 : from_the_end(kept, 0).length;
    piece->slabs = groups / piece->width;
    piece->x = operand_in_place(job, X, offset[X]);
    if (job->array[Y]) piece->y = operand_in_place(job, Y, offset[Y]);

    /* Where rows follow each other, the next piece most likely starts at the end of this one. */
    int size = SIZE_OF(piece->x.type);
    bool rows_follow_each_other = piece->x.depth_stride == piece->width * size;
    if (rows_follow_each_other && job->destination.reducer->passes > 1) piece->next = groups * piece->depth * size;
}

static struct operand staged_operand(struct worker *worker, const struct reduce_job *job, int cursor, int64_t offset,
                                     const struct axes *order, const struct piece *piece) {
    const struct tc_array *array = job->array[cursor];
    enum tc_type type = operand_type(job->destination.reducer, array->type, cursor == Y);
    const char *data = densify(worker, array, offset, order, cursor, type);
    if (data != address(array, offset)) return scratch_operand(data, type, piece);

    /* The elements were dense already, but the array has no slack after them. */
    int64_t bytes = element_count(order) * SIZE_OF(type);
    char *copy = arena_alloc(worker, bytes);
    memcpy(copy, data, bytes);
    return scratch_operand(copy, type, piece);
}

static void evaluate_operands(struct worker *worker, const struct evaluator *evaluator, int64_t number,
                              const struct axes *order, struct piece *piece) {
    const struct tc_program *program = evaluator->program;
    struct outputs outputs = {.cursor = DENSE};
    for (int i = 0; i < program->output_count; i++) {
        outputs.data[i] = arena_alloc(worker, element_count(order) * SIZE_OF(program->output_types[i]));
    }
    evaluate_box(worker, evaluator, number, order, Y, &outputs);
    piece->x = scratch_operand(outputs.data[X], program->output_types[X], piece);
    if (outputs.data[Y]) piece->y = scratch_operand(outputs.data[Y], program->output_types[Y], piece);
}

static void push_axes(struct axes *axes, const struct axes *faster) {
    for (int i = 0; i < faster->rank; i++) push_axis(axes, faster->axis[i]);
}

/* Like `read_in_place`, but copies the elements, as either one row or one column for each group. */
static void stage_piece(struct worker *worker, const struct reduce_job *job, const struct axes *kept,
                        const struct axes *reduced, const int64_t offset[CURSORS], struct piece *piece) {
    struct axes order;
    order.rank = 0;
    if (job->depth_is_fastest) {
        push_axes(&order, kept);
        push_axes(&order, reduced);
        piece->slabs = element_count(kept);
        piece->width = 1;
    } else {
        push_axes(&order, reduced);
        push_axes(&order, kept);
        piece->slabs = 1;
        piece->width = element_count(kept);
    }
    if (job->evaluator) {
        evaluate_operands(worker, job->evaluator, offset[Y], &order, piece);
        return;
    }
    piece->x = staged_operand(worker, job, X, offset[X], &order, piece);
    if (job->array[Y]) piece->y = staged_operand(worker, job, Y, offset[Y], &order, piece);
}

/* ---- Tasks ---- */

/* Measures the piece of one depth cell and of the group cell `kept`, which lies at `kept_offset`. `so_far` is NULL or
 * the accumulator that `out` will be combined into. */
static void measure_cell(struct worker *worker, const struct reduce_job *job, const struct axes *kept,
                         const int64_t kept_offset[CURSORS], int64_t depth_cell, const struct accumulator *so_far,
                         const struct accumulator *out) {
    const struct reducer *reducer = job->destination.reducer;
    int mark = arena_mark(worker);
    int64_t offset[CURSORS];
    memcpy(offset, kept_offset, sizeof offset);
    struct axes reduced;
    locate_cell(&job->reduced, depth_cell, offset, &reduced);

    struct piece piece = {.depth = element_count(&reduced), .skip_nan = reducer->skip_nan};
    if (job->is_staged) {
        /* Of equal extremes the kernels find the first, so the depth must run in the order of the indices. */
        if (reducer->needs_indices) sort_axes(&reduced, INDEX);
        stage_piece(worker, job, kept, &reduced, offset, &piece);
    } else {
        read_in_place(job, kept, offset, &piece);
    }
    struct indexing indexing = {
        .first = offset[INDEX],
        .axes = &reduced,
        .cursor = INDEX,
        .so_far = so_far ? so_far->of : NULL,
    };
    measure_piece(worker, reducer, &piece, &indexing, out);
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

static char *partial_of(const struct reduce_job *job, int64_t split) {
    return job->partials + split * job->destination.groups * job->destination.reducer->bytes_per_group;
}

/* Reduces one group cell over the depth cells of one split, and writes its groups. `total` and `next` are working
 * space. */
static void reduce_group_cell(struct worker *worker, const struct reduce_job *job, int64_t group_cell, int64_t split,
                              const struct accumulator *total, const struct accumulator *next) {
    struct destination to = job->destination;
    if (job->splits > 1) to.accumulator = partial_of(job, split);
    int64_t offset[CURSORS];
    memcpy(offset, job->origin, sizeof offset);
    struct axes kept;
    locate_cell(&job->kept, group_cell, offset, &kept);
    int64_t groups = element_count(&kept);

    /* The total starts from the earlier blocks, which only one split may count, or else from the first piece. */
    int64_t first = job->depth_cells * split / job->splits;
    int64_t end = job->depth_cells * (split + 1) / job->splits;
    if (job->earlier && split == 0) {
        load_accumulator(&to, job->earlier, offset[GROUP], groups, total);
    } else {
        measure_cell(worker, job, &kept, offset, first, NULL, total);
        first++;
    }
    for (int64_t depth_cell = first; depth_cell < end; depth_cell++) {
        if (is_decided(to.reducer, total, groups)) break;
        measure_cell(worker, job, &kept, offset, depth_cell, total, next);
        combine_accumulators(to.reducer, total, total, next, groups);
    }
    write_groups(worker, &to, total, offset[GROUP], groups);
}

static int64_t tasks_per_split(const struct reduce_job *job) { return ceil_div(job->group_cells, job->cells_per_task); }

static void reduce_task(const void *data, int64_t task, struct worker *worker) {
    const struct reduce_job *job = data;
    int64_t split = task / tasks_per_split(job);
    int64_t first_cell = task % tasks_per_split(job) * job->cells_per_task;
    int64_t end_cell = min_i64(first_cell + job->cells_per_task, job->group_cells);
    struct accumulator total;
    struct accumulator next;
    alloc_accumulator(worker, job->destination.reducer, cell_size(&job->kept), &total);
    alloc_accumulator(worker, job->destination.reducer, cell_size(&job->kept), &next);
    for (int64_t cell = first_cell; cell < end_cell; cell++) reduce_group_cell(worker, job, cell, split, &total, &next);
}

/* Runs the tasks of a job that has several splits, and combines their partials in order. */
static int reduce_in_splits(struct reduce_job *job, int threads) {
    const struct destination *to = &job->destination;
    job->partials = malloc(job->splits * to->groups * to->reducer->bytes_per_group);
    if (!job->partials) return TC_OUT_OF_MEMORY;
    const void *partials[WANTED_TASKS];
    for (int split = 0; split < job->splits; split++) partials[split] = partial_of(job, split);
    int status = run_tasks(reduce_task, job, tasks_per_split(job) * job->splits, threads);
    if (status == TC_OK) status = combine_packed(to, partials, job->splits, threads);
    free(job->partials);
    return status;
}

/* ---- Cutting. `size` is the bytes that one position takes in all the operands together. ---- */

static bool is_reduced(const struct tc_call *call, int axis) { return ((call->reduced_axes >> axis) & 1) != 0; }

/* Makes the walk go along the axis from its other end. */
static void reverse_axis(struct reduce_job *job, struct axis *axis) {
    for (int cursor = X; cursor <= Y; cursor++) {
        job->origin[cursor] += (axis->length - 1) * axis->stride[cursor];
        axis->stride[cursor] = -axis->stride[cursor];
    }
}

/* Gives each of the block's axes to the grid of kept axes or to that of reduced axes. */
static void separate_axes(struct reduce_job *job, const struct tc_call *call) {
    const struct tc_array *x = job->array[X];
    const struct tc_array *y = job->array[Y];
    int64_t groups_per_step = job->destination.groups;
    job->kept.axes.rank = 0;
    job->reduced.axes.rank = 0;
    job->origin[INDEX] = call->first_index;
    job->depth_is_fastest = true;
    for (int i = 0; i < x->rank; i++) {
        struct axis axis = {.length = x->shape[i], .stride = {[X] = x->strides[i], [Y] = y ? y->strides[i] : 0}};
        if (axis.length > 1) job->depth_is_fastest = is_reduced(call, i);
        if (is_reduced(call, i)) {
            /* Only indices depend on the direction. Without them, go up through memory, as kernels can in place. */
            if (job->destination.reducer->needs_indices) axis.stride[INDEX] = call->index_steps[i];
            else if (axis.stride[X] < 0) reverse_axis(job, &axis);
            push_axis(&job->reduced.axes, axis);
        } else {
            groups_per_step /= axis.length;
            axis.stride[GROUP] = groups_per_step;
            push_axis(&job->kept.axes, axis);
        }
    }
}

/* The bytes from the array's lowest through its highest. */
static int64_t memory_span(const struct tc_array *array) {
    int64_t span = SIZE_OF(array->type);
    for (int i = 0; i < array->rank; i++) span += (array->shape[i] - 1) * llabs(array->strides[i]);
    return span;
}

/* Kernels need native elements of the operand's type, adjacent along the fastest axis, and room to load a vector. */
static bool is_readable_in_place(const struct reduce_job *job) {
    if (job->evaluator) return false;
    struct axis fastest = from_the_end(job->depth_is_fastest ? &job->reduced.axes : &job->kept.axes, 0);
    for (int cursor = X; cursor <= Y && job->array[cursor]; cursor++) {
        const struct tc_array *array = job->array[cursor];
        if (array->swapped || array->type != operand_type(job->destination.reducer, array->type, cursor == Y))
            return false;
        if (fastest.stride[cursor] != SIZE_OF(array->type) || memory_span(array) < WIDEST_VECTOR) return false;
    }
    return true;
}

/* Cuts the axis that is `from_end` places from the fastest, if there is one, into even parts of at most `limit`. */
static void set_extent(struct grid *grid, int from_end, int64_t limit) {
    int place = grid->axes.rank - 1 - from_end;
    if (place >= 0) grid->extent[place] = even_part(grid->axes.axis[place].length, limit);
}

/* MAX_GROUPS suits 8 bytes for each group. Smaller accumulators allow up to four times as many groups. */
static int64_t max_groups_in_place(const struct reducer *reducer) {
    enum { USUAL_BYTES = 8, FEWEST_BYTES = 2 };
    return MAX_GROUPS * USUAL_BYTES / clamp(reducer->bytes_per_group, FEWEST_BYTES, USUAL_BYTES);
}

/* The kernel for rows can fold several side by side, so a piece should have a multiple of that many. But a row
 * that fills a piece alone and is read twice stays alone, so that the second pass finds it in the cache. */
static void round_up_rows(struct reduce_job *job) {
    enum { ROWS_SIDE_BY_SIDE = 4 }; /* CHAINS in kernels/typed/rule.h */
    struct grid *kept = &job->kept;
    int last = kept->axes.rank - 1;
    if (last < 0) return;
    if (kept->extent[last] > 1 || job->destination.reducer->passes == 1) {
        kept->extent[last] = min_i64(round_up(kept->extent[last], ROWS_SIDE_BY_SIDE), kept->axes.axis[last].length);
    }
}

/* Chooses pieces to read in place: first their width, then their depth, then as many slabs as the budget leaves.
 * Returns false if they would be so small that staging is quicker. */
static bool cut_in_place(struct reduce_job *job, int64_t size) {
    enum { SINGLE_PASS_DEPTH = 64 }; /* so that combining costs little; with one pass a piece need not fit the cache */
    const struct reducer *reducer = job->destination.reducer;
    bool is_reread = reducer->passes > 1;
    int64_t max_groups = max_groups_in_place(reducer);
    int64_t full_width = job->depth_is_fastest ? 1 : from_the_end(&job->kept.axes, 0).length;
    int64_t width = full_width <= max_groups ? full_width : round_up(even_part(full_width, max_groups), WIDEST_VECTOR);

    /* A narrow piece is dense and is folded like one long row, whose chains its groups share. */
    int64_t depth_stride = from_the_end(&job->reduced.axes, 0).stride[X];
    bool is_narrow = width < CHAINS_PER_ROW && depth_stride == width * SIZE_OF(job->array[X]->type);
    int chains = is_narrow ? CHAINS_PER_ROW / width : CHAINS_PER_COLUMN;
    int64_t budget = (is_narrow && is_reread ? STAGED_BYTES : STREAMED_BYTES) / size;
    int64_t wanted_depth = max_i64(budget / width, is_reread ? 1 : SINGLE_PASS_DEPTH);

    fill_cells(&job->kept, 1);
    fill_cells(&job->reduced, 1);
    set_extent(&job->reduced, 0, min_i64(wanted_depth, depth_limit(reducer, chains)));
    if (!job->depth_is_fastest) job->kept.extent[job->kept.axes.rank - 1] = width;
    if (width == full_width) {
        int64_t slabs = min_i64(max_groups, budget / cell_size(&job->reduced)) / width;
        set_extent(&job->kept, job->depth_is_fastest ? 0 : 1, slabs);
    }
    if (job->depth_is_fastest) round_up_rows(job);

    return cell_size(&job->kept) * cell_size(&job->reduced) >= SMALL_PIECE ||
           cell_count(&job->kept) * cell_count(&job->reduced) == 1;
}

/* How many of a group's elements follow each other in x. Another operand may keep their axes from being joined. */
static int64_t stored_run_of(const struct reduce_job *job) {
    if (!job->depth_is_fastest) return 1;
    const struct axes *axes = &job->reduced.axes;
    int64_t run = from_the_end(axes, 0).length;
    int64_t stride = from_the_end(axes, 0).stride[X];
    for (int place = 1; place < axes->rank && from_the_end(axes, place).stride[X] == run * stride; place++) {
        run *= from_the_end(axes, place).length;
    }
    return run;
}

/* Chooses pieces to stage, and whether their groups become rows or columns. A piece takes long runs of the storage, so
 * that copying is quick, and also enough depth that combining costs little beside measuring. */
static void cut_staged(struct reduce_job *job, int64_t size) {
    enum { WANTED_DEPTH = 32, DEEP_COLUMNS_MULTIPLE = 4 };
    const struct reducer *reducer = job->destination.reducer;
    int64_t depth = element_count(&job->reduced.axes);
    int64_t stored_run = stored_run_of(job);
    int64_t budget = STAGED_BYTES / size;
    /* Deep columns need more room to have both that depth and long runs along the width. */
    if (!job->depth_is_fastest && depth >= WANTED_DEPTH) budget *= DEEP_COLUMNS_MULTIPLE;
    /* A program has a fixed cost for each run, so it gains more from long ones. */
    int64_t least_depth = max_i64(stored_run, min_i64(depth, job->evaluator ? WANTED_DEPTH / 2 : WANTED_DEPTH));
    fill_cells(&job->kept, min_i64(MAX_GROUPS, budget / least_depth));

    bool suits_rows = depth >= LONG_ROW || (stored_run == depth && !is_short_row(depth, reducer->reduction->type));
    if (!suits_rows) job->depth_is_fastest = false;
    int chains = job->depth_is_fastest ? CHAINS_PER_ROW : CHAINS_PER_COLUMN;
    fill_cells(&job->reduced, min_i64(budget / cell_size(&job->kept), depth_limit(reducer, chains)));
}

/* Sets the extents of both grids, and whether pieces are staged. */
static void cut_pieces(struct reduce_job *job, int64_t depth, int64_t size) {
    /* In place, each pass would transpose short rows anew. Staging them as columns does it once for all passes. */
    if (job->depth_is_fastest && job->destination.reducer->passes > 1 && depth < LONG_ROW) {
        job->depth_is_fastest = false;
    } else if (is_readable_in_place(job)) {
        bool is_quick = cut_in_place(job, size);
        if (is_quick) return;
    }
    job->is_staged = true;
    cut_staged(job, size);
}

/* Makes enough splits for about WANTED_TASKS tasks, as far as each repays its task and its partial. Where group cells
 * are small, it gives each task several. */
static void cut_tasks(struct reduce_job *job, int64_t size) {
    job->group_cells = cell_count(&job->kept);
    job->depth_cells = cell_count(&job->reduced);
    int64_t accumulator_bytes = job->destination.reducer->bytes_per_group;
    int64_t group_bytes = element_count(&job->reduced.axes) * size;
    int64_t cell_bytes = group_bytes * cell_size(&job->kept);
    int64_t worthwhile = min_i64(cell_bytes / TASK_BYTES, group_bytes / (accumulator_bytes * INPUT_PER_PARTIAL_BYTE));
    job->splits = clamp(min_i64(WANTED_TASKS / job->group_cells, worthwhile), 1, job->depth_cells);
    job->cells_per_task = max_i64(1, TASK_BYTES / (cell_bytes + accumulator_bytes * cell_size(&job->kept)));
}

/* ---- Actions ---- */

int run_reduce(const struct tc_call *call, const void *earlier, void *accumulator, int threads) {
    const struct tc_array *x = &call->arrays[X];
    const struct tc_array *y = call->input_count > Y ? &call->arrays[Y] : NULL;
    struct reducer reducer;
    build_reducer(&reducer, call->reduction);
    int64_t groups = 1;
    int64_t depth = 1;
    for (int i = 0; i < x->rank; i++) {
        if (is_reduced(call, i)) depth *= x->shape[i];
        else groups *= x->shape[i];
    }
    struct destination to = {
        .reducer = &reducer,
        .groups = groups,
        .accumulator = accumulator,
        .results = results_of(call),
    };
    if (depth == 0 && earlier) return combine_packed(&to, &earlier, 1, threads);
    /* If the ops need no statistic, their results follow from the size of a group and the data need not be read. */
    if (depth == 0 || groups == 0 || reducer.statistic_count == 0) return write_empty_groups(&to, threads);

    struct reduce_job job = {
        .destination = to,
        .earlier = earlier,
        .array = {[X] = x, [Y] = y},
        .end = {[X] = end_of(x), [Y] = y ? end_of(y) : NULL},
    };
    int operands = call->input_count;
    struct evaluator evaluator;
    if (call->program) {
        set_up_evaluator(&evaluator, call);
        job.evaluator = &evaluator;
        job.array[X] = evaluator.leader;
        job.array[Y] = &evaluator.numbering;
        operands = call->program->output_count;
    }
    int64_t size = SIZE_OF(call->reduction->type);
    if (operands > 1) size += reducer.has_weights ? (int64_t)sizeof(double) : size;
    separate_axes(&job, call);
    cut_pieces(&job, depth, size);
    cut_tasks(&job, size);
    if (job.splits > 1) return reduce_in_splits(&job, threads);
    return run_tasks(reduce_task, &job, tasks_per_split(&job), threads);
}

int run_combine(const struct tc_call *call, void *accumulator, int threads) {
    struct reducer reducer;
    build_reducer(&reducer, call->reduction);
    const void *accumulators[TC_MAX_ARRAYS];
    for (int i = 0; i < call->input_count; i++) accumulators[i] = call->arrays[i].data;
    struct destination to = {
        .reducer = &reducer,
        .groups = call->groups,
        .accumulator = accumulator,
        .results = results_of(call),
    };
    return combine_packed(&to, accumulators, call->input_count, threads);
}
