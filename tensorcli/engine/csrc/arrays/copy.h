/* Moving elements between layouts and types: how data of any form reaches the kernels, which want it dense. */
#pragma once

#include "axes.h"
#include "runtime/threads.h"

enum { TO, FROM }; /* the cursors of a copy */

/* Copies items of `size` bytes, reordering `axes` as it sees fit. */
void copy_box(void *to, const void *from, struct axes *axes, int size);

/* Converts dense elements; false if one does not fit. Floats go to integers by rounding half to even. */
bool convert(void *to, enum tc_type to_type, const void *from, enum tc_type from_type, int64_t count,
             bool refuse_overflow);

/* The elements of `array` that `cursor` reaches from `offset`, dense in the order of `axes`, in native byte order, as
 * `type`. They stay where they are if they have that form already, and go to scratch memory if not. */
const void *densify(struct worker *, const struct tc_array *array, int64_t offset, const struct axes *, int cursor,
                    enum tc_type type);

/* The reverse: writes dense `values` of `type` to the array, and fails the task if one does not fit. */
void write_dense(struct worker *, const struct tc_array *array, int64_t offset, const struct axes *, int cursor,
                 const void *values, enum tc_type type, bool refuse_overflow);
/* Where to put values for write_dense: in the array itself, which leaves nothing to write, or in scratch memory. */
void *place_for_dense(struct worker *, const struct tc_array *array, int64_t offset, const struct axes *, int cursor,
                      enum tc_type type);

INLINE char *address(const struct tc_array *array, int64_t offset) { return array->data + offset; }

/* One past the array's highest byte. */
const char *end_of(const struct tc_array *);
