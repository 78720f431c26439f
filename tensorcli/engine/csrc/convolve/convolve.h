/* The action TC_CONVOLVE. */
#pragma once

#include "engine.h"

/* Convolves a block, and returns a tc_status. That is TC_UNUSABLE if an integer result might not be exact. It runs
 * tasks, so it cannot be called from one. */
int run_convolve(const struct tc_call *, int threads);
