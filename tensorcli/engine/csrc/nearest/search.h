/* The search of a corpus for each query's nearest rows. */
#pragma once

#include "ranking.h"

/* Offers the ranking every row of `corpus` that can be among a query's best, numbered from `first_index`. Both arrays
 * are matrices with rows of one length. Returns a tc_status. It runs tasks,
 * so it cannot be called from one. */
int rank_rows(const struct ranking *, const struct tc_ranking *options, const struct tc_array *queries,
              const struct tc_array *corpus, int64_t first_index, int threads);
