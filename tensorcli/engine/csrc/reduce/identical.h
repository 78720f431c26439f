/* The shortcut that makes comparing equal or mostly equal arrays about as quick as reading them. */
#pragma once

#include "reducer.h"

/* Like `measure_piece`, for a reducer that `compares`. The piece may be deeper than the `depth_limit`. */
void measure_comparison(struct worker *, const struct reducer *, const struct piece *, const struct indexing *,
                        const struct accumulator *out);
