#include "states.h"

#include "actions.h"

void deliver(struct worker *worker, const struct destination *to, const struct state *state, int64_t first,
             int64_t count) {
    const struct tc_reduction *spec = to->reducer->spec;
    if (to->state) {
        struct state packed;
        view_packed_state(to->reducer, to->state, to->groups, first, &packed);
        return copy_state(to->reducer, &packed, state, count);
    }
    for (int op = 0; op < spec->op_count; op++)
        finish_state(worker, to->reducer, state, op, NULL,
                     to->results[op].data + first * SIZE_OF(spec->result_types[op]), count);
}

void load_state(const struct destination *shape, const void *packed, int64_t first, int64_t count,
                const struct state *state) {
    struct state view;
    view_packed_state(shape->reducer, packed, shape->groups, first, &view);
    copy_state(shape->reducer, state, &view, count);
}

struct merging {
    struct destination destination;
    const void *const *states;
    int64_t count;
};

static void merge_task(const void *job, int64_t task, struct worker *worker) {
    const struct merging *merging = job;
    const struct destination *to = &merging->destination;
    int64_t first = task * MAX_GROUPS, groups = least(MAX_GROUPS, to->groups - first);
    struct state total, next;
    take_state(worker, to->reducer, groups, &total);
    take_state(worker, to->reducer, groups, &next);
    for (int64_t i = 0; i < merging->count; i++) {
        load_state(to, merging->states[i], first, groups, i ? &next : &total);
        if (i) merge_states(to->reducer, &total, &total, &next, groups);
    }
    deliver(worker, to, &total, first, groups);
}

int merge_packed(const struct destination *to, const void *const *states, int64_t count, int threads) {
    return run_tasks(merge_task, &(struct merging){*to, states, count}, ceil_div(to->groups, MAX_GROUPS), threads);
}

int run_merge(const struct tc_call *call, void *state, int threads) {
    struct reducer reducer;
    build_reducer(&reducer, call->reduction);
    const void *states[TC_MAX_ARRAYS];
    for (int i = 0; i < call->input_count; i++) states[i] = call->arrays[i].data;
    struct destination to = {&reducer, call->groups, state, results_of(call)};
    return merge_packed(&to, states, call->input_count, threads);
}

uint64_t tc_missing_marker(enum tc_type type) { return MISSING_MARKER(type); }

int64_t tc_state_bytes(const struct tc_reduction *spec, int64_t groups) {
    struct reducer reducer;
    build_reducer(&reducer, spec);
    return groups * reducer.bytes_per_group;
}

/* Groups with no elements have the state of a tile with no depth. */
static void empty_task(const void *data, int64_t task, struct worker *worker) {
    const struct destination *to = data;
    int64_t first = task * MAX_GROUPS, groups = least(MAX_GROUPS, to->groups - first);
    const char *nothing = take(worker, MAX_GROUPS * sizeof(double));
    struct operand operand = {.data = nothing, .end = nothing + SLACK, .type = to->reducer->spec->type};
    struct state state;
    take_state(worker, to->reducer, groups, &state);
    measure_tile(worker, to->reducer, &(struct tile){1, 0, groups, operand, operand, to->reducer->skip_nan, 0},
                 &(struct numbering){.axes = &(struct axes){0}}, &state);
    deliver(worker, to, &state, first, groups);
}

int deliver_empty_groups(const struct destination *to, int threads) {
    return run_tasks(empty_task, to, ceil_div(to->groups, MAX_GROUPS), threads);
}
