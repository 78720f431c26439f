/* Runs a call's program on one cache-sized box of its operands.
 *
 * A program may have more operands than a walk has cursors. So an action walks just two arrays: the leader, whose
 * strides say which order is quick, and the numbering, from which the place in every operand follows. */
#pragma once

#include "arrays/axes.h"
#include "runtime/threads.h"

struct evaluator {
    const struct tc_program *program;
    const struct tc_array *operands;
    /* The operand that takes the most memory. */
    const struct tc_array *leader;
    /* It has no data. Its strides number the elements in C order, but leave a gap between two axes that some operand
     * cannot walk as one, so that `push_axis` never joins those. */
    struct tc_array numbering;
};

/* For a call that has a program, and whose arrays are not empty. */
void set_up_evaluator(struct evaluator *, const struct tc_call *);

/* Whether an operand that is too large for the cache repeats along the axis that has this stride in the numbering. */
bool repeats_much_along(const struct evaluator *, int64_t stride);

/* Where a box's values go. */
struct outputs {
    char *data[TC_MAX_OUTPUTS]; /* each needs no slack */
    /* DENSE, or for a single output the cursor that has its strides. `can_write_in_place` must then hold. */
    int cursor;
    bool is_streamed; /* a single output is part of an array that is too large to stay in any cache */
};

enum { DENSE = -1 };

/* Whether an array with its strides on `cursor` can take the box's values directly. */
bool can_write_in_place(const struct axes *box, int cursor, int size);

/* The box starts at element `number`, and has the numbering's strides on `cursor`. Dense outputs follow the order of
 * its axes. Can jump out of the task, and does so with TC_FAULT + n if check number n fails. */
void evaluate_box(struct worker *, const struct evaluator *, int64_t number, const struct axes *box, int cursor,
                  const struct outputs *);
