/* Keeping each query's best rows. */
#pragma once

#include "engine.h"

/* For each query, the best `k` rows so far, in an order of its own. */
struct ranking {
    int64_t queries, k;
    double *scores;
    int64_t *indices;
};

/* Offers the rows of `corpus`, numbered from `first_index`. `cosine` says how a score is computed. */
int rank_rows(const struct ranking *, const struct tc_reduction *cosine, const struct tc_array *queries,
              const struct tc_array *corpus, int64_t first_index, int threads);

/* Takes the row if it beats the query's worst. NaN ranks below every number, and ties go to the lower index. */
void offer_row(const struct ranking *, int64_t query, double score, int64_t index);
/* The score that a row must reach to be taken: under -1 while there is room, or a NaN to displace. */
double score_to_reach(const struct ranking *, int64_t query);
