/* A task takes one group cell for some labels. It cuts each label's positions into evenly spaced stretches, such as the
 * days of one January or the noons of a week, and each stretch is a piece. */
#include "by_label.h"

#include "arrays/copy.h"

struct label_job {
    const struct block *block;
    const struct destination *to;
    const void *earlier;
    const int64_t *positions; /* sorted by label, and rising within each */
    const int64_t *ends;      /* of each label among those */
    int64_t labels_per_task;
};

bool suits_by_label(const struct block *block) {
    enum { LONG_RUN_BYTES = KIB, FEWEST_TASKS = 8 };
    return !block->depth_is_fastest && block->reduced.axes.rank == 1 &&
           cell_size(&block->kept) * SIZE_OF(block->type[X]) >= LONG_RUN_BYTES &&
           cell_count(&block->kept) * block->labels->count >= FEWEST_TASKS;
}

/* A counting sort. `ends` starts as zeros. */
static void sort_positions(const struct block *block, int64_t *positions, int64_t *ends) {
    const struct tc_labels *labels = block->labels;
    int64_t stride = block->reduced.axes.axis[0].stride[LABEL];
    for (int pass = 0; pass < 2; pass++) {
        for (int64_t position = 0; position < block->depth; position++) {
            int64_t label = *(const int32_t *)address(labels->array, position * stride) - labels->first;
            if (label < 0 || label >= labels->count) continue;
            if (pass == 1) positions[ends[label]] = position;
            ends[label]++;
        }
        /* The counts become the starts, which the second pass moves on to the ends. */
        for (int64_t label = 0, start = 0; pass == 0 && label < labels->count; label++) {
            int64_t count = ends[label];
            ends[label] = start;
            start += count;
        }
    }
}

/* The longest stretch that the `count` positions start with, up to a piece's depth. */
static struct stretch first_stretch(const struct block *block, const int64_t *positions, int64_t count) {
    struct stretch stretch = {.start = positions[0], .length = 1, .step = 1};
    /* A program knows its axes by their strides, so it cannot skip. */
    if (count > 1 && !is_computed(block)) stretch.step = positions[1] - positions[0];
    int64_t longest = min_i64(count, block->reduced.extent[0]);
    while (stretch.length < longest && positions[stretch.length] == stretch.start + stretch.length * stretch.step) {
        stretch.length++;
    }
    return stretch;
}

static void reduce_label(struct worker *worker, const struct label_job *job, const struct group_cell *groups,
                         int64_t label, const struct accumulator *total, const struct accumulator *next) {
    const struct reducer *reducer = job->to->reducer;
    int64_t first_group = label * job->block->groups + groups->first;
    int64_t done = label > 0 ? job->ends[label - 1] : 0;
    int64_t end = job->ends[label];
    bool has_total = job->earlier != NULL;
    if (done == end && job->earlier && job->earlier == job->to->accumulator) return;

    int mark = arena_mark(worker);
    if (job->earlier) load_accumulator(job->to, job->earlier, first_group, groups->count, total);
    else if (done == end) measure_nothing(worker, reducer, groups->count, total);
    while (done < end) {
        struct stretch stretch = first_stretch(job->block, job->positions + done, end - done);
        struct placed_piece placed;
        make_piece_of_stretch(worker, job->block, groups, stretch, &placed);
        placed.piece.skip_nan = reducer->skip_nan;
        struct indexing indexing = indexing_of(&placed);
        measure_piece(worker, reducer, &placed.piece, &indexing, has_total ? next : total);
        if (has_total) combine_accumulators(reducer, total, total, next, groups->count);
        has_total = true;
        done += stretch.length;
        arena_release(worker, mark);
    }
    write_groups(worker, job->to, total, first_group, groups->count);
    arena_release(worker, mark);
}

static void label_task(const void *data, int64_t task, struct worker *worker) {
    const struct label_job *job = data;
    const struct block *block = job->block;
    int64_t cells = cell_count(&block->kept);
    struct group_cell groups;
    locate_groups(block, task % cells, &groups);
    struct accumulator total;
    struct accumulator next;
    alloc_accumulator(worker, job->to->reducer, groups.count, &total);
    alloc_accumulator(worker, job->to->reducer, groups.count, &next);
    int64_t first = task / cells * job->labels_per_task;
    for (int64_t label = first; label < min_i64(first + job->labels_per_task, block->labels->count); label++) {
        reduce_label(worker, job, &groups, label, &total, &next);
    }
}

int reduce_by_label(const struct block *block, const struct destination *to, const void *earlier, int threads) {
    enum { TASK_ELEMENTS = 64 * KIB };
    int64_t labels = block->labels->count;
    int64_t *ends = calloc(labels + block->depth, sizeof *ends);
    if (!ends) return TC_OUT_OF_MEMORY;
    int64_t *positions = ends + labels;
    sort_positions(block, positions, ends);

    struct label_job job = {.block = block, .to = to, .earlier = earlier, .positions = positions, .ends = ends};
    job.labels_per_task = ceil_div(TASK_ELEMENTS, cell_size(&block->kept) * ceil_div(block->depth, labels));
    int64_t tasks = cell_count(&block->kept) * ceil_div(labels, job.labels_per_task);
    int status = run_tasks(label_task, &job, tasks, threads);
    free(ends);
    return status;
}
