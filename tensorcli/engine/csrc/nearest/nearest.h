/* Ranking a block's rows for each query, and combining the rankings of several blocks. */
#pragma once

#include "engine.h"

int run_rank(const struct tc_call *, const void *earlier, void *accumulator, int threads);
