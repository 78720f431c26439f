/* The type that a convolution computes in, and its weights in that type. Loading and choosing both return a tc_status,
 * and may run tasks, so they cannot be called from one. */
#pragma once

#include "engine.h"

/* A call's weights and bias (NULL if it has none), dense and of one type. */
struct dense_weights {
    const char *weights;
    const char *bias;
    /* NULL where the call's own array already had that form. */
    void *weights_copy;
    void *bias_copy;
};

/* Fills `dense`, which starts zeroed and must be given to free_weights whatever the status. */
int load_weights(const struct tc_call *, enum tc_type, int threads, struct dense_weights *dense);
void free_weights(struct dense_weights *dense);

/* Sets `type` to the call's arithmetic, or to float64 where float32 would lose a weight or the units of an integer
 * result. Returns TC_UNUSABLE if integers are to give an integer result that float64 might round. */
int choose_arithmetic(const struct tc_call *, int threads, enum tc_type *type);
