/* Each query's rows are a binary heap with the worst at its root. Ties between scores are broken by index, so the rows
 * that end up in a heap do not depend on the order in which they were offered. */
#include "ranking.h"

#include "arrays/copy.h"

/* These stand in for scores. They lie below any cosine, so that plain comparisons order everything. */
enum { NOT_A_NUMBER = LOWEST_SCORE - 1, EMPTY = LOWEST_SCORE - 2 };

struct entry {
    double score;
    int64_t index;
};

/* This uses | and & to avoid branches, because the processor cannot predict a heap's comparisons. */
static bool is_better(struct entry a, struct entry b) {
    return (a.score > b.score) | ((a.score >= b.score) & (a.index < b.index));
}

static struct entry entry_at(const struct ranking *ranking, int64_t place) {
    return (struct entry){.score = ranking->scores[place], .index = ranking->indices[place]};
}

static void set_entry(const struct ranking *ranking, int64_t place, struct entry entry) {
    ranking->scores[place] = entry.score;
    ranking->indices[place] = entry.index;
}

/* Drops the root of the heap of `size` entries that starts at `root`, and sifts `entry` down to its place. */
static void replace_root(const struct ranking *ranking, int64_t root, int64_t size, struct entry entry) {
    int64_t hole = 0;
    while (2 * hole + 1 < size) {
        int64_t child = 2 * hole + 1;
        if (child + 1 < size) {
            bool right_is_worse = is_better(entry_at(ranking, root + child), entry_at(ranking, root + child + 1));
            child += right_is_worse ? 1 : 0;
        }
        if (!is_better(entry, entry_at(ranking, root + child))) break;
        set_entry(ranking, root + hole, entry_at(ranking, root + child));
        hole = child;
    }
    set_entry(ranking, root + hole, entry);
}

void offer_row(const struct ranking *ranking, int64_t query, double score, int64_t index) {
    struct entry entry = {.score = isnan(score) ? NOT_A_NUMBER : score, .index = index};
    int64_t root = query * ranking->k;
    if (is_better(entry, entry_at(ranking, root))) replace_root(ranking, root, ranking->k, entry);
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

/* A heapsort: it moves the worst row to the end again and again, which leaves the best first. */
static void sort_query(const struct ranking *ranking, int64_t query) {
    int64_t root = query * ranking->k;
    for (int64_t last = ranking->k - 1; last > 0; last--) {
        struct entry moved = entry_at(ranking, root + last);
        set_entry(ranking, root + last, entry_at(ranking, root));
        replace_root(ranking, root, last, moved);
    }
}

static int64_t queries_per_task(const struct ranking *ranking) {
    enum { ENTRIES_PER_TASK = 1024 };
    return ceil_div(ENTRIES_PER_TASK, max_i64(ranking->k, 1));
}

static void sort_task(const void *job, int64_t task, struct worker *worker) {
    (void)worker;
    const struct ranking *ranking = job;
    int64_t first = task * queries_per_task(ranking);
    int64_t end = min_i64(first + queries_per_task(ranking), ranking->queries);
    for (int64_t query = first; query < end; query++) sort_query(ranking, query);
}

int write_ranking(const struct ranking *ranking, const struct tc_array *results, int threads) {
    enum { INDICES, SCORES };
    int64_t count = ranking->queries * ranking->k;
    int status = run_tasks(sort_task, ranking, ceil_div(ranking->queries, queries_per_task(ranking)), threads);
    for (int64_t i = 0; i < count; i++) {
        if (ranking->scores[i] < LOWEST_SCORE) ranking->scores[i] = NAN;
    }
    memcpy(results[INDICES].data, ranking->indices, count * sizeof *ranking->indices);
    bool fits = convert(results[SCORES].data, results[SCORES].type, ranking->scores, TC_F64, count, REFUSE_OVERFLOW);
    return fits ? status : TC_OVERFLOW + SCORES;
}
