/* The engine's entry point, which hands a call to its action. api.h says what each action takes. */
#include "convolve/convolve.h"
#include "distributions/distributions.h"
#include "elementwise/elementwise.h"
#include "nearest/nearest.h"
#include "pool/pool.h"
#include "reduce/reduce.h"

static int reduce_and_select(const struct tc_call *call, const void *earlier, void *accumulator, int threads) {
    int status = run_reduce(call, earlier, accumulator, threads);
    bool is_only_block = !earlier && !accumulator;
    return status == TC_OK && is_only_block && !call->searches ? run_select(call, threads) : status;
}

int tc_run(const struct tc_call *call, const void *earlier, void *accumulator, int threads) {
    switch (call->action) {
    case TC_REDUCE: return reduce_and_select(call, earlier, accumulator, threads);
    case TC_COMBINE: return run_combine(call, accumulator, threads);
    case TC_TALLY: return run_tally(call, earlier, accumulator, threads);
    case TC_COMBINE_TALLIES: return run_combine_tallies(call, accumulator, threads);
    case TC_END_SEARCHES: return run_end_searches(call, threads);
    case TC_COUNT_BINS: return run_count_bins(call, earlier, accumulator, threads);
    case TC_COMBINE_COUNTS: return run_combine_counts(call, accumulator);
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
