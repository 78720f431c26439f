/* Chooses the pieces of a reduction. `size` is the bytes that one position takes in all the operands together. */
#include "cutting.h"

#include "accumulators.h"

enum {
    STAGED_BYTES = 32 * KIB,    /* the size of a piece that must stay in the first-level cache to be read again */
    STREAMED_BYTES = 256 * KIB, /* the size of any other piece */
    SMALL_PIECE = 1024,         /* fewer elements than this do not repay a piece's fixed cost */
    SINGLE_PASS_DEPTH = 64,     /* so that combining costs little; with one pass a piece need not fit the cache */
    LONG_ROW = 32,              /* from this many elements on, a group is folded as a row even if it must be staged */
};

/* MAX_GROUPS suits 8 bytes for each group. Smaller accumulators allow up to four times as many groups. */
static int64_t max_groups_in_place(const struct reducer *reducer) {
    enum { USUAL_BYTES = 8, FEWEST_BYTES = 2 };
    return MAX_GROUPS * USUAL_BYTES / clamp(reducer->bytes_per_group, FEWEST_BYTES, USUAL_BYTES);
}

/* Memory delivers long runs sooner than short ones. So a deep block that is read once gets wider pieces, although their
 * accumulators outgrow the first-level cache, as far as it is large enough to still make many tasks. */
static int64_t widening(const struct block *block, const struct reducer *reducer, int64_t size) {
    enum { BLOCK_BYTES_PER_MULTIPLE = 32 * MIB, LARGEST_MULTIPLE = 4 };
    if (reducer->passes > 1 || block->depth < SINGLE_PASS_DEPTH || block->labels) return 1;
    return clamp(block->groups * block->depth * size / BLOCK_BYTES_PER_MULTIPLE, 1, LARGEST_MULTIPLE);
}

/* The kernel for rows can fold several side by side, so a piece should have a multiple of that many. But a row
 * that fills a piece alone and is read twice stays alone, so that the second pass finds it in the cache. */
static void round_up_rows(struct block *block, const struct reducer *reducer) {
    enum { ROWS_SIDE_BY_SIDE = 4 }; /* CHAINS in kernels/typed/rule.h */
    struct grid *kept = &block->kept;
    int last = kept->axes.rank - 1;
    if (last < 0) return;
    if (kept->extent[last] > 1 || reducer->passes == 1) {
        kept->extent[last] = min_i64(round_up(kept->extent[last], ROWS_SIDE_BY_SIDE), kept->axes.axis[last].length);
    }
}

/* Chooses pieces to read in place: first their width, then their depth, then as many slabs as the budget leaves.
 * Returns false if they would be so small that staging is quicker. */
static bool cut_in_place(struct block *block, const struct reducer *reducer, int64_t size) {
    bool is_reread = reducer->passes > 1;
    int64_t max_groups = max_groups_in_place(reducer);
    int64_t full_width = block->depth_is_fastest ? 1 : from_the_end(&block->kept.axes, 0).length;
    int64_t max_width = max_groups * widening(block, reducer, size);
    int64_t width = full_width <= max_width ? full_width : round_up(even_part(full_width, max_width), WIDEST_VECTOR);

    /* A narrow piece is dense and is folded like one long row, whose chains its groups share. */
    int64_t depth_stride = from_the_end(&block->reduced.axes, 0).stride[X];
    bool is_narrow = width < CHAINS_PER_ROW && depth_stride == width * SIZE_OF(block->array[X]->type);
    int chains = is_narrow ? CHAINS_PER_ROW / width : CHAINS_PER_COLUMN;
    int64_t budget = (is_narrow && is_reread ? STAGED_BYTES : STREAMED_BYTES) / size;
    int64_t wanted_depth = max_i64(budget / width, is_reread ? 1 : SINGLE_PASS_DEPTH);

    fill_cells(&block->kept, 1);
    fill_cells(&block->reduced, 1);
    /* A comparison cuts its pieces into parts itself. */
    set_extent(&block->reduced, 0, reducer->compares ? MAX_DEPTH : min_i64(wanted_depth, depth_limit(reducer, chains)));
    if (!block->depth_is_fastest) block->kept.extent[block->kept.axes.rank - 1] = width;
    if (width == full_width) {
        int64_t slabs = min_i64(max_groups, budget / cell_size(&block->reduced)) / width;
        set_extent(&block->kept, block->depth_is_fastest ? 0 : 1, slabs);
    }
    if (block->depth_is_fastest) round_up_rows(block, reducer);

    return cell_size(&block->kept) * cell_size(&block->reduced) >= SMALL_PIECE ||
           cell_count(&block->kept) * cell_count(&block->reduced) == 1;
}

