/* Cuts a block into pieces and tasks. The cuts depend on the block's shape and layout alone, and accumulators combine
 * in the order of the cuts, so the bits do not depend on the number of threads. */
#include "reduce.h"

#include "arrays/copy.h"
#include "kernels/kernels.h"
#include "accumulators.h"

enum { X, Y, INDEX }; /* cursors */

enum {
    STAGED_BYTES = 32 * KIB,    /* a piece that is copied, or is dense and read more than once */
    STREAMED_BYTES = 256 * KIB, /* a piece that is read once, or whose rows lie far apart */
    SMALL_PIECE = 1024,         /* elements: fewer do not pay for a piece's fixed cost */
    LONG_ROW = 32,              /* elements */
    TASK_BYTES = 128 * KIB,
    WANTED_TASKS = 128,
    INPUT_PER_PARTIAL_BYTE = 128,
};

struct reduce_job {
    struct destination destination;
    const struct tc_array *array[2];
    const char *end[2];
    int64_t origin[CURSORS];
    struct grid kept, reduced;
    bool depth_is_fastest, is_staged;
    const void *earlier;
    /* A task is a run of group cells, or one of `splits` runs of one group cell's depth cells. */
    int64_t group_cells, depth_cells, cells_per_task, splits;
    char *partials;
};

/* ---- Pieces ---- */

/* A piece read in place has one axis each for its slabs, depth and width. */
static struct operand operand_in_place(const struct reduce_job *job, int cursor, int64_t offset) {
    int size = SIZE_OF(job->array[cursor]->type);
    struct axis depth = from_the_end(&job->reduced.axes, 0);
    return (struct operand){address(job->array[cursor], offset), job->end[cursor],
                            from_the_end(&job->kept.axes, !job->depth_is_fastest).stride[cursor],
                            depth.length > 1 ? depth.stride[cursor] : size, job->array[cursor]->type};
}

static struct operand staged_operand(struct worker *worker, const struct reduce_job *job, int cursor, int64_t offset,
                                     const struct axes *order, const struct piece *piece) {
    enum tc_type type = operand_type(job->destination.reducer, job->array[cursor]->type);
    int64_t bytes = element_count(order) * SIZE_OF(type);
    const char *data = densify(worker, job->array[cursor], offset, order, cursor, type);
    if (data == address(job->array[cursor], offset)) data = memcpy(arena_alloc(worker, bytes), data, bytes);
    return scratch_operand(data, type, piece);
}

static void measure_cell(struct worker *worker, const struct reduce_job *job, const struct axes *kept,
                         const int64_t kept_offset[CURSORS], int64_t depth_cell, const struct accumulator *so_far,
                         const struct accumulator *out) {
    const struct reducer *reducer = job->destination.reducer;
    int before = arena_mark(worker);
    int64_t offset[CURSORS], groups = element_count(kept);
    memcpy(offset, kept_offset, sizeof offset);
    struct axes reduced, order;
    locate_cell(&job->reduced, depth_cell, offset, &reduced);

    struct piece piece = {.depth = element_count(&reduced), .skip_nan = reducer->skip_nan};
    piece.width = job->depth_is_fastest ? 1 : job->is_staged ? groups : from_the_end(kept, 0).length;
    piece.slabs = groups / piece.width;
    if (job->is_staged) {
        if (reducer->needs_indices) sort_axes(&reduced, INDEX);
        const struct axes *parts[] = {job->depth_is_fastest ? kept : &reduced, job->depth_is_fastest ? &reduced : kept};
        order.rank = 0;
        for (int part = 0; part < 2; part++)
            for (int i = 0; i < parts[part]->rank; i++) push_axis(&order, parts[part]->axis[i]);
    }
    for (int cursor = X; cursor <= Y && job->array[cursor]; cursor++)
        *(cursor == X ? &piece.x : &piece.y) = job->is_staged
                                                   ? staged_operand(worker, job, cursor, offset[cursor], &order, &piece)
                                                   : operand_in_place(job, cursor, offset[cursor]);
    bool is_contiguous = !job->is_staged && piece.x.depth_stride == piece.width * SIZE_OF(piece.x.type);
    if (is_contiguous && reducer->passes > 1) piece.next = groups * piece.depth * SIZE_OF(piece.x.type);
    measure_piece(worker, reducer, &piece,
                  &(struct indexing){offset[INDEX], &reduced, INDEX, so_far ? so_far->of : NULL}, out);
    arena_release(worker, before);
}

