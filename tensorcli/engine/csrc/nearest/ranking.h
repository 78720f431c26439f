/* Keeping each query's best rows. */
#pragma once

#include "engine.h"

/* For each query, the best `k` rows so far, in an order of its own. */
struct ranking {
    int64_t queries, k;
    double *scores;
    int64_t *indices;
};

void clear_ranking(const struct ranking *);
/* Takes the row if it beats the query's worst. NaN ranks below every number, and ties go to the lower index. */
void offer_row(const struct ranking *, int64_t query, double score, int64_t index);
/* The score that a row must reach to be taken: under -1 while there is room, or a NaN to displace. */
double score_to_reach(const struct ranking *, int64_t query);

/* Offers `into` every row of `other`. */
void combine_rankings(const struct ranking *into, struct ranking other);
/* Writes the indices and the scores, best first, to dense results. No more rows can be offered afterwards. */
int write_ranking(const struct ranking *, const struct tc_array *results, int threads);
