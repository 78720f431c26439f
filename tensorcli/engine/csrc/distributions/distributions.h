/* The actions of percentiles and histograms. They take their arguments as `tc_run` does and return a tc_status. They
 * run tasks, so they cannot be called from one. */
#pragma once

#include "engine.h"

/* The percentiles among the ops of a TC_REDUCE call, if there are any, for a block that holds whole groups. */
int run_select(const struct tc_call *, int threads);

int run_tally(const struct tc_call *, const void *earlier, void *accumulator, int threads);
int run_combine_tallies(const struct tc_call *, void *accumulator, int threads);
int run_end_searches(const struct tc_call *, int threads);

int run_count_bins(const struct tc_call *, const void *earlier, void *accumulator, int threads);
int run_combine_counts(const struct tc_call *, void *accumulator);
