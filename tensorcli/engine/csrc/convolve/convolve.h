/* Convolving a block. */
#pragma once

#include "engine.h"

int run_convolve(const struct tc_call *, int threads);
