/* The actions TC_REDUCE and TC_COMBINE. Both take their arguments as `tc_run` does and return a tc_status. They run
 * tasks, so they cannot be called from one. */
#pragma once

#include "engine.h"

/* Reduces a block, going on from `earlier` if that is given. Writes to `accumulator` if that is given, and otherwise to
 * the call's results. */
int run_reduce(const struct tc_call *, const void *earlier, void *accumulator, int threads);
/* Combines the packed accumulators that are the call's inputs, and writes in the same way. */
int run_combine(const struct tc_call *, void *accumulator, int threads);
