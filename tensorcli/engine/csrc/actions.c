#include "actions.h"

int tc_run(const struct tc_call *call, const void *earlier, void *state, int threads) {
    switch (call->action) {
    case TC_REDUCE: return run_reduce(call, earlier, state, threads);
    case TC_MERGE: return run_merge(call, state, threads);
    case TC_CONVERT: return convert_array(results_of(call), call->arrays, threads);
    case TC_CONTRAST: return run_contrast(call, threads);
    case TC_POOL: return run_pool(call, threads);
    case TC_CONVOLVE: return run_convolve(call, threads);
    default: return run_rank(call, earlier, state, threads);
    }
}

/* Several threads may share the call, so it is copied. */
int tc_run_on_objects(const struct tc_call *call, size_t field, const uintptr_t *objects, int threads) {
    struct tc_array arrays[TC_MAX_ARRAYS];
    for (int i = 0; i < call->input_count + call->result_count; i++) {
        arrays[i] = call->arrays[i];
        arrays[i].data = *(char *const *)(objects[i] + field) + (intptr_t)arrays[i].data;
    }
    struct tc_call placed = *call;
    placed.arrays = arrays;
    return tc_run(&placed, NULL, NULL, threads);
}