/* `all` and `any` need read no further once every group has its answer. */
static bool is_decided(const struct reducer *reducer, const struct accumulator *accumulator, int64_t groups) {
    for (int place = 0; place < reducer->statistic_count; place++) {
        const struct statistic *statistic = &reducer->statistics[place];
        if (statistic->fold != FOLD_ALL && statistic->fold != FOLD_ANY) return false;
        int undecided = statistic->fold == FOLD_ALL ? 0xff : 0;
        if (memchr(accumulator->of[place].field[0], undecided, groups * statistic->lane_size)) return false;
    }
    return true;
}

/* The kept axes carry the group number on this cursor, in place of an index. */
enum { GROUP = INDEX + 1 };

static void reduce_task(const void *data, int64_t task, struct worker *worker) {
    const struct reduce_job *job = data;
    struct destination to = job->destination;
    const struct reducer *reducer = to.reducer;
    int64_t split = task / ceil_div(job->group_cells, job->cells_per_task);
    int64_t first_cell = task % ceil_div(job->group_cells, job->cells_per_task) * job->cells_per_task;
    int64_t first_depth = job->depth_cells * split / job->splits,
            end_depth = job->depth_cells * (split + 1) / job->splits;
    if (job->splits > 1) to.accumulator = job->partials + split * to.groups * reducer->bytes_per_group;

    struct accumulator total, next;
    alloc_accumulator(worker, reducer, cell_size(&job->kept), &total);
    alloc_accumulator(worker, reducer, cell_size(&job->kept), &next);
    for (int64_t cell = first_cell; cell < min_i64(first_cell + job->cells_per_task, job->group_cells); cell++) {
        int64_t offset[CURSORS];
        memcpy(offset, job->origin, sizeof offset);
        struct axes kept;
        locate_cell(&job->kept, cell, offset, &kept);
        int64_t groups = element_count(&kept);
        bool has_total = job->earlier && split == 0;
        if (has_total) load_accumulator(&to, job->earlier, offset[GROUP], groups, &total);
        for (int64_t depth_cell = first_depth; depth_cell < end_depth; depth_cell++, has_total = true) {
            if (has_total && is_decided(reducer, &total, groups)) break;
            measure_cell(worker, job, &kept, offset, depth_cell, has_total ? &total : NULL, has_total ? &next : &total);
            if (has_total) combine_accumulators(reducer, &total, &total, &next, groups);
        }
        write_groups(worker, &to, &total, offset[GROUP], groups);
    }
}

/* ---- Cutting ---- */

static void split_axes(struct reduce_job *job, const struct tc_call *call) {
    const struct tc_array *x = job->array[X], *y = job->array[Y];
    bool needs_indices = job->destination.reducer->needs_indices;
    int64_t groups_inside = job->destination.groups;
    job->kept.axes.rank = job->reduced.axes.rank = 0;
    job->origin[INDEX] = call->first_index;
    job->depth_is_fastest = true;
    for (int i = 0; i < x->rank; i++) {
        struct axis axis = {x->shape[i], {x->strides[i], y ? y->strides[i] : 0}};
        bool is_reduced = call->reduced_axes >> i & 1;
        if (axis.length > 1) job->depth_is_fastest = is_reduced;
        if (!is_reduced) axis.stride[GROUP] = groups_inside /= axis.length;
        else if (needs_indices) axis.stride[INDEX] = call->index_steps[i];
        else if (axis.stride[X] < 0)
            for (int cursor = X; cursor <= Y; cursor++) {
                job->origin[cursor] += (axis.length - 1) * axis.stride[cursor];
                axis.stride[cursor] *= -1;
            }
        push_axis(is_reduced ? &job->reduced.axes : &job->kept.axes, axis);
    }
}

