/* A query's shortlist holds its candidates: the rows whose estimated scores are too high to rule them out. They are
 * scored exactly as late as possible, since better rows may yet rule them out.
 *
 * Every function here uses the arena, and so can jump out of the task. */
#pragma once

#include <stdatomic.h>

#include "ranking.h"
#include "reduce/reducer.h"

enum {
    /* Rows are scaled to this length, so an estimate is a cosine times its square. It leaves room for rounding in
     * int16, and for the sums of products in int32. */
    SCALED_LENGTH = 32000,
    LOCKS = 256,
};

/* What all the tasks of a search share. */
struct search {
    const struct ranking *ranking;
    struct reducer cosine; /* computes exact scores */
    const struct tc_array *queries;
    const struct tc_array *corpus;
    int64_t first_index; /* the index to report for the corpus's first row */
    int64_t depth;       /* the length of a row */
    int64_t pairs;       /* the same in pairs of values, rounded up */
    int64_t margin;      /* the most that an estimate is off by */
    int64_t capacity;    /* of each shortlist */
    int64_t queries_per_task;
    int64_t rows_per_task;
    int64_t batch_rows; /* how many rows are estimated or scored at once */
    atomic_bool *locks; /* lock q % LOCKS guards query q in the ranking */
};

struct candidate {
    int32_t estimate;
    int32_t row; /* counted from the task's first */
};

enum {
    NO_THRESHOLD = INT32_MIN, /* every row reaches it */
    UNREACHABLE = INT32_MAX,  /* as a threshold */
    NO_ESTIMATES = -1,        /* as a count: the query cannot be estimated, so all rows are scored exactly */
};

/* What one task keeps for its queries. The arrays are indexed from its first query. */
struct shortlists {
    const struct search *search;
    struct worker *worker;
    int64_t first_query;
    int64_t first_row;
    int32_t *thresholds;          /* a row whose estimate is lower cannot be among the query's best */
    int32_t *counts;              /* of candidates */
    struct candidate *candidates; /* room for `capacity` for each query */
};

/* Returns `count` rows of a matrix as `densify` does. */
const char *dense_rows(struct worker *, const struct tc_array *, int64_t first, int64_t count, enum tc_type);

/* Scores `count` rows exactly and offers them to the query's ranking. They are the `chosen` ones, or consecutive ones
 * if that is NULL; both count from `first_row`. Returns the score that later rows must reach. */
double offer_exactly(struct worker *, const struct search *, int64_t query, int64_t first_row,
                     const struct candidate *chosen, int64_t count);
/* The same, with `query` and `row` counted from the task's first. It raises the query's threshold to match that score.
 */
void score_exactly(const struct shortlists *, int64_t query, int64_t row, const struct candidate *chosen,
                   int64_t count);
/* Drops the candidates that k others are sure to beat. If more than `tolerated` are left, it scores them all and
 * empties the shortlist. */
void prune(const struct shortlists *, int64_t query, int64_t tolerated);

/* Adds a candidate. A full shortlist is pruned, which frees at least half of its room beyond k. */
INLINE void shortlist(const struct shortlists *lists, int64_t query, struct candidate candidate) {
    int64_t capacity = lists->search->capacity;
    int32_t count = lists->counts[query];
    lists->candidates[query * capacity + count] = candidate;
    lists->counts[query] = count + 1;
    if (count + 1 == capacity) prune(lists, query, (capacity + lists->search->ranking->k) / 2);
}
