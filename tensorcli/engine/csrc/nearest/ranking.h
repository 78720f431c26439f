/* Keeping each query's best rows. Nothing here jumps, and nothing locks: only one thread may use a query at a time. */
#pragma once

#include "engine.h"

enum { LOWEST_SCORE = -1 }; /* of any cosine */

/* For each query, the best `k` rows so far. They are not sorted until they are written. */
struct ranking {
    int64_t queries;
    int64_t k;
    double *scores;   /* queries x k */
    int64_t *indices; /* queries x k */
};

/* Leaves every query with no rows. */
void clear_ranking(const struct ranking *);
/* Takes the row if it beats the query's worst. NaN ranks below every number, and ties go to the lower index. */
void offer_row(const struct ranking *, int64_t query, double score, int64_t index);
/* The score of the query's worst row, which another must reach to be taken. It is under LOWEST_SCORE until the query
 * has k rows whose scores are numbers. */
double score_to_reach(const struct ranking *, int64_t query);

/* Offers `into` every row of `other`. */
void combine_rankings(const struct ranking *into, struct ranking other);
/* Writes the indices and the scores, best first, to two dense results, and returns a tc_status. No more rows can be
 * offered afterwards. It runs tasks, so it cannot be called from one. */
int write_ranking(const struct ranking *, const struct tc_array *results, int threads);