/* Finds where each operand ends, and whether kernels can read all of them where they lie. */
static bool is_readable_in_place(struct reduce_job *job) {
    struct axis fastest = from_the_end(job->depth_is_fastest ? &job->reduced.axes : &job->kept.axes, 0);
    bool is_readable = true;
    for (int cursor = X; cursor <= Y && job->array[cursor]; cursor++) {
        const struct tc_array *array = job->array[cursor];
        int64_t size = SIZE_OF(array->type), span = size;
        for (int i = 0; i < array->rank; i++) span += (array->shape[i] - 1) * llabs(array->strides[i]);
        job->end[cursor] = end_of(array);
        is_readable &= !array->swapped && array->type == operand_type(job->destination.reducer, array->type) &&
                       fastest.stride[cursor] == size && span >= WIDEST_VECTOR;
    }
    return is_readable;
}

static void set_extent(struct grid *grid, int from_end, int64_t limit) {
    int place = grid->axes.rank - 1 - from_end;
    if (place >= 0) grid->extent[place] = even_part(grid->axes.axis[place].length, limit);
}

/* False if such pieces would be too small to be quick. */
static bool cut_in_place(struct reduce_job *job, int64_t size) {
    const struct reducer *reducer = job->destination.reducer;
    struct axis depth = from_the_end(&job->reduced.axes, 0);
    int64_t full_width = job->depth_is_fastest ? 1 : from_the_end(&job->kept.axes, 0).length;
    int64_t max_groups = MAX_GROUPS * 8 / clamp(reducer->bytes_per_group, 2, 8);
    int64_t width = full_width <= max_groups ? full_width : round_up(even_part(full_width, max_groups), WIDEST_VECTOR);
    bool is_narrow = width < 16 && depth.stride[X] == width * SIZE_OF(job->array[X]->type);
    int64_t budget = (is_narrow && reducer->passes > 1 ? STAGED_BYTES : STREAMED_BYTES) / size;
    int64_t wanted_depth = max_i64(budget / width, reducer->passes > 1 ? 1 : 64);

    fill_cells(&job->kept, 1);
    fill_cells(&job->reduced, 1);
    set_extent(&job->reduced, 0, min_i64(wanted_depth, depth_limit(reducer, is_narrow ? 16 / width : 1)));
    if (!job->depth_is_fastest) job->kept.extent[job->kept.axes.rank - 1] = width;
    if (width == full_width)
        set_extent(&job->kept, !job->depth_is_fastest, min_i64(max_groups, budget / cell_size(&job->reduced)) / width);
    /* Rows are folded several at a time. */
    int last = job->kept.axes.rank - 1;
    if (job->depth_is_fastest && last >= 0 && (job->kept.extent[last] > 1 || reducer->passes == 1))
        job->kept.extent[last] = min_i64(round_up(job->kept.extent[last], STREAMS), job->kept.axes.axis[last].length);

    return cell_size(&job->kept) * cell_size(&job->reduced) >= SMALL_PIECE ||
           cell_count(&job->kept) * cell_count(&job->reduced) == 1;
}

/* Staged pieces follow the storage, but keep enough depth for combining to cost little. */
static void cut_staged(struct reduce_job *job, int64_t size) {
    enum { WANTED_DEPTH = 32 };
    const struct reducer *reducer = job->destination.reducer;
    int64_t budget = STAGED_BYTES / size, depth = element_count(&job->reduced.axes);
    int64_t run = job->depth_is_fastest ? from_the_end(&job->reduced.axes, 0).length : 1;
    if (!job->depth_is_fastest && depth >= WANTED_DEPTH) budget *= 4;
    fill_cells(&job->kept, min_i64(MAX_GROUPS, budget / max_i64(run, min_i64(depth, WANTED_DEPTH))));
    job->depth_is_fastest &= depth >= LONG_ROW || (run == depth && !is_short_row(depth, reducer->reduction->type));
    fill_cells(&job->reduced,
               min_i64(budget / cell_size(&job->kept), depth_limit(reducer, job->depth_is_fastest ? 16 : 1)));
}

