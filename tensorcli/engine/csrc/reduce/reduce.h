/* Reducing a block, and combining the accumulators of several. */
#pragma once

#include "engine.h"

int run_reduce(const struct tc_call *, const void *earlier, void *accumulator, int threads);
int run_combine(const struct tc_call *, void *accumulator, int threads);
