/* Each query's rows are a binary heap with the worst at its root. The order is total, so what ends up in a heap does
 * not depend on the order of the offers. */
#include "ranking.h"

#include "arrays/copy.h"

/* Scores below any cosine, so that plain comparisons order everything. */
enum { NOT_A_NUMBER = -2, EMPTY = -3 };

struct entry {
    double score;
    int64_t index;
};

/* Without branches, as a heap's comparisons cannot be predicted. */
static bool is_better(struct entry a, struct entry b) {
    return (a.score > b.score) | ((a.score >= b.score) & (a.index < b.index));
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
        if (child + 1 < size) child += is_better(entry_at(ranking, root + child), entry_at(ranking, root + child + 1));
        if (!is_better(entry, entry_at(ranking, root + child))) break;
        set_entry(ranking, root + hole, entry_at(ranking, root + child));
    }
    set_entry(ranking, root + hole, entry);
}

void offer_row(const struct ranking *ranking, int64_t query, double score, int64_t index) {
    struct entry entry = {isnan(score) ? NOT_A_NUMBER : score, index};
    if (is_better(entry, entry_at(ranking, query * ranking->k)))
        replace_root(ranking, query * ranking->k, ranking->k, entry);
}

double score_to_reach(const struct ranking *ranking, int64_t query) { return ranking->scores[query * ranking->k]; }

void clear_ranking(const struct ranking *ranking) {
    for (int64_t place = 0; place < ranking->queries * ranking->k; place++)
        set_entry(ranking, place, (struct entry){.score = EMPTY, .index = -1});
}

void combine_rankings(const struct ranking *into, struct ranking other) {
    for (int64_t place = 0; place < other.queries * other.k; place++)
        offer_row(into, place / other.k, other.scores[place], other.indices[place]);
}

static int64_t queries_per_sort(const struct ranking *ranking) { return ceil_div(1024, max_i64(ranking->k, 1)); }

static void sort_task(const void *job, int64_t task, struct worker *worker) {
    (void)worker;
    const struct ranking *ranking = job;
    for (int64_t query = task * queries_per_sort(ranking);
         query < min_i64((task + 1) * queries_per_sort(ranking), ranking->queries); query++)
        for (int64_t root = query * ranking->k, last = ranking->k - 1; last > 0; last--) {
            struct entry moved = entry_at(ranking, root + last);
            set_entry(ranking, root + last, entry_at(ranking, root));
            replace_root(ranking, root, last, moved);
        }
}

int write_ranking(const struct ranking *ranking, const struct tc_array *results, int threads) {
    int64_t count = ranking->queries * ranking->k;
    int status = run_tasks(sort_task, ranking, ceil_div(ranking->queries, queries_per_sort(ranking)), threads);
    for (int64_t i = 0; i < count; i++)
        if (ranking->scores[i] < -1) ranking->scores[i] = NAN;
    memcpy(results[0].data, ranking->indices, count * sizeof *ranking->indices);
    return convert(results[1].data, results[1].type, ranking->scores, TC_F64, count, true) ? status : TC_OVERFLOW + 1;
}