static void cut_tasks(struct reduce_job *job, int64_t size) {
    job->group_cells = cell_count(&job->kept);
    job->depth_cells = cell_count(&job->reduced);
    int64_t accumulator_bytes = job->destination.reducer->bytes_per_group;
    int64_t group_bytes = element_count(&job->reduced.axes) * size, cell_bytes = group_bytes * cell_size(&job->kept);
    int64_t worthwhile = min_i64(cell_bytes / TASK_BYTES, group_bytes / (accumulator_bytes * INPUT_PER_PARTIAL_BYTE));
    job->splits = clamp(min_i64(WANTED_TASKS / job->group_cells, worthwhile), 1, job->depth_cells);
    job->cells_per_task = max_i64(1, TASK_BYTES / (cell_bytes + accumulator_bytes * cell_size(&job->kept)));
}

int run_reduce(const struct tc_call *call, const void *earlier, void *accumulator, int threads) {
    const struct tc_reduction *reduction = call->reduction;
    const struct tc_array *x = call->arrays, *y = call->input_count > 1 ? x + 1 : NULL;
    struct reducer reducer;
    build_reducer(&reducer, reduction);
    int64_t groups = 1, depth = 1, size = SIZE_OF(reduction->type) * (y ? 2 : 1);
    for (int i = 0; i < x->rank; i++) *(call->reduced_axes >> i & 1 ? &depth : &groups) *= x->shape[i];
    struct destination to = {&reducer, groups, accumulator, results_of(call)};
    if (!depth && earlier) return combine_packed(&to, &earlier, 1, threads);
    /* Without a statistic, the results follow from the size of a group. */
    bool needs_no_data = !depth || !groups || !reducer.statistic_count;
    if (needs_no_data) return write_empty_groups(&to, threads);

    struct reduce_job job = {.destination = to, .array = {x, y}, .earlier = earlier};
    split_axes(&job, call);
    /* Rows that are read more than once are best transposed once for all the passes. */
    bool transposes = job.depth_is_fastest && reducer.passes > 1 && depth < LONG_ROW;
    job.is_staged = !is_readable_in_place(&job) || transposes || !cut_in_place(&job, size);
    job.depth_is_fastest &= !transposes;
    if (job.is_staged) cut_staged(&job, size);
    cut_tasks(&job, size);
    int64_t tasks = ceil_div(job.group_cells, job.cells_per_task) * job.splits;
    if (job.splits == 1) return run_tasks(reduce_task, &job, tasks, threads);

    const void *partials[WANTED_TASKS];
    if (!(job.partials = malloc(job.splits * groups * reducer.bytes_per_group))) return TC_OUT_OF_MEMORY;
    for (int split = 0; split < job.splits; split++)
        partials[split] = job.partials + split * groups * reducer.bytes_per_group;
    int status = run_tasks(reduce_task, &job, tasks, threads);
    if (status == TC_OK) status = combine_packed(&to, partials, job.splits, threads);
    free(job.partials);
    return status;
}

int run_combine(const struct tc_call *call, void *accumulator, int threads) {
    struct reducer reducer;
    build_reducer(&reducer, call->reduction);
    const void *accumulators[TC_MAX_ARRAYS];
    for (int i = 0; i < call->input_count; i++) accumulators[i] = call->arrays[i].data;
    struct destination to = {&reducer, call->groups, accumulator, results_of(call)};
    return combine_packed(&to, accumulators, call->input_count, threads);
}
