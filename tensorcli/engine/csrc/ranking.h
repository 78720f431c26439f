/* Keeping each query's best rows. */
#pragma once

#include "engine.h"

/* Takes the row if it beats the query's worst. NaN ranks below every number, and ties go to the lower index. */
void offer_row(const struct tc_ranking *, int64_t query, double score, int64_t index);
/* The score that a row must reach to be taken: -infinity while there is room, or a NaN to displace. */
double score_to_reach(const struct tc_ranking *, int64_t query);
