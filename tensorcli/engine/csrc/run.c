/* The engine's entry point, which hands a call to its action. api.h says what each action takes. */
#include "convolve/convolve.h"
#include "elementwise/elementwise.h"
#include "nearest/nearest.h"
#include "pool/pool.h"
#include "reduce/reduce.h"

int tc_run(const struct tc_call *call, const void *earlier, void *accumulator, int threads) {
    switch (call->action) {
    case TC_REDUCE: return run_reduce(call, earlier, accumulator, threads);
    case TC_COMBINE: return run_combine(call, accumulator, threads);
    case TC_CONVERT:
        if (call->program) return evaluate_array(call, threads);
        return convert_array(results_of(call), call->arrays, threads);
    case TC_SATURATE: return saturate_array(results_of(call), call->arrays, threads);
    case TC_CONTRAST: return run_contrast(call, threads);
    case TC_POOL: return run_pool(call, threads);
    case TC_CONVOLVE: return run_convolve(call, threads);
    case TC_RANK:
    case TC_COMBINE_RANKINGS: return run_rank(call, earlier, accumulator, threads);
    }
    return TC_UNUSABLE;
}

int tc_run_at(const struct tc_call *call, char *const *origins, int threads) {
    /* Other threads may be using the same call, so the addresses go into a copy. */
    struct tc_array arrays[TC_MAX_ARRAYS];
    for (int i = 0; i < call->input_count + call->result_count; i++) {
        arrays[i] = call->arrays[i];
        arrays[i].data = origins[i] + (intptr_t)arrays[i].data;
    }
    struct tc_call placed = *call;
    placed.arrays = arrays;
    return tc_run(&placed, NULL, NULL, threads);
}
