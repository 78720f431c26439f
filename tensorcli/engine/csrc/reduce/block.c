/* Sorts a block's axes into its two grids, and makes the piece of a pair of cells. */
#include "block.h"

#include "arrays/copy.h"

/* ---- The grids ---- */

static bool is_reduced(const struct tc_call *call, int axis) { return ((call->reduced_axes >> axis) & 1) != 0; }

/* Makes the walk go along the axis from its other end. */
static void reverse_axis(struct block *block, struct axis *axis) {
    for (int cursor = X; cursor <= Y; cursor++) {
        block->origin[cursor] += (axis->length - 1) * axis->stride[cursor];
        axis->stride[cursor] = -axis->stride[cursor];
    }
}

/* Gives each of the block's axes to the grid of kept axes or to that of reduced axes. */
static void separate_axes(struct block *block, const struct tc_call *call) {
    const struct tc_array *x = block->array[X];
    const struct tc_array *y = block->array[Y];
    int64_t groups_per_step = block->groups;
    block->origin[INDEX] = call->first_index;
    block->depth_is_fastest = true;
    for (int i = 0; i < x->rank; i++) {
        struct axis axis = {.length = x->shape[i], .stride = {[X] = x->strides[i], [Y] = y ? y->strides[i] : 0}};
        if (axis.length > 1) block->depth_is_fastest = is_reduced(call, i);
        if (is_reduced(call, i)) {
            if (block->labels) axis.stride[LABEL] = block->labels->array->strides[i];
            if (block->needs_indices) axis.stride[INDEX] = call->index_steps[i];
            /* Only those two depend on the direction. Without them, go up through memory, as kernels can in place. */
            if (!block->labels && !block->needs_indices && axis.stride[X] < 0) reverse_axis(block, &axis);
            push_axis(&block->reduced.axes, axis);
        } else {
            groups_per_step /= axis.length;
            axis.stride[GROUP] = groups_per_step;
            push_axis(&block->kept.axes, axis);
        }
    }
}

void set_up_block(struct block *block, const struct tc_call *call, const struct reducer *reducer) {
    const struct tc_array *x = &call->arrays[X];
    const struct tc_array *y = call->input_count > Y ? &call->arrays[Y] : NULL;
    *block = (struct block){
        .array = {[X] = x, [Y] = y},
        .labels = call->labels,
        .needs_indices = reducer && reducer->needs_indices,
        .groups = 1,
        .depth = 1,
    };
    for (int i = 0; i < x->rank; i++) {
        if (is_reduced(call, i)) block->depth *= x->shape[i];
        else block->groups *= x->shape[i];
    }
    if (block->depth == 0 || block->groups == 0) return;

    for (int cursor = X; cursor <= Y && block->array[cursor]; cursor++) {
        const struct tc_array *array = block->array[cursor];
        block->end[cursor] = end_of(array);
        block->type[cursor] = reducer ? operand_type(reducer, array->type, cursor == Y) : call->reduction->type;
    }
    if (call->program) {
        set_up_evaluator(&block->evaluator, call);
        block->array[X] = block->evaluator.leader;
        block->array[Y] = &block->evaluator.numbering;
    }
    separate_axes(block, call);
}

/* The bytes from the array's lowest through its highest. */
static int64_t memory_span(const struct tc_array *array) {
    int64_t span = SIZE_OF(array->type);
    for (int i = 0; i < array->rank; i++) span += (array->shape[i] - 1) * llabs(array->strides[i]);
    return span;
}

bool is_readable_in_place(const struct block *block) {
    if (is_computed(block)) return false;
    struct axis fastest = from_the_end(block->depth_is_fastest ? &block->reduced.axes : &block->kept.axes, 0);
    for (int cursor = X; cursor <= Y && block->array[cursor]; cursor++) {
        const struct tc_array *array = block->array[cursor];
        if (array->swapped || array->type != block->type[cursor]) return false;
        if (fastest.stride[cursor] != SIZE_OF(array->type) || memory_span(array) < WIDEST_VECTOR) return false;
    }
    return true;
}

void set_extent(struct grid *grid, int from_end, int64_t limit) {
    int place = grid->axes.rank - 1 - from_end;
    if (place >= 0) grid->extent[place] = even_part(grid->axes.axis[place].length, limit);
}

