/* Pooling a block. */
#pragma once

#include "engine.h"

/* Returns TC_UNUSABLE for an op that it has no padding for. */
int run_pool(const struct tc_call *, int threads);
