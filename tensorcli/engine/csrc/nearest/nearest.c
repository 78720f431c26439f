/* Starts a ranking, either empty or from the earlier blocks, and offers it the call's inputs. The ranking lives in the
 * caller's accumulator if there is one. If not, it is temporary, and is written to the results. */
#include "nearest.h"

#include "search.h"

static int offer_inputs(const struct tc_call *call, const struct ranking *ranking, int threads) {
    if (call->action == TC_RANK) {
        const struct tc_array *corpus = &call->arrays[0];
        const struct tc_array *queries = &call->arrays[1];
        return rank_rows(ranking, call->ranking, queries, corpus, call->first_index, threads);
    }
    for (int i = 0; i < call->input_count; i++) combine_rankings(ranking, (const struct entry *)call->arrays[i].data);
    return TC_OK;
}

int run_rank(const struct tc_call *call, const void *earlier, void *accumulator, int threads) {
    struct ranking ranking = {.queries = call->ranking->queries, .k = call->ranking->top_k, .entries = accumulator};
    int64_t bytes = ranking.queries * ranking.k * TC_RANKED_ROW_BYTES;
    if (!accumulator) ranking.entries = calloc(max_i64(bytes, 1), 1);
    if (!ranking.entries) return TC_OUT_OF_MEMORY;
    if (earlier) memmove(ranking.entries, earlier, bytes);
    else if (accumulator) memset(accumulator, 0, bytes);
    int status = offer_inputs(call, &ranking, threads);
    if (accumulator) return status;
    if (status == TC_OK) status = write_ranking(&ranking, call, threads);
    free(ranking.entries);
    return status;
}
