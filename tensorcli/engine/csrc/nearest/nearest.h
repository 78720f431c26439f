/* The actions TC_RANK and TC_COMBINE_RANKINGS. */
#pragma once

#include "engine.h"

/* Ranks a block's rows for each query, or combines the rankings of several blocks. It takes its arguments as `tc_run`
 * does and returns a tc_status. It runs tasks, so it cannot be called from one. */
int run_rank(const struct tc_call *, const void *earlier, void *accumulator, int threads);
