/* Kernels cannot work on a packed accumulator, which has no slack. So each task here copies up to MAX_GROUPS groups
 * into the arena, works on them there, and writes them out. */
#include "accumulators.h"

uint64_t tc_missing_marker(enum tc_type type) { return MISSING_MARKER(type); }

int64_t tc_accumulator_bytes(const struct tc_reduction *reduction, int64_t groups) {
    struct reducer reducer;
    build_reducer(&reducer, reduction);
    return groups * reducer.bytes_per_group;
}

/* The sizes of `count` groups from `first` on; NULL if they are all the reduction's. */
static const double *group_sizes(struct worker *worker, const struct destination *to, int64_t first, int64_t count) {
    if (!to->labels) return NULL;
    double *sizes = arena_alloc(worker, count * sizeof *sizes);
    int64_t groups_per_label = to->groups / to->labels->count;
    for (int64_t label = first / groups_per_label; label * groups_per_label < first + count; label++) {
        int64_t start = max_i64(label * groups_per_label - first, 0);
        int64_t end = min_i64((label + 1) * groups_per_label - first, count);
        for (int64_t i = start; i < end; i++) sizes[i] = to->labels->sizes[label];
    }
    return sizes;
}

void write_groups(struct worker *worker, const struct destination *to, const struct accumulator *accumulator,
                  int64_t first, int64_t count) {
    if (to->accumulator) {
        struct accumulator packed;
        view_packed_accumulator(to->reducer, to->accumulator, to->groups, first, &packed);
        copy_accumulator(to->reducer, &packed, accumulator, count);
        return;
    }
    const struct tc_reduction *reduction = to->reducer->reduction;
    const double *sizes = group_sizes(worker, to, first, count);
    for (int op = 0; op < reduction->op_count; op++) {
        if (is_percentile(reduction, op)) continue;
        char *results = to->results[op].data + first * SIZE_OF(reduction->result_types[op]);
        finalize_accumulator(worker, to->reducer, accumulator, op, sizes, results, count);
    }
}

void load_accumulator(const struct destination *shape, const void *packed, int64_t first, int64_t count,
                      const struct accumulator *accumulator) {
    struct accumulator view;
    view_packed_accumulator(shape->reducer, packed, shape->groups, first, &view);
    copy_accumulator(shape->reducer, accumulator, &view, count);
}

struct combine_job {
    struct destination destination;
    const void *const *accumulators; /* packed */
    int64_t count;                   /* of accumulators */
};

static void combine_task(const void *data, int64_t task, struct worker *worker) {
    const struct combine_job *job = data;
    const struct destination *to = &job->destination;
    int64_t first = task * MAX_GROUPS;
    int64_t groups = min_i64(MAX_GROUPS, to->groups - first);
    struct accumulator total;
    struct accumulator next;
    alloc_accumulator(worker, to->reducer, groups, &total);
    alloc_accumulator(worker, to->reducer, groups, &next);
    load_accumulator(to, job->accumulators[0], first, groups, &total);
    for (int64_t i = 1; i < job->count; i++) {
        load_accumulator(to, job->accumulators[i], first, groups, &next);
        combine_accumulators(to->reducer, &total, &total, &next, groups);
    }
    write_groups(worker, to, &total, first, groups);
}

int combine_packed(const struct destination *to, const void *const *accumulators, int64_t count, int threads) {
    struct combine_job job = {.destination = *to, .accumulators = accumulators, .count = count};
    return run_tasks(combine_task, &job, ceil_div(to->groups, MAX_GROUPS), threads);
}

/* Measuring a piece of depth 0 gives every statistic its starting value, so empty groups need no code of their own. */
void measure_nothing(struct worker *worker, const struct reducer *reducer, int64_t groups,
                     const struct accumulator *out) {
    const char *readable = arena_alloc(worker, groups * sizeof(double));
    struct operand operand = {.data = readable, .end = readable + SLACK, .type = reducer->reduction->type};
    struct piece empty = {
        .slabs = 1,
        .depth = 0,
        .width = groups,
        .x = operand,
        .y = operand,
        .skip_nan = reducer->skip_nan,
    };
    struct axes no_axes = {.rank = 0};
    struct indexing indexing = {.axes = &no_axes};
    measure_piece(worker, reducer, &empty, &indexing, out);
}

static void empty_task(const void *data, int64_t task, struct worker *worker) {
    const struct destination *to = data;
    int64_t first = task * MAX_GROUPS;
    int64_t groups = min_i64(MAX_GROUPS, to->groups - first);
    struct accumulator accumulator;
    alloc_accumulator(worker, to->reducer, groups, &accumulator);
    measure_nothing(worker, to->reducer, groups, &accumulator);
    write_groups(worker, to, &accumulator, first, groups);
}

int write_empty_groups(const struct destination *to, int threads) {
    return run_tasks(empty_task, to, ceil_div(to->groups, MAX_GROUPS), threads);
}
