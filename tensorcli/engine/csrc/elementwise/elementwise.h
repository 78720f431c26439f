/* The actions that give one result for each element. */
#pragma once

#include "engine.h"

/* Between arrays of one shape. Returns TC_OVERFLOW if a value does not fit. */
int convert_array(const struct tc_array *to, const struct tc_array *from, int threads);
int run_contrast(const struct tc_call *, int threads);
