/* A query's shortlist holds its candidates: the rows that have not been ruled out, and are not yet in the ranking. If
 * there are estimates, candidates are scored exactly as late as possible, since better rows may yet rule them out.
 *
 * Every function here uses the arena, and so can jump out of the task. */
#pragma once

#include <stdatomic.h>

#include "estimates.h"
#include "ranking.h"

enum { LOCKS = 256 };

#define UNREACHABLE NAN /* as a threshold */

/* What all the tasks of a search share. */
struct search {
    const struct ranking *ranking;
    const struct tc_ranking *options;
    const struct tc_array *queries;
    const struct tc_array *corpus;
    int64_t first_index; /* the index to report for the corpus's first row */
    int64_t depth;       /* the length of a row */
    int64_t queries_per_task;
    int64_t rows_per_task;
    int64_t batch_rows; /* how many rows are estimated or scored at once */
    atomic_bool *locks; /* lock q % LOCKS guards query q in the ranking */
};

struct candidate {
    union {
        struct {
            float low;
            float high;
        } merit;      /* until it is scored */
        double score; /* from then on */
    };
    int64_t row;
};

struct shortlist {
    struct candidate *candidates; /* in the order of their rows */
    int64_t count;
    int64_t excluded_row; /* the query's own, or a number that is no row's */
    struct query query;
    struct query_terms terms; /* only with estimates */
    double to_reach;          /* the ranking's `score_to_reach`, when this task last looked */
    int64_t unbeatable;       /* how many rows with the `highest_score` this task has offered */
};

/* What one task keeps for its queries. The arrays are indexed from its first query. */
struct shortlists {
    const struct search *search;
    struct scorer scorer;
    int64_t first_query;
    int64_t queries;
    int64_t first_row;
    int64_t end_row;
    int64_t capacity; /* of each list */
    struct shortlist *lists;
    /* Only with estimates: a row whose merit is lower cannot be among the query's best. It has slack. */
    float *thresholds;
};

int64_t shortlist_capacity(int64_t k, int64_t rows);
/* Gives each query an empty list, given the ranges of queries and rows. */
void start_shortlists(struct shortlists *);
/* Offers the ranking a list of candidates that have been scored, and empties it. */
void offer_shortlist(const struct shortlists *, int64_t query);

/* The rest are for candidates that have merits. */

/* Makes room in a full list, by dropping the candidates that k others are sure to beat, or else by ranking them all. */
void shorten(const struct shortlists *, int64_t query);
/* Ranks what is left in every list. */
void finish_shortlists(const struct shortlists *);

/* Whether the task's later rows need not be looked at, since at best they would tie with k earlier ones. That spares a
 * query of zeros or NaNs, which no estimate can help, from being scored against every row. */
INLINE bool is_settled(const struct shortlists *lists, int64_t query) {
    return lists->lists[query].unbeatable >= lists->search->ranking->k;
}

/* Returns whether the list is now full. */
INLINE bool add_candidate(const struct shortlists *lists, int64_t query, struct candidate candidate) {
    struct shortlist *list = &lists->lists[query];
    list->candidates[list->count] = candidate;
    list->count += candidate.row != list->excluded_row ? 1 : 0;
    return list->count == lists->capacity;
}
