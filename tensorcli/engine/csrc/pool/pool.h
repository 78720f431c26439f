/* The action TC_POOL. */
#pragma once

#include "engine.h"

/* Pools a block with the one op of the call's reduction, and returns a tc_status. That is TC_UNUSABLE for any op but
 * sum, mean, l2, max and min. It runs tasks, so it cannot be called from one. */
int run_pool(const struct tc_call *, int threads);
