/* Each query's rows are a binary heap with the worst at its root. The order is total, so what ends up in a heap does
 * not depend on the order of the offers. */
#include "ranking.h"

#include "actions.h"
#include "copy.h"

struct entry {
    double score;
    int64_t index; /* -1 for an empty place, which is the worst of all */
};

static bool is_better(struct entry a, struct entry b) {
    if (a.index < 0 || b.index < 0) return a.index >= 0;
    if (isnan(a.score) != isnan(b.score)) return isnan(b.score);
    return a.score > b.score || (!(a.score < b.score) && a.index < b.index);
}

static struct entry entry_at(const struct ranking *ranking, int64_t place) {
    return (struct entry){ranking->scores[place], ranking->indices[place]};
}

static void set_entry(const struct ranking *ranking, int64_t place, struct entry entry) {
    ranking->scores[place] = entry.score, ranking->indices[place] = entry.index;
}

static void replace_root(const struct ranking *ranking, int64_t root, int64_t size, struct entry entry) {
    int64_t hole = 0;
    for (int64_t child; (child = 2 * hole + 1) < size; hole = child) {
        if (child + 1 < size && is_better(entry_at(ranking, root + child), entry_at(ranking, root + child + 1)))
            child++;
        if (!is_better(entry, entry_at(ranking, root + child))) break;
        set_entry(ranking, root + hole, entry_at(ranking, root + child));
    }
    set_entry(ranking, root + hole, entry);
}

void offer_row(const struct ranking *ranking, int64_t query, double score, int64_t index) {
    struct entry entry = {score, index};
    if (is_better(entry, entry_at(ranking, query * ranking->k)))
        replace_root(ranking, query * ranking->k, ranking->k, entry);
}

double score_to_reach(const struct ranking *ranking, int64_t query) {
    struct entry worst = entry_at(ranking, query * ranking->k);
    return worst.index < 0 || isnan(worst.score) ? -INFINITY : worst.score;
}

static struct ranking ranking_in(const struct tc_call *call, const void *state) {
    return (struct ranking){call->groups, call->top_k, (double *)state, (int64_t *)state + call->groups * call->top_k};
}

static void absorb(const struct ranking *into, struct ranking other) {
    for (int64_t place = 0; place < other.queries * other.k; place++)
        offer_row(into, place / other.k, other.scores[place], other.indices[place]);
}

enum { QUERIES_PER_SORT = 64 };

static void sort_task(const void *job, int64_t task, struct worker *worker) {
    (void)worker;
    const struct ranking *ranking = job;
    for (int64_t query = task * QUERIES_PER_SORT; query < least((task + 1) * QUERIES_PER_SORT, ranking->queries);
         query++)
        for (int64_t root = query * ranking->k, last = ranking->k - 1; last > 0; last--) {
            struct entry moved = entry_at(ranking, root + last);
            set_entry(ranking, root + last, entry_at(ranking, root));
            replace_root(ranking, root, last, moved);
        }
}

/* Best first. The results are dense. */
static int deliver_ranking(const struct ranking *ranking, const struct tc_array *results, int threads) {
    int64_t count = ranking->queries * ranking->k;
    int status = run_tasks(sort_task, ranking, ceil_div(ranking->queries, QUERIES_PER_SORT), threads);
    memcpy(results[0].data, ranking->indices, count * sizeof *ranking->indices);
    return convert(results[1].data, results[1].type, ranking->scores, TC_F64, count, true) ? status : TC_MISFIT + 1;
}

int run_rank(const struct tc_call *call, const void *earlier, void *state, int threads) {
    int64_t bytes = call->groups * call->top_k * TC_RANKED_ROW_BYTES;
    void *memory = state ? state : malloc(most(bytes, 1));
    if (!memory) return TC_OUT_OF_MEMORY;
    /* With every bit set, each index is -1. */
    if (!earlier) memset(memory, 0xff, bytes);
    else if (earlier != memory) memcpy(memory, earlier, bytes);
    struct ranking ranking = ranking_in(call, memory);
    int status = TC_OK;
    if (call->action == TC_RANK)
        status = rank_rows(&ranking, call->reduction, call->arrays + 1, call->arrays, call->first_index, threads);
    else
        for (int i = 0; i < call->input_count; i++) absorb(&ranking, ranking_in(call, call->arrays[i].data));
    if (state) return status;
    if (status == TC_OK) status = deliver_ranking(&ranking, results_of(call), threads);
    free(memory);
    return status;
}
