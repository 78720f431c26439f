/* The medians of a block's windows, for TC_POOL with the op TC_PERCENTILE at 50 percent. */
#pragma once

#include "engine.h"

/* Returns a tc_status. */
int run_medians(const struct tc_call *, int threads);