void fill_cells_unevenly(struct grid *grid, int64_t budget) {
    fill_cells(grid, budget);
    int last = grid->axes.rank - 1;
    if (last >= 0) grid->extent[last] = min_i64(budget, grid->axes.axis[last].length);
}

/* ---- Making a piece ---- */

static struct operand operand_in_place(const struct block *block, const struct placed_piece *placed, int cursor) {
    const struct tc_array *array = block->array[cursor];
    struct axis depth = from_the_end(&placed->reduced, 0);
    struct axis slabs = from_the_end(&block->kept.axes, block->depth_is_fastest ? 0 : 1);
    return (struct operand){
        .data = address(array, placed->offset[cursor]),
        .end = block->end[cursor],
        .slab_stride = slabs.stride[cursor],
        .depth_stride = placed->reduced.rank > 0 ? depth.stride[cursor] : SIZE_OF(array->type),
        .type = array->type,
    };
}

/* Sets the piece's width, slabs and operands, for the group cell `kept`. */
static void read_in_place(const struct block *block, const struct axes *kept, struct placed_piece *placed) {
    struct piece *piece = &placed->piece;
    piece->width = block->depth_is_fastest ? 1 : from_the_end(kept, 0).length;
    piece->slabs = element_count(kept) / piece->width;
    piece->x = operand_in_place(block, placed, X);
    if (block->array[Y]) piece->y = operand_in_place(block, placed, Y);
}

static struct operand staged_operand(struct worker *worker, const struct block *block, int cursor, int64_t offset,
                                     const struct axes *order, const struct piece *piece) {
    const struct tc_array *array = block->array[cursor];
    enum tc_type type = block->type[cursor];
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
static void stage_piece(struct worker *worker, const struct block *block, const struct axes *kept,
                        const struct axes *reduced, const int64_t offset[CURSORS], struct piece *piece) {
    struct axes order;
    order.rank = 0;
    if (block->depth_is_fastest) {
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
    if (is_computed(block)) {
        evaluate_operands(worker, &block->evaluator, offset[Y], &order, piece);
        return;
    }
    piece->x = staged_operand(worker, block, X, offset[X], &order, piece);
    if (block->array[Y]) piece->y = staged_operand(worker, block, Y, offset[Y], &order, piece);
}

void locate_groups(const struct block *block, int64_t number, struct group_cell *cell) {
    memcpy(cell->offset, block->origin, sizeof cell->offset);
    locate_cell(&block->kept, number, cell->offset, &cell->axes);
    cell->first = cell->offset[GROUP];
    cell->count = element_count(&cell->axes);
}

/* `placed` has its axes and its offsets. */
static void fill_piece(struct worker *worker, const struct block *block, const struct group_cell *groups,
                       struct placed_piece *placed) {
    placed->piece = (struct piece){.depth = element_count(&placed->reduced)};
    if (!block->is_staged) {
        read_in_place(block, &groups->axes, placed);
        return;
    }
    /* Of equal extremes the kernels find the first, so the depth must run in the order of the indices. */
    if (block->needs_indices) sort_axes(&placed->reduced, INDEX);
    stage_piece(worker, block, &groups->axes, &placed->reduced, placed->offset, &placed->piece);
}

static void start_at(const struct group_cell *groups, struct placed_piece *placed) {
    memcpy(placed->offset, groups->offset, sizeof placed->offset);
    placed->offset[LABEL] = 0;
}

void make_piece(struct worker *worker, const struct block *block, const struct group_cell *groups, int64_t depth_cell,
                struct placed_piece *placed) {
    start_at(groups, placed);
    locate_cell(&block->reduced, depth_cell, placed->offset, &placed->reduced);
    fill_piece(worker, block, groups, placed);
}

void make_piece_of_stretch(struct worker *worker, const struct block *block, const struct group_cell *groups,
                           struct stretch stretch, struct placed_piece *placed) {
    start_at(groups, placed);
    struct axis axis = block->reduced.axes.axis[0];
    axis.length = stretch.length;
    for (int cursor = 0; cursor < CURSORS; cursor++) {
        placed->offset[cursor] += stretch.start * axis.stride[cursor];
        axis.stride[cursor] *= stretch.step;
    }
    placed->reduced.rank = 1;
    placed->reduced.axis[0] = axis;
    fill_piece(worker, block, groups, placed);
}
