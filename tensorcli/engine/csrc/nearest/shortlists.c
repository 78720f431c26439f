/* Keeps shortlists short, and moves them into the ranking. A threshold rises in two ways: from the exact scores in the
 * ranking, and from the k-th best merit in a shortlist. */
#include "shortlists.h"

#include <sched.h>

#include "kernels/lookahead.h"

/* ---- The ranking, which tasks share ---- */

static void acquire_lock(atomic_bool *lock) {
    while (true) {
        bool was_held = atomic_exchange_explicit(lock, true, memory_order_acquire);
        if (!was_held) return;
        sched_yield();
    }
}

static void release_lock(atomic_bool *lock) { atomic_store_explicit(lock, false, memory_order_release); }

/* Offers sorted entries, if there are any, and learns the score to reach. Nothing may jump while the lock is held. */
static void visit_ranking(const struct shortlists *lists, int64_t query, const struct entry *entries, int64_t count) {
    const struct search *search = lists->search;
    int64_t in_ranking = lists->first_query + query;
    atomic_bool *lock = &search->locks[in_ranking % LOCKS];
    acquire_lock(lock);
    if (count > 0) offer_entries(search->ranking, in_ranking, entries, count);
    lists->lists[query].to_reach = score_to_reach(search->ranking, in_ranking);
    release_lock(lock);
}

void offer_shortlist(const struct shortlists *lists, int64_t query) {
    struct shortlist *list = &lists->lists[query];
    struct worker *worker = lists->scorer.worker;
    int mark = arena_mark(worker);
    struct entry *entries = arena_alloc(worker, 2 * lists->capacity * sizeof *entries);
    int64_t count = 0;
    for (int64_t i = 0; i < list->count; i++) {
        struct candidate candidate = list->candidates[i];
        entries[count].key = key_of(candidate.score);
        entries[count].index = lists->search->first_index + candidate.row;
        count += candidate.score < list->to_reach ? 0 : 1;
    }
    sort_entries(entries, entries + count, count);
    uint64_t highest = key_of(highest_score(lists->scorer.metric, list->query, lists->search->depth));
    for (int64_t i = 0; i < count && entries[i].key == highest; i++) list->unbeatable++;
    visit_ranking(lists, query, entries, count);
    list->count = 0;
    arena_release(worker, mark);
}

int64_t shortlist_capacity(int64_t k, int64_t rows) {
    enum { SPARE_CANDIDATES = 32 };
    return min_i64(2 * k + SPARE_CANDIDATES, rows + 1);
}

void start_shortlists(struct shortlists *lists) {
    const struct search *search = lists->search;
    const struct tc_ranking *options = search->options;
    struct worker *worker = lists->scorer.worker;
    lists->capacity = shortlist_capacity(search->ranking->k, lists->end_row - lists->first_row);
    lists->lists = arena_alloc(worker, lists->queries * sizeof *lists->lists);
    struct candidate *candidates = arena_alloc(worker, lists->queries * lists->capacity * sizeof *candidates);

    /* The queries may not be aligned where they lie. */
    double *values = arena_alloc(worker, lists->queries * search->depth * sizeof *values);
    int mark = arena_mark(worker);
    struct rows queries = dense_rows(worker, search->queries, lists->first_query, lists->queries, TC_F64);
    memcpy(values, queries.data, queries.count * row_bytes(&queries));
    const double *squares = sums_of_squares(worker, &queries);
    for (int64_t query = 0; query < lists->queries; query++) {
        int64_t own_row = options->first_query + lists->first_query + query - search->first_index;
        lists->lists[query] = (struct shortlist){
            .candidates = candidates + query * lists->capacity,
            .excluded_row = options->excludes_self ? own_row : -1,
            .query = {.values = values + query * search->depth, .squares = squares[query]},
        };
        visit_ranking(lists, query, NULL, 0);
    }
    arena_release(worker, mark);
}

/* ---- Scoring candidates ---- */

/* Scores up to a batch of candidates, whose rows lie at `starts` in `rows`. */
static void score_candidates(const struct shortlists *lists, int64_t query, struct candidate *candidates, int64_t count,
                             const struct rows *rows, const int64_t *starts) {
    int mark = arena_mark(lists->scorer.worker);
    double *scores = arena_alloc(lists->scorer.worker, MAX_BATCH_ROWS * sizeof *scores);
    score_rows(&lists->scorer, lists->lists[query].query, rows, starts, count, scores);
    for (int64_t i = 0; i < count; i++) candidates[i].score = scores[i];
    arena_release(lists->scorer.worker, mark);
}

/* Returns memory that holds the candidates' rows, and fills in their `starts`. They are copied only if they must be. */
static struct rows gather_rows(const struct shortlists *lists, const struct candidate *candidates, int64_t count,
                               int64_t *starts) {
    const struct tc_array *corpus = lists->search->corpus;
    struct worker *worker = lists->scorer.worker;
    struct rows rows = {.data = corpus->data, .type = scored_type(corpus->type), .depth = corpus->shape[1]};
    if (corpus->type == rows.type && !corpus->swapped && corpus->strides[1] == SIZE_OF(rows.type)) {
        for (int64_t i = 0; i < count; i++) starts[i] = candidates[i].row * corpus->strides[0];
        return rows;
    }
    char *copies = arena_alloc(worker, count * row_bytes(&rows));
    int mark = arena_mark(worker);
    for (int64_t i = 0; i < count; i++) {
        starts[i] = i * row_bytes(&rows);
        memcpy(copies + starts[i], dense_rows(worker, corpus, candidates[i].row, 1, rows.type).data, row_bytes(&rows));
        arena_release(worker, mark);
    }
    rows.data = copies;
    return rows;
}

