/* Ruling rows out by their estimates, so that few are scored exactly. */
#pragma once

#include "shortlists.h"

enum { LANE_BYTES = 4 }; /* of a pair of int16 values, or the sum of their products */

INLINE int64_t vector_lanes(void) { return kernels->vector_bytes / LANE_BYTES; }
/* How many queries are multiplied at once. */
INLINE int64_t panel_lanes(void) { return kernels->panel_vectors * vector_lanes(); }

/* Offers the ranking those of a task's rows that may be among its queries' best. The lists must have been started, and
 * the depth be from 1 to MAX_ESTIMATED_DEPTH. It uses the arena, and so can jump out of the task. */
void screen_rows(struct shortlists *);
