/* The rows that may be among a query's nearest, by their estimated scores, and the exact scoring of those. */
#pragma once

#include <stdatomic.h>

#include "ranking.h"
#include "reduce/reducer.h"

/* A cosine of 1 is estimated as LENGTH squared. That leaves room for roundings in int16, and for products in int32. */
enum { LENGTH = 32000, LOCKS = 256 };

struct search {
    const struct ranking *ranking;
    struct reducer cosine;
    const struct tc_array *queries, *corpus;
    int64_t first_index, depth, pairs;
    int64_t margin;   /* the most that an estimate is off by */
    int64_t capacity; /* of each query's candidates */
    int64_t queries_per_task, rows_per_task, batch_rows;
    atomic_bool *locks;
};

struct candidate {
    int32_t estimate, row; /* the row counts from the task's first */
};

/* What a task keeps for its queries. No row whose estimate is under a query's threshold can be among its best. */
struct shortlists {
    const struct search *search;
    struct worker *worker;
    int64_t first_query, first_row;
    int32_t *thresholds, *counts;
    struct candidate *candidates;
};

const char *dense_rows(struct worker *, const struct tc_array *, int64_t first, int64_t count, enum tc_type);

/* Offers a query the exact scores of `count` rows, which are those `chosen` or else the next, counting from
 * `first_row`. Returns the score that later ones must reach. */
double offer_exactly(struct worker *, const struct search *, int64_t query, int64_t first_row,
                     const struct candidate *chosen, int64_t count);
/* The same for one of a task's queries and its rows, raising the query's threshold to match. */
void score_exactly(const struct shortlists *, int64_t query, int64_t row, const struct candidate *chosen,
                   int64_t count);
/* Drops the candidates that k others are sure to beat, and scores the rest if more than `tolerated` are left. */
void prune(const struct shortlists *, int64_t query, int64_t tolerated);

INLINE void shortlist(const struct shortlists *lists, int64_t query, struct candidate candidate) {
    int64_t capacity = lists->search->capacity;
    lists->candidates[query * capacity + lists->counts[query]] = candidate;
    if (++lists->counts[query] == capacity) prune(lists, query, (capacity + lists->search->ranking->k) / 2);
}
