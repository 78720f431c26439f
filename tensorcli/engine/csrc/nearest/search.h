/* The search of a corpus for each query's nearest rows. */
#pragma once

#include "ranking.h"

/* Offers the rows of `corpus`, numbered from `first_index`. `cosine` says how a score is computed. */
int rank_rows(const struct ranking *, const struct tc_reduction *cosine, const struct tc_array *queries,
              const struct tc_array *corpus, int64_t first_index, int threads);
