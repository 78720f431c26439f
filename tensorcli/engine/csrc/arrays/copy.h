/* Moving elements between layouts and types. Kernels want their data dense, in native byte order and of one type; these
 * functions bring any array into that form and back. To stage data is to copy it into the arena for that purpose. */
#pragma once

#include "axes.h"
#include "runtime/threads.h"

enum { TO, FROM }; /* the cursors of a copy */

/* Copies a box of items of `size` bytes. It uses `axes` as working space, so they mean nothing afterwards. */
void copy_box(void *to, const void *from, struct axes *axes, int size);

/* Fills `count` items of `size` bytes with copies of the first. */
void repeat_item(void *items, int64_t size, int64_t count);

/* Names for the `refuse_overflow` arguments below. They decide only whether a finite value may round to infinity in a
 * float type. A value that does not fit an integer type is an overflow either way. */
enum { ALLOW_OVERFLOW = false, REFUSE_OVERFLOW = true };

/* Converts `count` dense elements, and returns false on an overflow. Floats go to integers by rounding half to even.
 * It touches nothing past the elements, so neither side needs slack. */
bool convert(void *to, enum tc_type to_type, const void *from, enum tc_type from_type, int64_t count,
             bool refuse_overflow);

/* The next three work on a box of `array`, which starts `offset` bytes from its data and has its strides on `cursor`.
 * All three allocate from the arena, and so can jump out of the task. */

/* Returns the box's elements dense in the order of its axes, in native byte order, as `type`. If they have that form
 * already, the result points into the array and has no slack. Overflow in the conversion is not reported. */
const void *densify(struct worker *, const struct tc_array *array, int64_t offset, const struct axes *, int cursor,
                    enum tc_type type);
/* The reverse: writes dense `values` of `type` to the box. Fails the task with TC_OVERFLOW if one does not fit. */
void write_dense(struct worker *, const struct tc_array *array, int64_t offset, const struct axes *, int cursor,
                 const void *values, enum tc_type type, bool refuse_overflow);
/* Returns memory in which to compute the values for `write_dense`. If the box is dense and of `type`, that is the box
 * itself, which has no slack and leaves `write_dense` nothing to do. */
void *place_for_dense(struct worker *, const struct tc_array *array, int64_t offset, const struct axes *, int cursor,
                      enum tc_type type);

INLINE char *address(const struct tc_array *array, int64_t offset) { return array->data + offset; }

/* One past the highest byte of an array that is not empty. */
const char *end_of(const struct tc_array *);
