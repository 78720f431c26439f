/* Starts a ranking, either empty or from the earlier blocks, and offers it the call's inputs. The ranking lives in the
 * caller's accumulator if there is one. If not, it is temporary, and is sorted into the results. */
#include "nearest.h"

#include "search.h"

/* An accumulator holds all the scores, then all the indices. */
static struct ranking ranking_in(const struct tc_call *call, const void *accumulator) {
    return (struct ranking){
        .queries = call->queries,
        .k = call->top_k,
        .scores = (double *)accumulator,
        .indices = (int64_t *)accumulator + call->queries * call->top_k,
    };
}

static int offer_inputs(const struct tc_call *call, const struct ranking *ranking, int threads) {
    if (call->action == TC_RANK) {
        const struct tc_array *corpus = &call->arrays[0];
        const struct tc_array *queries = &call->arrays[1];
        return rank_rows(ranking, call->reduction, queries, corpus, call->first_index, threads);
    }
    for (int i = 0; i < call->input_count; i++) combine_rankings(ranking, ranking_in(call, call->arrays[i].data));
    return TC_OK;
}

int run_rank(const struct tc_call *call, const void *earlier, void *accumulator, int threads) {
    int64_t bytes = call->queries * call->top_k * TC_RANKED_ROW_BYTES;
    void *memory = accumulator;
    if (!memory) memory = malloc(max_i64(bytes, 1));
    if (!memory) return TC_OUT_OF_MEMORY;
    struct ranking ranking = ranking_in(call, memory);
    if (earlier) memmove(memory, earlier, bytes);
    else clear_ranking(&ranking);
    int status = offer_inputs(call, &ranking, threads);
    if (accumulator) return status;
    if (status == TC_OK) status = write_ranking(&ranking, results_of(call), threads);
    free(memory);
    return status;
}
