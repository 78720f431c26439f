#include "accumulators.h"

void write_groups(struct worker *worker, const struct destination *to, const struct accumulator *accumulator,
                  int64_t first, int64_t count) {
    const struct tc_reduction *reduction = to->reducer->reduction;
    if (to->accumulator) {
        struct accumulator packed;
        view_packed_accumulator(to->reducer, to->accumulator, to->groups, first, &packed);
        return copy_accumulator(to->reducer, &packed, accumulator, count);
    }
    for (int op = 0; op < reduction->op_count; op++)
        finalize_accumulator(worker, to->reducer, accumulator, op, NULL,
                             to->results[op].data + first * SIZE_OF(reduction->result_types[op]), count);
}

void load_accumulator(const struct destination *shape, const void *packed, int64_t first, int64_t count,
                      const struct accumulator *accumulator) {
    struct accumulator view;
    view_packed_accumulator(shape->reducer, packed, shape->groups, first, &view);
    copy_accumulator(shape->reducer, accumulator, &view, count);
}

struct combining {
    struct destination destination;
    const void *const *accumulators;
    int64_t count;
};

static void combine_task(const void *job, int64_t task, struct worker *worker) {
    const struct combining *combining = job;
    const struct destination *to = &combining->destination;
    int64_t first = task * MAX_GROUPS, groups = min_i64(MAX_GROUPS, to->groups - first);
    struct accumulator total, next;
    alloc_accumulator(worker, to->reducer, groups, &total);
    alloc_accumulator(worker, to->reducer, groups, &next);
    for (int64_t i = 0; i < combining->count; i++) {
        load_accumulator(to, combining->accumulators[i], first, groups, i ? &next : &total);
        if (i) combine_accumulators(to->reducer, &total, &total, &next, groups);
    }
    write_groups(worker, to, &total, first, groups);
}

int combine_packed(const struct destination *to, const void *const *accumulators, int64_t count, int threads) {
    return run_tasks(combine_task, &(struct combining){*to, accumulators, count}, ceil_div(to->groups, MAX_GROUPS),
                     threads);
}

uint64_t tc_missing_marker(enum tc_type type) { return MISSING_MARKER(type); }

int64_t tc_accumulator_bytes(const struct tc_reduction *reduction, int64_t groups) {
    struct reducer reducer;
    build_reducer(&reducer, reduction);
    return groups * reducer.bytes_per_group;
}

/* Groups with no elements, or with no statistic to take, have the accumulator of a piece with no depth. */
static void empty_task(const void *data, int64_t task, struct worker *worker) {
    const struct destination *to = data;
    int64_t first = task * MAX_GROUPS, groups = min_i64(MAX_GROUPS, to->groups - first);
    const char *nothing = arena_alloc(worker, MAX_GROUPS * sizeof(double));
    struct operand operand = {.data = nothing, .end = nothing + SLACK, .type = to->reducer->reduction->type};
    struct accumulator accumulator;
    alloc_accumulator(worker, to->reducer, groups, &accumulator);
    measure_piece(worker, to->reducer, &(struct piece){1, 0, groups, operand, operand, to->reducer->skip_nan, 0},
                  &(struct indexing){.axes = &(struct axes){0}}, &accumulator);
    write_groups(worker, to, &accumulator, first, groups);
}

int write_empty_groups(const struct destination *to, int threads) {
    return run_tasks(empty_task, to, ceil_div(to->groups, MAX_GROUPS), threads);
}
