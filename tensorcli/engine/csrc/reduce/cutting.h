/* How a reduction cuts its block. The cuts depend on the block's shape and layout, and on the reducer's statistics. */
#pragma once

#include "block.h"

/* Sets the extents of both grids, and whether and how pieces are staged. `size` is the bytes that one position takes in
 * all the operands together. */
void cut_pieces(struct block *, const struct reducer *, int64_t size);
