/* Reduces a block one label at a time, where the labels lie along its only reduced axis and each position is a long run
 * of groups, as a map is for a time step. A label's positions are then read where they lie, with no sorting, and its
 * groups stay in the cache from the first position to the last. */
#pragma once

#include "accumulators.h"
#include "block.h"

/* For a block with labels whose pieces have been cut. */
bool suits_by_label(const struct block *);
/* Goes on from `earlier` if that is given. It runs tasks, and returns a tc_status. */
int reduce_by_label(const struct block *, const struct destination *, const void *earlier, int threads);