static void score_shortlist(const struct shortlists *lists, int64_t query) {
    const struct shortlist *list = &lists->lists[query];
    int mark = arena_mark(lists->scorer.worker);
    for (int64_t done = 0; done < list->count; done += lists->search->batch_rows) {
        int64_t count = min_i64(lists->search->batch_rows, list->count - done);
        int64_t starts[MAX_BATCH_ROWS];
        struct rows rows = gather_rows(lists, list->candidates + done, count, starts);
        score_candidates(lists, query, list->candidates + done, count, &rows, starts);
        arena_release(lists->scorer.worker, mark);
    }
}

/* Scores the next of a query's candidates, as far as they are among `rows`. Returns how many are scored in all. */
static int64_t score_among(const struct shortlists *lists, int64_t query, int64_t scored, const struct rows *rows,
                           int64_t first_row) {
    const struct shortlist *list = &lists->lists[query];
    while (true) {
        struct candidate *next = list->candidates + scored;
        int64_t limit = min_i64(list->count - scored, MAX_BATCH_ROWS);
        int64_t starts[MAX_BATCH_ROWS];
        int64_t count = 0;
        for (; count < limit && next[count].row < first_row + rows->count; count++) {
            starts[count] = (next[count].row - first_row) * row_bytes(rows);
        }
        if (count == 0) return scored;
        score_candidates(lists, query, next, count, rows, starts);
        scored += count;
    }
}

static struct lookahead lookahead_over_next(const struct rows *rows, int64_t turns) {
    return (struct lookahead){
        .run = rows->data + rows->ahead,
        .run_bytes = rows->ahead,
        .runs = 1,
        .lines_per_turn = ceil_div(rows->ahead, turns * WIDEST_VECTOR),
    };
}

/* Scores every list in one pass over the rows, so that a row comes from memory once for all its queries. */
static void score_in_one_pass(const struct shortlists *lists) {
    enum { CACHED_BYTES = 256 * KIB };
    const struct search *search = lists->search;
    struct worker *worker = lists->scorer.worker;
    enum tc_type type = scored_type(search->corpus->type);
    int64_t rows_at_once = ceil_div(CACHED_BYTES, search->depth * SIZE_OF(type));
    int64_t *scored = alloc_zeros(worker, lists->queries * sizeof *scored);
    int mark = arena_mark(worker);
    for (int64_t first = lists->first_row; first < lists->end_row; first += rows_at_once) {
        struct rows rows =
            dense_rows(worker, search->corpus, first, min_i64(rows_at_once, lists->end_row - first), type);
        /* Each query's turn prefetches a share of the next rows. The kernel would do so again for every query. */
        struct lookahead next_rows = lookahead_over_next(&rows, lists->queries);
        rows.ahead = 0;
        for (int64_t query = 0; query < lists->queries; query++) {
            look_ahead(&next_rows);
            scored[query] = score_among(lists, query, scored[query], &rows, first);
        }
        arena_release(worker, mark);
    }
}

/* ---- Thresholds ---- */

static void raise_threshold(const struct shortlists *lists, int64_t query, float threshold) {
    if (threshold > lists->thresholds[query]) lists->thresholds[query] = threshold;
}

/* Drops the candidates that k others are sure to beat. Copying every one, and advancing only past those that stay,
 * avoids a branch that could not be predicted. */
static void prune(const struct shortlists *lists, int64_t query) {
    struct shortlist *list = &lists->lists[query];
    struct candidate *candidates = list->candidates;
    int64_t count = list->count;
    int64_t k = lists->search->ranking->k;
    if (count <= k) return;
    int mark = arena_mark(lists->scorer.worker);
    float *lows = arena_alloc(lists->scorer.worker, lists->capacity * sizeof *lows);
    for (int64_t i = 0; i < count; i++) lows[i] = candidates[i].merit.low;
    raise_threshold(lists, query, threshold_for_merit(&list->terms, kernels->nearest->kth_highest(lows, count, k)));
    arena_release(lists->scorer.worker, mark);

    float threshold = lists->thresholds[query];
    int64_t kept = 0;
    for (int64_t i = 0; i < count; i++) {
        struct candidate candidate = candidates[i];
        candidates[kept] = candidate;
        kept += candidate.merit.high >= threshold ? 1 : 0;
    }
    list->count = kept;
}

void shorten(const struct shortlists *lists, int64_t query) {
    const struct shortlist *list = &lists->lists[query];
    prune(lists, query);
    /* Pruning must free half of the room beyond k, or it would soon be needed again. */
    if (2 * list->count <= lists->capacity + lists->search->ranking->k) return;
    score_shortlist(lists, query);
    offer_shortlist(lists, query);
    raise_threshold(lists, query, threshold_for_score(lists->scorer.metric, &list->terms, list->to_reach));
    if (is_settled(lists, query)) lists->thresholds[query] = UNREACHABLE;
}

void finish_shortlists(const struct shortlists *lists) {
    int64_t candidates = 0;
    for (int64_t query = 0; query < lists->queries; query++) {
        prune(lists, query);
        candidates += lists->lists[query].count;
    }
    bool shares_rows = candidates > lists->end_row - lists->first_row;
    if (shares_rows) score_in_one_pass(lists);
    for (int64_t query = 0; query < lists->queries; query++) {
        if (!shares_rows) score_shortlist(lists, query);
        offer_shortlist(lists, query);
    }
}
