/* The actions TC_CONVERT and TC_CONTRAST, which give one result for each element. Both return a tc_status. They run
 * tasks, so they cannot be called from one. */
#pragma once

#include "engine.h"

/* Copies between arrays of one shape, whatever their types and layouts. Returns TC_OVERFLOW if a value does not fit. */
int convert_array(const struct tc_array *to, const struct tc_array *from, int threads);
/* Likewise for the output of the call's program. */
int evaluate_array(const struct tc_call *, int threads);
/* Like `convert_array`, but it clamps the values to the range of `to`. */
int saturate_array(const struct tc_array *to, const struct tc_array *from, int threads);
/* Computes (x - mean) * factor + mean. An integer result of x's own type is clamped to its range; in any other type it
 * must fit. Returns TC_UNUSABLE if the result is an integer and a factor is not finite. */
int run_contrast(const struct tc_call *, int threads);