/* How many of a group's elements follow each other in x. Another operand may keep their axes from being joined. */
static int64_t stored_run_of(const struct block *block) {
    if (!block->depth_is_fastest) return 1;
    const struct axes *axes = &block->reduced.axes;
    int64_t run = from_the_end(axes, 0).length;
    int64_t stride = from_the_end(axes, 0).stride[X];
    for (int place = 1; place < axes->rank && from_the_end(axes, place).stride[X] == run * stride; place++) {
        run *= from_the_end(axes, place).length;
    }
    return run;
}

/* Chooses pieces to stage, and whether their groups become rows or columns. A piece takes long runs of the storage, so
 * that copying is quick, and also enough depth that combining costs little beside measuring. */
static void cut_staged(struct block *block, const struct reducer *reducer, int64_t size) {
    enum { WANTED_DEPTH = 32, DEEP_COLUMNS_MULTIPLE = 4 };
    int64_t depth = element_count(&block->reduced.axes);
    int64_t stored_run = stored_run_of(block);
    int64_t budget = STAGED_BYTES / size;
    /* Deep columns need more room to have both that depth and long runs along the width. */
    if (!block->depth_is_fastest && depth >= WANTED_DEPTH) budget *= DEEP_COLUMNS_MULTIPLE;
    /* A program has a fixed cost for each run, so it gains more from long ones. */
    int64_t least_depth = max_i64(stored_run, min_i64(depth, is_computed(block) ? WANTED_DEPTH / 2 : WANTED_DEPTH));
    fill_cells(&block->kept, min_i64(MAX_GROUPS, budget / least_depth));

    bool suits_rows = depth >= LONG_ROW || (stored_run == depth && !is_short_row(depth, reducer->reduction->type));
    if (!suits_rows) block->depth_is_fastest = false;
    int chains = block->depth_is_fastest ? CHAINS_PER_ROW : CHAINS_PER_COLUMN;
    fill_cells(&block->reduced, min_i64(budget / cell_size(&block->kept), depth_limit(reducer, chains)));
}

/* Each label's part of a piece is measured apart, and should be large enough to repay that. Where labels vary along the
 * rows, several groups become the columns of a piece, which sorting then moves a vector at a time. */
static void cut_labelled_rows(struct block *block, int64_t size) {
    enum { SHORTEST_ROW_BYTES = 32, PIECE_BYTES = MIB };
    int64_t data_size = SIZE_OF(block->type[X]);
    block->is_staged = true;
    /* Shorter rows are slow to transpose. */
    block->depth_is_fastest = block->groups * data_size < SHORTEST_ROW_BYTES;
    int64_t vectors = max_i64(PIECE_BYTES / (block->depth * size * WIDEST_VECTOR), 1);
    fill_cells_unevenly(&block->kept, min_i64(vectors * WIDEST_VECTOR / data_size, MAX_GROUPS));
    fill_cells(&block->reduced, min_i64(PIECE_BYTES / (cell_size(&block->kept) * size), MAX_DEPTH));
}

void cut_pieces(struct block *block, const struct reducer *reducer, int64_t size) {
    if (block->depth_is_fastest && from_the_end(&block->reduced.axes, 0).stride[LABEL] != 0) {
        cut_labelled_rows(block, size);
        return;
    }
    /* In place, each pass would transpose short rows anew. Staging them as columns does it once for all passes. */
    if (block->depth_is_fastest && reducer->passes > 1 && block->depth < LONG_ROW) {
        block->depth_is_fastest = false;
    } else if (is_readable_in_place(block)) {
        bool is_quick = cut_in_place(block, reducer, size);
        if (is_quick) return;
    }
    block->is_staged = true;
    cut_staged(block, reducer, size);
}
