/* What a call can do. api.h says what each action takes. */
#pragma once

#include "engine.h"

INLINE const struct tc_array *results_of(const struct tc_call *call) { return call->arrays + call->input_count; }

int run_reduce(const struct tc_call *, const void *earlier, void *state, int threads);
int run_merge(const struct tc_call *, void *state, int threads);
int run_contrast(const struct tc_call *, int threads);
int run_pool(const struct tc_call *, int threads);
int run_convolve(const struct tc_call *, int threads);
int run_rank(const struct tc_call *, const void *earlier, void *state, int threads);

/* Between arrays of one shape. A value that does not fit is a misfit. */
int convert_array(const struct tc_array *to, const struct tc_array *from, int threads);
